"""Peak memory of training on ever more densely labelled images, each in a process of its own."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import data
from benchmarks.records import record
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.training.train import training

COUNTS = (2, 50, 2000)


def measure(count: int) -> dict[str, float]:
    """Train on alloy's images of 512 x 512, repeated, so that the input itself takes no memory."""
    given, start = data.task("alloy", "train")[[i % 4 for i in range(count)]], time.perf_counter()
    report = finish(training(given.images, given.labels)).report
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    figures = {"gib": peak, "seconds": time.perf_counter() - start, "share": report.share}
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> None:
    for count in COUNTS:
        with ProcessPoolExecutor(1) as pool:
            record("memory", images=count, **pool.submit(measure, count).result())


if __name__ == "__main__":
    main()
