"""How long each of the inspector's views takes to show, and how long it stalls the window.

    xvfb-run -s "-screen 0 1366x768x24" python -m benchmarks.views [photograph|cells|12mp ...]

Times and stalls are as in `benchmarks.window`. "First" is a view's first use, in which napari adds
its layers; "next" is the median of five further selections. A large overlay counts as shown once
its coarse version is. Scrubbing moves the slider every 30 ms, there and back, twice.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QComboBox

import jsl_napari as jsl
from benchmarks.data import ROOT
from benchmarks.window import Window

Step = Callable[[], object]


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


def measure(window: Window) -> Iterator[tuple[str, tuple[float, ...]]]:
    """For each view: seconds and CPU seconds to show it, and the longest stall; first, and next."""
    yield "Opening the dock", window.timed(window.dock.why.click)
    inspector, result, rng = window.dock.inspector, window.session.result, np.random.default_rng(0)
    selection, rounds = inspector.selection, inspector.rounds

    def click() -> None:
        window.controller.clicked.emit(tuple(rng.integers(result.labels.shape).tolist()))

    def another(field: str, count: int) -> Step:
        return lambda: setattr(selection, field, (getattr(selection, field) + count // 3) % count)

    def choose(box: QComboBox, text: str) -> Step:
        return lambda: (box.setCurrentText(text), box.activated.emit(box.currentIndex()))

    def view(first: Step, further: Step) -> tuple[float, ...]:
        return (*window.timed(first), *np.median([window.timed(further) for _ in range(5)], 0))

    def scrub() -> tuple[float, ...]:
        places, timer = range(len(result.beliefs)), QTimer()
        moves = [*places, *reversed(places)] * 2
        timer.timeout.connect(lambda: moves and rounds.stepper.slider.setValue(moves.pop()))
        stall = window.timed(lambda: timer.start(30), lambda: not moves)[-1]
        timer.stop()
        return *[np.nan] * 5, stall

    segment, tiling = another("segment", len(result.bag)), another("tiling", len(result.tilings))
    round_ = another("round", len(result.beliefs))
    yield "Why?", view(click, click)
    for question in ("Why one object?", "In numbers"):
        yield question, view(inspector.why.questions[question].click, click)
    yield "Segments", view(partial(inspector.open, inspector.bag), segment)
    yield "Whole bag", window.timed(inspector.bag.whole.click)
    yield "Graph", view(partial(inspector.open, inspector.graph), click)
    yield "Tilings", view(partial(inspector.open, inspector.tilings), tiling)
    yield "Difference", view(inspector.tilings.compare.click, tiling)
    yield "Sample", view(inspector.tilings.sample.click, inspector.tilings.sample.click)
    yield "Training", window.timed(partial(inspector.open, inspector.training))
    yield "Rounds", view(partial(inspector.open, rounds), round_)
    yield "Scrubbing", scrub()
    for page in ("Learner", "Fragments", "Kernels"):
        yield page, view(choose(rounds.pages, page), round_)
    window.timed(choose(rounds.pages, "Maps"))
    yield "Overlay b", view(choose(rounds.overlay, "Overlay b"), round_)
    yield "Scrubbing with it", scrub()
    yield "Side by side", view(rounds.enlarge.click, round_)
    rounds.large.close()
    window.timed(window.dock.why.click)
    yield "A click, with layers", (*[np.nan] * 3, *np.median(window.clicks(5), 0))
    window.timed(window.dock.why.click)
    yield "Strokes", window.timed(partial(inspector.open, inspector.strokes))


def main() -> None:
    for case in sys.argv[1:] or ("photograph", "cells", "12mp"):
        with TemporaryDirectory() as folder:
            os.environ["XDG_DATA_HOME"] = folder
            image, model = prepare(case, Path(folder))
            window = Window(image, model=model)
            window.timed(bool, lambda session=window.session: session.result is not None)
            result = window.session.result
            print(f"\n{case}: {result.labels.shape}, {len(result.bag):,} segments")
            print(f"{'ms':20}{'first':>8}{'CPU':>8}{'stall':>8}{'next':>8}{'CPU':>8}{'stall':>8}")
            for name, seconds in measure(window):
                figures = ("" if np.isnan(value) else f"{1e3 * value:.0f}" for value in seconds)
                print(f"{name:20}" + "".join(f"{figure:>8}" for figure in figures), flush=True)
            window.viewer.close()


if __name__ == "__main__":
    main()
