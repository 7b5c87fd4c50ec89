"""The names and colours of the classes in an exported result."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.class_list import tidy_name

# Six colours of Okabe and Ito, two of Paul Tol's and a violet: apart under every common colour
# blindness. Their orange is left out, since over an image it looks like their vermilion.
COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#882255", "#8822ee",
           "#332288")  # fmt: skip


def default_colour(place: int) -> str:
    """The colour of the class at that place in a list, as #rrggbb."""
    if place < len(COLOURS):
        return COLOURS[place]
    # Steps of the golden ratio round the hue circle keep any number of classes apart.
    rgb = colorsys.hsv_to_rgb(place * 0.618034 % 1, 0.65, 0.9)
    return "#" + bytes(int(255 * value) for value in rgb).hex()


@dataclass(frozen=True)
class Legend:
    """Every class id with its name, which may be empty, and any colours as #rrggbb."""

    names: Mapping[int, str]
    chosen_colours: Mapping[int, str] = field(default_factory=dict)
    gaps: bool = False
    """Whether the labels may hold -1, for pixels that have no class."""

    def title(self, class_id: int) -> str:
        """What to call a class, even if it has no name."""
        return tidy_name(self.names.get(class_id, "")) or f"class {class_id}"

    def rgb(self, class_id: int) -> list[int]:
        """A class's red, green and blue, from 0 to 255."""
        return list(bytes.fromhex(self.colours[self.ids.index(class_id)][1:7]))

    @cached_property
    def ids(self) -> tuple[int, ...]:
        """The class ids, in the order of `titles`, `colours` and `table`."""
        return tuple(self.names)

    @cached_property
    def titles(self) -> tuple[str, ...]:
        """What to call each class."""
        return tuple(map(self.title, self.ids))

    @cached_property
    def colours(self) -> tuple[str, ...]:
        """Each class's chosen colour, or else the default one for its place, as #rrggbb."""
        chosen = map(self.chosen_colours.get, self.ids)
        return tuple(colour or default_colour(place) for place, colour in enumerate(chosen))

    @property
    def table(self) -> NDArray:
        """The colours as (K, 3) bytes."""
        return np.array([*map(self.rgb, self.ids)], np.uint8)
