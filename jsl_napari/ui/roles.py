"""The kinds of layer that we lay over the image."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from napari.layers import Image, Labels, Layer, Points
from napari.utils.color import ColorArray
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
from numpy.typing import NDArray

_NARROW = np.iinfo(np.int16).max


@dataclass(frozen=True)
class Role:
    """One kind of layer. `level` orders the list, and `colours` says how data names the classes."""

    name: str
    make: Callable[[NDArray], Layer]
    level: int
    colours: Literal["ids", "paints"] | None = None

    @property
    def empty(self) -> int:
        """The value that is not drawn."""
        return -1 if self.colours == "ids" else 0

    def dtype_for(self, values: NDArray) -> np.dtype:
        """Whole numbers get 16 bits, if they fit: napari compiles code for wider ones."""
        if values.dtype.kind not in "iu":
            return values.dtype
        if self.colours == "paints":
            return np.dtype(np.uint16)
        wide = values.itemsize >= 2 and values.dtype != np.int16 and values.max() >= _NARROW
        return np.dtype(np.int64 if wide else np.int16)


def label_colours(colours: dict[int, Any], empty: int = 0) -> Any:
    """These colours for the values of a Labels layer, and none for any other.

    napari takes seconds to set up a direct colormap. A cycle that is longer than the values does
    the same at once. It gives its last colour to 0.
    """
    if (highest := max(colours, default=0)) >= _NARROW:
        return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | colours)
    table = np.zeros((max(highest, 1000) + 2, 4), np.float32)
    for value, colour in colours.items():
        table[value or -1] = ColorArray.validate(colour)[0]
    return CyclicLabelColormap(colors=table, background_value=empty)


def _doubt(data: NDArray) -> Layer:
    return Image(data, rgb=False, opacity=0.7, colormap="magma", contrast_limits=(0, 1))


def _preview(data: NDArray) -> Layer:
    return Labels(data, opacity=1.0, colormap=label_colours({1: "#ffffff50", 2: "#ffffff"}))


def _ring(data: NDArray) -> Layer:
    return Points(data, ndim=2, face_color="transparent", border_color="#ff2a6d", border_width=0.09)


LABELS = Role("Labels", lambda data: Labels(data, opacity=0.5), 20, "ids")
OBJECTS = Role("Objects", lambda data: Labels(data, opacity=0.6), 20)
DOUBT = Role("Uncertainty", _doubt, 30)
PREVIEW = Role("Segment preview", _preview, 70)
PINS = Role("Pins", lambda data: Labels(data, opacity=1.0), 80, "paints")
STROKES = Role("Strokes", lambda data: Labels(data, opacity=1.0), 90, "paints")
MARKER = Role("Marker", _ring, 95)
MARKS = STROKES, PINS
