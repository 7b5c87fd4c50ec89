"""Every setting of training, declared once. Forms, flags and the reference derive from it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Protocol, get_args

from jsl_napari.backend.core.errors import JslError


class _Start(Protocol):
    @property
    def volumetric(self) -> bool: ...


def _setting(default: Any, text: str, least: int | None = None) -> Any:
    return field(default=default, metadata={"help": text, "least": least})


@dataclass(frozen=True)
class Settings:
    """How a model is trained. One set of defaults serves every kind of image.

    `jsl.train` takes each of these as a keyword, and `jsl train` as an option.

    Parameters
    ----------
    seed : int, default 0
        The same seed and data give the same model.
    features : {"builtin", "dinov2"}, default "builtin"
        "dinov2" adds the features of a pretrained network, which is downloaded on first use.
    layout : {"auto", "scene", "field"}, default "auto"
        "scene" is for photographs, which are resized to one scale and in which position matters.
        "field" is for micrographs, which keep their pixel size. "auto" decides from the labels.
    rounds : int, default 10
        Boosting rounds: T in the BRF paper.
    local_rounds : int, default 5
        The first rounds, which learn only the local evidence F and no context G. The paper has 5.
    schedule : {"all", "one"}, default "all"
        Whether a round updates all classes or, as in the paper, only the one that gains most.
    networks : bool, default True
        Whether small networks on the features are weak learners.
    patches : int, default 0
        The size of the dictionary of image patches, the paper's weak learners. It has about 2000.
    cascade : bool, default False
        Whether prediction skips the pixels that earlier rounds have decided.
    segments : int, default 200
        The size of the bag of segments of a photograph, or of one zone of a micrograph. A zone's
        bag also follows its area and its objects.
    cuts : bool, default True
        Whether parametric min-cuts also propose segments.
    appearance : bool, default True
        Whether segment scores use texture, besides beliefs and shape.
    effort : {"quick", "thorough"}, default "quick"
        "thorough" goes on to train a small convolutional network, for up to a minute.
    planes : bool, default False
        Whether the planes of a Z stack are separate pictures, and not one volume.
    proposals : {"builtin", "sam"}, default "builtin"
        "sam" adds the masks of SAM 2.1 to the bag. It is downloaded on first use.

    Raises
    ------
    JslError
        If a value is out of range, or if there are neither networks nor patches.

    Examples
    --------
    >>> import jsl_napari as jsl
    >>> settings = jsl.Settings(rounds=30, schedule="one", patches=2000)
    >>> settings.rounds, settings.local_rounds
    (30, 5)
    """

    seed: int = _setting(0, "The same seed gives the same model.", 0)
    features: Literal["builtin", "dinov2"] = _setting(
        "builtin", "dinov2 adds a pretrained network, which is slower and often more accurate."
    )
    layout: Literal["auto", "scene", "field"] = _setting(
        "auto",
        "scene: photographs, resized to one scale, in which position matters. "
        "field: micrographs, kept at their own pixel size. auto: decide from the labels.",
    )
    rounds: int = _setting(10, "Boosting rounds.", 1)
    local_rounds: int = _setting(5, "Rounds that learn local evidence only, before context.", 1)
    schedule: Literal["all", "one"] = _setting(
        "all", "Whether a round updates all classes, or only the one that gains most."
    )
    networks: bool = _setting(True, "Let small networks on the features be weak learners.")
    patches: int = _setting(0, "Image patches in the dictionary of weak learners.", 0)
    cascade: bool = _setting(False, "Skip pixels that earlier rounds have decided.")
    segments: int = _setting(200, "Segments in the bag of a photograph, or of one zone.", 1)
    cuts: bool = _setting(True, "Also propose segments by parametric min-cuts.")
    appearance: bool = _setting(
        True, "Let segment scores use texture, not beliefs and shape alone."
    )
    effort: Literal["quick", "thorough"] = _setting(
        "quick", "thorough also trains a small convolutional network, for up to a minute."
    )
    planes: bool = _setting(False, "Take the planes of a Z stack one by one, and not as a volume.")
    proposals: Literal["builtin", "sam"] = _setting(
        "builtin", "sam adds the masks of a pretrained network to the bag, which is slower."
    )

    def in_3d(self, start: "_Start | None" = None) -> bool:
        """Whether Z stacks are learned as volumes. A model to `start` from keeps its own way."""
        return not self.planes and (self.layout != "scene" if start is None else start.volumetric)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, least = getattr(self, setting.name), setting.metadata["least"]
            choices = get_args(setting.type)
            if choices and value not in choices:
                raise JslError(f"{setting.name} must be {' or '.join(choices)}, not {value!r}.")
            if least is not None and value < least:
                raise JslError(f"{setting.name} must be at least {least}, not {value}.")
        if not (self.networks or self.patches):
            raise JslError("Without networks, patches must be at least 1: try 2000.")
