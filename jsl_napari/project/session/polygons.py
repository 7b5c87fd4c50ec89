"""The pixels of a polygon, or of an outline that is filled, on a map of strokes.

In a volume each lies in one plane, across the `axis` that the user looks along.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.segmentation import flood


def polygon_mask(corners: NDArray, shape: tuple[int, ...], axis: int) -> NDArray:
    """The pixels within (N, axes) whole-numbered corners, and those on the polygon's edges."""
    mask = np.zeros(shape, bool)
    plane, flat = _plane(mask, corners[0], axis), _in_plane(corners, axis)
    picture = Image.new("1", plane.shape[::-1])
    ImageDraw.Draw(picture).polygon(flat[:, ::-1].ravel().tolist(), 1, 1)
    plane[:] = picture
    return mask


def filled_mask(
    strokes: NDArray, spot: NDArray, paint: int, axis: int, brush: int
) -> NDArray | None:
    """The empty region at `spot`, with the strokes of `paint` that outline it, `brush` wide.

    It is None unless there is such an outline, which encloses less than half of the plane.
    """
    plane, at = _plane(strokes, spot, axis), tuple(_in_plane(spot, axis))
    inside = flood(plane, at, connectivity=1)
    if plane[at] or 2 * inside.sum() > inside.size:
        return None
    near = ndimage.binary_dilation(inside, np.ones((3, 3)), brush + 1, mask=plane == paint)
    if not (near > inside).any():
        return None
    mask = np.zeros(strokes.shape, bool)
    _plane(mask, spot, axis)[:] = near
    return mask


def _plane(values: NDArray, pixel: NDArray, axis: int) -> NDArray:
    return np.moveaxis(values, axis, 0)[pixel[axis]] if values.ndim == 3 else values


def _in_plane(pixels: NDArray, axis: int) -> NDArray:
    return np.delete(pixels, axis, -1) if pixels.shape[-1] == 3 else pixels
