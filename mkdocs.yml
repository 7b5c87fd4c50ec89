site_name: jsl-napari
site_description: Label images in napari, see why the model decided as it did, and correct it.
strict: true
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - install.md
  - Tutorials:
      - tutorial-label.md
      - tutorial-inspect.md
      - tutorial-volume.md
  - How to:
      - window.md
      - outlining.md
      - proofreading.md
      - measuring.md
      - inspector.md
      - projects.md
      - batches.md
      - volumes.md
  - Reference:
      - cli.md
      - api.md
      - formats.md
      - annotations.md
      - project-format.md
      - model-format.md
  - Background:
      - method.md
      - architecture.md
      - results.md
