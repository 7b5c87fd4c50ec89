"""Follow the tutorial "See how the model decides" in the real window, and photograph each step.

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/inspector_screenshots.py
"""

from typing import Any

import numpy as np
from qtpy.QtTest import QTest
from tour import FOLDER, Tour

LAKE = 260, 420


class InspectorTour(Tour):
    @property
    def inspector(self) -> Any:
        return self.dock.inspector

    def hover(self, pixel: tuple[int, int]) -> None:
        self.controller.preview.point_at(pixel)
        self.controller.hovered.emit(pixel)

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


def outdoor(tour: InspectorTour) -> None:
    inspector = tour.inspector
    tour.open_sample("outdoor")
    inspector.open(inspector.bag)
    tour.settle()
    tour.hover(LAKE)
    preview, areas = tour.controller.preview, tour.dock.session.result.bag.areas
    preview.turn(int(np.argmin(areas[preview.segments])))
    tour.click(LAKE)
    tour.photograph("segments")
    tour.hover(None)
    inspector.open(inspector.graph)
    inspector.graph.relations["Tiling"].click()
    tour.photograph("graph")
    inspector.open(inspector.tilings)
    inspector.tilings.compare.click()
    best, *others = tour.dock.session.result.tilings[:6]
    inspector.selection.tiling = 1 + int(
        np.argmax([(t.labels != best.labels).sum() for t in others])
    )
    tour.photograph("tilings")


def desk(tour: InspectorTour) -> None:
    inspector, rounds = tour.inspector, tour.inspector.rounds
    tour.open_sample("desk")
    inspector.open(inspector.why)
    mouse = np.argwhere(tour.dock.session.result.labels == 4).mean(0).round().astype(int)
    tour.click(tuple(mouse.tolist()))
    tour.photograph("why", whole=True)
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
        tour.dock.why.click()
        for part in (desk, outdoor, micrograph):
            part(tour)
