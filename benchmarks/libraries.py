"""Our own code beside the libraries that do the same job, in seconds of CPU time.

The TIFF reader beside tifffile's Zarr view, superpixels and measures beside scikit-image, and the
matrix product beside BLAS. Each time is the least of three runs.
"""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import tifffile
import zarr
from numba.extending import is_jitted
from skimage.measure import regionprops
from skimage.segmentation import slic
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array, Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import CHUNK_MARGIN
from jsl_napari.backend.numerics import simd
from jsl_napari.backend.results.measures import MeasuredImage, measure_objects
from jsl_napari.backend.segments import slic as superpixels
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.lazy import chunk_boxes

TASKS = ("nuclei", "alloy", "histology")
TIFF_LAYOUTS: dict[str, dict[str, Any]] = {
    "tiles, zlib": {"tile": (256, 256), "compression": "zlib"},
    "strips, zlib": {"rowsperstrip": 16, "compression": "zlib"},
    "one plain strip": {},  # What ImageJ writes, and tifffile by default.
}


def cpu_seconds(call: Callable[[], object]) -> float:
    """The least CPU time of three calls, summed over all threads."""
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return round(min(times), 4)


def cost(call: Callable[[], object]) -> dict[str, float]:
    """A call's CPU time, and the most memory that Python and NumPy hold for it."""
    seconds = cpu_seconds(call)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "mib": round(peak / 2**20, 1)}


def read_ours(path: Path, boxes: list[Box]) -> None:
    path.touch()  # So that nothing of it is in our cache.
    plane = open_image(path).plane()
    for box in boxes:
        plane[box]


def read_zarr(path: Path, boxes: list[Box]) -> None:
    with tifffile.imread(path, aszarr=True) as store:
        plane = zarr.open_array(store, mode="r")
        for box in boxes:
            plane[box]


def compare_tiff() -> None:
    """Read one box of a slide of 4,096 x 16,384 pixels, and all those that labelling it reads."""
    slide = np.tile(data.task("histology", "train").images[0][:256, :256], (16, 64, 1))
    slide ^= np.random.default_rng(0).integers(4, size=slide.shape, dtype=np.uint8)  # No repeats.
    every = [box.grown(CHUNK_MARGIN, slide.shape) for box in chunk_boxes(slide.shape)]
    jobs = {"one box": [every[len(every) // 2]], "every box": every}
    with TemporaryDirectory() as folder:
        path = Path(folder, "slide.tif")
        for layout, options in TIFF_LAYOUTS.items():
            tifffile.imwrite(path, slide, **options)
            for job, boxes in jobs.items():
                ours, theirs = (cost(partial(read, path, boxes)) for read in (read_ours, read_zarr))
                record("libraries", tiff=layout, job=job, ours=ours, zarr=theirs)


def skimage_slic(appearance: Floats) -> Array:
    """scikit-image's SLIC with our settings. It scales the image to a range of 1 first."""
    count = appearance[..., 0].size // superpixels._STEP**2
    compactness = superpixels._COMPACTNESS / np.ptp(appearance)
    options = {"convert2lab": False, "enforce_connectivity": False}
    return slic(appearance, count, compactness, superpixels._ITERATIONS, **options)


def compare_superpixels() -> None:
    """Find an image's superpixels, beside all of its prediction."""
    for name in TASKS:
        training = data.task(name, "train", "scribbles")
        model, image = training.train(), training.images[0]
        appearance = model.predict(image).evidence.features.appearance
        record(
            "libraries",
            superpixels=name,
            predict=cpu_seconds(lambda m=model, i=image: m.predict(i).labels),
            ours=cpu_seconds(partial(superpixels.slic, appearance)),
            skimage=cpu_seconds(partial(skimage_slic, appearance)),
        )


def measure_ours(objects: Array) -> object:
    labels, classes = objects > 0, np.ones(int(objects.max()) + 1, int)
    return measure_objects(labels, objects, classes, (0, 1), labels, MeasuredImage.of(labels))


def measure_skimage(objects: Array) -> list[object]:
    names = "area centroid perimeter_crofton axis_major_length axis_minor_length eccentricity"
    return [[region[name] for name in names.split()] for region in regionprops(objects)]


def compare_measures() -> None:
    """From an image of object ids to their measures: thousands of nuclei, and one large disc."""
    nuclei = data.task("nuclei", "train").objects[0].astype(np.int32)
    copies = [np.where(nuclei, nuclei + i * nuclei.max(), 0) for i in range(64)]
    y, x = np.ogrid[-2048:2048, -2048:2048]
    images = {
        "nuclei": np.block([copies[i : i + 8] for i in range(0, 64, 8)]),
        "disc": (y * y + x * x < 2000**2).astype(np.uint8),
    }
    for name, ids in images.items():
        ours, theirs = (cost(partial(way, ids)) for way in (measure_ours, measure_skimage))
        record("libraries", measures=name, count=len(measure_ours(ids)), ours=ours, skimage=theirs)


@numba.njit(nogil=True, fastmath={"nsz"})
def blas_product(a: Floats, b: Floats, bias: Floats, floor: float, out: Floats) -> None:
    """Our `product` by BLAS, with a second pass only where there is a bias or a floor."""
    np.dot(a, b, out)
    for i in range(len(out)):
        row, shift = out[i], bias[i]
        if shift or floor > -np.inf:
            for j in range(len(row)):
                row[j] = max(row[j] + shift, floor)


@contextmanager
def using_blas() -> Iterator[None]:
    """Put BLAS in the place of our product, and compile again the kernels that may call it.

    The new kernels are not cached, so nothing of BLAS is left on disk.
    """
    modules = [vars(module) for name, module in sys.modules.items() if "jsl_napari." in name]
    swaps = {id(simd.product): blas_product, id(simd.multiply): np.matmul}
    for names in modules:
        if any(value is simd or value is simd.product for value in names.values()):
            for kernel in filter(is_jitted, names.values()):
                swaps.setdefault(id(kernel), numba.jit(**kernel.targetoptions)(kernel.py_func))
    with ExitStack() as patches:
        for names in modules:
            new = {name: swaps[id(value)] for name, value in names.items() if id(value) in swaps}
            patches.enter_context(patch.dict(names, new))
        yield


def train_and_predict(name: str) -> dict[str, float]:
    training = data.task(name, "train", "scribbles")
    model = training.train()
    return {
        "train": cpu_seconds(training.train),
        "predict": cpu_seconds(lambda: [model.predict(image).labels for image in training.images]),
    }


def compare_products() -> None:
    """Train on each task's strokes and label its training images, with either product."""
    ours = {name: train_and_predict(name) for name in TASKS}
    with using_blas():
        for name in TASKS:
            record("libraries", products=name, ours=ours[name], blas=train_and_predict(name))


COMPARISONS = {
    "tiff": compare_tiff,
    "superpixels": compare_superpixels,
    "measures": compare_measures,
    "products": compare_products,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    with threadpool_limits(1, "blas"):  # Threads that spin while they wait would count against it.
        for name in parser.parse_args().only:
            COMPARISONS[name]()


if __name__ == "__main__":
    main()
