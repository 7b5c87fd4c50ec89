import json
import os
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import jsl_napari as jsl
from jsl_napari.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run `jsl` in the test's folder, and return its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as end:
            main([*line.split(), *map(str, more)])
        return (end.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def flags(quick):
    return [f"--{name.replace('_', '-')}={value}" for name, value in quick.items()]


@pytest.fixture
def folders(write_png, scene):
    for seed in range(4):
        image, labels = scene(seed)
        write_png(f"images/{seed}.png", image)
        write_png(f"labels/{seed}.png", labels)


def read(path):
    return np.asarray(Image.open(path))


def test_help_is_light_and_lists_every_setting():
    script = (
        "import sys\nfrom jsl_napari.cli import app\n"
        "app(['train', '--help'], standalone_mode=False)\n"
        "assert not {'numba', 'napari', 'numpy'} & set(sys.modules)"
    )
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"--{setting.name.replace('_', '-')}" in text for setting in fields(jsl.Settings))


@pytest.mark.usefixtures("folders")
def test_train_gives_the_model_that_the_api_gives(run, flags, model_file):
    Path("classes.txt").write_text("\n".join(["sky", "grass", *map(str, range(3, 300)), "ball"]))
    status, out, _ = run(
        "train images labels -o new/m.jsl --classes classes.txt", *flags, "--layout=scene"
    )
    assert (status, out) == (0, "")
    assert Path("new/m.jsl").read_bytes() == model_file.read_bytes()


@pytest.mark.usefixtures("folders")
def test_from_adds_a_class_and_keeps_the_rest(run, model_file, write_png):
    write_png("strokes/0.png", np.pad(np.full((3, 3), 7, np.uint8), ((0, 45), (0, 61))))
    assert run(f"train images strokes -o m.jsl --zero unlabelled --from {model_file}")[0] == 0
    assert set(jsl.load("m.jsl").class_ids) == {1, 2, 7, 300}


@pytest.mark.usefixtures("folders")
def test_predict_writes_every_output(run, model_file, small_model):
    line = "images/0.png -o out --instances --probabilities --detections --uncertainty"
    assert run(f"predict {model_file} {line}")[:2] == (0, "")
    result = small_model.predict(read("images/0.png"))
    assert_array_equal(read("out/0.png"), result.labels)
    assert_array_equal(read("out/instances/0.png"), result.instances)
    with tifffile.TiffFile("out/probabilities/0.tif") as file:
        assert file.series[0].axes == "CYX"
        assert_array_equal(file.asarray(), result.probabilities.astype(np.float32))
    assert_array_equal(tifffile.imread("out/uncertainty/0.tif"), result.uncertainty)
    boxes = json.loads(Path("out/detections/0.json").read_text())
    assert len(boxes) == len(result.detections)
    assert "ball" in [box["class_name"] for box in boxes]


@pytest.mark.usefixtures("folders")
def test_masks_are_paired_by_stem(run, model_file, write_png):
    write_png("masks/0.png", np.eye(48, 64, dtype=np.uint8))
    write_png("masks/1.png", np.eye(5, dtype=np.uint8))
    status, _, errors = run(f"predict {model_file} images -o out --masks masks")
    assert status == 1
    assert "masks/1.png: The labels are 5 x 5" in errors
    assert sorted(path.stem for path in Path("out").glob("*.png")) == ["0", "2", "3"]


def test_batch_carries_on_past_a_bad_file(run, model_file, scene, write_png):
    write_png("a/x.png", scene(0)[0])
    write_png("b/x.png", scene(1)[0])
    Path("[bad].png").write_text("no image")
    status, _, errors = run(f"predict {model_file} a [bad].png b/x.png gone.png -o out")
    assert status == 1
    assert "[bad].png: The file is damaged" in errors
    assert "gone.png: No such file" in errors
    assert sorted(path.as_posix() for path in Path("out").rglob("*.png")) == [
        "out/a/x.png",
        "out/b/x.png",
    ]


def test_clashing_stems_stay_apart_in_one_coco_file(run, model_file, scene, write_png):
    images = [write_png(f"{name}/x.png", scene(i)[0]) for i, name in enumerate("ab")]
    assert run(f"predict {model_file} a b -o out --coco")[0] == 0
    merged = json.loads(Path("out/coco.json").read_text())
    assert [image["file_name"] for image in merged["images"]] == ["a/x.png", "b/x.png"]
    labels = jsl.read_annotation("out/coco/b/x.json", images[1]).labels.plane()
    assert_array_equal(labels, read("out/b/x.png"))


@pytest.mark.usefixtures("folders")
@pytest.mark.parametrize("line", ["predict {} images -o locked", "train images labels -o locked/m"])
def test_read_only_folder_is_refused_before_any_work(run, model_file, monkeypatch, line):
    Path("locked").mkdir(0o555)
    access = os.access  # Root may write anywhere.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    status, _, errors = run(line.format(model_file))
    assert status == 1
    assert errors.endswith("locked is not a folder that you can write to.\n")
    assert "Labelling" not in errors


def test_channels_are_chosen_by_number(run, model_file, scene, small_model):
    planes = scene(0)[0].transpose(2, 0, 1)
    tifffile.imwrite("five.tif", planes[[2, 2, 0, 1, 1]], photometric="minisblack")
    assert "--axes" in run(f"predict {model_file} five.tif -o out")[2]
    assert run(f"predict {model_file} five.tif -o out --axes CYX --channels 2,3,0")[0] == 0
    assert_array_equal(read("out/five.png"), small_model.predict(scene(0)[0]).labels)


@pytest.mark.usefixtures("folders")
@pytest.mark.parametrize(
    "line", ["predict {} images -o images", "train images labels -o images/0.png"]
)
def test_output_never_replaces_an_input(run, model_file, line):
    before = Path("images/0.png").read_bytes()
    status, _, errors = run(line.format(model_file))
    assert status == 1
    assert "would replace an input" in errors
    assert Path("images/0.png").read_bytes() == before


@pytest.mark.usefixtures("folders")
def test_evaluate_scores_what_predict_writes(run, model_file):
    run(f"predict {model_file} images -o out --stage brf")
    given, truth = (np.array([read(f"{f}/{i}.png") for i in range(4)]) for f in ("out", "labels"))
    ious = [
        ((given == k) & (truth == k)).sum() / ((given == k) | (truth == k)).sum()
        for k in (1, 2, 300)
    ]
    line = f"evaluate images labels --model {model_file} --stage brf"
    report = json.loads(run(line, "--json")[1])
    assert report["accuracy"] == pytest.approx(100 * (given == truth).mean(), abs=0.01)
    assert report["miou"] == pytest.approx(100 * np.mean(ious), abs=0.01)
    assert np.sum(report["confusion"]) == truth.size
    assert "ball" in run(line)[1]


@pytest.mark.usefixtures("folders")
def test_cross_validation_tests_every_image_once(run, flags):
    report = json.loads(run("evaluate images labels --folds 2 --json", *flags)[1])
    assert report["images"] == 4
    assert report["accuracy"] > 85


@pytest.mark.usefixtures("folders")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train images nowhere -o m", "nowhere: No such file or folder"),
        ("train images images -o m", "different folders"),
        ("train images labels -o labels", "This is a folder"),
        ("train images labels -o m --rounds 0", "at least 1"),
        ("predict images/0.png images -o out", "is not a jsl-napari model"),
        ("predict outdoor -o out", "name the images"),
        ("train images -o m", "name their labels"),
        ("predict outdoor images -o out --tile 3", "at least 64"),
        ("evaluate images labels", "--model MODEL or --folds K"),
        ("evaluate images labels --folds 5", "number of images (4)"),
        ("view gone.png", "gone.png: No such file"),
    ],
)
def test_bad_input_gets_one_line(run, line, cause):
    status, out, errors = run(line)
    assert (status, out) == (1, "")
    assert cause in errors.splitlines()[-1]


def test_bundled_model_finds_the_sky(run):
    assert run("predict outdoor -o out", ROOT / "sample_data/outdoor.jpg")[0] == 0
    assert (read("out/outdoor.png")[:100, 350:] == 1).mean() > 0.9


def test_model_remembers_its_channels(run, flags, scene, write_png):
    image, labels = scene(0)
    planes = np.dstack([image[::-1, :, :2], image]).transpose(2, 0, 1)
    for name, order in (("a", [0, 1, 2, 3, 4]), ("b", [4, 0, 3, 1, 2])):
        about = {"axes": "CYX", "Labels": ["xyRGB"[i] for i in order]}
        tifffile.imwrite(f"{name}.tif", planes[order], imagej=True, metadata=about)
    write_png("truth.png", labels)
    assert run("train a.tif truth.png -o first.jsl --channels R,G,B", *flags)[0] == 0
    assert run("train a.tif truth.png -o m.jsl --from first.jsl")[0] == 0
    assert run("predict m.jsl a.tif b.tif -o out")[0] == 0
    model = jsl.load("m.jsl")
    for found in (read("out/a.png"), read("out/b.png"), model.predict(planes, axes="CYX").labels):
        assert_array_equal(found, model.predict(image).labels)
    assert json.loads(run("evaluate b.tif truth.png --model m.jsl --json")[1])["accuracy"] > 90
    with pytest.raises(jsl.JslError, match="channel"):
        model.predict(np.concatenate([planes, planes]), axes="CYX")


@pytest.mark.usefixtures("folders")
def test_batch_carries_on_past_what_it_may_not_read(run, model_file, monkeypatch):
    def stat(path, *, real=Path.stat, **options):
        if path.name == "1.png":
            raise PermissionError(13, "Permission denied")
        return real(path, **options)

    access = os.access  # Root may read anything.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.R_OK and access(path, mode))
    monkeypatch.setattr(Path, "stat", stat)
    status, _, errors = run(f"predict {model_file} images/1.png images/0.png -o out")
    assert (status, Path("out/0.png").exists()) == (1, True)
    assert "1.png: Permission denied" in errors
