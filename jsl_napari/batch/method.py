"""The record of the method that goes with a folder of results, for a paper and for later."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.options import Options
from jsl_napari.batch.resuming import VERSION, Facts, fingerprint
from jsl_napari.files.access import replacing
from jsl_napari.files.folders import METHOD_FILE
from jsl_napari.files.frames import Frames

METHOD = Path(METHOD_FILE)
Json = dict[str, Any]


def model_digest(model: TrainedModel) -> str:
    """What tells a model from every other, whatever its rules, and its classes' names and roles."""
    return fingerprint(model.extractor, model.field, model.joint.weights)[:12]


def method_of(model: TrainedModel, options: Options, confirmed: bool, name: str = "") -> Json:
    """How `model` labels and counts, which is the same for all the images of one run."""
    classes = zip(model.class_ids, model.class_names, model.roles.values(), strict=True)
    return {
        "software": "jsl-napari",
        "version": VERSION,
        "model": {
            "name": name or None,
            "digest": model_digest(model),
            "trained_by": model.trained_by,
            "layout": model.layout,
            "volumetric": model.volumetric,
            "classes": [{"id": int(i), "name": own, "role": role} for i, own, role in classes],
        },
        "settings": asdict(model.settings),
        "rules": asdict(model.rules),
        "options": {"stage": options.stage, "tile": options.tile, "confirmed": confirmed},
    }


def conditions_of(frames: Frames) -> Json:
    """How one image was read."""
    stack = frames.stack
    places = stack.chosen or range(stack.channels)
    return {
        "axes": stack.axes,
        "labelled_as": frames.noun,
        "pixel_size": dict(zip("zyx"[-len(frames.pixel) :], frames.pixel, strict=True)),
        "unit": stack.scale.unit,
        **({"z_step_assumed": True} if frames.step_assumed else {}),
        "channels": [own or i for i, own in zip(places, stack.channel_names, strict=True)],
    }


def methods_of(images: Iterable[Facts]) -> list[Json]:
    """Each method that these images were labelled by, with the images. They usually share one."""
    methods: dict[str, Json] = {}
    for facts in sorted(images, key=lambda own: own.title):
        method = methods.setdefault(json.dumps(facts.method), facts.method | {"images": []})
        outdated = {"out_of_date": True} if facts.outdated else {}
        method["images"].append({"image": facts.title, **facts.conditions, **outdated})
    return [*methods.values()]


def write_methods(methods: list[Json], path: Path) -> None:
    """Write the record as JSON that a person can read."""
    with replacing(path) as stream:
        stream.write(json.dumps(methods, indent=1, ensure_ascii=False).encode(errors="replace"))
        stream.write(b"\n")
