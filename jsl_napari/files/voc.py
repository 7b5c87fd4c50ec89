"""The folders and the colours of PASCAL VOC, and the list of names that labelme adds to them."""

import numpy as np
from numpy.typing import NDArray

IMAGES, CLASSES, OBJECTS = "JPEGImages", "SegmentationClass", "SegmentationObject"
NAMES = "class_names.txt"
PASCAL = ("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat",
          "chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant",
          "sheep", "sofa", "train", "tvmonitor")  # fmt: skip


def voc_palette() -> NDArray:
    """(256, 3): an index's bits are dealt out to red, green and blue, from their top bit down."""
    index = np.arange(256)[:, None]
    bits = [(index >> (3 * turn + np.arange(3)) & 1) << (7 - turn) for turn in range(3)]
    return np.sum(bits, 0).astype(np.uint8)
