"""The data sets. They lie in `../shared`, or in the folder that JSL_SHARED names."""

import os
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

import jsl_napari as jsl
from jsl_napari.backend.core.arrays import Array
from jsl_napari.synthetic import DESK_CLASSES, desk_scene

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("JSL_SHARED", ROOT.parent / "shared"))
DATA = SHARED / "data"
STROKES_TASKS = ("scenes", "nuclei", "alloy", "neurites")
ALL_TASKS = (*STROKES_TASKS, "histology", "retina", "particles")
TWINS = ("1000875", "6000324", "6000348")
"""Photographs of Stanford's fold 0 that other folds hold again."""


@dataclass(frozen=True)
class Split:
    """Images with their labels, in which 0 is unlabelled, and their objects if there are any."""

    names: list[str]
    images: list[Array]
    labels: list[Array]
    objects: list[Array] | None
    classes: dict[int, str]

    def __getitem__(self, rows: slice | list[int]) -> "Split":
        picked = np.arange(len(self.names))[rows]
        names, images, labels, objects = (
            column and [column[i] for i in picked]
            for column in (self.names, self.images, self.labels, self.objects)
        )
        return replace(self, names=names, images=images, labels=labels, objects=objects)

    def train(self, **options: Any) -> jsl.Model:
        """A model trained on all of it."""
        return jsl.train(self.images, self.labels, 0, self.classes, self.objects, **options)


def _arrays(folder: Path) -> list[Array]:
    return [np.asarray(Image.open(path)) for path in sorted(folder.iterdir())]


def _split(folder: Path, labels: str, names: Path, objects: bool) -> Split:
    return Split(
        [path.stem for path in sorted((folder / "images").iterdir())],
        _arrays(folder / "images"),
        _arrays(folder / labels),
        _arrays(folder / "instances") if objects else None,
        dict(enumerate(names.read_text().splitlines(), 1)),
    )


def stanford(geometry: bool = False) -> Split:
    """All 715 images, with semantic or geometric labels."""
    labels, names = ("geometry", "geometry.txt") if geometry else ("labels", "classes.txt")
    return _split(DATA / "stanford", labels, DATA / "stanford" / names, True)


def fold(data: Split, k: int) -> tuple[Split, Split]:
    """Stanford's training and test images for fold k. Fold 0 trains without its twins."""
    kept = [i for i, name in enumerate(data.names) if i % 5 != k and (k or name not in TWINS)]
    return data[kept], data[k::5]


def tuning(data: Split) -> tuple[Split, Split]:
    """Stanford's folds 2 to 4 and fold 1, on which defaults are chosen."""
    return data[[i for i in range(len(data.names)) if i % 5 > 1]], data[1::5]


def camvid(part: str) -> Split:
    """CamVid's "train" or "test" images."""
    return _split(DATA / "camvid" / part, "labels", DATA / "camvid" / "classes.txt", False)


def voc(part: str) -> Split:
    """The "train" or "test" photographs of PASCAL VOC, with their objects."""
    return _split(DATA / "voc" / part, "labels", DATA / "voc" / "classes.txt", True)


def task(name: str, part: str, labels: str = "labels") -> Split:
    """A strokes task's "train" or "test" images, with "labels" or "scribbles"."""
    folder = DATA / "strokes" / name
    objects = labels == "labels" and (folder / part / "instances").exists()
    return _split(folder / part, labels, folder / "classes.txt", objects)


def peer_module(name: str) -> ModuleType:
    """One of the scripts that run and score the peers."""
    if (folder := str(SHARED / "peers")) not in sys.path:
        sys.path.append(folder)
    return import_module(name)


def scribbled(data: Split, draw: str) -> Split:
    """The same images with simulated strokes for labels. Another `draw` gives other strokes."""
    scribble = peer_module("strokes").scribble
    pairs = zip(data.labels, data.names, strict=True)
    return replace(data, labels=[scribble(labels, draw + n) for labels, n in pairs], objects=None)


def desks(seeds: range) -> Split:
    """Synthetic desk scenes."""
    images, labels, objects = map(list, zip(*map(desk_scene, seeds), strict=True))
    return Split([str(seed) for seed in seeds], images, labels, objects, DESK_CLASSES)


DESK_TRAINING, DESK_TEST = range(1000, 1100), range(2000, 2120)
PAPER: dict[str, Any] = {"schedule": "one", "rounds": 30, "patches": 2000, "cascade": True}
"""The BRF paper's way of training, with which `desk` is built."""
