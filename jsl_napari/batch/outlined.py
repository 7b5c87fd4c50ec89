"""Writing the objects that the user has pinned as one COCO file, which takes no model."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.core.pixels import all_of, read
from jsl_napari.backend.corrections.edits import pinned
from jsl_napari.backend.features.planes import MAX_PIXELS
from jsl_napari.backend.results.proofreading import with_pins
from jsl_napari.batch.planned_frame import FrameMarks
from jsl_napari.batch.resuming import VERSION
from jsl_napari.batch.sources import Source
from jsl_napari.batch.writing import title_of
from jsl_napari.files.exports.coco_writer import merge_coco, write_coco
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import MeasuredRegion, find_regions

_LEAST_REST = 10
"""What later pins leave of an earlier one is no object if it has fewer pixels."""


def write_outlined(
    path: Path, sources: Sequence[Source], legend: Legend, polygons: bool
) -> tuple[int, int]:
    """Write the pins of the `legend`'s classes. Return how many, and on how many of the `sources`.

    An image without any is left out, since a training would take it for one without objects.
    """
    parts, count = list[Path](), 0
    with tempfile.TemporaryDirectory(prefix="jsl-") as folder:
        for source in sources:
            if regions := [*_pins(source, legend.ids)]:
                parts.append(Path(folder, f"{len(parts)}.json"))
                write_coco(parts[-1], regions, source.stack, legend, title_of(source), polygons)
                deep = source.frames.volumes
                frame_of = source.stack.volume_index if deep else lambda plane: (plane, 0)
                count += len({(frame_of(own.plane)[0], own.id) for own in regions})
        if not parts:
            raise JslError("There is no outlined object yet. Use Segment, Polygon or Confirm.")
        merge_coco(parts, path, info={"version": VERSION, "method": "pinned by the user"})
    return count, len(parts)


def _pins(source: Source, class_ids: Collection[int]) -> Iterator[MeasuredRegion]:
    """Each pin's part in each plane, as far as no later pin and no stroke lies over it."""
    frames, whole = source.frames, all_of(source.frames.shape)
    for index in frames.indices():
        strokes, edits, _ = FrameMarks.of(source, index)
        if not any(edit.class_id in class_ids for edit in edits):
            continue
        if whole.size > MAX_PIXELS:
            raise JslError(
                f"{source.title}: The image is too large for this export. "
                "Use Label all, and write only the confirmed objects."
            )
        painted = np.full(whole.shape, UNKNOWN) if strokes is None else read(strokes, whole)
        labels, pins = pinned(edits, painted)
        counted, aspect = np.isin(labels, [*class_ids]), frames.pixel[0] / frames.pixel[-1]
        objects = with_pins(np.zeros_like(pins), pins, edits, counted, _LEAST_REST, aspect)
        planes = zip(*(own.reshape(-1, *own.shape[-2:]) for own in (labels, objects)), strict=True)
        for z, (classes, ids) in enumerate(planes):
            at = source.stack.plane_index(index, z) if frames.volumes else index
            yield from (own for own in find_regions(classes, ids, plane=at) if own.id)
