"""A trained boosted random field: a prior, and what each round added to F and to G.

    F_t = prior + f_1(x) + ... + f_t(x)                  (section 2.1)
    G_t = g_1(b_{t-1}) + ... + g_t(b_{t-1})              (section 2.2)

Every g on the grid is applied afresh to the latest beliefs. Each f is evaluated once, and so is
each message between pixels.
"""

from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.brf.cascade import Gate
from jsl_napari.backend.brf.fine_context import FineMessage
from jsl_napari.backend.brf.fragments import Fragments
from jsl_napari.backend.brf.messages import EquivalentKernel, Message
from jsl_napari.backend.brf.patches import Patch
from jsl_napari.backend.core.arrays import Bools, Floats
from jsl_napari.backend.core.threads import cached_property
from jsl_napari.backend.features.tables import Reads
from jsl_napari.backend.numerics.mlp import Ensemble

_WORDS = {
    "regions": "region texture",
    "tokens": "DINOv2 features",
    "pixels": "fine detail",
    "voxels": "fine detail in 3D",
    "levels": "raw brightness",
    "patches": "image patches",
}
"""What the inspector calls each group of features."""


@dataclass(frozen=True)
class Round:
    """One weak learner f, which is an ensemble or some patches, and one message function g.

    A round that was learned before some classes were added has outputs for the first classes only.
    """

    reads: Reads
    network: Ensemble | None = None
    first: int = 0
    """The first column of the features that the network reads."""
    patches: tuple[Patch, ...] = ()
    message: Message | None = None
    """None where the round leaves G as it was."""
    gate: Gate | None = None
    """The cascade's thresholds after this round."""
    fine: FineMessage | None = None
    """A message between pixels. Such rounds come after those with a `message`."""

    @property
    def columns(self) -> range:
        """The columns of the features that its network reads."""
        count = 0 if self.network is None else len(self.network.members[0].hidden)
        return range(self.first, self.first + count)

    def updates(self, classes: int) -> Bools:
        """(K,) the classes whose F the round changes."""
        changed = np.isin(np.arange(classes), [patch.target for patch in self.patches])
        if self.network is not None:
            changed[: len(self.network.active)] = self.network.active
        return changed

    @property
    def description(self) -> str:
        """What the round learned, in a few words."""
        learned = [_WORDS[self.reads]] if self.network is not None or self.patches else []
        if self.message is not None and self.message.beta.any():
            learned.append("context")
        if self.fine is not None:
            learned.append(self.fine.description)
        return " and ".join(learned) or "nothing new"


@dataclass(frozen=True)
class RandomField:
    """The (K,) log-odds at which F starts, the graph fragments if any, and the rounds."""

    prior: Floats
    fragments: Fragments | None
    rounds: tuple[Round, ...]

    @cached_property
    def kernels(self) -> list[EquivalentKernel | None]:
        """Each round's sum of all messages so far; None where G stays as it was."""
        kernels: list[EquivalentKernel | None] = []
        total = None
        for step in self.rounds:
            if step.message is None or self.fragments is None:
                kernels.append(None)
                continue
            total = step.message if total is None else total + step.message
            kernels.append(EquivalentKernel(total, self.fragments))
        return kernels
