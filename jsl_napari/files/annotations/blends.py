"""Finding blends: the colours that antialiasing or resizing leaves along the edges of a mask.

They stand for no class. A blend fills no square of 3 x 3 pixels, and is a mixture of the colours
around it. So a class of one pixel, or a thin stroke, is kept if it has a colour of its own or lies
on a plain background.

The thresholds trade blends that are kept as classes against thin classes that are dropped.
"""

from collections import Counter
from collections.abc import Set
from itertools import product

import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.map_stacks import chunks_of
from jsl_napari.files.stack import Stack

_REACH = 2
"""The colours around a pixel are those within so many pixels."""
_DIRECTIONS = np.array([d for d in product((-1, 0, 1), repeat=3) if d > (0, 0, 0)], np.int16).T
"""(3, 13): the axes and diagonals of the RGB cube.

A mixture lies between the least and the greatest of its parts along each, which approximates the
convex hull of those parts.
"""
_LENGTHS = np.linalg.norm(_DIRECTIONS, axis=0)
_ROUNDING, _FOREIGN = 3, 64
"""How far outside the hull rounding may put a mixture, and how far no ringing can, in grey levels.
"""
_SAMPLES = 8
"""The most pixels of one colour that are tested in each chunk."""
_MOST_COLOURS = 100_000
"""With more, the picture is a photograph and no mask."""
_OUTLINE = 64
"""A single mixture with this many pixels is a class of outlines: smoothing leaves many colours."""
_SMOOTHED, _MOST_LEFT = 8, 256
"""With 8 blends the whole mask was smoothed, and up to 256 other thin colours are tested too."""
_OVERSHOOT, _SLACK = 0.25, 20.0
"""How far Lanczos resampling may carry a colour off the line between two classes' colours.

The first is a share of that line, past its ends. The second is sideways, in grey levels.
"""
_GREY_STEP = 16
"""Grey values that lie closer are ids, of which one between two others is no mixture."""


def blended_colours(labels: Stack, colours: Set[int], listed: Set[int] = frozenset()) -> set[int]:
    """The blends among the `colours` of some labels, as 0xRRGGBB. Those `listed` are classes."""
    if not 2 < len(colours) <= _MOST_COLOURS or colours <= listed:
        return set()
    thick = _thick(labels) | {*listed}
    return _blends(labels, colours - thick, thick)


def blended_greys(labels: Stack, values: Set[int]) -> set[int]:
    """The blends among the `values` of an 8-bit mask, such as one in black and white."""
    if len(values) < 5 or not 2 * _GREY_STEP <= max(values) <= 255:
        return set()
    thick = _thick(labels)
    if not thick or np.diff(sorted(thick)).min(initial=_GREY_STEP) < _GREY_STEP:
        return set()
    return _blends(labels, values - thick, thick)


def _unpacked(colours: NDArray) -> NDArray:
    """Colours given as 0xRRGGBB, as (..., 3) red, green and blue."""
    return (colours[..., None] >> np.array([16, 8, 0]) & 255).astype(np.int16)


def _thick(labels: Stack) -> set[int]:
    """The values that fill a square of 3 x 3 pixels somewhere."""
    found: set[int] = set()
    for chunk in chunks_of(labels):
        middle = chunk[:, 1:-1]
        even = (middle == chunk[:, :-2]) & (middle == chunk[:, 2:])
        core = even[:-2] & even[1:-1] & even[2:]
        core &= (middle[1:-1] == middle[:-2]) & (middle[1:-1] == middle[2:])
        core[:, 1:] &= ~core[:, :-1]
        found |= set(np.unique(middle[1:-1][core]).tolist())
    return found


def _blends(labels: Stack, thin: Set[int], thick: Set[int]) -> set[int]:
    """Those of the `thin` colours that mostly lie between the colours around them."""
    areas, votes, wanted = Counter[int](), Counter[int](), np.array(sorted(thin))
    for chunk in chunks_of(labels) if thin else ():
        pixels = np.flatnonzero(np.isin(chunk, wanted))
        pixels = pixels[np.argsort(chunk.take(pixels), kind="stable")]
        own, starts, counts = np.unique(chunk.take(pixels), return_index=True, return_counts=True)
        picks = starts[:, None] + counts[:, None] * np.arange(_SAMPLES) // _SAMPLES
        mixed = _is_mixture(chunk, pixels[picks].ravel()).reshape(picks.shape).mean(1)
        areas.update(dict(zip(own.tolist(), counts.tolist(), strict=True)))
        votes.update(dict(zip(own.tolist(), (counts * mixed).tolist(), strict=True)))
    blends = {colour for colour in thin if 2 * votes[colour] >= areas[colour]}
    if len(blends) == 1 and areas[min(blends)] >= _OUTLINE:
        return set()
    left = sorted(thin - blends, key=lambda colour: (areas[colour], colour))
    if len(blends) >= _SMOOTHED and len(left) <= _MOST_LEFT:
        for colour in left:  # The crests of thin strokes, and the ringing beside edges.
            others = {*left, *thick} - blends - {colour}
            if _on_a_line(colour, thick, _OVERSHOOT, _SLACK) or _on_a_line(
                colour, others, 0, _ROUNDING
            ):
                blends.add(colour)
    return blends - _unexplained(blends, {*thin, *thick} - blends)


def _unexplained(blends: Set[int], classes: Set[int]) -> set[int]:
    """The blends that no mixture of the `classes` gives.

    Each is what smoothing left of a thin class. The farthest from the hull is taken first, and then
    counts as a class.
    """
    colours, found = np.array(sorted(blends), int), set[int]()
    places = _unpacked(colours) @ _DIRECTIONS
    while blends and classes:
        hull = _unpacked(np.array([*classes, *found])) @ _DIRECTIONS
        outside = np.maximum(hull.min(0) - places, places - hull.max(0)) / _LENGTHS
        if outside.max() <= _FOREIGN:
            break
        found.add(int(colours[outside.max(1).argmax()]))
    return found


def _is_mixture(chunk: NDArray, pixels: NDArray) -> NDArray:
    """Whether each of the `pixels`, by flat index, lies in the hull of the colours around it."""
    (y, x), padded = np.divmod(pixels, chunk.shape[1]), np.pad(chunk, _REACH, "edge")
    own = chunk.take(pixels)
    place = _unpacked(own) @ _DIRECTIONS
    below, above = np.zeros((2, *place.shape), bool)
    for down, across in product(range(2 * _REACH + 1), repeat=2):
        near = padded[y + down, x + across]
        step, other = _unpacked(near) @ _DIRECTIONS - place, (near != own)[:, None]
        below |= other & (step <= _ROUNDING)
        above |= other & (step >= -_ROUNDING)
    return (below & above).all(1)


def _on_a_line(colour: int, ends: Set[int], overshoot: float, slack: float) -> bool:
    """Whether a colour lies within `slack` of the line between two `ends`, or a share past one."""
    points = (_unpacked(np.array([*ends], int)) - _unpacked(np.array(colour))).astype(float)
    start, step = points[:, None], points - points[:, None]
    along = -(start * step).sum(2) / np.maximum((step * step).sum(2), 1)
    nearest = start + along.clip(-overshoot, 1 + overshoot)[..., None] * step
    return bool((np.linalg.norm(nearest, axis=2) <= slack).any())
