"""Everything that depends on napari's internals, each with the reason why nothing public serves.

When a new napari breaks the plugin, look here first. What the plugin calls acts on one viewer or
on one of our own layers, and changes no class and not the process. tests/ui/test_napari_compat.py
keeps such code out of every other module.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from napari.components import LayerList, ViewerModel
from napari.layers import Labels, Layer
from napari.utils.notifications import show_warning
from napari_builtins.io import magic_imread

from jsl_napari.backend.core.box import Box

LayerData = tuple[Any, dict[str, Any], str]
"""A layer as napari hands it to writers: its data, its properties and its kind."""


def unwrapped(viewer: ViewerModel) -> ViewerModel:
    """The viewer itself.

    napari gives each widget a proxy of its own, so two docks could not tell that they share a
    viewer.
    """
    return getattr(viewer, "__wrapped__", viewer)


def guard_layer_removal(viewer: Any) -> None:
    """Make the canvas's OpenGL context current before any layer is removed.

    Otherwise a Points layer frees its buffers in no context, and a later draw crashes. That is
    usual under Qt 5, and happens under Qt 6 too. No public name leads to the canvas's widget.
    """

    def make_current(_: object) -> None:
        if window := getattr(viewer, "window", None):
            window._qt_viewer.canvas.native.makeCurrent()

    viewer.layers.events.removing.connect(make_current)


def guard_3d_status(viewer: ViewerModel) -> None:
    """Give the cursor a direction of view whenever the viewer turns to 3D.

    napari gives it one only when the mouse next moves. If another layer is selected before that,
    as by a key, the status bar's look at a Labels layer with class names raises an error.
    """

    def aim(_: object) -> None:
        dims, camera = viewer.dims, viewer.scene.camera
        if len(dims.displayed) == 3:
            direction = camera.calculate_nd_view_direction(dims.ndim, dims.displayed)
            viewer.cursor._view_direction = direction

    for event in (viewer.dims.events.ndisplay, viewer.dims.events.ndim):
        event.connect(aim, position="first")


def watch_space(viewer: Any, held: Callable[[bool], object]) -> None:
    """Tell `held` whenever the space bar goes down over the canvas, or up.

    Holding it must move the image with any tool, but napari's own binding tells only a layer that
    is in another mode. No public name leads to the canvas's key events.
    """
    if window := getattr(viewer, "window", None):
        events = window._qt_viewer.canvas.events
        events.key_press.connect(lambda event: event.key == "Space" and held(True))
        events.key_release.connect(lambda event: event.key == "Space" and held(False))


def before_insertion(layers: LayerList, prepare: Callable[[Layer], object]) -> None:
    """Pass each new layer to `prepare` before it enters the list.

    napari warns when a layer in pixels joins one with a unit of length, and does so before a plugin
    hears of the layer: the `inserting` event does not carry it. So this list's `insert` is wrapped.
    """
    insert = layers.insert

    def prepared(index: int, layer: Layer) -> None:
        prepare(layer)
        insert(min(index, len(layers)), layer)  # `prepare` may have removed some.

    layers.insert = prepared


def before_saving(layer: Layer, change: Callable[[LayerData], LayerData]) -> None:
    """Pass the layer's contents through `change` whenever napari saves or duplicates it.

    Our layers hold only the plane or the part in view, which would be saved as if it were the whole
    image. napari has no hook for this, so this layer's `as_layer_data_tuple` is wrapped.
    """
    contents = layer.as_layer_data_tuple
    layer.as_layer_data_tuple = lambda: change(contents())


def before_shapes(layer: Layer, take: Callable[[Any, int, bool], bool]) -> None:
    """Offer each polygon and fill to `take`, and have the layer paint only those that it declines.

    It gets the corners or the one point, the label, and whether it is a fill. The `paint` event
    tells neither which tool painted, nor of pixels that had the label already. So this layer's
    `paint_polygon` and `fill` are wrapped.
    """
    polygon, fill = layer.paint_polygon, layer.fill

    def paint_polygon(points: Any, new_label: int) -> None:
        if not take(points, new_label, False):
            polygon(points, new_label)

    def fill_region(coord: Any, new_label: int, refresh: bool = True) -> None:
        if not take([coord], new_label, True):
            fill(coord, new_label, refresh)

    layer.paint_polygon, layer.fill = paint_polygon, fill_region


def redraw_box(layer: Layer, box: Box) -> bool:
    """Draw one box of a flat Labels layer again, after its data was changed. False if it cannot.

    `refresh` slices and uploads all of it, and has the layer list painted. napari updates a part
    only for its own brush, which also records the change for undo. This does the same without that.
    """
    if not (isinstance(layer, Labels) and layer.visible and layer.loaded):
        return False
    image = layer._slice.image
    if (image.raw.shape, image.raw.strides) != (layer.data.shape, layer.data.strides):
        return False  # It is transposed, or in 3D.
    if not np.may_share_memory(image.raw, layer.data):
        return False
    box = box.grown(layer.contour, layer.data.shape)
    colours = image.view[box] = layer._raw_to_displayed(image.raw, tuple(box))
    layer.events.labels_update(data=np.ascontiguousarray(colours), offset=list(box.start))
    return True


def side_docks(viewer: Any) -> list[Any]:
    """napari's own docks: the layer controls and the layer list. No public name leads to them."""
    return [viewer.window._qt_viewer.dockLayerControls, viewer.window._qt_viewer.dockLayerList]


def hide_qt5_notice() -> None:
    """Keep napari from announcing, over the image, that it is going to drop PyQt5.

    Our install pins a napari that has it, so the user has nothing to do about that. This changes
    the whole process, so only the `jsl` command calls it. napari has no setting for it.
    """
    from napari._qt import qt_main_window

    qt_main_window.SHOW_QT_WARNING = False


def hide_notice_of_hidden_units(viewer: ViewerModel) -> None:
    """Keep napari from warning of mixed units where the layers on show agree.

    The layers of the images that are not open stay in the list, hidden, each in its own unit. Like
    `hide_qt5_notice`, this changes the whole process. The canvas has no other warning.
    """
    from napari._vispy import canvas

    layers: LayerList = weakref.proxy(viewer.layers)

    def warn(message: str) -> None:
        shown = [layer for layer in layers if layer.visible]
        if shown and layers.get_extent(shown).units is None:
            show_warning(message)

    canvas.show_warning = warn


def read_as_napari(path: str) -> Any:
    """The array, at full resolution, that napari's own reader makes of a file.

    It tells whether the user has changed a layer since it was opened. `Viewer.open` would add a
    layer, so the function behind napari's reader is called.
    """
    data = magic_imread(path)
    return data[0] if type(data) is list else data
