"""Choosing the image and the model."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QFormLayout, QLabel

from jsl_napari.files.images import SUFFIXES
from jsl_napari.ui.panel import Panel, button, chooser
from jsl_napari.ui.workbench import Workbench

IMAGE_FILES = f"Images ({' '.join('*' + suffix for suffix in SUFFIXES)});;All files (*)"
_MODEL_FILES = "jsl-napari models (*.jsl);;All files (*)"
_MODELS = {"": "New, from my strokes", "outdoor": "outdoor", "desk": "desk (synthetic)"}


class InputPanel(Panel):
    """The image layer, its channel axis if it may have one, and the model to start from."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.images = chooser("The image layer to label. Each keeps its own strokes.")
        self.channels = chooser("The axis that holds channels. Other axes hold separate planes.")
        self.models = chooser("The model that labels the image, and that Retrain starts from.")
        self.open = button("Open images…", "Add image files as layers", self._open_images)
        self.save = button("Save model…", "Write the model to a file", self._save_model)
        self._channels_title = QLabel("Channels")
        form = QFormLayout()
        form.setSpacing(4)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.addRow("Image", self.images)
        form.addRow(self._channels_title, self.channels)
        form.addRow("Model", self.models)
        self.column.addLayout(form)
        self.add_row(self.open, self.save)
        self.images.activated.connect(self._choose_image)
        self.channels.activated.connect(self._choose_channels)
        self.models.activated.connect(self._choose_model)
        self.listen(bench.sources_changed, self._show_images)
        self.listen(self.session.classes_changed, self._show_models)
        self.listen(bench.ticked, self._show_state)
        self._show_images()
        self._show_models()

    def _show_state(self) -> None:
        self.save.setEnabled(self.session.project.model is not None)

    def _show_images(self) -> None:
        bench, source = self.bench, self.bench.source
        self.images.clear()
        for entry in bench.sources:
            self.images.addItem(entry.layer.name + ("" if bench.is_open(entry) else " (closed)"))
        self.images.setCurrentIndex(bench.sources.index(source) if source in bench.sources else -1)
        self.channels.clear()
        if source is not None and source.channel_choices:
            self.channels.addItem("One: label each plane", -1)
            for axis in source.channel_choices:
                self.channels.addItem(f"{source.stack[axis]}, along axis {axis}", axis)
            self.channels.setCurrentIndex(max(self.channels.findData(source.channel_axis), 0))
        for widget in (self._channels_title, self.channels):
            widget.setVisible(self.channels.count() > 0)

    def _show_models(self) -> None:
        name = self.session.project.base_name
        self.models.clear()
        for key, title in ({name: name} | _MODELS).items():
            self.models.addItem(title, key)
        self.models.addItem("Load a model file…")
        self.models.setCurrentIndex(0)

    def _choose_image(self, index: int) -> None:
        self.bench.choose(self.bench.sources[index])

    def _choose_channels(self) -> None:
        axis = self.channels.currentData()
        self.bench.set_channel_axis(None if axis < 0 else axis)

    def _choose_model(self, index: int) -> None:
        name = self.models.itemData(index)
        self.models.setCurrentIndex(0)  # It moves once the model has loaded.
        if name is None:
            path, _ = QFileDialog.getOpenFileName(self, "Load a model", "", _MODEL_FILES)
            if path:
                self.session.load_model(Path(path))
        elif index > 0:
            self.session.load_model(name or None)

    def _open_images(self) -> None:
        paths, _ = QFileDialog.getOpenFileNames(self, "Open images", "", IMAGE_FILES)
        self.bench.open_files([Path(path) for path in paths])

    def _save_model(self) -> None:
        path, _ = QFileDialog.getSaveFileName(self, "Save the model", "model.jsl", _MODEL_FILES)
        if path:
            self.session.save_model(Path(path))
