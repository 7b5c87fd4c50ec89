"""What context and the cascade bring, on CamVid, retinas and synthetic desk scenes.

"Without context" is a field trained again for as many rounds, all of them local.
"""

import sys
import time
from dataclasses import replace

import numpy as np

import jsl_napari as jsl
from benchmarks import data, scores
from benchmarks.dense import Tally, boosted, timed_training
from benchmarks.records import record
from jsl_napari.backend.brf.detections import Detection, detect
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.brf.rounds import RandomField
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.extractor import Extractor
from jsl_napari.backend.features.tables import Features
from jsl_napari.backend.numerics.loss import logistic
from jsl_napari.backend.settings import Settings

LOCAL = {"local_rounds": Settings().rounds}
MOUSE = 4


def mean_miss(extractor: Extractor, field: RandomField, test: data.Split) -> float:
    """The mean over classes of 1 - AUC, on every 41st labelled pixel."""
    truth = np.concatenate([labels.ravel()[::41] for labels in test.labels])
    fields = in_threads(lambda image: Inference(field, extractor(image)).maps(), test.images)
    odds = np.hstack([(F + G).reshape(len(F), -1)[:, ::41] for F, G in fields])
    aucs = [scores.auc(own[truth > 0], truth[truth > 0] == k) for k, own in enumerate(odds, 1)]
    return round(1 - float(np.mean(aucs)), 4)


def _with_and_without(name: str, training: data.Split, test: data.Split) -> None:
    for context, settings in (("none", LOCAL), ("quick", {}), ("thorough", {"effort": "thorough"})):
        model, cost = timed_training(training, **settings)
        miss = mean_miss(model.extractor, model.field, test)
        figures = Tally.of(model, test).figures() if context != "none" else {}
        record("context", data=name, context=context, miss=miss, **figures, **cost)


def camvid() -> None:
    _with_and_without("camvid", data.camvid("train"), data.camvid("test"))


def retina() -> None:
    _with_and_without("retina", data.task("retina", "train"), data.task("retina", "test"))


def detections(field: RandomField, features: list[Features]) -> tuple[list[list[Detection]], float]:
    """Each image's detections, surest first, and the median seconds that the field took."""
    found, seconds = [], []
    for one in features:
        start = time.perf_counter()
        F, G = Inference(field, one).maps()
        seconds.append(time.perf_counter() - start)
        every = (d for k in range(1, len(F)) for d in detect(logistic(F[k] + G[k]), k + 1, (1, 1)))
        found.append(sorted(every, key=lambda detection: -detection.score))
    return found, round(float(np.median(seconds)), 4)


def mouse_precision(found: list[list[Detection]], test: data.Split) -> float:
    """Average precision on mice."""
    pairs = zip(found, test.labels, strict=True)
    return scores.average_precision(
        [h for p in pairs for h in scores.box_hits(*p, MOUSE)], len(found)
    )


def desk() -> None:
    training, test = data.desks(data.DESK_TRAINING), data.desks(data.DESK_TEST)
    for name, settings in (("with", {}), ("without", LOCAL)):
        stage = boosted(training, **settings)
        found, _ = detections(stage.field, list(in_threads(stage.cache.extractor, test.images)))
        record("context", data="desk", context=name, mouse_ap=mouse_precision(found, test))


def cascade() -> None:
    model, test = jsl.load("desk").parameters, data.desks(data.DESK_TEST)
    features = list(in_threads(model.extractor, test.images))
    plain = replace(model.field, rounds=tuple(replace(r, gate=None) for r in model.field.rounds))
    for gated, field in ((False, plain), (True, model.field)):
        found, seconds = detections(field, features)
        objects = sum(
            any(hit and score > 0.5 for score, hit in scores.box_hits(*pair, class_id))
            for pair in zip(found, test.labels, strict=True)
            for class_id in (2, 3, MOUSE)
        )
        precision = mouse_precision(found, test)
        record("context", cascade=gated, seconds=seconds, detected=objects, mouse_ap=precision)


if __name__ == "__main__":
    for part in (camvid, retina, desk, cascade):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
