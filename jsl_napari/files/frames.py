"""`Frames`: a stack as the images that are labelled at once: its planes or its volumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.files.lazy import Lazy
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.stack import Plane, Stack, Volume

Index: TypeAlias = tuple[int, ...]
"""The place of a plane or a volume in its stack: () where there is only one."""


@dataclass(frozen=True)
class Frames:
    """The planes of a stack or, `in_3d` and if it has depth, its volumes.

    Examples
    --------
    >>> series = Stack.of(np.zeros((2, 5, 32, 48)), "TZYX")
    >>> Frames(series).counts, Frames(series).shape
    ((2, 5), (32, 48))
    >>> Frames(series, in_3d=True).counts, Frames(series, in_3d=True).shape
    ((2,), (5, 32, 48))
    """

    stack: Stack
    in_3d: bool = False
    aspect: float = 1.0
    """The Z step over a pixel's width that is assumed if the stack states none."""

    @property
    def volumes(self) -> bool:
        """Whether the frames are volumes."""
        return self.in_3d and self.stack.has_depth

    @property
    def noun(self) -> str:
        """What messages call a frame."""
        return "volume" if self.volumes else "plane"

    @property
    def axes(self) -> str:
        """The letters of the axes along which the frames lie."""
        return self.stack.outer_axes if self.volumes else self.stack.plane_axes

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of frames along each of the `axes`."""
        return self.stack.volume_index(self.stack.planes)[0] if self.volumes else self.stack.planes

    @property
    def shape(self) -> tuple[int, ...]:
        """A frame's (H, W) or (Z, H, W)."""
        return self.stack.volume_shape if self.volumes else self.stack.shape

    @property
    def pixel(self) -> tuple[float, ...]:
        """A pixel's size along each axis of `shape`, in the stack's unit."""
        height, width = self.stack.scale.pixel
        step = self.stack.scale.sizes.get("Z", self.aspect * width)
        return (step, height, width)[-len(self.shape) :]

    @property
    def step_assumed(self) -> bool:
        """Whether the frames are volumes, and the stack states no Z step."""
        return self.volumes and self.stack.scale.aspect is None

    def indices(self) -> list[Index]:
        """The index of every frame, with the last axis running fastest."""
        return list(np.ndindex(self.counts))

    def image(self, index: Index) -> Plane | Volume:
        """One frame, without reading its pixels."""
        return self.stack.volume(index) if self.volumes else self.stack.plane(index)

    def ids(self, labels: Stack, index: Index) -> Lazy:
        """One frame of a stack of ids that has the same planes, whatever it calls their axes."""
        if not self.volumes:
            return labels.plane(index)
        if labels.plane_axes != self.stack.plane_axes:
            labels = stacked([*map(labels.plane, labels.indices())], self.stack)
        return labels.label_volume(index)

    def planes(self, maps: Sequence[Pixels]) -> Sequence[Pixels]:
        """A map for each frame, as an (H, W) map for each plane of the stack, in their order."""
        if not self.volumes:
            return maps
        return [*map(stacked(maps, self.stack).plane, self.stack.indices())]


def assumed_steps(every: Sequence[Frames]) -> str:
    """A notice if any of these stacks is taken for volumes, and states no Z step; else ""."""
    if not (unknown := [frames for frames in every if frames.step_assumed]):
        return ""
    first, more = unknown[0], len(unknown) - 1
    who = f"{first.stack.path or 'A stack'}" + (f" and {more} more state" if more else " states")
    step = f"{first.aspect:.4g} pixel widths" if first.aspect != 1 else "one pixel's width"
    return (
        f"{who} no Z step, so the planes are taken to lie {step} apart. Give the voxel's size "
        "with --pixel-size Z,Y,X (spacing= in Python), or --planes (planes=True) if the planes "
        "are no volume."
    )
