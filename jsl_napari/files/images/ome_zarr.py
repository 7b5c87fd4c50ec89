"""OME-Zarr of versions 0.1 to 0.6, and bare Zarr arrays, in a local directory or a zip file.

A group that is no image may hold some: a plate, a well, the series that bioformats2raw writes, the
group `labels`, or just arrays.
"""

import zipfile
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import MAX_PIECE_BYTES, check_piece, decoding, read_bytes, reading
from jsl_napari.files.images.origin import OPEN_FILES, Opened, Origin, Scenes
from jsl_napari.files.images.tiff_metadata import is_overview
from jsl_napari.files.metadata import KEY, Note
from jsl_napari.files.ordering import natural_key
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

CLASSES = ("labels", "classes")
"""Where in a Zarr of ours the classes lie. Of several label images, they are the annotation."""
_KIND = "an OME-Zarr image"
_LETTERS = {"channel": "C", "time": "T"}
"""Our letters for OME-Zarr's types of axis."""
# A file chooses its own codecs, and some of those that are installed, such as pickle, run code.
_CODECS = {"blosc", "bytes", "bz2", "crc32c", "delta", "gzip", "lz4", "lzma", "sharding_indexed",
           "shuffle", "transpose", "zlib", "zstd"}  # fmt: skip


def images_below(path: Path) -> list[Path]:
    """The images in a directory that is a group of them. There are none below an image."""
    with decoding(path, _KIND):
        names = [*_image_names(_root(path))]
        if len(names) > 1 and (xml := path / "OME" / "METADATA.ome.xml").is_file():
            with reading(xml, "OME-XML") as stream:
                images = ElementTree.fromstring(read_bytes(stream)).findall("{*}Image")
            overviews = {str(n) for n, own in enumerate(images) if is_overview(own.get("Name"))}
            names = [name for name in names if name not in overviews] or names
        if not names:
            raise JslError("The Zarr holds no image.")
        return [path / name for name in names if name]


def open_zarr(path: Path) -> Opened:
    """Open a directory that is an array, or a group with a multiscale image."""
    with decoding(path, _KIND):
        return _opened(path, _root(path))


@lru_cache(OPEN_FILES)
def zipped_scenes(origin: Origin) -> Scenes:
    """The images of a Zarr that is packed in a zip file, at its top or in one folder."""
    import zarr

    with origin.open() as stream, zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    if any(own.file_size > max(MAX_PIECE_BYTES, own.compress_size) for own in members):
        raise JslError("A part of it is too large to unpack in memory. Unzip the file first.")
    marks = (own.filename for own in members if own.filename.endswith(("zarr.json", ".zgroup")))
    top = min(marks, key=lambda name: name.count("/"), default="").rpartition("/")[0]
    root: Any = zarr.open(zarr.storage.ZipStore(origin.path, mode="r"), path=top, mode="r")
    return {name: partial(_opened, origin.name, root, name) for name in _image_names(root)}


def _root(path: Path) -> Any:
    import zarr

    return zarr.open(store=zarr.storage.LocalStore(path.absolute(), read_only=True), mode="r")


def _image_names(node: Any) -> Iterator[str]:
    """The path from `node` to each image in it. That of the node itself is empty."""
    if hasattr(node, "shape"):
        yield from [""] * (node.ndim > 1)
    elif "multiscales" in (ome := _metadata(node)):
        yield ""
    else:
        stated = ome.get("plate", {}).get("wells") or ome.get("well", {}).get("images") or ()
        names = [own["path"] for own in stated] or ome.get("labels")
        for name in names or sorted({*node} - {"OME"}, key=natural_key):
            # A well that is listed but missing stays, so that it is reported.
            inner = _image_names(child) if (child := node.get(name)) is not None else [""]
            yield from (f"{name}/{own}".removesuffix("/") for own in inner)


def _opened(path: Path, root: Any, name: str = "") -> Opened:
    """The array, or the first multiscale image of the group, that is called `name` in `root`."""
    node = root[name] if name else root
    if hasattr(node, "shape"):
        axes = "".join(filter(None, getattr(node.metadata, "dimension_names", None) or ())).upper()
        axes = axes if len(axes) == node.ndim else "YX".rjust(node.ndim, "Q")
        return Opened(Stack(_ZarrArray(path, node), axes))
    ome = _metadata(node)
    image = _intrinsic(ome["multiscales"][0])
    # Before version 0.3 there were always five axes, and in it they were bare names.
    stated = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", "tczyx")]
    axes = "".join(map(_letter, stated))
    full, *coarser = (_ZarrArray(path, node[level["path"]]) for level in image["datasets"])
    names = tuple(str(c.get("label") or "") for c in ome.get("omero", {}).get("channels", ()))
    placement = _placement(image, axes)
    units = dict(zip(axes, (axis.get("unit") for axis in stated), strict=True))
    scale = Scale.of({axis: (step, units[axis]) for axis, (step, _) in placement.items()})
    stack = Stack(full, axes, scale, names, tuple(coarser), placement=placement)
    return Opened(stack, Note.parse(node.attrs.get(KEY)))


def _metadata(group: Any) -> dict[str, Any]:
    """A group's OME metadata. Version 0.5 moved it below the key "ome"."""
    return dict(group.attrs.get("ome", group.attrs))


def _intrinsic(image: dict[str, Any]) -> dict[str, Any]:
    """Version 0.6 has several coordinate systems. Keep the one that the levels lie in."""
    if "coordinateSystems" not in image:
        return image
    target = image["datasets"][0]["coordinateTransformations"][0]["output"]["name"]
    system = next(system for system in image["coordinateSystems"] if system["name"] == target)
    return {"axes": system["axes"], "datasets": image["datasets"]}


def _letter(axis: dict[str, str]) -> str:
    name = axis["name"].upper()
    return _LETTERS.get(axis.get("type", ""), name if name in tuple("TCZYX") else "Q")


def _placement(image: dict[str, Any], axes: str) -> dict[str, tuple[float, float]]:
    """The first level's step and start along each axis, through the transformations of all."""
    steps, starts = np.ones(len(axes)), np.zeros(len(axes))
    for owner in (image["datasets"][0], image):
        for transformation in owner.get("coordinateTransformations") or ():
            for one in transformation.get("transformations", [transformation]):
                steps *= one.get("scale", 1)
                starts = starts * one.get("scale", 1) + one.get("translation", 0)
    placed = zip(axes, steps.tolist(), starts.tolist(), strict=True)
    return {a: (step, at) for a, step, at in placed if a != "C" and step and np.isfinite(step + at)}


def _codecs(settings: Any) -> set[str]:
    """The names of the codecs in a list of them, and of those inside its shards."""
    names = set()
    for codec in filter(None, settings or ()):
        inner = codec.get("configuration", {})
        names |= {str(codec.get("id") or codec["name"]).removeprefix("numcodecs.")}
        names |= _codecs(inner.get("codecs")) | _codecs(inner.get("index_codecs"))
    return names


class _ZarrArray:
    """A Zarr array whose failures name its file."""

    def __init__(self, name: Path, array: Any) -> None:
        self._name, self._array, self.shape, self.dtype = name, array, array.shape, array.dtype
        check_piece(array.chunks, array.dtype.itemsize)
        stated = array.metadata.to_dict()
        if stated.get("dimension_separator") == "." and (name / array.path / "0").is_dir():
            raise JslError(
                "Its chunks lie in folders, but its .zarray lacks the dimension_separator /."
            )
        lists = stated.get("codecs"), stated.get("filters"), [stated.get("compressor")]
        if others := set().union(*map(_codecs, lists)) - _CODECS:
            raise JslError(f"The codec {min(others)} is not supported. Save it with zstd or blosc.")

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        with decoding(self._name, _KIND):
            return self._array[key]
