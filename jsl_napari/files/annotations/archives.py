"""Packed annotations: the zip of ImageJ's ROI Manager, and QuPath's GeoJSON in a zip or gzip."""

import gzip
import io
from collections import Counter
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.files.access import MAX_TEXT_BYTES, open_archive, read_json, read_member
from jsl_napari.files.annotations.annotation import Annotation
from jsl_napari.files.annotations.geojson import JSON, is_geojson, read_geojson
from jsl_napari.files.annotations.imagej import read_rois
from jsl_napari.files.stack import Stack


def read_zip(stream: BinaryIO, image: Stack) -> Annotation:
    """Read all the ROIs in a zip file or, if it has none, all its GeoJSON."""
    archive = open_archive(stream)
    uses = Counter(m for m in map(PurePosixPath, archive.namelist()) if not m.name.startswith("."))
    if rois := [member for member in uses if member.suffix.lower() == ".roi"]:
        repeats = first_few([member.name for member in rois if uses[member] > 1])
        notices = [f"Several ROIs are stored as {repeats}. The last of each is read."]
        files = [(member.stem, read_member(archive, str(member))) for member in rois]
        return read_rois(files, image, notices * bool(repeats))
    texts = (read_member(archive, str(m)) for m in uses if m.suffix.lower() in JSON)
    if not (documents := [*filter(is_geojson, map(read_json, map(io.BytesIO, texts)))]):
        raise JslError("The zip file holds neither ImageJ's ROIs nor GeoJSON.")
    return read_geojson(documents if documents[1:] else documents[0], image)


def read_gzipped_json(stream: BinaryIO) -> Any:
    """The JSON document in a gzip file. No more is unpacked than the limit of a text file."""
    with gzip.open(stream) as unpacked:
        return read_json(io.BytesIO(unpacked.read(MAX_TEXT_BYTES + 1)))
