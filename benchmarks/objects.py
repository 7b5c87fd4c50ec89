"""Objects: how many the bag holds, and how many the tilings choose. They are scored as the peers'.

"walls" is every sixteenth plane of the FIB-SEM volumes, as pictures. With `--part train`, the
training images are scored in place of the test images, which is for choosing defaults.
"""

import argparse
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse
from skimage.measure import label

import jsl_napari as jsl
from benchmarks import data, volumes
from benchmarks.records import record
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.jsl.potentials import Weights

TASKS = ("nuclei", "histology", "particles", "walls")
_LEAST = 10
"""Smaller true objects are not scored."""


def walls(part: str, labels: str) -> data.Split:
    """Planes of the FIB-SEM volume: those with strokes, or else evenly spread ones."""
    folder = data.DATA / "volumes" / "fibsem" / part
    image, ids, objects = (
        volumes.arrays(folder / own)[0] for own in ("images", labels, "instances")
    )
    planes = np.flatnonzero(ids.any((1, 2))) if labels == "scribbles" else np.r_[: len(ids) : 16]
    cells = None if labels == "scribbles" else [label(objects[z], connectivity=1) for z in planes]
    names = {1: "membrane", 2: "neurite"}
    return data.Split([*map(str, planes)], [*image[planes]], [*ids[planes]], cells, names)


def model_for(name: str, given: str, **settings: Any) -> jsl.Model:
    """A model from a task's "scribbles", or from its "examples" with their outlines."""
    if name == "walls":
        return walls("train", given).train(roles={"membrane": "wall"}, **settings)
    training = data.task(name, "train", given)
    if given == "examples":
        outlines = sorted((data.DATA / "strokes" / name / "train" / "outlines").iterdir())
        training = replace(training, objects=[*map(jsl.read_image, outlines)])
    return training.train(**settings)


def held(result: jsl.Result, objects: Array) -> Array:
    """For each true object, whether the bag has a segment with an IoU over 0.5."""
    bag, sizes = result.bag, np.bincount(objects.ravel())
    owner = bag.superpixels(*np.indices(objects.shape)).ravel()
    members = sparse.csr_array(np.array([bag.members(i) for i in range(len(bag))]), dtype=float)
    pixels = np.ones(len(owner)), (owner, objects.ravel())
    shared = (members @ sparse.csr_array(pixels, (members.shape[1], len(sizes)))).toarray()
    return (3 * shared > shared.sum(1, keepdims=True) + sizes).any(0)[1:][sizes[1:] >= _LEAST]


def measure(model: jsl.Model, test: data.Split) -> dict[str, float]:
    """Object F1, also with the joint model's starting weights, and the bag's recall."""
    assert test.objects is not None
    learned, score = model.parameters, data.peer_module("score").score_objects
    joint = replace(learned.joint, weights=Weights.start(len(model.class_ids)))
    results = [learned.predict(image) for image in test.images]
    unlearned = [replace(learned, joint=joint).predict(result) for result in results]
    f1, at_start = (
        score(zip((own.instances for own in found), test.objects, test.labels, strict=True))["f1"]
        for found in (results, unlearned)
    )
    recall = 100 * np.concatenate([*map(held, results, test.objects)]).mean()
    return {"f1": f1, "f1_with_starting_weights": at_start, "bag_recall": float(recall)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="?", default="builtin")
    parser.add_argument("--given", nargs="+", default=["scribbles", "examples"])
    parser.add_argument("--part", default="test")
    parser.add_argument("--proposals", default="builtin")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    arguments = parser.parse_args()
    settings = {"features": arguments.features, "proposals": arguments.proposals}
    for name in arguments.tasks:
        test = (
            walls(arguments.part, "labels") if name == "walls" else data.task(name, arguments.part)
        )
        for given in ["scribbles"] if name == "walls" else arguments.given:
            models = (model_for(name, given, seed=n, **settings) for n in range(arguments.seeds))
            runs = [measure(model, test) for model in models]
            means = {key: round(fmean(run[key] for run in runs), 1) for key in runs[0]}
            record("objects", task=name, given=given, **settings, **means)


if __name__ == "__main__":
    main()
