"""An image with any layout of axes, as planes that are read when they are needed.

Letters for the axes of an array: Y and X, C or S for channels, and any other for planes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_size
from jsl_napari.files.lazy import Lazy
from jsl_napari.files.scale import Scale, Spacing, size_text, spacing_scale

UNNAMED = "QI"
"""What tifffile calls the axes of which a file says nothing."""
_FEW = 5


class AmbiguousAxes(JslError):
    """A file does not name its axes. `guess` is their likeliest reading."""

    def __init__(self, message: str, guess: str = "") -> None:
        super().__init__(message)
        self.guess = guess


def check_axes(shape: tuple[int, ...], axes: str) -> None:
    """Refuse `axes` that do not describe an array of `shape`."""
    if (
        len(axes) != len(shape)
        or axes.count("Y") != 1
        or axes.count("X") != 1
        or not axes.isalpha()
    ):
        raise JslError(
            f"The axes {axes} do not fit an image of shape {shape}. "
            "Give one letter for each axis, with Y and X once each, as in CYX."
        )
    if min(shape) < 1 or max(shape) >= 2**31:
        raise JslError(f"The image has no pixels, or far too many: its shape is {shape}.")


def default_axes(shape: tuple[int, ...]) -> str:
    """YX or YXC, after any leading axes of length 1. (1, W, 3) is one row of colours."""
    rest = shape
    while len(rest) > 2 and rest[0] == 1 and not (len(rest) == 3 and rest[2] <= 4):
        rest = rest[1:]
    if len(rest) not in (2, 3):
        raise JslError(
            f"An image must have shape (H, W) or (H, W, C), not {rest}. "
            "Name any other layout with axes=."
        )
    return "Q" * (len(shape) - len(rest)) + "YXC"[: len(rest)]


def fitted_axes(shape: tuple[int, ...], own: str, given: str | None) -> str:
    """The axes of a file: those `given`, or else its `own`.

    `given` may leave out the axes of length 1, and the samples of a colour. A plain picture has
    nothing to name, so it keeps its own in a batch of stacks.
    """
    long = [i for i, axis in enumerate(own) if shape[i] > 1 or axis in "YX"]
    open_ = [i for i in long if i < len(own) - 1 or own[i] != "S"]
    if given and len(open_) > 2:
        for places in (long, open_):
            if len(given) == len(places):
                letters = dict(zip(places, given.upper(), strict=True))
                return "".join(
                    letters.get(i, axis if axis == "S" else "Q") for i, axis in enumerate(own)
                )
        return given.upper()
    if unnamed := [i for i in long if own[i] in UNNAMED]:
        guess = _guess(shape, own, unnamed)
        raise AmbiguousAxes(
            f"The file has shape {tuple(shape[i] for i in long)}, and does not say which axes are "
            "channels (C), depths (Z) or times (T). Name them with --axes (axes= in Python), "
            f"such as {''.join(guess[i] for i in long)}.",
            guess,
        )
    return own


def _guess(shape: tuple[int, ...], own: str, unnamed: list[int]) -> str:
    """A short axis is taken for channels, and the others for depth and then time."""
    letters, coloured = list(own), any(n > 1 for n, a in zip(shape, own, strict=True) if a in "CS")
    if not coloured and shape[-1] <= _FEW and len(own) == 3 and own[0] in UNNAMED:
        return "YXC"
    if not coloured and (few := [i for i in unnamed if shape[i] <= _FEW]):
        letters[few[-1]] = "C"
    spare = (letter for letter in "ZT" if letter not in own)
    for i in reversed(unnamed):
        letters[i] = "C" if letters[i] == "C" else next(spare, "P")
    return "".join(letters)


Channels = Sequence[int | str] | int | str
"""One channel to keep, or several: indices from 0, or names."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Planes of one size. It holds no open file, and can be pickled and read from many threads.

    `array` takes a slice for each of the `axes`: Y, X, C or S for channels, and any other letter
    for planes. `coarser` holds the further levels of a pyramid. `members` are the files of an image
    that spans several, of which `path` is the one that was opened.
    """

    array: Any
    axes: str
    scale: Scale = field(default_factory=Scale)
    stored_names: tuple[str, ...] = ()
    coarser: tuple[Any, ...] = ()
    chosen: tuple[int, ...] | None = None
    path: Path | None = None
    members: tuple[Path, ...] = ()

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
        """Wrap a NumPy, Dask or Zarr array, which is YX or YXC unless `axes` says otherwise.

        `spacing` is the size of its pixels in µm, along Y and X or along Z, Y and X.
        """
        array = array if hasattr(array, "shape") else np.asarray(array)
        letters = axes.upper() if axes else default_axes(tuple(array.shape))
        stack = cls(array, letters, scale or Scale()).with_channels(channels)
        return stack if spacing is None else stack.with_spacing(spacing)

    def with_spacing(self, spacing: Spacing) -> "Stack":
        """The stack with pixels of this size in µm, whatever its file states."""
        scale = spacing_scale(spacing)
        if "Z" in scale.sizes and "Z" not in self.axes:
            raise JslError(
                f"The pixel size has three numbers, but the image has no Z axis ({self.axes}). "
                "Give two, or name its axes."
            )
        return replace(self, scale=scale.completed_by(self.scale) if scale.spacing else scale)

    def with_default_spacing(self, spacing: Spacing | None) -> "Stack":
        """The stack with these sizes in µm along those of its axes for which it states none."""
        if spacing is None:
            return self
        sizes = {axis: n for axis, n in spacing_scale(spacing).sizes.items() if axis in self.axes}
        return replace(self, scale=self.scale.completed_by(Scale(sizes, "µm")))

    def with_channels(self, channels: Channels | None) -> "Stack":
        """The stack with only these channels, or all it has, if that is within the limits."""
        wanted = () if channels is None else np.atleast_1d(channels)
        stack = replace(self, chosen=tuple(map(self._channel, wanted))) if len(wanted) else self
        check_size(*stack.shape, stack.channels, math.prod(stack.planes))
        return stack

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that it is read from, in an order that does not depend on the one opened."""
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
        return tuple(self.sizes[i] for i in self._plane_places)

    @property
    def plane_axes(self) -> str:
        """The axes longer than 1 along which the planes lie, such as "TZ"."""
        return "".join(self.axes[i] for i in self._plane_places)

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

    def plane(self, index: Sequence[int] = ()) -> "Plane":
        """The (H, W) or (H, W, C) pixels of one plane."""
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
        """The (h, w, C) pixels in a box of one plane. Only the chosen channels are read."""
        key = [slice(0, size) for size in self.sizes]
        y, x = self.axes.index("Y"), self.axes.index("X")
        key[y], key[x] = box
        for place, i in zip(self._plane_places, index, strict=True):
            key[place] = slice(i, i + 1)

        def fetch() -> NDArray:
            pixels = np.moveaxis(np.asarray(self.array[tuple(key)]), (y, x), (0, 1))
            return pixels.reshape(*box.shape, -1)

        if self.chosen is None:
            return fetch()
        places, parts = self._channel_places, []
        for channel in self.chosen:
            at = np.unravel_index(channel, [self.sizes[place] for place in places] or 1)
            for place, i in zip(places, map(int, at), strict=False):
                key[place] = slice(i, i + 1)
            parts.append(fetch())
        return np.concatenate(parts, axis=2)

    @property
    def _plane_places(self) -> list[int]:
        return [i for i, a in enumerate(self.axes) if a not in "YXCS" and self.sizes[i] > 1]

    @property
    def _channel_places(self) -> list[int]:
        return [i for i, axis in enumerate(self.axes) if axis in "CS"]

    @property
    def _kept(self) -> Sequence[int]:
        return self.chosen or range(math.prod(self.sizes[i] for i in self._channel_places))

    def _channel(self, wanted: int | str) -> int:
        """The stored index of one of the channels that are kept now."""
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


def kept_sizes(stacks: Sequence[Stack], given: Spacing | None) -> str:
    """A notice if any of the stacks kept a pixel size of its own in place of the `given` one."""
    if given is None:
        return ""
    wanted = spacing_scale(given).pixel
    sizes = [(stack.path, own) for stack in stacks if (own := stack.spacing)]
    if not (others := [pair for pair in sizes if not np.allclose(pair[1], wanted, 1e-3, 0)]):
        return ""
    path, own = others[0]
    more = f" So do {len(others) - 1} more." * (len(others) > 1)
    return (
        f"{path or 'An image'} keeps the pixel size that it states, {size_text(own)}.{more} "
        "The size that you gave serves only images that state none."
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
        return Stack(self, "YXC"[: self.ndim], self.stack.scale, self.stack.channel_names)

    def read(self, box: Box) -> NDArray:
        pixels = self.stack.read(self.index, box)
        return np.ascontiguousarray(pixels[..., 0] if self.ndim == 2 else pixels, self.dtype)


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
