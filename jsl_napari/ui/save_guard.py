"""Keeping napari from saving a part of a large image's labels as if it were the whole."""

from collections.abc import Callable
from typing import Any

from napari.layers import Layer

from jsl_napari.backend.errors import JslError


def guard_saving(layer: Layer, is_part: Callable[[], bool]) -> None:
    """Refuse while `is_part`. Every writer, and Duplicate, reads a layer through this one call."""
    contents = layer.as_layer_data_tuple

    def checked() -> Any:
        if is_part():
            raise JslError(
                f"{layer.name} holds only a part of this large image. "
                "Export, in the dock, writes all of it."
            )
        return contents()

    layer.as_layer_data_tuple = checked
