"""The file that holds the marks of one plane."""

import zlib
from pathlib import Path

import numpy as np

from jsl_napari.backend.edits import Edit, Region
from jsl_napari.files.limits import check_piece
from jsl_napari.files.project_file import (
    ChunkRecord,
    EditRecord,
    MarksRecord,
    reading_record,
    require,
    write_record,
)
from jsl_napari.project.classes import MAX_PAINT
from jsl_napari.project.marks import Click, Marks
from jsl_napari.project.sparse import SIDE, Chunk, SparseMap


def write_marks(marks: Marks, path: Path) -> None:
    """Write them atomically."""
    chunks = (ChunkRecord(*at, chunk.packed) for at, chunk in marks.strokes.chunks.items())
    clicks = tuple((row, column, paint) for row, column, paint in marks.clicks)
    write_record(MarksRecord(tuple(chunks), clicks, tuple(map(_record, marks.edits))), path)


def read_marks(path: Path, shape: tuple[int, int]) -> Marks:
    """Read marks, which must lie on a plane of `shape`."""
    with reading_record(path, MarksRecord) as record:
        chunks = {(c.top, c.left): Chunk(c.values) for c in record.strokes}
        clicks = tuple(Click(*click) for click in record.clicks)
        marks = Marks(SparseMap(shape, chunks), clicks, tuple(map(_edit, record.edits)))
        spots = [*chunks, *(click[:2] for click in clicks)]
        for edit in record.edits:
            spots += [
                (edit.top, edit.left),
                (edit.top + edit.height - 1, edit.left + edit.width - 1),
            ]
        require(all(0 <= row < shape[0] and 0 <= column < shape[1] for row, column in spots))
        require(all(top % SIDE == left % SIDE == 0 for top, left in chunks))
        require(all(0 < paint <= MAX_PAINT for paint in marks.paints))
        return marks


def _record(edit: Edit) -> EditRecord:
    region = edit.region
    (height, width), packed = (
        region.mask.shape,
        zlib.compress(np.packbits(region.mask).tobytes(), 1),
    )
    return EditRecord(int(region.top), int(region.left), height, width, packed, edit.class_id)


def _edit(record: EditRecord) -> Edit:
    shape, count = (record.height, record.width), record.height * record.width
    require(min(shape) > 0)
    check_piece(shape, 1)
    bits = np.frombuffer(zlib.decompressobj().decompress(record.mask, -(-count // 8)), np.uint8)
    mask = np.unpackbits(bits)[:count].view(bool).reshape(shape)
    return Edit(Region(record.top, record.left, mask), record.paint)
