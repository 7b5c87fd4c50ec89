"""Rebuild the bundled models: `python -m benchmarks.bundle [outdoor] [desk]`."""

import sys

from benchmarks import data
from jsl_napari.files.model_file import BUNDLED


def main(names: list[str]) -> None:
    if "outdoor" in names:
        # No image patches: they would be crops of data that may not be passed on.
        training, _ = data.fold(data.stanford(), 0)
        training.train(patches=0, progress=True).save(BUNDLED["outdoor"])
    if "desk" in names:
        data.desks(data.DESK_TRAINING).train(**data.PAPER, progress=True).save(BUNDLED["desk"])


if __name__ == "__main__":
    main(sys.argv[1:] or list(BUNDLED))
