"""The outline of an object around a click: the closed path of most contrast across rays from it.

Contrast is summed along the whole outline, so a faint object in noise is found where no threshold
would hold it. It is in units of the object's own difference from the background. The constants
were chosen on the training images of the strokes tasks, with some of their nuclei dimmed.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints

_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_RAYS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])
"""(2, rays) unit steps from the centre. More follow finer outlines, and take longer."""
_RADII = np.unique(np.geomspace(1, 76, 56).round().astype(int))
"""The distances in pixels at which an outline may cross a ray."""
_WIDTHS = (2 + 0.2 * _RADII).astype(int)
"""Contrast at a radius compares so many pixels before it with as many after it."""
_STEPS = np.arange(_RADII[-1] + _WIDTHS[-1] + 1)
"""The distances at which a ray reads the image."""
_BEND = 0.03
"""The cost of moving by one of the radii between two rays. It grows with the square."""
_INSIDE = 0.4
"""A ray pays for having passed pixels with less than this share of the object's contrast."""
_NEIGHBOUR, _HIDDEN = 3.0, 0.3
"""A ray ends at the frame, or at a labelled object of so many times the contrast. It then scores
as an edge of `_HIDDEN`."""
_SKIRT = 1.5
"""True outlines lie about so many pixels beyond the steepest point of a blurred edge."""
_SEEN, _WEAKEST, _CLEAR = 0.55, 0.2, 0.25
"""At least `_SEEN` of an outline is visible, and all but the `_WEAKEST` of that is `_CLEAR`."""
_AROUND, _LEVEL = np.linspace(1.1, 1.5, 6), -0.15
"""At these multiples of an unusually large object's radius, the lower quartile of the contrast is
at least `_LEVEL`. Uneven light has an outline too, but keeps falling beyond it."""
_USUAL, _SMALL = 2.0, 15
"""An unusual radius is over so many times that of the labelled objects, and so many pixels."""
_EVEN = 1.1
"""The quartiles of an object's contrast differ by no more. Several objects in one outline would."""
_SOLID = 0.87
"""An object fills this share of its convex hull. The glow between several is more ragged."""
_TYPICAL = 0.7
"""The click has at least this share of its object's contrast."""


@dataclass(frozen=True)
class _Outline:
    """A closed polygon, with a corner on each ray."""

    corners: Floats
    """(2, rays) rows and columns."""
    visible: Bools
    """False where a ray ends at the image's edge or at a neighbour."""
    contrast: Floats
    beyond: Floats
    """How like the object the pixels past each corner are: 1 as it is, and 0 as the background."""
    slope: Floats
    """(C,) what turns a difference in colour into units of contrast."""


def outlined(colours: Floats, background: Bools, click: tuple[int, int]) -> tuple[Ints, float]:
    """The flat pixels of a clear object around a click, or none, and the click's depth in it.

    `colours` are (h, w, C), and `background` is where the labels say so. The outline is traced from
    the click, and again from the middle of what that found.
    """
    (y, x), nothing = click, (np.empty(0, np.int64), 0.0)
    centre = np.array(click, float)
    clicked = colours[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].mean((0, 1))
    if (first := _trace(colours, background, centre, clicked)) is None:
        return nothing
    places = _within(first.corners, background.shape)
    own = np.median(colours[tuple(places)], 0)
    if (outline := _trace(colours, background, places.mean(1), own)) is None:
        return nothing
    inside = tuple(_within(outline.corners, colours.shape))
    pixels = np.ravel_multi_index(inside, background.shape)
    even = np.ptp(np.quantile(colours[inside] @ outline.slope, (0.25, 0.75))) <= _EVEN
    clear = np.quantile(outline.contrast[outline.visible], _WEAKEST) >= _CLEAR
    typical = 1 + (clicked - own) @ outline.slope >= _TYPICAL
    polygon = outline.corners.T.astype(np.float32, order="C")
    solid = cv2.contourArea(polygon) >= _SOLID * cv2.contourArea(cv2.convexHull(polygon))
    usual = np.sqrt(len(pixels) / np.pi) < max(_USUAL * _radius(~background), _SMALL)
    level = usual or np.quantile(outline.beyond[outline.visible], 0.25) >= _LEVEL
    around_click = y * background.shape[1] + x in pixels
    if not (clear and even and typical and solid and level and around_click):
        return nothing
    return pixels, np.hypot(*(outline.corners.T[outline.visible] - centre).T).min() - _SKIRT


def _trace(colours: Floats, background: Bools, centre: Floats, own: Floats) -> _Outline | None:
    """The best outline around `centre` of an object of colour `own`, unless it is mostly hidden."""
    points = (centre[:, None, None] + _RAYS[..., None] * _STEPS).round().astype(int)
    y, x = places = points.clip(0, np.array(background.shape)[:, None, None] - 1)
    seen, plain, off = colours[y, x], background[y, x], (places != points).any(0)
    if not (around := plain & ~off).any():
        return None
    step = own - np.median(seen[around], 0)
    slope = step / (step @ step + 1e-12)
    like = 1 + (seen - own) @ slope
    ended = np.logical_or.accumulate(off | (~plain & (like > _NEIGHBOUR)), 1)
    sums, first = like.clip(-0.3, 1.2).cumsum(1), np.maximum(_RADII - _WIDTHS, 0)
    inside = (sums[:, _RADII] - sums[:, first]) / (_RADII - first)
    contrast = inside - (sums[:, _RADII + _WIDTHS] - sums[:, _RADII]) / _WIDTHS
    hidden, passed = ended[:, _RADII + 2], np.minimum.accumulate(inside, 1)
    path = _closed_path(np.where(hidden, _HIDDEN, contrast) - np.maximum(_INSIDE - passed, 0))
    chosen = np.arange(len(path)), path
    if (~hidden[chosen]).mean() < _SEEN:
        return None
    radii = np.minimum(_RADII[path] + _SKIRT, (~ended).sum(1) + 1)
    ring = np.outer(radii, _AROUND).astype(int).clip(0, _STEPS[-1])
    corners, further = centre[:, None] + _RAYS * radii, np.take_along_axis(like, ring, 1).mean(1)
    return _Outline(corners, ~hidden[chosen], contrast[chosen], further, slope)


def _closed_path(scores: Floats) -> Ints:
    """The radius on each ray that maximises the (rays, radii) `scores`, less the cost of bends.

    Viterbi's algorithm runs over two turns, and the middle one is kept, so that its ends meet.
    """
    rays, radii = len(scores), np.arange(scores.shape[1])
    bends, totals = _BEND * (radii[:, None] - radii) ** 2, [scores[0]]
    for ray in range(1, 2 * rays):
        totals.append((totals[-1] - bends).max(1) + scores[ray % rays])
    path = [totals.pop().argmax()]
    while totals:
        path.append((totals.pop() - bends[path[-1]]).argmax())
    return np.roll(path[::-1][rays // 2 :][:rays], rays // 2)


def _radius(objects: Bools) -> float:
    """About the mean radius of a mask's objects: twice their area over their perimeter."""
    border = np.count_nonzero(np.diff(objects, axis=0)) + np.count_nonzero(np.diff(objects, axis=1))
    return 2 * np.count_nonzero(objects) / (border + 1)


def _within(corners: Floats, shape: tuple[int, ...]) -> Ints:
    """The (2, N) rows and columns of a polygon's pixels in an image."""
    points = corners.T.round().astype(np.int32)
    first, last = points.min(0).clip(0), np.minimum(points.max(0) + 1, shape[:2])
    mask = cv2.fillPoly(np.zeros(last - first, np.uint8), [(points - first)[:, ::-1]], 1)
    return (np.argwhere(mask) + first).T
