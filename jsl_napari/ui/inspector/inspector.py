"""The inspector: one tab for each stage of a result."""

from jsl_napari.ui.inspector.rounds_dock import RoundsDock


class Inspector(RoundsDock):
    """The views of each stage."""

    def open(self, title: str) -> None:
        """Turn to the tab with that title."""
