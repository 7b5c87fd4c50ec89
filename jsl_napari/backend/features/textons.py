"""Textons: small filters, learned by spherical k-means, whose responses describe texture.

They apply to contrast-normalised windows of all planes at once, on the image at half its size.
"""

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.features.filters import blur, shrink
from jsl_napari.backend.numerics import simd

COUNT = 48
"""How many textons are learned. Each costs time at every pixel. Part of the model format."""
_SIDE = 5
"""The side of a window, in pixels of the halved image. Stored models depend on it."""
_CELL = STRIDE // 2
"""The side of a node's cell in the halved image."""
_WHITENED_TOGETHER = 4
"""Planes in each group that is whitened. All at once would cost the cube of their number."""


def _halved(planes: list[Floats]) -> Floats:
    """C planes at half their size, with a mirrored border for the windows: (C, h + 4, w + 4)."""
    margin = [_SIDE // 2] * 4
    return np.stack([cv2.copyMakeBorder(shrink(p, 2), *margin, cv2.BORDER_REFLECT) for p in planes])


@kernel
def _windows(padded: Floats, y: int, out: Floats) -> None:
    """Write the windows along row y into the columns of `out`, which is (window size, >= w).

    Each plane's mean is taken out of a window, which is then divided by its root mean square.
    """
    width, area = padded.shape[2] - _SIDE + 1, _SIDE * _SIDE
    mean, energy = np.empty(width, np.float32), np.zeros(width, np.float32)
    for c in range(len(padded)):
        mean[:] = 0
        for i in range(area):
            row = padded[c, y + i // _SIDE, i % _SIDE :]
            for x in range(width):
                mean[x] += row[x] * np.float32(1 / area)
        for i in range(area):
            row, target = padded[c, y + i // _SIDE, i % _SIDE :], out[c * area + i]
            for x in range(width):
                target[x] = row[x] - mean[x]
                energy[x] += target[x] * target[x]
    for x in range(width):
        energy[x] = np.float32(1) / np.sqrt(energy[x] / np.float32(len(out)) + np.float32(1e-4))
    for i in range(len(out)):
        target = out[i]
        for x in range(width):
            target[x] *= energy[x]


@kernel
def _cells(padded: Floats, filters: Floats) -> Floats:
    """Sum max(|response| - 0.5, 0) over each cell, for (COUNT, window size) filters."""
    height, width = padded.shape[1] - _SIDE + 1, padded.shape[2] - _SIDE + 1
    cells = np.zeros((height // _CELL, width // _CELL, COUNT), np.float32)
    windows = np.zeros((filters.shape[1], simd.padded(width)), np.float32)
    responses = np.empty((COUNT, windows.shape[1]), np.float32)
    sums, none = np.zeros_like(responses), np.zeros(COUNT, np.float32)
    flat, total = responses.ravel(), sums.ravel()
    for y in range(height):
        _windows(padded, y, windows)
        simd.product(filters, windows, none, simd.NO_FLOOR, responses)
        for i in range(len(flat)):
            total[i] += max(abs(flat[i]) - np.float32(0.5), np.float32(0))
        if y % _CELL == _CELL - 1:
            for j in range(COUNT):
                for x in range(width):
                    cells[y // _CELL, x // _CELL, j] += sums[j, x]
            total[:] = 0
    return cells


def sample_windows(planes: list[Floats], count: int, rng: np.random.Generator) -> Floats:
    """About `count` windows from a few rows of an image, to learn textons from."""
    padded = _halved(planes)
    tops = rng.integers(padded.shape[1] - _SIDE + 1, size=count * 4 // padded.shape[2] + 1)
    rows = np.empty((len(tops), len(padded) * _SIDE**2, padded.shape[2] - _SIDE + 1), np.float32)
    for y, out in zip(tops, rows, strict=True):
        _windows(padded, y, out)
    return rows[..., ::4].transpose(0, 2, 1).reshape(-1, rows.shape[1])


def _whitening(windows: Floats) -> Floats:
    """The symmetric (ZCA) whitening matrix, regularised so that it does not amplify noise."""
    variances, axes = np.linalg.eigh(windows.T @ windows / len(windows))
    return (axes / np.sqrt(np.maximum(variances, 0) + 0.03)) @ axes.T


def learn_textons(windows: Floats, rng: np.random.Generator) -> Floats:
    """Learn (window size, COUNT) filters from (N, window size) windows.

    The whitened windows are clustered by direction, up to sign, in eight steps of spherical
    k-means. The whitening is folded into the filters.
    """
    size = _WHITENED_TOGETHER * _SIDE**2
    parts = [slice(first, first + size) for first in range(0, windows.shape[1], size)]
    blocks = [(part, _whitening(windows[:, part])) for part in parts]
    white = np.hstack([windows[:, part] @ whiten for part, whiten in blocks])
    every = np.arange(len(windows))
    centres = rng.standard_normal((windows.shape[1], COUNT), np.float32)
    for _ in range(8):
        responses = white @ (centres := centres / np.linalg.norm(centres, axis=0))
        best = np.abs(responses).argmax(1)
        codes = np.zeros_like(responses)
        codes[every, best] = responses[every, best]
        centres = centres + white.T @ codes
    centres = centres / np.linalg.norm(centres, axis=0)
    return np.vstack([whiten @ centres[part] for part, whiten in blocks], dtype=np.float32)


def texton_features(planes: list[Floats], textons: Floats) -> Floats:
    """The root of each texton's smoothed response at each node: (rows, columns, COUNT)."""
    if textons.shape != (len(planes) * _SIDE**2, COUNT):
        raise ValueError("the textons do not fit the image's planes")
    return np.sqrt(blur(_cells(_halved(planes), np.array(textons.T, "f4", order="C")), 1.3))
