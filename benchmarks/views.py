"""How long each of the inspector's views takes to show, and how long it stalls the window.

    xvfb-run -s "-screen 0 1366x768x24" python -m benchmarks.views [photograph|cells|12mp ...]

A stall is the longest gap between the beats of a 2 ms timer on the GUI thread, so it includes
napari's drawing. "First" is a view's first use, in which napari adds its layers; "next" is the
median of five further selections. Scrubbing moves the slider every 30 ms, there and back.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from rich.console import Console
from rich.table import Table

import jsl_napari as jsl
from benchmarks.data import ROOT
from benchmarks.records import record
from jsl_napari.ui.launch import open_in
from jsl_napari.ui.main_dock import MainDock


def cells(side: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Bright discs on a noisy ground, one to each 1,000 pixels, and their labels."""
    rng, mask = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    for centre in rng.integers(side, size=(side * side // 1000, 2)).tolist():
        cv2.circle(mask, centre, int(rng.integers(5, 10)), (1,), -1)
    image = 30 + cv2.GaussianBlur(100.0 * mask, (0, 0), 1) + rng.normal(0, 12, mask.shape)
    return image.clip(0, 255).astype(np.uint8), mask + 1


def prepare(case: str, folder: Path) -> tuple[Path, str]:
    """An image file, and a model for it."""
    path, photograph = folder / "image.tif", cv2.imread(str(ROOT / "sample_data" / "outdoor.jpg"))
    if case != "cells":
        cv2.imwrite(
            str(path), cv2.resize(photograph, (4240, 2830)) if case == "12mp" else photograph
        )
        return path, "outdoor"
    cv2.imwrite(str(path), cells(2000, 0)[0])
    jsl.train(*zip(cells(256, 1), cells(256, 2), strict=True)).save(folder / "cells.jsl")
    return path, str(folder / "cells.jsl")


def watched(dock: MainDock, *steps: Callable[[], object]) -> tuple[float, float]:
    """Take a step every 30 ms. Returns the ms until all is drawn, and the longest stall."""
    loop, timer, waiting = QEventLoop(), QTimer(), list(steps)
    beats, settled = [time.perf_counter()], []

    def beat() -> None:
        beats.append(time.perf_counter())
        if waiting and beats[-1] - beats[0] > 0.03 * (len(steps) - len(waiting)):
            waiting.pop(0)()
        elif waiting or not dock.idle:
            settled.clear()
        else:
            settled.append(beats[-1])
            if len(settled) > 25:  # Long enough for what is queued to be painted.
                loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(beat)
    timer.start(2)
    loop.exec()
    timer.stop()
    return 1000 * (settled[1] - beats[0]), 1000 * float(np.diff(beats).max())


def measure(dock: MainDock) -> Iterator[tuple[str, tuple[float, ...]]]:
    """For each view: time and stall at first, and then at the next selections."""
    yield "Opening the dock", watched(dock, dock.why.click)
    inspector, rng = dock.inspector, np.random.default_rng(0)
    selection, rounds, result = inspector.selection, inspector.rounds, dock.session.result

    def pixel() -> tuple[int, ...]:
        return tuple(rng.integers(result.labels.shape).tolist())

    def click() -> None:
        dock.bench.clicked.emit(pixel())

    def any_of(field: str, count: int) -> Callable[[], None]:
        return lambda: setattr(selection, field, (getattr(selection, field) + count // 3) % count)

    def view(name: str, first: Callable[[], object], further: Callable[[], object]) -> tuple:
        opened = watched(dock, first)
        return name, (*opened, *np.median([watched(dock, further) for _ in range(5)], 0))

    def choose(box: object, text: str) -> Callable[[], None]:
        return lambda: (box.setCurrentText(text), box.activated.emit(box.currentIndex()))

    def scrub(name: str) -> tuple:
        count = len(result.beliefs)
        moves = [*range(count), *range(count)[::-1]] * 2
        steps = [lambda t=t: rounds.stepper.slider.setValue(t) for t in moves]
        return name, (np.nan, np.nan, np.nan, watched(dock, *steps)[1])

    yield view("Why?", click, click)
    yield view(
        "Segments", lambda: inspector.open(inspector.bag), any_of("segment", len(result.bag))
    )
    yield view("Graph", lambda: inspector.open(inspector.graph), click)
    tiling, round_ = any_of("tiling", len(result.tilings)), any_of("round", len(result.beliefs))
    yield view("Tilings", lambda: inspector.open(inspector.tilings), tiling)
    yield view("Difference", inspector.tilings.compare.click, tiling)
    yield view("Sample", inspector.tilings.sample.click, inspector.tilings.sample.click)
    yield "Training", watched(dock, lambda: inspector.open(inspector.training))
    yield view("Rounds", lambda: inspector.open(rounds), round_)
    yield scrub("Scrubbing")
    for page in ("Learner", "Fragments", "Kernels"):
        yield view(page, choose(rounds.pages, page), round_)
    watched(dock, choose(rounds.pages, "Maps"))
    yield view("Overlay b", choose(rounds.overlay, "Overlay b"), round_)
    yield scrub("Scrubbing with it")


def main() -> None:
    for case in sys.argv[1:] or ("photograph", "cells", "12mp"):
        with tempfile.TemporaryDirectory() as folder:
            image, model = prepare(case, Path(folder))
            viewer = napari.Viewer()
            viewer.window.set_geometry(0, 0, 1366, 768)
            dock = open_in(viewer, [image], model)
            while dock.session.result is None:
                watched(dock)
            result = dock.session.result
            title = f"{case}: {result.labels.shape}, {len(result.bag):,} segments (ms)"
            table = Table("View", "First", "stall", "Next", "stall", title=title)
            figures = dict(measure(dock))
            for name, values in figures.items():
                table.add_row(name, *("" if np.isnan(v) else f"{v:.0f}" for v in values))
            record("views", case=case, segments=len(result.bag), ms=figures)
            Console().print(table)
            viewer.close()


if __name__ == "__main__":
    main()
