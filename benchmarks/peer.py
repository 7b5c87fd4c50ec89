"""Times one peer on one task, in the peer's own environment: `peer.py PEERS NAME TASK`."""

import json
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

IMAGES, VOLUMES = 5, 3
"""The most test images, and volumes, that are timed, for the peers and for us."""


def main() -> None:
    sys.path[0] = sys.argv[1]
    run, name, task = import_module("run"), sys.argv[2], Path(sys.argv[3])
    peer = run.make(name, task)
    given = [run.read_all(task / "train" / kind) for kind in ("images", "scribbles")]
    fits, started = [], time.perf_counter()
    while len(fits) < 3 and time.perf_counter() - started < 5:
        fits.append(run.timed(peer.fit, *given)[1])
    count = VOLUMES if task.parent.name == "volumes" else IMAGES
    images = run.read_all(task / "test/images")[:count]
    labels = [run.timed(peer.predict, image)[1] for image in images]
    print(json.dumps({"train": min(fits), "label": statistics.median(labels)}))


if __name__ == "__main__":
    main()
