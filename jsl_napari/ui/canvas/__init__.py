"""napari's layers and mouse, kept in step with a session."""
