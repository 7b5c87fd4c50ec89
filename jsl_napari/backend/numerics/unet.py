"""A small U-Net: its layers, their evaluation and their gradient.

Each layer is a convolution at some level, where level n has one pixel for 2**n x 2**n of the image.
On the way down, maps are averaged over 2 x 2 pixels. On the way up they are enlarged, and added to
the last maps of that level. All layers but the last are rectified.

Ronneberger, Fischer and Brox, "U-Net: convolutional networks for biomedical image segmentation",
MICCAI 2015.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.threads import cached_property, in_threads
from jsl_napari.backend.numerics.convolution import (
    Maps,
    add_enlarged,
    convolve,
    input_gradient,
    pool,
    rectified_gradient,
    weight_gradient,
)

CELL = 8
"""The side of a pixel at the deepest level allowed. Maps are whole cells high and wide."""
_TILE = 384
"""The longest side that is evaluated in one piece. With its margin, that takes about 70 MB."""


@dataclass(frozen=True)
class Layer:
    """(O, I, side, side) filters and an (O,) bias, which work at one level."""

    level: int
    weights: Floats
    bias: Floats

    def __post_init__(self) -> None:
        shape = self.weights.shape
        if shape[2:] not in ((1, 1), (3, 3)) or self.bias.shape != shape[:1] or 0 in shape:
            raise ValueError("a layer's filters and bias do not fit together")

    @property
    def matrix(self) -> Floats:
        """A copy of the weights, with a row for each output and its bias at the end."""
        return np.hstack([self.weights.reshape(len(self.bias), -1), self.bias[:, None]])


@dataclass(frozen=True)
class UNet:
    """Layers that go down from level 0 and come back to it, by at most one level at a time."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        levels = [layer.level for layer in self.layers]
        moves = [after - before for before, after in pairwise(levels) if after != before]
        depth = len(moves) // 2
        if levels[:1] != [0] or moves != [1] * depth + [-1] * depth or 2**depth > CELL:
            raise ValueError("the layers of a U-Net do not go down and up again")
        for n, (before, layer) in enumerate(pairwise(self.layers), 1):
            sources = before, self.layers[self.skips.get(n, n - 1)]
            if {len(source.bias) for source in sources} != {layer.weights.shape[1]}:
                raise ValueError("the layers of a U-Net do not fit together")

    @classmethod
    def untrained(
        cls, inputs: int, hidden: Sequence[tuple[int, int]], outputs: int, rng: np.random.Generator
    ) -> "UNet":
        """3 x 3 layers, each of some (level, channels), and a 1 x 1 layer that starts at zero."""
        layers = []
        for level, channels in hidden:
            weights = rng.standard_normal((channels, inputs, 3, 3), np.float32)
            weights *= np.float32((2 / (9 * inputs)) ** 0.5)
            layers.append(Layer(level, weights, np.zeros(channels, np.float32)))
            inputs = channels
        last = Layer(0, np.zeros((outputs, inputs, 1, 1), "f4"), np.zeros(outputs, np.float32))
        return cls((*layers, last))

    def with_matrices(self, matrices: Sequence[Floats]) -> "UNet":
        """A network of the same shape, with a copy of these as each layer's `matrix`."""
        layers = (
            Layer(old.level, new[:, :-1].copy().reshape(old.weights.shape), new[:, -1].copy())
            for old, new in zip(self.layers, matrices, strict=True)
        )
        return UNet(tuple(layers))

    def shifted(self, bias: Floats) -> "UNet":
        """The same network, with an (O,) `bias` added to its outputs."""
        *hidden, last = self.layers
        return UNet((*hidden, replace(last, bias=(last.bias + bias).astype(np.float32))))

    @property
    def shape(self) -> list[tuple[int, ...]]:
        """For each layer, its level and the shape of its weights."""
        return [(layer.level, *layer.weights.shape) for layer in self.layers]

    @property
    def inputs(self) -> int:
        """How many channels it reads."""
        return int(self.layers[0].weights.shape[1])

    @property
    def outputs(self) -> int:
        """How many it gives."""
        return len(self.layers[-1].bias)

    @cached_property
    def skips(self) -> dict[int, int]:
        """For each layer that follows a step up, the earlier layer whose maps it also reads."""
        levels = [layer.level for layer in self.layers]
        ups = [n for n in range(1, len(levels)) if levels[n] < levels[n - 1]]
        return {n: levels.index(levels[n] + 1) - 1 for n in ups}

    @property
    def margin(self) -> int:
        """How far the outputs in a box of whole cells depend on inputs around it, rounded up."""
        reach = 0
        for layer in reversed(self.layers):
            pixel = 2**layer.level
            reach = (-(-reach // pixel) + layer.weights.shape[2] // 2) * pixel
        return -(-reach // CELL) * CELL


class Activations:
    """The maps of all layers, for inputs of one size. Any U-Net of the same shape can use them."""

    def __init__(self, like: UNet, height: int, width: int) -> None:
        if height % CELL or width % CELL:
            raise ValueError("a U-Net takes whole cells")
        self._skips = like.skips
        self.inputs: list[Maps] = []
        self.outputs: list[Maps] = []
        for n, layer in enumerate(like.layers):
            shape = height >> layer.level, width >> layer.level
            follows = n and like.layers[n - 1].level == layer.level
            self.inputs.append(
                self.outputs[-1] if follows else Maps(layer.weights.shape[1], *shape)
            )
            self.outputs.append(Maps(len(layer.bias), *shape))

    @property
    def first(self) -> Floats:
        """(I, H, W) the network's input, for the caller to fill."""
        return self.inputs[0].pixels

    @property
    def last(self) -> Floats:
        """(O, H, W) the network's output."""
        return self.outputs[-1].pixels

    def forward(self, network: UNet) -> Floats:
        """Evaluate the network on `first`, and return `last`."""
        for n, (layer, x) in enumerate(zip(network.layers, self.inputs, strict=True)):
            if n in self._skips:
                add_enlarged(self.outputs[self._skips[n]], 1, self.outputs[n - 1], x)
            elif n and x is not self.outputs[n - 1]:
                pool(self.outputs[n - 1], 0.25, x)
            convolve(x, layer.weights, layer.bias, n + 1 < len(self.inputs), self.outputs[n])
        return self.last

    def backward(self, network: UNet, errors: "Activations") -> list[Floats]:
        """The gradient by each layer's `matrix`, after `forward`, from that in `errors.last`."""
        gradients, readers = [], {source: n for n, source in self._skips.items()}
        for n, layer in reversed([*enumerate(network.layers)]):
            error = errors.outputs[n]
            if n + 1 in self._skips:
                pool(errors.inputs[n + 1], 1, error)
            elif n in readers:
                add_enlarged(errors.inputs[readers[n]], 0.25, errors.inputs[n + 1], error)
            if n + 1 < len(self.inputs):
                bias = rectified_gradient(self.outputs[n], error)
            else:
                bias = error.runs.sum(1)
            weights = weight_gradient(self.inputs[n], layer.weights, error)
            gradients.append(Layer(layer.level, weights, bias).matrix)
            if n:
                input_gradient(error, layer.weights, errors.inputs[n])
        return gradients[::-1]


def mean_output(networks: Sequence[UNet], x: Floats) -> Floats:
    """The (O, H, W) mean of networks of one shape, on an (I, H, W) image of any size.

    The image is mirrored past its edges, and evaluated tile by tile, which changes nothing.
    """
    shape, margin = x.shape[1:], networks[0].margin
    sides = [math.ceil(size / math.ceil(size / _TILE) / CELL) * CELL for size in shape]
    out = np.zeros((networks[0].outputs, *shape), np.float32)

    def fill(box: Box) -> None:
        rows, columns = (
            _mirrored(np.arange(start - margin, start + side + margin), size)
            for start, side, size in zip(box.start, sides, shape, strict=True)
        )
        maps = Activations(networks[0], len(rows), len(columns))
        for plane, own in zip(x, maps.first, strict=True):
            own[:] = plane.take(rows, 0).take(columns, 1)
        for network in networks:
            out[:, *box] += maps.forward(network)[:, *Box.at((margin, margin), box.shape)]

    list(in_threads(fill, Box.whole(shape).split(sides)))
    out /= len(networks)
    return out


def _mirrored(places: Ints, size: int) -> Ints:
    """Indices of any size, folded into an axis of `size`."""
    places = places % (2 * size)
    return np.minimum(places, 2 * size - 1 - places)
