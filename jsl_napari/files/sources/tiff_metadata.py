"""The pixel size and the channel names of a TIFF, in the dialects of OME, ImageJ and Aperio."""

import re
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile

from jsl_napari.files.note import Note
from jsl_napari.files.scale import PRINT_DPI, Scale


def described(file: TiffFile, page: Any) -> tuple[Scale, tuple[str, ...], Note]:
    """The scale, the names of the channels, and any note of ours."""
    if (
        file.ome_metadata
        and (image := ElementTree.fromstring(file.ome_metadata).find("{*}Image")) is not None
    ):
        return _ome(image)
    if (note := Note.parse((file.shaped_metadata or [{}])[0].get("Description"))).content:
        return note.scale, (), note
    across, down = (1 / count if count else None for count in page.resolution)
    if (imagej := file.imagej_metadata or {}).get("unit"):
        steps = {"X": (across, "unit"), "Y": (down, "yunit"), "Z": (imagej.get("spacing"), "zunit")}
        scale = Scale.of(
            {a: (size, imagej.get(u, imagej["unit"])) for a, (size, u) in steps.items()}
        )
    elif found := re.search(r"\|MPP = (\d*\.?\d+)", page.description):
        scale = Scale.of(dict.fromkeys("YX", (found[1], "µm")))
    else:
        scale = _resolved(page)
    labels = imagej.get("Labels", [])
    names = labels[: imagej.get("channels", 0)] if isinstance(labels, list) else []
    named = names and labels == names * (len(labels) // len(names))  # There is one for each page.
    return scale, tuple(names) if named else (), Note.parse(imagej.get("Info"))


def _ome(image: ElementTree.Element) -> tuple[Scale, tuple[str, ...], Note]:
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
    return scale, names, Note.parse(image.findtext("{*}Description"))


def _resolved(page: Any) -> Scale:
    """The scale by the resolution tags alone, in micrometres."""
    per_inch = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}.get(page.resolutionunit, 0)
    across, down = (count * per_inch for count in page.resolution)
    if min(across, down) <= PRINT_DPI + 1:
        return Scale()
    return Scale.of({"Y": (25400 / down, "µm"), "X": (25400 / across, "µm")})
