"""SAM's masks of the objects that the beliefs show, as candidates for the bag.

In a micrograph, SAM is prompted with one pixel at a time: the innermost of each part of an object
class, and a grid over whatever its masks have not yet explained. Each mask is scored by

    predicted IoU x stability x the share of it that is believed to have its class

In a volume, the masks of neighbouring planes are linked where they overlap.

In a scene, the box round each region of the beliefs is a further prompt. SAM is as sure of a shirt
as of a person, so there the score also asks that a mask ends where its class does.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.geometry import as_volume
from jsl_napari.backend.core.labels import most_probable
from jsl_napari.backend.features import sam
from jsl_napari.backend.features.planes import OPPONENTS
from jsl_napari.backend.features.sam_views import MOST_ZOOM, SMALL, Contrast, Mask, View
from jsl_napari.backend.segments.grain import usual_area
from jsl_napari.backend.segments.proposers import Drawn, Seen

_TOKENS = 2.5
"""A micrograph is enlarged until its usual object is about so many tokens across."""
_WINDOW, _SCENE_SIDE = 12, 672
"""The tokens across that the decoder sees of a micrograph, and a scene's side in SAM's pixels."""
_MARGIN = 3
"""Views overlap by twice so many tokens. A prompt goes to the view that it lies deepest in."""
_BATCH, _SCENE_GRID = 16, 12
"""Prompts that are decoded at once, and those along a scene's side."""
_LEAST_SCORE, _GOOD_SCORE, _SAME = 0.3, 0.55, 0.75
"""A mask needs the first score. With the second, no further prompt is put in it. Of two with a
greater intersection over union than the third, the better one stays."""
_LEAST_PIXELS = 10
_LEAST_REGION = 1 / 500
"""The share of a scene from which a region of the beliefs gets prompts of its own."""
_RING = 2, 8
"""A mask's surroundings lie between these distances from it, in pixels of a scene of 500."""
_WHOLE, _ENCLOSED, _COVER = 1.4, 0.5, 0.15
"""In a scene, the score is multiplied by `_WHOLE` x (1 - `_ENCLOSED` x the belief in the mask's
class around it) x its share of its region ** `_COVER`. One sheep of a flock keeps most of it."""
_LINK = 0.4
"""The least overlap of two masks in neighbouring planes that are one object."""


@dataclass(frozen=True, eq=False)
class _Found:
    """A mask in one plane."""

    box: Box
    mask: Bools
    score: float


def sam_masks(seen: Seen) -> list[Drawn]:
    """The distinct masks of a picture or a volume."""
    planes = seen.appearance.reshape(-1, *seen.appearance.shape[-3:])
    if planes.shape[-1] == 3:  # Brightness and two colour planes, which are shown doubled.
        planes = (planes / np.array([1, 2, 2], "f4")) @ np.linalg.inv(OPPONENTS).T
    colours = planes.reshape(-1, planes.shape[-1])
    contrast = Contrast.of(colours[:: len(colours) // 2**16 * 2 + 1])
    labels, parts = as_volume(most_probable(seen.beliefs)), as_volume(seen.parts())
    if seen.scene and len(planes) == 1:
        return _linked([_in_scene(contrast.rgb(planes[0]), parts[0], seen)], labels.shape[1:])
    across = min(seen.across or np.inf, _usual_width(parts, seen.things[labels]))
    found = [
        _in_plane(contrast.rgb(planes[z]), labels[z], parts[z], seen, across)
        for z in range(len(planes))
    ]
    return _linked(found, labels.shape[1:])


def _usual_width(parts: Ints, objects: Bools) -> float:
    """The root of the area of a typical section in this image."""
    areas = np.concatenate([np.bincount(p[own]) for p, own in zip(parts, objects, strict=True)])
    areas = areas[areas >= _LEAST_PIXELS]
    return float(np.sqrt(usual_area(areas))) if len(areas) else float(sam.TOKEN)


def _in_plane(rgb: Floats, labels: Ints, parts: Ints, seen: Seen, across: float) -> list[_Found]:
    """The masks in one plane, whose usual object is so many pixels `across`."""
    shape, objects = labels.shape, seen.things[labels]
    # In steps, so that a retrained model finds the same views in the cache.
    zoom = 2 ** (round(2 * np.log2(_TOKENS * sam.TOKEN / across)) / 2)
    zoom = min(max(zoom, min(SMALL / max(shape), 1 / 2)), MOST_ZOOM)
    found, explained, depth = list[_Found](), ~objects, _depths(parts, objects)
    peaks, grid = _peaks(depth, parts), _grid(depth, 0.7 * across)
    for core, box in _tiles(shape, round(SMALL / zoom), round(_MARGIN * sam.TOKEN / zoom)):
        view = None
        for points in (peaks, grid):
            points = points[((points >= core.start) & (points < core.stop)).all(1)]
            if points is not peaks:
                points = points[~explained[*points.T]]
            for first in range(0, len(points), _BATCH):
                view = view or View(rgb[box], box, shape, zoom)
                for mask in _prompted(view, points[first : first + _BATCH], labels):
                    found.append(mask)
                    explained[mask.box] |= mask.mask & (mask.score > _GOOD_SCORE)
    return _distinct(found)


def _in_scene(rgb: Floats, parts: Ints, seen: Seen) -> list[_Found]:
    """The masks in a photograph, whose regions of one believed class are the `parts`."""
    objects, areas = seen.things[most_probable(seen.beliefs)], np.bincount(parts.ravel())
    depth = _depths(parts, objects)
    peaks = _peaks(depth * (areas > _LEAST_REGION * parts.size)[parts], parts)
    points = np.concatenate([peaks, _grid(depth, max(parts.shape) / _SCENE_GRID)])
    if not len(points):
        return []
    slices = ndimage.find_objects(parts + 1)
    boxes = [Box(slices[part]) for part in parts[*peaks.T]]
    corners = np.reshape([(box.start, np.subtract(box.stop, 1)) for box in boxes], (-1, 2, 2))
    view = View(rgb, Box.whole(parts.shape), parts.shape, _SCENE_SIDE / max(parts.shape))

    def masks(prompts: Ints, *kinds: int) -> Iterator[Mask]:
        for first in range(0, len(prompts), _BATCH):
            for answer in view.decode(prompts[first : first + _BATCH], np.array(kinds)):
                yield from (mask for mask in answer if mask.iou * mask.stability > _LEAST_SCORE)

    every = *masks(points[:, None], sam.INSIDE), *masks(corners, sam.FIRST_CORNER, sam.LAST_CORNER)
    regions = np.where(objects, parts, -1)
    scored = (_as_whole_object(mask, seen, regions, areas) for mask in every)
    return _distinct([mask for mask in scored if mask.score > _LEAST_SCORE])


def _as_whole_object(mask: Mask, seen: Seen, regions: Ints, areas: Ints) -> _Found:
    """Score a mask of a scene. `regions` numbers those of object classes, and is -1 elsewhere."""
    pixels = mask.pixels
    if (size := np.count_nonzero(pixels)) < _LEAST_PIXELS:
        return _Found(mask.box, pixels, 0.0)
    own = np.einsum("kyx,yx->k", seen.beliefs[:, *mask.box], pixels.astype("f4")) * seen.things
    near, far = (max(round(r * max(regions.shape) / 500), n) for n, r in enumerate(_RING, 1))
    canvas = np.zeros(regions.shape, np.uint8)
    canvas[mask.box] = pixels
    inner, outer = (cv2.dilate(canvas, np.ones((2 * r + 1,) * 2, np.uint8)) for r in (near, far))
    around = cv2.mean(seen.beliefs[own.argmax()], outer - inner)[0]
    shared = np.bincount(regions[mask.box][pixels] + 1, minlength=len(areas) + 1)[1:]
    whole = _WHOLE * (1 - _ENCLOSED * around) * (shared @ (shared / areas) / size) ** _COVER
    return _Found(mask.box, pixels, float(mask.iou * mask.stability * own.max() / size * whole))


def _grid(depth: Floats, spacing: float) -> Ints:
    """(N, 2) evenly spread pixels within the objects."""
    step = max(round(spacing), 2)
    return np.argwhere(depth[step // 2 :: step, step // 2 :: step] > 1) * step + step // 2


def _depths(parts: Ints, objects: Bools) -> Floats:
    """Each pixel's distance from the border of its part, or 0 outside the objects."""
    ids = parts.astype(np.float32)
    inner = objects & (cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0)
    return cv2.distanceTransform(np.pad(inner, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def _peaks(depth: Floats, parts: Ints) -> Ints:
    """(N, 2) the innermost pixel of each part that has any depth."""
    places = np.argwhere(depth > 0)
    places = places[np.argsort(-depth[*places.T], kind="stable")]
    return places[np.unique(parts[*places.T], return_index=True)[1]]


def _tiles(shape: tuple[int, ...], side: int, margin: int) -> list[tuple[Box, Box]]:
    """Cores that partition a plane, each with a box of this `side` round it."""

    def along(size: int) -> list[tuple[slice, slice]]:
        count = max(-(-(size - side) // (side - 2 * margin)), 0) + 1
        starts = np.linspace(0, max(size - side, 0), count).astype(int)
        edges = [0, *((starts[:-1] + starts[1:] + side) // 2).tolist(), size]
        boxes = [slice(start, min(start + side, size)) for start in starts.tolist()]
        return [*zip(map(slice, edges, edges[1:]), boxes, strict=True)]

    return [
        (Box((y[0], x[0])), Box((y[1], x[1]))) for y in along(shape[0]) for x in along(shape[1])
    ]


def _prompted(view: View, points: Ints, labels: Ints) -> list[_Found]:
    """The masks that score well enough, for single pixels inside.

    Where the decoder's window cuts the best mask off, the prompt is put again to the whole view.
    """
    found, kinds = [], np.array([sam.INSIDE])
    answers = view.decode(points[:, None], kinds, _WINDOW)
    for point, masks in zip(points, answers, strict=True):
        if masks and max(masks, key=lambda own: own.iou).cut:
            (masks,) = view.decode(point[None, None], kinds)
        for mask in (mask for mask in masks if not mask.cut):
            pieces = ndimage.label(mask.pixels)[0]
            sizes = np.bincount(pieces.ravel(), minlength=2)[1:]
            pixels = pieces == sizes.argmax() + 1
            if sizes.max() >= _LEAST_PIXELS:
                share = (labels[mask.box][pixels] == labels[*point]).mean()
                if (score := mask.iou * mask.stability * share) > _LEAST_SCORE:
                    found.append(_Found(mask.box, pixels, float(score)))
    return found


def _overlaps(some: list[_Found], others: list[_Found]) -> Floats:
    """The intersection over union of each of `some` with each of the `others`."""
    overlaps = np.zeros((len(some), len(others)), np.float32)
    a, b = (
        np.reshape([(m.box.start, m.box.stop) for m in own], (-1, 2, 2)) for own in (some, others)
    )
    areas = [[np.count_nonzero(m.mask) for m in own] for own in (some, others)]
    for i, j in np.argwhere(((a[:, None, 0] < b[:, 1]) & (b[:, 0] < a[:, None, 1])).all(2)):
        box = some[i].box.overlap(others[j].box)
        first, second = (m.mask[box.relative_to(m.box)] for m in (some[i], others[j]))
        shared = np.count_nonzero(first & second)
        overlaps[i, j] = shared / (areas[0][i] + areas[1][j] - shared)
    return overlaps


def _distinct(found: list[_Found]) -> list[_Found]:
    """Those that no better mask nearly repeats, best first."""
    found = sorted(found, key=lambda mask: -mask.score)
    same, kept = _overlaps(found, found) > _SAME, np.zeros(len(found), bool)
    for i in range(len(found)):
        kept[i] = not (same[i] & kept).any()
    return [found[i] for i in np.flatnonzero(kept)]


def _linked(planes: list[list[_Found]], shape: tuple[int, ...]) -> list[Drawn]:
    """Chain the masks of consecutive planes, where two are each other's best overlap.

    A chain's score is the mean over its pixels.
    """
    chains: list[list[tuple[int, _Found]]] = []
    before: list[int] = []
    for z, masks in enumerate(planes):
        overlaps, now = _overlaps(masks, planes[z - 1] if z else []), []
        for i, mask in enumerate(masks):
            j = overlaps[i].argmax() if before else 0
            if before and overlaps[i, j] > _LINK and overlaps[:, j].argmax() == i:
                now.append(before[j])
            else:
                now.append(len(chains))
                chains.append([])
            chains[now[-1]].append((z, mask))
        before = now

    def drawn(chain: list[tuple[int, _Found]]) -> Drawn:
        pixels = [
            np.ravel_multi_index((np.argwhere(m.mask) + m.box.start).T, shape) + z * np.prod(shape)
            for z, m in chain
        ]
        score = np.average([m.score for _, m in chain], weights=[*map(len, pixels)])
        return Drawn(np.concatenate(pixels), float(score))

    return [*map(drawn, chains)]
