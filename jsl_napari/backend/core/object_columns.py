"""The names of the columns in a table of objects, and what each one means.

A column that exists for each channel or class goes on with its number and any name, as in
`mean_1_GFP` and `area_2_nucleus`. What comes before that is its stem.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

SHAPES = {
    2: "area y x perimeter major_axis minor_axis eccentricity circularity "
    "pixels top left bottom right",
    3: "volume z y x surface major_axis middle_axis minor_axis sphericity "
    "pixels front top left back bottom right",
}
"""The measures of size, place and shape, for images of two and of three axes."""


class Meaning(NamedTuple):
    """What a column holds, and to which `power` of a length its unit is."""

    text: str
    power: int = 0


_BOX = Meaning("A side of its box, in pixels")
_PLAIN = {
    "id": Meaning("Its value in the map of objects"),
    "class_id": Meaning("The id of its class"),
    "confidence": Meaning("The mean probability of its class"),
    "area": Meaning("Its area, without holes", 2),
    "volume": Meaning("Its volume, without holes", 3),
    **dict.fromkeys("zyx", Meaning("Its centroid", 1)),
    "perimeter": Meaning("The length of its outline, with that of any holes", 1),
    "surface": Meaning("The area of its surface, with that of any holes", 2),
    **dict.fromkeys(
        ("major_axis", "middle_axis", "minor_axis"),
        Meaning("An axis of the ellipse or ellipsoid that fits it", 1),
    ),
    "eccentricity": Meaning("0 for a circle, and near 1 for a line"),
    "circularity": Meaning("1 for a circle, and less for any other shape"),
    "sphericity": Meaning("1 for a ball, and less for any other shape"),
    "pixels": Meaning("Its number of pixels"),
    **dict.fromkeys(("front", "top", "left", "back", "bottom", "right"), _BOX),
    "parent": Meaning("The id of the object that it lies in, or 0"),
    "children": Meaning("How many objects have it as their parent"),
}
_OF_CHANNEL = {
    "mean": Meaning("Its mean in this channel"),
    "sum": Meaning("The sum of its pixels in this channel"),
    "std": Meaning("Its standard deviation in this channel"),
    "max": Meaning("Its brightest pixel in this channel"),
    "relative": Meaning("Its mean in this channel, over that of its parent"),
}
_OF_CLASS = {
    "area": Meaning("The area of this class within it", 2),
    "volume": Meaning("The volume of this class within it", 3),
    "ratio": Meaning("The size of this class within it, over its own"),
}
_NUMBERED = re.compile(r"([a-z]+)_(\d+)(?:_(.*))?", re.DOTALL)


def numbered(stem: str, number: int, name: str) -> str:
    """The column of one channel or class."""
    return f"{stem}_{number}_{name}".rstrip("_")


def meaning(column: str) -> Meaning | None:
    """What a column holds, or None if no table has such a column.

    Examples
    --------
    >>> meaning("area_2_nucleus").power, meaning("aera")
    (2, None)
    """
    if parts := _NUMBERED.fullmatch(column):
        return (_OF_CHANNEL | _OF_CLASS).get(parts[1])
    return _PLAIN.get(column)


def depends_on_others(column: str) -> bool:
    """Whether an object's value changes as other objects are left out."""
    return column.partition("_")[0] in ("parent", "children", "relative")


def find_column(wanted: str, columns: Iterable[str]) -> str | None:
    """The one of `columns` that `wanted` means, if any.

    A class is known by its id, since it may be renamed. A channel is known by its name where both
    have one, since files differ in their order.

    Examples
    --------
    >>> find_column("mean_1_GFP", ["mean_0_GFP", "mean_1_RFP"]), find_column("area_2", ["area_2_a"])
    ('mean_0_GFP', 'area_2_a')
    """
    columns = [*columns]
    if wanted in columns:
        return wanted
    if not (parts := _NUMBERED.fullmatch(wanted)):
        return None
    stem, number, name = parts.groups("")
    for other in filter(None, map(_NUMBERED.fullmatch, columns)):
        by_name = stem in _OF_CHANNEL and name and other[3]
        same = name.casefold() == other[3].casefold() if by_name else number == other[2]
        if other[1] == stem and same:
            return other[0]
    return None


def unit_of(column: str, unit: str) -> str:
    """The unit of a column, such as "µm²", given that of a length; or "" if it has none."""
    power = own.power if (own := meaning(column)) else 0
    return f"{unit}{('', '', '²', '³')[power]}" if power else ""
