"""The pipeline: image -> features -> BRF rounds -> bag -> tilings -> labelings -> result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jsl_napari.backend.arrays import Array, Bools, Ints
from jsl_napari.backend.brf.field import Field
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.loss import class_shares
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.classes import Classes
from jsl_napari.backend.corrections import constrain, correction_odds, read_corrections
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.planes import with_channels
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.maps import UNKNOWN, resize_strokes
from jsl_napari.backend.progress import Snapshot, Work, finish
from jsl_napari.backend.result import Result
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.canvas import Canvas
from jsl_napari.backend.segments.slic import slic
from jsl_napari.backend.segments.supplied import Supplied
from jsl_napari.backend.settings import Settings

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

    def predict(
        self,
        image: Array,
        corrections: Ints | None = None,
        stage: str = "jsl",
        masks: Sequence[Bools] = (),
    ) -> Result:
        """Label an (H, W) or (H, W, C) image. `masks` are added to the bag."""
        return finish(self.predicting(image, corrections, stage, masks))

    def predicting(
        self,
        image: Array,
        corrections: Ints | None = None,
        stage: str = "jsl",
        masks: Sequence[Bools] = (),
    ) -> Work[Result]:
        """`predict`, with a snapshot before each step."""
        if stage not in STAGES:
            raise JslError(f"The stage must be {' or '.join(STAGES)}, not {stage!r}.")
        shape, bagger = with_channels(image).shape[:2], self.joint.bagger
        canvas = Canvas(shape, self.class_ids, read_corrections(corrections, shape, self.class_ids))
        yield Snapshot("Measuring the image", 0, 4)
        features = self.extractor(image)
        supplied = Supplied(masks, shape, features.shape)

        yield Snapshot("Passing messages", 1, 4)
        inference = Inference(self.field, features)
        odds, added = np.add(*inference.maps()), None
        marks = np.full(features.shape, UNKNOWN, np.int8)
        if canvas.marks is None and stage == "brf":
            return Result(self.joint, Beliefs(inference, canvas, None), odds)
        cells, appearance = slic(features.appearance), features.appearance
        if canvas.marks is not None:
            unmarked = bagger.partition(cells, appearance, class_shares(odds, 0), marks + 1)
            marks = resize_strokes(canvas.marks, features.shape)
            added = correction_odds(odds, *unmarked, marks)
            odds = odds + added
        beliefs = Beliefs(inference, canvas, added)
        if stage == "brf":
            return Result(self.joint, beliefs, odds)

        yield Snapshot("Proposing segments", 2, 4)
        keys = supplied.keys * (len(odds) + 1) + marks + 1
        ids, graph = bagger.partition(cells, appearance, class_shares(odds, 0), keys)
        pool = bagger.select(constrain(bagger.candidates(graph, supplied.rows(ids)), ids, marks)[0])

        yield Snapshot("Labelling tilings", 3, 4)
        seen = self.joint.interpret(*constrain(pool, ids, marks), features.nodes)
        return Result(self.joint, beliefs, odds, seen, ids)
