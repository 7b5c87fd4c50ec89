"""The outliner, and SAM as a source of segments. Tests that need SAM skip without its weights."""

import numpy as np
import pytest

import jsl_napari as jsl
from jsl_napari.backend.features import sam, sam_views
from jsl_napari.backend.segments.adoption import adopted, adopting
from jsl_napari.backend.segments.connected import Components
from jsl_napari.backend.segments.proposers import Drawn, Seen
from jsl_napari.backend.segments.sam_masks import sam_masks


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def balls(shape, centres, radius):
    """(noisy image, object ids)"""
    places, ids = np.moveaxis(np.indices(shape), 0, -1), np.zeros(shape, int)
    for number, centre in enumerate(centres, 1):
        ids[np.linalg.norm((places - centre) / radius, axis=-1) < 1] = number
    return (ids > 0) + np.random.default_rng(0).normal(0, 0.05, shape), ids


@pytest.fixture
def encoded(sam_network, monkeypatch):
    """The size of each image that SAM's encoder is run on."""
    sizes, encode = [], sam.Network.encode
    monkeypatch.setattr(
        sam.Network, "encode", lambda self, rgb: sizes.append(rgb.shape) or encode(self, rgb)
    )
    sam_views.embedding_of.cache_clear()
    return sizes


@pytest.fixture(scope="module")
def pair(quick):
    image, ids = balls((48, 80), [(24, 18), (24, 58)], 11)
    return image, ids, jsl.train([image], [(ids > 0) + 1], layout="field", **quick)


@pytest.mark.parametrize("with_sam", [False, True])
def test_outlines_fit_the_object_and_obey_every_click(pair, with_sam, request, monkeypatch):
    image, ids, model = pair
    if with_sam:
        request.getfixturevalue("sam_network")
    else:
        monkeypatch.setenv("JSL_SAM", "nowhere")
    outliner = jsl.Outliner(image, None if with_sam else model)
    assert iou(outliner.masks([(24, 18)])[0], ids == 1) > 0.85
    assert iou(outliner.masks(box=(13, 47, 36, 70))[0], ids == 2) > 0.85
    assert iou(outliner.masks([(24, 18), (24, 58)])[0], ids > 0) > 0.45
    masks = outliner.masks([(24, 18), (24, 31)], [(24, 9)])
    assert all(mask[24, [18, 31, 9]].tolist() == [True, True, False] for mask in masks)


@pytest.mark.parametrize(
    ("prompt", "problem"),
    [
        ({"inside": []}, "needs a pixel inside"),
        ({"inside": (24, 18)}, r"lists of \(row, column\)"),
        ({"inside": [(24, np.nan)]}, "lists of"),
        ({"inside": [(1, 1)], "outside": [(48, 0)]}, r"\(48, 0\) is not in the image"),
        ({"box": (30, 30, 10, 10)}, "holds no pixel"),
    ],
)
def test_a_bad_prompt_is_explained(pair, prompt, problem):
    with pytest.raises(jsl.JslError, match=problem):
        jsl.Outliner(pair[0], pair[2]).masks(**prompt)


def test_a_small_object_in_a_large_image_gets_zoomed_views(encoded):
    image, ids = balls((120, 2400), [(60, 700), (70, 722), (50, 1900)], 9)
    outliner = jsl.Outliner(image)
    assert iou(outliner.masks([(60, 700)])[0], ids == 1) > 0.85
    views = len(encoded)
    assert iou(outliner.masks([(60, 700), (60, 704)], [(70, 722)])[0], ids == 1) > 0.85
    assert len(encoded) == views > 2


def test_an_outline_follows_its_object_along_z_and_no_further(sam_network):
    image, ids = balls((11, 32, 48), [(3, 16, 14), (9, 16, 14), (4, 16, 36)], (2.6, 9, 9))
    mask = jsl.Outliner(image, axes="ZYX").masks([(3, 16, 14)])[0]
    assert iou(mask, ids == 1) > 0.8
    assert not mask[6:].any()


def test_masks_are_linked_into_objects_across_planes(sam_network):
    image, ids = balls((5, 32, 48), [(2, 16, 12), (2, 16, 34)], (3, 9, 9))
    beliefs, things = np.stack([ids == 0, ids > 0]).astype("f4"), np.array([False, True])
    drawn = sam_masks(Seen(image[..., None], beliefs, lambda: np.sign(ids), things, False, 15))
    masks = [np.isin(np.arange(ids.size), own.pixels) for own in drawn if own.score > 0.6]
    assert all(max(iou(mask, ids.ravel() == n) for mask in masks) > 0.8 for n in (1, 2))


def test_sam_proposes_segments_and_sees_each_image_once(encoded, quick, tmp_path):
    image, ids = balls((64, 96), [(20, 20), (22, 41), (44, 72)], 11)
    labels, options = (ids > 0) + 1, quick | {"layout": "field", "proposals": "sam"}
    jsl.train([image], [labels], instances=[ids], **options).save(tmp_path / "model.jsl")
    model = jsl.load(tmp_path / "model.jsl")
    result = model.predict(image)
    masks = [result.bag.mask(i) for i, name in enumerate(result.bag.sources) if name == "sam"]
    assert max(iou(mask, ids == n) for mask in masks for n in (1, 2, 3)) > 0.85
    assert result.instances.max() == 3
    model.predict(result, edits=[jsl.pin(ids == 3, 1)])
    assert len(encoded) == 1


def test_adapting_cannot_add_sam(pair):
    image, ids, model = pair
    with pytest.raises(jsl.JslError, match="has no SAM"):
        jsl.train([image], [(ids > 0) + 1], start=model, proposals="sam")


def test_the_best_masks_become_parts_and_a_rim_becomes_background():
    labels = np.array([[0, 1, 1, 1, 1, 1, 0, 0, 1, 1]])
    beliefs, parts = (
        np.stack([1 - labels, labels]).astype("f4"),
        np.array([[0] + [1] * 5 + [2, 2, 3, 3]]),
    )
    masks = [
        Drawn(np.r_[2:5], 0.6),
        Drawn(np.r_[2:4], 0.9),
        Drawn(np.r_[4:7], 0.8),
        Drawn(np.r_[8], 0.1),
    ]
    numbers = adopted(masks, labels.shape)
    assert numbers.tolist() == [[0, 0, 1, 1, 2, 2, 2, 0, 0, 0]]
    beliefs, found = adopting(
        numbers, beliefs, Components(parts, parts), np.array([False, True]), False
    )
    assert beliefs.argmax(0).tolist() == [[0, 0, 1, 1, 1, 1, 1, 0, 1, 1]]
    assert found.parts.tolist() == [[0, 0, 1, 1, 2, 2, 2, 3, 4, 4]]


def test_a_box_without_sam_takes_more_than_the_spot_in_its_middle(pair, monkeypatch):
    image, ids, model = pair
    monkeypatch.setenv("JSL_SAM", "nowhere")
    spotted = image + 2 * balls(image.shape, [(24, 58)], 3)[1]
    assert iou(jsl.Outliner(spotted, model).masks(box=(13, 47, 36, 70))[0], ids == 2) > 0.85
