import errno
from pathlib import Path

import pytest

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_outputs, replacing
from jsl_napari.files.folders import by_stem, list_images, output_names


def test_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"earlier")

    def write_half():
        with replacing(path) as stream:
            stream.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(JslError, match="No space left"):
        write_half()
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_input_is_protected_under_any_name(tmp_path):
    (tmp_path / "a").write_bytes(b"input")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with pytest.raises(JslError, match="replace an input"):
        check_outputs([tmp_path / "b"], [tmp_path / "a"])


def test_output_below_a_file_is_refused(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(JslError, match="not a folder"):
        check_outputs([tmp_path / "a" / "b" / "c.png"], [])


def test_only_clashing_stems_keep_their_path():
    paths = ["d/a/x.png", "d/b/X.png", "d/a/y.v1.png", "d/a/z.png", "d/a/z.jpg"]
    names = output_names([Path(path) for path in paths])
    assert [name.as_posix() for name in names] == ["a/x", "b/X", "y.v1", "z.png", "z.jpg"]


def test_folders_hold_more_than_images(tmp_path):
    for name in ("b.JPG", "a.ome.tif", "._a.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["a.ome.tif", "b.JPG"]
    assert list(by_stem(tmp_path)) == ["a", "b"]
    (tmp_path / "b.png").touch()
    with pytest.raises(JslError, match="share a stem"):
        by_stem(tmp_path)
