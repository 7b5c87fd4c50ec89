"""The edits that a result makes from its own objects: accept, split, merge, delete and redraw."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import compress

from jsl_napari.backend.core.arrays import Array, Ints
from jsl_napari.backend.corrections import edits as gestures
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.results.tilings import Tilings


class ObjectEditing(ABC):
    """The edits that are made from a result's objects, which `Result` and `LargeResult` share."""

    @property
    @abstractmethod
    def tilings(self) -> Tilings:
        """The labelled tilings, best first."""

    @abstractmethod
    def _objects(self) -> tuple[Ints, Ints]:
        """The (H, W) object ids and class ids."""

    @abstractmethod
    def _roles(self) -> tuple[dict[int, bool], Sequence[int]]:
        """Whether each class id is counted as objects, and the ids of the walls."""

    def _background(self) -> list[int]:
        """The class ids that a deleted object may take. Walls serve if there is no other."""
        counted, walls = self._roles()
        ids = [id_ for id_, own in counted.items() if not own]
        return [id_ for id_ in ids if id_ not in walls] or ids

    def accept_all(self, tiling: int | None = None) -> list[Edit]:
        """Pin every object and label.

        Parameters
        ----------
        tiling : int, optional
            The rank of a tiling to take them from. By default, they are pinned as they stand.

        Returns
        -------
        list of Edit
        """
        if tiling is None:
            counted = self._roles()[0]
            return gestures.pins_of(*self._objects(), [*compress(counted, counted.values())])
        return gestures.pins_of(self.tilings[tiling].segment_map, self.tilings[tiling].labels)

    def split(self, points: Sequence[gestures.Point], axis: int = 0) -> list[Edit]:
        """Cut an object along a line.

        Parameters
        ----------
        points : sequence of (row, column)
            The line's corners. It must run right across the object. In a volume they are
            (plane, row, column), and the whole object is cut.
        axis : int
            In a volume, the axis along which the line is seen. All points lie in one plane.

        Returns
        -------
        list of Edit
            A pin for each piece.
        """
        return gestures.split(*self._objects(), points, axis)

    def merge(self, first: gestures.Point, second: gestures.Point) -> Edit:
        """Join two objects, under the first one's class.

        Parameters
        ----------
        first, second : (row, column)
            A point on each. In a volume they are (plane, row, column).

        Returns
        -------
        Edit
        """
        return gestures.merge(*self._objects(), first, second)

    def confirm(self, point: gestures.Point) -> Edit:
        """Pin an object as it stands.

        Parameters
        ----------
        point : (row, column)
            A point on it. In a volume it is (plane, row, column).

        Returns
        -------
        Edit
        """
        return gestures.confirm(*self._objects(), point)

    def delete(self, point: gestures.Point) -> Edit:
        """Remove an object, by pinning its pixels as the background around it.

        Unlike other pins, this one also overrides the corrections and training labels under it.

        Parameters
        ----------
        point : (row, column)
            A point on it. In a volume it is (plane, row, column), and the whole object goes.

        Returns
        -------
        Edit
        """
        return gestures.delete(*self._objects(), point, self._background())

    def redraw(self, mask: Array, axis: int | None = None) -> list[Edit]:
        """Give a new outline to the object that a mask overlaps most. It keeps its class.

        Parameters
        ----------
        mask : (H, W) or (Z, H, W) array
            Nonzero within the new outline.
        axis : int, optional
            In a volume, redraw only those planes across this axis that the mask has pixels in.

        Returns
        -------
        list of Edit
            A pin of what the object loses, as background, and one of the object.
        """
        return gestures.redraw(*self._objects(), mask, self._background(), axis)
