"""The dock that shows how the model decided."""

from jsl_napari.ui.panel import Panel


class Inspector(Panel):
    """The views of a result's stages."""

    def show_class(self, id_: int) -> None:
        """Turn to that class."""
