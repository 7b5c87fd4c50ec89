"""What the user says of one object, and the candidates that answer it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.corrections.edits import Region

Pixel = tuple[int, ...]
_DISOBEYING = 3.0
"""The most that a candidate's score loses for a click that it contradicts."""
_NEAR = 0.3
"""It loses less if the click is nearer to its border than this share of the root of its area."""
_SAME = 0.9
"""Two candidates with a greater intersection over union are offered as one."""


@dataclass(frozen=True)
class Prompt:
    """Pixels in an object and beside it, and a box round it. It needs `inside` or `box`."""

    inside: tuple[Pixel, ...] = ()
    outside: tuple[Pixel, ...] = ()
    box: Box | None = None
    earlier: Region | None = None
    """The outline that the last click corrects, where that is known."""

    @classmethod
    def checked(
        cls,
        inside: Iterable[Sequence[float]],
        outside: Iterable[Sequence[float]],
        box: Sequence[float] | None,
        shape: tuple[int, ...],
    ) -> "Prompt":
        """The prompt for an image of `shape`, or an error that says what is wrong with it."""
        deep = len(shape) == 3
        advice = f"Give inside and outside as lists of ({'plane, ' * deep}row, column)."
        pixels = [_whole(own, len(shape), advice) for own in (inside, outside)]
        for pixel in np.vstack(pixels):
            if (pixel < 0).any() or (pixel >= shape).any():
                size = " x ".join(map(str, shape))
                raise JslError(f"{tuple(pixel.tolist())} is not in the image, which is {size}.")
        held = None
        if box is not None:
            advice = (
                f"Give the box as ({'front, ' * deep}top, left, {'back, ' * deep}bottom, right)."
            )
            corners = _whole([box], 2 * len(shape), advice).reshape(2, -1)
            if not (held := Box.between(*corners.clip(0, shape).tolist())).size:
                raise JslError(f"The box holds no pixel of the image. {advice}")
        elif not len(pixels[0]):
            raise JslError("An outline needs a pixel inside the object, or a box round it.")
        within, beside = (tuple(map(tuple, own.tolist())) for own in pixels)
        return cls(within, beside, held)

    @property
    def anchor(self) -> Pixel:
        """The middle of the box, or else the first pixel inside."""
        return tuple((s.start + s.stop) // 2 for s in self.box) if self.box else self.inside[0]

    @property
    def bounds(self) -> Box:
        """The least box round the pixels inside, and the `box`."""
        corners = [self.box.start, np.subtract(self.box.stop, 1)] if self.box else []
        points = np.array([*self.inside, *corners])
        return Box.between(points.min(0).tolist(), (points.max(0) + 1).tolist())

    @property
    def shorter(self) -> "Prompt | None":
        """The prompt with one click less, unless it is a lone click or a bare box."""
        if self.outside:
            return replace(self, outside=self.outside[:-1])
        return replace(self, inside=self.inside[:-1]) if self.inside[not self.box :] else None

    def in_plane(self, z: int) -> "Prompt":
        """The clicks in one plane of a volume, without the box."""
        inside, outside = (
            tuple(pixel[1:] for pixel in own if pixel[0] == z)
            for own in (self.inside, self.outside)
        )
        return Prompt(inside, outside)

    def penalty(self, region: Region) -> float:
        """What a candidate's score loses for contradicting clicks, and for not filling the box."""
        near = _NEAR * np.sqrt(np.count_nonzero(region.mask) / np.prod(region.mask.shape[:-2]))
        wrong = sum(min(gap / near, 1) for _, _, gap in self.contradicted(region))
        misfit = 0.0
        if self.box is not None:
            given, own = Box(self.box[-2:]), Box(region.box[-2:])
            shared = given.overlap(own).size
            misfit = 1 - shared / (given.size + own.size - shared)
        return float(_DISOBEYING * (wrong + misfit))

    def contradicted(self, region: Region) -> list[tuple[Pixel, bool, float]]:
        """The clicks that a region gets wrong: each pixel, whether it is inside, and how far it
        lies from the border in its plane."""
        clicks = [(p, True) for p in self.inside] + [(p, False) for p in self.outside]
        return [(p, on, _gap(region, p, on)) for p, on in clicks if holds(region, p) != on]


class Candidate(NamedTuple):
    """An outline, and the log-odds that it is the one that was meant, up to a constant."""

    region: Region
    score: float


def _whole(rows: Iterable[Sequence[float]], length: int, advice: str) -> Array:
    """(N, `length`) whole numbers."""
    try:
        values = np.array(listed := [*rows], float).reshape(len(listed), length)
    except (TypeError, ValueError):
        raise JslError(advice) from None
    if not np.isfinite(values).all():
        raise JslError(advice)
    return values.round().astype(int)


def placed(mask: Array, start: Sequence[int]) -> Region:
    """The region of a mask that is not empty, and whose first pixel is `start`."""
    region = Region.of(mask)
    return replace(region, start=region.box.moved(start).start, image_shape=None)


def holds(region: Region, pixel: Pixel) -> bool:
    """Whether a pixel lies in a region."""
    own = tuple(at - start for at, start in zip(pixel, region.start, strict=True))
    within = all(0 <= at < size for at, size in zip(own, region.mask.shape, strict=True))
    return within and bool(region.mask[own])


def _gap(region: Region, pixel: Pixel, inside: bool) -> float:
    """The distance from a pixel to the border of a region's section, or infinity if it has none."""
    *z, y, x = np.subtract(pixel, region.start)
    if z and not 0 <= z[0] < len(region.mask):
        return np.inf
    section = np.ascontiguousarray(region.mask[*z]).view(np.uint8)
    borders = cv2.findContours(section, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    if not borders:
        return np.inf
    return float(np.hypot(*(np.vstack(borders)[:, 0] - (x, y)).T).min()) + (not inside)


def over(region: Region, box: Box) -> Array:
    """A region as a mask of any box."""
    mask, shared = np.zeros(box.shape, bool), region.box.overlap(box)
    if shared.size:
        mask[shared.relative_to(box)] = region.mask[shared.relative_to(region.box)]
    return mask


def overlap(a: Region, b: Region) -> float:
    """The intersection over union of two regions."""
    if not (box := a.box.overlap(b.box)).size:
        return 0.0
    shared = np.count_nonzero(a.mask[box.relative_to(a.box)] & b.mask[box.relative_to(b.box)])
    return float(shared / (np.count_nonzero(a.mask) + np.count_nonzero(b.mask) - shared))


def best_of(candidates: Iterable[Candidate], most: int) -> list[Candidate]:
    """The best few that differ from each other, best first."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda own: -own.score):
        if len(kept) < most and all(overlap(candidate.region, own.region) < _SAME for own in kept):
            kept.append(candidate)
    return kept
