"""Having numba compile its kernels, or load them, before the user needs them.

After an install that takes about twenty seconds, which pass while the first strokes are painted.
"""

import numpy as np

from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training.train import training


def compiling() -> Work[None]:
    """Train on a tiny picture of discs, label it and correct it, as a first session would."""
    rows, columns = np.ogrid[:64, :64]
    inside = np.hypot(rows % 32 - 16, columns % 32 - 16) < 9
    image = (60 + 100 * inside + np.random.default_rng(0).normal(0, 12, (64, 64))).astype(np.uint8)
    strokes = np.zeros((64, 64), np.uint8)
    strokes[2::30], strokes[16::32, 12:20] = 1, 2
    model = yield from training([image], [strokes], settings=Settings(rounds=4, local_rounds=2))
    strokes[16, 48] = 1
    _ = (yield from model.predicting(image, strokes)).instances
