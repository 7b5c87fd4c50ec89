"""What DINOv2's 8-bit weights do to the labels: mean IoU of the strokes tasks, at each precision.

"mixed" is trained in float32 and labels in 8 bits, as a model from a GPU does on a CPU.
"""

import argparse
from statistics import fmean
from unittest.mock import patch

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.records import record
from jsl_napari.backend.features import dinov2


def mean_iou(models: list[jsl.Model], test: data.Split) -> float:
    """The mean over the models, which share each image's tokens."""
    counts = [
        [scores.confusion(model.predict(image).labels, truth) for model in models]
        for image, truth in zip(test.images, test.labels, strict=True)
    ]
    return fmean(scores.miou(sum(own)) for own in zip(*counts, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--tasks", nargs="+", default=data.ALL_TASKS)
    arguments, rows = parser.parse_args(), []
    for name in arguments.tasks:
        training, test = data.task(name, "train", "scribbles"), data.task(name, "test")
        row, models = dict[str, float](), dict[str, list[jsl.Model]]()
        for precision in ("float32", "int8"):
            dinov2.image_tokens.cache_clear()
            with patch.object(dinov2, "has_gpu", return_value=precision == "float32"):
                seeds = range(arguments.seeds)
                models[precision] = [training.train(features="dinov2", seed=n) for n in seeds]
                row[precision] = mean_iou(models[precision], test)
                if precision == "int8":
                    row["mixed"] = mean_iou(models["float32"], test)
        rows.append(row)
        record("precision", task=name, **{key: round(row[key], 2) for key in row})
    record("precision", **{key: round(fmean(row[key] for row in rows), 2) for key in rows[0]})


if __name__ == "__main__":
    main()
