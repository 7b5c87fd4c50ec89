"""Large images and stacks: on the command line's path, and through `predict`."""

import csv
import inspect
import json
import pickle
from pathlib import Path

import dask.array
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from skimage.measure import label, regionprops

import jsl_napari as jsl
from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch import planned_frame
from jsl_napari.batch.options import KINDS
from jsl_napari.batch.stitching import joined_boxes, object_ids
from jsl_napari.files.exports.table import BY_IMAGE


def pairs(first, second):
    return set(zip(first.ravel().tolist(), second.ravel().tolist(), strict=True))


def test_seams_join_what_is_one_object_and_nothing_else():
    truth = np.zeros((200, 200), int)
    truth[40:60, 40:60] = 1  # on a corner of four chunks
    truth[80:90, 30:50], truth[80:90, 50:70] = 2, 3  # touching exactly at a seam
    truth[110:140, 10:190] = 4  # a U, whose arms are apart in most chunks
    truth[120:130, 20:190] = 0
    truth[160:170, 99:120] = 5  # one pixel past a seam
    chunks = [
        Chunk(core, core.grown(12, truth.shape)) for core in Box.whole(truth.shape).split((50, 50))
    ]
    pieces = []
    for chunk in chunks:
        seen = label(truth[chunk.window])
        classes = np.where(np.isin(np.arange(seen.max() + 1), seen[chunk.inner]), 7, -1)
        pieces.append({"instances": seen, "classes": np.r_[-1, classes[1:]]})
    joined = np.empty_like(truth)
    for chunk, piece, ids in zip(chunks, pieces, object_ids(chunks, pieces), strict=True):
        joined[chunk.core] = ids[piece["instances"][chunk.inner]]
    assert len(pairs(truth, joined)) == len(np.unique(joined)) == joined.max() + 1 == 6


def test_boxes_are_whole_across_seams():
    truth = np.zeros((200, 200), int)
    truth[45:55, 45:55], truth[95:105, 5:195] = 1, 2
    truth[np.arange(110, 195), np.arange(10, 95)] = 3
    truth[150:153, 50:53] = 3
    truth[135:138, 55:58] = 4  # inside the box of the diagonal
    chunks = [
        Chunk(core, core.grown(12, truth.shape)) for core in Box.whole(truth.shape).split((50, 50))
    ]
    pieces = []
    for chunk in chunks:
        corner = 2 * [side.start for side in chunk.window]
        rows = [(7, 0.5, *np.add(r.bbox, corner)) for r in regionprops(label(truth[chunk.window]))]
        pieces.append({"detections": np.reshape(rows, (-1, 6))})
    found = sorted(map(tuple, joined_boxes(chunks, pieces).tolist()))
    assert found == sorted((7, 0.5, *region.bbox) for region in regionprops(truth))


def test_objects_keep_one_id_in_every_output(micrograph_model, wide, labelled_cores):
    micrograph_model.predict_batch("wide.tif", "out", [*KINDS], tile=96)
    labels, objects = (jsl.read_image(f"out/{kind}/wide.png") for kind in (".", "instances"))
    assert len(labelled_cores) == 8
    whole = micrograph_model.predict("wide.tif")
    assert (labels == whole.labels).mean() > 0.995

    count, crossing = objects.max(), np.intersect1d(objects[:, 95::96], objects[:, 96::96])
    assert len(crossing) > 5
    assert count == whole.instances.max() == len(np.unique(objects)) - 1
    for id_ in range(1, count + 1):
        own = objects == id_
        same = whole.instances == np.bincount(whole.instances[own]).argmax()
        assert (own & same).sum() / (own | same).sum() > 0.7

    with Path("out/table.csv").open(encoding="utf-8-sig") as file:
        assert len([*csv.DictReader(file)]) == count
    for name in ("coco/wide.json", "geojson/wide.geojson"):
        drawn = jsl.read_annotation(f"out/{name}", "wide.tif").objects.plane()[:, :]
        assert len({pair for pair in pairs(objects, drawn) if pair[0]}) == count
    found = json.loads(Path("out/detections/wide.json").read_text())
    assert len(found) == len(whole.detections)


@pytest.mark.usefixtures("wide")
def test_predict_gives_and_exports_what_a_batch_writes(micrograph_model, contents):
    micrograph_model.predict_batch("wide.tif", "batch", [*KINDS], tile=96)
    result = micrograph_model.predict("wide.tif", tile=96)
    assert_array_equal(result.labels, jsl.read_image("batch/wide.png"))
    assert_array_equal(result.instances, jsl.read_image("batch/instances/wide.png"))
    assert_array_equal(result.probabilities, tifffile.imread("batch/probabilities/wide.tif"))
    micrograph_model.export(result, "own", [*KINDS])
    assert contents("batch").items() - contents("own").items() == {
        (name, Path("batch", name).read_bytes())
        for name in ("coco.json", "coco_polygons.json", "table.csv", "summary.csv", BY_IMAGE)
    }


@pytest.mark.usefixtures("wide")
def test_lazy_image_is_read_in_windows_and_maps_come_lazily(
    micrograph_model, monkeypatch, labelled_cores
):
    monkeypatch.setattr("jsl_napari.api.passes._KEPT_BYTES", 0)
    image = jsl.read_image("wide.tif")
    result = micrograph_model.predict(dask.array.from_array(image, 64), tile=96)
    labels, lazy = result.labels, result.lazy("instances")
    assert len(labelled_cores) == 8
    probabilities = result.lazy("probabilities")
    del result
    assert_array_equal(probabilities[:, 90:99, ::7].argmax(0) + 1, labels[90:99, ::7])
    assert_array_equal(lazy > 0, labels == 2)


@pytest.mark.usefixtures("wide")
def test_large_result_has_all_that_a_result_has(micrograph_model, labelled_cores):
    result = micrograph_model.predict("wide.tif", tile=96)
    assert result.bag.mask(0).shape == result.tilings[0].labels.shape == result.labels.shape
    assert result.graph.shape == (len(result.bag),) * 2
    assert result.beliefs[-1].b.shape == result.probabilities.shape
    assert jsl.queue([result])
    assert_array_equal(pickle.loads(pickle.dumps(result)).instances, result.instances)
    part, window = result.part(100, 300)
    assert part.labels[100 - window[0].start, 300 - window[1].start] == result.labels[100, 300]

    first, second = (tuple(np.argwhere(result.instances == id_)[0]) for id_ in (1, 2))
    labelled_cores.clear()
    merged = micrograph_model.predict(result, edits=[result.merge(first, second)], tile=96)
    assert merged.instances[first] == merged.instances[second]
    assert 0 < len(labelled_cores) < 8
    clicks = np.zeros_like(result.labels)
    clicks[0, -1] = 2
    assert micrograph_model.predict(merged, clicks).labels[0, -1] == 2


@pytest.mark.usefixtures("wide")
def test_arrays_may_be_reused_after_predict(micrograph_model):
    image = jsl.read_image("wide.tif")
    clicks = np.zeros(image.shape, int)
    expected = micrograph_model.predict(image).tilings[0].labels
    result = micrograph_model.predict(image, clicks, tile=96)
    image[:], clicks[:] = 0, 2
    assert_array_equal(result.tilings[0].labels, expected)


def test_stack_gets_labels_for_every_plane(micrograph_model, cells):
    stack = np.array([cells(seed, (48, 64))[0] for seed in range(6)]).reshape(2, 3, 48, 64)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    outcome = micrograph_model.predict_batch("stack.tif", "out", sorted(KINDS.keys() - {"voc"}))
    assert not outcome.failed
    result = micrograph_model.predict(stack, axes="TZYX")
    assert_array_equal(tifffile.imread("out/stack.tif"), result.labels)
    with tifffile.TiffFile("out/probabilities/stack.tif") as file:
        assert file.series[0].axes == "TZCYX"
        assert_array_equal(file.asarray(), result.probabilities)
    for own in (micrograph_model.predict(stack[1, 2]), result.plane((1, -1))):
        assert_array_equal(own.instances, result.instances[1, 2])
    with pytest.raises(jsl.JslError, match=r"result\.plane"):
        len(result.bag)

    clicks = np.zeros_like(stack)
    clicks[0, 1, 0, 0] = 2
    fixed = micrograph_model.predict(result, clicks, edits={(1, 0): [jsl.pin(np.eye(48, 64), 2)]})
    assert fixed.labels[..., 0, 0].tolist() == [[1, 2, 1], [2, 1, 1]]


def test_a_format_refuses_what_it_cannot_hold_before_labelling(micrograph_model, labelled_cores):
    stack = jsl.Stack.of(np.zeros((2, 2, 2, 9, 9), np.uint8), "PTZYX")
    (message,) = micrograph_model.predict_batch({"s": stack}, "out", ["zarr"]).failed.values()
    assert "along T and Z" in message
    assert not labelled_cores


def test_huge_scene_is_labelled_shrunk_and_comes_back_whole(small_model, scene, monkeypatch):
    image, truth = scene(9, (145, 193))
    monkeypatch.setattr(planned_frame, "FULL_SIZE_PIXELS", 8000)
    monkeypatch.setattr(planned_frame, "_BAND_PIXELS", 2000)
    result = small_model.predict(image)
    assert isinstance(result, jsl.LargeResult)
    assert (result.labels == truth).mean() > 0.9
    assert_array_equal(result.lazy("labels")[7:100, 50:], result.labels[7:100, 50:])
    top, left, bottom, right = next(d.box for d in result.detections if d.class_id == 300)
    assert (truth[top:bottom, left:right] == 300).mean() > 0.6


@pytest.mark.usefixtures("wide")
@pytest.mark.parametrize("kept_bytes", [0, 2**30])
def test_looking_at_a_large_result_starts_no_labelling(micrograph_model, monkeypatch, kept_bytes):
    monkeypatch.setattr("jsl_napari.api.passes._KEPT_BYTES", kept_bytes)
    result = micrograph_model.predict("wide.tif", tile=200)
    copy = pickle.loads(pickle.dumps(result))
    with monkeypatch.context() as patch:
        patch.setattr(TrainedModel, "predicting", lambda *_: 1 / 0)
        for own in (result, copy):
            assert {"labels", "split", "explain", "accept"} <= dict(inspect.getmembers(own)).keys()
            assert not hasattr(own, "_repr_html_")
    assert ("probabilities" in dir(result)) == bool(kept_bytes)
    assert result.explain(5, 5).label == result.plain.labels[5, 5]
    assert result.accept(0).class_id in micrograph_model.class_ids
    assert {"bag", "tilings", "belief_weight"} <= dict(inspect.getmembers(result)).keys()
