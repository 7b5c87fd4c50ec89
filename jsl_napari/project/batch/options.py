"""How images are labelled, declared once. Flags and keywords derive from it."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from jsl_napari.backend.errors import JslError

Stage = Literal["brf", "jsl"]
STAGE = "brf: the beliefs alone. jsl: the whole model."
_LEAST_TILE = 64


def _option(default: Any, text: str, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """`stage` and `tile` bear on the labels. The others only say where the work is done."""

    stage: Stage = field(default="jsl", metadata={"help": STAGE})
    scheduler: str | None = _option(None, "Label on this Dask scheduler's workers.", "ADDRESS")
    memory: float = _option(
        2.0, "Memory for the tiles in progress. More keeps more cores busy.", "GB"
    )
    tile: int | None = _option(None, "The side of the tiles of a large micrograph.", "PIXELS")

    def __post_init__(self) -> None:
        if self.stage not in get_args(Stage):
            raise JslError(f"The stage must be brf or jsl, not {self.stage!r}.")
        if self.scheduler is not None and not (isinstance(self.scheduler, str) and self.scheduler):
            raise JslError("The scheduler must be an address, such as tcp://127.0.0.1:8786.")
        if not self.memory > 0:
            raise JslError(f"memory must be more than 0 GB, not {self.memory}.")
        if self.tile is not None and self.tile < _LEAST_TILE:
            raise JslError(f"tile must be at least {_LEAST_TILE} pixels, not {self.tile}.")
