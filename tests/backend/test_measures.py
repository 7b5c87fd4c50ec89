"""Parents, the classes within objects, brightness and ranges, against plain oracles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_rules import ObjectRules, Range
from jsl_napari.backend.results import measures
from jsl_napari.backend.results.counting import within_ranges
from jsl_napari.backend.results.measures import MeasuredImage, classes_of, measure_objects

GROUND, CYTOPLASM, NUCLEUS, VACUOLE = IDS = 0, 7, 300, 2


def measure(labels, objects, image=None):
    image = image or MeasuredImage.of(np.ones((*labels.shape, 1)))
    classes = classes_of(objects, labels)
    return measure_objects(labels, objects, classes, IDS, np.ones(labels.shape), image)


def table(labels, objects, image=None):
    found = measure(labels, objects, image)
    return found.table(np.ones(len(found.ids), bool))


def balls(shape, *specs):
    """Labels and objects, from a class, an id, a centre and a radius for each ball in turn."""
    labels, objects = np.zeros((2, *shape), int)
    for class_id, id_, centre, radius in specs:
        ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) <= radius
        labels[ball], objects[ball] = class_id, id_
    return labels, objects


@pytest.mark.parametrize("side", [7, 1000])
@pytest.mark.parametrize("shape", [(60, 70), (24, 26, 28)])
@pytest.mark.parametrize("seed", range(3))
def test_what_an_object_encloses_is_within_it_however_it_is_read(monkeypatch, seed, shape, side):
    """The objects are of one class, so that only what is wholly enclosed has a parent."""
    monkeypatch.setattr(measures, "CHUNK_SIDE", side)
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.normal(size=shape), 1.5)
    radius = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2), axis=-1)
    objects = ndimage.label((radius + 0.8 * noise / noise.std()) % 8 < 4)[0]
    labels = np.where(objects, CYTOPLASM, random.choice([GROUND, VACUOLE], shape))
    found, content = table(labels, objects), "area" if len(shape) == 2 else "volume"
    filled = {id_: ndimage.binary_fill_holes(objects == id_) for id_ in found["id"]}
    for row, id_ in enumerate(found["id"]):
        around = [i for i, mask in filled.items() if i != id_ and mask[objects == id_].all()]
        assert found["parent"][row] == min(around, key=lambda i: filled[i].sum(), default=0)
        for class_id in IDS:
            assert found[f"{content}_{class_id}"][row] == (labels[filled[id_]] == class_id).sum()
    assert found[f"{content}_{VACUOLE}"].any()
    assert found["parent"].any()


@pytest.mark.parametrize("depth", [(), (15,)])
def test_a_nucleus_has_its_cell_even_at_the_edge_of_that_or_of_the_image(depth):
    middle = [size // 2 for size in depth]
    specs = [
        (CYTOPLASM, 1, (20, 15), 12),
        (NUCLEUS, 2, (20, 23), 5),  # It sticks out.
        (CYTOPLASM, 3, (1, 45), 12),
        (NUCLEUS, 4, (1, 45), 6),  # The border cuts it.
        (CYTOPLASM, 5, (24, 75), 13),
        (VACUOLE, 0, (24, 73), 6),
        (NUCLEUS, 6, (24, 73), 4),  # A ring that is no object lies round it.
        (VACUOLE, 7, (24, 73), 1),
        (NUCLEUS, 8, (31, 31), 4),  # It only lies near a cell.
    ]
    labels, objects = balls((*depth, 40, 92), *((c, i, (*middle, *at), r) for c, i, at, r in specs))
    found, content = table(labels, objects), "volume" if depth else "area"
    assert found["parent"].tolist() == [0, 1, 0, 3, 0, 5, 6, 0]
    assert found["children"].tolist() == [1, 0, 1, 0, 1, 1, 0, 0]
    sizes = np.bincount(objects.ravel())
    assert_array_equal(found[f"{content}_{NUCLEUS}"][[0, 2, 4]], sizes[[2, 4, 6]])
    assert_allclose(found[f"ratio_{NUCLEUS}"][[0, 2, 4]], sizes[[2, 4, 6]] / sizes[[1, 3, 5]])


def test_objects_side_by_side_have_no_parent():
    objects = np.repeat([[1] * 5 + [2] * 20], 10, 0)
    assert not table(np.where(objects == 1, NUCLEUS, CYTOPLASM), objects)["parent"].any()


def two_cells(microns=None):
    """Cell 1 has a nucleus and a speck, and cell 4 has two nuclei. A pixel is 500 nm wide."""
    labels, objects = balls(
        (30, 64),
        *((CYTOPLASM, id_, (15, x), 14) for id_, x in ((1, 15), (4, 47))),
        *((NUCLEUS, id_, (15, x), 4) for id_, x in ((2, 11), (5, 41), (6, 52))),
        (NUCLEUS, 3, (15, 22), 1),
    )
    pixels = np.random.default_rng(0).normal(1e6, 3, (30, 64, 2)) * (1 + objects[..., None])
    return labels, objects, MeasuredImage(pixels, [(1, "GFP"), (0, "")], (500, 500), "nm", microns)


def test_brightness_in_each_channel():
    labels, objects, image = two_cells()
    image.pixels[15, 52, 0] = np.inf
    found, ids = table(labels, objects, image), np.arange(1, 7)
    oracles = {"mean": np.mean, "sum": np.sum, "std": np.std, "max": np.max}
    for stem, oracle in oracles.items():
        expected = [oracle(image.pixels[objects == id_, 1]) for id_ in ids]
        assert_allclose(found[f"{stem}_0_GFP"], expected, 1e-8)
        assert np.isnan(found[f"{stem}_1"]).tolist() == [False] * 5 + [True]
    assert_allclose(found["relative_0_GFP"], [np.nan, 3 / 2, 4 / 2, np.nan, 6 / 5, 7 / 5], 1e-4)


@pytest.mark.parametrize(
    ("ranges", "kept"),
    [
        ([Range("area", 5, 20)], [2, 5, 6]),  # 49 pixels are 12.25 µm².
        ([Range("area", 49, 49, in_pixels=True)], [2, 5, 6]),
        ([Range("area", high=2, class_id=NUCLEUS)], [1, 3, 4]),
        ([Range("mean_5_gfp", 5.5e6)], [5, 6]),
        ([Range(f"ratio_{NUCLEUS}_old name", 0.15, 0.5)], [4]),
        ([Range("children", 1, 1, CYTOPLASM), Range("pixels", 10)], [1, 2, 5, 6]),
        ([Range("parent", 1, class_id=NUCLEUS), Range("x", 12, class_id=CYTOPLASM)], [4, 5, 6]),
    ],
)
def test_ranges(ranges, kept):
    found = measure(*two_cells(microns=0.5))
    wanted = within_ranges(ObjectRules(ranges=ranges), found, np.arange(7) > 0)
    assert np.flatnonzero(wanted).tolist() == kept


def test_a_range_that_cannot_be_judged_is_refused():
    rules = ObjectRules(ranges=[Range("mean_0_RFP", 1)])
    with pytest.raises(JslError, match="have no mean_0_RFP"):
        within_ranges(rules, measure(*two_cells()), np.ones(7, bool))
    for bad in (("aera", 1), ("area", 2, 1), ("area", np.nan), ("area", "1"), ("area", 1, 2, "a")):
        with pytest.raises(JslError):
            Range(*bad)
