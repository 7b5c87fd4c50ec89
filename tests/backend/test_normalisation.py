"""Labels do not depend on how an image was exposed, stored or framed."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import jsl_napari as jsl
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.features.normalisation import Preprocessor
from jsl_napari.backend.features.panels import content, montage
from jsl_napari.backend.features.planes import Scaling, limits_of, working_planes
from jsl_napari.backend.features.shading import fit_shading
from jsl_napari.backend.features.tones import _spread_over

SIDE = 160
Y, X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]


def phases(shares, seed, levels=(60, 120, 180), noise=6, side=SIDE):
    """Blobs of some grey levels, and their ids from 1."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(side, side)), 7)
    ranks = field.ravel().argsort().argsort().reshape(field.shape) / field.size
    truth = np.searchsorted(np.cumsum(shares)[:-1], ranks, "right")
    return np.array(levels)[truth] + rng.normal(0, noise, truth.shape), truth + 1


def cells(seed, count=14, side=SIDE):
    """Bright discs on a dark background, and their ids: 1 and 2."""
    rng, truth = np.random.default_rng(seed), np.ones((side, side), np.uint8)
    for centre in rng.integers(10, side - 10, (count, 2)).tolist():
        cv2.circle(truth, centre, 8, 2, cv2.FILLED)
    clean = ndimage.gaussian_filter(np.where(truth == 2, 70.0, 20.0), 1)
    return as_bytes(clean + rng.normal(0, 3, truth.shape)), truth


def as_bytes(image):
    return image.round().clip(0, 255).astype(np.uint8)


def strokes_of(truth):
    strokes = np.zeros_like(truth)
    strokes[8::16] = truth[8::16]
    return strokes


def miou(labels, truth):
    pairs = [(labels == k, truth == k) for k in np.unique(truth)]
    return np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])


@pytest.fixture(scope="module")
def phase_model():
    image, truth = phases((0.34, 0.33, 0.33), 0)
    return jsl.train([as_bytes(image)], [strokes_of(truth)], rounds=4, spacing=(0.5, 0.5))


@pytest.fixture(scope="module")
def cell_model():
    images, truths = zip(*map(cells, range(2)), strict=True)
    classes = {1: "background", 2: "cell"}
    return jsl.train(images, [*map(strokes_of, truths)], classes=classes, rounds=4)


def with_hot_pixels(image):
    hot = image.astype(np.uint16)
    hot[[0, 30, 31, 90, 159], [0, 40, 40, 100, 20]] = 65535
    return hot


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.astype(np.uint16),
        lambda image: image.astype(np.uint16) * 16,
        lambda image: image.astype(np.uint16) * 8 + 100,
        lambda image: image / 255,
        lambda image: image * 0.7,
        lambda image: image.astype(np.int16) - 1000,
        with_hot_pixels,
        lambda image: image * (1 - 0.125 * (X + 1)),
        lambda image: image * (1 - 0.2 * (X**2 + Y**2)),
    ],
)
def test_type_gain_hot_pixels_and_light_change_no_labels(phase_model, cell_model, change):
    for model, image in (
        (phase_model, as_bytes(phases((0.3, 0.4, 0.3), 1)[0])),
        (cell_model, cells(5)[0]),
    ):
        assert miou(model.predict(change(image)).labels, model.predict(image).labels) > 0.96


@pytest.mark.parametrize("scale", [1, 257])
@pytest.mark.parametrize("shares", [(0.9, 0.1, 0), (0, 0.1, 0.9), (0, 1, 0), (0.1, 0, 0.9)])
def test_the_trainings_exposure_holds_whatever_the_classes_cover(phase_model, shares, scale):
    image, truth = phases(shares, 2)
    stored = as_bytes(image).astype(np.uint8 if scale == 1 else np.uint16) * scale
    assert (phase_model.predict(stored).labels == truth).mean() > 0.97


@pytest.mark.parametrize("shares", [[(1, 0, 0), (0, 0.5, 0.5)], [(1, 0, 0), (0, 1, 0), (0, 0, 1)]])
def test_training_images_of_one_class_share_the_exposure_of_the_others(shares):
    images, truths = zip(*(phases(own, seed) for seed, own in enumerate(shares)), strict=True)
    model = jsl.train([*map(as_bytes, images)], [*map(strokes_of, truths)], rounds=4)
    image, truth = phases((0.4, 0.3, 0.3), 9)
    assert (model.predict(as_bytes(image)).labels == truth).mean() > 0.85


def test_another_exposure_is_found_beside_other_shares(phase_model):
    image, truth = phases((0.85, 0.15, 0), 3)
    assert (phase_model.predict(image * 3).labels == truth).mean() > 0.97


@pytest.mark.parametrize("gain", [1, 8, 0.01])
def test_an_empty_field_stays_empty(cell_model, gain):
    empty = cells(6, count=0)[0] * (1 - 0.2 * (X**2 + Y**2))
    assert (cell_model.predict(empty * gain).labels == 1).all()


def with_bar(image):
    bar = np.zeros((36, image.shape[1]), np.uint8)
    cv2.putText(bar, "5 kV  x900", (4, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    return np.vstack([image, bar])


@pytest.mark.parametrize(
    ("frame", "inside"),
    [
        (lambda image: np.pad(image, ((0, 0), (25, 0))), np.s_[:, 25:]),
        (lambda image: np.pad(image, 90, constant_values=255), np.s_[90:-90, 90:-90]),
        (lambda image: np.pad(image / 255, 9, constant_values=np.nan), np.s_[9:-9, 9:-9]),
        (with_bar, np.s_[:SIDE]),
        (lambda image: cv2.imdecode(cv2.imencode(".jpg", with_bar(image))[1], 0), np.s_[:SIDE]),
    ],
)
def test_padding_and_bars_change_no_labels_and_hold_no_objects(
    phase_model, cell_model, frame, inside
):
    image, truth = phases((0.3, 0.4, 0.3), 1)
    assert miou(phase_model.predict(frame(as_bytes(image))).labels[inside], truth) > 0.93
    image, truth = cells(5)
    labels = cell_model.predict(frame(image)).labels
    assert miou(labels[inside], truth) > 0.9
    assert (labels == 2).sum() - (labels[inside] == 2).sum() < 30


def test_padding_of_any_shape_leaves_the_exposure(phase_model):
    image, truth = phases((0.3, 0.4, 0.3), 1)
    kept = np.abs(X) + np.abs(Y) < 1.2
    labels = phase_model.predict(as_bytes(image * 1.3) * kept).labels
    inner = ndimage.binary_erosion(kept, iterations=6)
    assert (labels == truth)[inner].mean() > 0.96


def test_a_bar_that_was_painted_is_learned():
    image, truth = cells(0)
    strokes = strokes_of(np.pad(truth, ((0, 36), (0, 0)), constant_values=3))
    labels = jsl.train([with_bar(image)], [strokes], rounds=4).predict(with_bar(cells(5)[0])).labels
    assert (labels[SIDE:] == 3).mean() > 0.9
    assert (labels[:SIDE] == 3).mean() < 0.02


@pytest.mark.parametrize("gutter", [0, 4])
def test_each_panel_of_a_montage_has_its_own_exposure(phase_model, gutter):
    parts = [phases((0.3, 0.4, 0.3), seed) for seed in range(1, 5)]
    images = [image * gain for (image, _), gain in zip(parts, (1, 0.5, 1.3, 0.75), strict=True)]

    def grid(cells):
        cells = [np.pad(cell, gutter // 2) for cell in cells]
        return np.block([cells[:2], cells[2:]])

    truth = grid([truth for _, truth in parts])
    labels = phase_model.predict(as_bytes(grid(images))).labels
    assert (labels == truth)[truth > 0].mean() > 0.96


def test_drawings_and_even_phases_are_neither_padding_nor_montages():
    stripes = np.repeat([0, 120, 255], 100)[None, :, None] + np.zeros((300, 1, 1))
    noisy = stripes * 0.5 + 60 + np.random.default_rng(0).normal(0, 5, stripes.shape)
    for image in (stripes, noisy, np.where(cells(0)[1] == 2, cells(0)[0], 0)[..., None]):
        box = Box.whole(image.shape)
        assert (content(image, box), montage(image, box)) == (box, [box])


def test_shading_is_recovered_and_layers_are_not_shading():
    y = x = np.linspace(-1, 1, 40)
    noise = np.random.default_rng(0).normal(0, 1.5, (40, 40))
    layers = np.where(y[:, None] < 0.1, 110.0, 130.0) + noise
    assert fit_shading(layers, y, x, 0.1) is None
    light = np.exp(-0.12 * x + 0.05 * y[:, None] * x - 0.1 * y[:, None] ** 2)
    even = fit_shading(layers * light, y, x, 0.1).removed((layers * light).astype("f4"), y, x)
    assert np.ptp(even / layers) < 0.03


def test_small_spots_and_thin_lines_are_not_hot_pixels():
    image = np.random.default_rng(0).normal(100, 2, (200, 200, 1)).astype(np.float32)
    image[50, 50] = image[120, 20:60] = 5000
    image[..., 0] += 5000 * np.exp(-((np.mgrid[:200, :200] - 90) ** 2).sum(0) / (2 * 0.8**2))
    (plane,), _ = working_planes(image, 1, limits_of(image), (200, 200))
    assert np.argwhere(plane != image[..., 0]).tolist() == [[50, 50]]


def test_a_stack_is_measured_across_its_planes(cell_model):
    planes, truths = map(np.array, zip(*(cells(seed, 5) for seed in range(10, 16)), strict=True))
    planes = planes * 2.5
    planes[2, 60:100, 60:100] += 1500 * (np.hypot(*np.mgrid[-20:20, -20:20]) < 14)
    planes[4], truths[4] = cells(20, 0)[0] * 2.5, 1
    labels = cell_model.predict(planes, axes="ZYX").labels
    assert (labels[2] == 2)[truths[2] == 2].mean() > 0.9
    assert (labels[4] == 1).all()


@pytest.mark.parametrize("repeats", [8, 16, 40])
@pytest.mark.parametrize("depth", [12, 20, 32])
def test_a_series_of_z_stacks_saved_as_one_is_measured_at_many_depths(depth, repeats):
    depths = np.array(_spread_over(depth * repeats)) % depth
    assert len(set(depths)) >= 4
    assert np.ptp(depths) >= depth / 2


def test_the_measured_planes_differ_and_reach_both_ends_of_any_stack():
    for count in range(1, 300):
        planes = _spread_over(count)
        assert len(set(planes)) == min(count, 8)
        assert 0 <= min(planes) <= count / 8
        assert count * 7 // 8 <= max(planes) < count


def test_a_plane_under_another_exposure_than_its_stack_gets_its_own(phase_model):
    planes, truths = map(
        np.array, zip(*(phases((0.3, 0.4, 0.3), s) for s in range(5)), strict=True)
    )
    planes[3] *= 0.6
    labels = phase_model.predict(planes, axes="ZYX").labels
    assert (labels == truths).mean((1, 2)).min() > 0.96


@pytest.mark.parametrize("tile", [None, 128])
@pytest.mark.parametrize("zoom", [(2, 2), (0.5, 0.5), (1, 3)])
def test_an_image_is_labelled_at_the_pixel_size_that_was_learned(phase_model, zoom, tile):
    image, truth = phases((0.3, 0.4, 0.3), 1, side=320)
    image, truth = (
        cv2.resize(own.astype("f4"), None, fy=zoom[0], fx=zoom[1], interpolation=method)
        for own, method in ((image, cv2.INTER_LINEAR), (truth, cv2.INTER_NEAREST_EXACT))
    )
    result = phase_model.predict(image, spacing=(0.5 / zoom[0], 0.5 / zoom[1]), tile=tile)
    assert (result.labels == truth).mean() > 0.93
    if tile is None:
        assert result.evidence.features.shape == (320, 320)


def test_training_images_are_brought_to_one_pixel_size(tmp_path):
    images, truths = map(list, zip(*map(cells, range(3)), strict=True))
    images[2], truths[2] = (own[2].repeat(2, 0).repeat(2, 1) for own in (images, truths))
    sizes = zip(images, (1.0, 1.0, 0.5), strict=True)
    stacks = [jsl.Stack.of(image, spacing=(size, size)) for image, size in sizes]
    jsl.train(stacks, [*map(strokes_of, truths)], rounds=4).save(tmp_path / "model.jsl")
    model = jsl.load(tmp_path / "model.jsl")
    assert model.predict(stacks[2]).evidence.features.shape == (SIDE, SIDE)
    assert miou(model.predict(stacks[2]).labels, truths[2]) > 0.9
    with pytest.raises(jsl.JslError, match="1000 µm wide, and the model learned from pixels of 1"):
        model.predict(images[0], spacing=(1000, 1000))


def test_tiles_share_the_whole_images_shading_and_padding(phase_model):
    image, truth = phases((0.3, 0.4, 0.3), 4, side=400)
    lit = np.pad(image * np.linspace(1, 0.7, 400), ((0, 0), (300, 0)))
    assert (phase_model.predict(lit, tile=100).labels[:, 300:] == truth).mean() > 0.96


def test_a_large_image_is_calibrated_from_a_patchwork():
    image = as_bytes(phases((0.3, 0.4, 0.3), 1)[0])
    preprocessor = Preprocessor.learn([image], Scaling())
    large = np.pad(np.pad(image, ((0, 200), (0, 4840)), "symmetric"), ((0, 0), (100, 0)))
    (panel,), (usual,) = (preprocessor.calibration(own).panels for own in (large, image))
    assert panel.box == np.s_[0:360, 100:5100]
    assert np.allclose(panel.exposures, usual.exposures, rtol=0.05)


def test_scenes_do_not_depend_on_type_gain_or_frame():
    model, image = jsl.load("outdoor"), jsl.read_image("sample_data/outdoor.jpg")[::2, ::2]
    labels = model.predict(image).labels
    for changed in (image.astype(np.uint16), image * 8.0, image * 0.3, with_hot_pixels(image)):
        assert (model.predict(changed).labels == labels).mean() > 0.9
    framed = model.predict(np.pad(image, ((120, 40), (80, 80), (0, 0)))).labels
    assert (framed[120:-40, 80:-80] == labels).mean() > 0.85
