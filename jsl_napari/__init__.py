"""Label images with a boosted random field and joint segmentation and labeling.

`train` or `load` gives a `Model`, whose `predict` gives a `Result`.

Examples
--------
>>> import numpy as np
>>> import jsl_napari as jsl
>>> jsl.load("outdoor").predict(np.zeros((48, 64, 3), np.uint8)).labels.shape
(48, 64)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsl_napari.api import *  # noqa: F403

_NAMES = """
    Edit JslError LargeResult Model Outcome Outliner Place Project Range Result Settings
    Stack ban list_images load open_image open_project pin queue read_annotation read_image train
    train_files
"""
__all__ = _NAMES.split()


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that `jsl --help` need not wait for numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("jsl_napari.api"), name)


def __dir__() -> list[str]:
    return __all__
