"""The letters of an image's axes: checking them, and choosing them where none are stated.

Y and X span a plane, C is for channels, and S for the samples of a colour. Planes lie along any
other axis, such as Z or T. Q marks an axis of which nothing is known.
"""

from jsl_napari.backend.core.errors import JslError

_UNNAMED = "QI"
"""What tifffile calls the axes of which a file says nothing."""
_FEW_CHANNELS = 5
"""An unnamed axis of up to this length is guessed to hold channels. The user confirms the guess."""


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
    """The axes of a bare array: YX or YXC, after a Q for each leading axis of length 1.

    (1, W, 3) is one row of colours.
    """
    rest = shape
    while len(rest) > 2 and rest[0] == 1 and not (len(rest) == 3 and rest[2] <= 4):
        rest = rest[1:]
    if len(rest) not in (2, 3):
        raise JslError(
            f"An image must have shape (H, W) or (H, W, C), not {rest}. "
            "Name any other layout with axes=."
        )
    return "Q" * (len(shape) - len(rest)) + "YXC"[: len(rest)]


def resolve_axes(shape: tuple[int, ...], own: str, given: str | None) -> str:
    """The axes to read a file with: those `given` by the user, or else its `own`.

    `given` may leave out the axes of length 1, and the samples of a colour. A plain picture ignores
    it, so that one batch can hold both pictures and stacks.
    """
    long = [i for i, axis in enumerate(own) if shape[i] > 1 or axis in "YX"]
    nameable = [i for i in long if i < len(own) - 1 or own[i] != "S"]
    if given and len(nameable) > 2:
        for dims in (long, nameable):
            if len(given) == len(dims):
                letters = dict(zip(dims, given.upper(), strict=True))
                return "".join(
                    letters.get(i, axis if axis == "S" else "Q") for i, axis in enumerate(own)
                )
        return given.upper()
    if unnamed := [i for i in long if own[i] in _UNNAMED]:
        guess = _guess_axes(shape, own, unnamed)
        raise AmbiguousAxes(
            f"The file has shape {tuple(shape[i] for i in long)}, and does not say which axes are "
            "channels (C), depths (Z) or times (T). Name them with --axes (axes= in Python), "
            f"such as {''.join(guess[i] for i in long)}.",
            guess,
        )
    return own


def ome_axes(plane_axes: str) -> str:
    """OME and NIfTI know depth and time, so another axis takes whichever of them is free."""
    spare = (letter for letter in "ZT" if letter not in plane_axes)
    return "".join(axis if axis in "ZT" else next(spare, axis) for axis in plane_axes)


def check_ome_axes(plane_axes: str, kind: str) -> None:
    """Refuse planes that a format of that `kind` cannot hold, since it knows only Z and T."""
    if sorted(ome_axes(plane_axes)) not in ([], ["T"], ["Z"], ["T", "Z"]):
        raise JslError(f"{kind} holds planes along T and Z, and not along {plane_axes}.")


def _guess_axes(shape: tuple[int, ...], own: str, unnamed: list[int]) -> str:
    """A short axis is taken for channels, and the others for depth and then time."""
    letters, coloured = list(own), any(n > 1 for n, a in zip(shape, own, strict=True) if a in "CS")
    if not coloured and shape[-1] <= _FEW_CHANNELS and len(own) == 3 and own[0] in _UNNAMED:
        return "YXC"
    if not coloured and (few := [i for i in unnamed if shape[i] <= _FEW_CHANNELS]):
        letters[few[-1]] = "C"
    spare = (letter for letter in "ZT" if letter not in own)
    for i in reversed(unnamed):
        letters[i] = "C" if letters[i] == "C" else next(spare, "P")
    return "".join(letters)
