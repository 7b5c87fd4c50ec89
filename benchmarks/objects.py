"""Objects: how many the bag holds, and how many the tilings choose. They are scored as the peers'.

"walls" is every sixteenth plane of the FIB-SEM volumes, as pictures. "voc" is learned from dense
labels, and is run only if `--tasks` names it. With `--part train`, the training images are scored
in place of the test images, which is for choosing defaults.
"""

import argparse
from collections import defaultdict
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
    if name == "voc":
        return data.voc("train").train(**settings)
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
    """Object F1 and mean IoU, also without joint learning, and the bag's recall."""
    assert test.objects is not None
    learned, peer = model.parameters, data.peer_module("score")
    start = replace(learned.joint, weights=Weights.start(len(model.class_ids)))
    labels, instances, found = defaultdict(list), defaultdict(list), []
    for image, objects in zip(test.images, test.objects, strict=True):
        result = learned.predict(image)
        found.append(held(result, objects))
        unlearned = replace(learned, joint=start).predict(result)
        for name, own in (("", result), ("_with_starting_weights", unlearned)):
            labels[name].append(own.labels)
            instances[name].append(own.instances)
        labels["_of_beliefs"].append(learned.predict(result, stage="brf").labels)
    figures = {"bag_recall": float(100 * np.concatenate(found).mean())}
    for name, maps in instances.items():
        triples = zip(maps, test.objects, test.labels, strict=True)
        figures[f"f1{name}"] = peer.score_objects(triples)["f1"]
    for name, maps in labels.items():
        figures[f"miou{name}"] = peer.score(zip(maps, test.labels, strict=True))["miou"]
    return figures


def _scored(name: str, part: str) -> data.Split:
    if name == "walls":
        return walls(part, "labels")
    return data.voc(part) if name == "voc" else data.task(name, part)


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
        test = _scored(name, arguments.part)
        for given in {"walls": ["scribbles"], "voc": ["labels"]}.get(name, arguments.given):
            models = (model_for(name, given, seed=n, **settings) for n in range(arguments.seeds))
            runs = [measure(model, test) for model in models]
            means = {key: round(fmean(run[key] for run in runs), 1) for key in runs[0]}
            record("objects", task=name, given=given, **settings, **means)


if __name__ == "__main__":
    main()
