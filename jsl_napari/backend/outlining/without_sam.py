"""Candidates that need no download: a model's segments, and regions grown from the clicks."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, extent, read
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.outlining.prompts import Candidate, Prompt, placed
from jsl_napari.backend.results.result import Result

_SEGMENTS, _RANK = 8, 3.0
"""So many of the bag's segments at the first click are offered, with this weight on their rank."""
_REACHES = {2: (12, 24, 48, 96, 192), 3: (8, 16, 32)}
"""How far from the clicks regions are grown, in pixel widths, by the number of axes."""
_MOST_PIXELS = 2**19
"""A larger box is grown in on a coarser grid."""
_EDGES = 2.0
"""The score of a grown region that is flat inside and has a sharp border."""
_ELLIPSES, _CORNER = (0.3, 0.5, 0.7), 1.3
"""Radii about a box's middle, at which 1 touches its sides: of seeds, and of its corners."""


def segments(result: Result, prompt: Prompt) -> Iterator[Candidate]:
    """The model's object and segments at the first click, mended to obey the others."""
    bag, anchor = result.bag, prompt.anchor
    found = [(Region.of(bag.mask(i)), bag.scores[i]) for i in bag.at(anchor)[:_SEGMENTS]]
    if number := result.instances[anchor]:
        found.append((Region.of(result.instances == number), 1.0))
    for region, rank in found:
        yield Candidate(region, _RANK * float(rank))
        if prompt.contradicted(region) and (mask := _mended(result, region, prompt)).any():
            yield Candidate(Region.of(mask), _RANK * float(rank) - 1)


def _mended(result: Result, region: Region, prompt: Prompt) -> Bools:
    """Add the best segment at each missed click, and take away that at each wrong one.

    Only segments that hold no click of the other kind count.
    """
    bag, mask = result.bag, region.full(result.labels.shape)
    sides = (True, prompt.inside, prompt.outside), (False, prompt.outside, prompt.inside)
    for wanted, clicks, others in sides:
        taken = {int(i) for pixel in others for i in bag.at(pixel)}
        for pixel in clicks:
            free = [i for i in bag.at(pixel).tolist() if i not in taken]
            if mask[pixel] != wanted and free:
                mask[bag.mask(free[0])] = wanted
    return mask


def grown(image: Pixels, prompt: Prompt) -> Iterator[Candidate]:
    """Watersheds of the gradient, from the pixels inside against the others and a box's rim."""
    shape = extent(image)
    voxel = np.array([getattr(image, "aspect", None) or 1.0, 1.0, 1.0][-len(shape) :])
    reaches = [np.ceil(reach / voxel).astype(int).tolist() for reach in _REACHES[len(shape)]]
    if prompt.box is not None:  # A box in one plane says nothing of the depth.
        sides = prompt.box.shape
        reaches = [
            [int(max(sides) / v) if n == 1 else 2 for n, v in zip(sides, voxel, strict=True)]
        ]
    for box in dict.fromkeys(prompt.bounds.grown(reach, shape) for reach in reaches):
        step = int(np.ceil((box.size / _MOST_PIXELS) ** (1 / len(shape))))
        pixels = read(image, box)[(slice(None, None, step),) * len(shape)]
        slopes = _slopes(pixels.reshape(*pixels.shape[: len(shape)], -1), voxel)
        markers = np.zeros(slopes.shape, np.int8)
        for axis, span in enumerate(box):
            ends = [0] * (span.start > 0) + [-1] * (span.stop < shape[axis])
            markers.swapaxes(0, axis)[ends] = 1
        if not markers.any():
            markers[np.ix_(*[[0, -1]] * len(shape))] = 1
        for value, clicks in ((1, prompt.outside), (2, prompt.inside or (prompt.anchor,))):
            for pixel in (pixel for pixel in clicks if box.meets(Box.of_pixel(pixel))):
                markers[tuple(np.subtract(pixel, box.start) // step)] = value
        for seeds in _seeded(markers, prompt, box, step):
            mask = watershed(slopes, seeds) == 2
            core = ndimage.binary_erosion(mask, border_value=1)
            border = ndimage.binary_dilation(mask) & ~core
            sharp = slopes[border].mean() if border.any() and core.any() else 0.0
            score = _EDGES * sharp / (sharp + slopes[core if core.any() else mask].mean() + 1e-12)
            full = mask[np.ix_(*(np.arange(side) // step for side in box.shape))]
            yield Candidate(placed(full, box.start), float(score))


def _seeded(markers: Ints, prompt: Prompt, box: Box, step: int) -> Iterator[Ints]:
    """The `markers` of every `step`-th pixel of `box`; and, for a prompt's box, wider ones.

    From one pixel, a watershed stops at the first edge within the object. So ellipses in the
    prompt's box are tried as the inside too, with the box's corners as the outside.
    """
    yield markers
    if prompt.box is not None:
        places = np.ogrid[tuple(slice(span.start, span.stop, step) for span in box)]
        spans = zip(places, prompt.box.start, prompt.box.stop, strict=True)
        along = [(2 * at + 1 - start - stop) / (stop - start) for at, start, stop in spans]
        radii, corners = np.sqrt(sum(own**2 for own in along)), np.hypot(*along[-2:]) > _CORNER
        for inside in (radii < share for share in _ELLIPSES):
            if not (markers[inside] == 1).any():
                yield np.where(markers > 0, markers, np.where(inside, 2, corners))


def _slopes(pixels: Floats, voxel: Floats) -> Floats:
    """The size of the gradient of (..., C) pixels."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    sigmas, squares = [*1 / voxel, 0], np.zeros(values.shape[:-1], np.float32)
    smooth = ndimage.gaussian_filter(values, sigmas)
    for axis in np.flatnonzero(np.array(squares.shape) > 1):
        squares += (np.gradient(smooth, voxel[axis], axis=axis) ** 2).sum(-1)
    return np.sqrt(squares)
