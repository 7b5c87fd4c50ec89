"""What napari.yaml offers besides the dock, and starting napari."""
