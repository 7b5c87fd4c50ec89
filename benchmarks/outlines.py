"""The outliner against SAM's own, as the peer's script measures both: IoU after 1 to 3 clicks.

`first_s` is the wait from a new image to its first outline, `draft_s` that to a first draft, and
`click_s` the time of a later click. They are medians. `--peer` needs torch and transformers.
"""

import argparse
import time
from collections.abc import Callable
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
        start = time.process_time()
        outliner = jsl.Outliner(image, model)
        outliner.masks([(len(image) // 2, image.shape[1] // 2)], draft=True)
        drafts.append(time.process_time() - start)
        return lambda inside, outside: outliner.masks(inside, outside)[0]

    return prepare


def timed(prepare: Prepare, firsts: list[float], later: list[float]) -> Prepare:
    """`prepare`, which notes the CPU time to each image's first outline, and of later clicks."""

    def noting(image: Array) -> Callable[[list[Any], list[Any]], Array]:
        opened, count = time.process_time(), len(firsts)
        outline = prepare(image)

        def answer(inside: list[Any], outside: list[Any]) -> Array:
            start, mask = time.process_time(), outline(inside, outside)
            if len(firsts) == count:
                firsts.append(time.process_time() - opened)
            elif len(inside + outside) > 1:
                later.append(time.process_time() - start)
            return mask

        return answer

    return noting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--proposals", default="sam")
    arguments, peer = parser.parse_args(), data.peer_module("outlines")
    for name in arguments.tasks:
        folder = data.DATA / name if name == "voc" else data.DATA / "strokes" / name
        times: dict[str, list[float]] = {"first_s": [], "draft_s": [], "click_s": []}
        if arguments.peer:
            prepare = peer.sam(folder)
        else:
            options = {"proposals": arguments.proposals}
            model = None if name == "voc" else model_for(name, "examples", **options)
            prepare = ours(model, times["draft_s"])
        iou = peer.measure(timed(prepare, times["first_s"], times["click_s"]), folder)["iou"]
        medians = {key: round(median(own), 3) for key, own in times.items() if own}
        who = "peer" if arguments.peer else arguments.proposals
        record("outlines", task=name, outliner=who, iou=iou, **medians)


if __name__ == "__main__":
    main()
