"""Images and labels that need not fit in memory, and the boxes in which they are read."""

from typing import Any, Protocol, TypeAlias

Box: TypeAlias = tuple[slice, slice]
"""Rows and columns, each with a start and a stop inside the image."""


class Pixels(Protocol):
    """An (H, W) or (H, W, C) array that may be lazy. NumPy, Zarr and Dask arrays all are one.

    `pixels[box]` reads no more than it must, and gives something that `np.asarray` takes.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, box: Any, /) -> Any: ...
