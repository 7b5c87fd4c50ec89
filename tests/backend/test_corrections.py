"""Clicks, segment edits, the queue and adaptation, on the backend."""

from dataclasses import replace

import numpy as np
import pytest

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.corrections.edits import ban, pin
from jsl_napari.backend.results.queue import in_order


def middle(mask):
    return tuple(np.argwhere(mask).mean(0).round().astype(int))


@pytest.fixture
def seen(cell_model, cells):
    image, labels, objects = cells(9)
    return cell_model.predict(image), labels, objects


def test_a_click_spreads_to_its_object_and_no_further(cell_model, seen):
    before, labels, objects = seen
    cell, corrections = objects == 1, np.zeros_like(labels)
    corrections[middle(cell)] = 1
    after = cell_model.predict(before, corrections)
    assert (after.labels[cell] == 1).mean() > 0.7
    assert (after.labels == before.labels)[objects > 2].mean() > 0.995
    assert all(tiling.labels[middle(cell)] == 1 for tiling in after.tilings)
    assert after.probabilities[0][middle(cell)] == 1
    assert len(after.beliefs) == len(before.beliefs) + 1


def test_an_earlier_result_stands_for_its_image(cell_model, cells, strokes):
    image, labels, _ = cells(9)
    corrected = cell_model.predict(image, strokes(3 - labels))
    undone, plain = cell_model.predict(corrected), cell_model.predict(image)
    np.testing.assert_array_equal(undone.probabilities, plain.probabilities)
    np.testing.assert_array_equal(corrected.labels[19], 3 - labels[19])


def test_a_pin_is_one_segment_of_every_tiling(cell_model, seen):
    mask = np.zeros(seen[1].shape, bool)
    mask[10:40, 15:70] = True
    result = cell_model.predict(seen[0], edits=[pin(mask, 2)])
    np.testing.assert_array_equal(result.instances == result.instances[20, 20], mask)
    for tiling in result.tilings:
        np.testing.assert_array_equal(tiling.segment_map == tiling.segment_map[20, 20], mask)
        assert (tiling.labels[mask] == 2).all()


def test_a_ban_removes_a_segment_and_lifts_its_pin(cell_model, seen):
    before, _, objects = seen
    mask = before.bag.mask(before.tilings[0].segment_map[middle(objects == 1)] - 1)
    bag = cell_model.predict(before, edits=[pin(mask, 2), ban(mask)]).bag
    assert max((m & mask).sum() / (m | mask).sum() for m in map(bag.mask, range(len(bag)))) <= 0.8


def test_split_and_merge_survive_retraining(fit, cell_model, cells, seen):
    before, labels, objects = seen
    (y, x), others = middle(objects == 1), [middle(objects == objects.max() - i) for i in (0, 2)]
    edits = [*before.split([(y, x - 10), (y, x + 11)]), before.merge(*others)]
    retrained = fit([cells(9)[0]], [labels * (np.indices(labels.shape)[0] == 50)], edits=[edits])
    for model in (cell_model, retrained):
        instances = model.predict(cells(9)[0], edits=edits).instances
        assert 0 != instances[y - 4, x] != instances[y + 4, x] != 0
        assert instances[others[0]] == instances[others[1]] != 0
    with pytest.raises(JslError, match="cuts no object"):
        before.split([(0, 0), (1, 30)])


def test_an_accepted_labeling_is_all_that_training_needs(fit, cells, seen):
    before, labels, _ = seen
    model = fit([cells(9)[0]], [np.zeros_like(labels)], edits=[before.accept_all()])
    assert (model.predict(cells(8)[0]).labels == cells(8)[1]).mean() > 0.97
    again = model.predict(cells(9)[0], edits=before.accept_all())
    np.testing.assert_array_equal(again.labels, before.labels)
    assert again.instances.max() == before.instances.max()


def test_the_queue_leads_to_what_is_in_doubt(cell_model, cells):
    results = [cell_model.predict(cells(9, gain=gain)[0]) for gain in (1, 0.2)]
    first = in_order([result.candidates for result in results])[0]
    assert first.image == 1
    assert results[1].uncertainty[first.row, first.column] > 3 * results[1].uncertainty.mean()


def test_adapting_learns_a_new_class_and_keeps_the_old(fit, cell_model, cells):
    def with_stripes(seed):
        image = cells(seed)[0].copy()
        image[60:] = 20 + 60 * (np.arange(128) // 2 % 2)
        return image

    labels = np.zeros((96, 128), int)
    labels[75:78, 10:110] = 2
    model = fit([with_stripes(0)], [labels], classes={2: "stripes"}, start=cell_model)
    assert (model.class_ids, model.class_names) == ((1, 2, 3), ("ground", "cell", "stripes"))
    assert (model.predict(with_stripes(1)).labels[70:90] == 3).mean() > 0.9
    assert (model.predict(cells(9)[0]).labels == cells(9)[1]).mean() > 0.97


def test_a_pin_on_a_shrunk_scene_does_not_spread(fit, cells):
    image, labels, _ = cells(0)
    model = fit([image], [labels], settings={"layout": "scene"})
    before = model.predict(image.repeat(3, 0).repeat(3, 1), stage="brf")
    mask = np.zeros(before.labels.shape, bool)
    mask[2:21, 2:102] = True
    after = model.predict(before, stage="brf", edits=[pin(mask, 2)])
    assert (after.labels[mask] == 2).all()
    np.testing.assert_array_equal(after.labels[26:], before.labels[26:])


def test_adapting_cannot_add_dinov2(fit, cell_model, cells):
    with pytest.raises(JslError, match="keeps its features"):
        fit([cells(0)[0]], [cells(0)[1]], start=cell_model, settings={"features": "dinov2"})


def test_zones_kept_from_an_earlier_result_change_nothing(cell_model, cells):
    bag_builder = replace(cell_model.joint.bag_builder, block=96)
    model = replace(cell_model, joint=replace(cell_model.joint, bag_builder=bag_builder))
    image, labels, objects = cells(3, (290, 500))
    result, corrections, edits = model.predict(image), np.zeros_like(labels), []
    for step, number in enumerate((1, 40, 90, 41)):
        if step % 2:
            edits.append(ban(objects == number) if step == 1 else pin(objects == number, 1))
        else:
            corrections[middle(objects == number)] = 1
        before = result.solved.interpretation.solutions
        result = model.predict(result, corrections, edits=edits)
        afresh = model.predict(image, corrections, edits=edits)
        kept = [any(own is old for old in before) for own in result.solved.interpretation.solutions]
        assert 0 < sum(kept) < len(kept)
        np.testing.assert_allclose(result.probabilities, afresh.probabilities, atol=1e-4)
        np.testing.assert_array_equal(result.instances, afresh.instances)
        np.testing.assert_array_equal(result.graph, afresh.graph)
