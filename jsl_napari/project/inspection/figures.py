"""What the inspector's views are made of: small pictures on colour scales, and rows of numbers."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

YELLOW, BLUE, GREEN, ORANGE, PINK = "#f0e442", "#56b4e9", "#009e73", "#d55e00", "#ff2a9d"
GREY, DARK, WHITE = "#8a8f98", "#30343c", "#ffffff"
"""The inspector's own colours. The first four are Okabe and Ito's, safe for colour blindness."""
CARD = 128, 96
"""The most pixels across and down in a card's picture."""


def rgb(*colours: str) -> NDArray:
    """(N, 3) bytes from colours such as "#56b4e9"."""
    return np.array([list(bytes.fromhex(colour[1:7])) for colour in colours], np.uint8)


def stretched(values: NDArray, limits: tuple[float, float]) -> NDArray:
    """Bytes that go from 0 to 255 between the limits."""
    low, high = limits
    levels = (np.nan_to_num(values.astype(np.float32)).clip(low, high) - low) / (high - low or 1)
    return (255 * levels).round().astype(np.uint8)


def contrast_limits(pixels: NDArray) -> tuple[float, float]:
    """The values that are to be black and white in a photo of an image, from (N, C) pixels."""
    some = pixels[:: len(pixels) // 50_000 + 1, :3].astype(np.float32)
    low, high = np.percentile(np.nan_to_num(some, posinf=0, neginf=0), (0.2, 99.8)).tolist()
    return low, high


def as_photo(values: NDArray, limits: tuple[float, float]) -> NDArray:
    """(h, w, C) pixels of an image as (h, w, 3) bytes."""
    return stretched(values[..., [0, 1, 2] if values.shape[2] > 2 else [0, -1, 0]], limits)


def grey(values: NDArray, limits: tuple[float, float] | None = None) -> NDArray:
    """(h, w) values as an (h, w, 3) picture from black to white, by default over their range."""
    return np.dstack([stretched(values, limits or (float(values.min()), float(values.max())))] * 3)


@dataclass(frozen=True, eq=False)
class ColourScale:
    """(256, 3) colours, spread between two limits."""

    colours: NDArray
    limits: tuple[float, float]

    @classmethod
    def signed(cls, limit: float) -> "ColourScale":
        """Blue against, white at zero, and red for."""
        stops = rgb("#08306b", "#4292c6", "#f7f7f7", "#ef6548", "#7f0000")
        ramps = [np.interp(np.linspace(0, 4, 256), range(5), channel) for channel in stops.T]
        return cls(np.stack(ramps, 1).astype(np.uint8), (-limit, limit))

    @classmethod
    def covering(cls, values: NDArray) -> "ColourScale":
        """The signed scale, to one significant figure, that holds all of `values`."""
        most = float(np.abs(values).max()) or 1
        unit = 10 ** np.floor(np.log10(most))
        return cls.signed(float(np.ceil(most / unit) * unit))

    def __call__(self, values: NDArray) -> NDArray:
        """The colours of `values`, along a new last axis."""
        return self.colours[stretched(values, self.limits)]


SHARES = ColourScale(
    cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[:, ::-1],
    (0, 1),
)
"""The scale of probabilities and shares: viridis, from 0 to 1."""


@dataclass(frozen=True, eq=False)
class Figure:
    """An (h, w, 3) picture. `colour` is that of its class, and `scale` gives it a colour bar."""

    title: str
    picture: NDArray
    tip: str = ""
    scale: ColourScale | None = None
    colour: str | None = None
    words: str = ""
    """If the picture is blank, why. They are shown in its place."""
    note: str = ""
    """A few words on a card's picture, such as its plane if that is not the one in view."""


@dataclass(frozen=True)
class Page:
    """Figures in rows of `columns`, or of as many as suit the room, and a line about them."""

    caption: str
    figures: tuple[Figure, ...] = ()
    columns: int | None = None


@dataclass(frozen=True)
class Row:
    """A named row of numbers, with the rows that add up to it."""

    title: str
    values: tuple[float | None, ...]
    tip: str = ""
    colour: str | None = None
    parts: tuple["Row", ...] = ()


@dataclass(frozen=True)
class Breakdown:
    """Rows under column headings. The last column is also drawn as bars."""

    headings: tuple[str, ...]
    rows: tuple[Row, ...]
    total: Row | None = None


def percent(share: float) -> str:
    """A share from 0 to 1, which rounding never turns into none or all."""
    if 0 < share < 0.001:
        return "<0.001%" if share < 1e-5 else f"{100 * share:.1g}%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
