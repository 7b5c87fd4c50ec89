"""All the features of one image, and the fitted extractor that computes them.

There are two tables. Region features (`regions`, `textons`, position and `dinov2`) have a row for
each node of the grid. The filter bank (`filters`) has one for each pixel, and is kept as small maps
that are interpolated on demand. `Features.columns` names the columns that each kind of weak learner
reads. A new feature is appended in `Extractor._compute`, and named in the model schema's CONSTANTS.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import accumulate, groupby
from types import ModuleType
from typing import Literal, TypeAlias

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Crop, Pixels
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.resampling import resample, sample
from jsl_napari.backend.core.threads import cached_property, in_threads, run_in_parallel
from jsl_napari.backend.features.filters import filter_bank, scale_space, shrink
from jsl_napari.backend.features.normalisation import Calibration, Planes, Preprocessor
from jsl_napari.backend.features.regions import region_features
from jsl_napari.backend.features.textons import learn_textons, sample_windows, texton_features

Reads: TypeAlias = Literal["regions", "tokens", "pixels", "levels", "patches"]
"""The group of features that a weak learner reads.

"regions" are the built-in region features, "tokens" DINOv2's, "pixels" the filter bank, "levels"
the filter bank with raw brightness added, and "patches" the brightness plane itself.
"""
ON_GRID = ("regions", "tokens")
"""The groups that exist at the nodes only."""
TEXTON_IMAGES, _TEXTON_WINDOWS, _WINDOWS_EACH = 60, 6000, 300
"""Textons are learned from at most so many images, and from at least so many windows, in all and
from each image. These bound the time of k-means."""


@dataclass(frozen=True)
class Features:
    """The features of one image, at the working scale."""

    nodes: Floats
    """(rows, columns, D) region features."""
    responses: tuple[Floats, ...]
    """The filter bank, in (C, h, w) groups of one resolution each."""
    appearance: Floats
    """(H, W, C) lightly smoothed planes, brightness first, for segments and patches."""
    columns: dict[Reads, tuple[int, int]]
    """The start and stop of each group's columns: in `nodes` if it is ON_GRID, and else in `at`."""
    scales: tuple[float, ...]
    """The scale of the filter in each column of `at`, in pixels."""

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.appearance.shape[0], self.appearance.shape[1]

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return sum(array.nbytes for array in (self.nodes, self.appearance, *self.responses))

    def within(self, box: Box) -> "Features":
        """The features of a box whose corner lies on the grid."""
        cells = Grid(self.shape).cells_of(box)
        groups = [
            np.ascontiguousarray(group[:, *cells.enlarged(group.shape[1] // len(self.nodes))])
            for group in self.responses
        ]
        nodes, appearance = map(np.ascontiguousarray, (self.nodes[cells], self.appearance[box]))
        return replace(self, nodes=nodes, responses=tuple(groups), appearance=appearance)

    def at(self, pixels: Ints) -> Floats:
        """The filter bank at some flat pixel indices: (len(pixels), d)."""
        ys, xs = np.divmod(pixels.astype(np.int32, copy=False), np.int32(self.shape[1]))
        out = np.empty((len(pixels), sum(map(len, self.responses))), np.float32)
        for group, zoom, first in self._groups:
            sample(group, zoom, ys, xs, out, first)
        return out

    def rows(self, top: int, bottom: int) -> Floats:
        """The filter bank at every pixel of some rows: (d, pixels)."""
        out = np.empty((sum(map(len, self.responses)), bottom - top, self.shape[1]), np.float32)
        for group, zoom, first in self._groups:
            resample(group, (zoom, zoom), top, out[first : first + len(group)])
        return out.reshape(len(out), -1)

    @cached_property
    def _groups(self) -> list[tuple[Floats, float, int]]:
        """Each group of responses, with its size over the image's and its first column."""
        firsts = accumulate(map(len, self.responses), initial=0)
        return [
            (group, group.shape[1] / (len(self.nodes) * STRIDE), first)
            for group, first in zip(self.responses, firsts, strict=False)
        ]


def _padded_to_cells(planes: Planes) -> list[list[Floats]]:
    """The structure, colour and raw planes, each mirrored out to whole cells."""
    return [[Grid(plane.shape).padded(plane) for plane in kind] for kind in planes[:3]]


def _positions(grid: Grid, panels: Sequence[Box]) -> Floats:
    """Each node's height in its panel, and its distance from the panel's middle: 0 to 1 and 0.5."""
    positions = np.zeros((*grid.nodes, 2), np.float32)
    for cells in map(grid.cells_of, panels):
        y, x = ((np.arange(size) + 0.5) / size for size in cells.shape)
        positions[*cells, 0], positions[*cells, 1] = y[:, None], np.abs(x - 0.5)
    return positions


def _replaced_on(padding: Bools, features: Features, other: Features | None) -> Features:
    """Give the (H, W) padding the `other` features, or else the image's medians, in place.

    With the medians it takes the commonest class, and holds no mirrored objects.
    """

    def maps_of(own: Features) -> list[Floats]:
        return [own.appearance.transpose(2, 0, 1), own.nodes.transpose(2, 0, 1), *own.responses]

    padding = Grid(padding.shape).padded(padding)
    for i, maps in enumerate(maps_of(features)):
        step = len(padding) // maps.shape[1] if i else 1
        outside = padding[step // 2 :: step, step // 2 :: step][: maps.shape[1], : maps.shape[2]]
        if other is not None:
            maps[:, outside] = maps_of(other)[i][:, outside]
        elif outside.any() and len(inside := np.flatnonzero(~outside)):
            y, x = np.divmod(inside[:: len(inside) // 500 + 1], outside.shape[1])
            maps[:, outside] = np.median(maps[:, y, x], 1)[:, None]
    return features


def _repeated_beyond(box: Box, features: Features) -> Features:
    """`features`, in which everything outside `box` repeats the nearest value inside it."""

    def repeat(maps: Floats, axes: tuple[int, int], step: int) -> Floats:
        for axis, span in zip(axes, box, strict=True):
            last = (span.stop - 1) // step
            maps = maps.take(np.arange(maps.shape[axis]).clip(span.start // step, last), axis)
        return maps

    side = len(features.nodes) * STRIDE
    return replace(
        features,
        nodes=repeat(features.nodes, (0, 1), STRIDE),
        responses=tuple(repeat(own, (1, 2), side // own.shape[1]) for own in features.responses),
        appearance=repeat(features.appearance, (0, 1), 1),
    )


@dataclass(frozen=True)
class Extractor:
    """Computes `Features`. It holds what was learned for that from the training images."""

    preprocessor: Preprocessor
    textons: Floats
    """The (window size, COUNT) filters of `textons`."""
    dinov2: bool
    dense_patterns: bool
    """Whether patterns are counted at every pixel, so that the chunks of a micrograph agree."""

    @classmethod
    def learn(
        cls,
        preprocessor: Preprocessor,
        images: Sequence[Pixels],
        calibrations: Mapping[int, Calibration],
        dinov2: bool,
        seed: int,
    ) -> "Extractor":
        """Fit the textons to those images that have `calibrations`. No labels are needed."""
        scaling = preprocessor.scaling
        count = max(_TEXTON_WINDOWS // len(calibrations), _WINDOWS_EACH)

        def windows_of(i: int) -> Floats:
            calibration = calibrations[i]
            box = calibration.panels[0].box
            if not scaling.scene:
                middle = Box.at([(span.start + span.stop) // 2 for span in box], (0, 0))
                box = middle.grown(int(CHUNK_SIDE / 2 / max(calibration.zoom)), images[i].shape)
            planes = preprocessor.planes(Crop(images[i], box), calibration.within(box))
            structure, colour, _ = _padded_to_cells(planes)
            return sample_windows(structure + colour, count, np.random.default_rng([seed, i]))

        windows = np.concatenate(list(in_threads(windows_of, calibrations)))
        textons = learn_textons(windows, np.random.default_rng(seed))
        return cls(preprocessor, textons, dinov2, not scaling.scene)

    @property
    def scene(self) -> bool:
        """Whether images are photographs: upright, and resized to one scale."""
        return self.preprocessor.scaling.scene

    def preparing(self) -> Work[None]:
        """Fetch what the features need, with progress, before the first image is measured."""
        if self.dinov2:
            yield from _dinov2().loading()

    def __call__(self, image: Pixels, calibration: Calibration | None = None) -> Features:
        """The features of an image, or of a window of a larger one with its `calibration`."""
        calibration = calibration or self.preprocessor.calibration(image)
        planes = self.preprocessor.planes(image, calibration)
        features = self._compute(planes)
        if planes.boxes == [Box.whole(features.shape)]:
            return features
        if self.scene and len(planes.boxes) == 1:
            return _repeated_beyond(planes.boxes[0], features)
        padding = np.ones(features.shape, bool)
        for box in planes.boxes:
            padding[box] = False
        if not self.preprocessor.padded:
            return _replaced_on(padding, features, None)
        as_it_is = self.preprocessor.planes(image, calibration, mirror=False)
        return _replaced_on(padding, features, self._compute(as_it_is))

    def _compute(self, planes: Planes) -> Features:
        """All groups of features, from the normalised planes."""
        structure, colour, raw = _padded_to_cells(planes)
        spaces, colour_spaces = ([scale_space(p) for p in kind] for kind in (structure, colour))
        grid = Grid(structure[0].shape)

        def bank() -> tuple[tuple[float, ...], list[Floats]]:
            scales, responses = zip(*filter_bank(spaces, colour_spaces), strict=True)
            return scales, [np.stack(list(group)) for _, group in groupby(responses, len)]

        *nodes, (scales, groups) = run_in_parallel(
            lambda: region_features(structure, spaces, colour, self.scene, self.dense_patterns),
            lambda: texton_features(structure + colour, self.textons),
            bank,
        )
        if self.scene:
            nodes.append(_positions(grid, planes.boxes))
        built_in, filters = sum(part.shape[2] for part in nodes), len(scales)
        columns: dict[Reads, tuple[int, int]] = {"regions": (0, built_in), "pixels": (0, filters)}
        if self.dinov2:
            rgb = self.preprocessor.as_rgb(structure + colour)
            nodes.append(_dinov2().token_features(rgb, grid.nodes))
            columns = {"tokens": (built_in, built_in + nodes[-1].shape[2]), **columns}
        if raw:
            groups.append(np.stack([shrink(plane, 2) for plane in raw]))
            columns["levels"] = 0, filters + len(raw)
        height, width = planes.structure[0].shape
        shown = [levels[0][:height, :width] for levels in spaces]
        shown += [2 * levels[0][:height, :width] for levels in colour_spaces]
        appearance, scales = np.atleast_3d(cv2.merge(shown)), scales + (1,) * len(raw)
        return Features(np.dstack(nodes), tuple(groups), appearance, columns, scales)


def _dinov2() -> ModuleType:
    """Imported late: onnxruntime and the hub's client would slow every start."""
    return import_module("jsl_napari.backend.features.dinov2")
