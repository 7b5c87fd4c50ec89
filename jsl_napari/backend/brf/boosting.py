"""Training (figure 1): each round fits a weak learner f and a message function g.

A round applies the old kernel to the new beliefs, fits f, refreshes the weights and fits g. All
beliefs here are held out, and so is the loss that chooses each learner and its step.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.brf.cascade import extremes, fit_gates
from jsl_napari.backend.brf.message_search import ContextSearch
from jsl_napari.backend.brf.patch_search import PatchSearch
from jsl_napari.backend.brf.reach import find_reaches, unlimited
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.brf.weak_learners import Candidate, fit_ensemble
from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.features.extractor import Reads
from jsl_napari.backend.numerics.loss import best_steps, loss
from jsl_napari.backend.settings import Settings

_WORTH = 0.002
"""The least share of the loss that a weak learner must remove to earn its time at inference."""
_OPTIMISM = 1.5
"""How much a kind's last gain is assumed to have grown with each round since."""
_RAW_HANDICAP = 0.2
"""Raw brightness seldom carries over to new images, so it must remove this much more loss."""
LEAST_REGIONS = 100
"""Labels in fewer cells than this would only teach a region learner those cells by heart."""
_HEARD = 0.0005
"""The least share of the loss that a round of messages alone must remove."""
_JUDGES = 150_000


@dataclass
class BoostingState:
    """The log-odds of the training data so far."""

    samples: Samples
    F: Floats
    """(N, K) held-out local evidence at the nodes."""
    G: Floats
    members: Floats
    """(folds, S, K) local evidence at the samples, as each fold's member has it."""

    @classmethod
    def at_prior(cls, samples: Samples, prior: Floats) -> "BoostingState":
        """The state before any round."""
        F = np.tile(prior, (len(samples.regions), 1))
        return cls(samples, F, np.zeros_like(F), np.tile(prior, (FOLDS, len(samples.y), 1)))

    def held_out(self, outputs: Floats) -> Floats:
        """Of (folds, S, K) outputs, each sample's from the member that never saw it."""
        return outputs[self.samples.fold, np.arange(outputs.shape[1])]

    @property
    def odds(self) -> Floats:
        """(S, K) held-out F + G at the samples."""
        return self.held_out(self.members) + self.samples.spread @ self.G

    @property
    def loss(self) -> float:
        """The held-out loss, summed over the classes."""
        return float(loss(self.odds, self.samples.y, self.samples.weight).sum())

    def add(self, candidate: Candidate, steps: Floats) -> None:
        """Add a weak learner to F."""
        self.F = self.F + candidate.at_nodes() * steps
        self.members = self.members + candidate.at_samples * steps


@dataclass(frozen=True)
class Offer:
    """A weak learner, with each class's best step and the loss that it would remove."""

    candidate: Candidate
    steps: Floats
    gains: Floats


class Contest:
    """Kinds of weak learner, of which only those that might still win are fitted again."""

    def __init__(self, state: BoostingState, settings: Settings) -> None:
        self._state, self._single = state, settings.schedule == "one"
        self._rng = np.random.default_rng(settings.seed)
        kinds: list[Reads] = [*state.samples.columns] if settings.networks else []
        if kinds and len(state.samples.places) < LEAST_REGIONS:
            kinds.remove("regions")
        self._reaches = find_reaches(state.samples) if settings.networks else []
        self.free = unlimited(self._reaches, state.samples.y.shape[1])
        """The classes that the fine filters leave open, and that every kind may speak of."""
        if settings.patches:
            self._search = PatchSearch(state.samples, settings.patches, settings.seed)
            kinds.append("patches")
        if not self.free.any():
            kinds = ["pixels"]
        self._hopes = dict.fromkeys(kinds, np.inf)

    def _fit(self, kind: Reads) -> Candidate:
        state = self._state
        if kind == "patches":
            return self._search.fit(state.odds)
        odds = state.members + state.samples.spread @ state.G
        reaches = self._reaches if kind == "pixels" else ()
        return fit_ensemble(kind, state.samples, odds, int(self._rng.integers(2**31)), reaches)

    def offers(self, first: bool) -> Iterator[Offer | None]:
        """Fit learners until none could beat the best, and yield the best so far after each."""
        state, samples = self._state, self._state.samples
        judges = slice(None, None, len(samples.y) // _JUDGES + 1)
        odds, y, weight = state.odds[judges], samples.y[judges], samples.weight[judges]
        at_stake = loss(odds, y, weight).mean() if self._single else loss(odds, y, weight).sum()
        best, bar = None, -np.inf if first else _WORTH * at_stake
        self._hopes = {kind: hope * _OPTIMISM for kind, hope in self._hopes.items()}
        for kind in sorted(self._hopes, key=lambda kind: -self._hopes[kind]):
            waits = kind == "levels" or (kind != "pixels" and not self.free.all())
            if self._hopes[kind] <= bar or (first and waits):
                continue
            candidate = self._fit(kind)
            change = state.held_out(candidate.at_samples)[judges]
            steps, gains = best_steps(odds, change, y, weight)
            if kind != "pixels":
                steps, gains = steps * self.free, gains * self.free
            worth = gains.max() if self._single else gains.sum()
            worth -= _RAW_HANDICAP * at_stake * (kind == "levels")
            self._hopes[kind] = max(worth, 1e-5)
            if worth > bar:
                # Strokes too unlike each other to pass any held-out test must still be learned.
                best, bar = Offer(candidate, np.maximum(steps, 0.5 * first), gains), worth
            yield best


def boost(
    state: BoostingState,
    prior: Floats,
    upright: bool,
    settings: Settings,
    note: Callable[[RandomField], None],
) -> Work[RandomField]:
    """Learn `settings.rounds` rounds, starting from `state`. `note` gets the field after each."""
    samples, classes = state.samples, len(prior)
    contest, context = Contest(state, settings), None
    rounds: list[Round] = []
    history, quiet, stirred = [], False, True
    for t in range(settings.rounds):
        if t == settings.local_rounds:
            context = ContextSearch(samples, state.F, upright, settings.seed, contest.free)
        before = state.G
        if listener := None if quiet else context:
            state.G = listener.listen(state.F + state.G)
        offer = None
        for offer in contest.offers(first=not t) if stirred or listener else ():  # noqa: B007
            yield Snapshot("Boosting", t, settings.rounds)
        odds, gains = state.odds, np.zeros_like(prior)
        if offer is not None:
            odds = odds + state.held_out(offer.candidate.at_samples) * offer.steps
            gains = offer.gains
        message, more = listener.propose(odds) if listener else (None, 0)
        chosen = np.ones(classes, np.float32)
        if settings.schedule == "one":
            chosen = np.eye(classes, dtype=np.float32)[(gains + more).argmax()]
        step = Round("regions")
        if offer is not None and (steps := offer.steps * chosen).any():
            state.add(offer.candidate, steps)
            step = offer.candidate.as_round(steps)
        if listener and message:
            # Without new evidence, a search that found nothing would find nothing again.
            quiet = offer is None and float(np.sum(more)) < _HEARD * state.loss
            if quiet:
                state.G = before
            else:
                step = replace(step, message=message.scaled(chosen))
                state.G = listener.accept(message.scaled(chosen))
        stirred = offer is not None
        quiet &= not stirred
        rounds.append(step)
        if settings.cascade:
            history.append(_extremes_at_samples(state))
        note(RandomField(prior, None if context is None else context.fragments, tuple(rounds)))
        yield Snapshot("Boosting", t + 1, settings.rounds)
    if settings.cascade:
        gates = fit_gates(history[:-1], state.odds > 0, samples.weight)
        rounds[:-1] = [replace(r, gate=gate) for r, gate in zip(rounds, gates, strict=False)]
    return RandomField(prior, None if context is None else context.fragments, tuple(rounds))


def _extremes_at_samples(state: BoostingState) -> tuple[Floats, Floats]:
    odds, samples = state.F + state.G, state.samples
    most, least = (
        np.concatenate([grid.reshape(-1, odds.shape[1]) for grid in side])[samples.node]
        for side in zip(*(extremes(view.on_grid(odds)) for view in samples.images), strict=True)
    )
    return most, least
