"""Follow the tutorial "See how the model decides" in the real window, and photograph each step.

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/inspector_screenshots.py
"""

from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import ndimage
from tour import FOLDER, Tour

LAKE = 260, 420
WRONG = (52, 272), (78, 279)
"""The ends of a stroke along a dim nucleus."""


def deepest(mask: np.ndarray) -> tuple[int, ...]:
    """The pixel of a mask that is farthest from its outline."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    return tuple(map(int, np.unravel_index(depth.argmax(), mask.shape)))


class InspectorTour(Tour):
    @property
    def inspector(self) -> Any:
        return self.dock.inspector

    def hover(self, pixel: tuple[int, int]) -> None:
        self.controller.preview.point_at(pixel)
        self.controller.hovered.emit(pixel)

    def click_card(self, gallery: Any, row: int) -> None:
        self.settle()
        place = gallery.list.visualRect(gallery.list.model().index(row)).center()
        QTest.mouseClick(gallery.list.viewport(), Qt.MouseButton.LeftButton, pos=place)

    def photograph(
        self, name: str, whole: bool = False, top: bool = True, wait: bool = True
    ) -> None:
        """Save the window, or the inspector with or without the image on `top`."""
        if wait:
            self.settle()
        picture = self.picture()
        place = self.inspector.parent().geometry()
        if not whole:
            start = self.dock.parent().y() if top else place.top() - 3
            picture = picture.crop((place.left(), start, place.right() + 1, place.bottom() + 3))
        picture.save(FOLDER / f"inspect-{name}.webp", quality=90)


def cells(tour: InspectorTour) -> None:
    session = tour.dock.session
    tour.open_sample("cells")
    nuclei = session.result.labels == session.project.classes.by_name("nucleus").id
    tour.paint("background", WRONG)
    lost = nuclei & (session.result.labels == session.project.classes.by_name("background").id)
    lost[: WRONG[1][0] + 20] = False
    tour.dock.why.click()
    inspector, why = tour.inspector, tour.inspector.why
    tour.click(deepest(lost))
    tour.photograph("why", whole=True)
    inspector.open(inspector.strokes)
    tour.click_card(inspector.strokes.gallery, 0)
    tour.photograph("strokes", top=False)
    inspector.strokes.buttons.remove.click()
    inspector.open(why)
    tour.settle()
    why.questions["Why one object?"].click()
    objects = session.result.objects
    tour.click(deepest(objects == 1 + np.bincount(objects.ravel())[1:].argmax()))
    tour.photograph("object", top=False)
    inspector.open(inspector.tilings)
    tour.click_card(inspector.tilings.strip, 4)
    tour.photograph("tilings", whole=True)


def outdoor(tour: InspectorTour) -> None:
    inspector = tour.inspector
    tour.open_sample("outdoor")
    inspector.open(inspector.bag)
    tour.settle()
    tour.hover(LAKE)
    preview, areas = tour.controller.preview, tour.dock.session.result.bag.areas
    preview.turn(int(np.argmin(areas[preview.segments])))
    tour.click(LAKE)
    tour.hover(None)
    inspector.bag.whole.click()
    tour.photograph("segments")
    inspector.open(inspector.graph)
    inspector.graph.relations["Tiling"].click()
    tour.photograph("graph")


def desk(tour: InspectorTour) -> None:
    inspector, rounds = tour.inspector, tour.inspector.rounds
    tour.open_sample("desk")
    for role in [*tour.controller.stages.wanted]:  # Their sliders would take room from the image.
        tour.controller.stages.keep(role, False)
    inspector.open(inspector.why)
    inspector.why.questions["In numbers"].click()
    mouse = np.argwhere(tour.dock.session.result.labels == 4).mean(0).round().astype(int)
    tour.click(tuple(mouse.tolist()))
    tour.photograph("numbers")
    inspector.open(rounds)
    tour.choose(rounds.overlay, "Overlay b")
    tour.photograph("rounds")
    tour.choose(rounds.pages, "Kernels")
    tour.photograph("kernels", top=False)


def micrograph(tour: InspectorTour) -> None:
    inspector = tour.inspector
    inspector.open(inspector.training)
    tour.viewer.open_sample("jsl-napari", "micrograph")
    while not inspector.training.maps.page.figures:
        QTest.qWait(10)
    while (checkpoint := tour.dock.session.checkpoint) and len(checkpoint.report.loss) < 8:
        QTest.qWait(10)
    QTest.qWait(60)
    tour.photograph("training", top=False, wait=False)
    tour.photograph("report", top=False)


if __name__ == "__main__":
    with InspectorTour() as tour:
        for part in (cells, outdoor, desk, micrograph):
            part(tour)
