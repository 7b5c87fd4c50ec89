"""Leica's LIF, whose XML and blocks of pixels liffile finds.

The XML states the stride of every axis and channel, so any box is read straight from its block.
We walk it ourselves, since liffile keeps only one of the series that share a name. The tiles of a
scan that was not merged are scenes, and the steps of a spectral scan are channels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from xml.etree.ElementTree import Element

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import MAX_PLANES
from jsl_napari.files.images.arrays import Joined, as_line_scan, squeezed
from jsl_napari.files.images.origin import OPEN_FILES, Opened, Origin, Scenes
from jsl_napari.files.images.raw import Raw
from jsl_napari.files.scale import Scale
from jsl_napari.files.scenes import scene_names
from jsl_napari.files.stack import Stack

_LETTERS = {1: "X", 2: "Y", 3: "Z", 4: "T", 5: "C", 6: "R", 9: "C", 10: "M"}
"""By Leica's number. 5 and 9 are wavelengths, 6 is rotation, and 10 the stage's position."""
_DESCRIPTION = "Data/Image/ImageDescription"


@dataclass(frozen=True)
class _Axis:
    """`first` and `step` are in metres, and are 0 if the axis is no length."""

    letter: str
    size: int = 1
    stride: int = 0
    first: float = 0
    step: float = 0

    @classmethod
    def of(cls, stated: dict[str, str]) -> "_Axis":
        size = int(stated["NumberOfElements"])
        # The length runs from the centre of the first pixel to that of the last.
        step = float(stated["Length"]) / (size - 1) if size > 1 and stated["Unit"] == "m" else 0
        letter = _LETTERS.get(int(stated["DimID"]), "L")
        if not 0 < size <= (MAX_PLANES if letter in "CM" else 2**31):
            raise ValueError("the length of an axis")
        return cls(letter, size, int(stated["BytesInc"]), float(stated["Origin"]), step)


@lru_cache(OPEN_FILES)
def scenes(origin: Origin) -> Scenes:
    """Each series, under the names of the folders that it lies in."""
    from liffile import LifFile

    found = []
    with origin.open() as stream, LifFile(stream) as file:
        for names, element in _series(file.xml_element.findall("Element")[0], ()):
            block = file.memory_blocks.get(element.findall("Memory")[0].get("MemoryBlockID", ""))
            if block and not block.size:  # A scan that was set up, but never run.
                continue
            stated = element.iterfind(f"{_DESCRIPTION}/Dimensions/DimensionDescription")
            axes = [_Axis.of(own.attrib) for own in stated]
            tiles = next((axis for axis in axes if axis.letter == "M"), _Axis("M"))
            for tile in range(tiles.size):
                start = block.offset + tile * tiles.stride if block else None
                name = "_".join([*names, *[f"Tile {tile + 1}"] * (tiles.size > 1)])
                found.append((name, partial(_opened, origin, element, axes, start)))
    return dict(zip(scene_names(name for name, _ in found), (own for _, own in found), strict=True))


def _series(element: Element, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Element]]:
    """The images at and below `element`, with the names that lead to each."""
    if element.find(f"{_DESCRIPTION}/Dimensions/DimensionDescription") is not None:
        yield names, element
    for child in element.iterfind("Children/Element"):
        yield from _series(child, (*names, child.get("Name", "")))


def _opened(origin: Origin, element: Element, every: list[_Axis], start: int | None) -> Opened:
    if start is None:
        raise JslError("The file is cut short.")
    own = {axis.letter: axis for axis in every}
    axes = [axis for axis in every if axis.letter not in "YXCM" and axis.size > 1]
    axes = [*sorted(axes, key=lambda axis: -axis.stride), own.get("Y", _Axis("Y")), own["X"]]
    shape, strides = tuple(axis.size for axis in axes), tuple(axis.stride for axis in axes)
    channels = element.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    spectra = [axis for axis in every if axis.letter == "C" and axis.size > 1]
    # The tags 1, 2 and 3 are red, green and blue, which cameras store the other way round.
    if coloured := sorted(one.get("ChannelTag", "") for one in channels) == [*"123"]:
        channels.sort(key=lambda one: one.attrib["ChannelTag"])
    dyes = [""] * len(channels) if coloured or spectra else _dyes(element, channels)
    parts, names = [], []
    for number, *at in np.ndindex(len(channels), *(axis.size for axis in spectra)):
        channel, dye = channels[number], dyes[number]
        steps = [*zip(spectra, at, strict=True)]
        first = start + int(channel.attrib["BytesInc"]) + sum(a.stride * i for a, i in steps)
        width = next(n for n in (1, 2, 4, 8) if 8 * n >= int(channel.attrib["Resolution"]))
        dtype = f"<{'uf'[int(channel.attrib['DataType'])]}{width}"
        parts.append(Raw(origin, first, shape, dtype, strides))
        names.append(dye or ", ".join(f"{(a.first + a.step * i) * 1e9:.4g} nm" for a, i in steps))
    sizes = {axis.letter: axis.step for axis in axes}
    scale = Scale.of_metres(sizes | {"Y": sizes["Y"] or sizes["X"]})
    letters = "CS"[coloured and not spectra] + "".join(axis.letter for axis in axes)
    distinct = tuple(names) if len({*names}) == len(names) else ()
    return Opened(as_line_scan(squeezed(Stack(Joined(parts), letters, scale, distinct))))


def _dyes(element: Element, channels: list[Element]) -> list[str]:
    """A name for each channel, from the first of the places where Leica's programs state them."""
    image = element.findall("Data/Image")[0]
    settings = "ATLConfocalSettingDefinition"
    scans = image.findall(f".//LDM_Block_Sequential_List/{settings}")
    scanned = [
        getattr(scan.find(f".//MultiBand[@Channel='{int(own.attrib['Channel'])}']"), "attrib", {})
        for scan in scans or image.findall(f"Attachment/{settings}")
        for own in scan.iterfind(".//Detector[@IsActive='1'][@Channel]")
    ]
    for names in (
        [own.findtext("ChannelProperty[Key='DyeName']/Value", "") for own in channels],
        [band.get("DyeName", "") for band in scanned],
        [own.get("UserDefName", "") for own in image.iterfind(".//WideFieldChannelInfo")],
    ):
        if len(names) == len(channels) and any(names):
            return [name.removeprefix("Leica/").strip() for name in names]
    return [""] * len(channels)
