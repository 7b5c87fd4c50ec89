"""The menu entries that bring in annotations from files and layers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.layers import Labels, Layer, Shapes
from qtpy.QtWidgets import QFileDialog, QMenu

from jsl_napari.files.annotations.reading import SUFFIXES, read_annotation
from jsl_napari.project.importing import Annotations, annotations_in, import_annotations
from jsl_napari.project.picture import Entry
from jsl_napari.ui.annotation_layers import annotation_of
from jsl_napari.ui.controls import add_action, ask
from jsl_napari.ui.panel import Panel

_FILES = f"Annotations ({' '.join('*' + suffix for suffix in SUFFIXES)});;All files (*)"
_ZERO = (
    "Some pixels are 0, or have nothing drawn on them. Are they unlabelled, as between strokes, "
    "or do they belong to a background class?"
)


def add_imports(menu: QMenu, panel: Panel, entry: Entry) -> None:
    """Offer a file or a layer for `entry`, and a folder or a COCO file for all the images."""
    bench, entries = panel.bench, [e for e in panel.session.project.entries if not e.missing]
    name = entry.origin.name if entry.origin else entry.name

    def take(read: Callable[[], Annotations]) -> None:
        answers = "Unlabelled", "Background"
        import_annotations(
            panel.session, read, lambda: ask(panel, "Import", _ZERO, *answers) == answers[1]
        )

    def from_path(folder: bool, read: Callable[[Path], Annotations]) -> None:
        if folder:
            path = QFileDialog.getExistingDirectory(panel, "Import annotations")
        else:
            path, _ = QFileDialog.getOpenFileName(panel, "Import annotations", "", _FILES)
        if path:
            take(lambda: read(Path(path)))

    def for_this(path: Path) -> Annotations:
        return {entry: read_annotation(path, entry.stack, name)}

    def from_layer(layer: Layer) -> None:
        if (source := bench.sources.current) is not None:
            read = annotation_of(layer, source, bench.viewer.dims)
            take(lambda: {entry: read()})

    this, every = (menu.addMenu(f"Import annotations of {x}") for x in ("this image", "all images"))
    add_action(this, "From a file…", partial(from_path, False, for_this))
    add_action(this, "From a folder of masks…", partial(from_path, True, for_this))
    for layer in bench.viewer.layers:
        if isinstance(layer, Labels | Shapes) and layer not in bench.overlays:
            add_action(this, f"From the layer {layer.name}", partial(from_layer, layer))
    for_all = partial(annotations_in, entries=entries)
    add_action(every, "From a folder, by name…", partial(from_path, True, for_all))
    add_action(every, "From a COCO file…", partial(from_path, False, for_all))
