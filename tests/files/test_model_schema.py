import json
import zipfile
from dataclasses import fields, make_dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import jsl_napari as jsl
from jsl_napari.backend.core.labels import Classes
from jsl_napari.files import model_file as models
from jsl_napari.files.model_schema import CONSTANTS, RECORDS, VERSION

DATA = Path(__file__).parents[1] / "data"

KEYS_OF_FORMAT_6 = """
    brf channels classes features joint memory novelty report rules settings trained_by
    ids names roles
    border holes max_size min_size ranges
    class_id column high in_pixels low
    among indices names
    appearance cascade cuts effort features layout local_rounds networks patches planes proposals rounds schedule seed segments
    dense_patterns dinov2 preprocessor textons
    channels padded profiles scaling seamed smoothing tolerances white
    area aspect spacing volumetric
    dimmest gain misfit shading
    clipped density exposures grain grain_variance mixed
    fragments prior rounds
    axes masks
    ensemble fine first_column gate message patches reads
    members
    bias hidden output shift
    alpha beta mask target template theta
    alpha beta heights
    held_out networks planes step
    indices mean spread
    layers
    bias level weights
    detect reject
    bag mixing scorer search spreading weights
    block boundary grain ranker scene size sorters sources things
    classes grain weights
    areas beliefs necks
    axes classifier regressor
    gain mean phases waves weights
    alpha beta cooccurrence
    belief_weight temperature tiling_weight
    factors means regions rest
    centres channels factors limit
    auc checked confusion earlier log_z loss new share strokes
"""  # noqa: E501


def document_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def test_stored_keys_change_only_with_the_format():
    pinned = sorted(sorted(line.split()) for line in KEYS_OF_FORMAT_6.strip().splitlines())
    assert (VERSION, sorted(map(sorted, RECORDS.values()))) == (6, pinned)


@pytest.mark.parametrize("kind", RECORDS, ids=lambda kind: kind.__name__)
def test_every_field_is_stored_once(kind):
    assert sorted(RECORDS[kind].values()) == sorted(field.name for field in fields(kind))


def test_renamed_class_and_fields_give_the_same_file(
    small_model, model_file, tmp_path, monkeypatch
):
    renamed = make_dataclass("Legend", ["ids", "titles", "roles"])
    monkeypatch.delitem(RECORDS, Classes)
    monkeypatch.setitem(RECORDS, renamed, {"ids": "ids", "names": "titles", "roles": "roles"})
    classes = renamed(small_model.class_ids, small_model.class_names, ("",) * 3)
    models.write_model(replace(small_model.parameters, classes=classes), tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == model_file.read_bytes()


@pytest.mark.parametrize(
    ("name", "value"),
    [("stride", 4), ("scales", [1, 2]), ("region_features", CONSTANTS["region_features"][::-1])],
)
def test_weights_for_other_features_are_refused(model_file, monkeypatch, name, value):
    monkeypatch.setitem(CONSTANTS, name, value)
    for path in (model_file, DATA / "model-1.jsl"):
        with pytest.raises(jsl.JslError, match=f"was trained with {name} = "):
            jsl.load(path)


def test_file_states_its_constants_and_the_version_that_trained_it(model_file):
    document = document_of(model_file)
    assert document["constants"]["stride"] == 8
    assert document["model"]["trained_by"] == version("jsl-napari")


@pytest.mark.parametrize(("name", "trained_by"), [("model-1", "0.1.0"), ("model-2", "0.2.0")])
def test_converted_model_keeps_its_version_when_saved(name, trained_by, tmp_path):
    jsl.load(DATA / f"{name}.jsl").save(tmp_path / "m")
    assert document_of(tmp_path / "m")["version"] == VERSION
    model = jsl.load(tmp_path / "m").parameters
    assert (model.trained_by, model.layout) == (trained_by, "micrograph")


def test_converted_report_keeps_its_figures_and_claims_no_check():
    report = jsl.load(DATA / "model-2.jsl").report
    assert report.loss == tuple(document_of(DATA / "model-2.jsl")["model"]["report"]["loss"])
    assert np.sum(report.confusion) == pytest.approx(1)
    assert report.checked == (False, False)


@pytest.mark.parametrize("name", models.BUNDLED)
def test_bundled_models_open(name):
    assert jsl.load(name).parameters.layout == "scene"
