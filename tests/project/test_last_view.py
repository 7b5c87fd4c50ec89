"""A project opens where it was left, and looking around is no change to it."""

from dataclasses import replace

import numpy as np
import pytest

from jsl_napari.project.storage.last_view import FILE, LastView

VIEW = LastView("series", 0, (2,), (0, 0), (8, 8), 0, "Labels", False, 1)


@pytest.fixture
def left(new_worker, tmp_path):
    worker = new_worker()
    worker.show(np.zeros((9, 9), np.uint8))
    worker.paint(np.s_[0:2, 0:2], 1)
    worker.show(np.zeros((3, 9, 9), np.uint8), "TYX", "series")
    worker.save_as(tmp_path / "p")
    return worker


def note(worker, view):
    worker.session.library.autosaves[worker.project].note_view(view)


def test_the_view_is_kept_beside_the_document(left, tmp_path):
    document = (tmp_path / "p/project.json").read_bytes()
    note(left, VIEW)
    left.reopen(tmp_path / "p")
    assert left.session.plane.title == "series (T 2)"
    assert (tmp_path / "p/project.json").read_bytes() == document


@pytest.mark.parametrize(
    "change", [{"image": "gone"}, {"namesakes": 1}, {"plane": (3,)}, {"plane": ()}, b"", b"[1]"]
)
def test_a_view_that_does_not_fit_is_passed_over(left, tmp_path, change):
    note(left, replace(VIEW, **change) if isinstance(change, dict) else VIEW)
    left.close()
    if isinstance(change, bytes):
        (tmp_path / "p" / FILE).write_bytes(change)
    left.reopen(tmp_path / "p")
    assert (left.session.plane.title, left.session.message) == ("image", "")
