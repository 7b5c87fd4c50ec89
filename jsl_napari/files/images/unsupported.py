"""The formats that we know but do not read, and how users can convert them."""

from collections.abc import Sequence
from pathlib import Path

from jsl_napari.backend.core.errors import JslError, counted, first_few
from jsl_napari.files.scenes import suffix_of

_BIO_FORMATS = "Convert it to OME-TIFF with Bio-Formats, in Fiji or with bfconvert."
_SLIDE = "Export it as OME-TIFF from QuPath, or convert it to OME-Zarr with bioformats2raw."
_MEDICAL = "Convert it to NIfTI, as 3D Slicer does."
_ELECTRON = "Export it as TIFF or MRC, or convert it with RosettaSciIO."
_PICTURE = "Save it as TIFF or PNG."
_FORMATS = {
    ".oib .oif .oir": ("an Olympus FluoView file", _BIO_FORMATS),
    ".zvi": ("a Zeiss AxioVision file", _BIO_FORMATS),
    ".lei .xlef .xlif": ("a Leica LCS or XLEF file", _BIO_FORMATS),
    ".dv .r3d": ("a DeltaVision file", _BIO_FORMATS),
    ".ics .ids": ("an ICS file", _BIO_FORMATS),
    ".nd": ("a MetaMorph experiment", _BIO_FORMATS),
    ".sld .sldy": ("a SlideBook file", _BIO_FORMATS),
    ".mvd2": ("a Volocity library", _BIO_FORMATS),
    ".pic": ("a Bio-Rad PIC file", _BIO_FORMATS),
    ".obf .msr": ("an Imspector file", _BIO_FORMATS),
    ".am": ("an Amira file", _BIO_FORMATS),
    ".vsi .ets": ("an Olympus cellSens file", _SLIDE),
    ".mrxs": ("a 3DHISTECH slide", _SLIDE),
    ".vms .vmu .ndpis": ("a Hamamatsu set of slides", _SLIDE),
    ".isyntax": ("a Philips iSyntax slide", "Convert it to OME-Zarr with isyntax2raw."),
    ".dcm .dicom .ima": ("a DICOM file", "Convert it to NIfTI with dcm2niix, or with 3D Slicer."),
    ".nrrd .nhdr": ("a NRRD file", _MEDICAL),
    ".mha .mhd": ("a MetaImage file", _MEDICAL),
    ".img .hdr": ("an Analyze or ENVI file", "Convert it to TIFF, or to NIfTI in one file."),
    ".mgz .mgh .mnc": ("a FreeSurfer or MINC file", _MEDICAL),
    ".dm3 .dm4": ("a Gatan DigitalMicrograph file", _ELECTRON),
    ".emd .emi .ser": ("a Velox or TIA file", _ELECTRON),
    ".eer": ("a Falcon camera's list of electrons", "Sum it to MRC, as RELION does."),
    ".txm .txrm": ("a Zeiss Xradia file", "Export it as TIFF."),
    ".heic .heif .avif .jxl": ("a HEIF, AVIF or JPEG XL picture", _PICTURE),
    ".jp2 .j2k": ("a JPEG 2000 picture", _PICTURE),
    ".psd .xcf .exr": ("a Photoshop, GIMP or OpenEXR picture", _PICTURE),
    ".cr2 .cr3 .nef .arw .dng .orf .raf .rw2": ("a camera's raw file", "Develop it to a TIFF."),
    ".avi .mp4 .mov .mkv": ("a video", "Save its frames as PNG, as ffmpeg does, or as a TIFF."),
    ".npy .npz .mat": ("an array of NumPy or MATLAB", "Load it in Python, or save it as TIFF."),
}
_BY_SUFFIX = {suffix: own for suffixes, own in _FORMATS.items() for suffix in suffixes.split()}
_BESIDE_IMAGES = {".txt", ".csv", ".tsv", ".xlsx", ".json", ".geojson", ".geojson.gz", ".xml",
                  ".ome", ".roi", ".zip", ".jsl", ".ilp", ".labeling", ".md", ".html", ".log",
                  ".yaml", ".yml", ".mdoc", ".lifext", ".db", ".ini", ".py", ".ipynb"}  # fmt: skip
"""Notes, annotations and the like, which nobody takes for images. They are left out in silence."""


def refuse_unsupported(file: Path) -> None:
    """Refuse a known format by its suffix. Some begin as a TIFF does, but with a mere preview."""
    if known := _BY_SUFFIX.get(suffix_of(file)):
        raise JslError("This is {}, which is not read. {}".format(*known))


def left_out(files: Sequence[Path]) -> str:
    """A notice that names these files of a folder, with advice on the first of a known format."""
    files = [file for file in files if suffix_of(file) not in _BESIDE_IMAGES]
    if not files:
        return ""
    files.sort(key=lambda file: suffix_of(file) not in _BY_SUFFIX)
    names = first_few([file.name for file in files])
    notice = f"Leaving out {counted(len(files), 'file')} of a kind that is not read: {names}."
    known = _BY_SUFFIX.get(suffix_of(files[0]))
    return f"{notice} {files[0].name} is {known[0]}. {known[1]}" if known else notice
