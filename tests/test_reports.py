"""What the commands and a batch say of pixel sizes, scores and unfamiliar images."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile

import jsl_napari as jsl
from jsl_napari.backend.chunks import ChunkTask
from jsl_napari.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, cell_model):
    """Run `jsl` beside cells.jsl, and return what it told the user."""
    monkeypatch.chdir(tmp_path)
    jsl.Model(cell_model).save("cells.jsl")

    def run(line, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main(line.split())
        return capsys.readouterr().err

    return run


def table():
    with Path("out/table.csv").open(encoding="utf-8-sig") as file:
        return [*csv.DictReader(file)]


def test_pixel_size_serves_the_files_that_state_none(run, cells, write_png):
    image = cells(5)[0]
    write_png("in/plain.png", image)
    tifffile.imwrite("in/own.tif", image, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    run("predict cells.jsl in -o out --table")
    told = run("predict cells.jsl in -o out --table --pixel-size 500nm")
    assert "own.tif keeps the pixel size that it states, 0.25 µm" in told
    assert "1 up to date" in told
    areas = {(r["image"], r["unit"], float(r["area"]) / int(r["pixels"])) for r in table()}
    assert areas == {("own.tif", "µm", 0.0625), ("plain.png", "µm", 0.25)}
    assert jsl.open_image("out/plain.png").spacing == (0.5, 0.5)
    assert len(jsl.load("cells.jsl").predict_batch("in", "out", spacing=(0.5, 0.5)).kept) == 2
    assert "no pixel size" in run("predict cells.jsl in -o out --pixel-size big", 1)


def test_a_wrong_pixel_size_is_corrected_as_the_error_says(run, cells, write_png):
    image, labels, _ = cells(0)
    tifffile.imwrite("a.tif", image, imagej=True, resolution=(4, 4), metadata={"unit": "nm"})
    write_png("a.png", labels.astype(np.uint8))
    told = run("train a.tif a.png -o m.jsl --rounds 2 --layout field --force-pixel-size 0.25um")
    assert "pixels of 0.25 µm" in told
    assert "--force-pixel-size" in run("predict m.jsl a.tif -o out --pixel-size 0.25um", 1)
    assert "keeps" not in run("predict m.jsl a.tif -o out --force-pixel-size 2,0.25,0.25um")
    assert jsl.open_image("out/a.png").spacing == (0.25, 0.25)
    result = jsl.load("m.jsl").predict(jsl.open_image("a.tif").with_spacing(0.25))
    assert (result.labels == jsl.read_image("out/a.png")).all()
    both = "--pixel-size 1um --force-pixel-size 1um"
    assert "Leave it out" in run(f"predict m.jsl a.tif -o out {both}", 1)


def test_spacing_reaches_an_export(cell_model, cells, tmp_path):
    model, volume = jsl.Model(cell_model), np.stack([cells(i)[0] for i in range(2)])
    result = model.predict(volume, axes="ZYX", spacing=(2, 0.5, 0.25))
    (whole,) = model.export(result, tmp_path, name="whole")
    assert jsl.open_image(whole).scale.sizes == {"Z": 2, "Y": 0.5, "X": 0.25}
    for one in (result.plane(1), model.predict(model.predict(volume[0]), spacing=(0.5, 0.25))):
        assert jsl.open_image(model.export(one, tmp_path)[0]).spacing == (0.5, 0.25)


def test_train_says_what_it_learned_and_what_it_checked(run, cells, write_png, strokes):
    image, labels, _ = cells(0)
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("a.ome.tif", np.stack([image, image[::-1]]), metadata=metadata)
    marks = strokes(labels).astype(np.uint8)
    marks[1:3, 2:9] = 3
    write_png("a.png", marks)
    line = "train a.ome.tif a.png -o m.jsl --zero unlabelled --rounds 2 --pixel-size 0.5um"
    told = run(line)
    for words in ("a micrograph", "--layout scene", "0.5 µm", "DAPI, GFP", "painted pixels only"):
        assert words in told
    assert "Not checked yet: class 3." in told

    marks[3:], marks[90:92, 2:9] = 0, 1
    write_png("a.png", marks)
    told = run(f"{line} --layout scene")
    assert "for a scene" in told
    assert "Not checked yet: class 1, class 3." in told
    assert "%" not in told


def test_unfamiliar_images_are_named(run, cells, write_png, monkeypatch):
    rows, columns = np.indices((96, 128))
    threads = 15 * (1 + np.sin(rows / 1.5) * np.sin(columns / 2.5))
    weave = np.uint8(cells(5)[0] + threads)
    write_png("in/cells.png", cells(5)[0])
    write_png("in/weave.png", weave)
    for _ in range(2):
        told = run("predict cells.jsl in -o out --table")
        assert "weave.png: Unfamiliar" in told
        assert "cells.png" not in told
    assert {(r["image"], r["unfamiliar"]) for r in table()} == {
        ("cells.png", "0"),
        ("weave.png", "1"),
    }
    model = jsl.load("cells.jsl")
    assert model.predict_batch("in", "out").unfamiliar == [Path("in/weave.png")]

    tiled = [model.predict(image, tile=64) for image in (cells(5)[0], weave)]
    monkeypatch.delattr(ChunkTask, "labelling")
    assert [pickle.loads(pickle.dumps(result)).unfamiliar for result in tiled] == [False, True]


def test_train_reads_a_mask_of_objects_and_says_so(cells, write_png, quick, capsys):
    image, _, objects = cells(0)
    mask = write_png("a_masks.tif", objects.astype(np.uint8))
    model = jsl.train([write_png("a.png", image)], [mask], **quick)
    assert model.class_ids == (0, 1)
    assert capsys.readouterr().err.count("as one object") == 1


def test_a_finer_image_is_labelled_and_exported_at_its_own_size(cells, quick, tmp_path):
    image, labels, _ = cells(0)
    model = jsl.train([image], [labels], spacing=(1, 1), **quick)
    fine, truth = (array.repeat(2, 0).repeat(2, 1) for array in cells(5)[:2])
    model.predict_batch({"batch": fine}, tmp_path, spacing=(0.5, 0.5))
    model.export(model.predict(fine, spacing=(0.5, 0.5)), tmp_path, name="own")
    written = [jsl.read_image(tmp_path / f"{name}.png") for name in ("batch", "own")]
    np.testing.assert_array_equal(*written)
    assert (written[0] == truth).mean() > 0.95
