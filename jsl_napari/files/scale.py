"""The physical size of a pixel: its units, and how files and users write it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from jsl_napari.backend.core.errors import JslError

Spacing = Sequence[float] | float
"""Sizes in µm: of a square pixel, along Y and X, or along Z, Y and X."""

_METRES = {"Å": 1e-10, "pm": 1e-12, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0,
           "km": 1e3, "in": 0.0254}  # fmt: skip
"""The length of each unit, by the symbol that OME gives it."""
_NAMES = {"Å": "angstrom", "pm": "picometer", "nm": "nanometer", "µm": "micrometer",
          "mm": "millimeter", "cm": "centimeter", "m": "meter", "km": "kilometer",
          "in": "inch"}  # fmt: skip
"""The units written out, as OME-Zarr has them."""
_SPELLINGS = {
    **{name: unit for unit, name in _NAMES.items()},
    **{unit.casefold(): unit for unit in _NAMES},
    **dict.fromkeys(("micron", "um", "\u00e2\u03bcm"), "µm"),  # The last is UTF-8 read as Latin-1.
    **dict.fromkeys(("a", "\u00e5ngstr\u00f6m"), "Å"),
    "inche": "in",
}
"""How files and users write the units, after `casefold` and without a plural's s."""
PRINT_DPI = 600
"""Up to this, a count of pixels per inch says how to print a picture, and not how large it was."""
_DEFAULT_DPI = (72, 96, 144, 150, 180, 240, 300, 350, 600)
"""What cameras and editors write unasked. Converters carry it on into other units."""


@dataclass(frozen=True)
class Scale:
    """The size of a pixel along each of the axes Z, Y and X for which it is known.

    Attributes
    ----------
    sizes : mapping of str to float
        The size for each axis letter. It is empty for an image of unknown scale.
    unit : str
        The unit of all the sizes, such as "µm"; or "px".
    """

    sizes: Mapping[str, float] = field(default_factory=dict)
    unit: str = "px"

    @classmethod
    def of(cls, steps: Mapping[str, tuple[float | str | None, str | None]]) -> "Scale":
        """From a size and a unit for each axis, as files spell them. Only lengths are kept."""
        known = {}
        for axis, (size, spelling) in steps.items():
            unit = unit_symbol(str(spelling))
            if axis in "ZYX" and size and 0 < float(size) < math.inf and unit in _METRES:
                known[axis] = float(size), unit
        if not known.keys() >= {"Y", "X"}:
            return cls()
        unit = known["X"][1]
        sizes = {axis: size * (_METRES[own] / _METRES[unit]) for axis, (size, own) in known.items()}
        return cls(sizes, unit)

    @classmethod
    def of_metres(cls, sizes: Mapping[str, float | str | None]) -> "Scale":
        """In µm, from sizes in metres, as instruments state them. A step may be negative."""
        microns = {axis: f"{abs(float(size or 0)) * 1e6:.12g}" for axis, size in sizes.items()}
        return cls.of({axis: (size, "µm") for axis, size in microns.items()})

    @property
    def pixel(self) -> tuple[float, float]:
        """A pixel's height and width."""
        return self.sizes.get("Y", 1.0), self.sizes.get("X", 1.0)

    @property
    def spacing(self) -> tuple[float, float] | None:
        """A pixel's height and width in µm. None if there is no unit, or only a size for print."""
        if self.unit not in _METRES:
            return None
        # Rounded, so that 500 nm and 0.5 µm are equal.
        height, width = (float(f"{size * _METRES[self.unit] * 1e6:.12g}") for size in self.pixel)
        dpi = 25400 / width
        for_print = (
            any(math.isclose(dpi, default, rel_tol=1e-3) for default in _DEFAULT_DPI)
            or (self.unit == "in" and dpi <= PRINT_DPI)
            or (self.unit == "cm" and self.pixel == (1, 1))
        )
        return None if for_print else (height, width)

    @property
    def unit_name(self) -> str | None:
        """The unit written out, as OME-Zarr has it, such as "micrometer". None for pixels."""
        return _NAMES.get(self.unit)

    @property
    def aspect(self) -> float | None:
        """The Z step over a pixel's width. None if there is no Z step."""
        return float(f"{self.sizes['Z'] / self.pixel[1]:.12g}") if "Z" in self.sizes else None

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

    def completed_by(self, other: "Scale") -> "Scale":
        """This scale, with the sizes of `other` along the axes for which it has none.

        A size that is only for print counts as none.
        """
        own = (other, self) if self.spacing else (other,)
        return Scale.of({axis: (n, s.unit) for s in own for axis, n in s.sizes.items()})


class ForcedSpacing(tuple[float, ...]):
    """A `Spacing` that also holds for images that state another."""


def spacing_scale(spacing: Spacing) -> Scale:
    """The scale for a user's `spacing`, which is checked."""
    try:
        sizes = np.atleast_1d(np.asarray(spacing, float))
    except (TypeError, ValueError):
        sizes = np.empty(0)
    if sizes.ndim > 1 or not 1 <= len(sizes) <= 3 or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise JslError(
            "spacing must be sizes above 0, in µm, along Y and X or along Z, Y and X, "
            f"such as (0.5, 0.5), not {spacing!r}."
        )
    sizes = np.resize(sizes, max(len(sizes), 2))
    return Scale(dict(zip("ZYX"[-len(sizes) :], sizes.tolist(), strict=True)), "µm")


def parse_pixel_size(text: str) -> tuple[float, ...]:
    """The sizes in µm that a user wrote, such as "0.5um" or, along Z, Y and X, "2,0.5,0.5um".

    A number without a unit has that of the next one, or else is in µm.
    """
    unit, sizes = "µm", list[float]()
    for part in reversed(text.split(",")):
        found = re.fullmatch(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(\S*)\s*", part)
        unit = unit_symbol(found[2] or unit) if found else ""
        size = float(found[1]) * _METRES.get(unit, 0) * 1e6 if found else 0
        sizes.insert(0, float(f"{size:.12g}"))
    if len(sizes) > 3 or not all(0 < size < math.inf for size in sizes):
        raise JslError(
            f"{text!r} is no pixel size. Write one such as 0.5um or 120nm, "
            "or the sizes along Z, Y and X, such as 2,0.5,0.5um."
        )
    return tuple(sizes)


def size_text(spacing: Sequence[float]) -> str:
    """A pixel's size along each axis for a user to read, such as "0.5 µm" or "0.5 x 0.25 µm"."""
    sizes = [f"{size:.4g}" for size in spacing]
    return " x ".join(sizes if len({*sizes}) > 1 else sizes[:1]) + " µm"


def unit_symbol(spelling: str) -> str:
    r"""The symbol of a unit of length, however it is written. Any other text stays as it is.

    Examples
    --------
    >>> [unit_symbol(text) for text in ("Microns", "micrometre", r"\u00B5m", "NM", "ms")]
    ['µm', 'µm', 'µm', 'nm', 'ms']
    """
    # ImageJ escapes what is not ASCII, as Java does.
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), spelling)
    text = text.strip().casefold().replace("metre", "meter")
    return _SPELLINGS.get(text.removesuffix("s") if len(text) > 3 else text, spelling)
