"""The strokes of Labkit, Fiji's pixel classifier: a `.labeling`, or a TIFF with its `.labels`.

A `.labeling` is JSON that lists the pixels of each class as (x, y, z, t), without the axes that
the image lacks. In both kinds of file a pixel may have several classes, and is then unlabelled.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import about, read_json, reading
from jsl_napari.files.annotations.annotation import Annotation, ids_in, translated
from jsl_napari.files.annotations.shapes import LabelledShape, rasterise
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.label_files import file_axes, open_labels
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

SUFFIX = ".labeling"
_SHARED = "Leaving unlabelled the pixels that have several classes."


def is_labkit(document: Any) -> bool:
    """Whether a JSON document has Labkit's two main keys."""
    return isinstance(document, dict) and {"interval", "labels"} <= document.keys()


def read_labkit(document: dict[str, Any], image: Stack) -> Annotation:
    """Read the strokes of a `.labeling` as an annotation of `image`."""
    low, high = (np.array(document["interval"][end], np.int64) for end in ("min", "max"))
    sizes = dict(zip("XYZT", (high - low + 1).tolist(), strict=False))
    axes = file_axes(sizes, image)
    # X comes before Y, so that the pixels of a plane are sorted as `Runs` wants them.
    order = ["XYZT".index(axis) for axis in axes[:-2] + "XY"]
    counts = (*image.planes, *image.shape[::-1])
    names, numbers, ids = dict[int, str](), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for id_, (name, listed) in enumerate(document["labels"].items(), 1):
        points = np.array(listed, np.int64).reshape(len(listed), len(low))
        if ((points < low) | (points > high)).any():
            raise JslError(f"A pixel of the class {name!r} lies outside the image.")
        own = np.unique(np.ravel_multi_index(tuple((points - low).T[order]), counts))
        names[id_] = tidy_name(name)
        numbers.append(own)
        ids.append(np.full(len(own), id_))
    pixels, first, uses = np.unique(np.concatenate(numbers), return_index=True, return_counts=True)
    classes, labelled = np.concatenate(ids)[first], []
    for id_ in names:
        planes, places = np.divmod(pixels[(classes == id_) & (uses == 1)], np.prod(image.shape))
        columns, rows = np.divmod(places, image.shape[0])
        table = np.stack([columns, rows, rows + 1], 1).astype(np.int32)
        painted, starts = np.unique(planes, return_index=True)
        for plane, runs in zip(painted, np.split(table, starts[1:]), strict=False):
            index = tuple(map(int, np.unravel_index(plane, image.planes))) if image.planes else ()
            labelled.append(LabelledShape(Runs(runs), id_, plane=index))
    found = rasterise(labelled, image, names, "unlabelled", [_SHARED] * bool((uses > 1).any()))
    stated = ((document.get("colors") or {}).get(name, "") for name in document["labels"])
    colours = {
        id_: colour.lower()
        for id_, colour in enumerate(stated, 1)
        if re.fullmatch(r"#[0-9a-fA-F]{6}", colour)
    }
    return replace(found, numbered=False, colours=colours)


def label_sets_of(path: Path) -> Path:
    """Where Labkit lists the classes of each value of a label image."""
    return path.with_name(f"{path.name}.labels")


def read_labkit_image(path: Path, image: Stack) -> Annotation:
    """Read a TIFF whose values each stand for a set of classes, and differ from file to file."""
    with reading(listed := label_sets_of(path), "Labkit's list of labels") as stream:
        sets = [[*map(tidy_name, own)] for own in read_json(stream)["labelSets"]]
    names = dict(enumerate(sorted({name for own in sets for name in own}), 1))
    ids = {name: id_ for id_, name in names.items()}
    values = ids_in(labels := open_labels(path, image))
    with about(path):
        if unknown := values - {*range(len(sets))}:
            raise JslError(f"It holds the value {min(unknown)}, which {listed.name} does not list.")
    new = {value: ids[sets[value][0]] if len(sets[value]) == 1 else 0 for value in values}
    return Annotation(
        translated(labels, new),
        frozenset(new.values()),
        names,
        numbered=False,
        zero="unlabelled",
        parts=(listed,),
        notices=(_SHARED,) * any(len(sets[value]) > 1 for value in values),
    )
