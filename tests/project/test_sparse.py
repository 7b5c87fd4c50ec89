import numpy as np
from numpy.testing import assert_array_equal

from jsl_napari.backend.core.box import Box
from jsl_napari.project.document.sparse import SparseMap, SparsePatch
from jsl_napari.project.session.viewport import View, Viewport


def test_random_patches_agree_with_a_dense_array():
    random, shape = np.random.default_rng(0), (601, 530)
    sparse, dense, versions = SparseMap(shape), np.zeros(shape, np.uint16), []
    for _ in range(40):
        step = int(random.choice([1, 1, 2, 8]))
        top, left = (random.integers(0, shape) // step * step).tolist()
        where = random.random(random.integers(1, 300 // step, 2)) < 0.7
        values = random.choice([0, 1, 65535], where.shape)
        sparse = sparse.patched(patch := SparsePatch((top, left), values, where, step))
        view = dense[patch.box]
        new, mask = (np.kron(a, np.ones((step, step), a.dtype)) for a in (values, where))
        own = np.s_[: view.shape[0], : view.shape[1]]
        view[mask[own]] = new[own][mask[own]]
        versions.append((sparse, dense.copy()))
    for sparse, dense in versions:
        assert_array_equal(sparse[:, :], dense)
    assert_array_equal(sparse[250:600, 3:259], dense[250:600, 3:259])
    assert_array_equal(sparse.replaced(65535, 0)[:, :], dense == 1)
    assert not sparse.replaced(65535, 1).replaced(1, 0).blocks


def test_a_thin_stroke_on_a_huge_image_is_small_and_shows_at_any_zoom():
    shape = (16_384, 16_384)
    strokes = SparseMap(shape).patched(SparsePatch((9001, 100), 3, np.ones((1, 2000), bool)))
    assert sum(len(block.packed) for block in strokes.blocks.values()) < 20_000
    for view in (np.s_[0:16_384, 0:16_384], np.s_[8000:11_000, 0:3000], np.s_[8900:9100, 90:900]):
        viewport = Viewport.around(View(Box(view)), shape, None)
        drawn = strokes.shrunk(viewport.box, viewport.step)
        assert max(drawn.shape) < 2600
        assert (drawn == 3).any(1).sum() == 1
        assert Viewport.around(View(Box(view)), shape, viewport) is viewport

    viewport = Viewport.around(View(Box(np.s_[0:16_384, 0:16_384])), shape, viewport)
    drawn = strokes.shrunk(viewport.box, viewport.step)
    assert not strokes.patched(viewport.difference(drawn, np.zeros_like(drawn))).blocks
