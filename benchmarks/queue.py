"""40 strokes placed by the queue, against 60 placed at random and balanced over classes.

Both start from the same two strokes a class, which count towards the totals. A stroke is a
straight line, 3 pixels wide, through its place and cut to that place's true class.
"""

import argparse
from dataclasses import replace

import cv2
import numpy as np

import jsl_napari as jsl
from benchmarks import data
from benchmarks.records import record
from benchmarks.strokes import measure
from jsl_napari.backend.core.arrays import Array

QUEUED, RANDOM, BATCH, LENGTH = 40, 60, 12, 30


class Painter:
    """A simulated user, who knows the true labels of some images."""

    def __init__(self, truth: data.Split, seed: int) -> None:
        self._truth, self._rng, self.count = truth, np.random.default_rng(seed), 0
        self.wrong: list[bool] = []
        """Whether the model was wrong at each place that the queue gave."""
        self._strokes: list[Array] = [np.zeros_like(labels) for labels in truth.labels]
        self._areas = np.array([np.bincount(x.ravel(), minlength=32) for x in truth.labels])
        self._classes = np.flatnonzero(self._areas[:, 1:].any(0)) + 1
        self.at_random(2 * len(self._classes))

    def stroke(self, image: int, y: int, x: int) -> None:
        """Paint through a pixel, unless its class is unknown."""
        truth, angle = self._truth.labels[image], self._rng.uniform(0, np.pi)
        dx, dy = (round(LENGTH / 2 * f(angle)) for f in (np.cos, np.sin))
        line = cv2.line(np.zeros_like(truth), (x - dx, y - dy), (x + dx, y + dy), (1,), 2)
        self._strokes[image][(line > 0) & (truth == truth[y, x])] = truth[y, x]
        self.count += bool(truth[y, x])

    def at_random(self, total: int) -> None:
        """Paint up to `total` strokes, a class at a time, in any image that has the class."""
        while self.count < total:
            class_id = self._classes[self.count % len(self._classes)]
            image = self._rng.choice(np.flatnonzero(self._areas[:, class_id]))
            y, x = self._rng.choice(np.argwhere(self._truth.labels[image] == class_id)).tolist()
            self.stroke(image, y, x)

    def by_queue(self, total: int) -> None:
        """Follow the queue up to `total` strokes, retraining after each batch."""
        while self.count < total:
            model, goal = self.train(), min(self.count + BATCH, total)
            pairs = zip(self._truth.images, self._strokes, strict=True)
            results = [model.predict(*pair, stage="brf") for pair in pairs]
            for place in jsl.queue(results):
                image, pixel = place.image, (place.row, place.column)
                if self.count < goal and (true := self._truth.labels[image][pixel]):
                    self.wrong.append(results[image].labels[pixel] != true)
                    self.stroke(image, *pixel)

    def train(self) -> jsl.Model:
        """A model of the strokes so far."""
        return replace(self._truth, labels=self._strokes, objects=None).train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--score-on", choices=["train", "test"], default="test")
    options = parser.parse_args()
    for seed in range(options.seeds):
        for name in data.ALL_TASKS:
            truth, test = data.task(name, "train"), data.task(name, options.score_on)
            guided, blind = Painter(truth, seed), Painter(truth, seed)
            guided.by_queue(QUEUED)
            blind.at_random(RANDOM)
            queue, random = (measure(p.train(), test)["miou"] for p in (guided, blind))
            wrong = round(float(np.mean(guided.wrong)), 2)
            record("queue", task=name, seed=seed, queue=queue, random=random, wrong=wrong)


if __name__ == "__main__":
    main()
