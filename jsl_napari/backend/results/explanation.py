"""Why a pixel has its label: an exact split of its lead over another class.

The lead is log p(label) - log p(rival), and p is proportional to marginal^a x belief^c. So it is
the tilings' part plus the beliefs' part. The beliefs' part is c log s(F + G) of the label less that
of the rival. Along the straight line between those two log-odds that is a constant times their
difference, which shares it out exactly over the terms of F and G.

G is split further by the class whose beliefs sent it (equation 11 of the BRF paper). A linear term
is a sum over the senders already. A stump fires on a fragment's whole response, so its height is
shared out by what each class gave to that response. Each class is credited with what it sent beyond
the baseline, in which every belief is at its prior. A message between pixels mixes its inputs, so
it is a term of its own, with no sender.
"""

from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.messages import Message
from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import blended
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import UNKNOWN
from jsl_napari.backend.jsl.mixing import Mixing
from jsl_napari.backend.numerics.loss import class_shares, logistic
from jsl_napari.backend.results.beliefs import Beliefs, total_message
from jsl_napari.backend.results.tilings import Tilings


@dataclass(frozen=True)
class Part:
    """One term of an explanation's lead.

    Attributes
    ----------
    name : str
        "prior", "local evidence", "sorting", "corrections", "context", "tilings" or "resizing".
    value : float
        Positive if it speaks for the label, and negative if for the rival.
    sender : int or None
        For context, the id of the class that sent it; None for the baseline, and for a `message`.
    odds : (float, float) or None
        For a term of F or G, what it added to the log-odds of the label and of the rival.
    message : str or None
        For context that passed between pixels, what sent it, in a few words.
    """

    name: str
    value: float
    sender: int | None = None
    odds: tuple[float, float] | None = None
    message: str | None = None


@dataclass(frozen=True)
class Reading:
    """What one tiling makes of a pixel.

    Attributes
    ----------
    tiling : int
        Its rank in `Result.tilings`.
    probability : float
        The tiling's.
    segment, class_id : int or None
        The bag index and the class of the segment there; None in a residual region.
    """

    tiling: int
    probability: float
    segment: int | None
    class_id: int | None


@dataclass(frozen=True)
class Explanation:
    """One pixel's label against a rival class, as `Result.explain` gives it.

    Attributes
    ----------
    label, rival : int
        The two class ids.
    probabilities : (K,) array
        As in the result, except that an imposed label is not yet certain here.
    imposed : bool
        Whether a correction on this very pixel sets its label, whatever the lead.
    lead : float
        log p(label) - log p(rival).
    parts : tuple of Part
        Their values add up to `lead`.
    winner : Reading or None
        The best tiling; None where there are no tilings.
    runner_up : Reading or None
        The best tiling that gives the pixel another class, or else another segment.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> from jsl_napari.synthetic import desk_scene
    >>> result = jsl.load("desk").predict(desk_scene(0)[0])
    >>> why = result.explain(40, 50)
    >>> abs(sum(part.value for part in why.parts) - why.lead) < 1e-3
    True
    """

    label: int
    rival: int
    probabilities: Floats
    imposed: bool
    lead: float
    parts: tuple[Part, ...]
    winner: Reading | None
    runner_up: Reading | None


def explain(
    beliefs: Beliefs,
    tilings: Tilings,
    mixing: Mixing,
    working: Floats,
    pixel: tuple[int, ...],
    rival: int | None = None,
    kept: tuple[Tilings, Bools] | None = None,
) -> Explanation:
    """Explain a (row, column) of the result whose (K, h, w) probabilities are `working`.

    `rival` is a class id: by default, or where it is the label itself, the next most probable.
    `kept` holds the tilings before any correction, and the (h, w) pixels that they still decide.
    """
    canvas, ids = beliefs.canvas, beliefs.canvas.class_ids
    if len(pixel) != len(canvas.shape):
        raise JslError("Name the pixel's plane in a volume, and none in a picture.")
    if not all(0 <= at < size for at, size in zip(pixel, canvas.shape, strict=True)):
        raise JslError(f"The pixel {pixel} lies outside the image, of shape {canvas.shape}.")
    if rival is not None and rival not in ids:
        raise JslError(f"The model has no class {rival}.")
    probabilities = blended(canvas, working, *pixel)
    mark = UNKNOWN if canvas.marks is None else int(canvas.marks[pixel])
    ranked = np.argsort(-probabilities, kind="stable").tolist()
    first = ranked[0] if mark == UNKNOWN else mark
    wanted = [] if rival is None else [ids.index(rival)]
    pair = [first, next(k for k in wanted + ranked if k != first)]

    def lead(chances: Floats) -> float:
        return float(np.subtract(*np.log(chances[pair], dtype=float)))

    flat = beliefs.working(*pixel)
    terms = _terms(beliefs, flat)
    odds = np.sum([values for _, values in terms], 0)
    deciding = kept[0] if kept is not None and kept[1].take(flat[0]) else tilings
    shares, covered = class_shares(odds, 0), deciding.marginal(pixel)
    believed = shares if covered is None else replace(mixing, tiling_weight=0)(covered, shares)
    if abs(gap := np.subtract(*odds[pair])) > 1e-3:
        slope = lead(believed) / gap
    else:
        slope = (1 if covered is None else mixing.belief_weight) * logistic(-odds[first])
    parts = [
        replace(part, value=float(slope * np.subtract(*own[pair])), odds=tuple(own[pair].tolist()))
        for part, own in terms
    ]
    if covered is not None:
        parts.append(Part("tilings", lead(replace(mixing, belief_weight=0)(covered, shares))))
    if working.shape[1:] != canvas.shape:
        unblended = working.reshape(len(ids), -1)[:, flat[0]]
        parts.append(Part("resizing", lead(probabilities) - lead(unblended)))
    return Explanation(
        ids[pair[0]],
        ids[pair[1]],
        probabilities,
        mark != UNKNOWN,
        lead(probabilities),
        tuple(parts),
        *_readings(tilings, pixel, ids),
    )


def _terms(beliefs: Beliefs, pixel: Ints) -> list[tuple[Part, Floats]]:
    """The terms of F + G at a working pixel: each one's part, yet to be valued, and (K,) odds."""
    inference, prior = beliefs.inference, beliefs.inference.field.prior.astype(float)
    local, *later = beliefs.at(pixel, range(len(inference.states) - 1, len(beliefs)))[0][:, 0]
    terms: list[tuple[Part, Floats]] = [
        (Part("prior", 0), prior),
        (Part("local evidence", 0), local - prior),
    ]
    changes = iter(np.diff([local, *later], axis=0))
    for name, odds in ("sorting", beliefs.sorting), ("corrections", beliefs.corrections):
        if odds is not None:
            terms.append((Part(name, 0), next(changes)))
    senders = zip(
        (*beliefs.canvas.class_ids, None), context_by_sender(inference, pixel), strict=True
    )
    terms += [(Part("context", 0, sender), sent) for sender, sent in senders]
    fine = _context_by_message(inference, pixel)
    return terms + [(Part("context", 0, message=name), sent) for name, sent in fine.items()]


def _readings(
    tilings: Tilings, pixel: tuple[int, ...], ids: tuple[int, ...]
) -> tuple[Reading | None, Reading | None]:
    """The winner and the runner-up at a pixel."""
    segments, classes = tilings.covering(pixel)

    def reading(t: int) -> Reading:
        found = (int(segments[t]), ids[classes[t]]) if segments[t] >= 0 else (None, None)
        return Reading(t, float(tilings.probabilities[t]), *found)

    if not len(segments):
        return None, None
    others = [
        *np.flatnonzero((classes != classes[0]) & (classes >= 0))[:1],
        *np.flatnonzero(segments != segments[0])[:1],
    ]
    return reading(0), reading(int(others[0])) if others else None


def context_by_sender(inference: Inference, pixel: Ints) -> Floats:
    """(K + 1, K): what each class's beliefs, and last the baseline, gave to each class's final G.

    `pixel` holds one flat index at the working scale. Messages between pixels are left out.
    """
    classes = len(inference.field.prior)
    sent = np.zeros((classes + 1, classes))
    corners = inference.features.grid.interpolation(pixel)
    for node, weight in zip(corners.indices, corners.data, strict=True):
        at = tuple(map(int, np.unravel_index(node, inference.features.grid.nodes)))
        updated = _last_update(inference, at)
        for t in set(updated[updated > 0].tolist()):
            sent += weight * _sent(inference, t, at) * (updated == t)
    return sent


def _context_by_message(inference: Inference, pixel: Ints) -> dict[str, Floats]:
    """The (K,) log-odds that each kind of message between pixels gave to G, by its description."""
    field, sent = inference.field, dict[str, Floats]()
    for t, planes in inference.fine_messages(len(field.rounds) - 1).items():
        message = field.rounds[t].fine
        assert message is not None
        own = sent.setdefault(message.description, np.zeros(len(field.prior)))
        own[: len(planes)] += planes.reshape(len(planes), -1)[:, pixel[0]]
    return sent


def _last_update(inference: Inference, node: tuple[int, ...]) -> Ints:
    """(K,) the last round that set G at a node, or 0. The cascade stops each class on its own."""
    updated = np.zeros(len(inference.field.prior), int)
    for t, before in enumerate(inference.states[:-1], 1):
        if inference.field.rounds[t].message is not None:
            updated[~(before.rejected[node] | before.detected[node])] = t
    return updated


def _sent(inference: Inference, t: int, node: tuple[int, ...]) -> Floats:
    """`context_by_sender` at one node, as round t worked it out from the round before."""
    fragments, total = inference.field.fragments, total_message(inference.field, t)
    assert fragments is not None
    assert total is not None
    before, known = inference.states[t - 1], fragments.masks.shape[2]
    steps = np.arange(1 - 2**fragments.rings, 2**fragments.rings)
    *counts, classes = before.G.shape
    around = np.ix_(*(np.clip(at + steps, 0, n - 1) for at, n in zip(node, counts, strict=True)))
    means = fragments.means(logistic(before.F[around] + before.G[around])[..., :known])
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
