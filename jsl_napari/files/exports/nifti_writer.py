"""Ids as NIfTI. Those of a NIfTI image get its affine, so that they lie on it in any viewer."""

import gzip
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.files.access import replacing
from jsl_napari.files.axes import check_ome_axes, ome_axes
from jsl_napari.files.images.nifti import SUFFIXES, header_of
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.metadata import Note
from jsl_napari.files.scenes import suffix_of
from jsl_napari.files.stack import Stack, Volume, offset_of

_GEOMETRY = ("pixdim", "xyzt_units", "toffset", "qform_code", "quatern_b", "quatern_c",
             "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z", "sform_code", "srow_x", "srow_y",
             "srow_z")  # fmt: skip
"""The fields of a header that place its voxels. No other is copied, since some name the patient."""
_LONGEST = 2**15 - 1
"""An axis of NIfTI-1. A longer one takes NIfTI-2."""


def is_nifti_name(path: Path) -> bool:
    return suffix_of(path) in SUFFIXES


def check_fits(like: Stack) -> None:
    """Refuse an image that NIfTI cannot hold."""
    check_ome_axes(like.plane_axes, "NIfTI")


def write_nifti(
    path: Path, planes: Sequence[Pixels], like: Stack, dtype: DTypeLike, note: Note
) -> None:
    """Write ids plane by plane, with the `note` as a comment."""
    import nibabel

    check_fits(like)
    ids, letters = stacked(planes, like).array, ome_axes(like.plane_axes) + "YX"
    source = _source_header(like)
    # The file's axes, slowest first. A NIfTI image's stay as stored, whatever they are called.
    order = _stored_order(like, letters) if source else "TZYX"
    sizes = [ids.shape[letters.index(axis)] if axis in letters else 1 for axis in order]
    large = max(sizes) > _LONGEST or isinstance(source, nibabel.Nifti2Header)
    header = nibabel.Nifti2Header() if large else nibabel.Nifti1Header()
    rank = max(len(np.trim_zeros(np.subtract(sizes, 1), "f")), 2)
    header.set_data_shape(sizes[::-1][: max(rank, min(source["dim"][0], 3) if source else 0)])
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_intent("label")
    if source:
        for name in _GEOMETRY:
            header[name] = source[name]
    else:
        _place(header, like)
    header.extensions.append(
        nibabel.nifti1.Nifti1Extension("comment", note.text().encode() + b"\0")
    )
    dims = [letters.index(axis) for axis in order if axis in letters]
    with replacing(path) as stream:
        zipped = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 1, stream, 0) if zipped else nullcontext(stream) as out:
            header.write_to(out)
            for index in np.ndindex(*(ids.shape[dim] for dim in dims[:-2])):
                at = {dim: slice(i, i + 1) for dim, i in zip(dims, index, strict=False)}
                part = ids[*(at.get(dim, slice(0, n)) for dim, n in enumerate(ids.shape))]
                out.write(part.transpose(dims).astype(dtype, copy=False).tobytes())


def _source_header(like: Stack) -> Any:
    """The header of the NIfTI file that an image, or one of its volumes, is read from; or None."""
    whole = like.array.stack if isinstance(like.array, Volume) else like
    return header_of(whole.files[0]) if whole.files else None


def _stored_order(like: Stack, letters: str) -> str:
    """The image's axes in its file's order, with "1" for channels and for axes of length 1."""
    planes = iter(letters)
    sizes = zip(like.axes, like.sizes, strict=True)
    order = "".join(
        axis if axis in "YX" else next(planes) if n > 1 and axis not in "CS" else "1"
        for axis, n in sizes
    )
    return order.removesuffix("1") if isinstance(like.array, Volume) else order


def _place(header: Any, like: Stack) -> None:
    """Give the header the image's voxel size in mm, which viewers assume, and its position."""
    height, width = np.divide(like.spacing, 1000) if like.spacing else (1, 1)
    steps = np.array([width, height, width * (like.scale.aspect or 1)])
    affine = np.diag([*steps, 1])
    affine[:3, 3] = steps * [offset_of(like, axis) for axis in "XYZ"]
    header.set_qform(affine, "aligned")
    header.set_sform(affine, "aligned")
    header.set_xyzt_units("mm" if like.spacing else None)
