"""What outlines and bans teach the tilings, and which objects those then choose."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import disk

import jsl_napari as jsl
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.features.sam_views import Mask
from jsl_napari.backend.segments.proposers import Seen
from jsl_napari.backend.segments.sam_masks import _as_whole_object

NAMES = {1: "background", 2: "cell"}


def clumps(seed, side=192):
    """Round clumps of one to four cells, which no neck parts: image, strokes, and objects."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    inside, centres = np.zeros((side, side), bool), []
    for middle in np.argwhere(np.ones((side // 64,) * 2)) * 64 + 32 + rng.uniform(-5, 5, 2):
        count = rng.integers(1, 5)
        radius, angles = 11 * count**0.5, rng.uniform(0, 6) + np.arange(count) * 2 * np.pi / count
        inside[disk(middle, radius)] = True
        centres += [*middle + (count > 1) * radius / 2 * np.c_[np.sin(angles), np.cos(angles)]]
    rows, columns = np.transpose(centres)
    objects = (np.hypot(y[..., None] - rows, x[..., None] - columns).argmin(2) + 1) * inside
    greys = np.r_[30, np.resize([130, 170, 210, 150, 195], len(rows))]
    image = ndimage.gaussian_filter(greys[objects], 0.8) + rng.normal(0, 6, objects.shape)
    return image.clip(0, 255).astype(np.uint8), (1 + inside) * (y % 16 == 0), objects


def found(model, seeds=(8, 9)):
    """The share of the cells of new images that one object matches."""
    hits = []
    for image, _, truth in map(clumps, seeds):
        own = model.predict(image).instances
        for cell in (truth == n for n in range(1, truth.max() + 1)):
            best = own == np.bincount(own[cell]).argmax()
            hits.append((best & cell).sum() > (best | cell).sum() / 2)
    return np.mean(hits)


@pytest.fixture(scope="module")
def training():
    return [*map(list, zip(*map(clumps, range(4)), strict=True))]


@pytest.fixture(scope="module")
def from_strokes(training):
    return jsl.train(*training[:2], classes=NAMES)


def test_outlines_teach_that_an_edge_parts_two_cells(training, from_strokes):
    images, strokes, objects = training
    outlines = [own * (own % 4 == 1) for own in objects]
    labels = [np.where(own, 2, painted) for own, painted in zip(outlines, strokes, strict=True)]
    taught = jsl.train(images, labels, classes=NAMES, instances=outlines)
    assert found(from_strokes) < 0.4
    assert found(taught) > 0.65


def test_bans_teach_it_too_and_one_ban_changes_little(training, from_strokes):
    images, strokes, objects = training
    bans = []
    for own in objects:
        whole, count = ndimage.label(own > 0)
        masks = (whole == n for n in range(1, count + 1))
        bans.append([jsl.ban(mask) for mask in masks if len(np.unique(own[mask])) > 1])
    before = found(from_strokes)
    assert found(jsl.train(images, strokes, classes=NAMES, edits=bans)) > before + 0.2
    one = jsl.train(images, strokes, classes=NAMES, edits=[bans[0][:1], [], [], []])
    assert found(one) >= before - 0.05


def test_no_outline_runs_along_the_edge_of_a_zone(from_strokes):
    learned = from_strokes.parameters
    builder = replace(learned.joint.bag_builder, block=24)
    image, _, truth = clumps(7)
    result = replace(learned, joint=replace(learned.joint, bag_builder=builder)).predict(image)
    ids, graph = result.evidence.partition
    zone, objects = graph.zone[ids], result.instances
    crossing = (zone[1:] != zone[:-1]) & (truth[1:] == truth[:-1]) & (truth[1:] > 0)
    assert crossing.sum() > 100
    cut = (objects[1:] != objects[:-1]) & (objects[1:] * objects[:-1] > 0)
    assert (cut & crossing).sum() < 0.02 * crossing.sum()


def test_in_a_scene_a_whole_thing_scores_over_its_part_and_a_neighbour_costs_little():
    things, person, other = np.array([False, True]), *np.zeros((2, 200, 200), bool)
    person[40:160, 40:80], other[40:160, 80:120] = True, True
    shirt = person & ((np.arange(200) > 70) & (np.arange(200) < 110))[:, None]

    def score(pixels, believed):
        beliefs = np.stack([~believed, believed]).astype(np.float32)
        seen = Seen(beliefs, beliefs, lambda: believed, things, True, 0)
        mask = Mask(Box.whole(pixels.shape), pixels - 0.5, 0.9, 1.0, False, 1)
        return _as_whole_object(mask, seen, believed - 1, np.array([believed.sum()])).score

    assert score(shirt, person) < 0.7 * score(person, person)
    assert score(person, person | other) > 0.7 * score(person, person)
    assert score(person, person | other) > score(shirt, person | other)
