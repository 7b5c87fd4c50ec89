"""The parts of an image that show the specimen: without padding or a data bar, and panel by panel.

Both are found by what no camera makes: lines of a single value that end abruptly, and seams one
pixel wide that cut the image into equal parts.
"""

from itertools import pairwise, product

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.threads import kernel

_ALONG = 256
"""How many pixels of each line are looked at."""
_LEAST_CONTENT = 32
"""So many lines of the specimen must follow, for the lines before them to count as padding."""
_FLAT, _BESIDE_TEXT, _CONTENT = 0.97, 0.4, 0.6
"""The share of one value in a blank line, at least, in a line of text, and at most in the image."""
_JPEG_NOISE = 0.015
"""How far compression moves the values of a black or white bar, as a share of the image's range."""
_LEAST_PANEL, _MOST_PANELS = 96, 8
"""A montage's panels are at least this many pixels long, and at most this many to a side."""
_SEAM_REACH = 12
"""How many lines on each side a seam is compared with."""
_SEAM_CONTRAST = 1.3
"""A seam's steps are this many times those of the lines around it. By chance, one line in a
thousand of a photograph is, and none of a micrograph."""


def _lines(image: Array, axis: int) -> Floats:
    """Every row (axis 0) or column of an (H, W, C) image in grey, at up to _ALONG places."""
    step = -(-image.shape[1 - axis] // _ALONG)
    some = image[::step] if axis else image[:, ::step]
    grey = some[..., 0].astype(np.float32)
    for channel in range(1, image.shape[2]):
        grey += some[..., channel]
    if image.dtype.kind == "f":
        grey[~np.isfinite(grey)] = 0
    return cv2.transpose(grey) if axis else grey


@kernel
def _drawn_lines(lines: Floats, ground: float, tolerance: float) -> Floats:
    """For each line: the share that is `ground`, how blank it is, and the share of its pixels that
    are like their neighbour. Lines well past the first that cannot be padding or text get 0."""
    stats, end = np.zeros((3, len(lines))), len(lines)
    for i in range(len(lines)):
        line, of_ground, of_middle, even = lines[i], 0, 0, 0
        for x in range(len(line)):
            of_ground += abs(line[x] - ground) <= tolerance
            of_middle += abs(line[x] - line[len(line) // 2]) <= tolerance
            even += abs(line[x] - line[x - 1]) <= tolerance
        stats[0, i], stats[2, i] = of_ground / len(line), even / len(line)
        stats[1, i] = max(of_ground, of_middle) / len(line)
        if stats[0, i] < _BESIDE_TEXT and stats[1, i] < _FLAT:
            end = min(end, i + _LEAST_CONTENT)
        if i >= end:
            break
    return stats


def _padding_depth(lines: Floats, ground: float, tolerance: float) -> int:
    """How many of the first lines are padding or a data bar, whose values vary by `tolerance`."""
    # Padding on the other two sides would count as ground in every line.
    across = np.flatnonzero((np.abs(lines[::8] - ground) > tolerance).any(0))
    if not len(across):
        return 0
    lines = np.ascontiguousarray(lines[:, across[0] : across[-1] + 1])
    share, blankness, even = _drawn_lines(lines, ground, tolerance)
    blank = blankness >= _FLAT
    drawn = np.logical_and.accumulate(blank | (share >= _BESIDE_TEXT))
    ends = (blank & drawn)[:-1] & ~blank[1:] & (share[1:] <= _CONTENT)
    for depth in np.flatnonzero(ends[: 1 - _LEAST_CONTENT])[::-1] + 1:
        inside = slice(depth, depth + _LEAST_CONTENT)
        abrupt = max(share[inside][:3].max(), np.median(share[inside])) <= _CONTENT
        # A drawing without noise has blank lines of its own, which are part of the picture.
        varied = not tolerance and len(np.unique(lines[depth::8])) > 12
        # So has a specimen on an even ground. A bar is darker or brighter than nearly all of it.
        below, above = (np.mean(side(lines[depth::8], ground)) for side in (np.less, np.greater))
        apart = blank[:depth].all() or min(below, above) < 0.05
        if abrupt and apart and (varied or np.median(even[inside]) < 0.85):
            return int(depth)
    return 0


def _margin(lines: Floats, low: float, high: float) -> int:
    """The depth of the padding before these lines. `low` and `high` are black and white."""
    ground, noise = float(np.sort(lines[0])[lines.shape[1] // 2]), _JPEG_NOISE * (high - low)
    extreme = min(ground - low, high - ground) <= noise
    return max(
        (
            _padding_depth(lines, ground, tolerance)
            for tolerance in (0.0, noise)[: 1 + extreme]
            if (np.abs(lines[0] - ground) <= tolerance).mean() >= _CONTENT
        ),
        default=0,
    )


def content(image: Array, box: Box) -> Box:
    """The part of a box of an (H, W, C) image that is left without padding and data bars."""
    spans = [*box]
    for _ in range(3):  # A bar may lie inside a border, and its text may hide the border's side.
        before = [*spans]
        for axis in (0, 1):
            lines = _lines(image[*spans], axis)
            if len(lines) > _LEAST_CONTENT:
                limits = float(lines.min()), float(lines.max())
                first = _margin(lines, *limits)
                last = _margin(lines[first:][::-1], *limits)
                spans[axis] = slice(spans[axis].start + first, spans[axis].stop - last)
        if spans == before:
            break
    return Box(spans)


def _is_seam(lines: Floats, place: int) -> bool:
    """Whether the step before a line far exceeds those around it, or lies in a blank gutter.

    A seam is sharp, unlike an edge in the specimen, and lone, unlike the edges of JPEG's blocks.
    """
    near = lines[place - 1 - _SEAM_REACH : place + 1 + _SEAM_REACH]
    steps = np.sqrt(np.abs(near[1:] - near[:-1])).sum(1)
    ranked = np.sort(steps)
    if (near[_SEAM_REACH] == near[_SEAM_REACH, 0]).all():
        return bool(ranked[-2] > _SEAM_CONTRAST * ranked[-3])
    return bool(steps[_SEAM_REACH] > _SEAM_CONTRAST * ranked[-2])


def _seams(lines: Floats) -> list[int]:
    """Where the lines divide into the most panels of equal size."""
    for count in range(min(len(lines) // _LEAST_PANEL, _MOST_PANELS), 1, -1):
        places = [len(lines) * i // count for i in range(1, count)]
        if all(_is_seam(lines, place) for place in places):
            return places
    return []


def _has_structure(lines: Floats) -> bool:
    """Whether distant lines differ far more than neighbours do, unlike those of an even phase."""
    lag = len(lines) // 6
    return bool(
        np.square(lines[lag:] - lines[:-lag], dtype=float).mean()
        > 2 * np.square(np.diff(lines, axis=0)).mean()
    )


def montage(image: Array, box: Box, least_area: int = 0) -> list[Box]:
    """The cells of the regular grid that a box shows, row by row, or else the box alone."""
    cuts = ([0, *_seams(_lines(image[box], axis)), size] for axis, size in enumerate(box.shape))
    rows, columns = (
        [slice(span.start + a, span.start + b) for a, b in pairwise(own)]
        for own, span in zip(cuts, box, strict=True)
    )
    cells = [*map(Box, product(rows, columns))]
    if len(cells) > 1 and cells[0].size >= least_area:
        pictures = sum(_has_structure(_lines(image[cell], 0)) for cell in cells)
        if pictures > len(cells) / 2:
            return cells
    return [box]
