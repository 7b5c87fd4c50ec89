"""The controls that a Z stack brings: 3D or planes, the side to look from, and its Z step."""

import math
from dataclasses import replace
from weakref import WeakSet

from qtpy.QtWidgets import QCheckBox, QLineEdit

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.scale import Scale, parse_pixel_size
from jsl_napari.project.document.entries import Entry, with_aspect
from jsl_napari.project.session.viewport import is_shown_whole
from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.canvas.overlays import STROKES
from jsl_napari.ui.controls import ask, button, chooser, paragraph, tooltip
from jsl_napari.ui.docks.notices import Question
from jsl_napari.ui.panel import Panel

_SIDES = {"From above": 0, "From the front": 1, "From the side": 2, "3D view": None}
"""The axis that each view looks along."""
_IN_3D_TIP = (
    "Learn and label each Z stack as one volume, in which an object goes through the planes. "
    "Otherwise each plane is an image of its own. Your corrections are kept either way."
)
_BALL_TIP = "The brush and the eraser are balls, which reach into the planes on either side."


class VolumePanel(Panel):
    """It is hidden unless the open image is a Z stack."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.in_3d, self.ball = QCheckBox("In 3D"), QCheckBox("Ball")
        self.in_3d.setToolTip(tooltip(_IN_3D_TIP))
        self.in_3d.clicked.connect(self._switch)
        self.ball.setToolTip(tooltip(_BALL_TIP))
        self.ball.clicked.connect(self._set_brush)
        self.side = chooser("Look along Z, Y or X, or at the whole volume (V goes through them)")
        self.side.addItems(list(_SIDES))
        self.side.activated.connect(self._turn)
        self.shortcut("V", lambda: self._turn((self.side.currentIndex() + 1) % self._sides))
        self.z_step = ZStepQuestion(controller)
        self.add_row(self.in_3d, self.side, self.ball, stretch=1)
        self.hide()
        self.listen(controller.ticked, self._show_state)

    @property
    def _sides(self) -> int:
        """How many of the `_SIDES` there are. For the 3D view, napari reads all of a volume."""
        picture = self.session.picture
        return len(_SIDES) - (picture is not None and not is_shown_whole(picture.shape))

    def _show_state(self) -> None:
        """Follow the project, and napari's own buttons for the view and the brush."""
        controller, picture = self.controller, self.session.picture
        self.setVisible(bool(picture and picture.entry.stack.has_depth))
        self.in_3d.setChecked(self.session.project.learns_in_3d)
        volume, strokes = bool(picture and picture.is_volume), controller.overlays.get(STROKES)
        self.side.setEnabled(volume)
        self.side.setCurrentIndex(len(_SIDES) - 1 if controller.in_3d else self.session.axis)
        self.ball.setEnabled(volume and strokes is not None)
        self.ball.setChecked(strokes is not None and strokes.n_edit_dimensions > 2)

    def _switch(self, in_3d: bool) -> None:
        project, base = self.session.project, self.session.project.state.base
        if in_3d and base is not None and not base.volumetric:
            question = (
                f"The model {project.state.base_name} labels plane by plane. "
                "To work in 3D, train a new one from your strokes alone."
            )
            if ask(self, "Work in 3D", question, "Cancel", "Use my strokes alone") != "Cancel":
                self.controller.opener.load_model(None)
            return
        settings = replace(project.settings, planes=not in_3d)
        if in_3d and settings.layout == "scene":  # A volume is no photograph.
            settings = replace(settings, layout="auto")
        project.configure(settings, project.channels)

    def _turn(self, index: int) -> None:
        if index >= self._sides:
            self.session.complain("This volume is too large for the 3D view.")
        elif (camera := self.controller.images.any_camera) and camera.axes == 3:
            camera.turn(list(_SIDES.values())[index])
            self.controller.tick()

    def _set_brush(self, ball: bool) -> None:
        if (strokes := self.controller.overlays.get(STROKES)) is not None:
            strokes.n_edit_dimensions = 3 if ball else 2


class ZStepQuestion(Question):
    """Asks how far apart the planes of a stack are, if it does not say. Nothing waits for that."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.question, self.text = paragraph(), QLineEdit()
        self.text.returnPressed.connect(self._set)
        self.set = button("Set", "Give this stack that Z step", self._set)
        tip = "Meanwhile voxels count as cubes, or as the model's. Manage > Z step… asks again."
        self.later = button("Later", tip, self._put_off)
        self.column.addWidget(self.question)
        self.add_row(self.text, self.set, self.later, stretch=0)
        self._asked: Entry | None = None
        self._unwanted: WeakSet[Entry] = WeakSet()
        self.listen(self.session.changed, self._show_state)

    def ask(self) -> None:
        """Ask about the open image, even if it has a Z step."""
        self._asked = self.session.entry
        if self._asked and (scale := self._asked.stack.scale).aspect:
            step = (
                f"{scale.sizes['Z']:.6g} {scale.unit}" if scale.spacing else f"{scale.aspect:.6g}"
            )
            self.text.setText(step)
        self._show_state()
        self.text.setFocus()

    def _show_state(self) -> None:
        entry, in_3d = self.session.entry, self.session.project.learns_in_3d
        wanted = False
        if entry is not None and entry.stack.has_depth and not entry.missing:
            lacking = in_3d and entry.stack.scale.aspect is None and entry not in self._unwanted
            wanted = lacking or entry is self._asked
        self.want(wanted)
        sized = entry is not None and entry.stack.spacing is not None
        self.question.setText(f"How {'far' if sized else 'many pixels'} apart are the planes?")
        self.text.setPlaceholderText("such as 2 µm" if sized else "such as 3.5")

    def _set(self) -> None:
        if (entry := self.session.entry) is None:
            return
        self.session.say("")
        with self.session.reporting():
            self.session.project.rescale(entry, _with_step(entry.stack.scale, self.text.text()))
            self._put_off()

    def _put_off(self) -> None:
        self._unwanted.update(filter(None, [self.session.entry]))
        self._asked = None
        self.text.clearFocus()
        self._show_state()


def _with_step(scale: Scale, text: str) -> Scale:
    """`scale` with the Z step that a user typed: a length or, if pixels have no size, a number."""
    try:
        (step,) = parse_pixel_size(text) if scale.spacing else (float(text),)
    except (JslError, ValueError):
        step = 0
    if not 0 < step < math.inf:
        example = "a length, such as 2 µm or 50 nm" if scale.spacing else "a number, such as 3.5"
        raise JslError(f"{text.strip()!r} is no Z step. Write {example}.")
    return (
        with_aspect(scale, step / scale.spacing[1]) if scale.spacing else with_aspect(Scale(), step)
    )
