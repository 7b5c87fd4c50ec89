"""A trained model, and prediction with it: the one place that runs the whole pipeline.

    image -> features -> BRF rounds -> superpixels -> bag -> tilings -> labelings -> result

An image is always labelled without corrections first. They then change its beliefs and constrain
its bag, and only the zones that they reach are solved again. Pins come last, and change
nothing outside themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import compress
from typing import Any, Literal

import numpy as np

from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.core.arrays import Bools
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import Canvas
from jsl_napari.backend.core.channels import ChannelChoice
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import Classes, Roles
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import Pixels, as_pixels, extent
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.core.threads import run_in_parallel, with_one_blas_thread
from jsl_napari.backend.corrections.constraints import Constraints, Imposed, read_corrections
from jsl_napari.backend.corrections.edits import Edit
from jsl_napari.backend.corrections.propagation import certain, correction_odds
from jsl_napari.backend.corrections.reuse import Evidence, Fingerprints, Measured, Solved
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.normalisation import Calibration
from jsl_napari.backend.features.novelty import NoveltyDetector
from jsl_napari.backend.features.planes import channels_of
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.results.beliefs import Beliefs
from jsl_napari.backend.results.counting import Counting, pixel_size
from jsl_napari.backend.results.preview import Preview
from jsl_napari.backend.results.relabelled import BeliefSnapshot
from jsl_napari.backend.results.report import Report
from jsl_napari.backend.results.result import Kept, Result
from jsl_napari.backend.segments.proposers import preparing
from jsl_napari.backend.settings import Settings

STAGES = ("brf", "jsl")
"""Where a prediction may end: at the beliefs, or after the joint model."""


@dataclass(frozen=True)
class TrainedModel:
    """All that is learned: features, the boosted random field, and the joint model above it."""

    classes: Classes
    settings: Settings
    extractor: Extractor
    field: RandomField
    joint: Joint
    memory: Memory
    """A summary of the training pixels, which keeps adaptation from forgetting them."""
    detector: NoveltyDetector
    report: Report | None = None
    """None in a model that was adapted."""
    choice: ChannelChoice | None = None
    """The channels of its training; None if they are not known, and are taken as they come."""
    trained_by: str = version("jsl-napari")
    """The version of jsl-napari that trained or last adapted it."""
    rules: ObjectRules = ObjectRules()  # noqa: RUF009

    def __post_init__(self) -> None:
        parts = self.field.prior, self.joint.weights.alpha, self.joint.bag_builder.things
        if {len(part) for part in parts} != {len(self.classes.ids)}:
            raise ValueError("the parts of the model disagree on the number of classes")

    @property
    def class_ids(self) -> tuple[int, ...]:
        """The user's class ids, in the order of every (K, ...) array."""
        return self.classes.ids

    @property
    def class_names(self) -> tuple[str, ...]:
        """A name for each class; empty where it has none."""
        return self.classes.names

    @property
    def roles(self) -> dict[int, str]:
        """The role of each class id: as the user said, or else as the training guessed."""
        things = self.joint.bag_builder.things
        guesses = np.where(things, "object", np.where(self._walls, "wall", "background")).tolist()
        classes = zip(self.class_ids, self.classes.roles, guesses, strict=True)
        return {i: said or guess for i, said, guess in classes}

    @property
    def _walls(self) -> Bools:
        return self.classes.walls(self.extractor.scene) & ~self.joint.bag_builder.things

    @property
    def wall_ids(self) -> tuple[int, ...]:
        """The ids of the classes that are walls."""
        return tuple(compress(self.class_ids, self._walls))

    @property
    def layout(self) -> Literal["scene", "micrograph"]:
        """Whether images are photographs, in which position matters, or micrographs."""
        return "scene" if self.extractor.scene else "micrograph"

    @property
    def volumetric(self) -> bool:
        """Whether it learned from volumes, and so labels them in 3D."""
        return self.extractor.preprocessor.scaling.volumetric

    @property
    def aspect(self) -> float | None:
        """The step between the planes that it learned from, in pixel widths, if that was stated."""
        return self.extractor.preprocessor.scaling.aspect

    def with_roles(self, said: Roles) -> "TrainedModel":
        """The model with other roles for some classes. Only a training learns from them."""
        classes, joint = self.classes.with_roles(said), self.joint
        things = classes.counted(joint.bag_builder.things)
        if (things != joint.bag_builder.things).any():
            joint = replace(joint, bag_builder=replace(joint.bag_builder, things=things))
        return replace(self, classes=classes, joint=joint)

    def preparing(self, stage: str = "jsl") -> Work[None]:
        """Fetch the pretrained networks that it needs, with progress."""
        yield from self.extractor.preparing()
        yield from preparing(self.joint.bag_builder.sources if stage == "jsl" else ())

    def predict(self, *args: Any, **options: Any) -> Result:
        """Run `predicting` to its end."""
        return finish(self.predicting(*args, **options))

    @with_one_blas_thread
    def predicting(
        self,
        image: Pixels | Result | Preview,
        corrections: Pixels | None = None,
        stage: str = "jsl",
        masks: Sequence[Pixels] = (),
        edits: Sequence[Edit] = (),
        calibration: Calibration | None = None,
    ) -> Work[Result]:
        """Label an (H, W) or (H, W, C) picture or a (Z, H, W, C) volume, and yield the progress.

        In place of the image, an earlier result spares whatever work its model shares with this.
        `corrections` are a map of class ids, and `masks` are added to the bag. If the image is a
        chunk of a larger one, `calibration` is the chunk's.
        """
        if stage not in STAGES:
            raise JslError(f"The stage must be {' or '.join(STAGES)}, not {stage!r}.")
        evidence = yield from self._running_brf(image, calibration, stage)
        shape = extent(evidence.measured.image)
        working, ids = evidence.features.shape, self.class_ids
        said = Constraints(read_corrections(corrections, edits, shape, ids), edits, masks, working)
        earlier = image.bare if isinstance(image, Result) and image.evidence is evidence else None
        alike = stage == "brf", self.wall_ids
        if earlier is not None and (earlier.solved is None, earlier.walls) == alike:
            result = earlier.plain
        else:
            earlier = None
            result = yield from self._uncorrected(evidence, Canvas(shape, ids), stage)
        unpinned = said
        if said.pinned:
            unpinned = Constraints(
                read_corrections(corrections, (), shape, ids), edits, masks, working
            )
        if not unpinned.empty:
            last = earlier and earlier.unpinned
            if last and last.constraints and last.constraints.equals(unpinned):
                result = last
            else:
                result = yield from self._obeying(result, unpinned, last)
        if said.pinned:
            result = yield from self._obeying(result, said, earlier)
        return result.under(self._counting(image))

    def _counting(self, image: Pixels | Result | Preview) -> Counting:
        """How the model's rules apply to an image, or to that of an earlier result."""
        if isinstance(image, Result):
            counting = image.counting
        else:
            pixels = image.evidence.measured.image if isinstance(image, Preview) else image
            counting = Counting(pixel=pixel_size(pixels, self.aspect))
        return replace(counting, rules=self.rules)

    def _obeying(self, beneath: Result, said: Constraints, earlier: Result | None) -> Work[Result]:
        """The result under corrections, given the plain one; or under pins too, given that."""
        yield Snapshot("Obeying corrections", 3, 4)
        evidence, added = beneath.evidence, beneath.beliefs.corrections
        if said.pinned:
            added = np.zeros(evidence.odds.shape, np.float32) if added is None else added.copy()
            added = certain(evidence.odds, added, said.marks)
        elif said.canvas.marks is not None:
            added = correction_odds(self.joint, evidence, beneath.working, said.marks)
        odds = evidence.odds if added is None else evidence.odds + added
        beliefs = Beliefs(evidence.inference, said.canvas, added, evidence.sorting)
        kept = Kept(beneath, said.pins == 0 if said.pinned else ~said.reach(added), said)
        if beneath.solved is None:
            return Result(self.joint, evidence, beliefs, odds, kept=kept)

        yield BeliefSnapshot("Obeying corrections", 3, 4, {}, None if said.pinned else beliefs)
        keys = said.keys
        ids, graph = evidence.partition if keys is None else evidence.partitioned(odds, keys)
        known = (earlier and earlier.solved) or beneath.solved
        solved = yield from self._running_jsl(evidence, said.on(ids, graph), known)
        return Result(self.joint, evidence, beliefs, odds, solved, ids, kept)

    @with_one_blas_thread
    def previewing(
        self,
        image: Pixels | Result | Preview,
        box: Box,
        corrections: Pixels | None = None,
        edits: Sequence[Edit] = (),
        calibration: Calibration | None = None,
    ) -> Work[Preview]:
        """Label one box from the beliefs alone. `corrections` and `edits` are cut to that box."""
        evidence = yield from self._running_brf(image, calibration, "brf")
        part = read_corrections(corrections, edits, box.shape, self.class_ids)
        return Preview.of(evidence, extent(evidence.measured.image), box, part)

    def _uncorrected(self, evidence: Evidence, canvas: Canvas, stage: str) -> Work[Result]:
        """The result for a `canvas` without corrections."""
        beliefs = Beliefs(evidence.inference, canvas, None, evidence.sorting)
        odds = evidence.odds
        if stage == "brf":
            return Result(self.joint, evidence, beliefs, odds, walls=self.wall_ids)
        yield BeliefSnapshot("Proposing segments", 2, 4, {}, beliefs)
        ids, graph = evidence.partition
        yield Snapshot("Proposing segments", 2, 4)
        free = Constraints(canvas, (), (), evidence.features.shape).on(ids, graph)
        solved = yield from self._running_jsl(evidence, free, None)
        return Result(self.joint, evidence, beliefs, odds, solved, ids, walls=self.wall_ids)

    def _running_brf(
        self, image: Pixels | Result | Preview, calibration: Calibration | None, stage: str
    ) -> Work[Evidence]:
        """Measure the features and run the rounds, unless an earlier result has done so."""
        if isinstance(image, Result | Preview):
            same = image.evidence.bag_builder is self.joint.bag_builder
            same &= isinstance(image, Preview) or image.joint is self.joint
            if same and image.evidence.inference.field is self.field:
                return image.evidence
            measured, earlier = image.evidence.measured, image.evidence.inference
            image = measured.image
        else:
            measured, earlier, image = None, None, as_pixels(image)
        if measured is None or measured.extractor is not self.extractor:
            channels_of(image)
            yield from self.preparing(stage)
            yield Snapshot("Measuring the image", 0, 4)
            measured = Measured(image, self.extractor, self.extractor(image, calibration))
        yield Snapshot("Passing messages", 1, 4)
        # The supervoxels of a volume take all threads, and are left until they are needed.
        inference, _ = run_in_parallel(
            lambda: Inference(self.field, measured.features, earlier=earlier),
            lambda: measured.cells if stage == "jsl" and len(image.shape) < 4 else None,
        )
        return Evidence(measured, inference, self.joint.bag_builder, self.detector)

    def _running_jsl(
        self, evidence: Evidence, imposed: Imposed, earlier: Solved | None
    ) -> Work[Solved]:
        """Make, tile and label the bag of each zone that `earlier` has not solved."""
        fingerprints = Fingerprints.of(imposed.graph, imposed.summary)
        zones = (
            np.ones(len(fingerprints.zones), bool)
            if earlier is None
            else earlier.unsolved(fingerprints)
        )
        zones[0] |= not zones.any()
        pool, forced = imposed.bag(self.joint.bag_builder, zones)
        yield Snapshot("Labelling tilings", 3, 4)
        interpretation = self.joint.interpret(pool, forced, evidence.features.nodes)
        if earlier is not None and not zones.all():
            interpretation = earlier.completing(interpretation, fingerprints, zones)
        return Solved(interpretation, fingerprints)
