"""The one exception that users are meant to see, and the wording of messages to them."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeAlias

Notify: TypeAlias = Callable[[str], object]
"""Shows a sentence to the user."""


class JslError(ValueError):
    """Bad input. The message is a sentence that names the cause and says what to do.

    It is a `ValueError`. Any other exception from this package is a fault of the package.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> try:
    ...     jsl.Settings(rounds=0)
    ... except jsl.JslError as error:
    ...     print(error)
    rounds must be at least 1, not 0.
    """


def explain(error: Exception) -> str:
    """One sentence for any failure. A fault of ours also logs its traceback."""
    if isinstance(error, JslError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try a smaller image."
    logging.getLogger(__name__).error("jsl-napari failed", exc_info=error)
    return (
        f"jsl-napari failed ({type(error).__name__}: {error}). "
        "Please report this, with the traceback from the terminal."
    )


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "2 images"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def first_few(items: Sequence[object], most: int = 3) -> str:
    """The first items, and a count of the rest, such as "a, b, c and 2 more"."""
    rest = len(items) - most
    return ", ".join(map(str, items[:most])) + f" and {rest} more" * (rest > 0)


def first_of(problems: list[str]) -> str:
    """The first of some messages, and how many more there are."""
    return problems[0] + f" {len(problems) - 1} more failed." * (len(problems) > 1)
