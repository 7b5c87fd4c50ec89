"""Images in HDF5 files, through h5py: those of Imaris, and plain data sets such as ilastik writes.

HDF5 can refer to other files: by links, by virtual data sets and by external storage. We follow
none of these, so opening a file reads that file alone.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import count, takewhile
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece
from jsl_napari.files.images.arrays import Joined, squeezed
from jsl_napari.files.images.origin import OPEN_FILES, Opened, Origin, Scenes
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

_SMALLEST_SIDE = 8
"""A data set with fewer than two axes of this length is a table, unless the file has no other."""
_PIECE_BYTES = 2**21
"""Small chunks are read together up to this size, since each read opens the file."""
_SHUFFLE, _LZ4 = 2, 32004
_BUILT_IN = {1, _SHUFFLE, 3, 4, 5, 6, 32000}
"""The filters that h5py brings: deflate, shuffle, Fletcher, szip, n-bit, scale-offset and LZF."""
_ELSEWHERE = "Its pixels lie in other files, which are not read unasked. Open those."


@lru_cache(OPEN_FILES)
def scenes(origin: Origin) -> Scenes:
    """The images of an Imaris file; or else each data set that can be an image, by its path."""
    import h5py

    found: dict[str, tuple[int, ...]] = {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind in "buif" and node.ndim > 1:
            found[name] = node.shape

    with _open(origin) as file:
        if "DataSetInfo" in [*file]:
            numbers = sorted(name[11:] for name in file if name.startswith("DataSetInfo"))
            return {f"Image {int(n or 0) + 1}": partial(_imaris, origin, n) for n in numbers}
        file.visititems(note)  # It follows no link to another file.
        links = (file.get(name, getlink=True) for name in file)
        if not found and any(isinstance(link, h5py.ExternalLink) for link in links):
            raise JslError(_ELSEWHERE)
    large = [name for name, shape in found.items() if sorted(shape)[-2] >= _SMALLEST_SIDE]
    return {name: partial(_data_set, origin, name) for name in large or found}


def _data_set(origin: Origin, name: str) -> Opened:
    """A data set with the axes and the sizes that ilastik or Fiji's HDF5 plugin states."""
    with _open(origin) as file:
        node = _own(file, name)
        array, stated = _DataSet(origin, name, _Layout(node)), node.attrs
        tags = json.loads(_text(stated.get("axistags", "{}"))).get("axes", [])
        labels = [tag["key"] for tag in tags] or map(_text, stated.get("DIMENSION_LABELS", ()))
        axes = "".join(label[:1] for label in labels).upper()
        microns = np.ravel(stated.get("element_size_um", ())).tolist()
        if len(axes) != node.ndim or not {*axes} >= {*"YX"}:
            axes = "ZYX" if len(microns) == node.ndim == 3 else "YX".rjust(node.ndim, "Q")
        sizes = zip("XYZ", microns[::-1], strict=False)
        steps: dict[str, Any] = {axis: (f"{size:.7g}", "µm") for axis, size in sizes}
        if tags and "axis_units" in stated:
            units = json.loads(_text(stated["axis_units"]))
            steps = {t["key"].upper(): (t.get("resolution"), units.get(t["key"])) for t in tags}
    return Opened(Stack(array, axes, Scale.of({a: n for a, n in steps.items() if a in axes})))


def _imaris(origin: Origin, number: str) -> Opened:
    """An Imaris image, which has a padded (Z, Y, X) data set for each level, time and channel."""
    with _open(origin) as file:
        info, levels = _own(file, f"DataSetInfo{number}"), list[Joined]()
        for level in _numbered(file, f"DataSet{number}", "ResolutionLevel"):
            times = _numbered(file, level, "TimePoint")
            channels = [own.rpartition("/")[2] for own in _numbered(file, times[0], "Channel")]
            layouts = [_Layout(_own(file, f"{times[0]}/{own}/Data")) for own in channels]
            stated = _own(file, f"{times[0]}/{channels[0]}").attrs
            shape = tuple(int(_text(stated[f"ImageSize{axis}"])) for axis in "ZYX")
            if levels and shape[0] != levels[0].shape[2]:  # A level of ours has all the planes.
                break
            pairs = [*zip(channels, layouts, strict=True)]
            sets = [
                [_DataSet(origin, f"{t}/{c}/Data", own, shape) for c, own in pairs] for t in times
            ]
            levels.append(Joined([*map(Joined, sets)]))
        names = [_text(_own(info, c).attrs.get("Name", "")) if c in info else "" for c in channels]
        image = {key: _text(value) for key, value in _own(info, "Image").attrs.items()}
    steps = {}
    for i, (axis, size) in enumerate(zip("XYZ", levels[0].shape[::-1], strict=False)):
        extent = float(image.get(f"ExtMax{i}", 0)) - float(image.get(f"ExtMin{i}", 0))
        steps[axis] = f"{abs(extent) / size * (size > 1):.7g}", image.get("Unit", "µm")
    named = tuple("" if name == "(name not specified)" else name for name in names)
    return Opened(squeezed(Stack(levels[0], "TCZYX", Scale.of(steps), named, tuple(levels[1:]))))


def _numbered(file: Any, group: str, kind: str) -> list[str]:
    """The paths of a group's members that are called "`kind` 0", "`kind` 1" and so on."""
    members = {*_own(file, group)}
    names = takewhile(members.__contains__, (f"{kind} {n}" for n in count()))
    return [f"{group}/{name}" for name in names]


def _text(value: Any) -> str:
    """An attribute as text. Imaris stores each as an array of single characters."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "S":
        value = b"".join(value.ravel().tolist())
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


@contextmanager
def _open(origin: Origin) -> Iterator[Any]:
    import h5py

    with origin.open() as stream, h5py.File(stream, "r") as file:
        yield file


def _own(node: Any, path: str) -> Any:
    """The group or data set at `path` below `node`, unless it lies in another file."""
    import h5py

    for name in path.split("/"):
        if isinstance(node.get(name, getlink=True), h5py.SoftLink | h5py.ExternalLink):
            raise JslError(_ELSEWHERE)
        node = node[name]
    if isinstance(node, h5py.Dataset) and (node.is_virtual or node.external):
        raise JslError(_ELSEWHERE)
    return node


class _Layout:
    """How a data set is stored. `piece` is the shape of what is decoded at once, if anything is."""

    def __init__(self, node: Any) -> None:
        self.shape, self.dtype, self.piece = node.shape, node.dtype, node.chunks
        settings = node.id.get_create_plist()
        self.filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
        if self.filters not in ([_LZ4], [_SHUFFLE, _LZ4]) and {*self.filters} - _BUILT_IN:
            raise JslError(
                f"Its compression, filter {max(self.filters)}, is not supported. Save it with gzip."
            )
        if self.piece:
            check_piece(self.piece, self.dtype.itemsize)
        if self.piece and _LZ4 not in self.filters:
            piece = [*self.piece]
            wide = sorted(np.argsort(self.shape, kind="stable")[-2:])
            while 4 * math.prod(piece) * self.dtype.itemsize <= _PIECE_BYTES:
                piece = [2 * size if dim in wide else size for dim, size in enumerate(piece)]
            self.piece = tuple(piece)


class _DataSet:
    """The data set called `name`, or as much of it as `shape` says."""

    def __init__(
        self, origin: Origin, name: str, layout: _Layout, shape: tuple[int, ...] = ()
    ) -> None:
        self._origin, self._name, self._layout = origin, name, layout
        self.shape, self.dtype = shape or layout.shape, layout.dtype
        if np.greater(self.shape, layout.shape).any():
            raise ValueError("the image is larger than its data set")

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        if self._layout.piece is None:
            with _open(self._origin) as file:
                return _own(file, self._name)[tuple(key)].reshape(Box(key).shape)
        values = np.empty(Box(key).shape, self.dtype)
        for index, in_piece, in_box in Box(key).over_grid(self._layout.piece):
            piece = self._origin.piece((self._name, index), partial(self._decode, index))
            values[in_box] = piece[in_piece]
        return values

    def _decode(self, index: tuple[int, ...], stream: BinaryIO) -> NDArray:
        import h5py

        layout = self._layout
        box = Box.at(np.multiply(index, layout.piece).tolist(), layout.piece)
        with h5py.File(stream, "r") as file:
            node = _own(file, self._name)
            if _LZ4 not in layout.filters:
                inside = box.grown(0, layout.shape)
                return node[tuple(inside)].reshape(inside.shape)
            if node.id.get_chunk_info_by_coord(box.start).byte_offset is None:
                return np.full(box.shape, node.fillvalue, self.dtype)
            skipped, content = node.id.read_direct_chunk(box.start)
        # Imaris compresses with LZ4, which h5py lacks. A chunk's mask has a bit for each filter.
        applied = [own for i, own in enumerate(layout.filters) if not skipped >> i & 1]
        if _LZ4 in applied:
            content = imagecodecs.lz4h5_decode(content, out=box.size * self.dtype.itemsize)
        values = np.frombuffer(content, np.uint8)
        if _SHUFFLE in applied:
            values = values.reshape(self.dtype.itemsize, -1).T.ravel()
        return values.view(self.dtype).reshape(box.shape)
