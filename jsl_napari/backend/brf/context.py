"""Learning G: the sum of the messages so far, and the search for the next one."""

import numpy as np

from jsl_napari.backend.arrays import Bools, Floats
from jsl_napari.backend.brf.cells import cell_means
from jsl_napari.backend.brf.fragments import Fragments, cut_fragments
from jsl_napari.backend.brf.loss import best_steps, logistic
from jsl_napari.backend.brf.messages import EquivalentKernel, Message, fit_message
from jsl_napari.backend.brf.samples import Samples, View
from jsl_napari.backend.compute import in_threads
from jsl_napari.backend.grid import node_pixels
from jsl_napari.backend.maps import UNKNOWN

_MAX_ROWS = 120_000
_RIDGE = 0.5


def _labelings(samples: Samples, odds: Floats) -> list[Floats]:
    """One-hot labels on each image's grid: the given ones, and predicted ones between them."""
    labelings = []
    for view in samples.views[:: len(samples.views) // 200 + 1]:
        predicted = view.on_grid(odds).argmax(2)
        given = view.labels.ravel()[node_pixels(view.labels.shape)].reshape(predicted.shape)
        labels = np.where(given == UNKNOWN, predicted, given)
        labelings.append(np.eye(odds.shape[1], dtype=np.float32)[labels])
    return labelings


class ContextSearch:
    """Holds the fragments and the equivalent kernel while boosting runs."""

    def __init__(self, samples: Samples, odds: Floats, upright: bool, seed: int) -> None:
        self.fragments: Fragments = cut_fragments(_labelings(samples, odds), upright, seed)
        self._samples, self._total = samples, Message.silent(self.fragments)
        self._rows = np.arange(0, len(samples.y), len(samples.y) // _MAX_ROWS + 1)
        self._lessons = [lesson[self._rows] for lesson in samples.lessons()]

    def listen(self, odds: Floats) -> Floats:
        """Take in the last round's (N, K) log-odds, and return the old kernel's answer."""
        self._beliefs = logistic(odds)
        nodes, kernels = self._samples.node[self._rows], self.fragments.kernels
        old = EquivalentKernel(self._total, self.fragments)

        def hear(view: View) -> tuple[Floats, Floats]:
            cells = self._cells(view)
            first, last = np.searchsorted(self._rows, (view.samples.start, view.samples.stop))
            return old(cells), cells[nodes[first:last] - view.nodes.start] @ kernels

        context, responses = zip(*in_threads(hear, self._samples.views), strict=True)
        self._responses = np.concatenate(responses)
        return np.concatenate(context)

    def propose(self, odds: Floats) -> tuple[Message, Floats]:
        """The next message given the samples' (S, K) log-odds, and its gain for each class.

        It is the mean of one fit for each fold, times the step that the held-out folds allow.
        """
        samples, rows = self._samples, self._rows
        odds, y, weight = odds[rows], samples.y[rows], samples.weight[rows]
        b, fold = logistic(odds), samples.fold[rows]
        residual, w = (y - b) * weight[:, None], b * (1 - b) * weight[:, None]
        ridge = _RIDGE * len(rows) / len(np.unique(samples.node[rows]))

        def fit(lesson: Bools) -> Message:
            return fit_message(self._responses[lesson], residual[lesson], w[lesson], ridge)

        fits, held_out = list(in_threads(fit, self._lessons)), np.empty_like(odds)
        for held, message in enumerate(fits):
            held_out[fold == held] = message.from_responses(self._responses[fold == held])
        steps, gains = best_steps(odds, held_out, y, weight)
        return sum(fits[1:], fits[0]).scaled(steps / len(fits)), gains

    def accept(self, message: Message) -> Floats:
        """Add `message` to the kernel, and return the new (N, K) context."""
        self._total = self._total + message
        kernel = EquivalentKernel(self._total, self.fragments)
        views = self._samples.views
        return np.concatenate(list(in_threads(lambda view: kernel(self._cells(view)), views)))

    def _cells(self, view: View) -> Floats:
        return cell_means(view.on_grid(self._beliefs), self.fragments.rings)
