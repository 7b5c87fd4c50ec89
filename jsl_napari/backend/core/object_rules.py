"""The user's rules for which objects are counted. They are kept in a model, and are not learned."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, get_args

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_columns import find_column, meaning, unit_of

Border = Literal["keep", "drop", "drop-xy"]
Holes = Literal["keep", "fill"]


@dataclass(frozen=True)
class Range:
    """A rule: objects count only if a column of their table lies within these limits.

    Parameters
    ----------
    column : str
        Any numeric column, such as "circularity", "mean_1_GFP" or "children".
    low, high : float, optional
        The least and the most value, both included. An object without a value fails. Lengths,
        areas and volumes are in µm for an image whose pixel size is known, and else in pixels.
    class_id : int, optional
        The class whose objects it judges. By default, all.
    in_pixels : bool
        Whether lengths, areas and volumes are in pixels for every image.

    Raises
    ------
    JslError
        If no table has such a column, or the limits are no numbers in order.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> print(jsl.Range("circularity", low=0.8))
    circularity from 0.8
    """

    column: str
    low: float | None = None
    high: float | None = None
    class_id: int | None = None
    in_pixels: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or meaning(self.column) is None:
            raise JslError(
                f"A table of objects has no numeric column {self.column!r}. "
                "Name one such as area, circularity or mean_0."
            )
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        numbers = isinstance(low, Real) and isinstance(high, Real)
        if not (numbers and low <= high and low < math.inf and high > -math.inf):
            raise JslError(
                f"The range of {self.column} needs two numbers, the lower first, "
                f"not {self.low!r} and {self.high!r}."
            )
        if not isinstance(self.class_id, Integral | None):
            raise JslError(f"class_id must be the id of a class, not {self.class_id!r}.")
        for name, limit in (("low", low), ("high", high)):
            object.__setattr__(self, name, float(limit) if math.isfinite(limit) else None)

    def __str__(self) -> str:
        unit = unit_of(self.column, "px" if self.in_pixels else "µm")
        low = "" if self.low is None else f"from {self.low:.6g}"
        high = "" if self.high is None else f"{'to' if low else 'up to'} {self.high:.6g}"
        return " ".join(filter(None, (self.column, low, high, unit)))

    def is_like(self, other: "Range") -> bool:
        """Whether both judge the same column of the same class."""
        return self.class_id == other.class_id and bool(find_column(self.column, [other.column]))


@dataclass(frozen=True)
class ObjectRules:
    """Which objects are counted, as `Model.rules` tells and `Model.with_rules` sets.

    Parameters
    ----------
    min_size, max_size : float, default 0 and None
        The least and the most area of an object, or its volume in 3D. They are in µm² or µm³ for
        an image whose pixel size is known, and else in pixels.
    border : {"keep", "drop", "drop-xy"}, default "keep"
        What becomes of an object that touches the image's border. With "drop-xy", it may touch the
        first and the last plane of a volume.
    holes : {"keep", "fill"}, default "keep"
        Whether an object takes in what it encloses, but for other objects and corrections.
    ranges : sequence of Range
        Limits on other measures. An object must lie within all that judge its class.

    Raises
    ------
    JslError
        If a value is out of range.
    """

    min_size: float = 0.0
    max_size: float | None = None
    border: Border = "keep"
    holes: Holes = "keep"
    ranges: tuple[Range, ...] = ()

    @property
    def filters(self) -> bool:
        """Whether any object can fail them."""
        return bool(self.min_size or self.max_size or self.border != "keep" or self.ranges)

    def with_ranges(self, ranges: Iterable[Range]) -> "ObjectRules":
        """These rules with more ranges, each in place of any like it. One without limits lifts."""
        kept = self.ranges
        for new in ranges:
            kept = (*(old for old in kept if not old.is_like(new)), new)
        return replace(self, ranges=kept)

    def __post_init__(self) -> None:
        for name, kind in (("border", Border), ("holes", Holes)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise JslError(f"{name} must be {' or '.join(get_args(kind))}, not {value!r}.")
        least, most = self.min_size, math.inf if self.max_size is None else self.max_size
        if not (isinstance(least, Real) and isinstance(most, Real) and 0 <= least < math.inf):
            raise JslError(f"Sizes are numbers from 0 up, not {least!r} and {self.max_size!r}.")
        if not most > 0 or most < least:
            raise JslError(f"max_size must be above 0 and at least min_size, not {most}.")
        object.__setattr__(self, "min_size", float(least))
        object.__setattr__(self, "max_size", float(most) if most < math.inf else None)
        if not (isinstance(self.ranges, tuple | list) and {*map(type, self.ranges)} <= {Range}):
            raise JslError('ranges must be a list such as [jsl.Range("circularity", 0.8)].')
        limited = (own for own in self.ranges if (own.low, own.high) != (None, None))
        object.__setattr__(self, "ranges", tuple(limited))
