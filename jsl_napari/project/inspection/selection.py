"""What is selected. Every view reads it and writes it, and that is all that links them."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from psygnal import SignalGroupDescriptor

from jsl_napari.backend.results.tilings import Tiling
from jsl_napari.project.in_view import Pixel
from jsl_napari.project.inspection.subject import Subject


@dataclass(eq=False)
class Selection:
    """Indices into the subject. `events` has a signal for each field.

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
