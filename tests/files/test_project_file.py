"""Stored projects: one of each format, and damaged copies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_rules import ObjectRules, Range
from jsl_napari.files.project_file import VERSION
from jsl_napari.files.scale import Scale
from jsl_napari.project.document.project import Outputs
from jsl_napari.project.storage.autosave import Autosave
from jsl_napari.project.storage.folder import Contents, Folder
from jsl_napari.project.storage.image_references import is_same
from jsl_napari.project.storage.last_view import read_last_view
from jsl_napari.project.storage.reading import read_project
from jsl_napari.project.storage.stored_project import StoredProject


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "data" / "project", tmp_path / "project")


def test_a_project_of_format_1_opens_with_every_mark(stored, scene):
    project, (image, truth) = read_project(stored).project, scene(0)
    assert [(c.id, c.name) for c in project.classes] == [(1, "sky"), (2, "grass"), (3, "ball")]
    assert [entry.missing for entry in project.entries] == [False, False]
    first, second = project.entries
    assert_array_equal(first.stack.plane(), image)
    assert_array_equal(second.stack.plane((1,)), scene(2)[0])
    assert list(project.marks_on(second)) == [(1,)]

    marks, expected = project.marks_on(first)[()], np.where(truth == 300, 3, -1)
    expected[2:5, 5:60], expected[43:46, 5:60], expected[10, 2] = 1, 2, 1
    assert_array_equal(marks.flattened(project.classes.id_table()), expected)
    assert [edit.class_id for edit in marks.edits] == [3, None]
    assert project.has_learned(project.training_request())
    assert (StoredProject(stored).model.predict(image).labels == truth.clip(0, 3)).mean() > 0.8


def test_a_project_of_format_1_is_whole_after_it_is_saved_in_the_present_format(stored):
    before = read_project(stored)
    autosave = Autosave.open(stored)
    autosave.project.set_pixel_size((0.5,))
    assert autosave.close().result()
    after = read_project(stored)
    assert json.loads((stored / "project.json").read_text())["version"] == VERSION
    assert after.parts.keys() == before.parts.keys()
    assert after.record.classes == before.record.classes
    assert not after.problems
    assert after.project.settings.planes
    assert [entry.stack.spacing for entry in after.project.entries] == [(0.5, 0.5)] * 2
    assert not any(entry.missing for entry in after.project.entries)


def test_a_project_of_format_2_opens_with_its_sizes_and_outputs():
    folder = Path(__file__).parents[1].resolve() / "data" / "project-2"
    project = read_project(folder).project
    first, second = project.entries
    assert (project.unread, first.missing, second.missing) == ([], False, False)
    assert first.stack.scale == Scale({"Y": 0.25, "X": 0.25}, "µm")
    assert second.stack.scale == Scale({"Z": 2, "Y": 0.5, "X": 0.5}, "µm")
    assert project.outputs == Outputs(("labels", "table"), folder / "results")
    assert project.marks_on(second)[0,].strokes[:, :].sum() == 2 * 20
    assert len(second.fingerprints) == 2
    assert is_same(second, second.stack)


@pytest.mark.parametrize("saved", [False, True])
def test_a_project_of_format_3_opens_with_its_objects_whole(saved, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data" / "project-3", tmp_path / "p")
    if saved:
        autosave = Autosave.open(folder)
        autosave.project.learn_in_pauses(False)
        assert autosave.close().result()
    assert json.loads((folder / "project.json").read_text())["version"] == (VERSION if saved else 3)
    project = read_project(folder).project
    assert (project.state.rules, project.proofreading) == (ObjectRules(), False)
    (volume,) = project.pictures_of(project.entries[0])
    assert (project.unread, volume.shape, volume.aspect) == ([], (4, 8, 10), 2.5)
    marks = project.state.marks_of(volume)
    assert marks.clicks == (((3, 7, 9), 2),)
    assert np.argwhere(marks.strokes[:, :, :] == 1).tolist() == [[z, 0, 0] for z in range(4)]
    assert [(edit.class_id, edit.region.box) for edit in marks.edits] == [
        (2, np.s_[0:3, 2:5, 2:6]),
        (None, np.s_[2:4, 5:8, 0:3]),
        (1, np.s_[2:3, 0:2, 7:10]),
    ]


def test_a_project_of_format_4_opens_with_its_scenes_rules_model_and_view(cells):
    folder, (image, truth, _) = Path(__file__).parents[1] / "data/project-4", cells(1, (64, 96))
    project = read_project(folder).project
    first, second = project.entries
    assert (project.unread, first.missing, second.name) == ([], False, "wells_A2")
    assert_array_equal(second.stack.plane(), image)
    assert [(c.name, c.role) for c in project.classes] == [
        ("ground", "background"),
        ("cell", "object"),
    ]
    ranges = [Range("circularity", 0.3, class_id=2)]
    assert project.state.rules == ObjectRules(min_size=5, holes="fill", ranges=ranges)
    marks = project.marks_on(second)[()]
    assert [edit.class_id for edit in marks.edits] == [1]
    assert_array_equal(marks.strokes[:, :][::10][3:], truth[::10][3:])
    assert project.proofreading
    assert (project.model.predict(image).labels == truth).mean() > 0.95
    view = read_last_view(folder)
    assert (view.plane_in(project).entry, view.stop, view.overlay) == (second, (40, 72), "Objects")


def test_a_newer_format_and_a_path_out_of_the_folder_are_refused(stored):
    document = json.loads((stored / "project.json").read_text())
    for change, words in (
        ({"version": VERSION + 1}, "newer version"),
        ({"model": "../m.jsl"}, "damaged"),
    ):
        (stored / "project.json").write_text(json.dumps(document | change))
        with pytest.raises(JslError, match=f"project.json: .*{words}"):
            read_project(stored)


def test_a_damaged_project_is_refused_by_name_or_can_be_worked_on(stored, mutants, tmp_path):
    document = json.loads((stored / "project.json").read_text()) | {"model": None}
    (stored / "project.json").write_text(json.dumps(document))
    opened = refused = 0
    for path in [stored / "project.json", *stored.glob("marks/*"), *stored.glob("images/*")]:
        content = path.read_bytes()
        for mutant in mutants(content, 300 if path.name == "project.json" else 80):
            path.write_bytes(mutant)
            try:
                project = read_project(stored).project
            except JslError as error:
                refused += 1
                named = str(error).startswith(str(stored))
            else:
                opened, named = opened + 1, True
                for marks in project.state.marks.values():
                    marks.flattened(project.classes.id_table())[:64, :64]
                if opened % 10 == 0:
                    folder = Folder(tmp_path / "copy")
                    folder.write(Contents.of(project))
                    folder.delete()
            assert named, mutant
        path.write_bytes(content)
    assert min(opened, refused) > 50
