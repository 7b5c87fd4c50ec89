"""The samples of a TIFF: which are alpha, and what a colour space or a colour table means."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from jsl_napari.backend.pixels import SIDE
from jsl_napari.files.sources.colours import as_rgb, is_ramp, lookup_table
from jsl_napari.files.sources.tiff_array import TiffArray
from jsl_napari.files.stack import Stack

JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_SPACES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.CIELAB: "LAB", PHOTOMETRIC.YCBCR: "YCbCr"}
_Conversion = Callable[[NDArray], NDArray]


def palette_of(page: Any) -> NDArray | None:
    """The (N, 3) colours of 8 bits, if the page has a colour table."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    return (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).astype(np.uint8)


def conversion(
    series: Any, stack: Stack, palette: NDArray | None, indices: bool
) -> _Conversion | None:
    """What turns stored (..., S) samples into those that the file means, if they differ."""
    page = series.keyframe
    planes = indices and series.axes[-1] != "S"  # What passes for alpha may be a plane of labels.
    alpha = not planes and _ends_in_alpha(series, stack)
    if indices:
        return _without_last if alpha else None
    if page.photometric in _SPACES and (
        page.photometric != PHOTOMETRIC.YCBCR or page.compression not in JPEG
    ):
        return partial(as_rgb, _SPACES[page.photometric])
    # ImageJ marks an inverted display table this way, and keeps the measured values.
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not page.is_imagej
    if stack.dtype == bool:
        return partial(np.take, np.array([255, 0] if inverted else [0, 255], np.uint8))
    if inverted and stack.dtype.kind == "u":
        return partial(_inverted, 2**page.bitspersample - 1, page.samplesperpixel - alpha)
    if palette is not None and stack.dtype == np.uint8 and stack.channels == 1 + alpha:
        used = np.unique(np.atleast_3d(_corner(stack))[..., 0])
        if not is_ramp(palette, used):
            every = used if max(stack.shape) <= SIDE and not stack.planes else np.arange(256)
            return partial(_looked_up, lookup_table(palette, every).reshape(256, -1))
    return _without_last if alpha else None


def _corner(stack: Stack) -> NDArray:
    return stack.plane([0] * len(stack.planes))[:SIDE, :SIDE]


def _ends_in_alpha(series: Any, stack: Stack) -> bool:
    page = series.keyframe
    declared = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[-1:])
    if not declared or "S" not in stack.axes or stack.channels != page.samplesperpixel:
        return False
    # tifffile declares the last of any four channels to be alpha, unless it is told otherwise.
    if series.kind == "shaped" or series.axes[-1] != "S":
        last = _corner(stack)[..., -1]
        return bool((last == last[0, 0]).all()) and (last[0, 0] != 0 or series.axes[-1] == "S")
    return True


def _without_last(samples: NDArray) -> NDArray:
    return samples[..., :-1]


def _inverted(white: int, count: int, samples: NDArray) -> NDArray:
    return white - samples[..., :count]


def _looked_up(table: NDArray, samples: NDArray) -> NDArray:
    return table[samples[..., 0]]


class Converted:
    """An array whose samples pass through `convert`. It has an S axis, last if `array` has none."""

    def __init__(self, array: TiffArray, axes: str, convert: _Conversion) -> None:
        self._array, self._convert = array, convert
        self.axes = axes if "S" in axes else f"{axes}S"
        self._at = self.axes.index("S")
        shape = [*array.shape, 1][: len(self.axes)]
        self._all = slice(0, shape[self._at])
        probe = convert(np.zeros((1, shape[self._at]), array.dtype))
        shape[self._at] = probe.shape[1]
        self.shape, self.dtype = tuple(shape), probe.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        whole = (*key[: self._at], self._all, *key[self._at + 1 :])
        stored = self._array[whole[: len(self._array.shape)]]
        stored = stored if stored.ndim == len(whole) else stored[..., None]
        samples = self._convert(np.moveaxis(stored, self._at, -1))
        return np.moveaxis(samples[..., key[self._at]], -1, self._at)
