"""Photograph the real window for the README, and follow the tutorial "Label your own images".

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/screenshot.py [FOLDER]
"""

from tour import FOLDER, ROOT, Tour

from jsl_napari.backend.core.box import Box
from jsl_napari.ui.canvas.tools import Tool


def readme(tour: Tour) -> None:
    tour.open_sample("cells")
    tour.dock.why.click()
    tour.settle()
    tour.controller.camera.show(Box.between((0, 0), (273, 512)))
    tour.click((37, 58))
    tour.picture().convert("RGB").save(FOLDER / "window.png", optimize=True)
    tour.dock.why.click()
    tour.controller.opener.new_project()


def tutorial(tour: Tour) -> None:
    controller, names = tour.controller, tour.dock.classes.list
    controller.opener.add_images([ROOT / "sample_data" / "micrograph.png"])
    tour.settle()
    for row, name in enumerate(("stroma", "gland")):
        names.item(row).setText(name)
    tour.paint("stroma", ((290, 160), (270, 270)), ((60, 485), (330, 480)))
    tour.photograph("label-first-stroke")
    tour.paint("gland", ((60, 30), (220, 220)), ((350, 300), (470, 340)))
    tour.photograph("label-two-classes")

    controller.editor.add_class()
    names.item(2).setText("lumen")
    tour.paint("lumen", ((310, 12), (400, 25)), ((125, 345), (180, 372)))
    controller.tools.choose(tour.dock.session.project.classes.by_name("stroma"))
    controller.tools.use(Tool.SEGMENT)
    controller.outlining.click((440, 445), inside=True)
    tour.photograph("label-segment")

    controller.tools.use(Tool.BRUSH)
    controller.opener.save_as(tour.scratch / "colon")
    controller.exporter.label(
        tour.dock.session.project.entries, tour.scratch / "results", ["labels"]
    )
    tour.photograph("label-done")


if __name__ == "__main__":
    with Tour() as opened:
        readme(opened)
        tutorial(opened)
