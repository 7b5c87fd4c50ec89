"""Photograph the real window for the README, and follow the tutorial "Label your own images".

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/screenshot.py [FOLDER]
"""

from skimage.draw import line
from tour import FOLDER, ROOT, Tour

from jsl_napari.ui.canvas.overlays import STROKES
from jsl_napari.ui.canvas.tools import Tool


def paint(tour: Tour, name: str, *strokes: tuple[tuple[int, int], tuple[int, int]]) -> None:
    """Draw straight strokes, each from one (row, column) to another."""
    tour.controller.tools.choose(tour.dock.session.project.classes.by_name(name))
    layer = tour.controller.overlays.get(STROKES)
    for start, end in strokes:
        with layer.block_history():
            for point in zip(*line(*start, *end), strict=True):
                layer.paint(point, layer.selected_label, refresh=False)
    layer.refresh()
    tour.settle()


def photograph(tour: Tour, name: str) -> None:
    """Save the image and the dock."""
    tour.settle()
    tour.picture().crop((345, 22, 1366, 745)).save(FOLDER / f"label-{name}.webp", quality=88)


def readme(tour: Tour) -> None:
    tour.open_sample("outdoor")
    paint(tour, "building", ((110, 205), (310, 215)), ((340, 130), (390, 320)))
    paint(tour, "water", ((275, 370), (255, 470)))
    paint(tour, "tree", ((380, 40), (375, 170)))
    paint(tour, "sky", ((60, 380), (90, 560)))
    tour.dock.why.click()
    tour.settle()
    tour.controller.clicked.emit((235, 440))
    tour.settle()
    tour.picture().convert("RGB").save(FOLDER / "window.png", optimize=True)
    tour.dock.why.click()
    tour.controller.opener.new_project()


def tutorial(tour: Tour) -> None:
    controller, names = tour.controller, tour.dock.classes.list
    controller.opener.add_images([ROOT / "sample_data" / "micrograph.png"])
    tour.settle()
    for row, name in enumerate(("stroma", "gland")):
        names.item(row).setText(name)
    paint(tour, "stroma", ((290, 160), (270, 270)), ((60, 485), (330, 480)))
    photograph(tour, "first-stroke")
    paint(tour, "gland", ((60, 30), (220, 220)), ((350, 300), (470, 340)))
    photograph(tour, "two-classes")

    controller.editor.add_class()
    names.item(2).setText("lumen")
    paint(tour, "lumen", ((310, 12), (400, 25)), ((125, 345), (180, 372)))
    controller.tools.choose(tour.dock.session.project.classes.by_name("stroma"))
    controller.tools.use(Tool.SEGMENT)
    controller.preview.point_at((440, 445))
    photograph(tour, "segment")

    controller.preview.point_at(None)
    controller.opener.save_as(tour.scratch / "colon")
    controller.exporter.label(
        tour.dock.session.project.entries, tour.scratch / "results", ["labels"]
    )
    photograph(tour, "done")


if __name__ == "__main__":
    with Tour() as opened:
        readme(opened)
        tutorial(opened)
