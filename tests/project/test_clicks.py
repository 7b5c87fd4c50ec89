"""Labels that are shown ahead of their result, and results that reuse the work of earlier ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import jsl_napari as jsl
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.corrections.edits import Region
from jsl_napari.backend.corrections.growing import Grower
from jsl_napari.project.document.sparse import SparsePatch
from jsl_napari.project.session.compiling import compiling
from jsl_napari.synthetic import desk_scene


@pytest.fixture
def told():
    """What `relabelled` tells a worker, as (box, ids)."""

    def listen(worker):
        found = []
        worker.session.labels.relabelled.connect(lambda box, ids: found.append((box, ids)))
        return found

    return listen


def middle(mask):
    return tuple(np.argwhere(mask).mean(0).round().astype(int).tolist())


@pytest.mark.parametrize("kind", ["micrograph", "photograph"])
def test_click_after_click_gives_what_labelling_from_scratch_does(kind, cell_model, cells):
    model, image = jsl.Model(cell_model), np.tile(cells(9)[0], (2, 2))
    if kind == "photograph":
        model, image = jsl.load("outdoor"), desk_scene(0)[0]
    result, random = model.predict(image), np.random.default_rng(0)
    clicks = np.zeros(image.shape[:2], int)
    for turn in range(5):
        pixel = tuple(random.integers(clicks.shape))
        clicks[pixel] = next(k for k in model.class_ids if k != result.labels[pixel])
        if turn == 3:  # Taking a click back must leave no trace either.
            clicks.flat[np.flatnonzero(clicks)[0]] = 0
        result = model.predict(result, clicks)
    afresh = model.predict(image, clicks)
    assert_array_equal(result.labels, afresh.labels)
    assert_array_equal(result.probabilities, afresh.probabilities)
    assert_array_equal(result.instances, afresh.instances)


def test_a_click_grows_only_its_own_region_and_shows_that_first(counting, cells, told, monkeypatch):
    objects = ndimage.label(cells(9)[2])[0]  # A click takes both cells of a touching pair.
    found, grown, grow = told(counting), [], Grower._region
    monkeypatch.setattr(Grower, "_region", lambda *given: grown.append(1) or grow(*given))
    pinned = np.zeros(objects.shape, bool)
    pinned[middle(objects == 3)[0] + 2, :] = True
    counting.editor.outline(Region.of(pinned & (objects == 3)), 2)
    for id_ in (1, 2, 3):
        counting.wait()
        shown = counting.labels.copy()
        counting.editor.click(middle(objects == id_), 1)
        counting.wait()
        (box, ids), changed = found.pop(), (shown != counting.labels).sum()
        shown[box] = ids
        assert box.size < shown.size / 8
        assert (shown != counting.labels).sum() <= 0.05 * changed
        assert (len(grown), found) == (id_, [])
    assert (shown[pinned & (objects == 3)] == 2).all()


def test_while_kernels_compile_the_beliefs_are_shown(new_worker, cells, told, monkeypatch):
    for module in ("learner", "labelling"):
        monkeypatch.setattr(f"jsl_napari.project.session.{module}.is_compiling", lambda: True)
    worker, (image, truth, _) = new_worker(), cells(9)
    found = told(worker)
    worker.show(image)
    worker.editor.paint(SparsePatch((0, 0), truth, np.indices(truth.shape)[0] % 12 == 4))
    worker.retrain()
    assert len(found) == 3  # After one round of training; before the plain and corrected tilings.
    for box, ids in found:
        assert (ids == worker.labels[box]).mean() > 0.9


def test_compiling_ahead_grows_a_correction(monkeypatch):
    grown, grow = [], Grower._region
    monkeypatch.setattr(Grower, "_region", lambda *given: grown.append(1) or grow(*given))
    finish(compiling())
    assert grown
