"""Z stacks as volumes, through the API, the command line and every output."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import jsl_napari as jsl
from jsl_napari.backend.core.errors import JslError
from jsl_napari.batch.marks import corrections_in, edits_in, linked
from jsl_napari.batch.options import KINDS
from jsl_napari.cli import main
from jsl_napari.files.frames import Frames

VOXEL = (1.0, 0.5, 0.5)
ZYX = {"axes": "ZYX", "spacing": VOXEL}


def balls(shape=(12, 48, 48), seed=0):
    """Balls that lie apart, with a radius of 3 µm: image, labels 1 and 2, and objects."""
    random, objects = np.random.default_rng(seed), np.zeros(shape, np.uint16)
    places = np.moveaxis(np.indices(shape), 0, -1) * VOXEL
    centres = np.mgrid[*(slice(5, n * size - 4, 9.5) for n, size in zip(shape, VOXEL, strict=True))]
    for number, centre in enumerate(centres.reshape(3, -1).T, 1):
        objects[np.linalg.norm(places - centre - random.random(3), axis=-1) < 3] = number
    image = (40 + 120 * (objects > 0) + random.normal(0, 6, shape)).astype(np.uint8)
    return image, (objects > 0).astype(np.uint8) + 1, objects


IMAGE, LABELS, OBJECTS = balls()
CENTRES = [tuple(np.argwhere(i == OBJECTS).mean(0).round().astype(int).tolist()) for i in (1, 2)]


def write(path, array, axes="ZYX"):
    metadata = {"axes": axes, "unit": "um", "spacing": VOXEL[0]}
    tifffile.imwrite(path, array, imagej=True, resolution=(2, 2), metadata=metadata)


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def assert_same_objects(found, truth):
    both = (found > 0) & (truth > 0)
    pairs = set(zip(found[both].tolist(), truth[both].tolist(), strict=True))
    assert len(pairs) == found.max() == truth.max()
    assert both.sum() > 0.9 * ((found > 0) | (truth > 0)).sum()


@pytest.fixture(scope="module")
def model(quick):
    return jsl.train([IMAGE], [LABELS], instances=[OBJECTS], **ZYX, **quick)


@pytest.fixture(scope="module")
def result(model):
    return model.predict(IMAGE, **ZYX)


def test_a_volume_has_one_id_for_each_object_and_all_its_stages(model, result):
    assert model.volumetric
    assert_same_objects(result.instances, OBJECTS)
    assert result.probabilities.shape == (12, 2, 48, 48)
    assert_array_equal(result.probabilities.argmax(1) + 1, result.labels)
    assert_array_equal(result.lazy("probabilities")[3], result.probabilities[3])
    assert result.bag.mask(0).shape == result.tilings[0].labels.shape == IMAGE.shape
    z, y, x = CENTRES[0]
    assert result.explain(y, x, plane=z).label == 2
    assert jsl.queue([result])[0].plane in range(12)
    assert result.plane(z).bag.mask(0).shape == result.part(y, x, z)[0].labels.shape == (48, 48)
    assert_array_equal(pickle.loads(pickle.dumps(result)).uncertainty, result.uncertainty)


def test_edits_act_on_whole_objects_and_spare_the_features(model, result):
    merged = model.predict(result, edits=[result.merge(*CENTRES)])
    assert merged.whole.evidence is result.whole.evidence
    both = np.isin(result.instances, [result.instances[at] for at in CENTRES])
    assert_array_equal(merged.instances == merged.instances[CENTRES[0]], both)
    z, y, x = CENTRES[0]
    halves = model.predict(result, edits=result.split([(z, y - 9, x), (z, y + 9, x)])).instances
    assert halves[z - 1, y, x - 2] == halves[z + 1, y, x - 2] != halves[z, y, x + 2]


@pytest.mark.parametrize("planes", [False, True])
def test_marks_of_planes_and_of_volumes_are_obeyed_either_way(model, result, planes):
    corrections, square = np.zeros_like(LABELS), np.zeros((48, 48), bool)
    corrections[1, 44, 44], square[38:46, 2:10] = 2, True
    edits = {-2: [jsl.pin(square, 2)], (): [jsl.pin(OBJECTS == 1, 1)]}
    found = model.predict(result, corrections, edits=edits, masks=[OBJECTS == 2], planes=planes)
    assert found.labels[1, 44, 44] == 2
    assert (found.labels[OBJECTS == 1] == 1).all()
    assert len({*found.instances[10][square].tolist()} - {0}) == 1


def test_marks_are_stacked_and_cut():
    series = jsl.Stack.of(np.zeros((3, 2, 4, 5)), "ZTYX")
    planes, volumes = Frames(series), Frames(series, in_3d=True)
    ids = np.arange(60, dtype=np.uint8).reshape(3, 4, 5)
    assert_array_equal(corrections_in(planes, {(1,): ids}, (2, 1))[:, :], ids[2])
    stacked = corrections_in(volumes, {(2, 1): ids[2]}, (1,))
    assert_array_equal(stacked, np.where(ids >= 40, ids.astype(int), -1))
    assert corrections_in(volumes, {(2, 1): ids[2]}, (0,)) is None
    (cut,) = edits_in(planes, {(1,): [jsl.pin(ids > 45, 2)]}, (2, 1))
    assert_array_equal(cut.region.full((4, 5)), ids[2] > 45)
    (lifted,) = edits_in(volumes, {(2, 1): [cut]}, (1,))
    assert_array_equal(lifted.region.full(ids.shape), ids > 45)
    with pytest.raises(JslError, match="3 x 4 x 4, but the image is 3 x 4 x 5"):
        edits_in(volumes, {(0, 0): [jsl.pin(np.eye(4), 2)]}, (0,))[0].region.full(ids.shape)


def test_objects_that_each_plane_numbers_are_linked():
    truth = balls((23, 48, 48))[2].astype(int)
    truth[:, :, 24:] = np.roll(truth[:, :, 24:], 3, 0)
    counted = np.array([np.unique(p, return_inverse=True)[1].reshape(p.shape) for p in truth])
    apart = np.where(truth > 0, truth + 100 * np.arange(23)[:, None, None], 0)
    for ids in (counted, apart):
        assert_same_objects(np.asarray(linked(ids)), truth)
    assert linked(truth) is truth


@pytest.mark.parametrize("axes", ["TZYX", "ZTYX"])
def test_a_series_is_labelled_volume_by_volume(model, result, axes):
    time, other = axes.index("T"), IMAGE[::-1, ::-1]
    series = model.predict(np.stack([other, IMAGE], time), axes=axes, spacing=VOXEL)
    for name in ("labels", "instances", "probabilities"):
        assert_array_equal(getattr(series, name).take(1, time), getattr(result, name))
    assert_array_equal(series.lazy("probabilities"), series.probabilities)
    assert_array_equal(series.volume(1).bag.scores, result.bag.scores)
    with pytest.raises(JslError, match=r"result\.volume\(index\)"):
        series.explain(0, 0, plane=0)
    with pytest.raises(JslError, match="by volume"):
        model.predict(series, edits=[jsl.pin(OBJECTS == 1, 2)])
    labels, table = model.export(series, "out", ["labels", "table"])
    assert_array_equal(tifffile.imread(labels), series.labels)
    assert [row["plane_t"] for row in rows_of(table)] == ["0"] * 4 + ["1"] * 4


def test_blocks_join_their_objects_in_every_output(model, labelled_cores):
    image, _, truth = balls((38, 30, 88), 1)
    write("a.tif", image)
    assert not model.predict_batch("a.tif", "out", [*KINDS], tile=64).failed
    assert {core.start for core in labelled_cores} == {(z, 0, x) for z in (0, 24) for x in (0, 48)}
    labels, objects = (tifffile.imread(f"out/{kind}/a.tif") for kind in (".", "instances"))
    assert_same_objects(objects, truth)
    assert (labels == model.predict("a.tif").labels).mean() > 0.995
    like = jsl.open_image("a.tif")
    assert jsl.open_image("out/a.tif").scale == like.scale
    assert_array_equal(tifffile.imread("out/probabilities/a.tif").argmax(1) + 1, labels)
    rows = rows_of("out/table.csv")
    assert [int(row["pixels"]) for row in rows] == np.bincount(objects.ravel())[1:].tolist()
    assert_allclose([float(row["volume"]) for row in rows], 4 / 3 * np.pi * 27, rtol=0.1)
    assert_allclose([float(row["surface"]) for row in rows], 4 * np.pi * 9, rtol=0.1)
    for name in ("coco/a.json", "geojson/a.geojson"):
        found = jsl.read_annotation(f"out/{name}", like).objects
        assert_array_equal(found.label_volume(), objects)
    assert_array_equal(np.array(Image.open("out/voc/SegmentationObject/a_z05.png")), objects[5])
    assert_array_equal(zarr.open("out/zarr/a.ome.zarr/labels/objects/0"), objects)
    boxes = json.loads(Path("out/detections/a.json").read_text())
    sides = [[box["back"] - box["front"], box["right"] - box["left"]] for box in boxes]
    assert_allclose(sides, [[6, 12]] * truth.max(), atol=2)

    labelled_cores.clear()
    assert model.predict_batch("a.tif", "out", [*KINDS], tile=64).kept
    assert not labelled_cores
    large = model.predict("a.tif", tile=64)
    assert_array_equal(large.instances, objects)
    block, window = large.block(30, 0, 80)
    assert_array_equal(block.labels[-8:, :, -30:], labels[window][-8:, :, -30:])


def test_an_ome_zarr_is_replaced_whole_and_an_edited_one_is_kept(model, result):
    (store,) = model.export(result, "out", ["zarr"], name="a.ome")
    assert store == Path("out/zarr/a.ome.zarr")
    images = {"a.ome": jsl.Stack.of(IMAGE[:8], **ZYX)}
    (exported,) = model.predict_batch(images, "out", ["zarr"]).replaced
    assert_array_equal(zarr.open(exported / "labels/classes/0"), result.labels)
    assert not model.predict_batch(images, "out", ["zarr"], stage="brf").replaced
    zarr.open(store / "labels/objects/0")[0] = 7
    (edited,) = model.predict_batch(images, "out", ["zarr"]).replaced
    assert zarr.open(edited / "labels/objects/0")[0, 0, 0] == 7
    assert [*store.parent.iterdir()] == [store]
    assert_array_equal(jsl.open_image(store).label_volume(), IMAGE[:8])


def test_a_volume_carries_on_from_its_finished_blocks(model, labelled_cores, monkeypatch):
    images = {"a": jsl.Stack.of(balls((10, 20, 140))[0], **ZYX)}
    with monkeypatch.context() as patch:
        patch.setattr("jsl_napari.files.exports.rasters.write_labels", lambda *_: 1 / 0)
        assert model.predict_batch(images, "out", tile=64).failed
    assert len(labelled_cores) == 3
    assert model.predict_batch(images, "out", tile=64).labelled
    assert len(labelled_cores) == 3


def test_commands_say_what_they_assume_and_go_by_plane_when_told(capsys):
    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        out, errors = capsys.readouterr()
        assert end.value.code == 0, errors
        return out + errors

    for name, array in (("a", IMAGE), ("labels", LABELS)):
        tifffile.imwrite(f"{name}.tif", array, metadata=None)
    train = "train a.tif labels.tif --axes ZYX --rounds 2 --local-rounds 2 --segments 30"
    said = run(f"{train} -o 3d.jsl")
    assert "a.tif states no Z step, so the planes are taken to lie one pixel's width apart" in said
    assert "in 3D" in said
    assert "Z step" not in run(f"{train} -o flat.jsl --planes")
    predict = "predict 3d.jsl a.tif --axes ZYX --table -o out"
    assert "no Z step" in run(predict)
    assert [row["unit"] for row in rows_of("out/table.csv")] == ["px"] * 4
    write("b.tif", IMAGE[:2])
    kept = run("predict 3d.jsl b.tif -o other --pixel-size 3,0.5,0.5um")
    assert "b.tif keeps the pixel size that it states, 1 x 0.5 x 0.5 µm" in kept
    assert "Z step" not in run(f"{predict} --pixel-size 1,0.5,0.5um")
    assert {row["unit"] for row in rows_of("out/table.csv")} == {"µm"}
    for line in (f"{predict} --planes", predict.replace("3d", "flat")):
        assert "Z step" not in run(line)
        rows = rows_of("out/table.csv")
        assert len(rows) > 16
        assert {"plane_z", "area"} <= rows[0].keys()
    for more in ("", "--planes"):
        said = run(f"evaluate a.tif labels.tif --axes ZYX --model 3d.jsl --json {more}")
        assert json.loads(said.splitlines()[0])["accuracy"] > 97
        assert ("no Z step" in said) == (not more)


def test_mistakes_with_volumes_are_named(model, result):
    with pytest.raises(JslError, match=r"one image as \[image\]"):
        jsl.train(IMAGE, LABELS, **ZYX)
    with pytest.raises(JslError, match="one volume, so it takes no index 3"):
        model.predict(result, edits={3: [jsl.pin(OBJECTS, 2)]})
    with pytest.raises(JslError, match="edits of a stack by plane"):
        model.predict(result, edits=[jsl.pin(OBJECTS[5], 2)])


def test_a_model_of_planes_is_adapted_plane_by_plane(micrograph_model):
    adapted = jsl.train([IMAGE[3:7]], [LABELS[3:7]], start=micrograph_model, axes="ZYX")
    assert not adapted.volumetric
    with pytest.raises(JslError, match="not labelled in 3D"):
        adapted.predict(IMAGE[4:6], axes="ZYX").volume()
