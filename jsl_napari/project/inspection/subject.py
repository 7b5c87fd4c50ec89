"""The result under inspection, and what is selected in it.

Every view reads and writes the one `Selection`, and nothing else links them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from psygnal import SignalGroupDescriptor

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.alternatives import Alternatives, Way
from jsl_napari.backend.results.beliefs import first_context
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.figures import GREY, as_photo, contrast_limits
from jsl_napari.project.inspection.section import Lattice, Section
from jsl_napari.project.session.labelling import Pixel

_WAYS = 12
"""The most places of an image for which another way is listed."""


def shown_legend(classes: ClassList, ids: Sequence[int]) -> Legend:
    """These class ids as the window names and colours them. A removed class is grey."""
    colours = {id_: found.colour if (found := classes.by_id(id_)) else GREY for id_ in ids}
    return Legend({id_: classes.title(id_) for id_ in ids}, colours)


class Subject:
    """One result, the model that gave it, and the (H, W[, C]) or (Z, H, W, C) pixels under it.

    Making one is slow, so a job does it. It computes the tilings and the bag's index, which a
    result leaves until they are needed, so that selecting is then instant.

    A volume's planes lie `aspect` pixel widths apart, and it begins at `origin` in its image.

    A tiling is known by a key: its rank from 0, or else -1, -2 and so on through the `ways`, and
    then through the `samples`.
    """

    def __init__(
        self,
        result: Result,
        model: TrainedModel,
        legend: Legend,
        image: NDArray,
        aspect: float = 1.0,
        origin: tuple[int, ...] = (0, 0, 0),
    ) -> None:
        self.model, self._first_context = model, first_context(result.beliefs.inference)
        shape = result.labels.shape
        self.result, self.legend, self._image = result, legend, image.reshape(*shape, -1)
        self.whole: Box = all_of(shape)
        self.centre: Pixel = tuple(size // 2 for size in shape)
        self.middle = Section(Grid(shape, aspect), origin=origin).through(self.centre)
        """All of a picture, or the middle plane of a volume."""
        self.unit = "voxel" if self.middle.in_volume else "pixel"
        self.tilings = result.tilings
        result.bag.at(self.centre)
        planes = self._image[:: len(self._image) // 16 + 1] if len(shape) == 3 else self._image
        rows, columns = self.middle.lattice(100)[-2:]
        self._limits = contrast_limits(planes[..., rows, columns, :].reshape(-1, planes.shape[-1]))
        self.samples: list[Tiling] = []
        """The tilings that the user has had drawn at random."""

    @cached_property
    def alternatives(self) -> Alternatives:
        """Finds the other ways to cut a place, if the bag is not empty. Only jobs ask for it."""
        return Alternatives(self.result)

    @cached_property
    def ways(self) -> list[Way]:
        """The likeliest other ways to cut places of the image. Only jobs are the first to ask."""
        return self.alternatives.anywhere(_WAYS)

    @cached_property
    def cells(self) -> NDArray:
        """A map from which any tiling's segments and labels can be looked up.

        It holds the flat index of (superpixel, whether it is marked, its marked or believed class).
        """
        image, classes = self.tilings[0].image, len(self.legend.ids)
        cells = image.canvas.ids((image.superpixels * 2 * classes + image.believed).astype("i4"))
        if (marks := image.canvas.marks) is not None:
            marked = marks != UNKNOWN
            cells[marked] += classes + marks[marked] - cells[marked] % classes
        return cells

    def tiling_keys(self) -> list[int]:
        """The best tiling, the `ways`, the other tilings by rank, and the `samples`."""
        others = -1 - np.arange(len(self.ways) + len(self.samples))
        ways, samples = (own.tolist() for own in np.split(others, [len(self.ways)]))
        return [0, *ways, *range(1, len(self.tilings)), *samples]

    def way(self, key: int) -> Way | None:
        """The way with that key, if it is one."""
        return self.ways[-key - 1] if key < 0 and -key <= len(self.ways) else None

    def tiling(self, key: int) -> Tiling:
        """The tiling with that key."""
        if key >= 0:
            return self.tilings[key]
        return way.tiling if (way := self.way(key)) else self.samples[-key - 1 - len(self.ways)]

    def tiling_name(self, key: int) -> str:
        """What to call it."""
        if key >= 0:
            return f"the tiling ranked {key + 1}" if key else "the best tiling"
        return f"alternative {-key}" if self.way(key) else f"sample {-key - len(self.ways)}"

    def probability_of(self, key: int) -> float:
        """A way's at its place, or a tiling's among the ranked ones. A sample has none: NaN."""
        return (self.way(key) or self.tiling(key)).probability

    def without_context(self, k: int, t: int | None = None) -> str:
        """Why G of the k-th class is zero everywhere after round `t`, or the last; else nothing."""
        first, model = self._first_context[k], self.model
        if first is not None:
            return "" if t is None or t >= first else f"Context begins in round {first + 1}."
        if model.report is None:
            return "Context is off, and adapting a model learns none."
        if len(model.report.loss) <= model.settings.local_rounds:
            return "Context is off: training ended with its local rounds."
        if not model.report.checked[k]:
            return "Context is off: it needs labels in two places."
        return "Context is off: local evidence did as well in training."

    def section_of(self, members: NDArray, section: Section) -> Section:
        """`section` if it meets some superpixels, or else the parallel one through their middle."""
        if not section.in_volume:
            return section
        bag = self.result.bag
        span = (box := bag.box(members))[section.axis]
        middle = (span.start + span.stop - 1) / 2
        planes = range(span.start, span.stop)
        for plane in sorted(planes, key=lambda p: (p != section.plane, abs(p - middle))):
            own = replace(section, plane=plane)
            if members[bag.superpixels(*np.ogrid[own.cut(box)])].any():
                return own
        return section

    def segments_in(self, section: Section) -> NDArray:
        """The bag indices of the segments that a section meets."""
        bag = self.result.bag
        return bag.meeting(section.box) if section.in_volume else np.arange(len(bag))

    def photo(self, pixels: Lattice) -> NDArray:
        """The image at those pixels as (h, w, 3) bytes, with its contrast stretched."""
        return as_photo(self._image[pixels], self._limits)


@dataclass(eq=False)
class Selection:
    """What is selected in the subject. `events` has a signal for each attribute."""

    events: ClassVar = SignalGroupDescriptor()

    subject: Subject | None = None
    pixel: Pixel | None = None
    """The last one clicked."""
    cursor: Pixel | None = None
    segment: int | None = None
    """None only where the bag is empty."""
    relation: str = "Neighbours"
    """Which of the segment's edges are drawn."""
    tiling: int = 0
    """Its key in the subject."""
    reference: int = 0
    """The tiling that others are compared with."""
    round: int = 0
    axis: int = 0
    """The axis of a volume that the user looks along."""
    plane: int = 0
    """The plane in view, along that axis."""
    spatial: bool = False
    """Whether the canvas shows the volume in 3D, and not that plane."""
    classes: tuple[int, ...] = ()
    """Ids of the classes whose maps are shown, the chief one first."""

    @property
    def section(self) -> Section:
        """What is in view of the subject."""
        assert self.subject is not None
        if not (middle := self.subject.middle).in_volume:
            return middle
        plane = min(self.plane, middle.grid.shape[self.axis] - 1)
        return replace(middle, axis=self.axis, plane=plane)

    def turn_to(self, subject: Subject | None) -> None:
        """Inspect another result. What was selected carries over, as far as it can."""
        old = self.subject
        self.tiling = self.reference = 0
        self.subject = subject
        if subject is None:
            self.pixel = self.cursor = self.segment = None
            return
        if old is not None and old.result is subject.result:
            return
        result, ids = subject.result, subject.legend.ids
        self.classes = tuple(id_ for id_ in self.classes if id_ in ids) or ids[:1]
        midway = old is not None and self.round < len(old.result.beliefs) - 1
        self.round = min(self.round if midway else len(result.beliefs), len(result.beliefs) - 1)
        if old is None or self.segment is None or not len(result.bag) or self._is_tiled(old):
            self.segment = 0 if len(result.bag) else None
            if self.pixel is not None:
                self.pick(self.pixel)
        else:  # Bag indices mean nothing in another bag: take the nearest in place and size.
            before, bag = old.result.bag, result.bag
            grid, steps = subject.middle.grid, bag.centroids - before.centroids[self.segment]
            apart = np.linalg.norm(steps * grid.voxel, axis=1)
            now, then = (np.sqrt(grid.section(own.areas)) for own in (bag, before))
            unlike = np.abs(now - then[self.segment])
            self.segment = int((apart + unlike).argmin())

    def _is_tiled(self, subject: Subject) -> bool:
        """Whether the segment is the one that a subject's best tiling has at the pixel."""
        there = self.pixel is not None and self.segment in subject.result.bag.at(self.pixel)
        return there and self.segment in subject.tilings[0].segments

    def add_sample(self, sample: Tiling) -> None:
        """Keep a sampled tiling, and select it."""
        assert self.subject is not None
        self.subject.samples.append(sample)
        self.tiling = self.subject.tiling_keys()[-1]

    def pick(self, pixel: Pixel) -> None:
        """Select a pixel, and the segment that the current tiling has there, or else the best."""
        self.pixel = pixel
        if self.subject is not None and len(there := self.subject.result.bag.at(pixel)):
            tiled = np.isin(there, self.subject.tiling(self.tiling).segments)
            self.segment = int(there[tiled.argmax()])

    def show_class(self, id_: int) -> None:
        """Make a class the chief one, if the result has it."""
        if self.subject is not None and id_ in self.subject.legend.ids:
            self.classes = (id_, *(other for other in self.classes[1:] if other != id_))

    def toggle_class(self, id_: int) -> None:
        """Add a class to those shown, or take it away unless it is the only one."""
        rest = tuple(other for other in self.classes if other != id_)
        self.classes = (rest or self.classes) if id_ in self.classes else (*rest, id_)
