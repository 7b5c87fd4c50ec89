"""Layers, docks and napari contributions."""
