"""Labels and Shapes layers, as annotations of an image."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Shapes

from jsl_napari.files.annotations.annotation import Annotation, ids_in
from jsl_napari.files.annotations.shapes import from_shapes
from jsl_napari.files.labels import check_fit, stacked
from jsl_napari.files.stack import Stack
from jsl_napari.ui.source import Source, full_resolution

_NAME_COLUMNS = ("class", "name", "label")


def annotation_of(layer: Layer, source: Source, point: Sequence[float]) -> Callable[[], Annotation]:
    """A slow call that reads `layer`. If that has no planes, it lies on the one at `point`."""
    plane = source.picture_at(point).plane
    return (_shapes if isinstance(layer, Shapes) else _labels)(layer, source, plane)


def _labels(layer: Labels, source: Source, plane: tuple[int, ...]) -> Callable[[], Annotation]:
    data, image, names = full_resolution(layer), source.entry.stack, _names(layer)
    named = dict(zip(layer.features.get("index", range(len(names))), names, strict=False))

    def read() -> Annotation:
        own = Stack(data, "Q" * (len(data.shape) - 2) + "YX")
        check_fit((*own.planes, *own.shape), (*(own.planes and image.planes), *image.shape))
        if own.planes != image.planes:
            free = np.broadcast_to(np.int8(-1), image.shape)
            own = stacked([own.plane() if i == plane else free for i in image.indices()], image)
        return Annotation(own, ids_in(own), {int(id_): name for id_, name in named.items()})

    return read


def _shapes(layer: Shapes, source: Source, plane: tuple[int, ...]) -> Callable[[], Annotation]:
    def placed(vertex: Any) -> list[float]:
        world = [0.0] * source.layer.ndim + [*layer.data_to_world(vertex)]
        position = source.layer.world_to_data(world)
        return [*(position[source.plane_axes] if layer.ndim > 2 else plane), *position[-2:]]

    data = [[placed(vertex) for vertex in shape] for shape in layer.data]
    kinds, names = list(layer.shape_type), _names(layer) or [layer.name] * len(data)
    widths = np.multiply(layer.edge_width, abs(layer.scale[-1] / source.layer.scale[-1])).tolist()
    return lambda: from_shapes(data, kinds, names, source.entry.stack, widths)


def _names(layer: Layer) -> list[str]:
    column = next((name for name in _NAME_COLUMNS if name in layer.features), None)
    return [n if isinstance(n, str) else "" for n in layer.features[column]] if column else []
