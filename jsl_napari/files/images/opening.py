"""Opening an image file of any format: choosing its reader, and finding its scenes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.files.access import about, decoding, reading
from jsl_napari.files.axes import resolve_axes
from jsl_napari.files.images import czi, hdf5, lif, mrc, nd2, nifti, ome_zarr, pictures, tiff
from jsl_napari.files.images.origin import Opened, Origin, Scenes
from jsl_napari.files.images.unsupported import refuse_unsupported
from jsl_napari.files.scale import Spacing
from jsl_napari.files.scenes import holder_and_scene, is_zarr, split, suffix_of
from jsl_napari.files.stack import Channels, Stack


@dataclass(frozen=True)
class Format:
    """A kind of file that may hold several images."""

    kind: str
    """What messages call it."""
    suffixes: tuple[str, ...]
    starts: tuple[bytes, ...]
    """How its files begin. Without any, it is known by its suffix."""
    scenes: Callable[[Origin], Scenes]


FORMATS = (
    Format("a Zeiss CZI file", (".czi",), (b"ZISRAWFILE",), czi.scenes),
    Format("a Leica LIF file", (".lif", ".lof"), (b"p\0\0\0",), lif.scenes),
    Format("a Nikon ND2 file", (".nd2",), (b"\xda\xce\xbe\x0a",), nd2.scenes),
    Format("an HDF5 file", (".h5", ".hdf5", ".ims"), (b"\x89HDF",), hdf5.scenes),
    Format("a NIfTI file", nifti.SUFFIXES, (), nifti.scenes),
    Format("an MRC file", mrc.SUFFIXES, (), mrc.scenes),
    Format("a zipped OME-Zarr", (".ozx", ".zarr.zip"), (), ome_zarr.zipped_scenes),
)
"""Besides these there are TIFFs and plain pictures, which labels read in a way of their own."""
_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".pgm", ".ppm")
SUFFIXES = (*_PICTURES, *tiff.SUFFIXES, ".zarr", *(s for own in FORMATS for s in own.suffixes))
"""The files in a folder that count as images. The reader is chosen by content where it can be."""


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
        The file, or the directory of an OME-Zarr. For a file of several images, one of the paths
        that `list_images` gives, such as "slide.czi/Scene 2".
    axes : str, optional
        A letter for each axis, as in "ZCYX". It overrides those of the file, and is needed where
        a stack names none.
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
        If the file is missing, damaged or past a limit, holds several images, or its axes are in
        doubt.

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
            stack = replace(stack, axes=resolve_axes(stack.sizes, stack.axes, axes))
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
    """Open a file or a scene with the reader for its format, and with the axes that it states.

    With `indices`, as for labels, a palette image gives its indices and not its colours.
    """
    if inner := _inner_paths(path):
        ours = [own for own in inner if indices and own.parts[-2:] == ome_zarr.CLASSES]
        _refuse_several(path, inner := ours or inner)
        opened = open_stored(inner[0], indices=indices)
        return replace(opened, stack=replace(opened.stack, path=path))
    file, name = split(path)
    if is_zarr(path):
        opened = ome_zarr.open_zarr(path)
    else:
        kind, scenes = _scenes(file, indices)
        with decoding(path, kind):
            if not name:
                _refuse_several(path, [path / own for own in scenes])
            elif name not in scenes:
                held = first_few([*scenes]) if any(scenes) else "only one, which has no name"
                raise JslError(f"The file has no such image. It holds {held}.")
            opened = scenes[name or next(iter(scenes))]()
    members = tuple(member / name for member in opened.stack.members)
    placement = opened.note.placement or opened.stack.placement
    stack = replace(opened.stack, path=path, members=members, placement=placement)
    return replace(opened, stack=stack)


def open_first(path: Path) -> Stack:
    """Open the first image of a TIFF or a Zarr as it lies there, for projects of formats 1 to 3.

    They know it by those pixels: with no regard to further scenes, to a companion file or to
    ImageJ's calibration, and with its positions as planes.
    """
    if is_zarr(path):
        return replace(open_stored(path / "0").stack, path=path)
    with reading(path, "a TIFF"):
        return tiff.open_first(Origin.of(path, "a TIFF"))


def images_in(path: Path) -> list[Path]:
    """The path of each scene in a file that has several; or else `path` alone.

    A file that cannot be read counts as one image, and opening it says what is wrong.
    """
    with suppress(JslError):
        if len(inner := _inner_paths(path)) > 1:
            return [own for each in inner for own in images_in(each)]
        if inner:  # A well's only field has the path by which its plate lists it.
            well = holder_and_scene(path)[1] and path.name != ome_zarr.CLASSES[0]
            return [path] if is_zarr(path) and not well else images_in(inner[0])
        plain = suffix_of(path) in _PICTURES or not path.is_file() or tiff.is_one_image(path)
        if not plain and len(scenes := _scenes(path, indices=False)[1]) > 1:
            return [path / name for name in scenes]
    return [path]


def members_of(path: Path) -> tuple[Path, ...]:
    """Each path to the image at `path`, if it is an OME-TIFF that spans several files."""
    with suppress(JslError):
        if tiff.spans_files(split(path)[0]):
            return open_stored(path).stack.members
    return ()


def _inner_paths(path: Path) -> list[Path]:
    """Where the images lie, if `path` only lists them: a Zarr's group, or an OME companion file."""
    if is_zarr(path):
        return ome_zarr.images_below(path)
    return tiff.files_named_in(path) if suffix_of(path) == tiff.COMPANION else []


def _scenes(file: Path, indices: bool) -> tuple[str, Scenes]:
    """What messages call the file's format, and the file's images."""
    kind = "a PNG or TIFF label image" if indices else "a PNG, TIFF or other known image"
    with reading(file, kind) as stream:
        refuse_unsupported(file)
        start = stream.read(16)
        stream.seek(0)
        by_content = (own for own in FORMATS if start.startswith(own.starts))
        by_name = (own for own in FORMATS if suffix_of(file) in own.suffixes)
        if start.startswith(tiff.STARTS):
            return kind, tiff.scenes(Origin.of(file, kind), indices)
        if known := next(by_content, None) or next(by_name, None):
            with decoding(file, known.kind):
                if not (scenes := known.scenes(Origin.of(file, known.kind))):
                    raise JslError("The file holds no image.")
                return known.kind, scenes
        opened = pictures.open_picture(Origin.of(file, kind), stream, indices)
        return kind, {"": lambda: opened}


def _refuse_several(path: Path, images: list[Path]) -> None:
    if len(images) > 1:
        raise JslError(
            f"{path}: This holds {len(images)} images. Give one of them, such as {images[0]}. "
            "In Python, list_images gives them all."
        )
