"""`outdoor` adapted with strokes on five CamVid images, against itself and the strokes alone."""

import numpy as np

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.threads import in_threads


def counts(model: jsl.Model, test: data.Split, others: dict[str, str], rest: str | None) -> Array:
    """The confusion matrix, with classes matched by name, then by `others`, and else as `rest`."""
    ids = {name: class_id for class_id, name in test.classes.items()}
    table = np.zeros(max(model.class_ids) + 1, int)
    for class_id, name in zip(model.class_ids, model.class_names, strict=True):
        table[class_id] = ids.get(name) or ids.get(others.get(name, rest or ""), 0)

    def score(i: int) -> Array:
        return scores.confusion(table[model.predict(test.images[i]).labels], test.labels[i])

    return np.sum(list(in_threads(score, range(len(test.names)))), 0)


def main() -> None:
    painted = data.scribbled(data.camvid("train")[12::24], "adapt")
    camvid, stanford = data.camvid("test"), data.stanford()[::5]
    outdoor = jsl.load("outdoor")
    models = {
        "outdoor": outdoor,
        "strokes": painted.train(),
        "adapted": painted.train(start=outdoor),
    }
    for name, model in models.items():
        # The unadapted model gets the benefit of the doubt: its foreground counts as cars.
        there = counts(model, camvid, {"foreground": "car"} if name == "outdoor" else {}, None)
        back = None
        if name != "strokes":
            back = scores.accuracy(counts(model, stanford, {"pavement": "road"}, "foreground"))
        record("adaptation", model=name, camvid_miou=scores.miou(there), stanford_accuracy=back)


if __name__ == "__main__":
    main()
