"""The stages of a result as napari layers: the bag, its graph, tilings, labelings, b, F and G.

They follow the inspector's selection, and last when it closes.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.colormaps import Colormap
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.project.inspection import layer_data
from jsl_napari.project.inspection.figures import GREY, rgb
from jsl_napari.project.inspection.following import Inspection
from jsl_napari.project.inspection.graph_view import GraphView, graph_view
from jsl_napari.project.inspection.layer_data import LookupStack
from jsl_napari.project.inspection.round_views import (
    plane_map,
    quantities_of,
    whole_map,
)
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.session import Session
from jsl_napari.ui.canvas.image_sync import ImageSync
from jsl_napari.ui.canvas.overlays import Frame, Overlays, Role
from jsl_napari.ui.canvas.stage_roles import (
    BAG,
    EDGES,
    GRAPH,
    LABELINGS,
    MAPS,
    OUTLINES,
    SLIDERS,
    TILINGS,
)
from jsl_napari.ui.canvas.stage_saving import as_saved
from jsl_napari.ui.canvas.stage_sliders import StageSliders
from jsl_napari.ui.canvas.tools import Tool, Tools
from jsl_napari.ui.napari_compat import LayerData, before_saving

_PREVIEW_SIDE = 700
"""A longer belief map is first drawn from every n-th pixel, so that scrubbing keeps up."""
_PAUSE = 0.5
"""The seconds that the selection must rest before that map is drawn from all its pixels."""
_FAR_NODE = 4
"""The size on the screen of a node in another zone."""
_ZOOM_STEP = 1.25
"""Nodes are sized anew whenever the zoom has changed by this factor."""
_COMPANIONS = {GRAPH: EDGES, TILINGS: LABELINGS, LABELINGS: TILINGS}
"""Showing one of these adds the other too."""


class StageLayers:
    """Keeps the layers that are `wanted` in step with the selection, and it with their sliders."""

    def __init__(
        self,
        viewer: ViewerModel,
        session: Session,
        images: ImageSync,
        overlays: Overlays,
        tools: Tools,
    ) -> None:
        self.inspection = Inspection(session)
        self.selection = self.inspection.selection
        self.wanted: dict[Role, bool] = {}
        """The roles that have a layer, or are about to, and whether each is to be visible."""
        self._viewer, self._session, self._images = viewer, session, images
        self._overlays, self._tools, self._tool = overlays, tools, tools.current
        self._roles = WeakKeyDictionary[Layer, Role]()
        self._jobs: dict[Role, JobQueue] = {}
        self._drawn: dict[Role, object] = {}  # What each layer shows, or its job is making.
        self._sliders = StageSliders(viewer, images, overlays, self.selection)
        self._graph: tuple[Subject, GraphView] | None = None
        self._maps_since: tuple[object, float] = None, 0.0
        self._veiling = self._behind = False
        overlays.made.connect(self._on_made)
        overlays.queue.arrived.connect(self._on_arrived)
        viewer.layers.events.removed.connect(self._on_removed)
        tools.changed.connect(self._on_tool)
        self.selection.events.connect(self._fall_behind)
        for event in (viewer.dims.events.ndisplay, viewer.dims.events.order):
            event.connect(self._show_wanted, position="first")

    @property
    def busy(self) -> bool:
        """Whether a layer is still to catch up."""
        working = any(jobs.busy for jobs in self._jobs.values())
        return self._behind or self.inspection.busy or working

    def show(self, roles: Collection[Role]) -> None:
        """Make these layers visible, which adds them if need be, and hide the other stages."""
        added = [*self.wanted, *roles, *(_COMPANIONS[own] for own in roles if own in _COMPANIONS)]
        self.wanted, self._behind = {role: role in roles for role in added}, True
        self._show_wanted()

    def keep(self, role: Role, wanted: bool) -> None:
        """Add one layer beside those on show, or remove it."""
        roles = [role, EDGES] if role is GRAPH else [role]
        for own in roles:
            for known in (self.wanted, self._drawn, self._sliders.laid):
                known.pop(own, None)
            self._queue(own).cancel()
        if wanted:
            self.wanted, self._behind = self.wanted | dict.fromkeys(roles, True), True
            self._show_wanted()
        else:
            self._overlays.remove(roles)

    def pick(self, pixel: Pixel) -> None:
        """Select a pixel of the result, with the segment there, or that whose node is there."""
        self.selection.pick(pixel)
        if self.wanted.get(GRAPH) and self._graph and self._graph[0] is self.selection.subject:
            node = self._graph[1].node_near(pixel, self._images.pixels_per_dot)
            self.selection.segment = self.selection.segment if node is None else node

    def click(self, pixel: Pixel) -> None:
        """Take in a click on the image, unless the inspector is open, and does."""
        if self.wanted and not self.inspection.watched:
            self.pick(pixel)

    def sync(self, spatial: bool) -> None:
        """Catch up with the result, the selection and the sliders, one layer at a time."""
        self.inspection.follow(bool(self.wanted), spatial)
        self._sliders.lock_axes()
        self._behind = False
        if not self.wanted or self._images.any_camera is None:
            return
        self._show_wanted()
        self._sliders.follow()
        subject = self.selection.subject
        for role in sorted(self.wanted, key=lambda role: not self.wanted[role]):
            if self._overlays.get(role) is None and not self._queue(role).busy:
                self._drawn.pop(role, None)
            if not self._queue(role).busy and self._draw(role, subject):
                self._behind = True
                return

    def _fall_behind(self) -> None:
        self._behind = True

    def _queue(self, role: Role) -> JobQueue:
        if role not in self._jobs:
            self._jobs[role] = JobQueue(self._session.events, self._session.complain)
        return self._jobs[role]

    def _fetch(
        self, role: Role, state: object, make: Callable[[], Any], show: Callable[[Any], object]
    ) -> bool:
        """Unless the layer shows that `state`, `make` its contents in a job, and `show` them."""
        if self._drawn.get(role) == state:
            return False
        self._drawn[role], subject = state, self.selection.subject

        def take(made: Any) -> None:
            self._behind = True
            if subject is self.selection.subject and self._images.any_camera is not None:
                show(made)

        self._queue(role).replace(in_one_step("Drawing", make), take)
        return True

    def _draw(self, role: Role, subject: Subject | None) -> bool:
        """Bring one layer a step nearer to the selection. False if it is there already."""
        if role in SLIDERS:
            return self._draw_stack(role, subject)
        if subject is None or (role not in MAPS.values() and not len(subject.result.bag)):
            self._graph = None
            if self._drawn.pop(role, None) is not None:
                picture = self._session.picture
                self._overlays.clear(role, picture.shape if picture else None)
            return False
        if role is OUTLINES:
            axes = self.selection.section.axes
            make = partial(layer_data.outline_strengths, subject, axes)
            return self._fetch(role, (subject, axes), make, partial(self._overlays.draw, role))
        if role in MAPS.values():
            return self._draw_map(role, subject)
        return self._draw_graph(role, subject)

    def _draw_map(self, role: Role, subject: Subject) -> bool:
        """A large map is drawn from some of its pixels at once, and from all after a pause."""
        selection, frame = self.selection, self._overlays.result_frame
        name, section = next(n for n, own in MAPS.items() if own is role), selection.section
        which = selection.round, name, subject.legend.ids.index(selection.classes[0])
        state, step = (subject, which), 1 + max(subject.whole.shape) // _PREVIEW_SIDE
        if (chosen := (id(subject), selection.round, which[2])) != self._maps_since[0]:
            self._maps_since = chosen, time.monotonic()
        rested = time.monotonic() - self._maps_since[1] > _PAUSE
        quick = self.wanted[role] and step == 1 and not section.in_volume
        scale = quantities_of(subject)[name].scale

        def show(frame: Frame, values: NDArray) -> None:
            layer = self._overlays.draw(role, values, frame)
            if layer.colormap.name != (title := f"jsl {name}"):  # Setting it rebuilds a shader.
                layer.colormap = Colormap(scale.colours[::5] / 255, name=title)
            if tuple(layer.contrast_limits_range) != scale.limits:
                layer.contrast_limits_range = layer.contrast_limits = scale.limits

        if rested or quick:
            make = partial(whole_map, subject, *which, 1)
            return self._fetch(role, state, make, partial(show, frame))
        if not self.wanted[role] or self._drawn.get(role) == state:
            return False
        if section.in_volume:
            frame = replace(frame, start=section.box.moved(frame.start).start)
            make = partial(plane_map, subject, *which, section)
        else:
            frame, make = replace(frame, step=step), partial(whole_map, subject, *which, step)
        return self._fetch(role, (state, section), make, partial(show, frame))

    def _draw_graph(self, role: Role, subject: Subject) -> bool:
        """Every segment has a node, and those of the selected one's zone stand out."""
        selection, dot = self.selection, self._images.pixels_per_dot
        layer, segment = self._overlays.get(role), selection.segment or 0
        if role is GRAPH and layer is not None and len(layer.selected_data):
            segment = selection.segment = min(layer.selected_data)  # As by the table of features.
            layer.selected_data = set()
        section, drawn = None if selection.spatial else selection.section, self._drawn.get(role)
        fresh = not isinstance(drawn, tuple) or drawn[0] is not subject
        if not (fresh or self.wanted[role]):
            return False
        asked = segment, subject.tiling(selection.tiling), selection.relation, section

        def make() -> tuple[GraphView, dict[str, NDArray]]:
            features = layer_data.segment_features(subject) if fresh else {}
            return graph_view(subject, *asked), features

        def show(made: tuple[GraphView, dict[str, NDArray]]) -> None:
            (view, features), draw = made, self._overlays.draw
            drawing, bag = view.drawing, subject.result.bag
            if role is EDGES:
                draw(role, drawing.edges, edge_color=drawing.edge_colour, edge_width=1.3 * dot)
                return
            self._graph, own, nodes = (subject, view), drawing.segments, bag.centroids.copy()
            sizes, colours = np.full(len(bag), _FAR_NODE), rgb(GREY).repeat(len(bag), 0)
            nodes[own], sizes[own], colours[own] = drawing.nodes, drawing.sizes, drawing.colours
            features.pop("index", None)
            look = {"size": sizes * dot, "face_color": colours / 255}
            draw(role, nodes, None, **look, **{"features": features} if features else {})

        zoom = round(math.log(dot, _ZOOM_STEP))
        state = subject, segment, selection.tiling, selection.relation, section, zoom
        return self._fetch(role, state, make, show)

    def _draw_stack(self, role: Role, subject: Subject | None) -> bool:
        """Lay a stack for the subject, and then give it the features of the selected tiling."""
        layer, frame = self._overlays.get(role), self._sliders.frame(role)
        laid, keys, _ = self._sliders.laid.get(role, (None, [], None))
        if subject is None or not len(subject.result.bag):
            if layer is None or self._drawn.get(role) == frame:
                return False
            self._drawn[role] = frame  # As long as before, so that the sliders stay where they are.
            self._sliders.lay(
                role, None, [], LookupStack.empty(len(keys), len(frame.start), role.empty)
            )
            return True
        samples = 0 if role is BAG else len(subject.samples)
        key = 0 if role is BAG else self.selection.tiling
        drawn, wanted = self._drawn.get(role), (subject, frame, samples)
        anew = laid is not subject or not isinstance(drawn, tuple) or drawn[0] != wanted

        def make() -> tuple[list[int], LookupStack, dict[str, Any]]:
            if role is BAG:
                every = list(range(len(subject.result.bag)))
                return every, layer_data.bag_stack(subject), layer_data.segment_features(subject)
            order = subject.tiling_keys()
            if role is TILINGS:
                own = layer_data.tiling_stack(subject, order)
                return order, own, layer_data.tiling_features(subject, key)
            own = layer_data.labeling_stack(subject, order)
            return order, own, layer_data.labeling_features(subject, key)

        def show(made: tuple[list[int], LookupStack, dict[str, Any]]) -> None:
            own = self._overlays.get(role)
            own = self._sliders.lay(role, subject, *made[:2]) if anew or own is None else own
            own.features = made[2]

        return self._fetch(role, (wanted, key), make, show)

    def _show_wanted(self, *_: object) -> None:
        """Show the layers as wanted, but none that is off the image, and no stack from the side."""
        dims, overlays, self._veiling = self._viewer.dims, self._overlays, True
        flat = 2 if self._session.picture is None else len(self._session.picture.shape)
        sideways = len(dims.displayed) > flat or any(
            axis - dims.ndim in self._sliders.locked for axis in dims.displayed
        )
        for role, wanted in self.wanted.items():
            if (layer := overlays.get(role)) is not None and layer not in overlays.queue.coming:
                visible = wanted and not (overlays.suspended or sideways)
                if layer.visible != visible:
                    layer.visible = visible
        self._veiling = False

    def _on_tool(self) -> None:
        """Whoever takes up a tool needs to see the labels."""
        last, self._tool = self._tool, self._tools.current
        if last is Tool.LOOK and self._tool is not Tool.LOOK:
            self.show(())

    def _on_made(self, role: Role, layer: Layer) -> None:
        if role.stage:
            self._roles[layer] = role
            before_saving(layer, partial(self._saved, role))

    def _on_arrived(self, layer: Layer) -> None:
        if layer in self._roles:
            self._show_wanted()
            layer.events.visible.connect(self._note_eye)

    def _note_eye(self, event: Any) -> None:
        """The user has shown or hidden a layer."""
        role, visible = self._roles[event.source], event.source.visible
        if not self._veiling and role in self.wanted and self._overlays.get(role) is event.source:
            self.wanted[role], self._behind = visible, True

    def _on_removed(self, event: Any) -> None:
        """A layer that the user has deleted stays away."""
        if (role := self._roles.get(event.value)) is not None and event.value in self._overlays:
            self.keep(role, False)

    def _saved(self, role: Role, contents: LayerData) -> LayerData:
        subject = self.selection.subject
        picture = self._session.picture
        source = self._images.current
        if subject is None or picture is None or source is None:
            raise JslError(f"{role.name} is empty, since this image has not been labelled.")
        stack = self._sliders.laid[role].stack if role in SLIDERS else None
        spatial = source.spatial(len(picture.shape))
        contents, notice = as_saved(role, contents, subject, stack, picture, spatial)
        self._session.say(notice)
        return contents
