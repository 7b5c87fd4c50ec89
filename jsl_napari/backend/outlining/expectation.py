"""What a model expects of a clicked object: the beliefs there, and the size of its fellows."""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.outlining.prompts import Pixel
from jsl_napari.backend.results.result import Result

WEIGHTS = np.array([0.5, 1.2, -1.0])
"""The weights of `Expectation.cues`."""


@dataclass(frozen=True, eq=False)
class Expectation:
    """Scores candidates by their likeness to the objects of one class."""

    probability: Floats
    """A map of that class's."""
    objects: Ints
    """The map of the model's objects."""
    areas: Ints
    """That of each of those, by its id."""
    usual: float
    """The median area of the class's objects, or 0 if the image has none."""

    @classmethod
    def of(cls, result: Result, k: int) -> "Expectation":
        """For the class with index `k`."""
        objects = result.instances
        own = np.bincount(objects[result.labels == result.beliefs.canvas.class_ids[k]])[1:]
        usual = float(np.median(own[own > 0])) if own.any() else 0.0
        return cls(result.probabilities[k], objects, np.bincount(objects.ravel()), usual)

    def in_plane(self, z: int) -> "Expectation":
        """The same for one plane of a volume, in which an object is about a ball's section."""
        objects, usual = self.objects[z], 1.2 * self.usual ** (2 / 3)
        return Expectation(self.probability[z], objects, np.bincount(objects.ravel()), usual)

    def cues(self, region: Region) -> Floats:
        """Its mean probability, its best IoU with an object, and its size's misfit."""
        shared = np.bincount(self.objects[region.box][region.mask])
        area = shared.sum()
        overlaps = shared / (area + self.areas[: len(shared)] - shared)
        misfit = abs(np.log(area / self.usual)) if self.usual else 0
        probability = self.probability[region.box][region.mask].mean()
        return np.array([probability, overlaps[1:].max(initial=0), misfit])

    def scores(self, regions: list[Region]) -> Floats:
        """What to add to the score of each."""
        return np.array([self.cues(region) for region in regions]) @ WEIGHTS


def likeliest(result: Result, pixel: Pixel) -> int:
    """The index of the likeliest class at a pixel, among those that form objects."""
    things = result.joint.bag_builder.things
    return int(np.where(things, np.moveaxis(result.probabilities, 0, -1)[pixel], -1).argmax())
