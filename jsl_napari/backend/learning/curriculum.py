"""From what the user labelled to what training learns from: classes, layout and examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from jsl_napari.backend.classes import Classes
from jsl_napari.backend.compute import each
from jsl_napari.backend.examples import Example
from jsl_napari.backend.features.planes import channels_of
from jsl_napari.backend.features.scaling import Scaling
from jsl_napari.backend.learning.annotations import Annotation
from jsl_napari.backend.learning.layout import scene_area
from jsl_napari.backend.learning.selection import TABLE_BYTES, choose
from jsl_napari.backend.model import Model
from jsl_napari.backend.progress import Work
from jsl_napari.backend.settings import Settings


@dataclass(frozen=True)
class Curriculum:
    """The examples, whose labels index `classes`."""

    examples: list[Example]
    classes: Classes
    scaling: Scaling
    strokes: bool
    """Whether so little is labelled that the labels say nothing of extent or class frequency."""
    mirrored: bool
    """Whether each example is also learned from right to left."""
    share: float
    """How much of what was labelled the examples hold: less than 1 past the memory budget."""


def _bytes_a_pixel(channels: int, classes: int, dinov2: bool) -> float:
    """About what the tables take for each pixel: features and beliefs at nodes, and segments."""
    return 14 + 10 * (1 if channels == 3 else channels) + classes / 2 + 24 * dinov2


def reading_labels(
    annotations: Sequence[Annotation],
    names: Mapping[int, str],
    start: Model | None,
    settings: Settings,
) -> Work[Curriculum]:
    """Read the labels. A model to `start` from brings its own classes, scale and features."""
    tallies = yield from each("Reading labels", lambda own: own.tallies, annotations)
    known = Classes() if start is None else start.classes
    classes, index_of = known.extended(set().union(*tallies), names)
    labelled = [own for own in annotations if own.tallies]
    if start is None:
        area = scene_area(labelled, settings.layout)
        scaling = Scaling.learn([own.image for own in labelled], area)
    else:
        scaling = start.extractor.preprocessor.scaling
    dinov2 = settings.features == "dinov2"
    rate = _bytes_a_pixel(channels_of(labelled[0].image), len(classes.ids), dinov2)

    pieces = choose(labelled, scaling, rate, settings.seed)
    examples = yield from each("Reading labels", lambda piece: piece.example(index_of), pieces)
    room = 2 * rate * sum(example.labels.size for example in examples) <= TABLE_BYTES
    share = sum(sum(p.counts.values()) for p in pieces) / sum(own.labelled for own in labelled)
    strokes = fmean(own.labelled / own.area for own in labelled) < 0.5
    mirrored = scaling.scene and room and not dinov2
    return Curriculum(examples, classes, scaling, strokes, mirrored, float(share))
