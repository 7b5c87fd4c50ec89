"""The result under inspection, and what is selected in it.

Every view reads and writes the one `Selection`, and nothing else links them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from psygnal import SignalGroupDescriptor

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.beliefs import first_context
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.figures import GREY, stretched
from jsl_napari.project.session.labelling import Pixel

Lattice = tuple[NDArray, NDArray]
"""(h, 1) rows and (w,) columns: the pixels that a small picture shows."""


def shown_legend(classes: ClassList, ids: Sequence[int]) -> Legend:
    """These class ids as the window names and colours them. A removed class is grey."""
    colours = {id_: found.colour if (found := classes.by_id(id_)) else GREY for id_ in ids}
    return Legend({id_: classes.title(id_) for id_ in ids}, colours)


class Subject:
    """One result, the model that gave it, and the (H, W[, C]) pixels under it.

    Making one is slow, so a job does it. It computes the tilings and the bag's index, which a
    result leaves until they are needed, so that selecting is then instant.
    """

    def __init__(self, result: Result, model: TrainedModel, legend: Legend, image: NDArray) -> None:
        self._model, self._first_context = model, first_context(result.beliefs.inference)
        self.result, self.legend, self._image = result, legend, np.atleast_3d(image)
        self.whole: Box = Box.whole(result.labels.shape)
        self.tilings = result.tilings
        result.bag.at((0, 0))
        some = self._image[lattice(self.whole, 100)][..., :3].astype(np.float32)
        low, high = np.percentile(np.nan_to_num(some, posinf=0, neginf=0), (0.2, 99.8))
        self._limits = low, high

    def without_context(self, k: int, t: int | None = None) -> str:
        """Why G of the k-th class is zero everywhere after round `t`, or the last; else nothing."""
        first, model = self._first_context[k], self._model
        if first is not None:
            return "" if t is None or t >= first else f"Context begins in round {first + 1}."
        if model.report is None:
            return "Context is off, and adapting a model learns none."
        if len(model.report.loss) <= model.settings.local_rounds:
            return "Context is off: training ended with its local rounds."
        if not model.report.checked[k]:
            return "Context is off: it needs labels in two places."
        return "Context is off: local evidence did as well in training."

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
