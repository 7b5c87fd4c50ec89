"""Rules across chunks, confirmed objects, COCO's polygons, and the scores of objects."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from pycocotools import mask as coco_mask
from scipy import ndimage
from skimage.segmentation import clear_border

import jsl_napari as jsl
from jsl_napari.backend.chunks import Chunk
from jsl_napari.backend.core.object_rules import ObjectRules
from jsl_napari.backend.core.pixels import all_of
from jsl_napari.backend.results.counting import Counting, cuts_of, measures
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.object_scores import ObjectScores
from jsl_napari.cli import main


@pytest.fixture
def model(cell_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jsl.Model(cell_model).save("cells.jsl")
    return jsl.Model(cell_model)


def run(line):
    with pytest.raises(SystemExit) as end:
        main(line.split())
    return end.value.code


@pytest.mark.parametrize("shape", [(60, 70), (24, 30, 36)])
def test_size_and_border_are_those_of_the_whole_object_and_image(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), 1.2)
    objects = ndimage.label(noise > 1.3 * noise.std())[0]
    chunks = [Chunk(c, c.grown(4, shape)) for c in all_of(shape).split([12] * len(shape))]
    pieces = []
    for chunk in chunks:
        own = objects[chunk.window]
        rows = measures(own, None, Counting(cuts=cuts_of(chunk.window, shape)), chunk.inner)
        classes = np.where(rows[:, 0] * np.arange(len(rows)), 2, -1)
        pieces.append({"instances": own, "classes": classes, "measures": rows})
    found = Mosaic(chunks, pieces, (1, 2), shape, rules=ObjectRules(8, 60, "drop")).instances
    sizes = np.bincount(objects.ravel())[objects]
    expected = (clear_border(objects) > 0) & (sizes >= 8) & (sizes <= 60)
    assert expected.any()
    assert_array_equal(found[all_of(shape)] > 0, expected)


def test_a_hole_that_no_chunk_sees_whole_is_filled_and_counts_towards_the_size(model):
    frame = np.pad(np.pad(np.zeros((30, 330), bool), 10, constant_values=True), 12)
    image = (20 + 120 * frame + np.random.default_rng(0).normal(0, 4, frame.shape)).astype("u1")
    inside, said = ndimage.binary_fill_holes(frame), np.zeros(frame.shape, int)
    said[40, 200] = 1
    rules = model.with_rules(holes="fill", min_size=2 * frame.sum())
    builder = replace(rules.parameters.joint.bag_builder, scene=True)  # So the frame is one object.
    rules = jsl.Model(
        replace(rules.parameters, joint=replace(rules.parameters.joint, bag_builder=builder))
    )
    result = rules.predict(image, said, "brf", tile=96)
    hole = ndimage.binary_erosion(inside > frame, iterations=2)
    assert_array_equal((result.instances > 0)[hole], said[hole] == 0)
    assert_array_equal(result.labels[hole], 2 - said[hole])
    assert len(np.unique(result.instances)) == 2


def test_ids_last_through_an_edit_in_chunks(model, cells):
    before = model.predict(cells(2, (96, 300))[0], tile=96)
    gone = before.instances == 2
    after = model.predict(before, edits=[before.delete(np.argwhere(gone)[0])], tile=96)
    assert_array_equal(after.instances, before.instances * ~gone)


def test_the_command_line_keeps_rules_in_a_model_and_obeys_them_in_chunks(model, cells, capsys):
    image = cells(2, (96, 420))[0][16:, 18:]
    tifffile.imwrite("wide.tif", image)
    every = model.with_rules({"ground": "wall"}).predict(image, tile=96).instances
    least = int(np.median(np.bincount(every.ravel())[1:]))
    assert run(f"rules cells.jsl -o cells.jsl --border drop --min-size {least} --walls ground") == 0
    assert "Walls: ground" in capsys.readouterr().out
    assert run("predict cells.jsl wide.tif -o out --tile 96 --instances --table") == 0
    expected = clear_border(every) * (np.bincount(every.ravel()) >= least)[every]
    assert 0 < len(np.unique(expected)) < len(np.unique(clear_border(every))) < every.max()
    assert_array_equal(jsl.read_image("out/instances/wide.png"), expected)
    rows = csv.DictReader(Path("out/table.csv").read_text("utf-8-sig").splitlines())
    assert [int(row["id"]) for row in rows] == np.unique(expected)[1:].tolist()

    assert run("predict cells.jsl wide.tif -o out --tile 96 --border keep --min-size 0") == 0
    assert_array_equal(jsl.read_image("out/instances/wide.png"), every)
    for line in ("rules cells.jsl --holes fill", "rules cells.jsl -o wide.tif"):
        assert run(line) == 1
    assert run("predict cells.jsl wide.tif -o out --confirmed") == 1
    assert_array_equal(tifffile.imread("wide.tif"), image)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tile", [None, 64])
def test_only_confirmed_objects_are_exported_and_polygons_give_their_pixels(model, cells, tile):
    image = cells(9)[0]
    ring = np.abs(np.hypot(*(np.indices(image.shape) - np.array([45, 70])[:, None, None])) - 12) < 5
    ring[35:38, 70] = False
    ring[70:75, 70:75] = True
    result = model.predict(image, edits=[jsl.pin(ring, 2)], tile=tile)
    model.export(result, "out", ["instances", "coco_polygons"], confirmed=True)
    assert_array_equal(jsl.read_image("out/instances/image.png") > 0, ring)
    found = json.loads(Path("out/coco_polygons/image.json").read_text())["annotations"]
    polygons = [polygon for own in found for polygon in own["segmentation"]]
    assert (len(polygons), any(own["iscrowd"] for own in found)) == (2, False)
    drawn = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, *image.shape)))
    assert_array_equal(drawn, ring)
    read = jsl.read_annotation("out/coco_polygons/image.json", image)
    assert_array_equal(np.asarray(read.objects.plane()) > 0, ring)


def test_object_scores_by_hand():
    truth, found = np.zeros((2, 12, 60), int)
    for id_, (true, given) in enumerate([((0, 10), (0, 10)), ((12, 22), (14, 24))], 1):
        truth[1:11, slice(*true)], found[1:11, slice(*given)] = id_, 9 - id_
    truth[1:11, 26:30], truth[1:11, 30:34], found[1:11, 26:34] = 3, 4, 1  # Merged: an IoU of 0.5.
    truth[5, 40], found[1:11, 50:58] = 5, 2  # A speck, and an object where nothing is labelled.
    labels = np.where(np.arange(60) < 48, 1, 0) * np.ones((12, 1), int)
    scores, inner = ObjectScores(), ObjectScores()
    assert scores.report() is None
    scores.add(found, truth, labels, 0, "keep")
    counts = {"true": 4, "predicted": 3, "count_error": 1, "count_error_percent": 25}
    assert scores.report() == {"f1": round(400 / 7, 2), "f1_75": round(200 / 7, 2), **counts}
    inner.add(clear_border(found), truth, labels, 0, "drop")
    assert (inner.report()["f1"], inner.report()["true"]) == (40, 3)


def test_evaluate_scores_objects_if_there_are_true_ones(model, cells, write_png, capsys):
    for kind, array in zip(("images", "labels", "objects"), cells(9), strict=True):
        write_png(f"{kind}/a.png", array.astype(np.uint8))
    assert run("evaluate images labels --model cells.jsl --json") == 0
    assert json.loads(capsys.readouterr().out)["objects"] is None
    assert run("evaluate images labels --model cells.jsl --instances objects --json") == 0
    scores = json.loads(capsys.readouterr().out)["objects"]
    counts = cells(9)[2].max(), model.predict(cells(9)[0]).instances.max()
    assert (scores["true"], scores["predicted"]) == counts
    assert scores["f1"] > 80
    assert run("evaluate images labels --model cells.jsl --instances objects --min-size 999") == 0
    assert "Object F1       0.0% at IoU 0.5" in capsys.readouterr().out
