"""Seconds for each import and export, on an input and on one with ten times the pixels and objects.

With --large, the seconds and peak memory to read and write a 16384 x 16384 image box by box.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import imagecodecs
import numpy as np
import tifffile
import zarr
from roifile import ImagejRoi, roiwrite

from benchmarks.records import record
from jsl_napari.backend.results.measures import measure_objects
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.annotations.shapes import from_shapes
from jsl_napari.files.exports import coco_writer as coco
from jsl_napari.files.exports import geojson_writer as geojson
from jsl_napari.files.exports import rasters, table, voc
from jsl_napari.files.exports import rasters as overlay
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.frames import Frames
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.lazy import Mapped, chunk_boxes
from jsl_napari.files.stack import Stack

SIDES, LARGE, CELL = (1024, 3232), 16_384, 32
LEGEND = Legend({1: "background", 2: "nucleus"})
_ANGLES = np.linspace(0, 2 * np.pi, 24)
_RING = 10 * np.c_[np.cos(_ANGLES), np.sin(_ANGLES)] + CELL / 2


def write_zarr(path: Path, image: np.ndarray) -> None:
    zarr.create_array(path, data=image, chunks=(512, 512, 3), dimension_names=[*"yxc"])


IMAGES: dict[str, Callable[[Path, np.ndarray], object]] = {
    "image.png": partial(imagecodecs.imwrite, level=1),
    "image.jpg": imagecodecs.imwrite,
    "plain.tif": tifffile.imwrite,
    "strips.tif": partial(tifffile.imwrite, compression="lzw", rowsperstrip=1),
    "tiles.ome.tif": partial(tifffile.imwrite, compression="zstd", tile=(512, 512)),
    "image.zarr": write_zarr,
}


def discs(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A disc in each cell of a grid: a noisy colour image, and where the discs are."""
    disc = np.tile(np.hypot(*(np.indices((CELL, CELL)) - CELL / 2)) < 10, (32, 32))
    noise = np.random.default_rng(0).integers(0, 16, (*disc.shape, 3), np.uint8)
    image, copies = noise + disc[..., None] * np.uint8(150), -(-side // len(disc))
    return np.tile(image, (copies, copies, 1))[:side, :side], np.tile(disc, (copies,) * 2)[
        :side, :side
    ]


def read_all(*stacks: Stack | None) -> None:
    for plane in (stack.plane() for stack in stacks if stack):
        for box in chunk_boxes(plane.shape):
            plane[box]


def tasks(folder: Path, side: int) -> dict[str, Callable[[], object]]:
    """What to time, in order: the exports write what some of the imports read."""
    image, inside = discs(side)
    like, labels, count = Stack.of(image), inside + np.uint8(1), side // CELL
    objects = np.arange(1, count**2 + 1, dtype=np.int32).reshape(count, count)
    objects = objects.repeat(CELL, 0).repeat(CELL, 1) * inside
    sure = image[..., 0] / np.float32(255)
    rings = [(_RING + CELL * np.array(at)).round(1) for at in np.ndindex(count, count)]
    for name, write in IMAGES.items():
        write(folder / name, image)
    shapes = [{"label": "nucleus", "points": ring.tolist()} for ring in rings]
    (folder / "labelme.json").write_text(json.dumps({"shapes": shapes}))
    outlines = [
        {"image_id": 1, "category_id": 1, "segmentation": [r.ravel().tolist()]} for r in rings
    ]
    listed = {"images": [{"id": 1, "file_name": "a"}], "categories": [{"id": 1, "name": "nucleus"}]}
    (folder / "polygons.json").write_text(json.dumps({**listed, "annotations": outlines}))
    roiwrite(
        folder / "RoiSet.zip", [ImagejRoi.frompoints(r, name=str(i)) for i, r in enumerate(rings)]
    )
    np.savetxt(folder / "a.regions.txt", labels, "%d")
    imagecodecs.imwrite(folder / "colours.png", np.uint8([(0, 0, 255), (255, 0, 0)])[labels - 1])
    (folder / "masks").mkdir()
    for id_ in range(1, 21):
        imagecodecs.imwrite(folder / "masks" / f"{id_}.png", (objects == id_).view(np.uint8))

    def annotation(name: str) -> None:
        found = read_annotation(folder / name, like)
        read_all(found.labels, found.objects)

    def write_table() -> None:
        image, classes = (
            table.measured_image(Frames(like), ()),
            np.full((like.shape[0] // CELL + 1) ** 2, 2),
        )
        found = measure_objects(labels, objects, classes, LEGEND.ids, sure, image)
        rows = table.object_table(found.table(found.ids > 0), LEGEND, image.unit)
        table.write_table(folder / "a.csv", [rows])

    regions = partial(find_regions, labels, objects, sure)
    annotations = ["labels.png", "colours.png", "a.regions.txt", "masks", "labelme.json"]
    annotations += ["polygons.json", "runs.json", "a.geojson", "RoiSet.zip"]
    kinds = ["polygon"] * len(rings)
    return {
        "write labels.png": partial(
            rasters.write_labels, folder / "labels.png", [labels], like, LEGEND
        ),
        "write instances.tif": partial(rasters.write_labels, folder / "i.tif", [objects], like),
        "write probabilities": partial(
            rasters.write_probabilities, folder / "p.tif", [[sure, sure]], like, LEGEND
        ),
        "write overlay": partial(overlay.write_overlay, folder / "o.png", [labels], like, LEGEND),
        "write COCO": lambda: coco.write_coco(folder / "runs.json", regions(), like, LEGEND, "a"),
        "write GeoJSON": lambda: geojson.write_geojson(
            folder / "a.geojson", regions(), like, LEGEND
        ),
        "write table": write_table,
        "write VOC": partial(voc.write_voc, folder, "a", [labels], [objects], like, LEGEND, "a"),
        **{
            f"read {name}": lambda name=name: read_all(open_image(folder / name)) for name in IMAGES
        },
        **{f"read {name}": partial(annotation, name) for name in annotations},
        "read napari shapes": lambda: read_all(from_shapes(rings, kinds, kinds, like).labels),
    }


def seconds(task: Callable[[], object]) -> float:
    """CPU time, which other work on the machine disturbs less than it does the clock."""
    start = time.process_time()
    task()
    return time.process_time() - start


def timed(side: int) -> dict[str, float]:
    """Each file is new, so that nothing comes from a cache."""
    with tempfile.TemporaryDirectory() as folder:
        return {name: seconds(task) for name, task in tasks(Path(folder), side).items()}


def pass_through(path: Path) -> tuple[float, float]:
    """Threshold an image into a label file: the seconds, and the process's peak megabytes."""
    image = open_image(path)
    labels = Mapped(lambda pixels: (pixels[..., 0] > 99) + np.uint8(1), image.plane())
    took = seconds(
        partial(rasters.write_labels, path.with_name("out.tif"), [labels], image, LEGEND)
    )
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def write_large(path: Path) -> None:
    IMAGES[path.name](path, discs(LARGE)[0])


def large() -> None:
    for name in IMAGES:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
        ):
            pool.submit(write_large, Path(folder, name)).result()
            took, peak = pool.submit(pass_through, Path(folder, name)).result()
        record("formats", large=name, seconds=round(took, 1), peak_mb=round(peak))


def main() -> None:
    """Means of three runs: the least would leave garbage collection out of the short ones only."""
    timed(2 * CELL)  # Imports.
    small, tenfold = ([timed(side) for _ in range(3)] for side in SIDES)
    for name in small[0]:
        first, second = (fmean(run[name] for run in runs) for runs in (small, tenfold))
        figures = {"small_s": round(first, 4), "tenfold_s": round(second, 3)}
        record("formats", task=name, **figures, ratio=round(second / first, 1))


if __name__ == "__main__":
    large() if "--large" in sys.argv else main()
