"""Start-up, the first call after an install, and batches of n and 10 n images, as real commands."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.commands import JSL, measured

PHOTOGRAPH = Path(__file__).parents[1] / "sample_data" / "outdoor.jpg"
FEW = 20


def write_photographs(folder: Path, count: int) -> Path:
    """Different 320 x 240 views of the sample photograph."""
    folder.mkdir()
    with Image.open(PHOTOGRAPH) as photograph:
        for i in range(count):
            box = i % 20 * 3, i // 20 * 3, *photograph.size
            photograph.resize((320, 240), box=box).save(folder / f"{i}.jpg")
    return folder


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        one, few, many = (write_photographs(folder / str(n), n) for n in (1, FEW, 10 * FEW))
        predict, out = (JSL, "predict", "outdoor"), folder / "out"
        commands = {
            "jsl --help": (JSL, "--help"),
            "import jsl_napari": (sys.executable, "-c", "import jsl_napari"),
            "first use of the API": (sys.executable, "-c", "from jsl_napari import load"),
            "1 image, nothing compiled": (*predict, one, "-o", out / "cold"),
            "1 image": (*predict, one, "-o", out / "warm"),
            f"{FEW} images": (*predict, few, "-o", out / "few"),
            f"{10 * FEW} images": (*predict, many, "-o", out / "many"),
            f"{10 * FEW} images, all up to date": (*predict, many, "-o", out / "many"),
        }
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        rows = {title: measured(*words, environment=cache) for title, words in commands.items()}

    from benchmarks.records import record  # Late: a child's peak starts at its parent's size.

    for title, figures in rows.items():
        record("batch", command=title, **figures)


if __name__ == "__main__":
    main()
