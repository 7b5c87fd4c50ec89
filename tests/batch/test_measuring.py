"""Tables, summaries, ranges and the record of the method, from the API and the command line."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import jsl_napari as jsl
from jsl_napari.cli import main

NAMES = {1: "ground", 2: "cytoplasm", 3: "nucleus"}
ROLES = {"ground": "background", "cytoplasm": "object", "nucleus": "object"}


@pytest.fixture(scope="module")
def model(nucleated, write_cells, tmp_path_factory, quick):
    """It sees DNA and actin, in another order than the files have them, and no GFP."""
    image, labels, ids = nucleated(0)
    file = write_cells(tmp_path_factory.mktemp("cells") / "a.ome.tif", image)
    options = {"classes": NAMES, "roles": ROLES, "channels": ["DNA", "actin"], **quick}
    return jsl.train([file], [labels], instances=[ids * 2 - (labels == 3)], **options)


def run(line):
    with pytest.raises(SystemExit) as end:
        main(line.split())
    return end.value.code


def rows_of(path):
    return [*csv.DictReader(Path(path).read_text("utf-8-sig").splitlines())]


def true_ids(table, ids):
    """The true cell of each row, from the middle of its box."""
    return ids[(table["top"] + table["bottom"]) // 2, (table["left"] + table["right"]) // 2]


@pytest.mark.parametrize("tile", [None, 64])
def test_each_cell_has_its_nucleus_and_every_channel(model, nucleated, write_cells, tile):
    image, labels, ids = nucleated(1, (84, 168))
    result = model.predict(write_cells("a.ome.tif", image), tile=tile)
    table = model.measure(result)
    cells, nuclei, truth = (
        table["class"] == "cytoplasm",
        table["class_id"] == 3,
        true_ids(table, ids),
    )
    assert sorted(truth[cells]) == sorted(truth[nuclei]) == [*range(1, 9)]
    cell_of = dict(zip(truth[cells], table["id"][cells], strict=True))
    assert table["parent"][nuclei].tolist() == [cell_of[own] for own in truth[nuclei]]
    assert_array_equal(table["children"], cells)
    inner, outer = (np.bincount(ids[labels == k])[truth[cells]] for k in (3, 2))
    assert_allclose(table["area_3_nucleus"][cells], inner / 4, rtol=0.1)
    assert_allclose(table["ratio_3_nucleus"][cells], inner / outer, rtol=0.12)
    for column, channel in (("mean_0_DNA", 1), ("mean_1_actin", 0), ("mean_2_GFP", 2)):
        means = ndimage.mean(image[..., channel], result.instances, table["id"])
        assert_allclose(table[column], means)
    (file,) = model.export(result, "out", ["table"])
    assert [*rows_of(file)[0]] == [*table]
    assert [*table][-1] == "unfamiliar"


@pytest.mark.parametrize("tile", [None, 64])
def test_a_range_on_a_channel_that_the_model_does_not_see(model, nucleated, write_cells, tile):
    image, _, ids = nucleated(1, (84, 168))
    file = write_cells("a.ome.tif", image)
    model.save("all.jsl")
    ranges = "--range cytoplasm:mean_2_GFP=75.. --range nucleus:parent=1.."
    assert run(f"rules all.jsl -o green.jsl {ranges}") == 0
    green = jsl.load("green.jsl")
    assert green.rules.ranges == (
        jsl.Range("mean_2_GFP", 75, None, 2),
        jsl.Range("parent", 1, None, 3),
    )
    result = green.predict(file, tile=tile)
    inside = ndimage.binary_erosion(ids, iterations=2)
    assert_array_equal((result.instances > 0)[inside], (ids % 2 > 0)[inside])
    assert green.summarise(result)["count"].tolist() == [0, 4, 4]
    assert run(f"predict green.jsl a.ome.tif -o out --instances{' --tile 64' * bool(tile)}") == 0
    assert_array_equal(jsl.read_image("out/instances/a.ome.png"), result.instances)
    assert run("rules green.jsl -o green.jsl --range cytoplasm:mean_2_GFP=..") == 0
    assert len(jsl.load("green.jsl").rules.ranges) == 1


def test_bad_ranges_name_their_cause(model, nucleated, write_cells, capsys):
    model.save("a.jsl")
    write_cells("a.ome.tif", nucleated(1, (42, 42))[0])
    for text, cause in {
        "area": "is no range",
        "area=1,5..2": "is no range",
        "aera=1..2": "no numeric column",
        "area=2..1": "the lower first",
        "mito:area=1..": "no class mito",
        "mean_2_RFP=1..": "have no mean_2_RFP",
    }.items():
        assert run(f"predict a.jsl a.ome.tif -o out --table --range {text}") == 1
        assert cause in capsys.readouterr().err
    assert not Path("out/table.csv").exists()


def test_the_summary_has_zeros_and_is_never_stale(model, nucleated, write_cells):
    image, labels, _ = nucleated(2)
    empty = np.random.default_rng(0).normal(25, 4, image.shape).astype(np.uint8)
    for name, pixels in (("a", image), ("=b", empty), ("c", image[:, :42])):
        write_cells(f"in/{name}.tif", pixels)
    model.save("cells.jsl")

    def counts():
        long = [(row["image"], int(row["count"])) for row in rows_of("out/summary.csv")]
        wide = rows_of("out/summary_by_image.csv")
        columns = [f"count_{id_}_{name}" for id_, name in NAMES.items()]
        assert long == [(row["image"], int(row[column])) for row in wide for column in columns]
        return dict(long)

    assert run("predict cells.jsl in/a.tif in/=b.tif -o out --summary") == 0
    rows = rows_of("out/summary.csv")
    assert [row["class"] for row in rows] == [*NAMES.values()] * 2
    areas = np.bincount(labels.ravel())[1:] / 4
    assert_allclose([float(row["area"]) for row in rows[:3]], areas, rtol=0.06)
    assert sum(float(row["fraction"]) for row in rows[:3]) == pytest.approx(1)
    assert {row["unit"] for row in rows} == {"µm"}
    zeros = [[row[key] for key in ("count", "area", "fraction", "mean_area")] for row in rows[4:]]
    assert zeros == [["0", "0", "0", ""]] * 2
    assert counts() == {"a.tif": 6, "'=b.tif": 0}
    assert run("predict cells.jsl in -o out") == 0
    assert counts() == {"a.tif": 6, "'=b.tif": 0, "c.tif": 2}
    (method,) = json.loads(Path("out/method.json").read_text("utf-8"))
    assert (method["model"]["name"], method["settings"]["rounds"]) == ("cells.jsl", 3)
    assert method["version"] == method["model"]["trained_by"]
    assert [own["pixel_size"] for own in method["images"]] == [{"y": 0.5, "x": 0.5}] * 3

    strict = model.with_rules(min_size=10_000)
    strict.export(strict.predict(Path("in/a.tif")), "out")
    assert counts() == {"a.tif": 0, "'=b.tif": 0, "c.tif": 2}
    methods = json.loads(Path("out/method.json").read_text("utf-8"))
    assert {m["rules"]["min_size"]: len(m["images"]) for m in methods} == {0: 2, 10_000: 1}
    assert len({own["model"]["digest"] for own in methods}) == 1
    Path("in/c.tif").write_bytes(b"damaged")
    assert run("predict cells.jsl in -o out") == 1
    assert counts() == {"a.tif": 6, "'=b.tif": 0}
    (method,) = json.loads(Path("out/method.json").read_text("utf-8"))
    assert [own["image"] for own in method["images"] if own.get("out_of_date")] == ["c.tif"]


def test_a_nucleus_has_its_cell_in_a_volume_in_blocks(quick):
    z, y, x = np.ogrid[:16, :32, :96]
    gap = np.sqrt((2 * (z - 7.5)) ** 2 + (y - 16) ** 2 + ((x + 4) % 34 - 17) ** 2)
    labels = (1 + (gap < 12) + (gap < 6)).astype(np.uint8)
    image = np.array([0, 20, 100, 220])[labels] + np.random.default_rng(0).normal(0, 4, gap.shape)
    layout = {"axes": "ZYX", "spacing": (2, 1, 1)}
    model = jsl.train([image], [labels], classes=NAMES, roles=ROLES, **layout, **quick)
    model = model.with_rules(ranges=[jsl.Range("x", 20)])
    result = model.predict(image, tile=64, **layout)
    table, summary = model.measure(result), model.summarise(result)
    order = np.lexsort((table["x"].round(), table["class_id"]))
    assert table["class_id"][order].tolist() == [2, 2, 3, 3]
    assert_array_equal(table["parent"][order][2:], table["id"][order][:2])
    assert_allclose(table["volume_3_nucleus"], 2 * (labels == 3).sum() / 3, rtol=0.1)
    assert_allclose(summary["volume"], 2 * np.bincount(labels.ravel())[1:], rtol=0.1)
    assert_allclose(summary["object_volume"], summary["volume"] * [0, 2 / 3, 2 / 3], rtol=0.03)


@pytest.mark.parametrize("tile", [None, 64])
def test_a_cell_that_reaches_into_its_walls_is_one_row_and_one_outline(quick, tile):
    y, x = np.indices((72, 144))
    labels = np.where((y % 24 < 4) | (x % 24 < 4), 1, 2).astype(np.uint8)
    image = 80.0 * labels + np.random.default_rng(0).normal(0, 5, labels.shape)
    names, roles = {1: "membrane", 2: "cell"}, {"membrane": "wall", "cell": "object"}
    model = jsl.train([image], [labels], classes=names, roles=roles, **quick)
    result = model.predict(image, tile=tile)
    table = model.measure(result)
    assert table["class"].tolist() == ["cell"] * 18
    assert_allclose(table["area_2_cell"], 400, rtol=0.05)
    assert_array_equal(table["area"], table["area_1_membrane"] + table["area_2_cell"])
    assert table["area_1_membrane"].min() > 60
    assert_allclose(model.summarise(result)["area"], np.bincount(result.labels.ravel())[1:])
    (file,) = model.export(result, "out", ["coco"])
    outlined = [own for own in json.loads(file.read_text())["annotations"] if own["object_id"]]
    assert [(own["category_id"], own["area"]) for own in outlined] == [
        (2, a) for a in table["area"]
    ]
