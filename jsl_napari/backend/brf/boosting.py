"""Training (figure 1): each round fits a weak learner f and a message function g.

    for t = 1..T:
        (a) fit the local potential f_t to Y = S (1 + exp(-S (F + G))), by weighted least squares
        (b) fit the compatibilities g_t(b_{t-1}) to Y likewise
        (c) F_t = F_{t-1} + f_t(x)
        (d) G_t = g_1(b_{t-1}) + ... + g_t(b_{t-1})
        (e) b_t = s(F_t + G_t)
        (f) w = b_t (1 - b_t)

`boost` marks these steps. Beliefs and weights, (e) and (f), are computed from F + G where they are
used. Taken literally the figure can diverge, so here the old terms of (d) come first, g is fitted
to what f leaves over, and each class's step along f and g is found by a line search. All beliefs
are held out, and so is the loss that chooses each learner and its step.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jsl_napari.backend.brf.cascade import extremes, fit_gates
from jsl_napari.backend.brf.message_search import MessageSearch
from jsl_napari.backend.brf.patch_search import PatchSearch
from jsl_napari.backend.brf.priors import prior_odds
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.brf.scale_limits import ScaleLimit, find_scale_limits, unlimited
from jsl_napari.backend.brf.stacking import stack_learners
from jsl_napari.backend.brf.weak_learners import (
    RAW_PENALTY,
    Candidate,
    NetworkCandidate,
    fit_ensembles,
    kinds_of_network,
)
from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.features.tables import ON_GRID, Reads
from jsl_napari.backend.numerics.loss import best_steps, loss
from jsl_napari.backend.settings import Settings

_LEAST_GAIN = 0.002
"""The share of the loss that a weak learner must remove, to be worth its time at inference."""
_LEAST_MESSAGE_GAIN = 0.0005
"""The same for a round that has only a message."""
_OPTIMISM = 1.5
"""The assumed growth, per round, of a kind's last gain. More would refit kinds more often."""
_MAX_SCORED = 150_000
"""The most samples on which a candidate is scored, which bounds the time of the line search."""


@dataclass
class BoostingState:
    """F and G on the training data, after the rounds so far."""

    samples: Samples
    F: Floats
    """(N, K) held-out local evidence at the nodes."""
    G: Floats
    """(N, K) context at the nodes."""
    members: Floats
    """(folds, S, K) local evidence at the samples, as each fold's member has it."""
    grid_weight: float = 0
    """From strokes, the share of F's weight that learners on the grid have."""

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
class ScoredCandidate:
    """A weak learner, with each class's best step and the loss that it would remove."""

    candidate: Candidate
    steps: Floats
    gains: Floats


class LearnerSearch:
    """Step (a): finds the best weak learner of a round, among all kinds that the settings allow.

    Fitting is costly, so the search is lazy: a kind is fitted again only if its last gain, raised
    by `_OPTIMISM` for each round since, exceeds the best of this round.

    From strokes, the first rounds take the `stacked` learners in turn, and only patches may follow.
    Further networks would fit the hardest strokes, at the cost of all the rest.
    """

    def __init__(
        self,
        state: BoostingState,
        settings: Settings,
        limits: Sequence[ScaleLimit],
        stacked: Sequence[tuple[Candidate, Floats]],
    ) -> None:
        self._state, self._one_class, self._limits = state, settings.schedule == "one", limits
        self._rng, self._stacked = np.random.default_rng(settings.seed), [*stacked]
        self.free = unlimited(limits, state.samples.y.shape[1])
        """(K,) the classes without a scale limit, which every kind of learner may update."""
        searched = settings.networks and not stacked
        kinds = kinds_of_network(state.samples, self.free) if searched else []
        if settings.patches and self.free.any():
            self._patches = PatchSearch(state.samples, settings.patches, settings.seed)
            kinds.append("patches")
        self._expected = dict.fromkeys(kinds, np.inf)

    def _fit(self, kind: Reads) -> Candidate:
        state = self._state
        if kind == "patches":
            return self._patches.fit(state.odds)
        odds = state.members + state.samples.spread @ state.G
        seed = int(self._rng.integers(2**31))
        return fit_ensembles([kind], state.samples, odds, seed, self._limits)[0]

    def best_so_far(self, first: bool) -> Iterator[ScoredCandidate | None]:
        """Fit one kind after another, and yield the best candidate after each.

        None means that none has lowered the loss enough. The `first` round always finds one.
        """
        if self._stacked:
            yield ScoredCandidate(*self._stacked.pop(0), np.zeros(len(self.free), np.float32))
            return
        state, samples = self._state, self._state.samples
        scored = slice(None, None, len(samples.y) // _MAX_SCORED + 1)
        odds, y, weight = state.odds[scored], samples.y[scored], samples.weight[scored]
        current = loss(odds, y, weight).mean() if self._one_class else loss(odds, y, weight).sum()
        best, to_beat = None, -np.inf if first else _LEAST_GAIN * current
        self._expected = {kind: gain * _OPTIMISM for kind, gain in self._expected.items()}
        for kind in sorted(self._expected, key=lambda kind: -self._expected[kind]):
            # Raw brightness, and with scale limits all but the filters, sit out the first round.
            waits = kind == "levels" or (kind != "pixels" and not self.free.all())
            if self._expected[kind] <= to_beat or (first and waits):
                continue
            candidate = self._fit(kind)
            change = state.held_out(candidate.at_samples)[scored]
            steps, gains = best_steps(odds, change, y, weight)
            if kind != "pixels":
                steps, gains = steps * self.free, gains * self.free
            gain = gains.max() if self._one_class else gains.sum()
            gain -= RAW_PENALTY * current * (kind == "levels")
            self._expected[kind] = max(gain, 1e-5)
            if gain > to_beat:
                # Strokes too unlike each other to pass any held-out test must still be learned.
                steps = np.maximum(steps, 0.5 * first)
                best, to_beat = ScoredCandidate(candidate, steps, gains), gain
            yield best


def boost(
    samples: Samples,
    upright: bool,
    settings: Settings,
    on_round: Callable[[RandomField, BoostingState], None],
) -> Work[tuple[RandomField, BoostingState]]:
    """Learn `settings.rounds` rounds, and return them with their state on the training data.

    In `upright` images, context may depend on direction. `on_round` is given both after each round.
    """
    limits = find_scale_limits(samples) if settings.networks else []
    stacked: Sequence[tuple[NetworkCandidate, Floats]] = ()
    if samples.gesture is not None:
        most = settings.rounds if settings.networks and settings.schedule == "all" else 0
        samples, stacked = yield from stack_learners(samples, limits, most, settings.seed)
    prior, classes = prior_odds(samples), samples.y.shape[1]
    state = BoostingState.at_prior(samples, prior)
    state.grid_weight = sum(float(steps.mean()) for own, steps in stacked if own.reads in ON_GRID)
    learners, context = LearnerSearch(state, settings, limits, stacked), None
    rounds: list[Round] = []
    history = []
    # A search that found nothing would find nothing again, unless the other one has since.
    found_learner, context_converged = True, False
    for t in range(settings.rounds):
        if t == settings.local_rounds:
            context = MessageSearch(samples, state.F, upright, settings.seed, learners.free)
        before = state.G
        if search := None if context_converged else context:
            # (d) without g_t: the earlier messages, on the last round's beliefs.
            state.G = search.start_round(state.F + state.G)

        # (a) Fit f.
        best = None
        if found_learner or search:
            for best in learners.best_so_far(first=not t):  # noqa: B007
                yield Snapshot("Boosting", t, settings.rounds)
        odds, gains = state.odds, np.zeros_like(prior)
        if best is not None:
            odds = odds + state.held_out(best.candidate.at_samples) * best.steps
            gains = best.gains

        # (b) Fit g, on top of f.
        message, message_gains = search.fit(odds) if search else (None, 0)
        chosen = np.ones(classes, np.float32)
        if settings.schedule == "one":  # Section 3.2: only the class that gains most.
            chosen = np.eye(classes, dtype=np.float32)[(gains + message_gains).argmax()]

        # (c) Add f to F.
        step = Round("regions")
        if best is not None and (steps := best.steps * chosen).any():
            state.add(best.candidate, steps)
            step = best.candidate.as_round(steps)

        # (d) Add g to G.
        if search and message:
            context_converged = (
                best is None and float(np.sum(message_gains)) < _LEAST_MESSAGE_GAIN * state.loss
            )
            if context_converged:
                state.G = before
            else:
                step = replace(step, message=message.scaled(chosen))
                state.G = search.add(message.scaled(chosen))

        found_learner = best is not None
        context_converged &= not found_learner
        rounds.append(step)
        if settings.cascade:
            history.append(_extremes_at_samples(state))
        fragments = None if context is None else context.fragments
        on_round(RandomField(prior, fragments, tuple(rounds)), state)
        yield Snapshot("Boosting", t + 1, settings.rounds)
    if settings.cascade:
        gates = fit_gates(history[:-1], state.odds > 0, samples.weight)
        rounds[:-1] = [replace(r, gate=gate) for r, gate in zip(rounds, gates, strict=False)]
    return RandomField(prior, None if context is None else context.fragments, tuple(rounds)), state


def _extremes_at_samples(state: BoostingState) -> tuple[Floats, Floats]:
    """The cascade's `extremes` of F + G, at the node of each sample: two (S, K) arrays."""
    odds, samples = state.F + state.G, state.samples
    most, least = (
        np.concatenate([grid.reshape(-1, odds.shape[1]) for grid in side])[samples.node]
        for side in zip(*(extremes(image.on_grid(odds)) for image in samples.images), strict=True)
    )
    return most, least
