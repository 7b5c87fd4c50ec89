"""The classes of a result, as its files name and colour them."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field

from jsl_napari.files.class_list import tidy_name

# The colours of Okabe and Ito, and two of Paul Tol's: apart under every common colour blindness.
COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#882255", "#e69f00",
           "#332288")  # fmt: skip


def default_colour(place: int) -> str:
    """The colour of the class at that place in a list, as #rrggbb."""
    if place < len(COLOURS):
        return COLOURS[place]
    rgb = colorsys.hsv_to_rgb(place * 0.618034 % 1, 0.65, 0.9)
    return "#" + bytes(int(255 * value) for value in rgb).hex()


@dataclass(frozen=True)
class Legend:
    """Every class id with its name, which may be empty, and any colours as #rrggbb."""

    names: Mapping[int, str]
    colours: Mapping[int, str] = field(default_factory=dict)
    gaps: bool = False
    """Whether the labels may hold -1, for pixels that have no class."""

    def title(self, class_id: int) -> str:
        """What to call a class, even if it has no name."""
        return tidy_name(self.names.get(class_id, "")) or f"class {class_id}"

    def rgb(self, class_id: int) -> list[int]:
        colour = self.colours.get(class_id) or default_colour([*self.names].index(class_id))
        return list(bytes.fromhex(colour[1:7]))
