"""Networks as weak learners for the local evidence: one reads regions, the other pixels."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.brf.field import Round
from jsl_napari.backend.brf.network import Committee, Network, Recipe, fit_network
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.compute import in_threads

_CHUNK = 8192
TUNE: dict[str, float] = {}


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

    reads: Literal["regions", "pixels"]
    committee: Committee
    samples: Samples
    at_samples: Floats
    nodes: Floats | None

    def at_nodes(self) -> Floats:
        if self.nodes is not None:
            return self.nodes
        x, fold = self.samples.node_details, self.samples.node_fold
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)]
        return np.concatenate(
            list(in_threads(lambda rows: self.committee.held_out(x[rows], fold[rows]), chunks))
        )

    def as_round(self, steps: Floats) -> Round:
        return Round(self.reads, self.committee.scaled(steps))


def _recipe(reads: str, samples: Samples) -> Recipe:
    """Size a network by how many distinct places it can learn from."""
    places = len(np.unique(samples.node))
    if reads == "regions":
        units = int(np.clip(places**0.5 // 64 * 16, TUNE.get("ru", 32), 128))
        return Recipe(
            units, int(np.clip(TUNE.get("rs", 3) * places**0.5, 60, 2500)), TUNE.get("rn", 0.4)
        )
    return Recipe(
        TUNE.get("pu", 24),
        int(np.clip(TUNE.get("ps", 6) * places**0.5, 150, 1200)),
        TUNE.get("pn", 0.1),
        rate=0.02,
    )


def _in_chunks(net: Network, x: Floats) -> Floats:
    return np.concatenate([net(x[start : start + _CHUNK]) for start in range(0, len(x), _CHUNK)])


def fit_committee(
    reads: Literal["regions", "pixels"], samples: Samples, odds: Floats, seed: int
) -> NetworkCandidate:
    """Fit one network for each fold, on the other folds and on top of its own `odds[fold]`."""
    recipe, lessons = _recipe(reads, samples), list(samples.lessons())
    x = samples.regions if reads == "regions" else samples.details

    def member(fold: int) -> tuple[Network, Floats]:
        taught = np.flatnonzero(lessons[fold])
        rows = samples.node[taught] if reads == "regions" else taught
        lesson = odds[fold, taught], samples.y[taught], samples.weight[taught]
        net = fit_network(x, rows, *lesson, recipe, seed + fold)
        return net, _in_chunks(net, x)

    members, outputs = zip(*in_threads(member, range(len(lessons))), strict=True)
    if reads == "pixels":
        return NetworkCandidate(reads, Committee(members), samples, np.stack(outputs), None)
    at_samples = np.stack([samples.spread @ output for output in outputs])
    held_out = np.choose(samples.node_fold[:, None], outputs)
    return NetworkCandidate(reads, Committee(members), samples, at_samples, held_out)
