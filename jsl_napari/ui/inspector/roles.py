"""The layers that the inspector lays over the image."""

from napari.layers import Image, Labels, Points, Vectors

from jsl_napari.project.inspection.figures import PINK, YELLOW
from jsl_napari.project.inspection.segments import OUTSIDE, RIM
from jsl_napari.project.inspection.tilings import REGROUPED, RELABELLED
from jsl_napari.ui.roles import Role, label_colours


def _marks(name: str, colours: dict[int, str], level: int) -> Role:
    return Role(name, lambda data: Labels(data, opacity=1, colormap=label_colours(colours)), level)


BELIEFS = Role("Belief map", lambda data: Image(data, rgb=False, opacity=0.8), level=31)
LABELING = Role("Labeling", lambda data: Labels(data, opacity=0.6), level=32, colours="ids")
TILING = Role("Tiling", lambda data: Labels(data, opacity=0.7), level=33)
CHANGES = _marks("Residual or difference", {REGROUPED: f"{YELLOW}90", RELABELLED: f"{PINK}d0"}, 34)
SEGMENT = _marks("Selected segment", {OUTSIDE: "#00000090", RIM: YELLOW}, 35)
EDGES = Role("Graph edges", lambda data: Vectors(data, ndim=2, vector_style="line"), level=40)
NODES = Role(
    "Graph nodes",
    lambda data: Points(data, ndim=2, border_color="black", border_width=0.1),
    level=41,
)
ROLES = BELIEFS, LABELING, TILING, CHANGES, SEGMENT, EDGES, NODES
