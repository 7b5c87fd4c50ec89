name: jsl-napari
display_name: JSL
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: jsl-napari.dock
      title: Label images
      python_name: jsl_napari.ui.docks.main_dock:MainDock
    - id: jsl-napari.cells
      title: Open the nuclei with starter strokes
      python_name: jsl_napari.ui.contributions.readers:cells
    - id: jsl-napari.outdoor
      title: Open the outdoor photograph
      python_name: jsl_napari.ui.contributions.readers:outdoor
    - id: jsl-napari.micrograph
      title: Open the micrograph with starter strokes
      python_name: jsl_napari.ui.contributions.readers:micrograph
    - id: jsl-napari.nuclei
      title: Open the Z stack of nuclei
      python_name: jsl_napari.ui.contributions.readers:nuclei
    - id: jsl-napari.desk
      title: Open a synthetic desk scene
      python_name: jsl_napari.ui.contributions.readers:desk
    - id: jsl-napari.read
      title: Open a model, a project, an export or an instrument's image
      python_name: jsl_napari.ui.contributions.readers:get_reader
    - id: jsl-napari.write_image
      title: Save an image as OME-TIFF
      python_name: jsl_napari.ui.contributions.writers:save_image
    - id: jsl-napari.write_labels
      title: Save labels with their class names and scale
      python_name: jsl_napari.ui.contributions.writers:save_labels
  # napari picks readers by name alone, so PNG, JPEG and plain TIFF are left to its own.
  readers:
    - command: jsl-napari.read
      filename_patterns: [
        "*.jsl", "*.geojson", "*.json", "*.ome.tif", "*.ome.tiff", "*.companion.ome", "*.svs",
        "*.ndpi", "*.qptiff", "*.zarr", "*.czi", "*.lif", "*.lof", "*.nd2", "*.h5", "*.hdf5",
        "*.ims", "*.nii", "*.nii.gz", "*.mrc", "*.rec", "*.map", "*.mrcs", "*.st", "*.ali",
        "*.mrc.gz", "*.map.gz", "*.ozx", "*.zarr.zip", "*.ilp",
        # These are not read. They are listed so that the user is told how to convert them.
        "*.oib", "*.oif", "*.oir", "*.vsi", "*.mrxs", "*.zvi", "*.lei", "*.xlef", "*.dv",
        "*.ics", "*.dm3", "*.dm4", "*.emd"
      ]
      accepts_directories: true
  writers:
    - command: jsl-napari.write_image
      display_name: OME-TIFF
      layer_types: [image]
      filename_extensions: [.ome.tif, .ome.tiff]
    - command: jsl-napari.write_labels
      display_name: OME-TIFF, NIfTI, GeoJSON or COCO
      layer_types: [labels]
      filename_extensions: [.ome.tif, .ome.tiff, .nii.gz, .nii, .geojson, .json]
  widgets:
    - command: jsl-napari.dock
      display_name: Label images
  sample_data:
    - key: cells
      display_name: Dividing cells with starter strokes
      command: jsl-napari.cells
    - key: outdoor
      display_name: Outdoor photograph
      command: jsl-napari.outdoor
    - key: micrograph
      display_name: Micrograph with starter strokes
      command: jsl-napari.micrograph
    - key: nuclei
      display_name: Nuclei in 3D
      command: jsl-napari.nuclei
    - key: desk
      display_name: Desk scene (synthetic)
      command: jsl-napari.desk
