"""The outlines that answer a prompt, from whichever source, best first."""

from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, extent
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.outlining import without_sam
from jsl_napari.backend.outlining.expectation import Expectation, likeliest
from jsl_napari.backend.outlining.prompts import Candidate, Prompt, best_of, over, placed
from jsl_napari.backend.results.result import Result

if TYPE_CHECKING:
    from jsl_napari.backend.outlining.with_sam import SamOutlines

_OFFERED = 5
_DAB = 0.15
"""A click that no outline obeys adds or removes a disc: of at most this share of its breadth."""


class Outlines:
    """Answers prompts on one picture or volume, `with_sam` or without. It is for one thread."""

    def __init__(self, image: Pixels, with_sam: bool) -> None:
        self._image, self._expectation = image, lru_cache(2)(Expectation.of)
        self._sam: SamOutlines | None = None
        if with_sam:  # Imported late: onnxruntime and the hub's client would slow every start.
            self._sam = import_module("jsl_napari.backend.outlining.with_sam").SamOutlines(image)

    def prepare(self, draft: bool, z: int = 0) -> None:
        """Measure the image, or one plane of a volume, ahead of the first prompt."""
        if self._sam is not None:
            self._sam.prepare(draft, z)

    def outlining(self, prompt: Prompt, result: Result | None, draft: bool) -> Work[list[Region]]:
        """At least one outline, best first. Each obeys every click.

        A model's `result` for the image tells what its objects are like. A `draft` comes sooner.
        """
        expected = self._expectation(result, likeliest(result, prompt.anchor)) if result else None
        found = (yield from self._sam.candidates(prompt, expected, draft)) if self._sam else []
        if not found:
            found = [*without_sam.grown(self._image, prompt)]
            if result is not None and expected is not None:
                found += without_sam.segments(result, prompt)
                more = expected.scores([region for region, _ in found])
                found = [Candidate(r, score + m) for (r, score), m in zip(found, more, strict=True)]
        ranked = (Candidate(region, score - prompt.penalty(region)) for region, score in found)
        return [self._obeying(region, prompt) for region, _ in best_of(ranked, _OFFERED)]

    def _obeying(self, region: Region, prompt: Prompt) -> Region:
        """`region`, with a disc added at each click that it misses, or taken from it."""
        if not (wrong := prompt.contradicted(region)):
            return region
        radius = _DAB * min(region.mask.shape[-2:])
        corners = [region.start, region.box.stop, prompt.bounds.start, prompt.bounds.stop]
        box = Box.between(np.min(corners, 0).tolist(), np.max(corners, 0).tolist())
        box = box.grown(int(radius), extent(self._image))
        mask = over(region, box)
        for pixel, wanted, gap in wrong:
            *z, y, x = np.subtract(pixel, box.start)
            rows, columns = np.ogrid[: box.shape[-2], : box.shape[-1]]
            mask[*z, (rows - y) ** 2 + (columns - x) ** 2 <= min(gap, radius) ** 2] = wanted
        for wanted, clicks in ((False, prompt.outside), (True, prompt.inside)):
            for pixel in (pixel for pixel in clicks if box.meets(Box.of_pixel(pixel))):
                mask[tuple(np.subtract(pixel, box.start))] = wanted
        return placed(mask, box.start) if mask.any() else region
