"""Volumes in blocks: time and peak memory on a large one, and how well blocks match one piece.

    python -m benchmarks.large_volume 512 1024 1024 [further flags of jsl predict]
    python -m benchmarks.large_volume --seams

The first writes a TIFF of synthetic nuclei, a plane at a time, and measures `jsl predict
--instances --table` on it. The second labels 64 x 256 x 256 voxels in one piece and in blocks.
"""

import argparse
import csv
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.commands import JSL, measured

VOXEL = (1.0, 0.5, 0.5)
_REPEATED = (35, 128, 128)
"""The large volume repeats one of this shape."""
_MIDDLE, _SIDE, _NEAR = (64, 256, 256), 96, 2
"""The volume for seams, the side of its blocks, and how many voxels from a seam count as at it."""


def trained() -> Any:
    """A model of nuclei, from one outlined volume."""
    import jsl_napari as jsl
    from jsl_napari.synthetic import nuclei_volume

    image, labels, objects = nuclei_volume(0, (24, 96, 96))
    return jsl.train([image], [labels], instances=[objects], axes="ZYX", spacing=VOXEL)


def prepare(shape: list[int], folder: Path) -> int:
    """Write a model and a volume, and return about how many nuclei that holds.

    This runs in its own process, whose memory is not counted.
    """
    import numpy as np
    import tifffile

    from jsl_napari.synthetic import nuclei_volume

    trained().save(folder / "model.jsl")
    image, _, objects = nuclei_volume(1, _REPEATED)
    depths, *rest = (np.arange(size) % n for size, n in zip(shape, _REPEATED, strict=True))
    tifffile.imwrite(
        folder / "large.tif",
        (image[z][np.ix_(*rest)] for z in depths),
        shape=shape,
        dtype=image.dtype,
        imagej=True,
        resolution=(1 / VOXEL[2], 1 / VOXEL[1]),
        metadata={"axes": "ZYX", "unit": "um", "spacing": VOXEL[0]},
    )
    return round(int(objects.max()) * np.prod(shape) / image.size)


def large(shape: list[int], flags: list[str]) -> dict[str, Any]:
    """The figures of one run of the command."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as pool:
            nuclei = pool.submit(prepare, shape, folder).result()
        inputs = folder / "model.jsl", folder / "large.tif", "-o", folder / "out"
        figures = measured(JSL, "predict", *inputs, "--instances", "--table", *flags)
        with (folder / "out/table.csv").open(encoding="utf-8-sig") as table:
            rows = sum(1 for _ in csv.DictReader(table))
    return {"shape": shape, "flags": " ".join(flags), **figures, "nuclei": nuclei, "rows": rows}


def seams() -> dict[str, Any]:
    """The percentage of labels that blocks leave as they are, and the objects that they find."""
    import numpy as np

    from jsl_napari.backend.chunks import plan
    from jsl_napari.backend.core.labels import overlaps
    from jsl_napari.synthetic import nuclei_volume

    model, (image, _, truth) = trained(), nuclei_volume(1, _MIDDLE)
    whole = model.predict(image, axes="ZYX", spacing=VOXEL)
    blocks = model.predict(image, axes="ZYX", spacing=VOXEL, tile=_SIDE)
    chunks = plan(model.parameters, blocks.source.frames.image(()), _SIDE).chunks
    near, same = np.zeros(_MIDDLE, bool), whole.labels == blocks.labels
    for chunk, axis in itertools.product(chunks, range(3)):
        if seam := chunk.core.start[axis]:
            near.swapaxes(0, axis)[seam - _NEAR : seam + _NEAR] = True
    cut = np.unique(truth[near & (truth > 0)])

    def found(objects: np.ndarray) -> dict[str, int]:
        (true, own), shared = overlaps(truth, objects)
        union = np.bincount(truth.ravel())[true] + np.bincount(objects.ravel())[own] - shared
        matched = true[2 * shared > union]
        at_seams = int(np.isin(matched, cut).sum())
        return {"objects": int(objects.max()), "matched": len(matched), "at_seams": at_seams}

    return {
        "blocks": len(chunks),
        "same_at_seams": round(100 * float(same[near].mean()), 2),
        "same_elsewhere": round(100 * float(same[~near].mean()), 2),
        "true": {"objects": int(truth.max()), "at_seams": len(cut)},
        "in_one_piece": found(whole.instances),
        "in_blocks": found(blocks.instances),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", type=int, nargs="*", default=[512, 1024, 1024], metavar="Z Y X")
    parser.add_argument("--seams", action="store_true")
    given, flags = parser.parse_known_args()
    figures = seams() if given.seams else large(given.shape, flags)

    from benchmarks.records import record  # Late: a child's peak starts at its parent's size.

    record("large_volume", **figures)


if __name__ == "__main__":
    main()
