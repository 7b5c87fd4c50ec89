"""Letters for the axes of an array: Y and X, C or S for channels, and any other for planes."""

from jsl_napari.backend.errors import JslError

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
