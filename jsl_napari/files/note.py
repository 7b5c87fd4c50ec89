"""What we leave in an image that we write, where its format has no place for it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from jsl_napari.files.scale import Scale

KEY = "jsl-napari"


@dataclass(frozen=True)
class Note:
    """What the pixels are ("labels", "instances" and so on), the classes, and the pixel size."""

    content: str = ""
    names: Mapping[int, str] = field(default_factory=dict)
    scale: Scale = field(default_factory=Scale)

    @classmethod
    def parse(cls, text: str | None) -> "Note":
        """The note in `text`, or an empty one if that is someone else's."""
        if not text or not text.startswith(f'{{"{KEY}"'):
            return cls()
        note = json.loads(text)
        steps = {axis: (size, note["unit"]) for axis, size in note["sizes"].items()}
        names = {int(id_): str(name) for id_, name in note["classes"].items()}
        return cls(str(note[KEY]), names, Scale.of(steps))

    def text(self) -> str:
        """The note as JSON, in ASCII, and without the marks that XML would have to escape."""
        classes = {int(id_): name for id_, name in self.names.items()}
        sizes = {axis: float(size) for axis, size in self.scale.sizes.items()}
        text = json.dumps(
            {KEY: self.content, "classes": classes, "sizes": sizes, "unit": self.scale.unit}
        )
        return text.translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&"})
