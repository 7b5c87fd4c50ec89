"""The size of a pixel in the world."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

_METRES = {"Å": 1e-10, "pm": 1e-12, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0,
           "km": 1e3, "in": 0.0254}  # fmt: skip
_SPELLINGS = {"angstrom": "Å", "picometer": "pm", "nanometer": "nm", "micrometer": "µm",
              "micron": "µm", "microns": "µm", "um": "µm", "\u03bcm": "µm", "\\u00b5m": "µm",
              "millimeter": "mm", "centimeter": "cm", "meter": "m",
              "kilometer": "km", "inch": "in"}  # fmt: skip


@dataclass(frozen=True)
class Scale:
    """The step along those of the axes Z, Y and X that have one, all in one unit of length."""

    sizes: Mapping[str, float] = field(default_factory=dict)
    unit: str = "px"

    @classmethod
    def of(cls, steps: Mapping[str, tuple[float | str | None, str | None]]) -> "Scale":
        """From a size and a unit for each axis, as files spell them. Only lengths are kept."""
        known = {}
        for axis, (size, spelling) in steps.items():
            unit = _SPELLINGS.get(str(spelling).lower(), str(spelling))
            if axis in "ZYX" and size and 0 < float(size) < math.inf and unit in _METRES:
                known[axis] = float(size), unit
        if not known.keys() >= {"Y", "X"}:
            return cls()
        unit = known["X"][1]
        sizes = {axis: size * (_METRES[own] / _METRES[unit]) for axis, (size, own) in known.items()}
        return cls(sizes, unit)

    @property
    def pixel(self) -> tuple[float, float]:
        """A pixel's height and width."""
        return self.sizes.get("Y", 1.0), self.sizes.get("X", 1.0)

    @property
    def per_centimetre(self) -> tuple[float, float] | None:
        """Pixels per centimetre along X and Y, as a TIFF states its resolution."""
        if self.unit not in _METRES:
            return None
        height, width = (size * _METRES[self.unit] * 100 for size in self.pixel)
        return 1 / width, 1 / height

    def times(self, down: float, across: float) -> "Scale":
        """The scale of pixels that are so many times as high and as wide."""
        height, width = self.pixel
        return Scale({**self.sizes, "Y": height * down, "X": width * across}, self.unit)
