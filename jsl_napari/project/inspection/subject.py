"""What all the inspector's views share.

`Subject` is the result under inspection, and `Selection` what is selected in it. Every view reads
and writes the selection, and nothing else links them. Views are made of figures, which are small
pictures on fixed colour scales, and of breakdowns, which are rows of numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray
from psygnal import SignalGroupDescriptor

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.session.labelling import Pixel

YELLOW, BLUE, GREEN, ORANGE, PINK = "#f0e442", "#56b4e9", "#009e73", "#d55e00", "#ff2a9d"
GREY, DARK, WHITE = "#8a8f98", "#30343c", "#ffffff"
"""The inspector's own colours. The first four are Okabe and Ito's, safe for colour blindness."""


def rgb(*colours: str) -> NDArray:
    """(N, 3) bytes from colours such as "#56b4e9"."""
    return np.array([list(bytes.fromhex(colour[1:7])) for colour in colours], np.uint8)


def stretched(values: NDArray, limits: tuple[float, float]) -> NDArray:
    """Bytes that go from 0 to 255 between the limits."""
    low, high = limits
    levels = (np.nan_to_num(values.astype(np.float32)).clip(low, high) - low) / (high - low or 1)
    return (255 * levels).round().astype(np.uint8)


def grey(values: NDArray) -> NDArray:
    """(h, w) values as an (h, w, 3) picture from black to white."""
    return np.dstack([stretched(values, (float(values.min()), float(values.max())))] * 3)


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


Lattice = tuple[NDArray, NDArray]
"""(h, 1) rows and (w,) columns: the pixels that a small picture shows."""


def shown_legend(classes: ClassList, ids: Sequence[int]) -> Legend:
    """These class ids as the window names and colours them. A removed class is grey."""
    colours = {id_: found.colour if (found := classes.by_id(id_)) else GREY for id_ in ids}
    return Legend({id_: classes.title(id_) for id_ in ids}, colours)


class Subject:
    """One result, and the (H, W[, C]) pixels under it.

    Making one is slow, so a job does it. It computes the tilings and the bag's index, which a
    result leaves until they are needed, so that selecting is then instant.
    """

    def __init__(self, result: Result, legend: Legend, image: NDArray) -> None:
        self.result, self.legend, self._image = result, legend, np.atleast_3d(image)
        self.whole: Box = Box.whole(result.labels.shape)
        self.tilings = result.tilings
        result.bag.at((0, 0))
        some = self._image[lattice(self.whole, 100)][..., :3].astype(np.float32)
        low, high = np.percentile(np.nan_to_num(some, posinf=0, neginf=0), (0.2, 99.8))
        self._limits = low, high

    def around(self, box: Box, aspect: float) -> Box:
        """`box` with some of its surroundings, `aspect` times as wide as high where that fits."""
        height, width = box.shape
        wanted = max(1.3 * height, 1.3 * width / aspect, 24)
        sides = []
        for side, full, length in zip(box, self.whole, (wanted, wanted * aspect), strict=True):
            size = min(round(length), full.stop)
            start = min(max((side.start + side.stop - size) // 2, 0), full.stop - size)
            sides.append(slice(start, start + size))
        return Box(sides)

    def photo(self, pixels: Lattice) -> NDArray:
        """The image at those pixels as (h, w, 3) bytes, with its contrast stretched."""
        values = self._image[pixels]
        return stretched(
            values[..., [0, 1, 2] if values.shape[2] > 2 else [0, -1, 0]], self._limits
        )


def lattice(box: Box, side: int) -> Lattice:
    """Evenly spread pixels of `box`, with `side` of them along its longer side."""
    counts = (max(round(size * side / max(box.shape)), 1) for size in box.shape)
    rows, columns = (
        start + ((np.arange(count) + 0.5) * size / count).astype(int)
        for start, size, count in zip(box.start, box.shape, counts, strict=True)
    )
    return rows[:, None], columns


@dataclass(eq=False)
class Selection:
    """What is selected in the subject. `events` has a signal for each attribute.

    A tiling is known by its rank from 0, and the n-th sample drawn by -n.
    """

    events: ClassVar = SignalGroupDescriptor()

    subject: Subject | None = None
    pixel: Pixel | None = None
    """The last one clicked."""
    cursor: Pixel | None = None
    segment: int | None = None
    """None only where the bag is empty."""
    tiling: int = 0
    reference: int = 0
    """The tiling that others are compared with."""
    round: int = 0
    classes: tuple[int, ...] = ()
    """Ids of the classes whose maps are shown, the chief one first."""
    samples: list[Tiling] = field(default_factory=list)

    def turn_to(self, subject: Subject | None) -> None:
        """Inspect another result. What was selected carries over, as far as it can."""
        old, self.subject = self.subject, subject
        if subject is None:
            self.pixel = self.cursor = self.segment = None
            return
        if old is not None and old.result is subject.result:
            return
        result, ids = subject.result, subject.legend.ids
        self.samples.clear()
        self.tiling = self.reference = 0
        self.classes = tuple(id_ for id_ in self.classes if id_ in ids) or ids[:1]
        midway = old is not None and self.round < len(old.result.beliefs) - 1
        self.round = min(self.round if midway else len(result.beliefs), len(result.beliefs) - 1)
        if old is None or self.segment is None or not len(result.bag):
            self.segment = 0 if len(result.bag) else None
        else:  # Bag indices mean nothing in another bag: take the nearest in place and size.
            before, bag = old.result.bag, result.bag
            apart = np.linalg.norm(bag.centroids - before.centroids[self.segment], axis=1)
            unlike = np.abs(np.sqrt(bag.areas) - np.sqrt(before.areas[self.segment]))
            self.segment = int((apart + unlike).argmin())

    def tiling_of(self, key: int) -> Tiling:
        """A tiling or a sample."""
        assert self.subject is not None
        return self.samples[-key - 1] if key < 0 else self.subject.tilings[key]

    def add_sample(self, sample: Tiling) -> None:
        """Keep a sampled tiling, and select it."""
        self.samples.append(sample)
        self.tiling = -len(self.samples)

    def pick(self, pixel: Pixel) -> None:
        """Select a pixel, and the segment that the current tiling has there, or else the best."""
        if self.subject is None:
            return
        self.pixel = pixel
        if len(there := self.subject.result.bag.at(pixel)):
            self.segment = int(there[np.isin(there, self.tiling_of(self.tiling).segments).argmax()])

    def show_class(self, id_: int) -> None:
        """Make a class the chief one, if the result has it."""
        if self.subject is not None and id_ in self.subject.legend.ids:
            self.classes = (id_, *(other for other in self.classes[1:] if other != id_))

    def toggle_class(self, id_: int) -> None:
        """Add a class to those shown, or take it away unless it is the only one."""
        rest = tuple(other for other in self.classes if other != id_)
        self.classes = (rest or self.classes) if id_ in self.classes else (*rest, id_)
