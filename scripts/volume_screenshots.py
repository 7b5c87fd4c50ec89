"""Follow the tutorial "Label a volume" in the real window, and photograph each step.

xvfb-run -s "-screen 0 1366x768x24" .venv-pyqt5/bin/python scripts/volume_screenshots.py [FOLDER]
"""

from tour import Tour

PLANE, ROW = 16, 116
"""The plane that is painted from above, and the one that is painted from the front."""


def tutorial(tour: Tour) -> None:
    dock, controller = tour.dock, tour.controller
    tour.open_sample("nuclei")
    tour.viewer.dims.set_current_step(0, PLANE)
    tour.settle()
    nuclei = ((45, 115), (70, 145)), ((110, 140), (85, 170)), ((15, 65), (50, 92))
    between = ((60, 50), (85, 112)), ((85, 112), (150, 104)), ((132, 150), (142, 200))
    for name, strokes in (("nucleus", nuclei), ("background", between)):
        tour.paint(name, *(((PLANE, *start), (PLANE, *end)) for start, end in strokes))
    tour.photograph("volume-above")

    tour.choose(dock.volume.side, "From the front")
    tour.viewer.dims.set_current_step(1, ROW)
    tour.settle()
    tour.paint("background", ((7, ROW, 40), (7, ROW, 200)), ((25, ROW, 50), (25, ROW, 200)))
    tour.paint("nucleus", ((13, ROW, 88), (20, ROW, 70)), ((13, ROW, 150), (19, ROW, 160)))
    tour.photograph("volume-front")

    dock.why.click()
    tour.click((PLANE, ROW, 80))
    dock.inspector.open(dock.inspector.bag)
    tour.photograph("volume-inspect")
    dock.why.click()
    for layer in [own for own in tour.viewer.layers if own.ndim > 3]:  # Those with a slider.
        tour.viewer.layers.remove(layer)

    tour.choose(dock.results.view, "Show objects")
    tour.choose(dock.volume.side, "3D view")
    tour.photograph("volume-3d")

    tour.choose(dock.volume.side, "From above")
    dock.session.edit(lambda result: [result.merge((PLANE, 21, 62), (PLANE, 41, 92))])
    dock.results.measure.click()
    tour.photograph("volume-measure")
    controller.exporter.label(dock.session.project.entries, tour.scratch / "results", ["table"])


if __name__ == "__main__":
    with Tour() as opened:
        tutorial(opened)
