"""The Stanford Background Dataset's text files: a line of numbers for each row of pixels."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.access import about, read_lines
from jsl_napari.files.annotations.annotation import Annotation, ids_in
from jsl_napari.files.images.origin import Decoded, Origin
from jsl_napari.files.label_files import check_fit, in_any_case
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.stack import Stack

KIND = "a table of whole numbers"
CLASSES = {
    ".regions": ("sky", "tree", "road", "grass", "water", "building", "mountain", "foreground"),
    ".surfaces": ("sky", "horizontal", "vertical"),
    ".layers": (),
}
"""What comes before `.txt`, and the classes that such a file counts from 0."""


def read_stanford(path: Path, image: Stack) -> Annotation:
    """Ids are one more than in the file. The objects are those of a `.layers.txt` beside it."""
    content = Path(path.stem).suffix.lower()
    layers = in_any_case(path.with_name(f"{Path(path.stem).stem}.layers.txt"))
    labels = _opened(path, image)
    objects = _opened(layers, image) if layers.is_file() else None
    names = dict(enumerate(CLASSES.get(content, ()), 1))
    return Annotation(labels, ids_in(labels), names, objects, zero="unlabelled", parts=(layers,))


def _opened(path: Path, image: Stack) -> Stack:
    origin = Origin.of(path, KIND)
    with about(path):
        check_fit(origin.piece(_decode, _decode).shape, (*image.planes, *image.shape))
    return stacked([Decoded(origin, _decode, image.shape, np.int32)], image)


def _decode(stream: BinaryIO) -> NDArray:
    """The file's (H, W) numbers plus 1. Negative ones, which stand for unknown, become 0."""
    if not (lines := read_lines(stream)):
        raise ValueError("no rows")
    return np.loadtxt(lines, np.int32, comments=None, ndmin=2).clip(-1) + 1
