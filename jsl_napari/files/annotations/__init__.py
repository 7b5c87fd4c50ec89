"""Annotations from other tools, with one module for each format. Each gives an `Annotation`.

To add a format, write a reader and add its suffix to `pairing.FORMATS`; or, for a dialect of JSON,
add a test to `pairing._from_json`. A reader of outlines makes a list of `shapes.LabelledShape`, and
hands it to `shapes.rasterise`.
"""
