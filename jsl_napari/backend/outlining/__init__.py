"""Outlining one object from clicks or a box, with SAM or without."""
