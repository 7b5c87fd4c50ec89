"""From images to numbers in a real window, as a user who writes no Python gets there.

A journey takes public data from ../shared where that is present, and else images that it generates.
"""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pycocotools import mask as coco_mask
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog
from scipy import ndimage
from skimage.draw import disk
from skimage.segmentation import clear_border

import jsl_napari as jsl
from jsl_napari.backend.core.labels import overlaps
from jsl_napari.ui.canvas.overlays import OBJECTS, SELECTED, STROKES
from jsl_napari.ui.canvas.tools import Tool
from jsl_napari.ui.docks.channels_dialog import PixelSizeEditor

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("JSL_SHARED", ROOT.parent / "shared")) / "data"
LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


class Measurer:
    """What a `user` does in the dialogs, and in the Measure dock."""

    def __init__(self, user, monkeypatch, folder):
        self.user, self.results, self.folder = user, user.dock.results, folder
        self._monkeypatch = monkeypatch

    @property
    def dock(self):
        return self.results.dock

    def filling(self, fill):
        """Have `fill` answer the next dialogs."""
        self._monkeypatch.setattr(QDialog, "exec", lambda dialog: fill(dialog) or True)

    def add(self, files, classes):
        """Add images, and name the classes."""
        user, panel = self.user, self.user.dock.classes
        self._monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (files, ""))
        user.click(user.dock.images.add)
        user.wait()
        for row, name in enumerate(classes):
            if row == panel.list.count():
                user.click(panel.add)
                panel.list.closePersistentEditor(panel.list.item(row))
            panel.list.item(row).setText(name)

    def paint(self, strokes, classes):
        """Paint a map of strokes with the finest brush, as one stroke a class."""
        self.user.layer(STROKES).brush_size = 1
        for id_, name in enumerate(classes, 1):
            self.user.paint(name, *np.argwhere(strokes == id_))

    def write(self, *kinds):
        def tick(dialog):
            dialog.place.setText(str(self.folder))
            for kind in kinds:
                dialog.boxes[kind].setChecked(True)

        self.filling(tick)
        self.user.click(self.results.label_all)
        self.user.wait()

    def turn_to(self, title):
        bar = self.dock.bar
        place = [*map(bar.tabText, range(bar.count()))].index(title)
        self.user.qtbot.mouseClick(bar, LEFT, pos=bar.tabRect(place).center())
        self.user.wait()

    def drag_from(self, value):
        """Drag over the histogram, from a value to past its upper end."""
        chart, plain = self.dock.objects.histogram, Qt.KeyboardModifier.NoModifier
        for kind, x, button, held in (
            (QEvent.Type.MouseButtonPress, chart.x_of(value), LEFT, LEFT),
            (QEvent.Type.MouseMove, chart.width() - 2, NONE, LEFT),
            (QEvent.Type.MouseButtonRelease, chart.width() - 2, LEFT, NONE),
        ):
            spot = QPointF(x, 20)
            QApplication.sendEvent(chart, QMouseEvent(kind, spot, spot, button, held, plain))

    def sort(self, column):
        view = self.dock.objects.table
        view.scrollTo(view.model().index(0, view.names.index(column)))
        header = view.horizontalHeader()
        spot = QPoint(header.sectionViewportPosition(view.names.index(column)) + 12, 8)
        self.user.qtbot.mouseClick(header.viewport(), LEFT, pos=spot)

    def click_row(self, view, row):
        spot = view.visualRect(view.model().index(row, 0)).center()
        self.user.qtbot.mouseClick(view.viewport(), LEFT, pos=QPoint(max(spot.x(), 9), spot.y()))
        self.user.wait()

    def copied(self):
        self.user.click(self.dock.copy)
        self.user.wait()
        return columns_of(QApplication.clipboard().text(), "excel-tab")

    def written(self, name):
        return columns_of((self.folder / name).read_text("utf-8-sig"), "excel")


def columns_of(text, dialect):
    header, *rows = csv.reader(text.splitlines(), dialect)
    texts = "image", "class", "unit"
    return {
        name: [*cells] if name in texts else np.array([float(cell or "nan") for cell in cells])
        for name, cells in zip(header, zip(*rows, strict=True), strict=True)
    }


@pytest.fixture
def measurer(user, monkeypatch, tmp_path):
    return Measurer(user, monkeypatch, tmp_path / "results")


@pytest.fixture
def nuclei(cells, strokes, write_png):
    """Files of nuclei and debris; the strokes on the first ones; and the true nuclei of each."""
    if (task := DATA / "strokes" / "nuclei").is_dir():
        files = sorted(task.glob("train/images/*"))
        files = [file for file in files if max(jsl.read_image(file).shape) <= 256][:6]
        painted = [jsl.read_image(file.parents[1] / "scribbles" / file.name) for file in files[:2]]
        return files, painted, [jsl.read_image(f.parents[1] / "instances" / f.name) for f in files]
    files, painted, truths = [], [], []
    for seed in range(3):
        image, labels, objects = (own[14:] for own in cells(seed, (110, 128)))
        for speck in ((20, 44), (51, 86)):
            image[disk(speck, 3.3)] = 140
        files.append(write_png(f"in/{seed}.png", image))
        painted.append(strokes(np.roll(labels, 14, 0))[14:])
        truths.append(objects)
    return files, [np.pad(painted[0], ((0, 14), (0, 0)))], truths


def test_count_nuclei_without_debris_or_the_border(user, measurer, nuclei, write_png):
    (files, painted, truths), classes = nuclei, ["background", "nucleus"]
    photograph = jsl.read_image(ROOT / "sample_data" / "outdoor.jpg")[::3, ::3, 1]
    measurer.add([*files, write_png("in/view.png", photograph)], classes)
    for file, strokes in zip(files, painted, strict=False):
        user.choose_image(file.stem)
        measurer.paint(strokes, classes)
    user.choose_image(files[0].stem)

    def half_a_micron(dialog):
        dialog.findChild(PixelSizeEditor).text.setText("0.5 µm")
        dialog.findChild(PixelSizeEditor).for_all.setChecked(True)

    measurer.filling(half_a_micron)
    user.pick(user.dock.images.more.menu(), "Channels and pixel size")
    user.click(user.dock.training.train)
    user.wait()
    every = user.session.result.instances
    assert measurer.results.numbers.text(2) == str(len(np.unique(every)) - 1)

    user.press("Shift+M")
    tab = measurer.dock.objects
    assert tab.measure.currentText() == "area (µm²)"
    measurer.drag_from(max(15, measurer.copied()["area"].min() + 2))
    user.click(tab.keep)
    measurer.filling(lambda dialog: dialog.border.setCurrentText("Leave them out"))
    user.click(measurer.dock.rules)
    user.wait()
    (rule,) = user.session.project.state.rules.ranges
    assert (rule.column, rule.high) == ("area", None)
    large = np.bincount(every.ravel()) / 4 >= rule.low
    shown = user.layer(OBJECTS).data
    assert_array_equal(shown, clear_border(every) * large[every])
    assert 0 < len(np.unique(shown)) < len(np.unique(every * large[every])) <= len(large) - 1
    assert user.layer(OBJECTS).features["index"].tolist() == np.unique(shown)[1:].tolist()
    assert measurer.results.numbers.text(2) == str(len(tab.table.rows))

    measurer.sort("area")
    measurer.sort("area")
    measurer.click_row(tab.table, 0)
    table = measurer.copied()
    assert_array_equal(
        table["area"], np.sort(np.bincount(shown.ravel())[np.unique(shown)[1:]])[::-1] / 4
    )
    assert np.count_nonzero(user.layer(SELECTED).data) == 4 * table["area"][0]
    user.click_image(ndimage.center_of_mass(shown == table["id"][-1]))
    assert tab.table.currentIndex().row() == len(table["id"]) - 1

    measurer.write("summary")
    gallery = measurer.dock.gallery
    doubts = [own.thumbnail.doubt for own in gallery.images]
    assert gallery.isVisible()
    assert len(doubts) == len(files) + 1
    assert doubts == sorted(doubts, reverse=True)
    remarks = {own.entry.name: gallery.remark(own) for own in gallery.images}
    assert (remarks["view"], remarks[files[0].stem]) == ("unfamiliar", "")
    rows = measurer.written("summary_by_image.csv")
    assert rows["image"] == [*(file.name for file in files), "view.png"]
    assert {*rows["unit"]} == {"µm"}
    assert rows["count_2_nucleus"][0] == len(table["id"])
    sizes = [np.bincount(clear_border(truth).ravel())[1:] / 4 for truth in truths]
    true = np.array([(own >= rule.low).sum() for own in sizes])
    assert np.abs(rows["count_2_nucleus"][:-1] - true).sum() <= 0.15 * true.sum()

    measurer.click_row(gallery.list, 1)
    assert user.session.entry is gallery.images[1].entry
    assert user.controller.tools.current is Tool.BRUSH
    measurer.turn_to("Summary")
    user.choose(measurer.dock.classes, "nucleus")
    assert_array_equal(measurer.copied()["count"], rows["count_2_nucleus"])
    assert measurer.dock.parent().minimumWidth() < 640  # Or wider layer controls widen the window.
    user.press("Ctrl+Z")
    assert f"{len(doubts)} out of date" in measurer.dock.footer.text()
    user.press("I")
    assert not measurer.dock.isVisible()


def test_the_ratio_of_nucleus_to_cytoplasm(user, measurer, nucleated, write_cells, tmp_path):
    scenes, classes = [nucleated(seed) for seed in range(2)], ["background", "cytoplasm", "nucleus"]
    files = [write_cells(tmp_path / f"in/{i}.tif", own[0]) for i, own in enumerate(scenes)]
    measurer.add(files, classes)
    strokes = np.zeros_like(scenes[0][1])
    strokes[21::42] = scenes[0][1][21::42]
    strokes[42] = 1
    measurer.paint(strokes, classes)
    user.train()
    user.wait()
    user.choose_image("1")
    user.click(measurer.results.measure)
    user.wait()
    user.choose(measurer.dock.classes, "cytoplasm")
    user.choose(measurer.dock.objects.measure, "ratio_3_nucleus")
    assert measurer.dock.objects.table.names[:4] == ["id", "class", "area", "ratio_3_nucleus"]
    table, (_, labels, ids) = measurer.copied(), scenes[1]
    cells = ids[table["y"].astype(int) * 2, table["x"].astype(int) * 2]
    assert sorted(cells) == [*range(1, 7)]
    inner, outer = (np.bincount(ids[labels == k])[cells] for k in (3, 2))
    assert_allclose(table["ratio_3_nucleus"], inner / outer, rtol=0.15)

    user.choose(measurer.dock.objects.measure, "mean_2_GFP")
    user.qtbot.keyClicks(measurer.dock.objects.low, "75\r")
    user.wait()
    green = measurer.copied()
    assert_array_equal(green["id"], table["id"][cells % 2 > 0])
    user.click_image(np.argwhere(ndimage.binary_erosion(labels == 3, iterations=3))[0])
    assert measurer.dock.classes.currentText() == "nucleus"
    measurer.write("table")
    written = measurer.written("table/1.csv")
    for column in ("id", "ratio_3_nucleus", "mean_2_GFP"):
        assert_array_equal(written[column][written["class_id"] == 2], green[column])


@pytest.fixture
def photographs(scene, write_png):
    """Files; their classes; and ten objects, each as its file's place, its class and its mask."""
    if not (task := DATA / "voc" / "train").is_dir():
        scenes = [scene(seed, (40, 48)) for seed in range(10)]
        pairs = [[np.hstack(own) for own in zip(*scenes[i::2], strict=True)] for i in range(2)]
        files = [write_png(f"in/{i}.png", pairs[i % 2][0]) for i in range(3)]
        balls = [ndimage.label(labels == 300)[0] for _, labels in pairs]
        wanted = [
            (i, ("ball", "apple")[k % 2], balls[i] == k + 1) for i in (0, 1) for k in range(5)
        ]
        return files, wanted
    names, files, wanted = (DATA / "voc" / "classes.txt").read_text().splitlines(), [], []
    for file in sorted(task.glob("images/*")):
        ids, labels = (
            jsl.read_image(task / f / f"{file.stem}.png") for f in ("instances", "labels")
        )
        masks = [ids == i for i in np.flatnonzero(np.bincount(ids.ravel()) > 1500) if i]
        masks.sort(key=np.count_nonzero, reverse=True)  # A later outline lies over an earlier one.
        if len(masks) >= 3:
            wanted += [(len(files), names[labels[mask].max() - 1], mask) for mask in masks]
            files.append(file)
        if len(wanted) >= 10:
            return [*files, max(task.glob("images/*"))], wanted[:10]


def test_outline_ten_objects_and_export_only_those(user, measurer, photographs, monkeypatch):
    files, wanted = photographs
    measurer.add(files, [*dict.fromkeys(name for _, name, _ in wanted)])
    user.press("S")
    user.click(user.dock.outline.decline)
    outlines = []
    for place, name, mask in wanted:
        user.choose_image(files[place].stem)
        user.choose_class(name)
        ((rows, columns),) = ndimage.find_objects(mask.view(np.uint8))
        user.drag((rows.start - 1, columns.start - 1), (rows.stop - 1, columns.stop - 1))
        outline = user.controller.outlining.outline
        outlines.append(outline.region.full(mask.shape))
        user.press("Return")
    user.train()  # As Live would, whose model must have no say in what is exported.
    user.wait()
    file = measurer.folder / "objects.json"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(file), ""))
    user.pick(measurer.results.export.menu(), "Outlined objects")
    assert f"Saved 10 objects on {len(files) - 1} images" in user.status
    coco = json.loads(file.read_text())
    assert [own["file_name"] for own in coco["images"]] == [own.name for own in files[:-1]]
    names = {own["id"]: own["name"] for own in coco["categories"]}
    found = [(own["image_id"] - 1, names[own["category_id"]]) for own in coco["annotations"]]
    assert found == [own[:2] for own in wanted]
    fits = []
    for i, (own, (place, _, true)) in enumerate(zip(coco["annotations"], wanted, strict=True)):
        later = [outlines[k] for k in range(i + 1, 10) if wanted[k][0] == place]
        mask = coco_mask.decode(own["segmentation"]).view(bool)
        assert not (mask & ~outlines[i]).any()
        assert mask.sum() > 0.9 * (outlines[i] & ~np.any(later, 0)).sum()
        fits.append((mask & true).sum() / (mask | true).sum())
    assert np.mean(fits) > 0.3  # Without SAM, and without a second click.


@pytest.fixture
def embryo(tmp_path):
    """A Z stack's file, strokes on some of its planes, and its true nuclei."""
    if (task := DATA / "volumes" / "embryo" / "train").is_dir():
        file = min(task.glob("images/*"))
        return file, *(
            tifffile.imread(task / own / file.name) for own in ("scribbles", "instances")
        )
    z, y, x = np.ogrid[:16, :48, :48]
    radius = 6 + y // 24 + 2 * (x // 24)
    solid = (2 * (z - 7.5)) ** 2 + (y % 24 - 12) ** 2 + (x % 24 - 12) ** 2 < radius**2
    image = 30 + 120 * solid + np.random.default_rng(0).normal(0, 5, solid.shape)
    about = {"axes": "ZYX", "spacing": 1.0, "unit": "um"}
    file, strokes = tmp_path / "stack.tif", np.zeros(solid.shape, int)
    tifffile.imwrite(file, image.astype(np.uint8), imagej=True, resolution=(2, 2), metadata=about)
    strokes[2:9:3, 12::24] = 1 + solid[2:9:3, 12::24]
    return file, strokes, ndimage.label(solid)[0]


def test_the_volumes_of_nuclei_in_a_stack(user, measurer, embryo):
    (file, strokes, truth), classes = embryo, ["background", "nucleus"]
    measurer.add([file], classes)
    measurer.paint(strokes, classes)
    user.click(user.dock.training.train)
    user.wait()
    user.press("Shift+M")
    tab = measurer.dock.objects
    assert tab.measure.currentText() == "volume (µm³)"
    measurer.sort("z")
    measurer.click_row(tab.table, 0)
    table, shown = measurer.copied(), user.layer(OBJECTS).data
    assert table["id"][0] in shown[user.session.plane.z]
    measurer.write("table", "summary")
    written, order = measurer.written("table.csv"), np.argsort(table["id"])
    assert_array_equal(written["volume"], table["volume"][order])
    assert measurer.written("summary.csv")["count"].tolist() == [0, len(order)]
    voxel = np.prod([*jsl.open_image(file).scale.sizes.values()])
    (found, true), shared = overlaps(shown, truth)
    volumes, true_volumes = (
        dict(zip(table["id"], table["volume"], strict=True)),
        np.bincount(truth.ravel()),
    )
    same = shared > true_volumes[true] / 2
    ratios = [
        volumes[i] / voxel / true_volumes[k] for i, k in zip(found[same], true[same], strict=True)
    ]
    assert same.sum() >= 0.85 * max(len(order), len(np.unique(truth)) - 1)
    assert np.median(ratios) == pytest.approx(1, abs=0.25)
