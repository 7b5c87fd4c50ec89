"""What a folder of outputs holds of a project's images: for the gallery, and the summary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.results.measures import Columns
from jsl_napari.batch.destination import facts_of, intact_merged
from jsl_napari.batch.thumbnails import Thumbnail
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.table import read_table
from jsl_napari.files.stack import Stack
from jsl_napari.project.document.entries import Entry
from jsl_napari.project.document.project import ProjectDocument
from jsl_napari.project.storage.stored_project import sources_of

_TINT = 0.45
"""The share of a class's colour in a thumbnail."""


@dataclass(frozen=True, eq=False)
class WrittenImage:
    """The results of one `entry`, which its outputs call `title`."""

    entry: Entry
    title: str
    thumbnail: Thumbnail
    unfamiliar: bool
    failed: bool
    """Whether a later batch failed to renew them."""

    def picture(self, stack: Stack, legend: Legend, clear: int | None) -> NDArray:
        """(h, w, 3) bytes: the entry's `stack`, tinted by every class but `clear`. This is slow."""
        labels, step = self.thumbnail.labels, self.thumbnail.step
        levels = (own for own in stack.levels if own.planes == stack.planes)
        level = [stack, *(own for own in levels if own.shape[1] * step >= stack.shape[1])][-1]
        stride = max(level.shape[1] // labels.shape[1], 1)
        pixels = np.atleast_3d(level.plane(self.thumbnail.plane)[::stride, ::stride])
        spans = zip(labels.shape, pixels.shape, strict=False)
        pixels = pixels[np.ix_(*(np.arange(n) * size // n for n, size in spans))]
        colours = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        if stack.dtype != np.uint8 or stack.channels != 3:
            low, high = np.percentile(colours, (0.5, 99.5), (0, 1))
            shares = ((colours - low) / np.where(high > low, high - low, 1)).clip(0, 1)
            colours = 255 * shares.mean(2, keepdims=True).repeat(3, 2)
        for id_ in {*legend.ids} - {clear}:
            own = labels == id_
            colours[own] += _TINT * (legend.rgb(id_) - colours[own])
        return np.ascontiguousarray(colours, np.uint8)


@dataclass(frozen=True, eq=False)
class Written:
    """The `images` in a `folder`, most doubtful first, and its `summary` if it has one."""

    folder: Path
    images: list[WrittenImage]
    summary: Columns | None


def reading_written(project: ProjectDocument, folder: Path) -> Callable[[], Written]:
    """A slow call that reads the folder's records."""
    entries = [entry for entry in project.entries if not entry.missing]
    sources = sources_of(project, entries)

    def read() -> Written:
        images = [
            WrittenImage(entry, own.title, own.thumbnail, own.unfamiliar, own.outdated)
            for entry, own in zip(entries, facts_of(sources, folder), strict=True)
            if own is not None and own.thumbnail is not None
        ]
        images.sort(key=lambda own: -own.thumbnail.doubt)
        summary = intact_merged("summary", folder)
        return Written(folder, images, read_table(summary) if summary else None)

    return read
