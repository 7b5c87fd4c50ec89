"""The user's rules for which objects are counted. They are kept in a model, and are not learned."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from jsl_napari.backend.core.errors import JslError

Border = Literal["keep", "drop", "drop-xy"]
Holes = Literal["keep", "fill"]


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

    Raises
    ------
    JslError
        If a value is out of range.
    """

    min_size: float = 0.0
    max_size: float | None = None
    border: Border = "keep"
    holes: Holes = "keep"

    @property
    def filters(self) -> bool:
        """Whether any object can fail them."""
        return bool(self.min_size or self.max_size or self.border != "keep")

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
