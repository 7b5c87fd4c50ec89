"""The keys of a model file, and the attribute of the backend that each one stores.

To rename a class or an attribute, change only its mention here. To change a key or a constant,
raise `VERSION` and add a step to `model_conversions`.
"""

from typing import Any

from jsl_napari.backend.brf import patches
from jsl_napari.backend.brf.cascade import Gate
from jsl_napari.backend.brf.fine_context import FineMessage, ImagePlanes
from jsl_napari.backend.brf.fragments import THRESHOLDS, Fragments
from jsl_napari.backend.brf.memory import Memory
from jsl_napari.backend.brf.messages import Message
from jsl_napari.backend.brf.rounds import RandomField, Round
from jsl_napari.backend.core.channels import ChannelChoice
from jsl_napari.backend.core.grid import STRIDE
from jsl_napari.backend.core.labels import Classes
from jsl_napari.backend.core.object_rules import ObjectRules, Range
from jsl_napari.backend.features import filters, regions, textons
from jsl_napari.backend.features.exposure import Profile
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.normalisation import Preprocessor, Tolerances
from jsl_napari.backend.features.novelty import NoveltyDetector
from jsl_napari.backend.features.planes import Scaling
from jsl_napari.backend.jsl.graph import PAIR_TERMS
from jsl_napari.backend.jsl.joint import Joint
from jsl_napari.backend.jsl.meta_features import Scorer
from jsl_napari.backend.jsl.mixing import Mixing
from jsl_napari.backend.jsl.potentials import LABEL_TERMS, TILING_TERMS, Weights
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.numerics.mlp import Ensemble, Network
from jsl_napari.backend.numerics.ridge import Regressor
from jsl_napari.backend.numerics.unet import Layer, UNet
from jsl_napari.backend.results.report import Report
from jsl_napari.backend.segments.grain import Grain
from jsl_napari.backend.segments.ranking import BagBuilder
from jsl_napari.backend.segments.sorting import Sorter
from jsl_napari.backend.settings import Settings

VERSION = 6


def _keys(same: str, **other: str) -> dict[str, str]:
    """Map stored keys to attributes: those in `same` to their own name, and key="attribute"."""
    return {key: key for key in same.split()} | other


RECORDS: dict[type, dict[str, str]] = {
    TrainedModel: _keys(
        "classes settings joint memory report trained_by rules",
        channels="choice",
        features="extractor",
        brf="field",
        novelty="detector",
    ),
    Classes: _keys("ids names roles"),
    ObjectRules: _keys("min_size max_size border holes ranges"),
    Range: _keys("column low high class_id in_pixels"),
    ChannelChoice: _keys("indices names among"),
    Settings: _keys(
        "seed features layout rounds local_rounds schedule networks patches cascade segments cuts "
        "appearance effort planes proposals"
    ),
    Extractor: _keys("preprocessor textons dinov2 dense_patterns"),
    Preprocessor: _keys("channels scaling white profiles smoothing padded seamed tolerances"),
    Scaling: _keys("area spacing volumetric aspect"),
    Profile: _keys("density exposures grain grain_variance clipped mixed"),
    Tolerances: _keys("misfit shading gain dimmest"),
    RandomField: _keys("prior fragments rounds"),
    Fragments: _keys("masks axes"),
    Round: _keys("reads patches message gate fine", ensemble="network", first_column="first"),
    Ensemble: _keys("members"),
    Network: _keys("hidden shift output bias"),
    patches.Patch: _keys("template mask target theta alpha beta"),
    Message: _keys("alpha heights beta"),
    FineMessage: _keys("planes networks held_out step"),
    ImagePlanes: _keys("indices mean spread"),
    UNet: _keys("layers"),
    Layer: _keys("level weights bias"),
    Gate: _keys("reject detect"),
    Joint: _keys("scorer search weights mixing spreading", bag="bag_builder"),
    BagBuilder: _keys("scene block things size sources boundary ranker grain sorters"),
    Sorter: _keys("classes grain weights"),
    Grain: _keys("necks beliefs areas"),
    Scorer: _keys("axes regressor classifier"),
    Regressor: _keys("mean gain waves phases weights"),
    Weights: _keys("alpha beta cooccurrence"),
    Mixing: _keys("temperature tiling_weight belief_weight"),
    Memory: _keys("regions means factors rest"),
    NoveltyDetector: _keys("channels centres factors limit"),
    Report: _keys("loss auc confusion checked strokes earlier log_z new share"),
}
"""Each class is stored as a JSON object with exactly these keys."""

CONSTANTS: dict[str, Any] = {
    "stride": STRIDE,
    "scales": [*filters.SCALES],
    "pixel_features": ["value", "slope", "greater curvature", "lesser curvature", "energies"],
    "volume_features": ["value", "slope", "three curvatures", "energies"],
    "region_features": ["moments", "orientations", "patterns", "textons", "position", "tokens"],
    "orientations": regions.ORIENTATIONS,
    "textons": textons.COUNT,
    "patch_scales": [*patches.SCALES],
    "message_thresholds": THRESHOLDS.astype(float).round(6).tolist(),
    "label_terms": [*LABEL_TERMS],
    "tiling_terms": [*TILING_TERMS],
    "pair_terms": [*PAIR_TERMS],
}
"""What gives the weights their meaning. Features and terms are in the order of their columns.

Whoever adds or moves a group of features names it here, so that older weights are not misread.
"""
