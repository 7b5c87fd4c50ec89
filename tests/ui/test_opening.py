"""A file means the same however it reaches the window, and so does a layer's pixel size."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from npe2 import PluginManager
from numpy.testing import assert_array_equal
from PIL import Image
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent

from jsl_napari.files.images.opening import open_image
from jsl_napari.files.scale import Scale
from jsl_napari.ui.canvas.layer_images import channel_names, grouped
from jsl_napari.ui.canvas.overlays import LABELS, STROKES
from jsl_napari.ui.canvas.user_layers import reading_of

NOISE = np.random.default_rng(0).integers(0, 256, (3, 2, 48, 64), np.uint8)
RGB = np.moveaxis(NOISE[:, 0], 0, -1)


def imagej(path, pixels, axes, **more):
    metadata = {"axes": axes, "unit": "um", **more}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(4, 4), metadata=metadata)
    return path


def ome(path, pixels, axes, names):
    metadata = {"axes": axes, "Channel": {"Name": names}, "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(path, pixels, metadata=metadata, photometric="minisblack")
    return path


def turned(path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)


def zarr_image(path):
    import zarr

    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", data=NOISE[:, None])
    scale = [{"type": "scale", "scale": [1, 1, 2, 0.5, 0.5]}]
    axes = [{"name": name, "unit": "micrometer"} for name in "tczyx"]
    datasets = [{"path": "0", "coordinateTransformations": scale}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]


PALETTE = np.random.default_rng(1).integers(0, 2**16, (3, 256), np.uint16)
FILES = {  # How to write each, and whether napari's own layer can show it.
    "frames.tif": (lambda path: imagej(path, NOISE[:, 0], "TYX"), True),
    "hyper.tif": (lambda path: imagej(path, NOISE, "ZCYX", spacing=2), True),
    "named.ome.tif": (lambda path: ome(path, NOISE, "CZYX", ["DAPI", "GFP", "Cy5"]), True),
    "planar.tif": (
        lambda path: tifffile.imwrite(path, NOISE[:, 0], photometric="rgb", planarconfig=2),
        True,
    ),
    "rgba.png": (lambda path: Image.fromarray(RGB).convert("RGBA").save(path), True),
    "a.zarr": (zarr_image, True),
    "grey_alpha.png": (lambda path: Image.fromarray(RGB).convert("LA").save(path), False),
    "sideways.jpg": (lambda path: turned(path, 6), False),
    "upside_down.jpg": (lambda path: turned(path, 3), False),
    "palette.tif": (lambda path: tifffile.imwrite(path, NOISE[0, 0], colormap=PALETTE), False),
}


def meaning(stack):
    pixels = [np.asarray(stack.plane(index)).tobytes() for index in stack.indices()]
    return stack.shape, stack.plane_axes, stack.channel_names, stack.scale, pixels


@pytest.fixture
def viewer():
    PluginManager.instance().discover()
    return ViewerModel()


@pytest.mark.parametrize("name", FILES)
def test_a_layer_of_naparis_reader_means_what_its_file_does(viewer, tmp_path, name):
    write, shown = FILES[name]
    write(path := tmp_path / name)
    reading = reading_of(viewer.open(path))()
    assert meaning(reading.stack) == meaning(open_image(path))
    assert reading.misread != shown


def test_what_the_user_made_of_an_opened_layer_stays(viewer, tmp_path):
    path = ome(tmp_path / "a.ome.tif", NOISE, "CZYX", ["DAPI", "GFP", "Cy5"])
    for options in ({"channel_axis": 0}, {"plugin": "jsl-napari"}):
        layers = viewer.open(path, **options)
        again = viewer.open(path, **options)
        assert grouped([*layers, *again]) == [layers, again]
        assert meaning(reading_of(layers)().stack) == meaning(open_image(path))

    (layer,) = viewer.open(path)
    layer.data[0, 0] = 0
    stack = reading_of([layer])().stack
    assert not np.asarray(stack.plane([0]))[..., 0].any()
    assert meaning(stack)[:4] == meaning(open_image(path))[:4]
    (layer,) = viewer.open(path, axis_labels=("time", "z", "y", "x"))
    assert reading_of([layer])().stack.plane_axes == "TZ"

    turned(photo := tmp_path / "a.jpg", 6)
    layers = viewer.open([photo, photo])
    layers[0].data = layers[0].data // 2
    assert not reading_of(layers[:1])().misread
    Image.fromarray(NOISE[0, 0]).save(grey := tmp_path / "grey.png")
    assert len(grouped(viewer.open([grey, grey]))) == 2
    assert reading_of(viewer.open([grey] * 7, stack=True))().stack.planes == (7,)


@pytest.mark.parametrize(
    ("layers", "channels"),
    [
        (["DAPI", "GFP [1]"], ("DAPI", "GFP")),
        (["a.tif: DAPI", "a.tif: GFP"], ("DAPI", "GFP")),
        (["well3_CD3_max", "well3_CD4_max"], ("CD3", "CD4")),
        (["0 :: Image:0 :: DAPI", "0 :: Image:0 :: GFP"], ("DAPI", "GFP")),
        (["Alexa 488", "Alexa 568"], ("Alexa 488", "Alexa 568")),
        (["cells", "cells [1]"], ()),
        (["Image [2]", "Image [3]"], ()),
        (["liver layer 0", "liver layer 1"], ()),
        (["liver_ch01", "liver_ch02"], ()),
        (["renamed", "cells [1]", "cells [2]"], ()),
    ],
)
def test_only_a_name_that_tells_a_channel_is_one(layers, channels):
    assert channel_names([SimpleNamespace(name=name) for name in layers]) == channels


def test_files_and_pixel_sizes_in_the_window(user, tmp_path, scene, model_file, monkeypatch):
    viewer, session, image = user.viewer, user.session, scene(0)[0]
    frames = imagej(tmp_path / "frames.tif", np.moveaxis(image, 2, 0), "TYX")
    viewer.window.remove_dock_widget(user.dock)
    (layer,), own = viewer.open(frames), viewer.add_labels(np.ones((48, 64), np.uint8))
    user.open_dock()
    user.wait()
    assert meaning(session.entry.stack) == meaning(open_image(frames))
    assert layer.data_to_world((0, 5, 9))[1:] == own.data_to_world((5, 9))
    viewer.layers.clear()
    user.wait()

    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(frames))])
    plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    viewer.window._qt_viewer.dropEvent(
        QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, *plain)
    )
    user.wait()
    assert meaning(session.entry.stack) == meaning(open_image(frames))
    assert viewer.layers["frames"].scale.tolist() == [1, 0.25, 0.25]
    own = viewer.add_labels(np.ones((48, 64), np.uint8))
    user.choose_class("Class 1")
    user.paint("Class 1", (5, 5))
    assert own.scale.tolist() == user.layer(STROKES).scale.tolist() == [0.25, 0.25]
    viewer.layers.remove(own)
    warned = []
    monkeypatch.setattr("napari._vispy.canvas.show_warning", warned.append)
    viewer.open(frames)
    user.wait()
    assert not warned
    assert user.images == {"frames": "1 painted"}
    assert not session.message_is_problem
    viewer.open(imagej(frames, NOISE[:, 0], "TYX"))
    user.wait()
    assert "changed since it was painted" in user.status
    user.press("Ctrl+Z")
    viewer.layers.clear()

    turned(photo := tmp_path / "photo.jpg", 6)
    viewer.open(photo, scale=(3, 3), units="um")
    user.wait()
    assert session.entry.stack.spacing == (3, 3)
    assert viewer.layers["photo"].scale.tolist() == [3, 3]
    session.project.rescale(session.entry, None)
    user.wait()
    assert viewer.layers["photo"].scale.tolist() == [1, 1]
    assert list(user.images) == ["photo"]
    assert_array_equal(viewer.layers["photo"].data, np.asarray(open_image(photo).plane()))

    def areas():
        user.controller.exporter.label([session.entry], tmp_path / "out", ["table"])
        user.wait()
        assert user.images[session.entry.name] == "labelled"
        with (tmp_path / "out" / "table.csv").open(encoding="utf-8-sig") as table:
            rows = [row for row in csv.DictReader(table) if session.entry.name in row["image"]]
        return rows[0]["unit"], sum(float(row["area"]) for row in rows)

    user.controller.opener.load_model(model_file)
    for add in (list, lambda: viewer.add_image(image, channel_axis=2, name="cells")):
        add()
        user.wait()
        unit, area = areas()
        assert unit == "px"
        layer = user.controller.images.current.layers[-1]
        layer.scale = 500, 500
        user.wait()
        layer.units = "nm"
        user.wait()
        assert user.images[session.entry.name] == "new"
        assert areas() == ("nm", pytest.approx(area * 500**2))
        assert user.layer(LABELS).scale.tolist() == [500, 500]
    assert not any(session.entry.stack.channel_names)
    session.project.rescale(session.entry, Scale({"Y": 2, "X": 3}, "µm"))
    user.wait()
    assert [x.scale.tolist() for x in user.controller.images.current.layers] == [[2, 3]] * 3
    assert session.entry.stack.spacing == (2, 3)
