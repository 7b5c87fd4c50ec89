"""Clicks that give objects a class teach the model to sort others by size, shape or texture."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import disk, ellipse

import jsl_napari as jsl
from jsl_napari.backend.segments.sorting import Labelled, _fit, _scores, learn_sorters

NAMES = {1: "background", 2: "cell", 3: "other"}


def field(seed, differing, side=264):
    """Cells of two kinds that differ in one respect: the image, its labels and its objects."""
    rng = np.random.default_rng(seed)
    image, labels = np.zeros((side, side)), np.ones((side, side), np.uint8)
    objects = np.zeros((side, side), np.int32)
    for number, place in enumerate(np.ndindex(side // 44, side // 44), 1):
        other, radius = rng.random() < 0.4, rng.uniform(9.5, 11)
        radius *= 1.35 if other and differing == "size" else 1
        stretch = 1.3 if other and differing == "shape" else 1
        centre = np.multiply(place, 44) + 22 + rng.uniform(-4, 4, 2)
        at = ellipse(*centre, radius * stretch, radius / stretch, rotation=rng.uniform(0, 3))
        image[at] = rng.uniform(0.9, 1.1)
        if differing == "texture":
            image[at] += rng.normal(0, 0.15 if other else 0.06, len(at[0]))
        labels[at], objects[at] = 2 + other, number
        if differing == "nucleus":
            labels[at] = 2
            nucleus = disk(centre, 5)
            image[nucleus], labels[nucleus] = 1.6, 3
    image = ndimage.gaussian_filter(image, 0.7) + rng.normal(0, 0.03, image.shape)
    return image.astype(np.float32), labels, objects


def clicks(labels, objects, count=4):
    """Strokes on the background, and a click on a few objects of each class."""
    marks = np.zeros_like(labels)
    marks[1::44], marks[:, 1::88] = 1, 1
    marks[labels != 1] = 0
    for k in (2, 3):
        ids = np.unique(objects[labels == k])
        for id_ in ids[k % 2 :: 2][:count]:
            depth = ndimage.distance_transform_edt((objects == id_) & (labels == k))
            at = disk(np.unravel_index(depth.argmax(), depth.shape), 3)
            marks[at] = np.where(labels[at] == k, k, 0)
    return marks


def trained(differing, **options):
    image, labels, objects = field(0, differing)
    return jsl.train([image], [clicks(labels, objects)], classes=NAMES, **options)


@pytest.mark.parametrize("differing", ["size", "shape", "texture"])
def test_four_clicks_a_class_sort_the_objects_of_a_new_image(differing):
    image, labels, objects = field(1, differing)
    result = trained(differing).predict(image)
    both = (labels > 1) & (result.labels > 1)
    assert (result.labels == labels)[both].mean() > 0.9
    assert len(np.unique(result.instances)) == len(np.unique(objects))


def test_a_nucleus_is_not_sorted_away_with_its_cell():
    model, (image, labels, _) = trained("nucleus"), field(1, "nucleus")
    assert not model.parameters.joint.bag_builder.sorters
    centres = ndimage.binary_erosion(labels == 3, iterations=3)
    assert (model.predict(image).labels[centres] == 3).mean() > 0.8


def sorters_of(image, labels, windows=(np.s_[:],)):
    """Those learned from dense labels, where the beliefs find cells but confuse all their kinds."""
    rng, count = np.random.default_rng(0), labels.max()
    shares = rng.dirichlet(np.ones(count - 1), labels.shape).transpose(2, 0, 1)
    beliefs = np.vstack([[labels == 1], shares * (labels > 1)]).astype(np.float32)
    images = [Labelled(beliefs[:, at], image[at, :, None], labels[at] - 1) for at in windows]
    return learn_sorters(images, np.arange(count) > 0, False, 1.0)


def test_a_class_that_also_lies_within_other_objects_is_not_sorted_away():
    image, labels, objects = field(0, "size")
    assert sorters_of(image, labels)
    for id_ in np.unique(objects[labels == 3])[:6]:
        labels[disk(ndimage.center_of_mass(objects == id_), 4)] = 4
    for centre in (44, 44), (44, 88), (88, 44):
        image[disk(centre, 4)], labels[disk(centre, 4)] = 1, 4
    assert not sorters_of(image, labels)


def test_objects_that_the_edge_cuts_teach_no_sorter():
    image, labels, _ = field(0, "size")
    assert not sorters_of(image, labels, [np.s_[top + 17 : top + 28] for top in range(0, 264, 44)])


def test_classes_that_nothing_tells_apart_get_no_sorter():
    assert not trained("nothing").parameters.joint.bag_builder.sorters


def test_sorted_debris_is_shown_explained_stored_and_can_be_corrected(tmp_path):
    image, labels, objects = field(1, "size")
    trained("size", roles={"other": "background"}).save(tmp_path / "m.jsl")
    result = (model := jsl.load(tmp_path / "m.jsl")).predict(image)
    assert len(np.unique(result.instances)) - 1 == len(np.unique(objects[labels == 2]))
    last = result.beliefs[-1]
    assert last.description == "sorting whole objects"
    assert (last.b.argmax(0) + 1 == result.labels).mean() > 0.99

    debris = objects == objects[labels == 3][0]
    point = tuple(np.argwhere(debris).mean(0).astype(int))
    why = result.explain(*point, rival=2)
    assert "sorting" in [part.name for part in why.parts]
    assert sum(part.value for part in why.parts) == pytest.approx(why.lead, abs=1e-2)

    corrections = np.zeros_like(labels)
    corrections[point] = 2
    assert (model.predict(result, corrections).labels[debris] == 2).mean() > 0.9


def test_shrunken_centroids_ignore_noise_and_meet_in_the_middle():
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    x = np.c_[10 * y + rng.normal(size=12), np.tile([1, 1, -1, -1], 3)]
    weights = _fit(x, y, x.std(0))
    assert not weights[1].any()
    middle = _scores(weights, x.mean(0))
    assert middle[0] == pytest.approx(middle[1])
    assert (_scores(weights, x).argmax(1) == y).all()
