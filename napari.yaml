name: jsl-napari
display_name: JSL
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: jsl-napari.dock
      title: Label images
      python_name: jsl_napari.ui.main_dock:MainDock
    - id: jsl-napari.outdoor
      title: Open the outdoor photograph
      python_name: jsl_napari.ui.samples:outdoor
    - id: jsl-napari.micrograph
      title: Open the micrograph with starter strokes
      python_name: jsl_napari.ui.samples:micrograph
    - id: jsl-napari.desk
      title: Open a synthetic desk scene
      python_name: jsl_napari.ui.samples:desk
  widgets:
    - command: jsl-napari.dock
      display_name: Label images
  sample_data:
    - key: outdoor
      display_name: Outdoor photograph
      command: jsl-napari.outdoor
    - key: micrograph
      display_name: Micrograph with starter strokes
      command: jsl-napari.micrograph
    - key: desk
      display_name: Desk scene (synthetic)
      command: jsl-napari.desk
