"""What a second run keeps, and what it must do again."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.core.progress import finish
from jsl_napari.batch.run import labelling
from jsl_napari.batch.sources import Source

pytestmark = pytest.mark.usefixtures("photos")


def stems(paths):
    return "".join(path.stem for path in paths)


def test_second_run_does_only_what_is_missing(
    small_model, write_png, scene, contents, labelled_cores
):
    assert stems(small_model.predict_batch("photos", "out").labelled) == "012"
    write_png("photos/3.png", scene(3)[0])
    outcome = small_model.predict_batch("photos", "out")
    assert (stems(outcome.kept), stems(outcome.labelled), len(labelled_cores)) == ("012", "3", 4)

    before = Path("out/0.png").stat()
    small_model.predict_batch("photos", "out", ["labels", "coco"])
    assert Path("out/0.png").stat().st_ino == before.st_ino
    assert len(json.loads(Path("out/coco.json").read_text())["images"]) == 4
    assert {path.name for path in Path("out").glob(".*")} == {".jsl"}
    assert all(path.suffix == ".json" for path in Path("out/.jsl").iterdir())

    Path("out").rename("moved")
    assert stems(small_model.predict_batch("photos", "moved", ["labels", "coco"]).kept) == "0123"


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(path.read_bytes()[:50]),
        lambda path: path.write_bytes(Path("out/0.png").read_bytes()),
    ],
)
def test_output_that_is_not_as_written_is_made_again(small_model, contents, damage):
    small_model.predict_batch("photos", "out")
    expected = contents("out")
    damage(Path("out/1.png"))
    assert stems(small_model.predict_batch("photos", "out").labelled) == "1"
    assert contents("out") == expected


@pytest.mark.parametrize("text", ["", "[1]", '{"labels": 3}', '{"labels": ["", {}]}', "[" * 10**5])
def test_damaged_record_counts_as_none(small_model, text):
    small_model.predict_batch("photos/0.png", "out")
    next(Path("out/.jsl").iterdir()).write_text(text)
    assert stems(small_model.predict_batch("photos/0.png", "out").labelled) == "0"


def test_changed_input_is_noticed_whatever_its_size_and_date(small_model, write_png, scene):
    before = write_png("x.bmp", scene(0)[0]).stat()
    small_model.predict_batch("x.bmp", "out")
    assert write_png("x.bmp", scene(1)[0]).stat().st_size == before.st_size
    os.utime("x.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert small_model.predict_batch("x.bmp", "out").labelled
    assert_array_equal(jsl.read_image("out/x.png"), small_model.predict(scene(1)[0]).labels)


def test_outputs_of_another_model_or_option_are_not_kept(small_model, model_file, write_png):
    write_png("masks/0.png", np.eye(48, 64, dtype=np.uint8))
    for options in ({"stage": "brf"}, {"channels": [2, 1, 0]}, {"masks": "masks"}, None):
        assert small_model.predict_batch("photos/0.png", "out").labelled
        other = small_model if options else jsl.load("desk")
        assert other.predict_batch("photos/0.png", "out", **options or {}).labelled
    small_model.predict_batch("photos/0.png", "out")
    assert jsl.load(model_file).predict_batch("photos/0.png", "out", memory=1).kept


def test_new_pixels_corrections_and_edits_are_noticed(small_model, scene):
    def changed(seed, **said):
        source = Source(Path("x"), jsl.Stack.of(scene(seed)[0]), **said)
        work = labelling(small_model.parameters, [source], Path("out"), complain=pytest.fail)
        return bool(finish(work).labelled)

    assert [changed(0), changed(0), changed(1)] == [True, False, True]
    assert changed(1, edits={(): [jsl.pin(np.eye(48, 64), 2)]})
    assert changed(1, corrections={(): np.eye(48, 64, dtype=int) * 300})
    assert jsl.read_image("out/x.png")[3, 3] == 300


@pytest.mark.parametrize("name", ["x.jpg", "x.ome.tif"])
def test_labels_beside_their_images_are_not_labelled_in_turn(small_model, write_png, scene, name):
    image = write_png(f"here/{name}", scene(0)[0])
    small_model.predict_batch("here", "here")
    assert small_model.predict_batch("here", "here").kept == [Path("here", name)]
    others = {path.name for path in Path("here").iterdir()} - {".jsl", "method.json"}
    assert others == {name, f"{image.stem}.png"}


def test_full_disk_stops_the_batch_and_loses_nothing(small_model, contents, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    small_model.predict_batch("photos", "out", stage="brf")
    before = contents("out")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(jsl.JslError, match=r"^out: The disk is full"):
        small_model.predict_batch("photos", "out")
    assert contents("out") == before


_STOPPING = """
import itertools, os, signal, sys
from jsl_napari.cli import main
from jsl_napari.batch import labeller
store, count, number = labeller.write_piece, itertools.count(1), signal.Signals[sys.argv.pop()]
def stopping(*arguments):
    store(*arguments)
    if next(count) == 3:
        os.kill(os.getpid(), number)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
labeller.write_piece = stopping
main()
"""


@pytest.mark.usefixtures("wide")
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_stopped_image_carries_on_from_its_chunks(micrograph_model, contents, labelled_cores, name):
    micrograph_model.save("cells.jsl")
    line = "predict cells.jsl wide.tif -o out --instances --tile 96 --memory 0.001"
    command = [sys.executable, "-c", _STOPPING, *line.split(), name]
    stopped = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in stopped.stderr
    assert stopped.returncode == (130 if name == "SIGINT" else -9)
    assert stopped.stderr.splitlines()[-1].startswith("Stopped") == (name == "SIGINT")
    assert contents("out") == {}

    cut, *whole = Path("out/.jsl").glob("*/[!.]*")
    cut.write_bytes(cut.read_bytes()[:-9])
    micrograph_model.predict_batch("wide.tif", "out", ["labels", "instances"], tile=96)
    assert len(labelled_cores) == 8 - len(whole) <= 6
    micrograph_model.predict_batch("wide.tif", "fresh", ["labels", "instances"], tile=96)
    assert contents("out") == contents("fresh")


def test_files_that_no_batch_wrote_are_kept(small_model, write_png, contents, capsys):
    kinds = ["labels", "table"]
    write_png("out/2.png", np.eye(48, 64, dtype=np.uint8))
    mine = {Path("out/2.png").read_bytes()}
    assert len(small_model.predict_batch("photos", "out", kinds).replaced) == 1
    assert not small_model.predict_batch("photos", "out", kinds, stage="brf").replaced
    expected = contents("out")

    for edited in ("out/1.png", "out/table.csv", "out/1.png"):
        Path(edited).write_bytes(content := b"edit %d" % len(mine))
        mine.add(content)
        (kept,) = small_model.predict_batch("photos", "out", kinds, stage="brf").replaced
        assert kept.read_bytes() == content
        assert kept.name == Path(edited).name
        assert str(kept.parents[1]) in capsys.readouterr().err
    assert {path.read_bytes() for path in kept.parents[1].glob("*/*")} == mine
    assert contents("out") == expected
