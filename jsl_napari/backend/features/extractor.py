"""The fitted extractor, which computes all the features of one picture or volume.

Each plane gives region features (`regions`, `textons`, position and `dinov2`) and the flat filter
bank (`filters`). `volumes` puts a volume's planes together. `Features.columns` names the columns
that each kind of weak learner reads. A new feature is appended in `Extractor._compute`, and named
in the model schema's CONSTANTS.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import groupby
from types import ModuleType

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import STRIDE, Grid
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Crop, Pixels, PlaneOf, extent
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.core.threads import in_threads, run_in_parallel
from jsl_napari.backend.features.filters import (
    filter_bank,
    scale_space,
    shrink,
)
from jsl_napari.backend.features.normalisation import Calibration, Planes, Preprocessor
from jsl_napari.backend.features.regions import region_features
from jsl_napari.backend.features.tables import Features, Reads
from jsl_napari.backend.features.textons import learn_textons, sample_windows, texton_features
from jsl_napari.backend.features.volumes import volume_features

TEXTON_IMAGES, _TEXTON_WINDOWS, _WINDOWS_EACH = 60, 6000, 300
"""Textons are learned from at most so many images, and from at least so many windows, in all and
from each image. These bound the time of k-means."""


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
        groups = (group[:, 0] for group in own.responses)
        return [own.appearance.transpose(2, 0, 1), own.nodes.transpose(2, 0, 1), *groups]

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
        responses=tuple(repeat(own, (2, 3), side // own.shape[2]) for own in features.responses),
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
            calibration, image = calibrations[i], images[i]
            if len(extent(image)) == 3:
                z = image.shape[0] // 2
                image, calibration = PlaneOf(image, z), calibration.at(int(z * calibration.zoom[0]))
            box = calibration.panels[0].box
            if not scaling.scene:
                middle = Box.at([(span.start + span.stop) // 2 for span in box], (0, 0))
                box = middle.grown(int(CHUNK_SIDE / 2 / max(calibration.zoom[-2:])), image.shape)
            planes = preprocessor.planes(Crop(image, box), calibration.within(box))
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
        if not self.preprocessor.scaling.volumetric:
            return self._of_plane(calibration, image, True)

        def of_plane(z: int, plane: Pixels, regions: bool) -> Features:
            return self._of_plane(calibration.at(z), plane, regions)

        return volume_features(image, calibration.zoom, self.preprocessor, of_plane, self.dinov2)

    def _of_plane(self, calibration: Calibration, image: Pixels, regions: bool) -> Features:
        """The flat features of one plane. Without `regions`, its nodes have no columns."""
        planes = self.preprocessor.planes(image, calibration)
        features = self._compute(planes, regions)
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
        return _replaced_on(padding, features, self._compute(as_it_is, regions))

    def _compute(self, planes: Planes, regions: bool) -> Features:
        """All groups of flat features, from the normalised planes."""
        structure, colour, raw = _padded_to_cells(planes)
        spaces, colour_spaces = ([scale_space(p) for p in kind] for kind in (structure, colour))
        grid = Grid(structure[0].shape)

        def bank() -> tuple[tuple[float, ...], list[Floats]]:
            scales, responses = zip(*filter_bank(spaces, colour_spaces), strict=True)
            return scales, [np.stack(list(group)) for _, group in groupby(responses, len)]

        described = (
            lambda: region_features(structure, spaces, colour, self.scene, self.dense_patterns),
            lambda: texton_features(structure + colour, self.textons),
        )
        *nodes, (scales, groups) = run_in_parallel(*described * regions, bank)
        if self.scene:
            nodes.append(_positions(grid, planes.boxes))
        built_in, count = sum(part.shape[2] for part in nodes), len(scales)
        columns: dict[Reads, tuple[int, int]] = {"regions": (0, built_in), "pixels": (0, count)}
        if self.dinov2 and regions:
            rgb = self.preprocessor.as_rgb(structure + colour)
            nodes.append(_dinov2().token_features(rgb, grid.nodes))
            columns = {"tokens": (built_in, built_in + nodes[-1].shape[2]), **columns}
        if raw:
            groups.append(np.stack([shrink(plane, 2) for plane in raw]))
            columns["levels"] = 0, count + len(raw)
        height, width = planes.structure[0].shape
        shown = [levels[0][:height, :width] for levels in spaces]
        shown += [2 * levels[0][:height, :width] for levels in colour_spaces]
        return Features(
            np.dstack(nodes or [np.empty((*grid.nodes, 0), np.float32)]),
            tuple(group[:, None] for group in groups),
            np.atleast_3d(cv2.merge(shown)),
            columns,
            scales + (1,) * len(raw),
        )


def _dinov2() -> ModuleType:
    """Imported late: onnxruntime and the hub's client would slow every start."""
    return import_module("jsl_napari.backend.features.dinov2")
