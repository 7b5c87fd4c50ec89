"""Image files, with one module for each format. Each gives a file's images as `origin.Scenes`.

To add a format, write such a module, and list it in `opening.FORMATS`. A format that Pillow reads
needs only its suffix there, and an entry in `pictures._FORMATS`. A reader imports its library only
when it is called.
"""
