"""The offer to download DINOv2, which stands in the dock until the user answers it."""

from jsl_napari.ui.canvas.controller import Controller
from jsl_napari.ui.controls import button, paragraph
from jsl_napari.ui.docks.notices import Question

_TEXT = "DINOv2, a pretrained network of 88 MB, labels most images better."
_LATER = "You can change this under Model > Use DINOv2 in new projects."


class Dinov2Offer(Question):
    """One sentence and two buttons. It is hidden unless a new project could use DINOv2."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        choice = self.session.dinov2
        tip = f"Download it from Hugging Face (Apache-2.0), for this project and new ones. {_LATER}"
        self.accept = button("Download", tip, self._accept)
        tip = f"Keep to the built-in features, and do not ask again. {_LATER}"
        self.decline = button("No thanks", tip, lambda: choice.answer(False))
        self.column.addWidget(paragraph(_TEXT))
        self.add_row(self.accept, self.decline, equal=True)
        self.listen(choice.changed, lambda: self.want(choice.offered))

    def _accept(self) -> None:
        self.session.dinov2.answer(True)
        self.session.learner.go_on()
