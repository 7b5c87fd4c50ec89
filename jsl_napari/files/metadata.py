"""The metadata that we add to the files that we write, so that they read back the same.

PNG and TIFF files carry a `Note`. COCO and GeoJSON files hold no pixels, and carry a description
of their image.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

KEY = "jsl-napari"
"""The key of our metadata in a JSON object, and the name of our text chunk in a PNG."""


@dataclass(frozen=True)
class Note:
    """What the pixels are ("labels", "instances" and so on), the classes, and the pixel size."""

    content: str = ""
    names: Mapping[int, str] = field(default_factory=dict)
    scale: Scale = field(default_factory=Scale)
    placement: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """That of the image, as `Stack.placement` has it."""

    @classmethod
    def parse(cls, text: str | None) -> "Note":
        """The note in `text`, or an empty one if that is someone else's."""
        if not text or not text.startswith(f'{{"{KEY}"'):
            return cls()
        note = json.loads(text)
        steps = {axis: (size, note["unit"]) for axis, size in note["sizes"].items()}
        names = {int(id_): str(name) for id_, name in note["classes"].items()}
        placed = note.get("placement", {}).items()
        placement = {axis: (float(step), float(first)) for axis, (step, first) in placed}
        return cls(str(note[KEY]), names, Scale.of(steps), placement)

    def text(self) -> str:
        """The note as JSON, in ASCII, and without the marks that XML would have to escape."""
        classes = {int(id_): name for id_, name in self.names.items()}
        sizes = {axis: float(size) for axis, size in self.scale.sizes.items()}
        note = {KEY: self.content, "classes": classes, "sizes": sizes, "unit": self.scale.unit}
        text = json.dumps(note | ({"placement": dict(self.placement)} if self.placement else {}))
        return text.translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&"})


def describe_image(image: Stack) -> dict[str, Any]:
    """An image's axes, shape and scale, as a JSON object."""
    sizes = {axis: float(size) for axis, size in image.scale.sizes.items()}
    shape = {"axes": f"{image.plane_axes}YX", "shape": (*image.planes, *image.shape)}
    return {**shape, "sizes": sizes, "unit": image.scale.unit}


def blank_image(description: dict[str, Any]) -> Stack:
    """An image of zeros that fits the output of `describe_image`. It takes no memory."""
    scale = Scale.of({axis: (n, description["unit"]) for axis, n in description["sizes"].items()})
    pixels = np.broadcast_to(np.uint8(0), description["shape"])
    return Stack.of(pixels, description["axes"], scale=scale)
