"""The backend in three dimensions: its maths against SciPy, and whole trainings on volumes."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import label

from jsl_napari.backend import chunks
from jsl_napari.backend.brf.fragments import as_image, cell_means
from jsl_napari.backend.brf.outliers import outlier_weights
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.canvas import Canvas, blended
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.examples import strokes_at
from jsl_napari.backend.core.geometry import depths, smoothed
from jsl_napari.backend.core.pixels import MAX_VOXELS
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features.volume_filters import differences
from jsl_napari.backend.segments.connected import Components, components, pieces
from jsl_napari.backend.segments.superpixels import superpixels
from jsl_napari.backend.settings import Settings
from jsl_napari.backend.training import thorough
from jsl_napari.backend.training.train import training
from jsl_napari.synthetic import nuclei_volume

SHAPE = (20, 72, 72)


@dataclass
class Volume:
    array: np.ndarray
    aspect: float | None = 2.0

    def __post_init__(self):
        self.array = self.array[..., None] if self.array.ndim == 3 else self.array
        self.shape, self.dtype = self.array.shape, self.array.dtype

    def __getitem__(self, box):
        return self.array[box]


def strokes_of(labels, axis=0):
    """Every sixth line of three planes across an axis."""
    strokes, count = np.zeros_like(labels), labels.shape[axis]
    lines = np.s_[count // 4 :: count // 4 + 1, 2::6]
    np.moveaxis(strokes, axis, 0)[lines] = np.moveaxis(labels, axis, 0)[lines]
    return strokes


def trained(axis=0, **settings):
    image, labels, _ = nuclei_volume(0, SHAPE)
    work = training([Volume(image)], [strokes_of(labels, axis)], settings=Settings(**settings))
    return finish(work)


def overlap(found, labels):
    return ((found == 2) & (labels == 2)).sum() / ((found == 2) | (labels == 2)).sum()


def same_partition(one, other):
    pairs = np.unique(np.c_[one.ravel(), other.ravel()], axis=0)
    return len(pairs) == len(np.unique(one)) == len(np.unique(other))


@pytest.fixture(scope="module")
def model():
    return trained()


@pytest.fixture(scope="module")
def unseen():
    return nuclei_volume(1, SHAPE)


@pytest.fixture(scope="module")
def result(model, unseen):
    return model.predict(Volume(unseen[0]))


@pytest.mark.parametrize("aspect", [0.7, 1.0, 3.0])
def test_smoothing_and_depths_are_in_the_voxels_proportions(aspect):
    values, voxel = np.random.default_rng(0).random((14, 30, 30), np.float32), (aspect, 1, 1)
    expected, inner = ndimage.gaussian_filter(values, np.divide(2, voxel)), np.s_[:, 9:-9, 9:-9]
    assert_allclose(smoothed(values, 2, voxel)[inner], expected[inner], atol=1e-3)
    mask = values > 0.005
    assert_allclose(depths(mask, voxel), ndimage.distance_transform_edt(mask, voxel), rtol=0.025)


@pytest.mark.parametrize("seed", range(5))
def test_curvatures_are_the_eigenvalues_of_the_hessian(seed):
    rng, step = np.random.default_rng(seed), 1 + seed
    hessian, gradient = (half := rng.normal(size=(3, 3))) + half.T, rng.normal(size=3)
    places = (np.moveaxis(np.indices((3, 3, 3)), 0, -1) - 1) * (step, 1, 1)
    level = np.einsum("...i,ij,...j", places, hessian, places) / 2 + places @ gradient
    _, slope, *curvatures = differences(level.astype(np.float32), step)[:, 1, 1, 1]
    roots = np.linalg.eigvalsh(hessian)[::-1]
    assert_allclose(curvatures, roots / np.sqrt(abs(roots) + 0.003), atol=0.02)
    assert slope == pytest.approx(np.linalg.norm(2 * gradient) ** 0.5, rel=1e-4)


def test_context_cells_fill_a_cube_and_give_its_correlation():
    rng = np.random.default_rng(0)
    beliefs, weights = rng.random((5, 6, 7, 1), np.float32), rng.random(21)
    assert (as_image(np.ones(21), 3) > 0).all()
    expected = ndimage.correlate(beliefs[..., 0], as_image(weights, 3), mode="nearest")
    assert_allclose(cell_means(beliefs, 2, 3) @ weights, expected.ravel(), atol=1e-4)


def test_resizing_a_volume_is_trilinear():
    values, canvas = (
        np.random.default_rng(0).random((2, 4, 5, 6), np.float32),
        Canvas((9, 7, 6), ()),
    )
    expected = ndimage.zoom(values, (1, 9 / 4, 7 / 5, 1), order=1, mode="nearest", grid_mode=True)
    assert_allclose(canvas.planes(values), expected, atol=1e-5)
    assert_allclose(blended(canvas, values, 3, 2, 4), expected[:, 3, 2, 4], atol=1e-5)
    assert_array_equal(canvas.most_probable(values), expected.argmax(0))


@pytest.mark.parametrize("seed", range(3))
def test_pieces_and_strokes_are_connected_components(seed):
    values = np.random.default_rng(seed).integers(3, size=(5, 6, 7))
    assert same_partition(pieces(values, 0 * values, 0), label(values, -1, connectivity=1))
    joined = pieces(values, 0 * values, 4)
    assert same_partition(joined, label(joined, -1, connectivity=1))
    assert np.bincount(joined.ravel())[1:].min() >= 4
    painted = np.where(np.random.default_rng(seed).random(values.shape) < 0.08, values, -1)
    pixels = np.flatnonzero(painted >= 0)
    assert_array_equal(strokes_at(painted, pixels), label(painted, -1).take(pixels))


@pytest.mark.parametrize("axis", range(3))
def test_touching_balls_are_parted_along_any_axis(axis):
    places = (np.moveaxis(np.indices((20, 40, 40)), 0, -1) - (10, 20, 20)) * (2, 1, 1)
    balls = [np.linalg.norm(places - side * np.eye(3)[axis], axis=-1) < 9 for side in (-8, 8)]
    found = components(
        np.float32([~(both := balls[0] | balls[1]), both]), np.array([0, 0.82]), np.zeros(2), 2
    )
    assert (found.whole.max(), found.parts.max()) == (1, 2)
    assert all(np.bincount(found.parts[ball]).max() > 0.9 * ball.sum() for ball in balls)


def test_supervoxels_may_each_touch_more_than_any_planar_graph_allows():
    z, y, x = np.indices((2, 200, 200))
    cells = np.where(z, y // 4, 50 + x // 4).astype(np.int32)  # Every bar crosses 50 others.
    given = np.zeros((*cells.shape, 1), np.float32), np.ones((1, *cells.shape), np.float32)
    ids, graph = superpixels(cells, *given, Components(0 * cells, 0 * cells), None, 999, aspect=4)
    expected = np.zeros((100, 100))
    for axis, face in enumerate((1 / 4, 1, 1)):
        planes = np.moveaxis(ids, axis, 0)
        np.add.at(expected, (planes[1:], planes[:-1]), face * (planes[1:] != planes[:-1]))
    assert_allclose(graph.matrix(graph.length).toarray(), expected + expected.T)
    assert_allclose(graph.centre, ndimage.center_of_mass(1 + 0 * ids, ids, range(100)))


def test_outliers_are_unlike_the_rarer_classes_and_need_a_commonest_one():
    x = np.c_[np.repeat([0.0, 1, 10, 11], 5), np.zeros(20)]
    given = x, np.repeat([0, 1], 10), np.repeat(range(4), 5)
    unlabelled = np.array([(10.5, 0), (30, 0), (5, 30), (0, 0)])
    weights = outlier_weights(*given, unlabelled, np.array([0.9, 0.1]))
    assert (weights > 0).tolist() == [False, False, True, True]
    assert not outlier_weights(*given, unlabelled, np.array([0.5, 0.5])).any()


def test_an_object_has_one_id_through_all_its_planes(result, unseen):
    _, labels, objects = unseen
    assert overlap(result.labels, labels) > 0.85
    matched = []
    for number in np.flatnonzero(np.bincount(objects.ravel()) > 300)[1:]:
        true = objects == number
        found = result.instances == np.bincount(result.instances[true]).argmax()
        matched.append((true & found).sum() > 0.5 * (true | found).sum())
    assert len(matched) > 10
    assert np.mean(matched) > 0.8


@pytest.mark.parametrize("axis", [1, 2])
def test_strokes_from_the_side_teach_as_well(axis, unseen):
    assert overlap(trained(axis).predict(Volume(unseen[0]), stage="brf").labels, unseen[1]) > 0.85


def test_a_voxel_is_explained_exactly(result):
    why = result.explain(30, 31, plane=9)
    assert why.label == result.labels[9, 30, 31]
    assert sum(part.value for part in why.parts) == pytest.approx(why.lead, abs=1e-3)
    assert all(result.bag.mask(i)[9, 30, 31] for i in result.bag.at((9, 30, 31)))
    with pytest.raises(JslError, match="plane"):
        result.explain(30, 31)


def test_other_steps_and_fading_light_are_allowed_for(model, unseen):
    image, labels, _ = unseen
    assert overlap(model.predict(Volume(image[::2], 4), stage="brf").labels, labels[::2]) > 0.8
    faded = (image + 200.0) * np.linspace(1, 0.5, len(image))[:, None, None]
    assert overlap(model.predict(Volume(faded), stage="brf").labels, labels) > 0.7
    with pytest.raises(JslError, match="Z step"):
        model.predict(Volume(image, 2000))


def test_a_model_of_volumes_labels_a_plane_but_not_the_reverse(model, unseen):
    image, labels, _ = unseen
    assert overlap(model.predict(image[10]).labels, labels[10]) > 0.7
    with pytest.raises(JslError, match="planes, not volumes"):
        finish(training([image[10]], [labels[10]], settings=Settings(rounds=1))).predict(
            Volume(image)
        )


@pytest.mark.parametrize("axis", range(3))
def test_a_preview_is_a_plane_of_the_beliefs_labels(model, result, unseen, axis):
    volume, marks = Volume(unseen[0]), np.zeros(SHAPE, np.uint8)
    plan, expected = chunks.plan(model, volume), model.predict(result, stage="brf").labels.copy()
    box = Box(slice(7, 8) if n == axis else slice(0, size) for n, size in enumerate(SHAPE))
    marks[7, 7, 7] = expected[7, 7, 7] = 3 - expected[7, 7, 7]
    preview = finish(plan.previewing(model, plan.chunks[0], volume, box, marks, earlier=result))
    assert_array_equal(preview.labels, expected[box])
    assert preview.evidence is result.evidence


def test_blocks_cover_a_large_volume_within_their_budget(model):
    volume = Volume(np.broadcast_to(nuclei_volume(0)[0][:1, :1, :1], (200, 700, 900)))
    blocks = chunks.plan(model, volume).chunks
    assert sum(block.core.size for block in blocks) == 200 * 700 * 900
    assert MAX_VOXELS / 2 < max(block.window.size for block in blocks) <= MAX_VOXELS


def test_pictures_and_colour_volumes_train_together_with_the_papers_options(unseen):
    def coloured(grey):
        return np.stack([grey, grey // 2, 0 * grey + 9], -1)

    image, labels, objects = nuclei_volume(0, (12, 48, 48))
    given = [Volume(coloured(image), None), coloured(image[6])], [labels, labels[6]]
    settings = Settings(rounds=3, local_rounds=2, patches=8, cascade=True)
    model = finish(training(*given, instances=[objects, objects[6]], settings=settings))
    assert (model.volumetric, model.aspect) == (True, None)
    assert overlap(model.predict(Volume(coloured(unseen[0]))).labels, unseen[1]) > 0.85


def test_thorough_effort_passes_messages_within_each_plane(monkeypatch, unseen):
    monkeypatch.setattr(thorough, "STEPS", 24)
    monkeypatch.setattr(thorough, "choose_step", lambda *_, usual: 0.6)
    found = trained(1, effort="thorough").predict(Volume(unseen[0]), stage="brf")
    assert (found.beliefs[-1].G != found.beliefs[-2].G).any((0, 2, 3)).all()
    assert overlap(found.labels, unseen[1]) > 0.8
