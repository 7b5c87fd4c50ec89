"""The context G at one pixel, split by the class whose beliefs sent it (equation 11).

A linear term is a sum over the sending classes already. A stump fires on a fragment's whole
response, so its height is shared out by what each class gave to that response. Each class is
credited with what it sent beyond the baseline, in which every belief is at its prior.
"""

import numpy as np

from jsl_napari.backend.arrays import Floats, Ints
from jsl_napari.backend.brf.cells import cell_means
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import logistic
from jsl_napari.backend.brf.messages import Message
from jsl_napari.backend.grid import interpolation


def total_message(field: Field, t: int) -> Message | None:
    """g_1 + ... + g_t, if any round up to `t` has sent a message."""
    messages = [step.message for step in field.rounds[: t + 1] if step.message is not None]
    return sum(messages[1:], messages[0]) if messages else None


def context_by_sender(inference: Inference, pixel: Ints) -> Floats:
    """(K + 1, K): what each class's beliefs, and last the baseline, gave to each class's final G.

    `pixel` holds one flat index at the working scale.
    """
    classes = len(inference.field.prior)
    sent, corners = np.zeros((classes + 1, classes)), interpolation(pixel, inference.features.shape)
    for node, weight in zip(corners.indices, corners.data, strict=True):
        y, x = divmod(int(node), inference.states[0].G.shape[1])
        heard = _last_heard(inference, y, x)
        for t in set(heard[heard > 0].tolist()):
            sent += weight * _sent(inference, t, y, x) * (heard == t)
    return sent


def _last_heard(inference: Inference, y: int, x: int) -> Ints:
    """(K,) the last round that set G at a node, or 0. The cascade stops each class on its own."""
    heard = np.zeros(len(inference.field.prior), int)
    for t, before in enumerate(inference.states[:-1], 1):
        if inference.field.rounds[t].message is not None:
            heard[~(before.rejected[y, x] | before.detected[y, x])] = t
    return heard


def _sent(inference: Inference, t: int, y: int, x: int) -> Floats:
    """`context_by_sender` at one node, as round t worked it out from the round before."""
    fragments, total = inference.field.fragments, total_message(inference.field, t)
    assert fragments is not None
    assert total is not None
    before, known = inference.states[t - 1], fragments.masks.shape[2]
    steps = np.arange(1 - 2**fragments.rings, 2**fragments.rings)
    height, width, classes = before.G.shape
    around = np.ix_(np.clip(y + steps, 0, height - 1), np.clip(x + steps, 0, width - 1))
    means = cell_means(logistic(before.F[around] + before.G[around])[..., :known], fragments.rings)
    usual = np.tile(logistic(inference.field.prior[:known]), fragments.masks.shape[1])
    actual, baseline = (_split(total, fragments, m) for m in (means[len(means) // 2], usual))
    sent = np.zeros((classes + 1, classes))
    sent[:known, :known] = actual - baseline
    sent[-1, :known] = total.beta + baseline.sum(0)
    return sent


def _split(message: Message, fragments: Fragments, means: Floats) -> Floats:
    """(senders, receivers): a message without its offset, given one node's cell means."""
    given = (means[:, None] * fragments.kernels).reshape(*fragments.masks.shape[1:], -1)
    given = given.sum(0, dtype=float)
    responses = given.sum(0).astype(np.float32)  # Rounded as the stumps saw them.
    stumps = np.einsum("mq,mqk->mk", responses[:, None] > THRESHOLDS, message.heights)
    return given @ message.alpha + given / np.maximum(responses, 1e-12) @ stumps
