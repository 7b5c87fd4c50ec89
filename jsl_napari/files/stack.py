"""`Stack`: an image with any layout of axes, as planes or volumes that are read on demand.

Each axis of its array has a letter, as `axes` describes. The planes along Z make a volume, and the
other axes along which planes lie are the outer ones. `Plane` and `Volume` are views of a stack, and
can each be taken for a stack in turn.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_size
from jsl_napari.files.axes import check_axes, default_axes
from jsl_napari.files.lazy import Lazy, Mapped
from jsl_napari.files.scale import ForcedSpacing, Scale, Spacing, size_text, spacing_scale

Channels = Sequence[int | str] | int | str
"""One channel to keep, or several: indices from 0, or names."""


@dataclass(frozen=True, eq=False)
class Stack:
    """An image of one or more planes of equal size, whose pixels are read on demand.

    Make one with `open_image` or `Stack.of`. It holds no open file, so it can be sent to other
    processes and read from many threads.

    Attributes
    ----------
    shape : (int, int)
        A plane's height and width.
    planes : tuple of int
        The number of planes along each of the `plane_axes`. It is () for a single plane.
    plane_axes : str
        The letters of the axes along which the planes lie, such as "TZ".
    has_depth : bool
        Whether it has a Z axis longer than 1, and so holds volumes.
    channels : int
        The number of channels.
    channel_names : tuple of str
        A name for each channel, which is empty if the file gives none.
    dtype : numpy.dtype
        The type of the pixels.
    scale : Scale
        A pixel's height and width as `scale.pixel`, in `scale.unit`.
    spacing : (float, float) or None
        A pixel's height and width in µm, if they are known.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> stack = jsl.Stack.of(np.zeros((5, 2, 32, 48), np.uint16), axes="ZCYX")
    >>> stack.planes, stack.plane_axes, stack.shape, stack.channels
    ((5,), 'Z', (32, 48), 2)
    """

    array: Any
    """Anything with a `shape` and a `dtype` that takes a slice for each of the `axes`."""
    axes: str
    scale: Scale = field(default_factory=Scale)
    stored_names: tuple[str, ...] = ()
    """The names of all the channels in the file."""
    coarser: tuple[Any, ...] = ()
    """The further levels of a pyramid, like `array`."""
    chosen: tuple[int, ...] | None = None
    """The indices of the channels that are kept; None for all."""
    path: Path | None = None
    members: tuple[Path, ...] = ()
    """All the files of an image that spans several, of which `path` is the one that was opened."""
    placement: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By axis, the step between pixels and the place of the first, as the file states them.

    They need have no unit. Results carry them on, so that they lie on their image in a viewer.
    """

    def __post_init__(self) -> None:
        check_axes(self.sizes, self.axes)
        if self.dtype.kind not in "buif":
            raise JslError(f"Pixels must be real numbers, not {self.dtype}.")

    @classmethod
    def of(
        cls,
        array: Any,
        axes: str | None = None,
        channels: Channels | None = None,
        scale: Scale | None = None,
        spacing: Spacing | None = None,
    ) -> "Stack":
        """Wrap an array, without reading or copying it.

        Parameters
        ----------
        array : array_like
            A NumPy, Dask or Zarr array of real numbers.
        axes : str, optional
            A letter for each axis, as in "ZCYX". By default the array is YX or YXC.
        channels : int, str or sequence of them, optional
            The channels to keep, in order, by number from 0. By default, all.
        scale : Scale, optional
            The `scale` of another stack, to take over.
        spacing : float or sequence of float, optional
            The size of a pixel in µm, as one number, (y, x) or (z, y, x).

        Returns
        -------
        Stack

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> stack = jsl.Stack.of(np.zeros((3, 32, 48)), "CYX", channels=[0, 2], spacing=0.5)
        >>> stack.channels, stack.spacing
        (2, (0.5, 0.5))
        """
        array = array if hasattr(array, "shape") else np.asarray(array)
        letters = axes.upper() if axes else default_axes(tuple(array.shape))
        stack = cls(array, letters, scale or Scale()).with_channels(channels)
        return stack if spacing is None else stack.with_spacing(spacing)

    def with_spacing(self, spacing: Spacing) -> "Stack":
        """Set the size of a pixel, whatever the file states.

        Parameters
        ----------
        spacing : float or sequence of float
            The size in µm, as one number, (y, x) or (z, y, x).

        Returns
        -------
        Stack
            A stack of the same pixels. This one is unchanged.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> jsl.Stack.of(np.zeros((32, 48))).with_spacing((0.5, 0.25)).spacing
        (0.5, 0.25)
        """
        scale = spacing_scale(spacing)
        if "Z" in scale.sizes and "Z" not in self.axes:
            raise JslError(
                f"The pixel size has three numbers, but the image has no Z axis ({self.axes}). "
                "Give two, or name its axes."
            )
        return replace(self, scale=scale.completed_by(self.scale) if scale.spacing else scale)

    def with_default_spacing(self, spacing: Spacing | None) -> "Stack":
        """The stack with these sizes in µm along those of its axes for which it states none.

        A `ForcedSpacing` replaces the sizes that it states, too.
        """
        if spacing is None:
            return self
        sizes = {axis: n for axis, n in spacing_scale(spacing).sizes.items() if axis in self.axes}
        if isinstance(spacing, ForcedSpacing):
            return self.with_spacing([*sizes.values()])
        return replace(self, scale=self.scale.completed_by(Scale(sizes, "µm")))

    def with_channels(self, channels: Channels | None) -> "Stack":
        """The stack with only these channels, or all for None. Its size is checked here."""
        wanted = () if channels is None else np.atleast_1d(channels)
        stack = replace(self, chosen=tuple(map(self._channel, wanted))) if len(wanted) else self
        check_size(*stack.shape, stack.channels, math.prod(stack.planes))
        return stack

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that it is read from, in an order that does not depend on the one opened.

        For a scene, each path goes on below the file, as `scenes` describes.
        """
        return self.members or tuple(filter(None, [self.path]))

    @property
    def shape(self) -> tuple[int, int]:
        """A plane's height and width."""
        return self.sizes[self.axes.index("Y")], self.sizes[self.axes.index("X")]

    @property
    def spacing(self) -> tuple[float, float] | None:
        """A pixel's height and width in µm, if they are known."""
        return self.scale.spacing

    @property
    def sizes(self) -> tuple[int, ...]:
        """The length of each of the `axes`."""
        return tuple(self.array.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.array.dtype).newbyteorder("=")

    @property
    def planes(self) -> tuple[int, ...]:
        """The length of each of the `plane_axes`."""
        return tuple(self.sizes[i] for i in self._plane_dims)

    @property
    def plane_axes(self) -> str:
        """The axes longer than 1 along which the planes lie, such as "TZ"."""
        return "".join(self.axes[i] for i in self._plane_dims)

    @property
    def has_depth(self) -> bool:
        """Whether it has a Z axis longer than 1, and so holds volumes."""
        return "Z" in self.plane_axes

    @property
    def outer_axes(self) -> str:
        """The `plane_axes` other than Z, along which the volumes lie."""
        return self.plane_axes.replace("Z", "", 1)

    @property
    def volume_shape(self) -> tuple[int, int, int]:
        """A volume's depth, height and width. The depth is 1 without a Z axis."""
        return self.planes[self.plane_axes.index("Z")] if self.has_depth else 1, *self.shape

    @property
    def channels(self) -> int:
        return len(self._kept)

    @property
    def channel_names(self) -> tuple[str, ...]:
        """A name for each channel, which is empty if the file gives none."""
        names = dict(enumerate(self.stored_names))
        return tuple(names.get(index, "") for index in self._kept)

    @property
    def levels(self) -> list["Stack"]:
        """This stack, and then ever smaller copies where the file has them."""
        levels = [self]
        for array in self.coarser:
            level = replace(self, array=array, coarser=())
            factors = (full / small for full, small in zip(self.shape, level.shape, strict=True))
            levels.append(replace(level, scale=self.scale.times(*factors)))
        return levels

    def indices(self) -> list[tuple[int, ...]]:
        """The index of every plane, with the last axis running fastest."""
        return list(np.ndindex(self.planes))

    def outer_indices(self) -> list[tuple[int, ...]]:
        """The index of every volume along the `outer_axes`, with the last axis running fastest."""
        return list(np.ndindex(*(self.sizes[dim] for dim in self._outer_dims)))

    def plane_index(self, outer: Sequence[int], z: int) -> tuple[int, ...]:
        """The index of plane `z` of the volume at `outer`."""
        at = self.plane_axes.find("Z")
        return tuple(outer) if at < 0 else (*outer[:at], z, *outer[at:])

    def volume_index(self, index: Sequence[int]) -> tuple[tuple[int, ...], int]:
        """The index of the volume that holds the plane at `index`, and the plane's place in it."""
        at = self.plane_axes.find("Z")
        return (tuple(index), 0) if at < 0 else ((*index[:at], *index[at + 1 :]), index[at])

    def volume(self, index: Sequence[int] = ()) -> "Volume":
        """One volume, without reading its voxels.

        Parameters
        ----------
        index : sequence of int, optional
            Its position along each of the `outer_axes`, such as time. A Z stack needs none.

        Returns
        -------
        Volume
            A (Z, H, W, C) lazy array, with an axis of channels even if there is only one.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> jsl.Stack.of(np.zeros((2, 5, 32, 48)), axes="TZYX").volume([1]).shape
        (5, 32, 48, 1)
        """
        counts = [self.sizes[dim] for dim in self._outer_dims]
        if len(index) != len(counts):
            raise JslError(
                f"The image holds {math.prod(counts)} volumes (axes {self.axes}, shape "
                f"{self.sizes}). Give an index along each axis other than Z, Y, X and C."
            )
        return Volume(self, tuple(range(n)[i] for i, n in zip(index, counts, strict=True)))

    def label_volume(self, index: Sequence[int] = ()) -> Lazy:
        """One volume of a stack of ids, which has one channel, as a lazy (Z, H, W) array."""
        return Mapped(first_channel, self.volume(index))

    def plane(self, index: Sequence[int] = ()) -> "Plane":
        """One plane, without reading its pixels.

        Parameters
        ----------
        index : sequence of int, optional
            Its position along each of the `plane_axes`. An image of one plane needs none.

        Returns
        -------
        Plane
            An (H, W) or (H, W, C) lazy array. Slicing it reads only what is asked for, and
            `np.asarray` reads it all.

        Examples
        --------
        >>> import numpy as np
        >>> import jsl_napari as jsl
        >>> stack = jsl.Stack.of(np.arange(24).reshape(2, 3, 4), axes="ZYX")
        >>> stack.plane([1])[0, :2]
        array([12, 13])
        """
        if len(index) != len(self.planes):
            raise JslError(
                f"The image is a stack of {math.prod(self.planes)} planes (axes {self.axes}, shape "
                f"{self.sizes}). Give one plane at a time or, if these are channels, "
                "say so with --axes (axes= in Python), as in CYX."
            )
        if isinstance(outer := self.array, Plane) and self.axes == "YXC"[: outer.ndim]:
            # A plane that was wrapped as a stack of its own still belongs to its first stack.
            home = replace(outer.stack, scale=self.scale).with_channels(self.chosen)
            return Plane(home, outer.index)
        return Plane(self, tuple(range(n)[i] for i, n in zip(index, self.planes, strict=True)))

    def read(self, index: Sequence[int], box: Box) -> NDArray:
        """The (h, w, C) pixels in a box of one plane, or the (d, h, w, C) in a box of one volume.

        Only the chosen channels are read.
        """
        key = [slice(0, size) for size in self.sizes]
        outer = self._plane_dims if len(box) == 2 else self._outer_dims
        inner = [dim for dim in self._plane_dims if dim not in outer]
        inner += self.axes.index("Y"), self.axes.index("X")
        for dim, span in zip(inner, box[-len(inner) :], strict=True):
            key[dim] = span
        for dim, i in zip(outer, index, strict=True):
            key[dim] = slice(i, i + 1)

        def fetch() -> NDArray:
            pixels = np.moveaxis(np.asarray(self.array[tuple(key)]), inner, range(len(inner)))
            return pixels.reshape(*box.shape, -1)

        if self.chosen is None:
            return fetch()
        dims, parts = self._channel_dims, []
        for channel in self.chosen:
            at = np.unravel_index(channel, [self.sizes[dim] for dim in dims] or 1)
            for dim, i in zip(dims, map(int, at), strict=False):
                key[dim] = slice(i, i + 1)
            parts.append(fetch())
        return np.concatenate(parts, axis=-1)

    @property
    def _plane_dims(self) -> list[int]:
        return [i for i, a in enumerate(self.axes) if a not in "YXCS" and self.sizes[i] > 1]

    @property
    def _outer_dims(self) -> list[int]:
        return list(self.volume_index(self._plane_dims)[0])

    @property
    def _channel_dims(self) -> list[int]:
        return [i for i, axis in enumerate(self.axes) if axis in "CS"]

    @property
    def _kept(self) -> Sequence[int]:
        return self.chosen or range(math.prod(self.sizes[i] for i in self._channel_dims))

    def _channel(self, wanted: int | str) -> int:
        """The stored index of a channel, given its name or its number among those that are kept."""
        text = str(wanted).strip()
        if text.isdecimal() and int(text) < self.channels:
            return self._kept[int(text)]
        names = [name.casefold() for name in self.channel_names]
        if text and text.casefold() in names:
            return self._kept[names.index(text.casefold())]
        named = f" ({', '.join(self.channel_names)})" if any(names) else ""
        raise JslError(
            f"There is no channel {text!r}. The image has {self.channels}{named}, numbered from 0."
        )


class Plane(Lazy):
    """The plane at `index` along the `plane_axes` of a stack."""

    def __init__(self, stack: Stack, index: tuple[int, ...]) -> None:
        self.stack, self.index, self.dtype = stack, index, stack.dtype
        self.shape = stack.shape if stack.channels == 1 else (*stack.shape, stack.channels)

    @property
    def spacing(self) -> tuple[float, float] | None:
        """A pixel's height and width in µm, if they are known."""
        return self.stack.spacing

    @property
    def planes_of_stack(self) -> Sequence["Plane"]:
        """Every plane of its stack, itself included, in the order of `Stack.indices`."""
        return _Planes(self.stack)

    def as_stack(self) -> Stack:
        """A stack of this plane alone, with its pixel size and the names of its channels."""
        if not self.stack.planes:
            return self.stack
        return _part_of(self.stack, self, "YXC"[: self.ndim])

    def read(self, box: Box) -> NDArray:
        pixels = self.stack.read(self.index, box)
        return np.ascontiguousarray(pixels[..., 0] if self.ndim == 2 else pixels, self.dtype)


class Volume(Lazy):
    """The (Z, H, W, C) volume at `index` along the `outer_axes` of a stack."""

    spatial = 3

    def __init__(self, stack: Stack, index: tuple[int, ...]) -> None:
        self.stack, self.index, self.dtype = stack, index, stack.dtype
        self.shape = (*stack.volume_shape, stack.channels)

    @property
    def spacing(self) -> tuple[float, float] | None:
        """A voxel's height and width in µm, if they are known."""
        return self.stack.spacing

    @property
    def aspect(self) -> float | None:
        """The Z step over a voxel's width, if it is known."""
        return self.stack.scale.aspect

    def as_stack(self) -> Stack:
        """A stack of this volume alone, with its voxel size and the names of its channels."""
        if not self.index:
            return self.stack
        return _part_of(self.stack, self, "ZYXC")

    def read(self, box: Box) -> NDArray:
        return np.ascontiguousarray(self.stack.read(self.index, box), self.dtype)


def _part_of(stack: Stack, part: Lazy, axes: str) -> Stack:
    return Stack(part, axes, stack.scale, stack.channel_names, placement=stack.placement)


def offset_of(image: Stack, axis: str) -> float:
    """Where the image's first pixel lies along an axis, in pixels."""
    step, first = image.placement.get(axis, (1, 0))
    return first / (abs(step) or 1)


def first_channel(pixels: NDArray) -> NDArray:
    """The first channel of (..., C) pixels."""
    return pixels[..., 0]


@dataclass(frozen=True)
class _Planes(Sequence[Plane]):
    """The planes of a stack, each made when it is asked for. Those of one stack compare equal."""

    stack: Stack

    def __len__(self) -> int:
        return math.prod(self.stack.planes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(number := range(len(self))[key], range):
            return [self[i] for i in number]
        return Plane(self.stack, tuple(map(int, np.unravel_index(number, self.stack.planes))))


def kept_sizes(stacks: Sequence[Stack], given: Spacing | None) -> str:
    """A notice if any of the stacks states a pixel size other than the `given` one; else ""."""
    if given is None:
        return ""
    wanted = spacing_scale(given)

    def stated(scale: Scale, both: bool) -> tuple[float, ...]:
        height, width = scale.spacing or (0, 0)
        return (*[(scale.aspect or 0) * width] * both, height, width)

    deep = [(s, bool(wanted.aspect and s.scale.aspect)) for s in stacks if s.spacing]
    sizes = [(s.path, stated(s.scale, both), stated(wanted, both)) for s, both in deep]
    if not (others := [own[:2] for own in sizes if not np.allclose(own[1], own[2], 1e-3, 0)]):
        return ""
    path, own = others[0]
    more = f" So do {len(others) - 1} more." * (len(others) > 1)
    return (
        f"{path or 'An image'} keeps the pixel size that it states, {size_text(own)}.{more} "
        "The size that you gave serves only images that state none, unlike --force-pixel-size."
    )
