"""The pipeline: image -> features -> BRF rounds -> bag -> tilings -> labelings -> result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
from jsl_napari.backend.features.planes import Exposure, channels_of
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.pixels import Pixels, as_pixels
from jsl_napari.backend.progress import Snapshot, Work, finish
from jsl_napari.backend.report import Report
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
    report: Report | None = None
    """None in a model that was adapted, or saved in format 1."""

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
        image: Pixels | Result,
        corrections: Pixels | None = None,
        stage: str = "jsl",
        masks: Sequence[Pixels] = (),
        edits: Sequence[Edit] = (),
        exposure: Exposure | None = None,
    ) -> Work[Result]:
        """Label an (H, W) or (H, W, C) image. `masks` are added to the bag.

        In place of the image, an earlier result spares whatever work its model shares with this.
        If the image is a window of a larger one, `exposure` is that one's.
        """
        if stage not in STAGES:
            raise JslError(f"The stage must be {' or '.join(STAGES)}, not {stage!r}.")
        evidence = yield from self._observing(image, exposure)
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

    def _observing(self, image: Pixels | Result, exposure: Exposure | None) -> Work[Evidence]:
        earlier = image.evidence if isinstance(image, Result) else None
        if earlier is not None and earlier.inference.field is self.field:
            return earlier
        image = as_pixels(image) if earlier is None else earlier.image
        channels_of(image)
        yield from self.extractor.preparing()
        yield Snapshot("Measuring the image", 0, 4)
        if earlier is not None and earlier.extractor is self.extractor:
            features = earlier.features
        else:
            features = self.extractor(image, exposure)
        yield Snapshot("Passing messages", 1, 4)
        return Evidence(image, self.extractor, Inference(self.field, features), self.joint.bagger)
