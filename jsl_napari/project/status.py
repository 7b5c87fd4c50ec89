"""The last thing that the user was told."""

from collections.abc import Iterator
from contextlib import contextmanager

from jsl_napari.backend.core.errors import JslError


class Status:
    """One sentence. The next takes its place, so a failure that repeats is still one message."""

    def __init__(self) -> None:
        self.message = ""
        self.message_is_problem = False

    def say(self, text: str) -> None:
        """Tell the user what happened."""
        self.message, self.message_is_problem = text, False

    def complain(self, text: str) -> None:
        """Tell the user what went wrong."""
        self.message, self.message_is_problem = text, True

    def retract(self, problem: str) -> None:
        """Take back a complaint, unless something else has been said since."""
        if self.message == problem:
            self.say("")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn bad input into a message."""
        try:
            yield
        except JslError as error:
            self.complain(str(error))
