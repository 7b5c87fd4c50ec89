"""Looking for a pretrained network's weights, and loading it. Its `title` is DINOv2 or SAM."""

from importlib import import_module
from types import ModuleType

from jsl_napari.backend.core.progress import Snapshot, Work


def has_weights(title: str) -> bool:
    """Whether the network can be loaded without a download. This is slow the first time."""
    return _module(title).WEIGHTS.at_hand() is not None


def loading(title: str) -> Work[object]:
    """Download the network if need be, and load it."""
    yield Snapshot(f"Loading {title}", 0, 0)
    return (yield from _module(title).loading())


def _module(title: str) -> ModuleType:
    """Imported late, and in a job: onnxruntime and the hub's client would slow every start."""
    return import_module(f"jsl_napari.backend.features.{title.lower()}")
