"""The outline of an object around a click: the closed path of most contrast across rays from it.

Contrast is summed along the whole outline, so a faint object in noise is found where no threshold
would hold it. It is in units of the object's own difference from the background. The constants
were chosen on the training images of the strokes tasks, with some of their nuclei dimmed.

In a picture the rays form one circle. In a volume they form several, which all hold the Z axis as
meridians do, and the paths round them make a closed surface. Lengths are in pixel widths.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Array, Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import Grid

_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_AZIMUTHS = np.linspace(0, np.pi, 12, endpoint=False)[:, None]
_RAYS = {
    2: np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])[:, None],
    3: np.stack(
        np.broadcast_arrays(
            np.cos(_ANGLES),
            np.sin(_ANGLES) * np.sin(_AZIMUTHS),
            np.sin(_ANGLES) * np.cos(_AZIMUTHS),
        )
    ),
}
"""(axes, circles, rays) unit steps from the centre. More follow finer outlines, and take longer."""
_COUNTED = {
    2: np.ones((1, len(_ANGLES)), bool),
    3: np.random.default_rng(0).random(_RAYS[3].shape[1:]) < np.abs(np.sin(_ANGLES)),
}
"""The rays by which an outline is judged. Meridians crowd at the poles, so fewer count there."""
_RADII = np.unique(np.geomspace(1, 76, 56).round().astype(int))
"""The distances in pixels at which an outline may cross a ray."""
_WIDTHS = (2 + 0.2 * _RADII).astype(int)
"""Contrast at a radius compares so many pixels before it with as many after it."""
_STEPS = np.arange(_RADII[-1] + _WIDTHS[-1] + 1)
"""The distances at which a ray reads the image."""
REACH = int(_STEPS[-1])
"""How far from the click the first rays go."""
_SPREAD = {
    2: np.ones(len(_STEPS), bool),
    3: np.random.default_rng(1).random((*_RAYS[3].shape[1:], len(_STEPS))) < _STEPS / REACH,
}
"""The points of the rays that give the background's colour. In a volume they are thinned near the
centre, where they crowd more than in a picture."""
_BEND = 0.03
"""The cost of moving by one of the radii between two rays. It grows with the square."""
_INSIDE = 0.4
"""A ray pays for having passed pixels with less than this share of the object's contrast."""
_NEIGHBOUR, _HIDDEN = 3.0, 0.3
"""A ray ends at the frame, or at a labelled object of so many times the contrast. It then scores
as an edge of `_HIDDEN`."""
_SKIRT = {2: 1.5, 3: 1.0}
"""True outlines lie about so many pixels beyond the steepest point of a blurred edge, by the number
of axes."""
_SAMPLED = 16
"""In a volume, an object is judged by about so many voxels along its radius."""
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
    """A closed polygon or surface round `centre`, with a corner on each of (circles, rays)."""

    grid: Grid
    centre: Floats
    radii: Floats
    visible: Bools
    """False where a ray ends at the image's edge or at a neighbour, or is not counted."""
    contrast: Floats
    beyond: Floats
    """How like the object the pixels past each corner are: 1 as it is, and 0 as the background."""
    slope: Floats
    """(C,) what turns a difference in colour into units of contrast."""

    @property
    def corners(self) -> Floats:
        """(N, axes) pixel coordinates."""
        steps = (_RAYS[len(self.centre)] * self.radii).reshape(len(self.centre), -1)
        return self.centre + steps.T / self.grid.voxel

    @property
    def solid(self) -> bool:
        """Whether its sections nearly fill their convex hulls: the circles, and any equator."""
        quarter, sections = len(_ANGLES) // 4, [self.radii]
        if len(self.radii) > 1:
            sections.append(self.radii[:, [quarter, -quarter]].T.reshape(1, -1))
        return all(_solidity(radii) >= _SOLID for radii in sections)

    def inside(self, sample: bool = False) -> Ints:
        """The (axes, N) pixels within it. Of a large one in a volume, a `sample` may be taken."""
        points, shape = self.corners.round().astype(np.int32), self.grid.shape
        first, last = points.min(0).clip(0), np.minimum(points.max(0) + 1, shape)
        if len(shape) == 2:
            mask = cv2.fillPoly(np.zeros(last - first, np.uint8), [(points - first)[:, ::-1]], 1)
            return (np.argwhere(mask) + first).T
        steps = self.grid.steps(self.radii.mean() / _SAMPLED if sample else 1e-9)
        voxels = np.mgrid[tuple(map(slice, first, last, steps))].reshape(3, -1)
        z, y, x = ((voxels.T - self.centre) * self.grid.voxel).T
        # Past a half turn, the meridians go on as the other halves of the same circles.
        halves = self.radii, np.roll(self.radii[:, ::-1], 1, 1), self.radii[:1]
        turns = np.arctan2(y, x) % (2 * np.pi), np.arctan2(np.hypot(y, x), z)
        places = turns[0] / _AZIMUTHS[1], turns[1] / _ANGLES[1]
        radii = ndimage.map_coordinates(np.vstack(halves), places, order=1, mode="nearest")
        return voxels[:, z * z + y * y + x * x <= radii**2]


def outlined(
    colours: Floats, background: Bools, click: tuple[int, ...], aspect: float = 1.0
) -> tuple[Ints, float]:
    """The flat pixels of a clear object around a click, or none, and the click's depth in it.

    `colours` are (h, w, C) or (z, h, w, C), and `background` is where the labels say so. The
    outline is traced from the click, and again from the middle of what that found.
    """
    grid, nothing = Grid(background.shape, aspect), (np.empty(0, np.int64), 0.0)
    centre, axes = np.array(click, float), background.ndim
    near = Box.at(click, (1,) * axes).grown([int(2 / size) for size in grid.voxel], grid.shape)
    clicked = colours[near].mean(tuple(range(axes)))
    if (first := _trace(grid, colours, background, centre, clicked)) is None:
        return nothing
    places = first.inside(sample=True)
    own = np.median(colours[tuple(places)], 0)
    if (outline := _trace(grid, colours, background, places.mean(1), own)) is None:
        return nothing
    clear = np.quantile(outline.contrast[outline.visible], _WEAKEST) >= _CLEAR
    typical = 1 + (clicked - own) @ outline.slope >= _TYPICAL
    if not (clear and typical and outline.solid) or not (places := outline.inside()).size:
        return nothing
    pixels = np.ravel_multi_index(tuple(places), grid.shape)
    even = np.ptp(np.quantile(colours[tuple(places)] @ outline.slope, (0.25, 0.75))) <= _EVEN
    radius = radius_of(len(pixels), grid)
    usual = radius < _SMALL or radius < _USUAL * _mean_radius(~background, grid)
    level = usual or np.quantile(outline.beyond[outline.visible], 0.25) >= _LEVEL
    if not (even and level and np.ravel_multi_index(click, grid.shape) in pixels):
        return nothing
    gaps = (outline.corners[outline.visible.ravel()] - centre) * grid.voxel
    return pixels, np.linalg.norm(gaps, axis=1).min() - _SKIRT[axes]


def radius_of(pixels: int, grid: Grid) -> float:
    """The radius of a disc, or in a volume of a ball, that holds so many pixels."""
    return float(np.sqrt(grid.section(np.array(pixels)) / np.pi))


def _trace(
    grid: Grid, colours: Floats, background: Bools, centre: Floats, own: Floats
) -> _Outline | None:
    """The best outline around `centre` of an object of colour `own`, unless it is mostly hidden."""
    axes, each = len(centre), (-1, 1, 1, 1)
    rays = _RAYS[axes][..., None] / np.reshape(grid.voxel, each)
    points = (centre.reshape(each) + rays * _STEPS).round().astype(int)
    places = points.clip(0, np.reshape(grid.shape, each) - 1)
    seen, plain, off = colours[tuple(places)], background[tuple(places)], places != points
    if not (around := plain & ~off.any(0) & _SPREAD[axes]).any():
        return None
    step = own - np.median(seen[around], 0)
    slope = step / (step @ step + 1e-12)
    like = 1 + (seen - own) @ slope
    ended = np.logical_or.accumulate(off.any(0) | (~plain & (like > _NEIGHBOUR)), -1)
    sums, first = like.clip(-0.3, 1.2).cumsum(-1), np.maximum(_RADII - _WIDTHS, 0)
    inside = (sums[..., _RADII] - sums[..., first]) / (_RADII - first)
    contrast = inside - (sums[..., _RADII + _WIDTHS] - sums[..., _RADII]) / _WIDTHS
    hidden, passed = ended[..., _RADII + 2], np.minimum.accumulate(inside, -1)
    scores = np.where(hidden, _HIDDEN, contrast) - np.maximum(_INSIDE - passed, 0)
    path = _closed_paths(_with_neighbours(scores))
    chosen = *np.indices(path.shape), path
    # A stack may be thinner than its objects, so rays that leave it along Z say nothing.
    counted = _COUNTED[axes] & ~off[:-2].any(0)[..., _RADII + 2][chosen]
    visible = counted & ~hidden[chosen]
    if visible.sum() < max(_SEEN * counted.sum(), 1):
        return None
    radii = np.minimum(_RADII[path] + _SKIRT[axes], (~ended).sum(-1) + 1)
    ring = (radii[..., None] * _AROUND).astype(int).clip(0, REACH)
    further = np.take_along_axis(like, ring, -1).mean(-1)
    return _Outline(grid, centre, radii, visible, contrast[chosen], further, slope)


def _with_neighbours(scores: Floats) -> Floats:
    """(circles, rays, radii) scores, averaged with those of the meridians on either side."""
    if len(scores) == 1:
        return scores
    mirrored = np.roll(scores[:, ::-1], 1, 1)
    wrapped = np.concatenate([mirrored[-1:], scores, mirrored[:1]])
    return (wrapped[:-2] + scores + wrapped[2:]) / 3


def _closed_paths(scores: Floats) -> Ints:
    """The radius on each ray that maximises (circles, rays, radii) `scores`, less bends' cost.

    Viterbi's algorithm runs over two turns, and the middle one is kept, so that its ends meet.
    """
    rays, radii = scores.shape[1], np.arange(scores.shape[2])
    bends, totals = _BEND * (radii[:, None] - radii) ** 2, [scores[:, 0]]
    for ray in range(1, 2 * rays):
        totals.append((totals[-1][:, None] - bends).max(2) + scores[:, ray % rays])
    path = [totals.pop().argmax(1)]
    while totals:
        path.append((totals.pop() - bends[path[-1]]).argmax(1))
    return np.roll(path[::-1][rays // 2 :][:rays], rays // 2, 0).T


def _solidity(radii: Floats) -> float:
    """The share of their convex hulls that polygons fill, from (N, corners) evenly spread radii."""
    angles = np.linspace(0, 2 * np.pi, radii.shape[1], endpoint=False)
    polygons = (radii[..., None] * np.c_[np.sin(angles), np.cos(angles)]).astype(np.float32)
    hulls = map(cv2.convexHull, polygons)
    return sum(map(cv2.contourArea, polygons)) / sum(map(cv2.contourArea, hulls))


def _mean_radius(objects: Bools, grid: Grid) -> float:
    """About the mean radius of a mask's objects, from their size over that of their border."""
    return objects.ndim * np.count_nonzero(objects) / (border_of(objects, grid) + 1)


def border_of(labels: Array, grid: Grid) -> float:
    """The length of the borders in a map. In a volume, their area over a voxel's depth."""
    along = (np.moveaxis(labels, axis, 0) for axis in range(labels.ndim))
    changes = [np.count_nonzero(values[1:] != values[:-1]) for values in along]
    return float(np.divide(changes, grid.voxel).sum())
