"""OME-Zarr images, of versions 0.1 to 0.6, and bare Zarr arrays, in a local directory."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece, decoding
from jsl_napari.files.images.origin import Opened
from jsl_napari.files.metadata import KEY, Note
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

_KIND = "an OME-Zarr image"
_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
"""One of these marks a directory as a Zarr: the first in version 3, and the others in version 2."""
_LETTERS = {"channel": "C", "time": "T"}
"""Our letters for OME-Zarr's types of axis."""
# A file chooses its own codecs, and some of those that are installed, such as pickle, run code.
_CODECS = {"blosc", "bytes", "bz2", "crc32c", "delta", "gzip", "lz4", "lzma", "sharding_indexed",
           "shuffle", "transpose", "zlib", "zstd"}  # fmt: skip


def is_zarr(path: Path) -> bool:
    """Whether `path` is a directory that is named or marked as a Zarr."""
    if not path.is_dir():
        return False
    return path.suffix.lower() == ".zarr" or any((path / mark).exists() for mark in _METADATA_FILES)


def open_zarr(path: Path) -> Opened:
    """Open the first multiscale image of a group, or the only series that bioformats2raw wrote."""
    import zarr

    with decoding(path, _KIND):
        node: Any = zarr.open(
            store=zarr.storage.LocalStore(path.absolute(), read_only=True), mode="r"
        )
        if isinstance(node, zarr.Array):
            axes = "".join(
                filter(None, getattr(node.metadata, "dimension_names", None) or ())
            ).upper()
            axes = axes if len(axes) == node.ndim else "YX".rjust(node.ndim, "Q")
            return Opened(Stack(_ZarrArray(path, node), axes, path=path))
        ome = _metadata(node)
        if "plate" in ome or "well" in ome:
            raise JslError("This holds a plate or a well. Give one of its fields, such as A/1/0.")
        if "multiscales" not in ome:
            if "1" in node and node["1"]["0"].shape == node["0"]["0"].shape:
                raise JslError("This holds several images. Give one of its numbered folders.")
            node = node["0"]
            ome = _metadata(node)
        image = _intrinsic(ome["multiscales"][0])
        # Before version 0.3 there were always five axes, and in it they were bare names.
        stated = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", "tczyx")]
        axes = "".join(map(_letter, stated))
        full, *coarser = (_ZarrArray(path, node[level["path"]]) for level in image["datasets"])
        names = tuple(str(c.get("label") or "") for c in ome.get("omero", {}).get("channels", ()))
        scale = _scale(image, axes, [axis.get("unit") for axis in stated])
        stack = Stack(full, axes, scale, names, tuple(coarser), path=path)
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


def _scale(image: dict[str, Any], axes: str, units: list[str | None]) -> Scale:
    """The first level's scale, times the one that all levels share."""
    sizes = np.ones(len(axes))
    for owner in (image["datasets"][0], image):
        for transformation in owner.get("coordinateTransformations") or ():
            for step in transformation.get("transformations", [transformation]):
                sizes *= step.get("scale", 1)
    return Scale.of(dict(zip(axes, zip(sizes.tolist(), units, strict=True), strict=True)))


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
