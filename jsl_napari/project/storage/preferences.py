"""What the user has chosen for all projects, in a small file beside the recovery folder."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import read_json, reading, replacing
from jsl_napari.project.storage.recovery import user_folder

_FILE = "preferences.json"


@dataclass(frozen=True)
class Preferences:
    """Each attribute is a key of the file, and is None until the user has chosen."""

    dinov2: bool | None = None
    """Whether new projects use DINOv2."""
    sam: bool | None = None
    """Whether the Segment tool uses SAM."""


def read_preferences() -> Preferences:
    """The stored choices. A file that is missing or damaged has none."""
    with suppress(JslError), reading(user_folder() / _FILE, "file of preferences") as stream:
        stored = read_json(stream)
        known = {key: stored[key] for key in asdict(Preferences()) if key in stored}
        return Preferences(**{key: on for key, on in known.items() if isinstance(on, bool)})
    return Preferences()


def write_preferences(preferences: Preferences) -> None:
    """Store the choices, atomically."""
    with replacing(user_folder() / _FILE) as stream:
        stream.write(json.dumps(asdict(preferences)).encode())
