"""The file that holds the marks of one plane. docs/project-format.md describes its keys."""

import zlib
from pathlib import Path

import numpy as np

from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.files.access import check_piece
from jsl_napari.files.project_file import (
    BlockRecord,
    EditRecord,
    MarksRecord,
    reading_record,
    require,
    write_record,
)
from jsl_napari.project.document.marks import Click, EditPart, Marks
from jsl_napari.project.document.palette import MAX_PAINT
from jsl_napari.project.document.sparse import SIDE, Block, Corner, SparseMap


def write_marks(marks: Marks, path: Path) -> None:
    """Write the marks of one plane, atomically."""
    blocks = (BlockRecord(y, x, block.packed) for (y, x), block in marks.strokes.blocks.items())
    clicks = tuple((row, column, paint) for (row, column), paint in marks.clicks)
    write_record(MarksRecord(tuple(blocks), clicks, tuple(map(_record, marks.edits))), path)


def read_marks(path: Path, shape: tuple[int, ...]) -> Marks:
    """Read marks, which must lie on a plane of `shape`."""
    with reading_record(path, MarksRecord) as record:
        blocks: dict[Corner, Block] = {(c.top, c.left): Block(c.values) for c in record.strokes}
        clicks = tuple(Click((row, column), paint) for row, column, paint in record.clicks)
        marks = Marks(SparseMap(shape, blocks), clicks, tuple(map(_edit, record.edits)))
        spots = [*blocks, *(click.pixel for click in clicks)]
        for edit in record.edits:
            spots += [
                (edit.top, edit.left),
                (edit.top + edit.height - 1, edit.left + edit.width - 1),
            ]
        require(all(0 <= row < shape[0] and 0 <= column < shape[1] for row, column in spots))
        require(all(top % SIDE == left % SIDE == 0 for top, left in blocks))
        require(all(0 < paint <= MAX_PAINT for paint in marks.paints))
        return marks


def _record(edit: Edit) -> EditRecord:
    region = edit.region
    (top, left), (height, width) = map(int, region.start), region.mask.shape
    packed = zlib.compress(np.packbits(region.mask).tobytes(), 1)
    number = edit.number if isinstance(edit, EditPart) else None
    return EditRecord(top, left, height, width, packed, edit.class_id, number)


def _edit(record: EditRecord) -> Edit:
    shape, count = (record.height, record.width), record.height * record.width
    require(min(shape) > 0)
    check_piece(shape, 1)
    bits = np.frombuffer(zlib.decompressobj().decompress(record.mask, -(-count // 8)), np.uint8)
    mask = np.unpackbits(bits)[:count].view(bool).reshape(shape)
    region = Region((record.top, record.left), mask)
    if record.number is None:
        return Edit(region, record.paint)
    return EditPart(region, record.paint, record.number)
