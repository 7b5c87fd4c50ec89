"""The marks of a volume, as a view of those on its planes.

A project keeps marks plane by plane, whether it works in 3D or not. So switching between the two
converts nothing and loses nothing, and a stroke is saved by writing only the planes that it is on.
A pin or a ban that goes through several planes is kept as an `EditPart` on each.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from weakref import WeakValueDictionary

import numpy as np

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.project.document.marks import Click, EditPart, Marks
from jsl_napari.project.document.sparse import Block, Corner, SparseMap

Planes = Mapping[int, Marks]
"""The marks on each plane of one volume that has any, by Z."""
_Parts = tuple[tuple[int, Edit], ...]
"""The flat edits that make up one of a volume's, each with its Z."""


@dataclass(frozen=True, eq=False)
class _Joined(Edit):
    """An edit of a volume, and the `parts` that it was made from."""

    parts: _Parts


# Marks and edits are compared by identity, so the same planes must give the same objects for as
# long as anyone holds those.
_volumes: WeakValueDictionary[object, Marks] = WeakValueDictionary()
_edits: WeakValueDictionary[_Parts, _Joined] = WeakValueDictionary()


def stacked(planes: Planes, shape: tuple[int, ...]) -> Marks:
    """The marks of a (Z, H, W) volume, given those on its planes."""
    ordered = tuple(sorted(planes.items()))
    if (marks := _volumes.get((ordered, shape))) is None:
        blocks = {(z, *at): b for z, own in ordered for at, b in own.strokes.blocks.items()}
        clicks = (Click((z, *c.pixel), c.paint) for z, own in ordered for c in own.clicks)
        edits = map(_joined, _grouped(dict(ordered)))
        marks = Marks(SparseMap(shape, blocks), tuple(clicks), tuple(edits))
        _volumes[ordered, shape] = marks
    return marks


def unstacked(marks: Marks, before: Planes) -> dict[int, Marks]:
    """The marks on each plane of a volume. A plane that has not changed keeps those of `before`."""
    blocks: dict[int, dict[Corner, Block]] = defaultdict(dict)
    clicks: dict[int, list[Click]] = defaultdict(list)
    edits: dict[int, list[Edit]] = defaultdict(list)
    for corner, block in marks.strokes.blocks.items():
        blocks[corner[0]][corner[1:]] = block
    for pixel, paint in marks.clicks:
        clicks[pixel[0]].append(Click(pixel[1:], paint))
    numbers = count(last_number(before.values()) + 1)
    for edit in marks.edits:
        for z, part in edit.parts if isinstance(edit, _Joined) else _cut(edit, next(numbers)):
            edits[z].append(part)
    planes = {}
    for z in sorted({*blocks, *clicks, *edits}):
        own, old = (blocks[z], tuple(clicks[z]), tuple(edits[z])), before.get(z)
        if old is None or own != (old.strokes.blocks, old.clicks, old.edits):
            old = Marks(SparseMap(marks.strokes.shape[1:], own[0]), *own[1:])
        planes[z] = old
    return planes


def last_number(planes: Iterable[Marks]) -> int:
    """The highest number that an `EditPart` on these planes has, or else 0."""
    parts = (e for own in planes for e in own.edits if isinstance(e, EditPart))
    return max((part.number for part in parts), default=0)


def _cut(edit: Edit, number: int) -> _Parts:
    """A part for each plane that an edit has pixels on. They share its mask's memory."""
    start, mask = edit.region.start, edit.region.mask
    return tuple(
        (start[0] + z, EditPart(Region(start[1:], mask[z]), edit.class_id, number))
        for z in np.flatnonzero(mask.any((1, 2))).tolist()
    )


def _grouped(planes: Planes) -> list[_Parts]:
    """The parts of each edit, oldest first. One that was made on a plane alone is its only part.

    That has no number, so it goes after the numbered edit that it follows on its plane.
    """
    groups: dict[tuple[int, ...], list[tuple[int, Edit]]] = defaultdict(list)
    for z, marks in planes.items():
        number = 0
        for place, edit in enumerate(marks.edits):
            if isinstance(edit, EditPart):
                number = edit.number
                groups[number, -1, edit.class_id or 0].append((z, edit))
            else:
                groups[number, z, place].append((z, edit))
    return [tuple(groups[key]) for key in sorted(groups)]


def _joined(parts: _Parts) -> _Joined:
    if (edit := _edits.get(parts)) is None:
        boxes = [Box((slice(z, z + 1), *part.region.box)) for z, part in parts]
        starts, stops = zip(*((box.start, box.stop) for box in boxes), strict=True)
        whole = Box.between(np.min(starts, 0).tolist(), np.max(stops, 0).tolist())
        mask = np.zeros(whole.shape, bool)
        for box, (_, part) in zip(boxes, parts, strict=True):
            mask[box.relative_to(whole)] |= part.region.mask
        edit = _edits[parts] = _Joined(Region(whole.start, mask), parts[0][1].class_id, parts)
    return edit
