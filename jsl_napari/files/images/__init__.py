"""Image files, with one module for each format. Each opens a file as an `origin.Opened` stack.

To add a format, write such a module, call it from `opening.open_stored`, and list its suffixes in
`opening.SUFFIXES`. A format that Pillow reads needs only its suffix and an entry in
`pictures._FORMATS`.
"""
