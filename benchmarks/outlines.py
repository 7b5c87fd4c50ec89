"""The outliner against SAM's own, as the peer's script measures both: IoU after 1 to 3 clicks.

`first_s` is the wait from a new image to its first outline, `draft_s` that to a first draft, and
`click_s` the time of a later click. They are medians, and need an idle machine.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import jsl_napari as jsl
from benchmarks import data
from benchmarks.objects import model_for
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array

TASKS = ("voc", "nuclei", "histology", "particles")
Prepare = Callable[[Array], Callable[[list[Any], list[Any]], Array]]


def ours(model: jsl.Model | None, drafts: list[float]) -> Prepare:
    """The peer's interface. Each image's wait for a first draft is added to `drafts`."""

    def prepare(image: Array) -> Callable[[list[Any], list[Any]], Array]:
        start = time.perf_counter()
        outliner = jsl.Outliner(image, model)
        outliner.masks([(len(image) // 2, image.shape[1] // 2)], draft=True)
        drafts.append(time.perf_counter() - start)
        return lambda inside, outside: outliner.masks(inside, outside)[0]

    return prepare


def timed(prepare: Prepare, firsts: list[float], later: list[float]) -> Prepare:
    """`prepare`, which notes the time to each image's first outline, and of later clicks."""

    def noting(image: Array) -> Callable[[list[Any], list[Any]], Array]:
        opened, count = time.perf_counter(), len(firsts)
        outline = prepare(image)

        def answer(inside: list[Any], outside: list[Any]) -> Array:
            start, mask = time.perf_counter(), outline(inside, outside)
            if len(firsts) == count:
                firsts.append(time.perf_counter() - opened)
            elif len(inside + outside) > 1:
                later.append(time.perf_counter() - start)
            return mask

        return answer

    return noting


def theirs(python: str, folder: Path) -> dict[str, Any]:
    """The same figures for SAM's own, from the peer's script in its own environment."""
    command = [python, "-B", str(data.SHARED / "peers" / "outlines.py"), "sam", str(folder)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    found = json.loads(output.splitlines()[-1])
    first = round(found["image_s"] + found["click_s"], 3)
    return {"iou": found["iou"], "first_s": first, "click_s": found["click_s"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--peer", metavar="PYTHON", help="One that has torch and transformers.")
    parser.add_argument("--proposals", default="sam")
    arguments, peer = parser.parse_args(), data.peer_module("outlines")
    for name in arguments.tasks:
        folder = data.DATA / name if name == "voc" else data.DATA / "strokes" / name
        times: dict[str, list[float]] = {"first_s": [], "draft_s": [], "click_s": []}
        options = {"proposals": arguments.proposals}
        model = None if name == "voc" else model_for(name, "examples", **options)
        prepare = ours(model, times["draft_s"])
        iou = peer.measure(timed(prepare, times["first_s"], times["click_s"]), folder)["iou"]
        medians = {key: round(median(own), 3) for key, own in times.items()}
        record("outlines", task=name, outliner=arguments.proposals, iou=iou, **medians)
        if arguments.peer:
            record("outlines", task=name, outliner="peer", **theirs(arguments.peer, folder))


if __name__ == "__main__":
    main()
