"""Which channels of its images a model was trained on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChannelChoice:
    """The `indices` of some channels `among` so many, and their `names`, which may be empty."""

    indices: tuple[int, ...]
    names: tuple[str, ...]
    among: int
