"""What napari's Save and Duplicate get of our layers: the whole image, or a refusal.

A layer holds one plane or volume of a stack, and of a large image perhaps only the part in view.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from numpy.typing import NDArray

from jsl_napari.backend import chunks
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import MAX_UNCHUNKED, MAX_VOXELS, all_of
from jsl_napari.backend.core.progress import finish
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.session.session import Session
from jsl_napari.project.session.tasks import Task
from jsl_napari.project.session.viewport import Viewport
from jsl_napari.ui.canvas.drawing import RESULTS
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.layer_images import LayerImage
from jsl_napari.ui.canvas.overlays import LABELS, MARKS, OBJECTS, STROKES, Overlays, Role
from jsl_napari.ui.napari_compat import LayerData, before_saving


class Saving:
    """Completes each of our raster layers as napari hands it on."""

    def __init__(self, session: Session, images: ImageSync, overlays: Overlays) -> None:
        self._session, self._images = session, images
        overlays.made.connect(self._on_made)

    def _on_made(self, role: Role, layer: Layer) -> None:
        if isinstance(layer, Image | Labels) and not role.stage:
            before_saving(layer, partial(self._whole, role))

    def _whole(self, role: Role, contents: LayerData) -> LayerData:
        data, properties, kind = contents
        session, source, picture = self._session, self._images.current, self._session.picture
        if source is None or picture is None:
            return data, properties, kind
        stack, name, shape = source.entry.stack, properties["name"], picture.shape
        size, most = math.prod(shape), MAX_VOXELS if picture.is_volume else MAX_UNCHUNKED
        if role in RESULTS and session.result is None:
            raise JslError(f"{name} is empty, since this image has not been labelled.")
        if role in RESULTS and picture.is_volume and session.labels.unfinished:
            raise JslError(f"{name} is not whole yet, since the volume is still being labelled.")
        if size > most and (data.size != size or (role == LABELS and data.min() < 0)):
            raise _refusal(name, "a part of this large image")
        if picture.is_volume and data.size != size and role not in MARKS:
            raise _refusal(name, "the plane in view")
        if not picture.index and data.size == size:
            placed = _placement(source) if data.shape != shape else {}
            return data.reshape(shape), properties | placed, kind
        if not stack.planes:
            return data, properties, kind
        # napari saves while the window waits, so we label no more than we would in one piece.
        whole = (*stack.planes, *stack.shape)
        if role not in MARKS and (role not in RESULTS or math.prod(whole) > most):
            raise _refusal(name, f"the {'volume' if picture.is_volume else 'plane'} in view")
        planes = np.zeros(whole, np.int32 if role == OBJECTS else data.dtype)
        parts = (
            np.moveaxis(planes, stack.plane_axes.index("Z"), -3) if picture.is_volume else planes
        )
        # Zeros take no memory until they are written to, so planes without marks are left alone.
        for own in session.project.pictures_of(source.entry, marked=role in MARKS):
            parts[own.index] = self._map(role, own)
        return planes, properties | _placement(source), kind

    def _map(self, role: Role, picture: Picture) -> NDArray:
        project, box = self._session.project, all_of(picture.shape)
        if role in MARKS or project.model is None:
            marks = project.state.marks_of(picture)
            return marks.strokes[box] if role == STROKES else Viewport(box).pins(marks)
        task = Task.of(project, picture, project.model)
        plan = chunks.plan(task.model, task.pixels)
        return getattr(finish(task.labelling(plan, plan.chunks[0])).result, RESULTS[role])


def _refusal(name: str, part: str) -> JslError:
    return JslError(f"{name} holds only {part}. Export, in the dock, writes the whole image.")


def _placement(source: LayerImage) -> dict[str, Any]:
    """The properties that lay a layer with an axis for each of the planes' over the image."""
    layer, stack = source.layer, source.entry.stack
    axes = [*source.plane_axes, layer.ndim - 2, layer.ndim - 1]
    shear = np.zeros(math.comb(len(axes), 2))
    shear[-1] = layer.shear[-1]
    return {
        "axis_labels": (*stack.plane_axes, "Y", "X"),
        "scale": layer.scale[axes].tolist(),
        "translate": layer.translate[axes].tolist(),
        "units": tuple(layer.units[axis] for axis in axes),
        "rotate": layer.rotate[np.ix_(axes, axes)],
        "shear": shear,
        "affine": layer.affine.affine_matrix[np.ix_([*axes, -1], [*axes, -1])],
    }
