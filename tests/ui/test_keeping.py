"""In the window: pixel sizes, the last outputs, lost parts, and work that cannot be saved."""

import errno
import os

from numpy.testing import assert_array_equal
from qtpy.QtWidgets import QDialog, QFileDialog

from jsl_napari.project.storage.reading import read_project
from jsl_napari.ui.canvas.overlays import STROKES


def save_as(user, folder):
    user.controller.opener.save_as(folder)
    user.wait()


def reopen(user, folder):
    user.pick(user.dock.project.menu.menu(), "New")
    user.controller.opener.open_project(folder)
    user.wait()


def test_sizes_and_ticks_are_back_after_reopening(
    user, scene, write_png, model_file, tmp_path, monkeypatch
):
    user.controller.opener.add_images([write_png(f"{i}.png", scene(i)[0]) for i in range(2)])
    user.controller.opener.load_model(model_file)
    save_as(user, tmp_path / "study" / "p")

    def give_size(dialog):
        field = dialog.pixel_size
        assert "states none" in field.meaning.text()
        field.text.setText("half")
        assert not dialog.buttons.ok.isEnabled()
        field.text.setText("500 nm")
        assert "0.5 µm across" in field.meaning.text()
        field.for_all.setChecked(True)
        return dialog.buttons.ok.isEnabled()

    def tick_table(dialog):
        dialog.boxes["table"].setChecked(True)
        dialog.place.setText(str(tmp_path / "out"))
        return True

    monkeypatch.setattr(QDialog, "exec", give_size)
    user.pick(user.dock.images.more.menu(), "pixel size")
    monkeypatch.setattr(QDialog, "exec", tick_table)
    user.click(user.dock.results.label_all)
    user.wait()
    reopen(user, tmp_path / "study" / "p")
    assert [entry.stack.spacing for entry in user.session.project.entries] == [(0.5, 0.5)] * 2
    shown = []
    monkeypatch.setattr(QDialog, "exec", lambda d: shown.append((d.kinds, d.folder)))
    user.click(user.dock.results.label_all)
    assert shown == [(["labels", "table"], tmp_path / "out")]

    monkeypatch.setattr(QDialog, "exec", lambda d: not d.pixel_size.text.clear())
    user.pick(user.dock.images.more.menu(), "pixel size")
    assert [entry.stack.spacing for entry in user.session.project.entries] == [None] * 2


def test_work_that_cannot_be_saved_is_offered_or_asked_about(user, scene, tmp_path, monkeypatch):
    full, replace, answers = [], os.replace, []

    def checked(source, target):
        if any(map(target.is_relative_to, full)):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr("pathlib.Path.replace", checked)
    monkeypatch.setattr("jsl_napari.ui.docks.project_panel.ask", lambda *_: answers.pop(0))
    user.viewer.add_image(scene(0)[0], rgb=True)
    user.wait()
    user.paint("Class 1", (5, 5))
    save_as(user, folder := tmp_path / "study" / "p")
    full.append(folder)
    user.paint("Class 2", (40, 40))
    user.pick(user.dock.project.menu.menu(), "New")
    assert user.dock.project.recovery.isVisible()
    user.click(user.dock.project.recovery.accept)
    user.wait()
    project = user.session.project
    assert project.state.painted == {1, 2}

    full.append(tmp_path / "unnamed")
    user.controller.editor.click((20, 20), 3)
    user.wait()
    answers.append("Cancel")
    user.pick(user.dock.project.menu.menu(), "New")
    assert user.session.project is project
    window = user.dock.window()
    user.viewer.window.remove_dock_widget(user.dock)
    answers.append("Cancel")
    assert not window.close()
    user.open_dock()
    answers.append("Save as…")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "stick"), ""))
    user.pick(user.dock.project.menu.menu(), "New")
    assert not answers
    assert user.session.project is not project
    assert read_project(tmp_path / "stick").project.state.painted == {1, 2, 3}


def test_a_loss_stays_in_view_until_the_user_does_without(user, scene, tmp_path, monkeypatch):
    user.viewer.add_image(scene(0)[0], rgb=True, name="cells")
    user.wait()
    user.paint("Class 1", (5, 5))
    save_as(user, folder := tmp_path / "study" / "p")
    (path := next(folder.glob("marks/*"))).write_bytes(b"")
    reopen(user, folder)
    user.paint("Class 2", (40, 40))
    panel = user.dock.project.loss
    assert panel.isVisible()
    assert "strokes on cells" in panel.text.text()
    monkeypatch.setattr("jsl_napari.ui.docks.project_panel.ask", lambda *_: "Do without")
    user.click(panel.do_without)
    user.wait()
    assert not panel.isVisible()
    assert not read_project(folder).problems
    assert path.exists()


def test_an_image_that_arrives_late_comes_into_view(user, scene, tmp_path):
    user.viewer.add_image(scene(0)[0], rgb=True)
    user.wait()
    user.paint("Class 1", (5, 5))
    save_as(user, folder := tmp_path / "study" / "p")
    (path := next(folder.glob("images/*"))).rename(tmp_path / "late")
    reopen(user, folder)
    assert user.session.entry.missing
    (tmp_path / "late").rename(path)
    user.qtbot.waitUntil(lambda: user.controller.images.current is not None, timeout=60_000)
    user.wait()
    assert_array_equal(user.controller.images.current.layer.data, scene(0)[0])
    assert user.layer(STROKES).data[5, 5] == 1
