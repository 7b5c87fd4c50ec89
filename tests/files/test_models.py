import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def with_document(source, target, edit):
    def change(name, content):
        if name != "model.json":
            return content
        edit(document := json.loads(content))
        return json.dumps(document)

    return rewritten(source, target, change)


def test_saving_again_gives_the_same_bytes(model_file, tmp_path):
    jsl.load(model_file).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_new_process_predicts_the_same_without_qt(small_model, model_file, scene, tmp_path):
    image = scene(9)[0]
    np.save(tmp_path / "image.npy", image)
    script = (
        "import sys, numpy as np, jsl_napari as jsl\n"
        "np.save('out.npy', jsl.load(sys.argv[1]).predict(np.load('image.npy')).probabilities)\n"
        "assert not {'napari', 'qtpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, model_file], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "out.npy"), small_model.predict(image).probabilities)


def test_newer_format_says_so(model_file, tmp_path):
    path = with_document(model_file, tmp_path / "m", lambda d: d.update(version=99, model=None))
    with pytest.raises(jsl.JslError, match="newer version"):
        jsl.load(path)


def test_missing_field_is_damage(model_file, tmp_path):
    path = with_document(model_file, tmp_path / "m", lambda d: d["model"].pop("brf"))
    with pytest.raises(jsl.JslError, match="damaged"):
        jsl.load(path)


def test_altered_value_is_damage(model_file, tmp_path):
    path = with_document(
        model_file, tmp_path / "m", lambda d: d["model"]["settings"].update(seed=5)
    )
    with pytest.raises(jsl.JslError, match="damaged"):
        jsl.load(path)
    assert jsl.load(with_document(model_file, path, lambda _: None)).class_ids


@pytest.mark.parametrize("share", [0.001, 0.3, 0.6])
def test_cut_or_altered_bytes_are_damage(model_file, tmp_path, share):
    content = model_file.read_bytes()
    at = 60 + int(share * len(content))
    for damaged in (content[:at], content[:at] + b"\xff" * 200 + content[at + 200 :]):
        (tmp_path / "m.jsl").write_bytes(damaged)
        with pytest.raises(jsl.JslError, match=r"m\.jsl: The file is damaged"):
            jsl.load(tmp_path / "m.jsl")


def test_pickled_array_is_refused(model_file, tmp_path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], object), allow_pickle=True)
    path = rewritten(
        model_file, tmp_path / "m", lambda name, old: buffer.getvalue() if "npy" in name else old
    )
    with pytest.raises(jsl.JslError, match="damaged"):
        jsl.load(path)


def test_unknown_name_lists_the_bundled_models():
    with pytest.raises(jsl.JslError, match="outdoor or desk"):
        jsl.load("indoor")


def test_a_stored_model_of_volumes_predicts_as_it_did():
    stored = Path(__file__).parents[1] / "data" / "model-5"
    model, then = jsl.load(stored.with_suffix(".jsl")), np.load(stored.with_suffix(".npz"))
    result = model.predict(then["image"], axes="ZYX", spacing=(1, 0.5, 0.5))
    assert (np.abs(result.probabilities[:, 1] - then["probabilities"]) < 0.02).mean() > 0.99
    assert result.instances.max() == then["objects"]


def test_a_stored_model_keeps_sorting_its_objects_and_obeying_its_ranges():
    stored = Path(__file__).parents[1] / "data" / "model-6"
    model, then = jsl.load(stored.with_suffix(".jsl")), np.load(stored.with_suffix(".npz"))
    result = model.predict(then["image"].astype(np.float32))
    assert (result.labels == then["labels"]).mean() > 0.995
    assert len(np.unique(result.instances)) - 1 == then["objects"] < result.objects.max()


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_stored_model_of_each_version_predicts_as_it_did(version, tmp_path):
    stored = Path(__file__).parents[1] / "data" / f"model-{version}"
    model, then = jsl.load(stored.with_suffix(".jsl")), np.load(stored.with_suffix(".npz"))
    assert model.class_names == ("ground", "cell")
    model.save(tmp_path / "again.jsl")
    for own in (model, jsl.load(tmp_path / "again.jsl")):
        change = np.abs(own.predict(then["image"]).probabilities[1] - then["probabilities"])
        assert (change < 0.02).mean() > 0.99
