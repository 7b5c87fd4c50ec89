"""Giving a layer other data, in the way that costs napari least."""

import numpy as np
from napari.layers import Image, Labels, Layer
from numpy.typing import NDArray


def refill(layer: Layer, data: NDArray, dtype: np.dtype) -> None:
    """Put a copy of `data` in `layer`, as `dtype`."""
    raster = isinstance(layer, Image | Labels)
    if raster and (layer.data.shape, layer.data.dtype) == (data.shape, dtype):
        layer.data[:] = data  # New data would have napari build the layer's shader anew.
        layer.refresh(extent=False)
        return
    # Hidden points and vectors keep the indices of their old data, and recolouring then fails.
    if hidden := not raster and not layer.visible:
        layer.visible = True
    layer.data = data.astype(dtype)
    if hidden:
        layer.visible = False
