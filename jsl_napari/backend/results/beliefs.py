"""The BRF round by round: the maps b, F and G after each, and what each one learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.messages import Message
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import Canvas, nearest
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.features.filters import SCALES, smoothed_columns
from jsl_napari.backend.features.normalisation import Preprocessor
from jsl_napari.backend.features.tables import ON_GRID, Features, Reads
from jsl_napari.backend.numerics.loss import logistic

_FILTERS = "Brightness", "Edges", "Dark lines", "Bright spots"
"""What each of `filters.differences` shows."""


@dataclass(frozen=True)
class RoundMaps:
    """The BRF's state after one round, with each class against the rest.

    Maps have the image's full size, and are made when first asked for.

    Attributes
    ----------
    F, G : (K, H, W) arrays
        Local evidence and context, in log-odds.
    b : (K, H, W) array
        The beliefs, 1 / (1 + exp(-F - G)).
    rejected, detected : (K, H, W) bool arrays
        Where the cascade has ruled a class out, and where it has accepted one.
    description : str
        What the round learned, in a few words.
    """

    inference: Inference
    canvas: Canvas
    round: int
    added: tuple[tuple[str, Floats], ...] = ()
    """The steps after the rounds, up to this one: each one's name, and what it adds to F."""

    @cached_property
    def _maps(self) -> tuple[Floats, Floats]:
        F, G = self.inference.maps(self.round)
        return sum((odds for _, odds in self.added), F), G

    @cached_property
    def F(self) -> Floats:
        """Local evidence, in log-odds."""
        return self.canvas.planes(self._maps[0])

    @cached_property
    def G(self) -> Floats:
        """Context, in log-odds."""
        return self.canvas.planes(self._maps[1])

    @cached_property
    def b(self) -> Floats:
        """Beliefs, s(F + G)."""
        return logistic(self.F + self.G)

    def plane(self, name: str, k: int) -> Floats:
        """(H, W) "b", "F" or "G" of the k-th class alone."""
        if name == "b":
            return logistic(self.plane("F", k) + self.plane("G", k))
        return self.canvas.plane(self._maps["FG".index(name)][k])

    @property
    def rejected(self) -> Bools:
        """Where the cascade has ruled a class out."""
        return self._cells(self.inference.states[self.round].rejected)

    @property
    def detected(self) -> Bools:
        """Where the cascade has accepted a class."""
        return self._cells(self.inference.states[self.round].detected)

    @property
    def description(self) -> str:
        """What the round added, in a few words."""
        if self.added:
            return self.added[-1][0]
        return self.inference.field.rounds[self.round].description

    def _cells(self, nodes: Bools) -> Bools:
        pixels = self.inference.features.grid.repeated(nodes)
        return np.stack([self.canvas.ids(pixels[..., k]) for k in range(nodes.shape[-1])])


@dataclass(frozen=True)
class Beliefs(Sequence[RoundMaps]):
    """A sequence of `RoundMaps`: one for each round, then for any sorting, then for corrections.

    A model sorts whole objects if it has classes that differ in size or shape alone.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import expit
    >>> import jsl_napari as jsl
    >>> from jsl_napari.synthetic import desk_scene
    >>> result = jsl.load("desk").predict(desk_scene(0)[0])
    >>> last = result.beliefs[-1]
    >>> np.allclose(last.b, expit(last.F + last.G), atol=1e-3)
    True
    """

    inference: Inference
    canvas: Canvas
    corrections: Floats | None
    """(K, h, w) what corrections add to F."""
    sorting: Floats | None = None
    """(K, h, w) what the scores of whole objects add to F."""

    @property
    def _added(self) -> tuple[tuple[str, Floats], ...]:
        steps = ("sorting whole objects", self.sorting), ("your corrections", self.corrections)
        return tuple((name, odds) for name, odds in steps if odds is not None)

    def __len__(self) -> int:
        return len(self.inference.states) + len(self._added)

    def __getitem__(self, index: Any) -> Any:
        t = range(len(self))[index]
        if isinstance(t, range):
            return [self[i] for i in t]
        last = min(t, len(self.inference.states) - 1)
        return RoundMaps(self.inference, self.canvas, last, self._added[: t - last])

    def working(self, *place: Ints | int) -> Ints:
        """Flat working indices of some pixels, whose (planes,) rows and columns broadcast."""
        shape = self.inference.features.shape
        return np.ravel(np.ravel_multi_index(nearest(self.canvas, shape, *place), shape))

    def at(self, pixels: Ints, rounds: Sequence[int]) -> tuple[Floats, Floats]:
        """(R, N, K) F and G at N `working` pixels after each of R entries, without whole maps."""
        last = len(self.inference.states) - 1
        F, G = self.inference.at(pixels, [min(t, last) for t in rounds])
        for t, (_, odds) in enumerate(self._added, last):
            F[np.greater(rounds, t)] += odds.reshape(len(odds), -1)[:, pixels].T
        return F, G


def first_context(inference: Inference) -> list[int | None]:
    """For each class, the first round after which its G is not zero everywhere, if any."""
    sent = np.array([state.G.reshape(-1, state.G.shape[-1]).any(0) for state in inference.states])
    for t, planes in inference.fine_messages(len(sent) - 1).items():
        sent[t, : len(planes)] |= planes.reshape(len(planes), -1).any(1)
    return [int(rounds.argmax()) if rounds.any() else None for rounds in sent.T]


def total_message(field: RandomField, t: int) -> Message | None:
    """g_1 + ... + g_t, if any round up to `t` has sent a message."""
    messages = [step.message for step in field.rounds[: t + 1] if step.message is not None]
    return sum(messages[1:], messages[0]) if messages else None


@dataclass(frozen=True)
class Feature:
    """A network's most influential input: what it measures, in a few words, and its (N,) values."""

    name: str
    values: Floats


@dataclass(frozen=True)
class Fragment:
    """A (cells, senders) mask, and the log-odds that it adds as its response goes from 0 to 1."""

    mask: Bools
    weight: float


def strongest_feature(
    inference: Inference, preprocessor: Preprocessor, t: int, k: int, pixels: Ints
) -> Feature | None:
    """The feature with the most influence over class k in round t's network, at N working pixels.

    Influence is a feature's spread over those pixels, times the size of its weights to that class.
    """
    step, features = inference.field.rounds[t], inference.features
    if step.network is None or not step.updates(len(inference.field.prior))[k]:
        return None
    if step.reads in ON_GRID:
        distinct, back = np.unique(features.grid.node_of(pixels), return_inverse=True)
        x = features.regions[distinct]
    else:
        x, back = features.at(pixels), np.arange(len(pixels))
    weights = np.sum([abs(net.hidden) @ abs(net.output[:, k]) for net in step.network.members], 0)
    x = x[:, step.first : step.first + len(weights)]
    best = int((weights * x.std(0)).argmax())
    return Feature(_name_of(features, preprocessor, step.reads, step.first + best), x[back, best])


def _name_of(features: Features, preprocessor: Preprocessor, reads: Reads, column: int) -> str:
    """What a column of the features measures, by the order of `regions` and of `filter_bank`."""
    planes, colour = max(len(preprocessor.profiles), 1), preprocessor.channels == 3
    if reads in ON_GRID:
        if column >= features.columns["regions"][1]:
            return "What DINOv2 sees"
        if preprocessor.scaling.scene and column >= features.columns["regions"][1] - 2:
            return "Place in the image"
        if column >= 6 * (planes + 2 * colour):
            return "Texture nearby"
        level = "Colour nearby" if column >= 6 * planes else "Brightness nearby"
        return "Contrast nearby" if column % 2 else level
    (first, stop), size = features.columns["pixels"], f"{features.scales[column]:.2g} px"
    if not first <= column < stop:
        return f"Shape in 3D, {size}" if column < first else "Raw brightness"
    for plane, columns in enumerate(smoothed_columns(planes, colour)):
        for start in np.add(columns, first).tolist():
            if 0 <= column - start < len(_FILTERS):
                channel = f" of channel {plane + 1}" * (planes > 1)
                return f"{_FILTERS[column - start]}{channel}, {size}"
    return f"{'Colour' if colour and features.scales[column] in SCALES[::2] else 'Texture'}, {size}"


def chosen_fragments(field: RandomField, t: int, k: int) -> list[Fragment]:
    """The graph fragments of round t's message to class k, strongest first."""
    message = field.rounds[t].message
    if message is None or field.fragments is None or k >= len(message.beta):
        return []
    weights = _rises(message, k)
    order = np.argsort(-np.abs(weights))[: np.count_nonzero(weights)]
    return [Fragment(field.fragments.masks[m], float(weights[m])) for m in order]


def kernels_into(field: RandomField, t: int, k: int) -> Floats | None:
    """(cells, senders): W' from each class to class k after round t."""
    total = total_message(field, t)
    if total is None or field.fragments is None or k >= len(total.beta):
        return None
    return (field.fragments.kernels @ _rises(total, k)).reshape(field.fragments.masks.shape[1:])


def _rises(message: Message, k: int) -> Floats:
    """(M,) each fragment's slope, with its stumps counted as a line of the same total rise."""
    return message.alpha[:, k] + message.heights[..., k].sum(1)
