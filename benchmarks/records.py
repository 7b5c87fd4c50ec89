"""Where benchmarks leave their figures: one JSON line each, printed and kept in `out/`."""

import json
from typing import Any

from benchmarks.data import ROOT

OUT = ROOT / "benchmarks" / "out"
PLOTS = ROOT / "docs" / "images"


def record(benchmark: str, **figures: Any) -> None:
    """Print the figures, and append them to the benchmark's file."""
    line = json.dumps(figures, default=lambda value: value.tolist())
    print(line, flush=True)
    OUT.mkdir(exist_ok=True)
    with (OUT / f"{benchmark}.jsonl").open("a") as file:
        file.write(line + "\n")
