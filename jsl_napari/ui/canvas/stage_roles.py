"""The layers that show the stages of a result, and how each looks."""

from functools import partial

from napari.layers import Image, Labels, Layer, Points, Vectors
from napari.utils.colormaps import Colormap
from numpy.typing import NDArray

from jsl_napari.project.inspection.figures import ORANGE, YELLOW
from jsl_napari.project.inspection.round_views import (
    QUANTITIES,
)
from jsl_napari.ui.canvas.overlays import Role


def _outlines(data: NDArray) -> Layer:
    """The image is dimmed, so that faint outlines show on a bright one too."""
    stops = ["#00000080", f"{ORANGE}b0", YELLOW, "#ffffff"]
    colours = Colormap(stops, controls=[0, 0.08, 0.4, 1], name="jsl outlines")
    return Image(data, rgb=False, colormap=colours, contrast_limits=(0, 1))


def _nodes(data: NDArray) -> Layer:
    return Points(data, ndim=data.shape[-1], border_color="black", border_width=0.1)


def _edges(data: NDArray) -> Layer:
    return Vectors(data, ndim=data.shape[-1], vector_style="line")


MAPS = {
    name: Role(own.title, partial(Image, rgb=False, opacity=0.8), 31, stage=True)
    for name, own in QUANTITIES.items()
}
LABELINGS = Role("Labelings", partial(Labels, opacity=0.6), 32, "ids", stage=True)
TILINGS = Role("Tilings", partial(Labels, opacity=0.6), 33, stage=True)
BAG = Role("Segment bag", partial(Labels, opacity=0.5), 36, stage=True)
OUTLINES = Role("Bag outlines", _outlines, 37, stage=True)
EDGES = Role("Graph edges", _edges, 40, stage=True)
GRAPH = Role("Consistency graph", _nodes, 41, stage=True)
SLIDERS = {BAG: ("segment",), TILINGS: ("tiling", "segment"), LABELINGS: ("tiling", "segment")}
"""The axes in front of each stack's. It runs along the first."""
