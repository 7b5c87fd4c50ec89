"""How many interior labels change when a picture is shifted, or cut into chunks."""

import numpy as np

from benchmarks import data
from benchmarks.records import record

SIDE, RIM = 2400, 64
SHIFTS = ((1, 0), (4, 4), (37, 211), (300, 155))


def main() -> None:
    for name in data.STROKES_TASKS[1:]:
        training = data.task(name, "train", "scribbles")
        model, first = training.train(), training.images[0]
        image = np.pad(first, [(0, SIDE - size) for size in first.shape], mode="symmetric")
        labels = model.predict(image).labels
        others = {"one piece": ((0, 0), SIDE)} | {str(shift): (shift, None) for shift in SHIFTS}
        changed = {}
        for key, ((y, x), side) in others.items():
            differing = model.predict(image[y:, x:], tile=side).labels != labels[y:, x:]
            changed[key] = round(100 * float(differing[RIM:-RIM, RIM:-RIM].mean()), 2)
        record("seams", task=name, **changed)


if __name__ == "__main__":
    main()
