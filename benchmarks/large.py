"""Time and peak memory of `jsl predict` on one large image.

    python -m benchmarks.large 16384 [nuclei|tissue|outdoor] [further flags of jsl predict]

`nuclei` is a synthetic 16-bit field, and `tissue` is the sample micrograph, mirrored over and over.
Both are tiled TIFFs. `outdoor` is the sample photograph, enlarged to a JPEG of 4 by 3.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import JSL, measured

SAMPLES = Path(__file__).parents[1] / "sample_data"
_TILE = 512


def prepare(kind: str, side: int, folder: Path) -> tuple[Path | str, Path]:
    """Write a model and an image. This runs in its own process, whose memory is not counted."""
    import numpy as np
    import tifffile
    from PIL import Image
    from scipy import ndimage

    import jsl_napari as jsl

    if kind == "outdoor":
        photograph = Image.open(SAMPLES / "outdoor.jpg").resize((side, side * 3 // 4))
        photograph.save(folder / "large.jpg", quality=90)
        return "outdoor", folder / "large.jpg"
    if kind == "tissue":
        image = jsl.read_image(SAMPLES / "micrograph.png")
        model = jsl.train([image], [SAMPLES / "micrograph_strokes.png"])
    else:
        random = np.random.default_rng(0)
        nuclei = ndimage.distance_transform_edt(random.random((600, 600)) > 5e-4) < 9
        glow = 200 + 900 * ndimage.gaussian_filter(nuclei.astype(float), 1.5)
        image = random.poisson(glow).astype(np.uint16)
        model = jsl.train([image], [nuclei], unlabelled=None)
    model.save(folder / "model.jsl")

    def mirrored(start: int, size: int) -> np.ndarray:
        along = np.arange(start, start + _TILE) % (2 * size)
        return np.minimum(along, 2 * size - 1 - along)

    chunks = (
        image[np.ix_(mirrored(top, image.shape[0]), mirrored(left, image.shape[1]))]
        for top in range(0, side, _TILE)
        for left in range(0, side, _TILE)
    )
    shape = side, side, *image.shape[2:]
    tifffile.imwrite(
        folder / "large.tif", chunks, shape=shape, dtype=image.dtype, tile=(_TILE,) * 2
    )
    return folder / "model.jsl", folder / "large.tif"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", type=int)
    parser.add_argument(
        "kind", nargs="?", default="nuclei", choices=["nuclei", "tissue", "outdoor"]
    )
    given, flags = parser.parse_known_args()
    with TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as pool:
            model, image = pool.submit(prepare, given.kind, given.side, Path(name)).result()
        figures = measured(JSL, "predict", model, image, "-o", Path(name, "out"), *flags)

    from benchmarks.records import record  # Late: a child's peak starts at its parent's size.

    record("large", kind=given.kind, side=given.side, flags=" ".join(flags), **figures)


if __name__ == "__main__":
    main()
