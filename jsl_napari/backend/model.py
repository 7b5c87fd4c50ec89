"""The pipeline: image -> features -> BRF rounds -> bag -> tilings -> labelings -> result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jsl_napari.backend.arrays import Array, Bools, Ints
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.classes import Classes
from jsl_napari.backend.compute import repeatable
from jsl_napari.backend.constraints import Constraints, read_corrections
from jsl_napari.backend.edits import Edit
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.evidence import Evidence
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.planes import with_channels
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.progress import Snapshot, Work, finish
from jsl_napari.backend.result import Result
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.spreading.corrections import correction_odds

STAGES = ("brf", "jsl")


@dataclass(frozen=True)
class Model:
    """A trained model."""

    classes: Classes
    settings: Settings
    extractor: Extractor
    field: Field
    joint: Joint
    memory: Memory

    def __post_init__(self) -> None:
        if not len(self.classes.ids) == len(self.field.prior) == len(self.joint.weights.alpha):
            raise ValueError("the parts of the model disagree on the number of classes")

    @property
    def class_ids(self) -> tuple[int, ...]:
        """The user's class ids, in the order of every (K, ...) array."""
        return self.classes.ids

    @property
    def class_names(self) -> tuple[str, ...]:
        """A name for each class; empty where it has none."""
        return self.classes.names

    def predict(self, *args: Any, **options: Any) -> Result:
        """Run `predicting` to its end."""
        return finish(self.predicting(*args, **options))

    @repeatable
    def predicting(
        self,
        image: Array | Result,
        corrections: Ints | None = None,
        stage: str = "jsl",
        masks: Sequence[Bools] = (),
        edits: Sequence[Edit] = (),
    ) -> Work[Result]:
        """Label an (H, W) or (H, W, C) image. `masks` are added to the bag.

        In place of the image, an earlier result of this model spares measuring it again.
        """
        if stage not in STAGES:
            raise JslError(f"The stage must be {' or '.join(STAGES)}, not {stage!r}.")
        evidence = yield from self._observing(image)
        features, bagger = evidence.features, self.joint.bagger
        canvas = read_corrections(corrections, edits, evidence.shape, self.class_ids)
        constraints, odds, added = (
            Constraints(canvas, edits, masks, features.shape),
            evidence.odds,
            None,
        )
        if canvas.marks is not None:
            added = correction_odds(self.joint, evidence, constraints.marks, constraints.pins == 0)
            odds = odds + added
        beliefs = Beliefs(evidence.inference, canvas, added)
        if stage == "brf":
            return Result(self.joint, evidence, beliefs, odds)

        yield Snapshot("Proposing segments", 2, 4)
        if (keys := constraints.keys).any():
            shares = class_shares(odds, 0)
            ids, graph = bagger.partition(evidence.cells, features.appearance, shares, keys)
        else:
            ids, graph = evidence.partition
        pool, forced = constraints.bag(bagger, ids, graph)

        yield Snapshot("Labelling tilings", 3, 4)
        seen = self.joint.interpret(pool, forced, features.nodes)
        return Result(self.joint, evidence, beliefs, odds, seen, ids)

    def _observing(self, image: Array | Result) -> Work[Evidence]:
        if isinstance(image, Result):
            if image.evidence.inference.field is not self.field:
                raise JslError("That result came from another model. Pass the image itself.")
            return image.evidence
        height, width, _ = with_channels(image).shape
        yield from self.extractor.preparing()
        yield Snapshot("Measuring the image", 0, 4)
        features = self.extractor(image)
        yield Snapshot("Passing messages", 1, 4)
        return Evidence((height, width), Inference(self.field, features), self.joint.bagger)
