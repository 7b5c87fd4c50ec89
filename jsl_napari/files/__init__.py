"""Reading and writing images, annotations, results, models and projects.

- `images` opens any image file as a `stack.Stack`, whose pixels are read on demand (`lazy`).
- `scenes` names the images within one file, and `folders` finds those in a folder.
- `annotations` reads labels from other tools as an `Annotation`.
- `exports` writes results.
- `model_file` and `project_file` hold our own two formats.
- Every file is opened through `access`, which gives the error messages and the atomic writes.
"""
