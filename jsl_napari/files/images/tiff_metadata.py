"""What a TIFF says of its pixel size and channels, in the dialect of the program that wrote it.

The dialects are those of OME, ImageJ, slide scanners, Zeiss's LSM and electron microscopes. Without
any, there are the resolution tags.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import RESUNIT, TiffFile

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import read_bytes
from jsl_napari.files.images.arrays import rescaled
from jsl_napari.files.images.origin import Origin
from jsl_napari.files.metadata import Note
from jsl_napari.files.scale import PRINT_DPI, Scale, unit_symbol

_OVERVIEW = re.compile(r"(.* - )?(label|macro|overview|thumbnail|slide ?preview)( image)?", re.I)
_ZEISS_WIDTH = 1024
"""A Zeiss SEM states the size that a pixel would have in an image of this width."""
_GATAN_TAGS = {"X": (65009, 65003), "Y": (65010, 65004), "Z": (65011, 65005)}
"""The tags in which DigitalMicrograph states each axis's step, and its unit."""
_TESCAN_TAG = 50431
_PER_CENTIMETRE = 1000
"""From so many on, pixels that are said to be per µm and per cm at once are per cm."""
_LIKELY_ASPECTS = (0.1, 100)
"""The Z steps, in pixel widths, within which ImageJ's default of one unit is believed."""


@dataclass(frozen=True)
class Metadata:
    """An image's scale, the names of its channels, and our own note. Each may be empty."""

    scale: Scale = field(default_factory=Scale)
    names: tuple[str, ...] = ()
    note: Note = field(default_factory=Note)


def metadata_of(file: TiffFile, every: list[Any]) -> list[Metadata]:
    """What the file says of each of these of its series, which are in their own order."""
    root = ElementTree.fromstring(file.ome_metadata) if file.ome_metadata else None
    if root is None or not (images := root.findall("{*}Image")):
        return [_plain_metadata(file, series) for series in every]
    # tifffile leaves out the images that it finds no planes of, so the rest are known by name.
    rest, found = iter(images), {}
    for series in file.series:
        named = (own for own in rest if own.get("Name", "") in ("", series.name))
        found[id(series)] = next(named, images[0])
    return [_ome_metadata(found[id(series)]) for series in every]


def is_overview(name: str | None) -> bool:
    """Whether an image is called as slide scanners call their photographs of the whole slide."""
    return bool(_OVERVIEW.fullmatch(name or ""))


def companion_of(file: TiffFile, path: Path) -> Path | None:
    """The file to which the OME-TIFF at `path` leaves its metadata, if it does."""
    if "BinaryOnly" not in (file.ome_metadata or ""):
        return None
    if (link := ElementTree.fromstring(str(file.ome_metadata)).find("{*}BinaryOnly")) is None:
        return None
    if not (companion := path.parent / Path(link.attrib["MetadataFile"]).name).is_file():
        raise JslError(
            f"Its axes and channels are stated in {companion.name}, which is not beside it."
        )
    return companion


def may_describe_others(file: TiffFile) -> bool:
    """Whether an OME-TIFF's metadata has several images, and names files. It is not parsed."""
    xml = str(file.ome_metadata)
    return "FileName" in xml and len(re.findall(r"<(?:\w+:)?Image[\s>]", xml)) > 1


def own_ome(file: TiffFile, path: Path, companion: Origin | None) -> ElementTree.Element:
    """The OME metadata of the OME-TIFF at `path`, less the images that lie wholly in other files.

    Each file of a plate may describe all its wells, and tifffile would open every one of them.
    """
    root = ElementTree.fromstring(str(file.ome_metadata))
    if companion:
        uuid = root.get("UUID", "")  # By this, tifffile knows the file's own planes.
        with companion.open() as stream:
            root = ElementTree.fromstring(_xml_in(stream))
        root.set("UUID", uuid)

    def is_elsewhere(image: ElementTree.Element) -> bool:
        links = [part.find("{*}UUID") for part in image.iterfind("{*}Pixels/{*}TiffData")]
        return bool(links) and not any(
            link is None or link.text == root.get("UUID") or link.get("FileName") == path.name
            for link in links
        )

    images = root.findall("{*}Image")
    if len(others := {*filter(is_elsewhere, images)}) < len(images):
        root[:] = [child for child in root if child not in others]
    return root


def calibration(file: TiffFile, dtype: np.dtype, indices: bool) -> Callable[..., NDArray] | None:
    """From the stored integers to the values that ImageJ measures, if a straight line leads there.

    ImageJ stores signed integers this way. With `indices`, no other line counts.
    """
    imagej = file.imagej_metadata or {}
    if imagej.get("cf") != 0 or dtype.kind != "u" or "vunit" not in imagej:
        return None
    slope, offset = float(imagej.get("c1", 1)), float(imagej.get("c0", 0))
    if (slope, offset, dtype) == (1, -(2**15), np.uint16):
        return partial(rescaled, np.int16, slope, offset)
    plain = indices or (slope, offset) == (1, 0) or not slope
    return None if plain else partial(rescaled, np.float32, slope, offset)


def _xml_in(stream: BinaryIO) -> str:
    """The OME-XML of a text file or a TIFF."""
    stream.seek(0)
    is_tiff = stream.read(2) in (b"II", b"MM")
    stream.seek(0)
    return str(TiffFile(stream).ome_metadata) if is_tiff else read_bytes(stream).decode("utf-8-sig")


def _ome_metadata(image: ElementTree.Element) -> Metadata:
    pixels = image.findall("{*}Pixels")[0]
    steps = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    }
    scale = Scale.of(steps)
    if set(scale.sizes.values()) == {1} and "PhysicalSizeXUnit" not in pixels.attrib:
        scale = Scale()  # Writers that know no size put a bare 1.0 there.
    channels = pixels.findall("{*}Channel")
    named = len(channels) == int(pixels.get("SizeC", 0))
    names = tuple(channel.get("Name", "") for channel in channels) if named else ()
    return Metadata(scale, names, Note.parse(image.findtext("{*}Description")))


def _plain_metadata(file: TiffFile, series: Any) -> Metadata:
    imagej, page = file.imagej_metadata or {}, series.keyframe
    own = (file.shaped_metadata or [{}])[0].get("Description") or imagej.get("Info")
    note, names = Note.parse(own), _channel_names(file, series)
    if note.content:
        return Metadata(note.scale, names, note)
    if imagej.get("unit"):
        return Metadata(_imagej_scale(imagej, page, "Z" in series.axes), names)
    for dialect in (_light_scale, _electron_scale):
        # A maker's block that cannot be understood is no reason to refuse the pixels.
        with suppress(LookupError, ValueError, TypeError, ArithmeticError):
            if (scale := dialect(file, page)) is not None:
                return Metadata(scale, names)
    return Metadata(_scale_from_resolution(page), names)


def _channel_names(file: TiffFile, series: Any) -> tuple[str, ...]:
    count = dict(zip(series.axes, series.shape, strict=True)).get("C", 0)
    if file.is_lsm:
        names = (file.lsm_metadata or {}).get("ChannelColors", {}).get("ColorNames", [])
    elif file.is_qpi and "S" not in series.axes:
        pages = [ElementTree.fromstring(page.description) for page in series]
        names = [own.findtext("Biomarker") or own.findtext("Name", "") for own in pages]
    else:
        labels = (file.imagej_metadata or {}).get("Labels", [])
        names = labels[:count] if isinstance(labels, list) else []
        if names and labels != names * (len(labels) // len(names)):  # There is one for each page.
            return ()
    return tuple(name.strip() for name in names) if len(names) == max(count, 1) else ()


def _imagej_scale(imagej: dict[str, Any], page: Any, deep: bool) -> Scale:
    """ImageJ's description names the unit, and the resolution tags count pixels in it."""
    unit, counts = imagej["unit"], page.resolution
    # Some writers count per cm, and name the µm in which to show that. ImageJ expects it of "um".
    in_microns = unit == "um" or (unit_symbol(str(unit)) == "µm" and counts[0] >= _PER_CENTIMETRE)
    length = 1e4 if in_microns and page.resolutionunit == RESUNIT.CENTIMETER else 1
    across, down = (length / count if count else None for count in counts)
    steps = {"X": (across, unit), "Y": (down, imagej.get("yunit", unit))}
    step = abs(float(imagej.get("spacing", 1)))  # ImageJ leaves out a step of 1.
    scale = Scale.of(steps | {"Z": (step, imagej.get("zunit", unit))})
    least, most = _LIKELY_ASPECTS
    believed = "spacing" in imagej or (deep and least <= (scale.aspect or 0) <= most)
    return scale if believed else Scale.of(steps)


def _light_scale(file: TiffFile, page: Any) -> Scale | None:
    """The scale of a file of Aperio, Zeiss's LSM or MetaMorph."""
    if found := re.search(r"\|MPP = (\d*\.?\d+)", page.description):
        return Scale.of(dict.fromkeys("YX", (found[1], "µm")))
    if lsm := file.lsm_metadata:
        return Scale.of_metres({axis: lsm[f"VoxelSize{axis}"] for axis in "ZYX"})
    if (stk := file.stk_metadata) and stk["SpatialCalibration"]:
        return Scale.of({a: (stk[f"{a}Calibration"], stk["CalibrationUnits"]) for a in "YX"})
    if (series := file.metaseries_metadata) and series["PlaneInfo"]["spatial-calibration-state"]:
        stated = {
            key.removeprefix("spatial-calibration-"): n for key, n in series["PlaneInfo"].items()
        }
        return Scale.of({axis: (stated[axis.lower()], stated["units"]) for axis in "YX"})
    return None


def _electron_scale(file: TiffFile, page: Any) -> Scale | None:
    """The scale of an electron microscope's file, whose resolution tags mean something else."""
    for width, height in _electron_pixels(file, page):
        return Scale.of_metres({"Y": height, "X": width})
    stated = {axis: tuple(map(page.tags.valueof, tags)) for axis, tags in _GATAN_TAGS.items()}
    return Scale.of(stated) if isinstance(stated["X"][1], str) else None


def _electron_pixels(file: TiffFile, page: Any) -> Iterator[tuple[Any, Any]]:
    """A pixel's width and height in metres, as each maker states them."""
    if fei := file.fei_metadata:
        yield fei["Scan"]["PixelWidth"], fei["Scan"]["PixelHeight"]
    if zeiss := file.sem_metadata:  # The named sizes are rounded, and may be missing.
        yield (size := zeiss[""][3] * _ZEISS_WIDTH / page.imagewidth), size
    if tvips := file.tvips_metadata:
        yield tvips["PixelSizeX"] * 1e-9, tvips["PixelSizeY"] * 1e-9
    if olympus := file.sis_metadata:
        yield olympus["pixelsizex"], olympus["pixelsizey"]
    if tescan := page.tags.valueof(_TESCAN_TAG):
        sizes = dict(re.findall(rb"PixelSize([XY])=([-+.\deE]+)", bytes(tescan)))
        yield sizes[b"X"], sizes[b"Y"]
    if "<TemReporter" in page.description:  # JEOL's resolution is that of the camera's chip.
        optics = "".join(re.findall("(?s)<ImageFormingSystem>.*</ImageForming", page.description))
        value = dict(re.findall(r"<(\w+)>([^<]*)</", optics))
        magnified = value.get("ModeString") == "MAG" and "eosTEM" in page.description
        length = 0.0254 if page.resolutionunit == RESUNIT.INCH else 0.01
        length = length / float(value["SelectorValue"]) if magnified else 0
        yield length / page.resolution[0], length / page.resolution[1]


def _scale_from_resolution(page: Any) -> Scale:
    """The scale by the resolution tags alone, in micrometres."""
    per_inch = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}.get(page.resolutionunit, 0)
    across, down = (count * per_inch for count in page.resolution)
    if min(across, down) <= PRINT_DPI + 1:
        return Scale()
    return Scale.of({"Y": (25400 / down, "µm"), "X": (25400 / across, "µm")})
