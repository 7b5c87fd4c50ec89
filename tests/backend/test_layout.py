"""Photographs are taken for scenes, and micrographs never, however regular their layout."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from jsl_napari.backend.training.annotated_images import POINTS, annotated
from jsl_napari.backend.training.layout import are_scenes
from jsl_napari.backend.training.train import Trainer
from jsl_napari.synthetic import desk_scene

SHAPE = 96, 96
ROWS, COLUMNS = np.indices(SHAPE)


def exposed(image, rng):
    """The image under its own gain, white balance, shading and noise."""
    shading = 1 - 0.2 * rng.random() * COLUMNS[..., None] / SHAPE[1]
    image = image * rng.uniform(0.6, 1.1) * rng.uniform(0.85, 1.15, 3) * shading
    return (image + rng.normal(0, 5, image.shape)).clip(0, 255).astype(np.uint8)


def cell(rng):
    radius = np.hypot(ROWS - rng.normal(48, 3), COLUMNS - rng.normal(48, 3)) / rng.uniform(22, 30)
    index = (radius < 1).astype(int) + (radius < 0.4)
    return np.array([(225, 220, 225), (200, 130, 170), (90, 50, 140)])[index], index


def well(rng):
    index = (np.hypot(ROWS - 48, COLUMNS - 48) < 30).astype(int)
    return rng.uniform(40, 220, (2, 3))[index], index


def layers(rng, count):
    waves = (3 * np.sin(COLUMNS / 12 + rng.uniform(0, 6)) for _ in range(count))
    tops = (96 * (k + rng.uniform(-0.3, 0.3)) / count + next(waves) for k in range(1, count))
    return sum(top < ROWS for top in tops)


def coating(rng):
    index = layers(rng, 4)
    return np.array([(40, 35, 30), (190, 150, 90), (110, 130, 170), (170, 170, 175)])[index], index


def coating_with_twin_layers(rng):
    index = layers(rng, 3)
    return np.array([(150, 120, 90), (60, 70, 90), (150, 120, 90)])[index], index


def tissue(rng):
    index = layers(rng, 3)
    nuclei = ndimage.gaussian_filter(rng.normal(0, 7, SHAPE), 2) > np.array([9, 0.3, 0.8])[index]
    stains = np.array([(0.05, 0.05, 0.05), (0.1, 0.5, 0.3), (0.9, 1.2, 0.5)])
    return 250 * np.exp(-rng.uniform(0.7, 1.3) * stains[np.where(nuclei, 2, index > 0)]), index


def grains(rng):
    """A metal in polarised light, where each grain has a colour of its own."""
    seeds = rng.random(SHAPE) > 0.002
    rows, columns = ndimage.distance_transform_edt(seeds, return_indices=True)[1]
    twin = rng.random(SHAPE) < 0.4
    return rng.uniform(40, 220, (*SHAPE, 3))[rows, columns], twin[rows, columns].astype(int)


def micrographs(kind, count):
    rng = np.random.default_rng(count)
    drawn = [kind(rng) for _ in range(count)]
    return [exposed(image, rng) for image, _ in drawn], [index + 1 for _, index in drawn]


def stroked(labels):
    kept = (ROWS % 9 == 4) & (np.abs(COLUMNS - 48) < 16)
    return [own * kept for own in labels]


@pytest.mark.parametrize("kind", [cell, well, coating, coating_with_twin_layers, tissue, grains])
@pytest.mark.parametrize("count", [5, 20])
def test_regular_micrographs_are_no_scenes(kind, count):
    images, labels = micrographs(kind, count)
    assert not are_scenes(annotated(images, labels))
    assert not are_scenes(annotated(images, stroked(labels)))


@pytest.mark.parametrize("kind", [cell, coating])
def test_a_montage_and_a_crop_are_labelled_as_one_by_one(fit, quick, kind):
    images, labels = micrographs(kind, 14)
    model = fit(images[:5], labels[:5], settings=quick)
    rng = np.random.default_rng(1)
    fresh, truth = zip(*(kind(rng) for _ in range(9)), strict=True)
    montage, truth = (
        np.vstack([np.hstack(parts[i : i + 3]) for i in (0, 3, 6)]) for parts in (fresh, truth)
    )
    montage = (0.85 * montage + rng.normal(0, 5, montage.shape)).astype(np.uint8)
    for box in np.s_[:, :], np.s_[30:126, 40:110]:
        assert (model.predict(montage[box]).labels == truth[box] + 1).mean() > 0.93


@pytest.fixture(scope="module")
def desks():
    return list(zip(*map(desk_scene, range(24)), strict=True))[:2]


def test_desks_are_scenes_as_bytes_or_floats(desks):
    images, labels = desks
    assert are_scenes(annotated(images, labels))
    assert are_scenes(annotated([image / 255 for image in images], labels))


class Calibrated(np.ndarray):
    spacing = None


def test_what_a_file_says_of_its_instrument_counts(desks):
    images, labels = desks

    def spaced(size):
        views = [image.view(Calibrated) for image in images]
        for view in views:
            view.spacing = size, size
        return views

    assert not are_scenes(annotated(spaced(0.5), labels))
    assert are_scenes(annotated(spaced(25_400 / 72), labels))
    assert not are_scenes(annotated([image.astype(np.uint16) for image in images], labels))
    assert not are_scenes(annotated([image[..., [0, 0, 0]] for image in images], labels))


def test_kept_thumbnails_spare_reading_the_images_again(desks):
    images, labels = desks
    trainer, keys = Trainer(), range(len(images))
    black = annotated([0 * image for image in images], labels)
    assert are_scenes(trainer._with_thumbnails(annotated(images, labels), keys))
    assert are_scenes(trainer._with_thumbnails(black, keys))
    assert not are_scenes(black)


def test_points_lie_on_their_class_in_every_box():
    labels = np.zeros((1500, 1500), np.uint8)
    labels[5, 3:90], labels[1490, 1400:1480], labels[700, 700] = 1, 1, 2
    tallies = annotated([labels], [labels])[0].statistics
    for id_, tally in tallies.items():
        assert labels[tuple(tally.points.T)].tolist() == [id_] * POINTS
    assert set(tallies[1].points[:, 0]) == {5, 1490}


@pytest.mark.parametrize(
    ("folder", "labels", "scenes"),
    [
        ("strokes/scenes", "scribbles", True),
        ("camvid", "labels", True),
        ("voc", "labels", True),
        ("strokes/retina", "scribbles", False),
        ("strokes/histology", "scribbles", False),
    ],
)
def test_real_images(formats, folder, labels, scenes):
    folders = (formats.parent / folder / "train" / name for name in ("images", labels))
    arrays = ([np.asarray(Image.open(p)) for p in sorted(f.iterdir())[:20]] for f in folders)
    assert are_scenes(annotated(*arrays)) == scenes
