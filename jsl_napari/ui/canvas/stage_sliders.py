"""napari's sliders through the segments of the bag, and through the tilings.

Segment bag has a slider for the segments, and Tilings and Labelings share one. Those axes lie in
front of every other layer's, so they move nothing else. Along the axes in between, a layer's one
plane is as thick as the world.
"""

from dataclasses import replace
from typing import NamedTuple

from napari.components import ViewerModel
from napari.layers import Layer

from jsl_napari.project.inspection.layer_data import LookupStack
from jsl_napari.project.inspection.subject import Selection, Subject
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.layer_images import NO_UNIT
from jsl_napari.ui.canvas.overlays import Axis, Frame, Overlays, Role
from jsl_napari.ui.canvas.stage_roles import (
    SLIDERS,
)

_THICK = 1e9
"""The step along an axis that a layer does not have, so that no slider leaves its one plane."""


class Laid(NamedTuple):
    """A layer's stack, with the segment or tiling of `subject` at each place of its slider."""

    subject: Subject | None
    keys: list[int]
    stack: LookupStack


class StageSliders:
    """Lays the stacks among the viewer's axes, and links their sliders with the selection."""

    def __init__(
        self, viewer: ViewerModel, images: ImageSync, overlays: Overlays, selection: Selection
    ) -> None:
        self.laid: dict[Role, Laid] = {}
        self.locked: set[int] = set()
        """The viewer's axes that are ours, counted from the end."""
        self._viewer, self._images, self._overlays = viewer, images, overlays
        self._selection = selection
        self._places: dict[str, int] = {}  # Where each slider was last seen.

    def frame(self, role: Role) -> Frame:
        """Where a stack lies: with its sliders' axes, and then each that any other layer has."""
        frame, source = self._overlays.result_frame, self._images.current
        assert source is not None
        others = [layer for layer in self._viewer.layers if layer not in self._overlays]
        lead = [Axis(_THICK if i else 1, 0, NO_UNIT) for i in range(len(SLIDERS[role]))]
        deepest = max(layer.ndim for layer in (source.layer, *others))
        for axis in range(-deepest, source.spatial(len(frame.start))[0]):
            owner = next(layer for layer in (source.layer, *others) if layer.ndim >= -axis)
            lead.append(Axis(_THICK, float(owner.translate[axis]), owner.units[axis]))
        return replace(frame, lead=tuple(lead))

    def lay(
        self, role: Role, subject: Subject | None, keys: list[int], stack: LookupStack
    ) -> Layer:
        """Put a stack in its layer. Its slider goes through the `keys` of the subject."""
        frame, sliders, source = self.frame(role), SLIDERS[role], self._images.current
        assert source is not None
        front = len(frame.lead) - 1
        between = -source.spatial(len(frame.start))[0] - len(frame.start)
        axes = [*range(front), *range(front + 1, front + 1 + between)]
        layer = self._overlays.draw(role, stack.with_axes(axes), frame)  # type: ignore[arg-type]
        if layer.axis_labels[0] != sliders[0]:
            layer.axis_labels = (*sliders, *layer.axis_labels[len(sliders) :])
        self.laid[role] = Laid(subject, keys or [0] * len(stack), stack)
        self._places.pop(sliders[0], None)
        return layer

    def _sliding(self) -> dict[Role, int]:
        """The viewer's axis that each of the stacks in it runs along."""
        layers = ((role, self._overlays.get(role)) for role in self.laid)
        present = ((r, own) for r, own in layers if own is not None and own in self._viewer.layers)
        return {role: self._viewer.dims.ndim - layer.ndim for role, layer in present}

    def follow(self) -> None:
        """A slider that has moved changes the selection, and else follows it."""
        dims, selection = self._viewer.dims, self._selection
        for role, axis in self._sliding().items():
            (subject, keys, _), name = self.laid[role], SLIDERS[role][0]
            place = round(dims.point[axis])
            if subject is None or subject is not selection.subject or place >= len(keys):
                continue
            if place != self._places.get(name, place):
                setattr(selection, name, keys[place])
            elif (key := getattr(selection, name)) != keys[place] and key in keys:
                dims.set_point(axis, place := keys.index(key))
            self._places[name] = place

    def lock_axes(self) -> None:
        """Keep napari from rolling our axes into view, and its arrow keys on the image's slider."""
        dims = self._viewer.dims
        first = {axis: len(SLIDERS[role]) for role, axis in self._sliding().items()}
        ours = {axis + i - dims.ndim for axis, count in first.items() for i in range(count)}
        if ours != self.locked:
            freed, self.locked, axes = self.locked - ours, ours, range(-dims.ndim, 0)
            dims.rollable = tuple(a not in ours and (a in freed or dims.rollable[a]) for a in axes)
            own = [
                a for a in dims.not_displayed if a - dims.ndim not in ours and dims.nsteps[a] > 1
            ]
            dims.last_used = own[-1] if own else dims.last_used
