"""Learning G: the sum of the messages so far, and the search for the next one."""

import numpy as np
from scipy import sparse

from jsl_napari.backend.arrays import Bools, Floats
from jsl_napari.backend.brf.cells import cell_means
from jsl_napari.backend.brf.fragments import Fragments, cut_fragments
from jsl_napari.backend.brf.loss import best_steps, logistic
from jsl_napari.backend.brf.message_search import fit_message
from jsl_napari.backend.brf.messages import EquivalentKernel, Message
from jsl_napari.backend.brf.samples import Samples, View
from jsl_napari.backend.compute import in_threads
from jsl_napari.backend.grid import node_pixels
from jsl_napari.backend.maps import UNKNOWN
from jsl_napari.backend.products import multiply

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
    """Holds the fragments and the equivalent kernel while boosting runs.

    Only the classes that are `listeners` get messages.
    """

    def __init__(
        self, samples: Samples, odds: Floats, upright: bool, seed: int, listeners: Bools
    ) -> None:
        self._listeners = listeners
        self.fragments: Fragments = cut_fragments(_labelings(samples, odds), upright, seed)
        self._samples, self._total = samples, Message.silent(self.fragments)
        self._rows = np.arange(0, len(samples.y), len(samples.y) // _MAX_ROWS + 1)
        self._places, self._place = np.unique(samples.node[self._rows], return_inverse=True)
        # Samples of one cell hear the same, so each fold's lesson sums them by node.
        ends = self._place, np.arange(len(self._rows))
        self._lessons = [
            sparse.csr_array((lesson[self._rows] * samples.weight[self._rows], ends))
            for lesson in samples.lessons
        ]

    def listen(self, odds: Floats) -> Floats:
        """Take in the last round's (N, K) log-odds, and return the old kernel's answer."""
        self._beliefs, kernels = logistic(odds), self.fragments.kernels
        old = EquivalentKernel(self._total, self.fragments)
        self._responses = np.empty((len(self._places), kernels.shape[1]), np.float32)

        def hear(view: View) -> Floats:
            cells = self._cells(view)
            own = slice(*np.searchsorted(self._places, (view.nodes.start, view.nodes.stop)))
            self._responses[own] = multiply(cells[self._places[own] - view.nodes.start], kernels)
            return old(cells)

        return np.concatenate(list(in_threads(hear, self._samples.views)))

    def propose(self, odds: Floats) -> tuple[Message, Floats]:
        """The next message given the samples' (S, K) log-odds, and its gain for each class.

        It is the mean of one fit for each fold, times the step that the held-out folds allow.
        """
        samples, rows = self._samples, self._rows
        odds, y, weight = odds[rows], samples.y[rows], samples.weight[rows]
        b, ridge = logistic(odds), _RIDGE * len(rows) / len(self._places)
        fold, held_out = (
            samples.node_fold[self._places],
            np.empty((len(self._places), y.shape[1]), "f4"),
        )

        def fit(held: int) -> Message:
            lesson, own = self._lessons[held], fold == held
            message = fit_message(self._responses, lesson @ (y - b), lesson @ (b * (1 - b)), ridge)
            held_out[own] = message.from_responses(self._responses[own])
            return message

        fits = list(in_threads(fit, range(len(self._lessons))))
        steps, gains = best_steps(odds, held_out[self._place], y, weight)
        steps, gains = steps * self._listeners, gains * self._listeners
        return sum(fits[1:], fits[0]).scaled(steps / len(fits)), gains

    def accept(self, message: Message) -> Floats:
        """Add `message` to the kernel, and return the new (N, K) context."""
        self._total = self._total + message
        kernel = EquivalentKernel(self._total, self.fragments)
        views = self._samples.views
        return np.concatenate(list(in_threads(lambda view: kernel(self._cells(view)), views)))

    def _cells(self, view: View) -> Floats:
        return cell_means(view.on_grid(self._beliefs), self.fragments.rings)
