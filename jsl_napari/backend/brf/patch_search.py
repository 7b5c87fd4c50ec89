"""The dictionary of patches and masks (section 3.1, figure 3a), and the search for the best.

For each class, a patch and its theta, alpha and beta are chosen by weighted least squares:

    f = argmin sum_i w_i (Y_i - f(x_i))^2,  where w = b (1 - b) and Y = (y - b) / w        (7)

That Y is the paper's S (1 + exp(-S (F + G))). With f = alpha v + beta, this is a regression stump.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jsl_napari.backend.brf.patches import FLAT, SCALES, Patch, rescaled
from jsl_napari.backend.brf.rounds import Round
from jsl_napari.backend.brf.samples import Samples
from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.examples import FOLDS
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.numerics.loss import logistic

_SIDES = (9, 13, 19)
"""The sides of the patches, in pixels. They are odd, so that a patch has a centre."""
_THETAS = np.linspace(0.2, 0.95, 16, dtype=np.float32)
"""The thresholds that are tried: from a texture descriptor, near 0, to a template detector."""
_PROBES = 6000
"""The samples on which the whole dictionary is scored. The table has this many rows per patch."""
_FINALISTS = 3
"""The patches of each class that are run on whole images in a round, which is the costly part."""
_TRIAL_PIXELS = 1_500_000
"""About how many pixels of images the finalists are compared on."""


@dataclass(frozen=True)
class PatchCandidate:
    """A `Candidate`: a patch for each class, with their f on the training data."""

    patches: list[Patch]
    at_samples: Floats
    nodes: Floats

    def at_nodes(self) -> Floats:
        return self.nodes

    def as_round(self, steps: Floats) -> Round:
        scaled = (
            replace(p, alpha=p.alpha * step, beta=p.beta * step)
            for p in self.patches
            if (step := float(steps[p.target]))
        )
        return Round("patches", patches=tuple(scaled))


def best_stump(values: Floats, residual: Floats, w: Floats) -> tuple[Floats, ...]:
    """Equation 7 for each column of (S, M) values: (M,) gains, thetas, alphas and betas.

    The stump is alpha [value > theta] + beta. `residual` is y - b and `w` is b (1 - b), both (S,)
    and times the samples' weights. Each side's output is sum(residual) / sum(w), clipped to +-4.
    """
    count = len(_THETAS) + 1
    passed = np.searchsorted(_THETAS, values) + np.arange(values.shape[1]) * count
    total, mass = (
        np.bincount(passed.ravel(), np.repeat(v, values.shape[1]), values.shape[1] * count)
        .reshape(-1, count)
        .cumsum(1)
        for v in (residual, w)
    )
    ridge = 1e-3 * w.sum() + 1e-9
    below = total[:, :-1] / (mass[:, :-1] + ridge)
    above = (total[:, -1:] - total[:, :-1]) / (mass[:, -1:] - mass[:, :-1] + ridge)
    gains = below * total[:, :-1] + above * (total[:, -1:] - total[:, :-1])
    best = np.arange(len(gains)), gains.argmax(1)
    above, below = np.clip(above[best], -4, 4), np.clip(below[best], -4, 4)
    return gains[best], _THETAS[best[1]], above - below, below


class PatchSearch:
    """Cuts `count` patches, evenly from the classes, and scores them once on a sample of pixels.

    Each round, those scores pick a few finalists for each class, and only they run on images.
    """

    def __init__(self, samples: Samples, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._samples, images = samples, samples.images
        self._images = [image.brightness for image in images if image.brightness is not None]
        truth = samples.y.argmax(1)
        even = 1 / np.bincount(truth)[truth]
        self._owner = np.repeat(np.arange(len(images)), [len(image.pixels) for image in images])
        self._pixel = np.concatenate([image.pixels for image in images])
        self._sources = rng.choice(len(truth), count, p=even / even.sum())
        self._patches = [self._cut(s, truth[s], rng.choice(_SIDES)) for s in self._sources]
        self._probes = np.sort(rng.choice(len(truth), _PROBES, p=even / even.sum()))
        self._probe_weight = 1 / even[self._probes]
        self._scores = self._probe_scores()
        area = np.cumsum([image.size for image in self._images])
        self._trial = np.arange(0, len(images), area[-1] // _TRIAL_PIXELS + 1)

    def _spot(self, sample: int) -> tuple[int, int]:
        """A sample's row and column in its image."""
        return divmod(int(self._pixel[sample]), self._images[self._owner[sample]].shape[1])

    def _cut(self, sample: int, target: int, side: int) -> Patch:
        """The patch U around a sample, with the mask V of the class `target`."""
        (y, x), owner = self._spot(sample), self._owner[sample]
        labels = self._samples.images[owner].labels.reshape(self._images[owner].shape)
        inside = (labels == target).astype(np.uint8)
        template, mask = (
            cv2.getRectSubPix(a, (side, side), (x, y)) for a in (self._images[owner], inside)
        )
        return Patch(template.astype(np.float32), mask > 0, int(target))

    def _probe_scores(self) -> Floats:
        """(probes, patches) correlation with the patch centred on the probe, at its best scale.

        A patch scores -1 in the image that it was cut from, where it would match itself.
        """
        radius = int(max(_SIDES) * max(SCALES)) // 2 + 1
        blocks = []
        for owner in np.unique(self._owner[self._probes]):
            padded = np.pad(self._images[owner], radius, "symmetric")
            pixels = self._pixel[self._probes[self._owner[self._probes] == owner]]
            spots = np.divmod(pixels, self._images[owner].shape[1])
            blocks.append(sliding_window_view(padded, (2 * radius + 1,) * 2)[spots])
        windows = np.concatenate(blocks)
        scores = np.full((len(windows), len(self._patches)), -1, np.float32)
        sides = np.array([len(patch.template) for patch in self._patches])
        for side in np.unique(sides):
            chosen = np.flatnonzero(sides == side)
            for scale in SCALES:
                templates = np.stack([rescaled(self._patches[i].template, scale) for i in chosen])
                span = slice(radius - templates.shape[1] // 2, radius + templates.shape[1] // 2 + 1)
                product = _unit(windows[:, span, span]) @ _unit(templates).T
                scores[:, chosen] = np.maximum(scores[:, chosen], product)
        scores[self._owner[self._probes, None] == self._owner[self._sources]] = -1
        return scores

    def _strengths(self, index: int, owners: Ints) -> tuple[Floats, Floats]:
        """A patch's strength at the samples, and at the nodes, of some images."""
        source = self._sources[index]

        def measure(owner: int) -> tuple[Floats, Floats]:
            ignored = self._spot(source) if owner == self._owner[source] else None
            image = self._images[owner]
            flat = self._patches[index].strength(image, ignored).ravel()
            own = self._samples.images[owner]
            return flat[own.pixels], flat[own.grid.middles()]

        at_samples, at_nodes = zip(*in_threads(measure, owners), strict=True)
        return np.concatenate(at_samples), np.concatenate(at_nodes)

    def fit(self, odds: Floats) -> PatchCandidate:
        """The best patch for each class, by weighted least squares (equation 7) on `odds`."""
        samples, b = self._samples, logistic(odds)
        residual, w = (a * samples.weight[:, None] for a in (samples.y - b, b * (1 - b)))
        votes, nodes = np.zeros_like(odds), np.zeros((len(samples.regions), b.shape[1]), "f4")
        targets = np.array([patch.target for patch in self._patches])
        tried, patches = np.isin(self._owner, self._trial), []
        for c in np.unique(targets):
            own = np.flatnonzero(targets == c)
            at_probes = (a[self._probes, c] * self._probe_weight for a in (residual, w))
            finalists = own[np.argsort(-best_stump(self._scores[:, own], *at_probes)[0])]
            trials = [self._strengths(i, self._trial)[0] for i in finalists[:_FINALISTS]]
            gains = best_stump(np.stack(trials, 1), residual[tried, c], w[tried, c])[0]
            winner = finalists[gains.argmax()]
            strength, at_nodes = self._strengths(winner, np.arange(len(self._images)))
            fitted = best_stump(strength[:, None], residual[:, c], w[:, c])
            _, theta, alpha, beta = (float(value[0]) for value in fitted)
            patches.append(replace(self._patches[winner], theta=theta, alpha=alpha, beta=beta))
            votes[:, c], nodes[:, c] = patches[-1].vote(strength), patches[-1].vote(at_nodes)
        return PatchCandidate(patches, np.broadcast_to(votes, (FOLDS, *votes.shape)), nodes)


def _unit(windows: Floats) -> Floats:
    """Flatten (N, side, side) windows to zero mean and unit length; flat ones become zero."""
    flat = windows.reshape(len(windows), -1)
    spread = flat.std(1, keepdims=True)
    gain = (spread > FLAT) / (np.maximum(spread, FLAT) * np.float32(flat.shape[1] ** 0.5))
    return (flat - flat.mean(1, keepdims=True)) * gain
