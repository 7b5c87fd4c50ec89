"""From what a program passes, be it an array, a stack or a path, to what the batch layer takes."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import as_pixels, read
from jsl_napari.backend.core.progress import Work, finish
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.results.result import Result
from jsl_napari.batch.run import Outcome
from jsl_napari.batch.sources import Source
from jsl_napari.files.access import about
from jsl_napari.files.annotations import pairing as reading
from jsl_napari.files.annotations.annotation import Annotation, notices_of
from jsl_napari.files.folders import output_names
from jsl_napari.files.frames import Frames, Index
from jsl_napari.files.images.opening import open_image
from jsl_napari.files.label_files import check_fit, open_labels
from jsl_napari.files.lazy import Mapped
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import Channels, Plane, Stack, Volume
from jsl_napari.terminal import tell, with_progress

T = TypeVar("T")
File: TypeAlias = PathLike[str] | str
Image: TypeAlias = ArrayLike | Stack | PathLike[str]
Edits: TypeAlias = Sequence[Edit] | Mapping[int | Index, Sequence[Edit]]
"""The edits of an image or a volume; or, for a stack, those of each plane or each volume."""

_COPIED_BYTES = 2**29
"""A budget: `detached` copies no larger array, so that a huge image is not held twice."""
_NOT_RGB = ("P", "PA", "CMYK", "YCbCr", "HSV")
"""The modes of Pillow whose values are neither grey nor red, green and blue."""


def run(work: Work[T], progress: bool) -> T:
    """Finish `work`, under a progress bar or in silence."""
    return with_progress(work) if progress else finish(work)


def run_batch(work: Work[Outcome], folder: File, progress: bool) -> Outcome:
    """Finish a batch, and say how it went if there is anything that the user must know."""
    outcome = run(work, progress)
    if outcome.replaced or outcome.unfamiliar or outcome.outdated or outcome.earlier:
        tell(outcome.summary(Path(folder)))
    return outcome


def detached(given: Any) -> Any:
    """A copy of an array: a result reads it again later, when the caller may have reused it."""
    small = type(given) is np.ndarray and given.nbytes <= _COPIED_BYTES
    return given.copy("K") if small else given


def from_keywords(kind: type[T], keywords: Mapping[str, Any]) -> T:
    """Make the dataclass `kind`, or say which keywords there are."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    if unknown := keywords.keys() - known:
        raise TypeError(f"There is no setting {min(unknown)!r}. Choose from {', '.join(known)}.")
    return kind(**keywords)


def as_stack(
    image: Image,
    axes: str | None = None,
    channels: Channels | None = None,
    spacing: Spacing | None = None,
) -> Stack:
    """Open a file or wrap an array, without reading it. A stack keeps its axes and pixel size."""
    if isinstance(image, str | PathLike):
        return open_image(Path(image), axes, channels, spacing)
    if isinstance(image, PIL.Image.Image) and image.mode in _NOT_RGB:
        image = np.asarray(image.convert("RGB"))
    if isinstance(image, Plane | Volume):
        image = image.as_stack()
    if isinstance(image, Stack):
        return image.with_channels(channels).with_default_spacing(spacing)
    return Stack.of(image, axes, channels, spacing=spacing)


def stack_behind(result: Result) -> Stack:
    """The image that `result` labels."""
    pixels = result.evidence.measured.image
    if isinstance(pixels, Plane | Volume):
        return pixels.as_stack()
    return as_stack(read(pixels), "ZYXC" if result.labels.ndim == 3 else None)


def as_ids(ids: Image, like: Stack) -> Stack:
    """Ids for each plane of `like`. An array may have further axes of length 1."""
    wanted = (*like.planes, *like.shape)
    if isinstance(ids, str | PathLike):
        return open_labels(Path(ids), like)
    if isinstance(ids, Stack):
        check_fit((*ids.planes, *ids.shape, *[ids.channels] * (ids.channels > 1)), wanted)
        return ids
    array, axes = as_pixels(ids), ""
    unmatched = list(zip(wanted, f"{like.plane_axes}YX", strict=True))
    for size in array.shape:
        if unmatched and unmatched[0][0] == size:
            axes += unmatched.pop(0)[1]
        elif size == 1:
            axes += "Q"
    if unmatched or len(axes) != len(array.shape):
        check_fit(tuple(array.shape), wanted)
    return Stack(array, axes)


def by_frame(edits: Edits, like: Stack) -> dict[Index, list[Edit]]:
    """The edits of each plane of `like` that has any, and those of each volume."""
    listed, found = not isinstance(edits, Mapping), dict[Index, list[Edit]]()
    for index, own in (edits if isinstance(edits, Mapping) else {(): edits}).items():
        if not isinstance(own, Sequence) or not all(isinstance(edit, Edit) for edit in own):
            raise JslError("Give each image's edits as one flat list, such as [pin(...), *split].")
        for edit in own:
            frames = Frames(like, in_3d=edit.region.mask.ndim == 3)
            if listed and frames.counts:
                raise JslError(
                    f"Give the edits of a stack by {frames.noun}, such as {{3: [pin(...)]}}."
                )
            found.setdefault(frame_index(index, frames), []).append(edit)
    return found


def frame_index(index: int | Index, frames: Frames) -> Index:
    """The index of a plane or a volume, as a tuple without negative numbers."""
    given, noun = np.atleast_1d(index).tolist(), frames.noun
    try:
        return tuple(range(size)[i] for size, i in zip(frames.counts, given, strict=True))
    except (IndexError, TypeError, ValueError):
        if frames.volumes and not frames.counts:
            raise JslError(f"The image is one volume, so it takes no index {index}.") from None
        raise JslError(
            f"There is no {noun} {index} among {noun}s of shape {frames.counts}."
        ) from None


def as_source(
    stack: Stack, corrections: Image | None = None, edits: Edits = (), masks: Sequence[Image] = ()
) -> Source:
    """A stack with what the user says of it. Each of the `masks` is one segment a frame."""
    marks, segments = {}, []
    if corrections is not None:
        with about("corrections"):
            ids = as_ids(corrections, stack)
        marks = {index: ids.plane(index) for index in stack.indices()}
    for i, mask in enumerate(masks):
        with about(f"masks[{i}]"):
            ids = as_ids(mask, stack)
        planes = [Mapped(_nonzero, ids.plane(index)) for index in stack.indices()]
        segments.append(stacked(planes, stack))
    name = output_names([stack.path])[0] if stack.path else Path("image")
    return Source(
        name, stack, marks, by_frame(edits, stack), segments, next(iter(stack.files), None)
    )


def _nonzero(values: np.ndarray) -> np.ndarray:
    return values != 0


def read_annotation(path: File, image: Image, axes: str | None = None) -> Annotation:
    """Read the annotation of an image, and print what it leaves out.

    Parameters
    ----------
    path : path
        A file of any annotation format, or a folder of masks.
    image : array, Stack or path
        The image that it annotates, which gives shapes their canvas.
    axes : str, optional
        The image's axes, as in `train`.

    Returns
    -------
    Annotation
        It has `labels` (a `Stack` of class ids), `objects` (a `Stack` of object ids, or None),
        `names` by id, and `notices`. `train` takes it in place of an array of labels.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> import tifffile
    >>> tifffile.imwrite("labels.tif", np.array([[1, 1, 2], [1, 2, 2]], np.uint8))
    >>> annotation = jsl.read_annotation("labels.tif", np.zeros((2, 3)))
    >>> annotation.labels.plane()[:, :].tolist()
    [[1, 1, 2], [1, 2, 2]]
    """
    found = reading.read_annotation(Path(path), as_stack(image, axes))
    for notice in notices_of([found]):
        tell(notice)
    return found
