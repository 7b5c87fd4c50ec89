"""One folder that many runs write into: no image loses its outputs, and none is left stale."""

import csv
import json
import shutil
from collections import Counter
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

import jsl_napari as jsl
from jsl_napari.backend.core.labels import Classes
from jsl_napari.backend.core.progress import finish
from jsl_napari.batch.labeller import Labeller
from jsl_napari.batch.options import KINDS
from jsl_napari.batch.run import labelling, labelling_files
from jsl_napari.batch.sources import Source

SHARED = ["labels", "table", "coco"]


@pytest.fixture
def model(micrograph_model, write_png, cells):
    for seed, name in enumerate("abc"):
        write_png(f"in/{name}.png", cells(seed, (64, 96))[0])
    return micrograph_model


def rows(path="out/table.csv"):
    with Path(path).open(encoding="utf-8-sig") as file:
        return Counter(row["image"].lstrip("'") for row in csv.DictReader(file))


def coco_images():
    return [image["file_name"] for image in json.loads(Path("out/coco.json").read_text())["images"]]


@pytest.mark.parametrize("kinds", [SHARED, ["labels"]])
@pytest.mark.parametrize("way", ["batch", "export"])
def test_one_image_leaves_the_rows_of_the_others(model, write_png, cells, contents, way, kinds):
    model.predict_batch("in", "out", SHARED)
    before = rows()
    for name in "bd":
        image = write_png(f"in/{name}.png", cells(9)[0])
        if way == "batch":
            assert not model.predict_batch(image, "out", kinds).replaced
        else:
            model.export(model.predict(image), "out", kinds)
    assert rows()["b.png"] > before["b.png"]
    model.predict_batch("in", "fresh", SHARED)
    assert contents("out") == contents("fresh")


def test_images_of_an_earlier_model_are_named_until_their_files_are_deleted(model):
    model.predict_batch("in", "out", SHARED)
    outcome = model.predict_batch("in/a.png", "out", stage="brf")
    assert "b.png, c.png come from an earlier model" in outcome.summary(Path("out"))
    for file in Path("out").rglob("c.*"):
        file.unlink()
    assert model.predict_batch("in/a.png", "out", stage="brf").earlier == [Path("b.png")]
    assert [*rows()] == ["a.png", "b.png"]


def test_rows_outlast_the_images_own_files(model):
    model.predict_batch("in", "out", SHARED)
    before = rows()
    shutil.rmtree("out/table")
    Path("out/coco/c.json").write_text("edited")
    for stage in ("brf", "jsl"):
        assert not model.predict_batch("in/a.png", "out", SHARED, stage=stage).replaced
    assert rows() == before
    assert coco_images() == ["a.png", "b.png", "c.png"]


def test_rows_outlast_the_first_kind_of_record(model):
    model.predict_batch("in", "out", SHARED)
    before = rows()
    for file in Path("out/.jsl").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text())["outputs"]))
    assert not model.predict_batch("in/a.png", "out", SHARED, tile=999).replaced
    assert rows() == before


def test_one_id_for_two_classes_stays_two_categories(model):
    model.predict_batch("in/a.png", "out", SHARED)
    other = jsl.Model(replace(model.parameters, classes=Classes((1, 2), ("ground", "pore"))))
    other.predict_batch("in/b.png", "out", SHARED)
    merged = json.loads(Path("out/coco.json").read_text())
    names = {category["id"]: category["name"] for category in merged["categories"]}
    found = {(own["image_id"], names[own["category_id"]]) for own in merged["annotations"]}
    assert found == {(1, "ground"), (1, "cell"), (2, "ground"), (2, "pore")}


def test_every_kind_is_renewed_with_the_labels(model, contents):
    model.predict_batch("in", "out", [*KINDS])
    Path("out/instances/a.png").write_bytes(b"mine")
    Path("out/notes.txt").write_text("mine too")
    assert len(model.predict_batch("in", "out").kept) == 3
    assert Path("out/instances/a.png").read_bytes() == b"mine"

    Path("out/overlays/b.png").unlink()
    outcome = model.predict_batch("in", "out", stage="brf")
    assert outcome.renewed == [*KINDS][1:]
    assert [path.read_bytes() for path in outcome.replaced] == [b"mine"]
    model.predict_batch("in", "fresh", [*KINDS], stage="brf")
    Path("fresh/overlays/b.png").unlink()
    assert contents("out") == contents("fresh") | {"notes.txt": b"mine too"}


def test_labels_of_another_suffix_do_not_stay(model, cells):
    model.predict_batch({"x": cells(0)[0]}, "out")
    model.predict_batch({"x": np.stack([cells(0)[0]] * 2)}, "out", axes="ZYX")
    assert [path.name for path in Path("out").glob("x.*")] == ["x.tif"]


def test_a_batch_keeps_what_a_program_exported(model):
    result = model.predict("in/a.png", np.eye(64, 96, dtype=int) * 2)
    model.export(result, "out")
    (kept,) = model.predict_batch("in", "out").replaced
    assert_array_equal(jsl.read_image(kept), result.labels)


def test_an_image_that_fails_leaves_the_table_unless_it_is_only_away(model):
    model.predict_batch("in", "out", SHARED)
    before, files = Path("out/table.csv").read_bytes(), sorted(Path("in").iterdir())
    Path("in/b.png").unlink()
    assert not model.predict_batch(files, "out").outdated
    assert Path("out/table.csv").read_bytes() == before

    Path("in/b.png").write_text("no image")
    outcome = model.predict_batch(files, "out")
    assert "b.png are out of date" in outcome.summary(Path("out"))
    assert [*rows()] == coco_images() == ["a.png", "c.png"]
    assert before in [path.read_bytes() for path in outcome.replaced]


def test_a_stopped_run_leaves_no_stale_rows(model, write_png, cells, monkeypatch):
    model.predict_batch("in", "out", SHARED)
    write_png("in/a.png", cells(9)[0])
    monkeypatch.setattr("jsl_napari.batch.run._OPEN_BYTES", 0)
    monkeypatch.setattr(Labeller, "mosaics", stopping_at("c", Labeller.mosaics))
    with pytest.raises(CancelledError):
        model.predict_batch("in", "out", tile=999)
    assert rows()["a.png"] == rows("out/table/a.csv")["a.png"] > rows()["c.png"]


def stopping_at(name, mosaics):
    def stopping(labeller, source, *more):
        if source.name.name == name:
            labeller.executor.stop(CancelledError())
        labeller.executor.check()
        return mosaics(labeller, source, *more)

    return stopping


@pytest.fixture
def wells(cells):
    paths = [Path("plate.zarr", well, "0") for well in ("A/1", "A/2", "B/1")]
    for seed, path in enumerate(paths):
        zarr.create_array(path, data=cells(seed, (64, 96))[0], chunks=(32, 32))
    return paths


@pytest.mark.parametrize("way", ["together", "apart", "export"])
def test_images_with_one_stem_get_an_output_each(model, wells, way):
    names = ["A/1/0", "A/2/0", "B/1/0"] if way == "together" else ["0", "2/0", "B/1/0"]
    for paths in [wells] if way == "together" else [[well] for well in wells]:
        if way == "export":
            model.export(model.predict(paths[0]), "out", SHARED)
        else:
            model.predict_batch(paths, "out", SHARED)
    for name, well in zip(names, wells, strict=True):
        assert_array_equal(jsl.read_image(f"out/{name}.png"), model.predict(well).labels)
    model.predict_batch(wells, "out", SHARED)
    assert model.predict_batch(wells[1], "out", SHARED).kept
    assert [*rows()] == names
    assert len([*Path("out").rglob("*.png")]) == 3


def test_commands_that_start_together_do_not_share_a_name(model, wells):
    def batch(well):
        source = Source(Path("0"), jsl.open_image(well), origin=well)
        return labelling(
            model.parameters, [source], Path("out"), complain=pytest.fail, kinds=SHARED
        )

    first = batch(wells[0])
    starting = Labeller.starting

    def overtaken(labeller):
        patch.undo()
        finish(batch(wells[1]))
        return starting(labeller)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Labeller, "starting", overtaken)
        finish(first)
    assert [*rows()] == ["0", "1/0"]


def test_an_image_is_known_after_a_move_and_after_a_change(model, write_png, cells):
    model.predict_batch("in", "out", SHARED)
    Path("in").rename("moved")
    assert len(model.predict_batch("moved", "out", SHARED).kept) == 3
    write_png("moved/a.png", cells(9)[0])
    write_png("moved/b.bmp", cells(8)[0])
    Path("moved/b.png").unlink()
    assert len(model.predict_batch("moved", "out", SHARED).labelled) == 2
    assert [*rows()] == ["a.png", "b.png", "c.png", "b.bmp"]
    assert Path("out/b.bmp.png").exists()


def test_a_changed_chunk_is_noticed(model, wells):
    model.predict_batch(wells[0], "out")
    zarr.open_array(wells[0])[:32, :32] = 20
    assert model.predict_batch(wells[0], "out").labelled
    assert (jsl.read_image("out/0.png")[:28, :28] == 1).all()


def write_member(z, pixels, **options):
    """One of three files of an OME-TIFF, each of which describes them all."""
    planes = "".join(
        f'<TiffData FirstZ="{i}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="z{i}.ome.tif">urn:uuid:{i}</UUID></TiffData>'
        for i in range(3)
    )
    sizes = f'SizeX="{pixels.shape[1]}" SizeY="{pixels.shape[0]}" SizeZ="3" SizeC="1" SizeT="1"'
    description = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
        f'Type="uint8" {sizes}><Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}'
        "</Pixels></Image></OME>"
    )
    Path("set").mkdir(exist_ok=True)
    tifffile.imwrite(f"set/z{z}.ome.tif", pixels, description=description, metadata=None, **options)


def test_a_set_of_files_is_one_image(model, cells, labelled_cores):
    for z in range(3):
        write_member(z, cells(z, (64, 96))[0])
    assert model.predict_batch("set", "out").labelled == [Path("set/z0.ome.tif")]
    assert len(labelled_cores) == 3
    assert model.predict_batch("set", "out").kept

    image, truth, _ = cells(9, (64, 96))
    write_member(2, image, compression="zlib")
    for given in ("set", "set/z1.ome.tif"):
        assert model.predict_batch(given, "out").labelled
        (written,) = Path("out").glob("*.tif")
        assert (tifffile.imread(written)[2] == truth).mean() > 0.97


def test_bio_formats_set_is_one_image(model, formats):
    work = labelling_files(
        model.parameters, [formats / "faults/multi"], Path("out"), complain=print
    )
    assert [path.name for path in finish(work).labelled] == ["a_z0.ome.tif"]


def renamed(model, ids, names):
    return jsl.Model(replace(model.parameters, classes=Classes(ids, names)))


def voc_names():
    return Path("out/voc/class_names.txt").read_text().splitlines()[1:]


def voc_cell(stem):
    """What VOC's list calls the class of the brightest pixel of an image."""
    with Image.open(f"out/voc/SegmentationClass/{stem}.png") as ids:
        return voc_names()[np.asarray(ids).flat[jsl.read_image(f"in/{stem}.png").argmax()] - 1]


@pytest.mark.parametrize("export", [False, True])
@pytest.mark.parametrize(
    ("ids", "names", "listed", "cell"),
    [
        ((1, 4), ("ground", "bead"), ["ground", "cell", "class 3", "bead"], "bead"),
        ((1, 2), ("ground", "bead"), ["ground", "cell", "bead"], "bead"),
        ((2, 1), ("Ground", "cell"), ["ground", "cell"], "cell"),
        ((1, 2), ("", ""), ["ground", "cell"], "cell"),
        ((2, 1), ("", "cell"), ["ground", "cell", "class 3"], "cell"),
    ],
)
def test_voc_list_names_the_classes_of_every_run(model, ids, names, listed, cell, export):
    model.predict_batch("in/a.png", "out", ["voc"])
    other = renamed(model, ids, names)
    if export:
        other.export(other.predict("in/b.png"), "out", ["voc"])
    else:
        assert not other.predict_batch("in/b.png", "out", ["voc"]).replaced
    assert (voc_names(), voc_cell("a"), voc_cell("b")) == (listed, "cell", cell)
    Path("out/voc/class_names.txt").unlink()
    assert model.predict_batch("in/a.png", "out", ["voc"]).kept
    assert voc_names() == listed


def test_voc_list_begins_anew_when_every_image_is_labelled_again(model):
    model.predict_batch("in", "out", ["voc"])
    outcome = renamed(model, (1, 2), ("glass", "nucleus")).predict_batch("in", "out", ["voc"])
    assert (voc_names(), voc_cell("c"), outcome.replaced) == (["glass", "nucleus"], "nucleus", [])
