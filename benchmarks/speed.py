"""Us and the peers in one run, from arrays to final labels. It needs an idle machine.

Training is the best of up to three runs. Labelling is the median over the first test images.
Retraining is the median over three new strokes. The task "large" is two training images of "alloy",
mirrored up to 4 megapixels each, over which their few strokes are spread.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from skimage.measure import label

from benchmarks import data, volumes
from benchmarks.peer import IMAGES, VOLUMES
from benchmarks.records import record
from benchmarks.timing import seconds
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features.dinov2 import image_tokens
from jsl_napari.backend.training.train import Trainer

PICTURES = "forest", "ilastik", "convpaint-vgg"
GROUPS = {
    "pictures": (data.ALL_TASKS, PICTURES),
    "large": (("large",), PICTURES),
    "volumes": (volumes.TASKS, ("ilastik", "ilastik-planes")),
    "dinov2": (data.ALL_TASKS, ("convpaint-dinov2",)),
}
"""The tasks and the peers of each row of ratios."""
_SIDE, _LARGE = 512, 2048


def large_task(folder: Path) -> data.Split:
    """The task "large", which is also written into a `folder` for the peers."""
    small = data.task("alloy", "train", "scribbles")[:2]
    images = [np.pad(image, (0, _LARGE - _SIDE), "symmetric") for image in small.images]
    labels = [np.zeros((_LARGE, _LARGE), np.uint8) for _ in images]
    for spread, strokes in zip(labels, small.labels, strict=True):
        for quarter, (top, left) in enumerate(np.argwhere(np.ones((2, 2))) * 2 * _SIDE):
            rows = slice(quarter * _SIDE // 4, (quarter + 1) * _SIDE // 4)
            spread[top : top + _SIDE, left : left + _SIDE][rows] = strokes[rows]
    files = {"train/images": images, "train/scribbles": labels, "test/images": images[:1]}
    for name, arrays in files.items():
        (folder / name).mkdir(parents=True)
        for number, array in enumerate(arrays):
            Image.fromarray(array).save(folder / name / f"{number}.png")
    return replace(small, images=images, labels=labels)


def ours(group: str, task: Path) -> dict[str, float]:
    """Seconds to train and to label, with no features cached."""
    if group == "volumes":
        train, images = volumes.trainer(task), volumes.stacks(task / "test/images")[:VOLUMES]
    elif group == "large":
        given = large_task(task)
        train, images = partial(given.train), given.images[:1]
    else:
        given, images = data.task(task.name, "train", "scribbles"), data.task(task.name, "test")
        features = "dinov2" if group == "dinov2" else "builtin"
        train, images = partial(given.train, features=features), images.images[:IMAGES]
    model = train()
    model.predict(images[-1])  # Compiles whatever is left.

    def afresh(call: "partial[object]") -> None:
        image_tokens.cache_clear()
        call()

    labelling = (partial(afresh, partial(lambda i: model.predict(i).labels, i)) for i in images)
    training = seconds([partial(afresh, train)] * 3)
    return {"train": min(training), "label": median(seconds(labelling))}


def retraining(name: str) -> dict[str, float]:
    """Seconds from one more stroke on the open image to its new labels: live, and in full."""
    training, trainer = data.task(name, "train", "scribbles"), Trainer()
    images, labels = training.images, list(training.labels)
    more = data.scribbled(data.task(name, "train")[:1], "more").labels[0] * (labels[0] == 0)
    strokes, work = label(more), partial(trainer.training, images, labels, keys=range(len(images)))
    result = finish(work()).predict(images[0], labels[0])

    def paint(stroke: int, quick: bool) -> None:
        labels[0] = np.where(strokes == stroke, more, labels[0])
        finish(work(quick=quick)).predict(result, labels[0])

    longest = np.argsort(-np.bincount(strokes.ravel())[1:])[:3] + 1
    live = median(seconds(partial(paint, stroke, True) for stroke in longest))
    return {"live": live, "full": min(seconds([partial(paint, longest[0], False)] * 2))}


def theirs(python: str, peer: str, task: Path) -> dict[str, float]:
    """A peer's seconds to train and to label."""
    places = data.SHARED / "peers", peer, task
    command = [python, "-B", str(Path(__file__).with_name("peer.py")), *map(str, places)]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return json.loads(output.splitlines()[-1])


def ratios(python: str, group: str, task: Path) -> dict[str, float]:
    """The fastest peer's seconds over ours, for each step of one task."""
    own = ours(group, task)
    peers = {peer: theirs(python, peer, task) for peer in GROUPS[group][1]}
    rival = {step: min(times[step] for times in peers.values()) for step in own}
    if group == "pictures":
        own |= retraining(task.name)
        rival["live"] = rival["full"] = min(sum(times.values()) for times in peers.values())
    rows = {"ours": own, **peers}.items()
    rounded = {who: {step: round(took, 3) for step, took in times.items()} for who, times in rows}
    record("speed", group=group, task=task.name, **rounded)
    return {step: rival[step] / own[step] for step in own}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=sys.executable, help="One that has the peers.")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    arguments = parser.parse_args()
    for group in arguments.groups:
        found = defaultdict[str, list[float]](list)
        with TemporaryDirectory() as scratch:
            folders = {"volumes": data.DATA / "volumes", "large": Path(scratch)}
            for name in GROUPS[group][0]:
                task = folders.get(group, data.DATA / "strokes") / name
                for step, ratio in ratios(arguments.python, group, task).items():
                    found[step].append(ratio)
        means = {step: round(geometric_mean(own), 2) for step, own in found.items()}
        least = {step: round(min(own), 2) for step, own in found.items()}
        record("speed", group=group, **means, least=least)


if __name__ == "__main__":
    main()
