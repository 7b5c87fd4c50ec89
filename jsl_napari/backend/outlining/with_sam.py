"""Candidates from SAM: the masks of a coarse and a fine view, and in a volume their links along Z.

SAM's predicted IoU often prefers a part to the whole. So the masks of a first click are scored by
several `cues`, among them how well the other masks agree. Each further click refines the outline
before it, which SAM takes as part of the prompt.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import combinations

import cv2
import numpy as np
from cachetools import LRUCache

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels, PlaneOf, extent, read, read_sample
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.features import sam
from jsl_napari.backend.features.sam_views import (
    LARGE,
    MOST_ZOOM,
    SMALL,
    Contrast,
    Mask,
    View,
    tile_at,
)
from jsl_napari.backend.outlining.expectation import Expectation
from jsl_napari.backend.outlining.prompts import (
    Candidate,
    Pixel,
    Prompt,
    best_of,
    over,
    overlap,
    placed,
)

WEIGHTS = np.array([2.1, 4.0, 0.2, 1.2, 4.1, -0.6, -0.9, 1.3, -0.6, 2.5])
"""The weights of the `cues`. They maximise the expected IoU of a lone click's first outline."""
_EVERYTHING = 0.9, 4.0
"""A lone click's mask that spans this share of both sides of the image loses so much."""
_SINGLE = 3.0
"""The lead of the decoder's first mask after a box or further clicks, beside `WEIGHTS[0]` x IoU."""
_WANTED_TOKENS = 3.5
"""An object that is fewer tokens long gets a view of twice the zoom."""
_CRUMB = 0.05
"""Pieces and holes of less than this share of a mask are dropped, unless they were clicked."""
_VIEWS, _REMEMBERED = 24, 32
"""How many recent views are kept, and the answers to how many prompts."""
_LINKED, _LINK, _FADED = 3, 0.4, 0.45
"""In a volume, so many masks are followed along Z. Each ends where the next plane has no mask with
this overlap, or where its contrast with its surroundings has fallen to this share."""


class SamOutlines:
    """Prompts SAM on a picture, or on the planes of a volume. Views are made as they are needed."""

    def __init__(self, image: Pixels) -> None:
        self._image, self._shape = image, extent(image)[-2:]
        self._depth = image.shape[0] if len(extent(image)) == 3 else 0
        some = np.unique(np.linspace(0, max(self._depth - 1, 0), 7).astype(int)).tolist()
        sample = np.atleast_3d(np.vstack([read_sample(self._plane(z)) for z in some]))
        step = int((sample.size / 2**18) ** 0.5) or 1
        self._contrast = Contrast.of(sample[::step, ::step].reshape(-1, sample.shape[2]))
        self._refined = lru_cache(_REMEMBERED)(self._refine)
        self._views = LRUCache[tuple[int, Box, float], View](_VIEWS)

    def prepare(self, draft: bool, z: int = 0) -> list[View]:
        """The views of a whole plane: a small one and, unless that will do, a large one."""
        sides = [SMALL] if draft or self._depth else [SMALL, LARGE]
        zooms = {min(side / max(self._shape), 2 * MOST_ZOOM) for side in sides}
        return [self._view(z, Box.whole(self._shape), zoom) for zoom in sorted(zooms)]

    def candidates(
        self, prompt: Prompt, expected: Expectation | None, draft: bool
    ) -> Work[list[Candidate]]:
        """Outlines for a prompt. A `draft` needs only the small view."""
        if not self._depth:
            return self._in_plane(0, prompt, expected, draft)[0]
        z, box = prompt.anchor[0], prompt.box
        own = replace(prompt.in_plane(z), box=box and Box(box[1:]))
        if prompt.earlier and own.shorter:
            section = over(prompt.earlier, Box((slice(z, z + 1), *prompt.earlier.box[1:])))[0]
            own = replace(
                own, earlier=placed(section, prompt.earlier.start[1:]) if section.any() else None
            )
        flat, view = self._in_plane(z, own, expected and expected.in_plane(z), draft)
        ranked = (Candidate(region, score - own.penalty(region)) for region, score in flat)
        planes = range(self._depth)[box[0] if box and box.shape[0] > 1 else slice(None)]
        found = []
        for region, score in best_of(ranked, _LINKED):
            linked = {z: region}
            for onward in (
                () if draft else (range(z + 1, planes.stop), range(planes.start, z)[::-1])
            ):
                yield from self._following(linked, z, onward, prompt, view)
            found.append(Candidate(_stacked(linked), score + own.penalty(region)))
        return found

    def _plane(self, z: int) -> Pixels:
        return PlaneOf(self._image, z) if self._depth else self._image

    def _view(self, z: int, box: Box, zoom: float) -> View:
        if (z, box, zoom) not in self._views:
            step, plane = max(int(0.5 / zoom), 1), self._plane(z)
            bands = box.split((64 * step if step > 1 else box.shape[0], box.shape[1]))
            pixels = np.vstack([read(plane, band)[::step, ::step].copy() for band in bands])
            self._views[z, box, zoom] = View(self._contrast.rgb(pixels), box, self._shape, zoom)
        return self._views[z, box, zoom]

    def _in_plane(
        self, z: int, prompt: Prompt, expected: Expectation | None, draft: bool
    ) -> tuple[list[Candidate], View]:
        """The candidates in one plane, and the finest view that they came from.

        If the earlier outline is not known, the clicks are made again one by one: first those
        inside. So the answer depends on the prompt alone.
        """
        steps, earlier = [prompt], prompt.earlier
        while earlier is None and (shorter := steps[-1].shorter):
            steps.append(shorter)
        for step in reversed(steps):
            found, view = self._refined(z, replace(step, earlier=earlier), expected, draft)
            earlier = _best(found, step) or earlier
        return found, view

    def _refine(
        self, z: int, prompt: Prompt, expected: Expectation | None, draft: bool
    ) -> tuple[list[Candidate], View]:
        """The same in one step. It zooms in for as long as the object is small."""
        views = self.prepare(draft, z)
        lone = prompt.shorter is None and prompt.box is None
        answers = [_answers(view, prompt) for view in views] if lone else []
        while not draft and (zoom := 2 * views[-1].zoom) <= MOST_ZOOM:
            best = (
                _best(_scored(answers[-2:], expected, self._shape), prompt)
                if lone
                else prompt.earlier
            )
            length = max(*(best.mask.shape if best else ()), *prompt.bounds.shape)
            tile = tile_at(np.array(prompt.anchor), self._shape, zoom)
            small = length * views[-1].zoom < _WANTED_TOKENS * sam.TOKEN
            if not small or tile.overlap(prompt.bounds) != prompt.bounds:
                break
            views.append(self._view(z, tile, zoom))
            answers += [_answers(views[-1], prompt)] if lone else []
        if lone:
            return _scored(answers[-2:], expected, self._shape), views[-1]
        found = _answers(views[-1], prompt)
        scores = (WEIGHTS[0] * mask.iou + _SINGLE * (mask.output == 0) for mask, _ in found)
        return [*map(Candidate, (region for _, region in found), scores)], views[-1]

    def _following(
        self, linked: dict[int, Region], start: int, planes: range, prompt: Prompt, view: View
    ) -> Work[None]:
        """Add to `linked` the masks that continue that of plane `start` through some `planes`."""
        last = linked[start]
        contrast = self._standing_out(start, last)
        for done, z in enumerate(planes):
            yield Snapshot("Following the object along Z", done, len(planes))
            own = prompt.in_plane(z)
            asked = own if own.inside else replace(own, inside=(_innermost(last),))
            answers = _answers(self._view(z, view.box, view.zoom), asked)
            offered = [(overlap(last, r) - own.penalty(r), r) for _, r in answers]
            link, region = max(offered, key=lambda pair: pair[0], default=(-1, last))
            faded = self._standing_out(z, region) @ contrast < _FADED * contrast @ contrast
            if link < _LINK or faded:
                if not any(pixel[0] in planes[done:] for pixel in prompt.inside):
                    return
                region = region if own.inside else last  # The user says that it goes on.
            last = linked[z] = region

    def _standing_out(self, z: int, region: Region) -> Floats:
        """The mean colour in a region of a plane, less that just round it."""
        box = region.box.grown(3, self._shape)
        inside, rgb = over(region, box), self._contrast.rgb(read(self._plane(z), box))
        ring = cv2.dilate(inside.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool) & ~inside
        return rgb[inside].mean(0) - rgb[ring if ring.any() else inside].mean(0)


def _answers(view: View, prompt: Prompt) -> list[tuple[Mask, Region]]:
    """SAM's masks for what a view holds of a prompt, and each without its crumbs."""
    marked = [(pixel, sam.INSIDE) for pixel in prompt.inside]
    marked += [(pixel, sam.OUTSIDE) for pixel in prompt.outside]
    marked = [(pixel, kind) for pixel, kind in marked if view.box.meets(Box.at(pixel, (1, 1)))]
    points, kinds = [np.array(pixel, float) for pixel, _ in marked], [kind for _, kind in marked]
    if prompt.box is not None:
        points += [np.subtract(corner, 0.5) for corner in (prompt.box.start, prompt.box.stop)]
        kinds += [sam.FIRST_CORNER, sam.LAST_CORNER]
    earlier = over(prompt.earlier, view.box) if prompt.earlier else None
    (masks,) = view.decode(np.array([points]), np.array(kinds), earlier=earlier)
    return [(mask, _tidied(mask, prompt)) for mask in masks if mask.pixels.any()]


def _tidied(mask: Mask, prompt: Prompt) -> Region:
    """A mask without small pieces and holes."""
    pixels = np.pad(mask.pixels, 1)
    start = np.subtract(mask.box.start, 1)
    least = _CRUMB * np.count_nonzero(pixels)
    for value, clicks in ((True, prompt.inside), (False, prompt.outside)):
        count, pieces = cv2.connectedComponents((pixels == value).view(np.uint8))
        if count > 2:
            sizes = np.bincount(pieces.ravel())
            crumbs = sizes < min(least, sizes[1:].max())
            own = np.reshape(clicks, (-1, 2)).astype(int) - start
            crumbs[pieces[tuple(own[((own >= 0) & (own < pixels.shape)).all(1)].T)]] = False
            crumbs[[0, pieces[0, 0]]] = False
            pixels ^= crumbs.take(pieces)
    return placed(pixels, start.tolist())


def cues(answers: list[list[tuple[Mask, Region]]]) -> Floats:
    """(masks, 10) what speaks for each mask of a coarse view, if any, and then of the fine one."""
    masks, regions = zip(*(pair for own in answers for pair in own), strict=True)
    fine = np.arange(len(masks)) >= len(masks) - len(answers[-1])
    overlaps = np.zeros((len(masks), len(masks)))
    for i, j in combinations(range(len(masks)), 2):
        overlaps[i, j] = overlaps[j, i] = overlap(regions[i], regions[j])
    iou, areas = np.array([m.iou for m in masks]), np.array([r.mask.sum() for r in regions])
    return np.c_[
        iou,
        [mask.stability for mask in masks],
        overlaps @ iou / iou.sum(),
        np.eye(4)[[mask.output for mask in masks], :3],
        np.log(areas / areas.max()),
        (overlaps * (fine != fine[:, None])).max(1),
        [mask.cut for mask in masks],
        fine,
    ]


def _scored(
    answers: list[list[tuple[Mask, Region]]], expected: Expectation | None, shape: tuple[int, ...]
) -> list[Candidate]:
    if not (regions := [region for own in answers for _, region in own]):
        return []
    scores = cues(answers) @ WEIGHTS
    spans = np.array([region.mask.shape for region in regions]) / shape
    scores -= _EVERYTHING[1] * (spans.min(1) > _EVERYTHING[0])
    if expected is not None:
        scores += expected.scores(regions)
    return [*map(Candidate, regions, scores.tolist())]


def _best(found: list[Candidate], prompt: Prompt) -> Region | None:
    best = max(found, key=lambda own: own.score - prompt.penalty(own.region), default=None)
    return None if best is None else best.region


def _innermost(region: Region) -> Pixel:
    depth = cv2.distanceTransform(np.pad(region.mask, 1).view(np.uint8), cv2.DIST_L2, 3)
    return tuple(
        np.add(np.unravel_index(depth.argmax(), depth.shape), region.start).astype(int) - 1
    )


def _stacked(planes: dict[int, Region]) -> Region:
    """One region of a volume, from those of consecutive planes."""
    boxes = [region.box for region in planes.values()]
    start, stop = np.min([b.start for b in boxes], 0), np.max([b.stop for b in boxes], 0)
    box = Box.between(start.tolist(), stop.tolist())
    return Region(
        (min(planes), *box.start), np.stack([over(planes[z], box) for z in sorted(planes)])
    )
