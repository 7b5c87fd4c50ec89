"""What each stage costs, and how time and memory grow with ten times the work."""

import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import jsl_napari as jsl
from benchmarks import data
from benchmarks.formats import CELL, discs
from benchmarks.records import record
from benchmarks.timing import seconds
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.jsl.map_inference import find_tilings, solve
from jsl_napari.backend.training.train import training
from jsl_napari.synthetic import nuclei_volume


def by_stage(work: Work[Any]) -> dict[str, int]:
    """The milliseconds that follow the snapshots of each stage."""
    marks = [("Starting", time.perf_counter())]

    def mark(snapshot: Snapshot) -> None:
        marks.append((snapshot.stage, time.perf_counter()))

    finish(work, mark)
    spent = Counter[str]()
    for (stage, start), end in zip(
        marks, [*(t for _, t in marks[1:]), time.perf_counter()], strict=True
    ):
        spent[stage] += round(1000 * (end - start))
    return {stage: ms for stage, ms in spent.items() if ms}


def click_ms(model: jsl.Model, image: Array) -> int:
    """The median time to obey a click against the current label, at five places."""
    result, calls = model.predict(image), []
    for share in np.linspace(0.2, 0.8, 5):
        clicks, spot = np.zeros_like(result.labels), tuple(int(share * n) for n in image.shape[:2])
        clicks[spot] = next(c for c in model.class_ids if c != result.labels[spot])
        calls.append(partial(model.predict, result, clicks))
    return round(1000 * median(seconds(calls)))


def stages() -> None:
    """Each task's training and labelling, a click, and the tilings of 200 segments."""
    for name in data.STROKES_TASKS:
        given, image = data.task(name, "train", "scribbles"), data.task(name, "test").images[0]
        model = given.train()
        click = click_ms(model, image)
        record("stages", task=name, **by_stage(training(given.images, given.labels)))
        record("stages", task=name, click=click, **by_stage(model.parameters.predicting(image)))
    model, images = jsl.load("outdoor"), data.task("scenes", "test").images[:9]
    joint = model.parameters.joint
    zones = [model.predict(i).solved.interpretation.solutions[0].tiled.problem for i in images]
    took = seconds(
        lambda z=zone: solve(find_tilings(z, joint.search), joint.weights) for zone in zones
    )
    record("stages", tilings_ms=round(1000 * median(took), 1), click=click_ms(model, images[0]))


def growth(what: str, call: Callable[[int], Callable[[], object]]) -> None:
    """Compare `call(10)` with `call(1)`. Memory is the peak of what NumPy and Python allocate."""
    times, peaks = [], []
    for run in (call(1), call(10)):
        tracemalloc.start()
        run()
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
        times.append(min(seconds([run] * 2)))
    ratios = {"time": round(times[1] / times[0], 1), "memory": round(peaks[1] / peaks[0], 1)}
    record("growth", of=what, seconds=np.round(times, 2), mib=np.round(peaks), **ratios)


def outputs() -> None:
    """Each output of objects, for 1,600 discs and for ten times as many, once they are labelled."""
    image, inside = discs(CELL * 40)
    model = jsl.train([image[:128, :128]], [inside[:128, :128] + 1], layout="field")
    results = {times: model.predict(np.tile(image, (times, 1, 1)), tile=640) for times in (1, 10)}

    def export(kind: str, times: int) -> None:
        with TemporaryDirectory() as folder:
            model.export(results[times], folder, [kind])

    for kind in ("table", "summary", "instances", "coco", "coco_polygons", "geojson"):
        for times in results:  # The first may label again, for a map that was not kept.
            export(kind, times)
        growth(f"objects, {kind}", partial(partial, export, kind))


def planes_and_channels() -> None:
    """Training and labelling on synthetic nuclei: 12 or 120 planes, and 5 or 50 channels.

    Three channels would be read as colour, and filtered as one.
    """
    volume, classes, _ = nuclei_volume(0, (120, 192, 192))
    strokes = classes * (np.arange(192)[:, None] % 24 == 9)
    strokes[np.arange(120) % 4 != 2] = strokes[12:] = 0
    noise = np.random.default_rng(0).normal(0, volume.std() / 2, (256, 256, 50))
    channels = (np.tile(volume[6], (2, 2))[:256, :256, None] + noise).astype(np.float32)
    given = {
        "planes": lambda times: (
            jsl.Stack.of(volume[: 12 * times], "ZYX").with_spacing((2, 1, 1)),
            strokes[: 12 * times],
        ),
        "channels": lambda times: (
            jsl.Stack.of(channels[..., : 5 * times], "YXC"),
            np.tile(strokes[6], (2, 2))[:256, :256],
        ),
    }

    def learning(what: str, times: int) -> Callable[[], jsl.Model]:
        image, labels = given[what](times)
        return partial(jsl.train, [image], [labels])

    def labelling(what: str, times: int) -> Callable[[], object]:
        model, image = learning(what, times)(), given[what](times)[0]
        return lambda: model.predict(image).instances

    for what in given:
        growth(f"{what}, labelling", partial(labelling, what))
        growth(f"{what}, training", partial(learning, what))


def main() -> None:
    stages()
    outputs()
    planes_and_channels()
    alloy, nuclei = data.task("alloy", "train", "scribbles"), data.task("nuclei", "train")
    model, cells, dense = alloy.train(), nuclei.train(), data.task("alloy", "train")

    def pixels(times: int) -> Callable[[], object]:
        image = np.pad(alloy.images[0], (0, round(512 * times**0.5) - 512), mode="symmetric")
        return lambda: model.predict(image).instances

    def tiled_pixels(times: int) -> Callable[[], object]:
        image = np.pad(alloy.images[0], (0, round(1024 * times**0.5) - 512), mode="symmetric")
        return lambda: model.predict(image).labels

    def strokes(times: int) -> Callable[[], object]:
        rows = np.arange(512)[:, None] % (200 // times) == 9
        return partial(jsl.train, dense.images, [labels * rows for labels in dense.labels])

    def objects(times: int) -> Callable[[], object]:
        crowd = np.tile(nuclei.images[0][:256, :256], (2, 5))
        image = np.full_like(crowd, np.median(crowd))
        image[:, : 128 * times] = crowd[:, : 128 * times]
        return lambda: cells.predict(image).instances

    scenes = data.tuning(data.stanford())[0]
    growth("pixels", pixels)
    growth("pixels, in tiles", tiled_pixels)
    growth("images", lambda times: scenes[: 8 * times].train)
    growth("strokes", strokes)
    growth("objects", objects)


if __name__ == "__main__":
    main()
