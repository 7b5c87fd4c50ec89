"""The result under inspection, and what is selected in it.

Every view reads and writes the one `Selection`, and nothing else links them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from psygnal import SignalGroupDescriptor

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.beliefs import first_context
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.figures import GREY, stretched
from jsl_napari.project.inspection.section import Lattice, Section
from jsl_napari.project.session.labelling import Pixel


def shown_legend(classes: ClassList, ids: Sequence[int]) -> Legend:
    """These class ids as the window names and colours them. A removed class is grey."""
    colours = {id_: found.colour if (found := classes.by_id(id_)) else GREY for id_ in ids}
    return Legend({id_: classes.title(id_) for id_ in ids}, colours)


class Subject:
    """One result, the model that gave it, and the (H, W[, C]) or (Z, H, W, C) pixels under it.

    Making one is slow, so a job does it. It computes the tilings and the bag's index, which a
    result leaves until they are needed, so that selecting is then instant.

    A volume's planes lie `aspect` pixel widths apart, and it begins at `origin` in its image.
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
        self._model, self._first_context = model, first_context(result.beliefs.inference)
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
        some = planes[..., rows, columns, :3].astype(np.float32)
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
        values = self._image[pixels]
        return stretched(
            values[..., [0, 1, 2] if values.shape[2] > 2 else [0, -1, 0]], self._limits
        )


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
    axis: int = 0
    """The axis of a volume that the user looks along."""
    plane: int = 0
    """The plane in view, along that axis."""
    spatial: bool = False
    """Whether the canvas shows the volume in 3D, and not that plane."""
    classes: tuple[int, ...] = ()
    """Ids of the classes whose maps are shown, the chief one first."""
    samples: list[Tiling] = field(default_factory=list)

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
            grid, steps = subject.middle.grid, bag.centroids - before.centroids[self.segment]
            apart = np.linalg.norm(steps * grid.voxel, axis=1)
            now, then = (np.sqrt(grid.section(own.areas)) for own in (bag, before))
            unlike = np.abs(now - then[self.segment])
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
