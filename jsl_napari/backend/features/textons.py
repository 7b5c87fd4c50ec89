"""Textons: small filters learned by spherical k-means, whose responses describe texture."""

import cv2
import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.compute import kernel
from jsl_napari.backend.features.filters import blur, shrink
from jsl_napari.backend.grid import STRIDE

COUNT = 48
_SIDE = 5
_CELL = STRIDE // 2


def _halved(planes: list[Floats]) -> Floats:
    margin = [_SIDE // 2] * 4
    return np.stack([cv2.copyMakeBorder(shrink(p, 2), *margin, cv2.BORDER_REFLECT) for p in planes])


@kernel
def _windows(padded: Floats) -> Floats:
    """Every window of (C, h, w) planes as a column, without its means and of unit contrast."""
    height, width = padded.shape[1] - _SIDE + 1, padded.shape[2] - _SIDE + 1
    area = _SIDE * _SIDE
    out = np.empty((len(padded) * area, height, width), np.float32)
    mean, energy = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        energy[:] = 0
        for c in range(len(padded)):
            mean[:] = 0
            for i in range(area):
                row = padded[c, y + i // _SIDE, i % _SIDE :]
                for x in range(width):
                    mean[x] += row[x] * np.float32(1 / area)
            for i in range(area):
                row, target = padded[c, y + i // _SIDE, i % _SIDE :], out[c * area + i, y]
                for x in range(width):
                    target[x] = row[x] - mean[x]
                    energy[x] += target[x] * target[x]
        gain = 1 / np.sqrt(energy / np.float32(len(out)) + np.float32(1e-4))
        for i in range(len(out)):
            target = out[i, y]
            for x in range(width):
                target[x] *= gain[x]
    return out.reshape(len(out), -1)


@kernel
def _add_to_cells(responses: Floats, cells: Floats) -> None:
    width = cells.shape[1] * _CELL
    for i in range(len(responses)):
        cell = cells[i // width // _CELL, i % width // _CELL]
        for j in range(len(cell)):
            cell[j] += max(abs(responses[i, j]) - np.float32(0.5), np.float32(0))


def sample_windows(planes: list[Floats], count: int, rng: np.random.Generator) -> Floats:
    """About `count` windows from a few rows of an image, to learn textons from."""
    padded = _halved(planes)
    tops = rng.integers(padded.shape[1] - _SIDE + 1, size=count * 4 // padded.shape[2] + 1)
    return np.hstack([_windows(padded[:, y : y + _SIDE].copy())[:, ::4] for y in tops]).T


def learn_textons(windows: Floats, rng: np.random.Generator) -> Floats:
    """Whiten the windows and cluster their directions: (window size, COUNT) filters."""
    variances, axes = np.linalg.eigh(windows.T @ windows / len(windows))
    whiten = (axes / np.sqrt(np.maximum(variances, 0) + 0.03)) @ axes.T
    white, every = windows @ whiten, np.arange(len(windows))
    centres = rng.standard_normal((windows.shape[1], COUNT), np.float32)
    for _ in range(8):
        responses = white @ (centres := centres / np.linalg.norm(centres, axis=0))
        best = np.abs(responses).argmax(1)
        codes = np.zeros_like(responses)
        codes[every, best] = responses[every, best]
        centres = centres + white.T @ codes
    return (whiten @ (centres / np.linalg.norm(centres, axis=0))).astype(np.float32)


def texton_features(planes: list[Floats], textons: Floats) -> Floats:
    """How strongly each texton answers around each node: (rows, columns, COUNT)."""
    padded = _halved(planes)
    cells = np.zeros((planes[0].shape[0] // STRIDE, planes[0].shape[1] // STRIDE, COUNT), "f4")
    for top in range(0, len(cells), 8):
        strip = padded[:, top * _CELL : (top + 8) * _CELL + _SIDE - 1].copy()
        _add_to_cells(_windows(strip).T @ textons, cells[top : top + 8])
    return np.sqrt(blur(cells, 1.3))
