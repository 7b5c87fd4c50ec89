"""Zeiss's CZI, whose directory of subblocks czifile reads.

A subblock is a tile of pixels with a place along every axis. A scene is the mosaic of its tiles, in
which a later one covers an earlier, and what none covers is 0. We decode the tiles that a box
touches ourselves, since czifile reads only whole files, and knows neither pyramids nor zstd.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, BinaryIO
from xml.etree import ElementTree

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_piece
from jsl_napari.files.images.arrays import as_line_scan, squeezed
from jsl_napari.files.images.origin import OPEN_FILES, Opened, Origin, Scenes
from jsl_napari.files.images.raw import Raw
from jsl_napari.files.scale import Scale
from jsl_napari.files.scenes import scene_names
from jsl_napari.files.stack import Stack

_PLAIN, _JPEG, _LZW, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = _COMPRESSIONS = (0, 1, 2, 4, 5, 6)
_ORDER = "VHIRBTCZYX"
"""The axes of a scene: view, phase, illumination, rotation, block, and the usual ones."""
_DIMENSIONS = "Metadata/Information/Image/Dimensions"


@dataclass(frozen=True)
class _Tile:
    """A subblock. Its `start` and `size` count the scene's pixels along each of the `_ORDER`."""

    scene: int
    number: int
    """Its place in the mosaic's order."""
    start: tuple[int, ...]
    size: tuple[int, ...]
    stored: tuple[int, ...]
    """The length of each axis in the file, which is less than `size` in a pyramid."""
    dtype: np.dtype
    """That of a pixel, which has a shape if it is a colour."""
    compression: int
    position: int

    @classmethod
    def of(cls, entry: Any) -> "_Tile":
        if entry.file_part:
            raise JslError("It is split over several files. Save it as one from ZEN.")
        stated = {d.dimension: (d.start, d.size, d.stored_size) for d in entry.dimension_entries}
        start, size, stored = zip(*(stated.get(axis, (0, 1, 1)) for axis in _ORDER), strict=True)
        scene, number = (stated.get(axis, (0,))[0] for axis in "SM")
        dtype = np.dtype(entry.dtype.replace("F8", "c8"))
        return cls(
            scene, number, start, size, stored, dtype, entry.compression, entry.file_position
        )

    @property
    def shrinking(self) -> float:
        """How many of the scene's pixels each of its own is wide, along its longer side."""
        return max(self.size[-2:]) / max(self.stored[-2:])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its values, with the samples last."""
        return *self.stored, math.prod(self.dtype.shape)


@lru_cache(OPEN_FILES)
def scenes(origin: Origin) -> Scenes:
    """Each scene, by the name that it was given."""
    from czifile import CziFile

    with origin.open() as stream, CziFile(stream, multifile=False) as file:
        if max(file.header.directory_position, file.header.metadata_position) >= origin.stamp[0]:
            raise JslError("The file is cut short.")
        tiles = sorted(map(_Tile.of, file.subblock_directory), key=lambda tile: tile.number)
        xml = ElementTree.fromstring((file.metadata() or "<none/>").rstrip("\0"))
    by_scene, found = defaultdict(list), []
    for tile in tiles:
        by_scene[tile.scene].append(tile)
    titles = {own.get("Index"): own.get("Name") for own in xml.iterfind(f"{_DIMENSIONS}/S//Scene")}
    for scene, own in sorted(by_scene.items()):
        title, parts = titles.get(str(scene)) or f"Scene {scene + 1}", _mosaics(own)
        for number, part in enumerate(parts, 1):
            name = title + f"_Tile {number}" * (len(parts) > 1)
            found.append((name, partial(_opened, origin, part, xml)))
    return dict(zip(scene_names(name for name, _ in found), (own for _, own in found), strict=True))


def _mosaics(tiles: list[_Tile]) -> list[list[_Tile]]:
    """A scene's tiles as one mosaic; or apart, if they are all piled up in one place."""
    by_number = defaultdict(list)
    for tile in tiles:
        by_number[tile.number].append(tile)
    piled = len({(tile.start[-2:], tile.stored[-2:]) for tile in tiles}) == 1
    hidden = len({tile.start for tile in tiles}) < len(tiles)
    return [*by_number.values()] if piled and hidden else [tiles]


def _opened(origin: Origin, tiles: list[_Tile], xml: ElementTree.Element) -> Opened:
    if unknown := {tile.compression for tile in tiles} - {*_COMPRESSIONS}:
        raise JslError(
            f"Its compression, number {min(unknown)}, is not supported. Save it with zstd from ZEN."
        )
    if len({tile.dtype.shape for tile in tiles}) > 1:
        raise JslError("It has both colour and grey channels. Split them in ZEN.")
    if max(tile.position for tile in tiles) >= origin.stamp[0]:
        raise JslError("The file is cut short.")
    (finest, own), *pyramid = _levels(tiles)
    corner = np.min([tile.start for tile in own], axis=0)
    full = _Mosaic(origin, own, corner, finest)
    planes = {tile.start[:-2] for tile in own}
    coarser = tuple(
        _Mosaic(
            origin, level, corner, factor, [-(-n * finest // factor) for n in full.shape[-3:-1]]
        )
        for factor, level in pyramid
        if {tile.start[:-2] for tile in level} == planes
    )
    distances = xml.iterfind("Metadata/Scaling/Items/Distance")
    sizes = {one.get("Id", ""): float(one.findtext("Value") or 0) for one in distances}
    sizes = {
        "Y": sizes.get("Y") or sizes.get("X", 0),
        "X": sizes.get("X", 0),
        "Z": sizes.get("Z", 0),
    }
    deep = full.shape[_ORDER.index("Z")] > 1
    scale = Scale.of_metres({a: n * finest if a != "Z" else n * deep for a, n in sizes.items()})
    names = [one.get("Name", "") for one in xml.iterfind(f"{_DIMENSIONS}/Channels/Channel")]
    first, count = corner[_ORDER.index("C")], full.shape[_ORDER.index("C")]
    names = names if len(names) == count else names[first : first + count]
    axes = f"{_ORDER}S".replace("I", "L")  # To `axes`, I is an axis without a name.
    stack = Stack(full, axes, scale, tuple(names) * (full.shape[-1] == 1), coarser)
    lossy = any(tile.compression == _JPEG for tile in own)
    return Opened(as_line_scan(squeezed(stack)), lossy=lossy)


def _levels(tiles: list[_Tile]) -> list[tuple[float, list[_Tile]]]:
    """The tiles of each level, with its pixels' width in those of the scene. The finest is first.

    That is 1, except in PALM, whose pixels are finer. Each level shrinks the last by 2 or by 3.
    """
    finest = min(tile.shrinking for tile in tiles)
    shrunk = [tile for tile in tiles if tile.shrinking > finest * 1.25]
    largest = max(shrunk, key=lambda tile: math.prod(tile.stored), default=tiles[0])
    ratio = largest.shrinking / finest
    base = min((2, 3), key=lambda n: abs(math.log(ratio / n ** round(math.log(ratio, n)))))
    levels = defaultdict(list)
    for tile in tiles:
        levels[finest * base ** round(math.log(tile.shrinking / finest, base))].append(tile)
    return sorted(levels.items())


class _Mosaic:
    """The tiles of one level as an array. Its first pixel is the scene's at `corner`."""

    def __init__(
        self,
        origin: Origin,
        tiles: list[_Tile],
        corner: NDArray,
        factor: float,
        extent: Sequence[float] = (),
    ) -> None:
        self._origin, self._tiles = origin, tiles
        starts = np.array([tile.start for tile in tiles]) - corner
        starts[:, -2:] = np.round(starts[:, -2:] / factor)
        self._starts, self._stops = starts, starts + [tile.stored for tile in tiles]
        sizes = self._stops.max(axis=0).tolist()
        sizes[-2:] = map(int, extent or sizes[-2:])
        self.shape = (*sizes, min(tiles[0].shape[-1], 3))
        self.dtype = np.result_type(*{tile.dtype.base for tile in tiles})

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray:
        box, values = Box(key[:-1]), np.zeros(Box(key).shape, self.dtype)
        touched = ((self._starts < box.stop) & (self._stops > box.start)).all(axis=1)
        for number in np.flatnonzero(touched):
            place = Box.between(self._starts[number].tolist(), self._stops[number].tolist())
            shared = box.overlap(place)
            pixels = _read(self._origin, self._tiles[number], shared.relative_to(place))
            values[shared.relative_to(box)] = pixels[..., key[-1]]
        return values


def _read(origin: Origin, tile: _Tile, box: Box) -> NDArray:
    """A box of one tile, with its samples as grey or RGB."""
    if tile.compression == _PLAIN:  # A stitched scene may be one tile, of any size.
        with origin.open() as stream:
            array = Raw(origin, _subblock(tile, stream).data_offset, tile.shape, tile.dtype.base)
        pixels = array[*box, slice(0, tile.shape[-1])]
    else:
        pixels = origin.piece(tile.position, partial(_decode, tile))[box]
    return pixels[..., :3] if tile.compression in (_JPEG, _JPEG_XR) else pixels[..., 2::-1]


def _subblock(tile: _Tile, stream: BinaryIO) -> Any:
    from czifile import Segment
    from tifffile import FileHandle

    return Segment(FileHandle(stream, offset=0), tile.position).data()


def _decode(tile: _Tile, stream: BinaryIO) -> NDArray:
    check_piece(tile.shape, tile.dtype.base.itemsize)
    content = _subblock(tile, stream).data(raw=True)
    if tile.compression in (_JPEG, _JPEG_XR):
        jpeg = imagecodecs.jpeg8_decode if tile.compression == _JPEG else imagecodecs.jpegxr_decode
        # At the edge of a pyramid, ZEN may round a tile's size the other way than it states.
        pixels = np.atleast_3d(jpeg(content))[: tile.stored[-2], : tile.stored[-1]]
        lacking = [(0, n - own) for n, own in zip(tile.shape[-3:], pixels.shape, strict=True)]
        return np.pad(pixels, lacking, "edge").reshape(tile.shape)
    header = content[: content[0]] if tile.compression == _ZSTD_WITH_HEADER else b""
    unpack: Any = imagecodecs.lzw_decode if tile.compression == _LZW else imagecodecs.zstd_decode
    size = math.prod(tile.stored) * tile.dtype.itemsize
    values = np.frombuffer(unpack(content[len(header) :], out=size), np.uint8)
    if header[1:3] == b"\1\1" and tile.dtype.base.itemsize == 2:  # All low bytes, then all high.
        values = values.reshape(2, -1).T.ravel()
    return values.view(tile.dtype.base).reshape(tile.shape)
