"""The parts of a stored project that could not be read. The project goes on naming them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jsl_napari.project.document.entries import Picture
from jsl_napari.project.document.training_request import TrainingRequest


@dataclass(frozen=True, eq=False)
class Unread:
    """A part of a stored project that is damaged or, in a syncing folder, has not yet arrived.

    Marks and the copy of an image have a `picture`. The model has the `request` that it learned.
    """

    kind: Literal["marks", "copy", "model", "base"]
    path: Path
    picture: Picture | None = None
    request: TrainingRequest | None = None
    cause: str = ""

    @property
    def name(self) -> str:
        """What the project's document calls the file."""
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def title(self) -> str:
        """What to call it to the user."""
        if self.picture is None:
            return "The model" if self.kind == "model" else "The model that training starts from"
        if self.kind == "copy":
            return f"The project's copy of {self.picture.entry.name}"
        return f"The strokes on {self.picture.title}"

    @property
    def problem(self) -> str:
        """What is lost, and why."""
        return f"{self.title} cannot be read. {self.cause}"
