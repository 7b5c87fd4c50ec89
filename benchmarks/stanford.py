"""Cross-validation on the Stanford Background Dataset. Stages print as (accuracy, mean IoU)."""

import argparse
import time

import numpy as np

from benchmarks import data
from benchmarks.dense import Tally, timed_training
from benchmarks.records import record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, nargs="+", default=range(5))
    parser.add_argument("--labels", nargs="+", default=["semantic", "geometric"])
    parser.add_argument("--features", default="builtin")
    options = parser.parse_args()
    for labels in options.labels:
        images, tallies = data.stanford(geometry=labels == "geometric"), {}
        run = {"labels": labels, "features": options.features}
        for k in options.folds:
            training, test = data.fold(images, k)
            model, cost = timed_training(training, features=options.features)
            seconds = []
            for image in test.images[:15]:
                start = time.perf_counter()
                result = model.predict(image)
                _ = result.probabilities, result.instances, result.graph, result.tilings[0].labels
                seconds.append(time.perf_counter() - start)
            tallies[k] = Tally.of(model, test)
            cost["image_s"] = round(float(np.median(seconds)), 3)
            record("stanford", **run, folds=[k], **tallies[k].figures(), **cost)
        for folds in ([*tallies], [k for k in tallies if k != 1]):
            if len(folds) > 1:
                pooled = Tally([row for k in folds for row in tallies[k].rows])
                record("stanford", **run, folds=folds, **pooled.figures())


if __name__ == "__main__":
    main()
