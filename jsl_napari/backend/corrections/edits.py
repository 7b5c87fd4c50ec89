"""Pins and bans of whole segments, and the gestures that make them: accept, split and more.

An edit is stored as pixels, so it outlives the bag that it was made on. Masks and maps have the
image's spatial axes: (H, W) for a picture, and (Z, H, W) for a volume.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage
from skimage.draw import line

from jsl_napari.backend.core.arrays import Array, Bools, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError

BANNED_OVERLAP = 0.8
"""A segment or pin with a greater intersection over union counts as the one that was banned. Less
would also ban its parts, and more would let near copies through."""
_SLIVER = 4
"""A piece of fewer pixels that a line cuts off is no object, and joins the nearest piece."""
_AROUND = 3
"""The pixels beyond a deleted object's box in which its new class is sought."""

Point = Sequence[float]


@dataclass(frozen=True, eq=False)
class Region:
    """A set of pixels: a mask cropped to its box, whose first pixel is `start`."""

    start: tuple[int, ...]
    mask: Bools
    image_shape: tuple[int, ...] | None = None
    """The spatial shape of the image that it was made for, where that is known."""

    @classmethod
    def of(cls, mask: Array) -> "Region":
        """The nonzero pixels of an (H, W) or (Z, H, W) array."""
        mask = np.asarray(mask) != 0
        if mask.ndim not in (2, 3) or not mask.any():
            raise JslError(
                "A segment edit needs an (H, W) mask with at least one pixel in it, "
                "or a (Z, H, W) one for a volume."
            )
        box = Box(ndimage.find_objects(mask.view(np.uint8))[0])
        return cls(box.start, mask[box].copy(), mask.shape)

    @property
    def box(self) -> Box:
        """Where `mask` lies in the image."""
        return Box.at(self.start, self.mask.shape)

    def within(self, canvas: Array) -> Array:
        """The view of a map of the image that `mask` lies on."""
        if self.image_shape not in (None, canvas.shape) or self.mask.ndim != canvas.ndim:
            shapes = self.image_shape or self.mask.shape, canvas.shape
            made, given = (" x ".join(map(str, shape)) for shape in shapes)
            raise JslError(
                f"The mask of a pin or a ban is {made}, but the image is {given}. "
                "Give it the shape of the image's labels."
            )
        view = canvas[self.box]
        if view.shape != self.mask.shape or min(self.start) < 0:
            raise JslError("A segment edit lies outside the image. Was it made on another one?")
        return view

    def full(self, shape: tuple[int, ...]) -> Bools:
        """The pixels as a mask of the whole image."""
        mask = np.zeros(shape[: self.mask.ndim], bool)
        self.within(mask)[:] = self.mask
        return mask


@dataclass(frozen=True, eq=False)
class Edit:
    """A pin or a ban of one segment, as `pin`, `ban` and the methods of `Result` make them.

    It holds pixels, so it applies to the same image under any model that has its class. In a list,
    later edits override earlier ones.

    Attributes
    ----------
    region : Region
        Its pixels. `region.full(shape)` gives them as a mask of the whole image.
    class_id : int or None
        The class of a pin, or None for a ban.
    erases : bool
        Whether it erases the corrections under it, as the pin of a deleted object does. Any other
        pin gives way to them.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> edit = jsl.pin(np.eye(3), 2)
    >>> edit.class_id, int(edit.region.full((3, 3)).sum())
    (2, 3)
    """

    region: Region
    class_id: int | None
    erases: bool = field(default=False, kw_only=True)

    def on(self, region: Region) -> "Edit":
        """The same kind of edit, of other pixels."""
        return Edit(region, self.class_id, erases=self.erases)

    def moved(self, offset: Sequence[int]) -> "Edit":
        """The same edit, shifted along each axis, on a larger image."""
        region = self.region
        return self.on(Region(region.box.moved(offset).start, region.mask))


def pin(mask: Array, class_id: int) -> Edit:
    """Make a mask one object of a class, in every tiling.

    Parameters
    ----------
    mask : (H, W) or (Z, H, W) array
        Nonzero on the object. It must have the shape of the image's labels.
    class_id : int
        The object's class.

    Returns
    -------
    Edit
        For the `edits` of `Model.predict` or `train`.

    Raises
    ------
    JslError
        If the mask is empty, or has neither two axes nor three.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> mask = np.zeros((8, 8), bool)
    >>> mask[2:5, 3:7] = True
    >>> edit = jsl.pin(mask, 2)
    >>> edit.class_id, edit.region.box.shape
    (2, (3, 4))
    """
    return Edit(Region.of(mask), int(class_id))


def ban(mask: Array) -> Edit:
    """Keep a segment, and those nearly the same, out of the bag.

    Nearly the same means an intersection over union above 0.8. An earlier pin that matches so is
    lifted.

    Parameters
    ----------
    mask : (H, W) or (Z, H, W) array
        Nonzero on the segment. It must have the shape of the image's labels.

    Returns
    -------
    Edit
        For the `edits` of `Model.predict`.

    Raises
    ------
    JslError
        If the mask is empty, or has neither two axes nor three.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> jsl.ban(np.eye(8)).class_id is None
    True
    """
    return Edit(Region.of(mask), None)


def within(edits: Sequence[Edit], box: Box, shape: tuple[int, ...]) -> list[Edit]:
    """The parts of the edits of an image of `shape` that lie in `box`, in its coordinates."""
    kept = []
    for edit in edits:
        region = edit.region
        region.within(np.broadcast_to(False, shape[: len(box)]))
        shared = region.box.overlap(box)
        if shared.size and (mask := region.mask[shared.relative_to(region.box)]).any():
            kept.append(edit.on(Region(shared.relative_to(box).start, mask)))
    return kept


def pinned(edits: Sequence[Edit], painted: Ints) -> tuple[Ints, Ints]:
    """Lay the pins under `painted` class ids, which are negative where free.

    Returns the class ids of both together, and a map of the pins' numbers in `edits`, from 1.
    Later edits override earlier ones: a pin covers a pin, and a ban lifts a pin that it matches.
    A painted pixel of another class leaves its pin, unless that pin `erases` it.
    """
    objects = np.zeros(painted.shape, np.int32)
    for number, edit in enumerate(edits, 1):
        view, mask = edit.region.within(objects), edit.region.mask
        if edit.class_id is not None:
            view[mask] = number
        elif beneath := np.bincount(view[mask]).argmax():
            old, shared = objects == beneath, (view[mask] == beneath).sum()
            if shared > BANNED_OVERLAP * (old.sum() + mask.sum() - shared):
                objects[old] = 0
    ids = np.array([-1, *(-1 if e.class_id is None else e.class_id for e in edits)])[objects]
    wins = painted >= 0
    wins[wins] = ~np.array([False, *(e.erases for e in edits)])[objects[wins]]
    objects[wins & (painted != ids)] = 0
    return np.where(wins, painted, ids), objects


def banned(edits: Sequence[Edit], shape: tuple[int, ...]) -> Ints | None:
    """A map of the bans' numbers in `edits`, from 1, if there are any. Later edits cover them."""
    if all(edit.class_id is not None for edit in edits):
        return None
    bans = np.zeros(shape, np.int32)
    for number, edit in enumerate(edits, 1):
        edit.region.within(bans)[edit.region.mask] = number * (edit.class_id is None)
    return bans


def pins_of(objects: Ints, labels: Ints, counted: Sequence[int] = ()) -> list[Edit]:
    """A pin for each object of a map, and one for what is left of each class.

    The specks that are left of the `counted` classes get none, which would make them an object.
    """
    pins = [
        pin((objects == 0) & (labels == c), c) for c in np.setdiff1d(labels[objects == 0], counted)
    ]
    for number, box in enumerate(ndimage.find_objects(objects), 1):
        if box is not None:
            mask = objects[box] == number
            region = Region(Box(box).start, mask, objects.shape)
            pins.append(Edit(region, int(labels[box][mask][0])))
    return pins


def split(objects: Ints, labels: Ints, points: Sequence[Point], axis: int = 0) -> list[Edit]:
    """Pins for the pieces of the object that a line through `points` cuts in two.

    Of several objects that it cuts, it means the one that it runs through longest. In a volume the
    (z, y, x) points lie in one plane across `axis`, and the cut goes on along that axis, through
    all of the object.
    """
    corners = np.clip(_pixels(points, objects), 0, np.subtract(objects.shape, 1))
    across = (axis,) if objects.ndim == 3 else ()
    if across and (axis not in range(3) or np.ptp(corners[:, axis])):
        raise JslError("The line that splits an object must stay in one plane of the volume.")
    section = objects.take(corners[0, axis], axis) if across else objects
    stroke = np.zeros(section.shape, bool)
    for start, end in pairwise(np.delete(corners, across, 1)):
        stroke[line(*start, *end)] = True
    crossed = np.bincount(section[stroke], minlength=1)[1:]
    for number in np.argsort(-crossed, kind="stable")[: np.count_nonzero(crossed)] + 1:
        whole = Region.of(objects == number)
        box = Box(span for i, span in enumerate(whole.box) if i not in across)
        # The object may be wider in other planes than the line is long.
        for outline in whole.mask.max(across), section[box] == number:
            if sides := _sides(outline, stroke[box]):
                class_id = int(whole.within(labels)[whole.mask][0])
                masks = (whole.mask & np.expand_dims(side, across) for side in sides)
                return [Edit(replace(whole, mask=mask), class_id) for mask in masks]
    raise JslError("The line cuts no object in two. Draw it right across one.")


def _sides(mask: Bools, stroke: Bools) -> list[Bools]:
    """The part of an (h, w) box that is nearest to each piece of a mask that a stroke cuts."""
    pieces = ndimage.label(mask & ~stroke)[0]
    pieces[np.bincount(pieces.ravel())[pieces] < _SLIVER] = 0
    beside = np.setdiff1d(pieces[ndimage.binary_dilation(stroke)], 0)
    if len(beside) < 2:
        return []
    loose = ~np.isin(pieces, beside)
    nearest = pieces[tuple(ndimage.distance_transform_edt(loose, return_indices=True)[1])]
    return [nearest == piece for piece in beside]


def _pixels(points: Sequence[Point], objects: Ints) -> Ints:
    """The (N, axes) pixels of a map that some points lie on."""
    if not len(points) or any(len(point) != objects.ndim for point in points):
        form = "(plane, row, column)" if objects.ndim == 3 else "(row, column)"
        raise JslError(f"Points on this image are given as {form}.")
    return np.round(points).astype(int)


def merge(objects: Ints, labels: Ints, first: Point, second: Point) -> Edit:
    """A pin for the objects at two points together, with the first one's class."""
    numbers = _objects_at([first, second], objects)
    if not numbers.all() or numbers[0] == numbers[1]:
        raise JslError("Choose a point on each of two different objects to merge them.")
    return pin(np.isin(objects, numbers), labels[tuple(_pixels([first], objects)[0])])


def confirm(objects: Ints, labels: Ints, point: Point) -> Edit:
    """A pin for the object at a point, as it stands."""
    mask = _object_at(point, objects)
    return pin(mask, labels[mask][0])


def delete(objects: Ints, labels: Ints, point: Point, background: Sequence[int]) -> Edit:
    """A pin that gives the object at a point one of the `background` class ids."""
    mask = _object_at(point, objects)
    if not background:
        raise JslError(
            "Every class is counted as objects, so a deleted one would have no class to take. "
            "Give one class the role of background."
        )
    return _cleared(mask, labels, background)


def redraw(
    objects: Ints, labels: Ints, mask: Array, background: Sequence[int], axis: int | None = None
) -> list[Edit]:
    """Pins that give a new outline to the object that `mask` overlaps most.

    What it loses gets one of the `background` class ids, if there is any. Given an `axis` of a
    volume, it stays as it is in the planes across that axis which the mask has no pixel in.
    """
    new = Region.of(mask).full(objects.shape)
    shared = np.bincount(objects[new])[1:]
    if not shared.any():
        raise JslError("The outline meets no object. Draw it over the one that it replaces.")
    old = objects == shared.argmax() + 1
    if axis is not None and objects.ndim == 3:
        if axis not in range(3):
            raise JslError(f"The axis must be 0, 1 or 2, not {axis}.")
        new |= old & ~new.any(tuple({0, 1, 2} - {axis}), keepdims=True)
    lost = [_cleared(old & ~new, labels, background)] if background and (old > new).any() else []
    return [*lost, pin(new, labels[old][0])]


def _cleared(mask: Bools, labels: Ints, background: Sequence[int]) -> Edit:
    """A pin that erases a mask, as the `background` class that is commonest around it."""
    region = Region.of(mask)
    around = labels[region.box.grown(_AROUND, labels.shape)]
    class_id = max(background, key=lambda id_: np.count_nonzero(around == id_))
    return Edit(region, class_id, erases=True)


def _object_at(point: Point, objects: Ints) -> Bools:
    """The mask of the object at a point."""
    (number,) = _objects_at([point], objects)
    if not number:
        raise JslError("There is no object there. Choose a point on one.")
    return objects == number


def _objects_at(points: Sequence[Point], objects: Ints) -> Ints:
    """The object at each point; all 0 if any lies outside the map."""
    spots = _pixels(points, objects)
    inside = ((spots >= 0) & (spots < objects.shape)).all()
    return objects[tuple(spots.T)] if inside else np.zeros(len(spots), int)
