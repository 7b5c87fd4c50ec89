"""Boxes: the one way in which a rectangular part of an image is named."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product


class Box(tuple[slice, ...]):
    """A slice with a start and a stop for each spatial axis, so that `array[box]` reads it.

    Nothing here assumes two axes.

    Examples
    --------
    >>> box = Box.at((10, 20), (5, 8))
    >>> box.stop
    (15, 28)
    >>> box.grown(12, (24, 100)).start
    (0, 8)
    >>> [part.shape for part in box.split((5, 6))]
    [(5, 6), (5, 2)]
    """

    __slots__ = ()

    @classmethod
    def between(cls, start: Sequence[int], stop: Sequence[int]) -> "Box":
        """The box from its first pixel up to, and without, `stop`."""
        return cls(map(slice, start, stop))

    @classmethod
    def at(cls, start: Sequence[int], shape: Sequence[int]) -> "Box":
        """The box of `shape` whose first pixel is `start`."""
        return cls([slice(first, first + size) for first, size in zip(start, shape, strict=False)])

    @classmethod
    def of_pixel(cls, pixel: Sequence[int]) -> "Box":
        """The box that holds one pixel."""
        return cls.at(pixel, [1] * len(pixel))

    @classmethod
    def whole(cls, shape: Sequence[int], axes: int = 2) -> "Box":
        """All of an image, whose `shape` may go on with channels after its spatial `axes`."""
        return cls([slice(0, size) for size in shape[:axes]])

    @property
    def start(self) -> tuple[int, ...]:
        """The first pixel."""
        return tuple([span.start for span in self])

    @property
    def stop(self) -> tuple[int, ...]:
        """One past the last pixel, along each axis."""
        return tuple([span.stop for span in self])

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each side."""
        return tuple([span.stop - span.start for span in self])

    @property
    def size(self) -> int:
        """How many pixels it holds."""
        return math.prod(max(side, 0) for side in self.shape)

    def grown(self, margin: int | Sequence[int], shape: Sequence[int]) -> "Box":
        """The box with a margin on every side, as far as an image of `shape` goes."""
        spans = zip(self, self._each(margin), shape, strict=False)
        return Box([slice(max(s.start - m, 0), min(s.stop + m, n)) for s, m, n in spans])

    def enlarged(self, factor: int | Sequence[int]) -> "Box":
        """The same part of an image that is `factor` times as large."""
        spans = zip(self, self._each(factor), strict=True)
        return Box([slice(span.start * n, span.stop * n) for span, n in spans])

    def shrunk(self, factor: int | Sequence[int]) -> "Box":
        """The smallest box that covers this one in an image `factor` times as small."""
        spans = zip(self, self._each(factor), strict=True)
        return Box([slice(span.start // n, -(-span.stop // n)) for span, n in spans])

    def _each(self, number: int | Sequence[int]) -> Sequence[int]:
        """A number for each axis, given those or one for all."""
        return number if isinstance(number, tuple | list) else [number] * len(self)  # type: ignore[list-item]

    def moved(self, offset: Sequence[int]) -> "Box":
        """The box, shifted along each axis."""
        return Box([slice(s.start + n, s.stop + n) for s, n in zip(self, offset, strict=True)])

    def relative_to(self, frame: "Box") -> "Box":
        """The box in coordinates that start at the first pixel of `frame`."""
        return self.moved([-span.start for span in frame])

    def meets(self, other: "Box") -> bool:
        """Whether two boxes, neither of them empty, share a pixel."""
        return all(a.start < b.stop and b.start < a.stop for a, b in zip(self, other, strict=True))

    def overlap(self, other: "Box") -> "Box":
        """The pixels that two boxes share. If there are none, its `size` is 0."""
        pairs = zip(self, other, strict=True)
        return Box([slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs])

    def split(self, shape: Iterable[int]) -> list["Box"]:
        """Boxes of at most `shape` that partition it, with the last axis running fastest."""
        sides = (
            [slice(i, min(i + step, span.stop)) for i in range(span.start, span.stop, step)]
            for span, step in zip(self, shape, strict=True)
        )
        return [*map(Box, product(*sides))]

    def over_grid(self, cell: Iterable[int]) -> Iterator[tuple[tuple[int, ...], "Box", "Box"]]:
        """Lay the box over a grid of cells of that shape, such as TIFF tiles or chunks' cores.

        For each cell that it meets, this gives the cell's index, and the pixels that the two share:
        in the cell's coordinates, and in the box's. All stitching is a loop over these.

        Examples
        --------
        >>> for index, in_cell, in_box in Box.at((2, 8), (3, 4)).over_grid((10, 10)):
        ...     print(index, in_cell.start, in_box.start, in_box.shape)
        (0, 0) (2, 8) (0, 0) (3, 2)
        (0, 1) (2, 0) (0, 2) (3, 2)
        """

        def along(span: slice, side: int) -> Iterator[tuple[int, slice, slice]]:
            for i in range(span.start // side, -(-span.stop // side)):
                low, high = max(span.start, i * side), min(span.stop, (i + 1) * side)
                in_cell = slice(low - i * side, high - i * side)
                yield i, in_cell, slice(low - span.start, high - span.start)

        for sides in product(*map(along, self, cell)):
            index, in_cell, in_box = zip(*sides, strict=True)
            yield index, Box(in_cell), Box(in_box)

    def __hash__(self) -> int:
        return hash((self.start, self.stop))
