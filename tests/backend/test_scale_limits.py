"""Strokes teach what a class looks like, and not what happened to lie beside it."""

import numpy as np
import pytest
from scipy import ndimage

SIDE = 64
COLOURS = np.array(
    [(r, g, b) for r in (40, 130, 220) for g, b in ((40, 200), (130, 40), (220, 130))]
)
GREYS = 20 + 26 * np.array([3, 7, 1, 5, 0, 8, 2, 6, 4])


def colour(k, rng):
    return np.full((SIDE, SIDE, 3), COLOURS[k])


def noisy_colour(k, rng):
    return colour(k, rng) + rng.normal(0, 25, (SIDE, SIDE, 3))


def grey(k, rng):
    return np.full((SIDE, SIDE), GREYS[k])


def noisy_grey(k, rng):
    return grey(k, rng) + rng.normal(0, 10, (SIDE, SIDE))


def texture(k, rng):
    """One of nine patterns that share their mean and their variance."""
    (y, x), noise = np.indices((SIDE, SIDE)), rng.normal(0, 1, (SIDE, SIDE))
    blurred = [ndimage.gaussian_filter(noise, sigma) for sigma in (0, 1, 2.5)]
    waves = [np.sin(1.2 * x), np.sin(0.45 * y), np.sin(0.7 * x) * np.sin(0.7 * y)]
    spots = [noise > 1.8, blurred[1] < 0.35, blurred[2] > 0]
    pattern = [*blurred, *(wave + 0.25 * noise for wave in waves), *spots][k]
    return 128 + 25 * (pattern - pattern.mean()) / pattern.std()


def squares(kind, order, rng):
    rows = np.reshape(order, (3, 3))
    image = np.vstack([np.hstack([kind(k, rng) for k in row]) for row in rows])
    return image.clip(0, 255).astype(np.uint8), (rows + 1).repeat(SIDE, 0).repeat(SIDE, 1)


def shuffled_accuracy(fit, kind, length, heights):
    rng = np.random.default_rng(0)
    image, labels = squares(kind, range(9), rng)
    y, x = np.indices(labels.shape) % SIDE
    painted = np.isin(y // 3, np.array(heights) // 3) & (np.abs(x - SIDE / 2) < length / 2)
    model = fit([image], [labels * painted])
    image, labels = squares(kind, rng.permutation(9), rng)
    return (model.predict(image).labels == labels).mean(), model


@pytest.mark.parametrize(
    ("kind", "length", "heights", "least"),
    [
        (colour, 16, [32], 0.99),
        (colour, 56, [32], 0.99),
        (noisy_colour, 56, [32], 0.99),
        # The finest filter blends the pixels on each side of a border into another grey.
        (grey, 56, [32], 0.96),
        (noisy_grey, 56, [20, 44], 0.96),
    ],
)
def test_plain_squares_are_known_among_other_neighbours(fit, kind, length, heights, least):
    assert shuffled_accuracy(fit, kind, length, heights)[0] > least


def test_where_texture_is_the_only_cue_regions_are_still_learned(fit):
    accuracy, model = shuffled_accuracy(fit, texture, 56, [32])
    assert accuracy > 0.9
    assert any(step.reads == "regions" and step.network for step in model.field.rounds)


def test_a_class_added_by_one_stroke_is_known_among_other_neighbours(fit):
    rng = np.random.default_rng(0)
    image, labels = squares(colour, range(9), rng)
    y, x = np.indices(labels.shape) % SIDE
    strokes = labels * ((np.abs(y - 32) < 2) & (np.abs(x - 32) < 28))
    start = fit([image], [strokes * (strokes != 5)])
    model = fit([image], [strokes * (strokes == 5)], start=start)
    image, labels = squares(colour, rng.permutation(9), rng)
    assert (model.predict(image).labels == labels).mean() > 0.96
