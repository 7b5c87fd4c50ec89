"""Labels and Shapes layers, as annotations of an image. They land where napari shows them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Labels, Layer, Shapes
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.files.annotations.annotation import Annotation, ids_in
from jsl_napari.files.annotations.instance_images import one_blob_each
from jsl_napari.files.annotations.shapes import from_shapes
from jsl_napari.files.lazy import Lazy
from jsl_napari.files.map_stacks import stacked
from jsl_napari.project.document.palette import LabelClass
from jsl_napari.ui.canvas.layer_images import LayerImage, full_resolution, unit_factors

_NAME_COLUMNS = ("class", "name", "label")
"""The columns of a layer's features in which class names are sought, in this order."""
_DIGITS = 9
"""A transform is rounded to these decimals, so that its floating-point noise moves no pixel."""


def annotation_of(
    layer: Layer, source: LayerImage, dims: Dims, chosen: LabelClass | None = None
) -> Callable[[], Annotation]:
    """A slow call that reads `layer`. Along axes that it lacks, it lies on the plane in view.

    Shapes that name no class take the `chosen` one.
    """
    image = source.layer
    factors = unit_factors(image, dims.units and dims.units[-image.ndim :])
    in_view = np.divide(dims.point[-image.ndim :], factors)
    own = [*source.plane_axes, image.ndim - 2, image.ndim - 1]
    # Labels of a stack have no axis for its channels, whichever slider napari gives theirs.
    axes = np.subtract(own, image.ndim) if layer.ndim == len(own) else np.arange(-layer.ndim, 0)
    layer_factors = unit_factors(layer, dims.units and [dims.units[axis] for axis in axes])

    def in_layer(pixel: NDArray) -> NDArray:
        position, world = np.array(image.world_to_data(in_view)), np.array(dims.point, float)
        position[own] = pixel
        world[-image.ndim :] = np.multiply(image.data_to_world(position), factors)
        return layer.world_to_data(world[axes] / layer_factors)

    # The affine matrix from (*plane, row, column, 1) of the image to the layer's coordinates.
    *steps, corner = map(in_layer, np.eye(len(own) + 1, len(own)))
    to_layer = np.column_stack([*(step - corner for step in steps), corner]).round(_DIGITS)
    plane = source.picture_at(in_view.tolist()).index
    if isinstance(layer, Shapes):
        return _shapes(layer, source, to_layer, plane, chosen)
    return _labels(layer, source, to_layer, plane)


class _Nearest(Lazy):
    """For each pixel of a plane, the nearest of a layer's `data`, or -1 beyond its edge.

    `to_layer` is the affine matrix from (row, column, 1) to the layer's coordinates.
    """

    def __init__(self, data: Any, to_layer: NDArray, shape: tuple[int, int]) -> None:
        self._data, self._to_layer = data, to_layer
        self.shape, self.dtype = shape, np.dtype(np.int32 if data.dtype.itemsize < 4 else np.int64)

    def read(self, box: Box) -> NDArray:
        grid, inside, indices, part = np.ogrid[box], np.ones(box.shape, bool), [], []
        for (*steps, start), size in zip(self._to_layer, self._data.shape, strict=True):
            along = sum(step * own for step, own in zip(steps, grid, strict=True) if step)
            index = np.floor(start + along + 0.5).astype(int)
            inside &= (index >= 0) & (index < size)
            index = index.clip(0, size - 1)
            part.append(slice(int(index.min()), int(index.max()) + 1))
            indices.append(index - index.min())
        labels = np.full(inside.shape, UNKNOWN, self.dtype)
        if inside.any():
            np.copyto(labels, np.asarray(self._data[tuple(part)])[tuple(indices)], "unsafe", inside)
        return labels


def _labels(
    layer: Labels, source: LayerImage, to_layer: NDArray, plane: tuple[int, ...]
) -> Callable[[], Annotation]:
    data, image, names = full_resolution(layer), source.entry.stack, _names(layer)
    named = dict(zip(map(int, layer.features.get("index", range(len(names)))), names, strict=False))
    lacking, title = ~to_layer[:, :-3].any(axis=0), layer.name

    def on(index: tuple[int, ...]) -> Any:
        if np.not_equal(index, plane)[lacking].any():
            return np.broadcast_to(np.int8(UNKNOWN), image.shape)
        start = to_layer @ [*index, 0, 0, 1]
        return _Nearest(data, np.column_stack([to_layer[:, -3:-1], start]), image.shape)

    def read() -> Annotation:
        own = stacked([on(index) for index in image.indices()], image)
        if not (ids := ids_in(own)):
            raise JslError(f"The layer {title} does not lie over this image.")
        return Annotation(own, ids, named, blobs=not named and one_blob_each(own))

    return read


def _shapes(
    layer: Shapes,
    source: LayerImage,
    to_layer: NDArray,
    plane: tuple[int, ...],
    chosen: LabelClass | None,
) -> Callable[[], Annotation]:
    # The least move from the plane in view, which is none along an axis that the layer lacks.
    to_image, start = np.linalg.pinv(to_layer[:, :-1]), np.array([*plane, 0, 0])
    corner = to_layer @ [*start, 1]
    data = [(start + (shape - corner) @ to_image.T).round(_DIGITS) for shape in layer.data]
    kinds, given = list(layer.shape_type), _names(layer) or [""] * len(data)
    names = [name.strip() or (chosen.title if chosen else "") for name in given]
    zoom = abs(np.linalg.det(to_image[-2:, -2:])) ** 0.5
    widths = np.multiply(layer.edge_width, zoom).tolist()

    def read() -> Annotation:
        found = from_shapes(data, kinds, names, source.entry.stack, widths)
        if chosen is None or chosen.name or set(names) != {chosen.title}:
            return found
        ids = {id_: chosen.id if id_ else 0 for id_ in found.ids}  # Without a name, it goes by id.
        return replace(found.renumbered(ids), names={}, numbered=True)

    return read


def _names(layer: Layer) -> list[str]:
    column = next((name for name in _NAME_COLUMNS if name in layer.features), None)
    return [n if isinstance(n, str) else "" for n in layer.features[column]] if column else []
