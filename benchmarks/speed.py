"""Us and the peers in one run, from arrays to final labels. It needs an idle machine.

Training is the best of three runs, or of as many as start within 8 s. Labelling is the median over
the first test images. Retraining is the median over three new strokes.
"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from skimage.measure import label

from benchmarks import data
from benchmarks.peer import IMAGES
from benchmarks.records import record
from benchmarks.timing import seconds
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features.dinov2 import image_tokens
from jsl_napari.backend.training.train import Trainer

RIVALS = {"builtin": ("forest", "ilastik", "convpaint-vgg"), "dinov2": ("convpaint-dinov2",)}


def ours(name: str, features: str) -> dict[str, float]:
    """Seconds to train and to label, with no features cached."""
    training, images = data.task(name, "train", "scribbles"), data.task(name, "test").images
    model = training.train(features=features)

    def train() -> None:
        image_tokens.cache_clear()
        training.train(features=features)

    labelling = seconds(lambda i=image: model.predict(i).labels for image in images[:IMAGES])
    return {"train": min(seconds([train] * 3)), "label": median(labelling)}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=sys.executable, help="One that has the peers.")
    parser.add_argument("--features", nargs="+", choices=RIVALS, default=list(RIVALS))
    arguments, ratios = parser.parse_args(), dict[str, list[float]]()
    for features in arguments.features:
        for name in data.STROKES_TASKS:
            task = data.DATA / "strokes" / name
            peers = {peer: theirs(arguments.python, peer, task) for peer in RIVALS[features]}
            own = ours(name, features)
            rival = {step: min(times[step] for times in peers.values()) for step in own}
            if features == "builtin":
                own |= retraining(name)
                rival["live"] = rival["full"] = min(sum(t.values()) for t in peers.values())
            for step in own:
                ratios.setdefault(f"{features} {step}", []).append(rival[step] / own[step])
            rows = {"ours": own, **peers}.items()
            rounded = {who: {k: round(v, 3) for k, v in times.items()} for who, times in rows}
            record("speed", task=name, features=features, **rounded)
    record("speed", **{step: round(geometric_mean(found), 2) for step, found in ratios.items()})


if __name__ == "__main__":
    main()
