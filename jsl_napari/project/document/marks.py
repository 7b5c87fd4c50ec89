"""All that the user has marked on one plane or volume: strokes, clicks, pins and bans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.corrections.edits import Edit, pinned, within
from jsl_napari.files.lazy import Lazy
from jsl_napari.project.document.sparse import SparseMap, SparsePatch


class Click(NamedTuple):
    """One pixel of one class. It lies over the strokes, so removing it leaves them whole."""

    pixel: tuple[int, ...]
    paint: int

    @property
    def box(self) -> Box:
        """The box of its one pixel."""
        return Box.of_pixel(self.pixel)


@dataclass(frozen=True, eq=False)
class EditPart(Edit):
    """What lies on one plane of a volume's pin or ban. Its parts share a `number`, from 1."""

    number: int


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks on one plane or volume. They are immutable: each method returns new marks.

    Classes are stored as paint values (see `LabelClass`), in the pins too. Clicks lie over strokes,
    and both over pins, so a new mark erases the older ones that would hide it.
    """

    strokes: SparseMap
    clicks: tuple[Click, ...] = ()
    edits: tuple[Edit, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.strokes.blocks or self.clicks or self.edits)

    @cached_property
    def paints(self) -> frozenset[int]:
        """The paint values in use."""
        pins = (edit.class_id for edit in self.edits if edit.class_id is not None)
        return self.strokes.values.union(pins, (click.paint for click in self.clicks))

    def painted(self, patch: SparsePatch) -> "Marks":
        """Add a stroke, which erases where its value is 0."""
        clicks = tuple(c for c in self.clicks if not patch.covers(c.pixel))
        return replace(self, strokes=self.strokes.patched(patch), clicks=clicks)

    def clicked(self, click: Click) -> "Marks":
        """Add a click, in place of any other on its pixel."""
        others = (c for c in self.clicks if c.pixel != click.pixel)
        return replace(self, clicks=(*others, click))

    def without(self, clicks: Sequence[Click]) -> "Marks":
        """Remove these clicks, which uncovers any strokes beneath them."""
        return replace(self, clicks=tuple(c for c in self.clicks if c not in clicks))

    def edited(self, edits: Sequence[Edit]) -> "Marks":
        """Add pins and bans. A pin erases the strokes and clicks of other classes under it."""
        strokes, clicks = self.strokes, self.clicks
        for edit in edits:
            if (paint := edit.class_id) is not None:
                start, mask = edit.region.start, edit.region.mask
                beneath, pin = strokes[edit.region.box], SparsePatch(start, paint, mask)
                if (others := mask & (beneath != 0) & (beneath != paint)).any():
                    strokes = strokes.patched(SparsePatch(start, 0, others))
                clicks = tuple(c for c in clicks if c.paint == paint or not pin.covers(c.pixel))
        return Marks(strokes, clicks, (*self.edits, *edits))

    def outlined(self, pin: Edit) -> "Marks":
        """Add a pin, and erase all strokes and clicks under it, which would spread beyond it."""
        return self.painted(SparsePatch(pin.region.start, 0, pin.region.mask)).edited([pin])

    def pin_at(self, pixel: tuple[int, ...]) -> Edit | None:
        """The latest pin on a pixel, if there is one."""
        pins = (edit for edit in reversed(self.edits) if edit.class_id is not None)
        return next(
            (e for e in pins if SparsePatch(e.region.start, 0, e.region.mask).covers(pixel)), None
        )

    def repainted(self, old: int, new: int) -> "Marks":
        """Give the marks of paint `old` the paint `new`, or remove them if `new` is 0."""
        if old not in self.paints:
            return self
        clicks = (c._replace(paint=new) if c.paint == old else c for c in self.clicks)
        edits = (replace(e, class_id=new) if e.class_id == old else e for e in self.edits)
        return Marks(
            self.strokes.replaced(old, new),
            tuple(click for click in clicks if click.paint),
            tuple(edit for edit in edits if edit.class_id != 0),
        )

    def touching(self, box: Box) -> list[object]:
        """The blocks, clicks and edits that meet `box`.

        If two `Marks` give equal lists they are the same in `box`, so its labels can be kept.
        """
        clicks = (click for click in self.clicks if click.box.meets(box))
        return [
            *self.strokes.under(box),
            *clicks,
            *(e for e in self.edits if e.region.box.meets(box)),
        ]

    def as_ids(self, table: NDArray) -> tuple["Ids", list[Edit]]:
        """The strokes and clicks as a map of class ids, and the edits in class ids.

        `table` is `ClassList.id_table`. Marks whose paint it maps to -1 are left out.
        """
        edits = [
            Edit(edit.region, None if edit.class_id is None else int(table[edit.class_id]))
            for edit in self.edits
        ]
        return Ids(self, table), [edit for edit in edits if edit.class_id != -1]

    def flattened(self, table: NDArray) -> "Ids":
        """Strokes, clicks and pins as one map of class ids, with -1 where there is none."""
        return Ids(self, table, self.as_ids(table)[1])


class Ids(Lazy):
    """Strokes and clicks over any `pins`, as a map of class ids that is read by box."""

    def __init__(self, marks: Marks, table: NDArray, pins: Sequence[Edit] = ()) -> None:
        self._marks, self._table, self._pins = marks, table, pins
        self.shape, self.dtype = marks.strokes.shape, table.dtype
        self.spatial = len(self.shape)

    @property
    def boxes(self) -> list[Box]:
        """Where the strokes and clicks are, which spares training a search."""
        strokes = (box for box, _ in self._marks.strokes.placed())
        return [*strokes, *(click.box for click in self._marks.clicks)]

    def read(self, box: Box) -> NDArray:
        """The class ids in `box`, with -1 where nothing is marked."""
        paints = self._marks.strokes[box]
        for click in self._marks.clicks:
            if click.box.meets(box):
                paints[click.box.relative_to(box)] = click.paint
        ids = self._table[paints]
        if pins := within(self._pins, box, self.shape):
            ids = pinned(pins, ids)[0].astype(self.dtype)
        return ids
