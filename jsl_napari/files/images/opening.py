"""Opening an image file of any format: choosing its reader, and naming its axes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.files.access import about, reading
from jsl_napari.files.images import ome_zarr, pictures, tiff
from jsl_napari.files.images.origin import Opened, Origin
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import AmbiguousAxes, Channels, Stack

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".btf", ".svs", ".webp", ".bmp", ".gif",
            ".pgm", ".ppm", ".zarr")  # fmt: skip
"""The files in a folder that count as images. The reader is chosen by content, not by suffix."""
_UNNAMED = "QI"
"""What tifffile calls the axes of which a file says nothing."""
_FEW_CHANNELS = 5
"""An unnamed axis of up to this length is guessed to hold channels. The user confirms the guess."""


def open_image(
    path: Path | str,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
) -> Stack:
    """Open an image file, without reading its pixels.

    Pictures come upright, without alpha and at their own bit depth. docs/formats.md lists the
    formats.

    Parameters
    ----------
    path : str or Path
        The file, or the directory of an OME-Zarr.
    axes : str, optional
        A letter for each axis, as in "ZCYX". It overrides those of a TIFF or a Zarr, and is needed
        where such a file names none.
    channels : int, str or sequence of them, optional
        The channels to keep, in order, by number from 0 or by name. By default, all.
    spacing : float or sequence of float, optional
        The size of a pixel in µm, as one number, (y, x) or (z, y, x), for a file that states none.

    Returns
    -------
    Stack

    Raises
    ------
    JslError
        If the file is missing, damaged or past a limit, or its axes are in doubt.

    Examples
    --------
    >>> import tempfile, numpy as np, tifffile
    >>> import jsl_napari as jsl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tifffile.imwrite(f"{folder}/a.tif", np.zeros((6, 32, 48), np.uint16))
    ...     stack = jsl.open_image(f"{folder}/a.tif", axes="ZYX")
    ...     corner = stack.plane([2])[:8, :8]
    >>> stack.planes, corner.shape
    ((6,), (8, 8))
    """
    stack = open_stored(Path(path)).stack
    with about(path):
        if axes or stack.planes:
            stack = replace(stack, axes=_resolve_axes(stack.sizes, stack.axes, axes))
        return stack.with_channels(channels).with_default_spacing(spacing)


def read_image(
    path: Path | str, axes: str | None = None, channels: Channels | None = None
) -> NDArray:
    """Read an image file of one plane into memory.

    Parameters
    ----------
    path : str or Path
        The file, or the directory of an OME-Zarr.
    axes, channels : optional
        As in `open_image`.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, C)
        The pixels, in the file's own type.

    Raises
    ------
    JslError
        As `open_image` does, and if the file holds several planes.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> import jsl_napari as jsl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("RGBA", (48, 32)).save(f"{folder}/a.png")
    ...     jsl.read_image(f"{folder}/a.png").shape
    (32, 48, 3)
    """
    stack = open_image(path, axes, channels)
    with about(path):
        return np.asarray(stack.plane())


def open_stored(path: Path, *, indices: bool = False) -> Opened:
    """Open a file with the reader for its format, and with the axes that it states.

    With `indices`, as for labels, a palette image gives its indices and not its colours.
    """
    kind = "a PNG or TIFF label image" if indices else "a PNG, JPEG, TIFF, WebP or OME-Zarr image"
    if ome_zarr.is_zarr(path):
        return ome_zarr.open_zarr(path)
    with reading(path, kind) as stream:
        origin = Origin.of(path, kind)
        if tiff.is_tiff(stream):
            return tiff.open_tiff(origin, stream, indices)
        return pictures.open_picture(origin, stream, indices)


def _resolve_axes(shape: tuple[int, ...], own: str, given: str | None) -> str:
    """The axes to read a file with: those `given` by the user, or else its `own`.

    `given` may leave out the axes of length 1, and the samples of a colour. A plain picture ignores
    it, so that one batch can hold both pictures and stacks.
    """
    long = [i for i, axis in enumerate(own) if shape[i] > 1 or axis in "YX"]
    nameable = [i for i in long if i < len(own) - 1 or own[i] != "S"]
    if given and len(nameable) > 2:
        for dims in (long, nameable):
            if len(given) == len(dims):
                letters = dict(zip(dims, given.upper(), strict=True))
                return "".join(
                    letters.get(i, axis if axis == "S" else "Q") for i, axis in enumerate(own)
                )
        return given.upper()
    if unnamed := [i for i in long if own[i] in _UNNAMED]:
        guess = _guess_axes(shape, own, unnamed)
        raise AmbiguousAxes(
            f"The file has shape {tuple(shape[i] for i in long)}, and does not say which axes are "
            "channels (C), depths (Z) or times (T). Name them with --axes (axes= in Python), "
            f"such as {''.join(guess[i] for i in long)}.",
            guess,
        )
    return own


def _guess_axes(shape: tuple[int, ...], own: str, unnamed: list[int]) -> str:
    """A short axis is taken for channels, and the others for depth and then time."""
    letters, coloured = list(own), any(n > 1 for n, a in zip(shape, own, strict=True) if a in "CS")
    if not coloured and shape[-1] <= _FEW_CHANNELS and len(own) == 3 and own[0] in _UNNAMED:
        return "YXC"
    if not coloured and (few := [i for i in unnamed if shape[i] <= _FEW_CHANNELS]):
        letters[few[-1]] = "C"
    spare = (letter for letter in "ZT" if letter not in own)
    for i in reversed(unnamed):
        letters[i] = "C" if letters[i] == "C" else next(spare, "P")
    return "".join(letters)
