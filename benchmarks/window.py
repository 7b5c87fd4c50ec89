"""How fast the real window answers, and its longest stall meanwhile.

    xvfb-run -s "-screen 0 1366x768x24" python -m benchmarks.window [PART]

The parts are fresh, start, click, live, dinov2, project, measure, large, volume and blocks.

Each time runs from the gesture until the frame that shows its outcome has been drawn. A stall is
the longest gap between two turns of the event loop. Without a GPU, both include drawing on the CPU.
The CPU time is that of all threads over the same span, and is the figure to read on a busy machine.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from qtpy.QtCore import QEventLoop, Qt, QTimer

from benchmarks import large_volume
from benchmarks.data import DATA, ROOT
from benchmarks.large import prepare
from jsl_napari.files.images.opening import read_image
from jsl_napari.project.document.entries import Picture
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.session.networks import has_weights
from jsl_napari.project.storage.preferences import Preferences, write_preferences
from jsl_napari.synthetic import nuclei_volume
from jsl_napari.ui.canvas.overlays import STROKES
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.contributions.launch import new_window, open_in

Try = tuple[float, float, float]
"""The seconds that it took, the seconds of CPU time, and the longest stall."""
Row = tuple[str, list[Try]]

_START = """
import napari, os
from qtpy.QtTest import QTest
if {ours}:
    from jsl_napari.ui.contributions.launch import new_window, open_in
    session = open_in(new_window(), []).session
    while session.result is None:
        QTest.qWait(5)
else:
    viewer = napari.Viewer()
QTest.qWait(5)
os._exit(0)
"""

_FRESH = """
import os, time
from numba.core import event
from qtpy.QtTest import QTest
from jsl_napari.ui.canvas.overlays import LABELS
from jsl_napari.ui.contributions.launch import new_window, open_in

class Compiling(event.Listener):
    depth = wall = cpu = 0
    def on_start(self, _):
        self.depth += 1
        if self.depth == 1:
            self.began = time.perf_counter(), time.thread_time()
    def on_end(self, _):
        self.depth -= 1
        if self.depth == 0:
            self.wall += time.perf_counter() - self.began[0]
            self.cpu += time.thread_time() - self.began[1]

event.register("numba:compile", compiling := Compiling())
controller = open_in(new_window(), []).controller
began = time.perf_counter(), time.process_time()
drawn = lambda: (ids := controller.overlays.values(LABELS)) is not None and ids.max() > 0
for done in (drawn, lambda: controller.session.result is not None):
    stall = 0
    while not done():
        beat = time.perf_counter()
        QTest.qWait(4)
        stall = max(stall, time.perf_counter() - beat)
    print(time.perf_counter() - began[0], time.process_time() - began[1], stall)
    print(compiling.wall, compiling.cpu, "nan", flush=True)
os._exit(0)
"""


class Window:
    """The dock in a viewer, and a stopwatch."""

    def __init__(self, *paths: Path, model: str | None = None) -> None:
        self.viewer = new_window()
        self.dock = open_in(self.viewer, paths, model)
        self.controller, self.session = self.dock.controller, self.dock.session
        self.canvas = self.viewer.window._qt_viewer.canvas.native
        self._relabelled = False
        self.session.labels.relabelled.connect(lambda: setattr(self, "_relabelled", True))
        self.dock.training.live.setChecked(False)
        self.session.project.learn_in_pauses(False)
        self.opening = self.timed(bool, lambda: self.session.picture is not None)

    def timed(self, gesture: Callable[[], object], done: Callable[[], bool] | None = None) -> Try:
        """The times until `done` holds and is drawn, and the longest stall until all is idle."""
        beats, cpu, loop, timer = [time.perf_counter()], time.process_time(), QEventLoop(), QTimer()
        frames = list[tuple[float, float]]()
        done = done or (lambda: self.dock.idle)

        def drawn() -> None:
            if done():
                frames.append((time.perf_counter() - beats[0], time.process_time() - cpu))

        def beat() -> None:
            beats.append(time.perf_counter())
            if frames and self.dock.idle:
                loop.quit()
            elif not frames and done():
                self.canvas.update()

        self.canvas.frameSwapped.connect(drawn)
        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.timeout.connect(beat)
        timer.start(4)
        gesture()
        self.controller.tick()
        loop.exec()
        timer.stop()
        self.canvas.frameSwapped.disconnect(drawn)
        return *frames[0], float(np.diff(beats).max())

    def rest(self) -> None:
        """Let napari finish redrawing its layer list, as it would before a user's next click."""
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()

    def clicks(self, count: int, final: bool = False) -> list[Try]:
        """Click at random, each time with a class that the pixel does not have.

        The time is until the pixels that it relabels are drawn, or else its `final` result.
        """
        session, random, tries = self.session, np.random.default_rng(0), []
        self.timed(lambda: self.controller.tools.use(Tool.POINT))
        for _ in range(count):
            labels, window = session.result.labels, session.labels.focused.chunk.window
            spot = (random.uniform(0.3, 0.7, 2) * labels.shape).astype(int).tolist()
            other = next(c for c in session.project.classes if c.id != labels[*spot])
            self.rest()
            pixel = spot[0] + window[0].start, spot[1] + window[1].start
            click = lambda: self.controller.editor.click(pixel, other.paint)  # noqa: B023, E731
            self._relabelled = False
            shown = lambda: (self._relabelled and not final) or not session.labels.outdated  # noqa: E731
            tries.append(self.timed(click, shown))
        return tries


def _micrograph(folder: Path, repeats: int, copies: int = 1) -> Window:
    """The sample, tiled, with its starter strokes in one corner."""
    image, strokes = (
        read_image(ROOT / "sample_data" / f"micrograph{s}.png") for s in ("", "_strokes")
    )
    paths = [folder / f"{copy}.tif" for copy in range(copies)]
    for path in paths:
        tifffile.imwrite(path, np.tile(image, (repeats, repeats, 1)))
    window = Window(*paths)
    for entry in window.session.project.entries:
        patch = SparsePatch((0, 0), strokes, strokes > 0)
        window.session.project.mark("", Picture(entry), lambda marks: marks.painted(patch))  # noqa: B023
    return window


def fresh(folder: Path) -> Iterator[Row]:
    """`jsl` with no kernel in numba's cache, timed from when its window is there."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    command = [sys.executable, "-c", _FRESH]
    done = subprocess.run(command, capture_output=True, check=True, text=True, env=environment)
    titles = "Fresh install: first labels", "  of which compiling"
    titles += "Fresh install: their tilings too", "  of which compiling"
    for title, (wall, cpu, stall) in zip(titles, np.loadtxt(done.stdout.splitlines()), strict=True):
        yield title, [(wall, cpu, stall)]


def start(_: Path) -> Iterator[Row]:
    for title, ours in (("napari alone: start", False), ("jsl: start, until labelled", True)):
        tries = []
        for _try in range(3):
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", _START.format(ours=ours)], capture_output=True, check=True
            )
            tries.append((time.perf_counter() - began, np.nan, np.nan))
        yield title, tries


def click(folder: Path) -> Iterator[Row]:
    window = Window(min((DATA / "stanford" / "images").iterdir()), model="outdoor")
    yield "Drawing one frame, nothing else", [window.timed(bool) for _ in range(9)]
    yield "Click, Stanford image", window.clicks(15)
    window.timed(window.controller.editor.clear)
    yield "The same, until its tilings too", window.clicks(15, final=True)
    window.viewer.close()
    window = _micrograph(folder, 2)
    yield "Train, 1024 x 1024", [window.timed(window.session.learner.retrain)]
    yield "Click, 1024 x 1024", window.clicks(9)
    for _ in range(9):
        window.timed(window.controller.editor.undo)
    yield "The same, until its tilings too", window.clicks(9, final=True)
    window.viewer.close()


def live(folder: Path) -> Iterator[Row]:
    window = _micrograph(folder, 1)
    session, project = window.session, window.session.project

    def stroke(row: int) -> Try:
        patch = SparsePatch((row, 30), 3, np.ones((3, 60), bool))
        paint = partial(window.controller.editor.paint, patch)
        return window.timed(paint, lambda: not session.stale)

    def pause(until: Callable[[], bool]) -> Try:
        return window.timed(partial(project.learn_in_pauses, True), until)

    def thorough_for(seconds: float) -> None:
        pause(lambda: session.pauses.step is not None)
        end = time.perf_counter() + seconds
        window.timed(bool, lambda: time.perf_counter() > end)

    window.timed(window.dock.training.live.click)
    yield "Live stroke, until retrained, 512 x 512", [stroke(row) for row in (40, 60, 80)]
    yield "The same, amid thorough training", [thorough_for(5) or stroke(r) for r in (50, 70, 90)]
    yield "Pause, until thorough", [pause(lambda: project.models.is_thorough and not session.stale)]
    yield "Live stroke on the thorough model", [stroke(row) for row in (45, 65, 85)]
    window.viewer.close()


def dinov2(folder: Path) -> Iterator[Row]:
    window = _micrograph(folder, 1)
    session, project = window.session, window.session.project
    window.timed(window.dock.training.live.click)
    turn_on = partial(project.configure, replace(project.settings, features="dinov2"), ())
    shown = lambda: project.models.has_dinov2 and not (session.stale or session.labels.provisional)  # noqa: E731
    if has_weights("DINOv2"):
        yield "DINOv2: load and train, until its labels", [window.timed(turn_on, shown)]
    window.viewer.close()


def project(folder: Path) -> Iterator[Row]:
    window = _micrograph(folder, 1, copies=20)
    controller, session = window.controller, window.session
    yield "Train, 20 images", [window.timed(session.learner.retrain)]
    yield (
        "Save as, 20 images",
        [window.timed(partial(controller.opener.save_as, folder / "project"))],
    )
    saved = lambda: not session.library.busy  # noqa: E731
    yield (
        "Click, until saved",
        [window.timed(partial(controller.editor.click, (i, 9), 1), saved) for i in range(5)],
    )
    window.timed(controller.opener.new_project)
    reopen = partial(controller.opener.open_project, folder / "project")
    yield "Open it, until labelled", [window.timed(reopen, lambda: session.result is not None)]
    entries = session.project.entries
    yield (
        "Next image, until labelled",
        [window.timed(partial(controller.images.choose, Picture(e))) for e in entries[1:6]],
    )
    yield "Next place", [window.timed(session.next_place)]
    yield (
        "Label all",
        [window.timed(partial(controller.exporter.label, entries, folder / "out", ["labels"]))],
    )
    window.viewer.close()


def measure(folder: Path) -> Iterator[Row]:
    """The Measure dock, on a grid of 100 x 100 discs of random sizes."""
    random, along = np.random.default_rng(0), np.arange(1200) % 12 - 5.5
    inside = np.hypot(along[:, None], along) < np.kron(
        random.uniform(2.5, 4.5, (100, 100)), np.ones((12, 12))
    )
    image = random.integers(0, 30, inside.shape, np.uint8) + np.uint8(150) * inside
    for name in "ab":
        tifffile.imwrite(folder / f"{name}.tif", image)
    window = Window(folder / "a.tif", folder / "b.tif")
    controller, results, entries = (
        window.controller,
        window.dock.results,
        window.session.project.entries,
    )
    controller.editor.paint(SparsePatch((0, 0), inside[:48, :96] + 1, np.ones((48, 96), bool)))
    window.timed(window.session.learner.retrain)

    def timed(*gestures: Callable[[], object]) -> list[Try]:
        return [window.rest() or window.timed(gesture) for gesture in gestures]

    opening = timed(results.measure.click)
    dock, tab = results.dock, results.dock.objects
    name, sort = f"{len(tab.table.rows):,} objects:", tab.table.horizontalHeader().sectionClicked
    yield f"{name} open Measure", opening
    yield f"{name} sort", timed(*(partial(sort.emit, column) for column in (1, 4, 2, 2)))
    rows = (partial(tab.table.selectRow, row) for row in (5, 500, 5000, 9000))
    yield f"{name} choose a row", timed(*rows)
    spots = (partial(controller.clicked.emit, (at, at)) for at in (6, 606, 1194))
    yield f"{name} click an object", timed(*spots)
    yield f"{name} copy", timed(dock.copy.click)
    tab.low.setText("25")
    yield f"{name} pick a range", timed(partial(tab.low.textEdited.emit, "25"))
    yield f"{name} make it a rule", timed(tab.keep.click)
    yield f"{name} correct one", window.clicks(3)
    write = partial(controller.exporter.label, entries, folder / "out", ["table", "summary"])
    yield f"{name} label two images", timed(write)
    window.viewer.close()


def large(folder: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        model, image = pool.submit(prepare, "nuclei", 16_384, folder).result()
    window = Window(image)
    controller, camera = window.controller, window.viewer.scene.camera
    yield "16384 x 16384: open", [window.opening]
    yield "16384 x 16384: zoom in", [window.timed(lambda: setattr(camera, "zoom", 1))]
    labelled = lambda: window.session.result is not None  # noqa: E731
    yield (
        "16384 x 16384: first labels",
        [window.timed(partial(controller.opener.load_model, model), labelled)],
    )
    yield "16384 x 16384: click", window.clicks(3)
    yield (
        "16384 x 16384: pan to new tiles",
        [window.timed(lambda: setattr(camera, "center", (3000, 3000)))],
    )
    window.viewer.close()


def volume(folder: Path) -> Iterator[Row]:
    image, truth, _ = nuclei_volume(0, (64, 256, 256))
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(folder / "v.tif", image, imagej=True, resolution=(1, 1), metadata=metadata)
    window, strokes = Window(folder / "v.tif"), np.zeros_like(truth)
    session, labels, dims = window.session, window.session.labels, window.viewer.dims
    strokes[16::16, 20::40] = truth[16::16, 20::40]
    window.controller.editor.paint(SparsePatch((0, 0, 0), strokes, strokes > 0))

    def learned() -> bool:
        """Whether the plane in view has the labels of a model that knows every stroke."""
        shown = labels.previewed or labels.focused
        latest = shown is not None and shown.task.model is session.project.model
        return latest and not session.learner.behind

    def stroke(at: int, until: Callable[[], bool]) -> Try:
        """Paint a line in the plane in view, as napari's brush would, with its true classes."""
        layer, line = window.controller.overlays.get(STROKES), [*session.view.box]
        line[max({0, 1} - {session.axis})] = slice(at, at + 1)
        line[2] = slice(100, 140)
        where = tuple(np.mgrid[*line].reshape(3, -1))
        window.rest()
        return window.timed(lambda: layer.data_setitem(where, truth[where]), until)

    def scroll() -> Try:
        window.rest()
        return window.timed(partial(dims.set_current_step, 0, dims.current_step[0] + 1))

    name = "64 x 256 x 256:"
    yield f"{name} train, until its plane", [window.timed(session.learner.retrain, learned)]
    window.timed(window.dock.training.live.click)
    yield f"{name} stroke, until its plane", [stroke(at, learned) for at in range(30, 230, 40)]
    yield (
        f"{name} stroke, until the whole",
        [stroke(at, lambda: not session.stale) for at in (9, 49)],
    )
    yield f"{name} scroll", [scroll() for _ in range(9)]
    yield f"{name} turn", [window.timed(partial(window.dock.volume.side.activated.emit, 1))]
    yield f"{name} stroke from the front", [stroke(at, learned) for at in (10, 26, 42)]
    window.viewer.close()


def blocks(folder: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(large_volume.prepare, [512, 1024, 1024], folder).result()
    window, name = Window(folder / "large.tif"), "512 x 1024 x 1024:"
    controller, labels, dims = window.controller, window.session.labels, window.viewer.dims
    yield f"{name} open", [window.opening]
    yield f"{name} turn", [window.timed(partial(controller.camera.turn, axis)) for axis in (1, 0)]
    window.timed(partial(controller.camera.close_in_on, (256, 300, 300)))
    load = partial(controller.opener.load_model, folder / "model.jsl")
    shown = lambda: bool(labels.previewed or labels.focused)  # noqa: E731
    yield f"{name} first labels", [window.timed(load, shown)]
    steps = (partial(dims.set_current_step, 0, z) for z in range(257, 269))
    yield (
        f"{name} scroll",
        [window.timed(step, lambda: not controller.drawing.busy) for step in steps],
    )
    window.viewer.close()


def main() -> None:
    every = fresh, start, click, live, dinov2, project, measure, large, volume, blocks
    parts = {part.__name__: part for part in every}
    if len(sys.argv) == 1:  # Each part has a process of its own, so that its memory is its own.
        print(
            f"{'':42}{'median ms':>10}{'CPU ms':>8}{'longest stall ms':>18}{'peak GB':>9}",
            flush=True,
        )
        for name in parts:
            subprocess.run([sys.executable, "-m", "benchmarks.window", name], check=True)
        return
    with TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        write_preferences(Preferences(dinov2=False))
        for title, tries in parts[sys.argv[1]](Path(folder)):
            times, cpu, stalls = 1e3 * np.transpose(tries)
            who = (
                resource.RUSAGE_CHILDREN
                if sys.argv[1] in ("fresh", "start")
                else resource.RUSAGE_SELF
            )
            peak = resource.getrusage(who).ru_maxrss / 2**20
            print(
                f"{title:42}{median(times):10.0f}{median(cpu):8.0f}{max(stalls):18.0f}{peak:9.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
