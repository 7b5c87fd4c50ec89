"""What one round learned about one class: its weak learner, fragments and kernels."""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.messages import Message
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.features.extractor import ON_GRID
from jsl_napari.backend.results.explanation import total_message


@dataclass(frozen=True)
class Feature:
    """The input that a network leans on most: its place among `count`, and its (N,) values."""

    number: int
    count: int
    values: Floats


@dataclass(frozen=True)
class Fragment:
    """A (cells, senders) mask, and the log-odds that it adds as its response goes from 0 to 1."""

    mask: Bools
    weight: float


def strongest_feature(inference: Inference, t: int, k: int, pixels: Ints) -> Feature | None:
    """The feature with the most sway over class k in round t's network, at N working pixels.

    Sway is a feature's spread over those pixels, times the size of its weights to that class.
    """
    step, features = inference.field.rounds[t], inference.features
    if step.network is None or not step.updates(len(inference.field.prior))[k]:
        return None
    if step.reads in ON_GRID:
        x = features.nodes.reshape(-1, features.nodes.shape[2])
        distinct, back = np.unique(Grid(features.shape).node_of(pixels), return_inverse=True)
        x = x[distinct]
    else:
        x, back = features.at(pixels), np.arange(len(pixels))
    weights = np.sum([abs(net.hidden) @ abs(net.output[:, k]) for net in step.network.members], 0)
    x = x[:, step.first : step.first + len(weights)]
    best = int((weights * x.std(0)).argmax())
    return Feature(best, len(weights), x[back, best])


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
