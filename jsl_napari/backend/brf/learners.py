"""Networks as weak learners for the local evidence: each reads one group of features."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.field import Round
from jsl_napari.backend.brf.fitting import Recipe, fit_network
from jsl_napari.backend.brf.network import Committee, Network
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.compute import in_threads
from jsl_napari.backend.features.extractor import ON_GRID, Reads

_CHUNK = 4096
_ENOUGH_PLACES, _COARSE_HANDICAP = 250, 5


class Candidate(Protocol):
    """A fitted weak learner, before its step is chosen."""

    @property
    def at_samples(self) -> Floats:
        """(folds, S, K): its output as each fold's member has it."""

    def at_nodes(self) -> Floats:
        """(N, K): its held-out output."""

    def as_round(self, steps: Floats) -> Round:
        """The round that adds it, with a step for each class."""


@dataclass(frozen=True)
class NetworkCandidate:
    """A committee, with its outputs on the training data."""

    reads: Reads
    committee: Committee
    samples: Samples
    at_samples: Floats

    def at_nodes(self) -> Floats:
        samples, columns = self.samples, slice(*self.samples.columns[self.reads])
        x = samples.regions if self.reads in ON_GRID else samples.node_details

        def answer(start: int) -> Floats:
            rows = slice(start, start + _CHUNK)
            return self.committee.held_out(x[rows], samples.node_fold[rows], columns.start)

        return np.concatenate(list(in_threads(answer, range(0, len(x), _CHUNK))))

    def as_round(self, steps: Floats) -> Round:
        return Round(self.reads, self.committee.scaled(steps), self.samples.columns[self.reads][0])


def _recipe(reads: Reads, samples: Samples) -> Recipe:
    """Size a network by how many distinct places it can learn from."""
    effort = len(samples.places) ** 0.5
    if reads in ON_GRID:
        units, steps = np.clip(effort // 64 * 16, 32, 128), np.clip(5 * effort, 60, 2500)
        if reads == "tokens":
            return Recipe(int(units), int(steps), 0.8, rate=0.004)
        return Recipe(int(units), int(steps), 0.4)
    noise = float(np.clip(4 / effort**0.5, 0.1, 0.55))
    return Recipe(24, int(np.clip(8 * effort, 150, 1200)), noise, rate=0.02)


def _least_spread(reads: Reads, samples: Samples) -> Floats:
    """What each feature is divided by, at least: its spread over the images, not just the labels.

    A few strokes, which lie deep inside their regions, differ most at the coarsest scales, and say
    nothing of where the borders run. The fewer they are, the more the fine scales count.
    """
    table = samples.regions if reads in ON_GRID else samples.node_details
    columns = slice(*samples.columns[reads])
    spread = table[:: len(table) // 1000 + 1, columns].std(0)
    if reads in ON_GRID:
        return spread
    scarcity = max(1 - len(samples.places) / _ENOUGH_PLACES, 0)
    own = samples.details[:: len(samples.y) // 1000 + 1, columns].std(0)
    coarseness = np.sqrt(np.divide(samples.scales[columns], min(samples.scales))) - 1
    return np.maximum(spread, own) * (1 + _COARSE_HANDICAP * scarcity * coarseness)


def fit_committee(reads: Reads, samples: Samples, odds: Floats, seed: int) -> NetworkCandidate:
    """Fit one network for each fold, on the other folds and on top of its own `odds[fold]`."""
    recipe, lessons = _recipe(reads, samples), samples.lessons
    table = samples.regions if reads in ON_GRID else samples.details
    columns, (near, spread) = slice(*samples.columns[reads]), samples.near

    least = _least_spread(reads, samples)

    def member(fold: int) -> tuple[Network, Floats]:
        taught = np.flatnonzero(lessons[fold])
        rows = samples.node[taught] if reads in ON_GRID else taught
        lesson = odds[fold, taught], samples.y[taught], samples.weight[taught]
        net = fit_network(table, rows, *lesson, recipe, seed + fold, columns, least)
        if reads not in ON_GRID:
            return net, net(table, columns.start)
        return net, spread @ net(near, columns.start)

    members, outputs = zip(*in_threads(member, range(len(lessons))), strict=True)
    return NetworkCandidate(reads, Committee(members), samples, np.stack(outputs))
