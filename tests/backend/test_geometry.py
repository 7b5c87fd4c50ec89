"""Box and Grid against plain NumPy, on random shapes in two and three axes."""

import numpy as np
import pytest
from scipy import ndimage

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.grid import STRIDE, Grid

TRIALS = 40


@pytest.fixture(params=[2, 3], ids=["picture", "volume"])
def cases(request):
    """Random generators, each with the shape of an image."""
    generators = [np.random.default_rng([request.param, seed]) for seed in range(TRIALS)]
    return [(rng, tuple(rng.integers(1, 28, request.param).tolist())) for rng in generators]


def random_box(rng, shape):
    start = rng.integers(0, shape)
    return Box.between(start.tolist(), rng.integers(start + 1, np.add(shape, 1)).tolist())


def random_grid(rng, shape):
    return Grid(shape, rng.choice([0.5, 1.0, 1.3, 2.2, 5.0, 20.0]))


def mask_of(box, shape):
    mask = np.zeros(shape, bool)
    mask[box] = True
    return mask


def repeated(array, factors):
    for axis, factor in enumerate(factors):
        array = array.repeat(factor, axis)
    return array


def node_numbers(grid):
    """Each pixel's node."""
    numbers = np.arange(np.prod(grid.nodes)).reshape(grid.nodes)
    return repeated(numbers, grid.strides)[tuple(map(slice, grid.shape))]


def test_a_box_describes_the_pixels_that_it_indexes(cases):
    for rng, shape in cases:
        box = random_box(rng, shape)
        pixels = np.argwhere(mask_of(box, shape))
        assert box.start == tuple(pixels.min(0))
        assert box.stop == tuple(pixels.max(0) + 1)
        assert (box.shape, box.size) == (np.empty(shape)[box].shape, len(pixels))
        assert {box} == {Box.at(box.start, box.shape), Box.between(box.start, box.stop)}
        assert Box.whole((*shape, 3), len(shape)) == Box.at([0] * len(shape), shape)


def test_overlap_is_the_intersection_of_masks(cases):
    outcomes = set()
    for rng, shape in cases:
        a, b = random_box(rng, shape), random_box(rng, shape)
        shared = mask_of(a, shape) & mask_of(b, shape)
        np.testing.assert_array_equal(mask_of(a.overlap(b), shape), shared)
        assert a.overlap(b).size == shared.sum()
        assert a.meets(b) == b.meets(a) == shared.any()
        outcomes.add(a.meets(b))
    assert outcomes == {False, True}


def test_boxes_that_only_touch_do_not_meet(cases):
    for rng, shape in cases:
        box = random_box(rng, shape)
        for offset in np.diag(box.shape).tolist():
            assert not box.meets(box.moved(offset))
            assert box.overlap(box.moved(offset)).size == 0


def test_growing_is_dilation_within_the_image(cases):
    for rng, shape in cases:
        box, margin = random_box(rng, shape), int(rng.integers(6))
        expected = ndimage.maximum_filter(mask_of(box, shape), 2 * margin + 1, mode="constant")
        np.testing.assert_array_equal(mask_of(box.grown(margin, shape), shape), expected)
        assert box.grown(margin, (*shape, 3)).size == expected.sum()


def test_enlarging_repeats_pixels_and_shrinking_covers_them(cases):
    for rng, shape in cases:
        box, factor = random_box(rng, shape), int(rng.integers(1, 4))
        large = repeated(mask_of(box, shape), [factor] * len(shape))
        np.testing.assert_array_equal(mask_of(box.enlarged(factor), large.shape), large)
        small = np.zeros(shape, bool)
        small[tuple(np.argwhere(mask_of(box, shape)).T // factor)] = True
        np.testing.assert_array_equal(mask_of(box.shrunk(factor), shape), small)


def test_a_relative_box_reads_the_same_pixels_from_a_crop(cases):
    for rng, shape in cases:
        image, frame = rng.random(shape), random_box(rng, shape)
        inner = random_box(rng, frame.shape)
        np.testing.assert_array_equal(image[inner.moved(frame.start)], image[frame][inner])
        assert inner.moved(frame.start).relative_to(frame) == inner


def test_a_split_covers_each_pixel_once_and_in_order(cases):
    for rng, shape in cases:
        box, most = random_box(rng, shape), rng.integers(1, 9, len(shape))
        parts, covered = box.split(most.tolist()), np.zeros(shape, int)
        for part in parts:
            covered[part] += 1
            assert (np.array(part.shape) <= most).all()
        np.testing.assert_array_equal(covered, mask_of(box, shape))
        assert len(parts) == np.ceil(box.shape / most).prod()
        assert [part.start for part in parts] == sorted(part.start for part in parts)


def test_a_box_is_stitched_from_the_cells_that_it_meets(cases):
    for rng, shape in cases:
        image, box = rng.uniform(1, 2, shape), random_box(rng, shape)
        cell, stitched = rng.integers(1, 9, len(shape)).tolist(), np.zeros(box.shape)
        for index, in_cell, in_box in box.over_grid(cell):
            assert in_box.size
            stitched[in_box] += image[Box.at(np.multiply(index, cell), cell)][in_cell]
        np.testing.assert_array_equal(stitched, image[box])


def test_cells_are_as_nearly_cubes_as_powers_of_two_allow(cases):
    for rng, shape in cases:
        grid, sides = random_grid(rng, shape), np.array([1, 2, 4, 8])
        errors = np.abs(np.log(np.outer(grid.voxel, sides) / STRIDE))
        assert grid.strides == tuple(sides[errors.argmin(1)])
        assert grid.nodes == tuple(np.ceil(np.divide(shape, grid.strides)))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_pixel_belongs_to_the_node_of_its_cell(cases, dtype):
    for rng, shape in cases:
        grid = random_grid(rng, shape)
        pixels = rng.permutation(np.prod(shape)).astype(dtype)
        np.testing.assert_array_equal(grid.node_of(pixels), node_numbers(grid).ravel()[pixels])


def test_the_cells_of_a_box_are_those_of_its_pixels(cases):
    for rng, shape in cases:
        grid, box = random_grid(rng, shape), random_box(rng, shape)
        found = np.flatnonzero(mask_of(grid.cells_of(box), grid.nodes))
        np.testing.assert_array_equal(found, np.unique(node_numbers(grid)[box]))


def test_a_middle_is_its_cells_centre_or_the_nearest_pixel_of_the_image(cases):
    for rng, shape in cases:
        grid = random_grid(rng, shape)
        strides = np.array(grid.strides)
        centres = np.argwhere(np.ones(grid.nodes)) * strides + strides // 2
        expected = np.ravel_multi_index(centres.T, shape, mode="clip")
        np.testing.assert_array_equal(grid.middles(), expected)
        np.testing.assert_array_equal(grid.node_of(grid.middles()), np.arange(len(centres)))


def test_padding_mirrors_the_image_out_to_whole_cells(cases):
    for rng, shape in cases:
        grid, image = random_grid(rng, shape), rng.random(shape)
        sources = [
            np.resize(np.r_[:size, size - 1 : -1 : -1], count * step)
            for size, count, step in zip(shape, grid.nodes, grid.strides, strict=True)
        ]
        np.testing.assert_array_equal(grid.padded(image), image[np.ix_(*sources)])


def test_interpolation_is_linear_between_the_centres_of_cells(cases):
    for rng, shape in cases:
        grid = random_grid(rng, shape)
        values = expected = rng.random(grid.nodes)
        for axis, step in enumerate(grid.strides):
            centres = np.arange(grid.nodes[axis]) * step + (step - 1) / 2
            weights = [np.interp(range(shape[axis]), centres, one) for one in np.eye(len(centres))]
            expected = np.moveaxis(np.moveaxis(expected, axis, -1) @ weights, -1, axis)
        pixels = rng.permutation(expected.size)
        found = grid.interpolation(pixels) @ values.ravel()
        np.testing.assert_allclose(found, expected.ravel()[pixels], atol=1e-6)
        np.testing.assert_allclose(grid.to_pixels(values[..., None])[0], expected, atol=1e-6)


def test_no_pixels_give_empty_results(cases):
    grid, none = Grid(cases[0][1]), np.zeros(0, int)
    assert grid.node_of(none).shape == (0,)
    assert grid.interpolation(none).shape == (0, np.prod(grid.nodes))
