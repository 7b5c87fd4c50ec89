"""Installing and running: read-only installs, network shares, Intel Macs, and the download."""

import hashlib
import os
import sys
import threading
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from numba.core import caching
from packaging.requirements import Requirement

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.features import dinov2, pretrained
from jsl_napari.cli.caches import ensure_cache_folder


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel(lambda x: x + 1)(1) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="XDG is Linux's")
def test_the_command_finds_a_cache_without_a_writable_home(tmp_path, monkeypatch):
    def chosen():
        monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(home)})
        ensure_cache_folder()
        return Path(os.environ["XDG_CACHE_HOME"])

    (weights := (home := tmp_path / "home") / "huggingface").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert chosen() == home
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and path.exists())
    folder = chosen()
    assert (folder.parent, chosen(), os.environ["HF_HOME"]) == (tmp_path, folder, str(weights))
    assert Path(os.environ["NAPARI_CONFIG"]).parent == folder
    folder.chmod(0o777)
    assert chosen() != folder


def test_a_share_that_reports_inode_0(tmp_path, monkeypatch, write_png, scene, small_model):
    def without_inode(path, **options):
        status = os.stat(path, **options)  # noqa: PTH116
        times = {name: getattr(status, name) for name in dir(status) if "time" in name}
        return os.stat_result((status.st_mode, 0, *status[2:]), times)

    image = write_png("in/a.png", scene(0)[0])
    monkeypatch.setattr(Path, "stat", without_inode)
    assert not small_model.predict_batch(image, tmp_path / "out").failed
    assert small_model.predict_batch(image, tmp_path / "out").kept
    before = image.read_bytes()
    with pytest.raises(JslError, match="would replace an input"):
        small_model.predict_batch(image, tmp_path / "out/../in")
    assert image.read_bytes() == before


@pytest.mark.parametrize(("machine", "capped"), [("x86_64", True), ("arm64", False)])
def test_numba_is_capped_on_intel_macs_only(machine, capped):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    mac = {"platform_system": "Darwin", "platform_machine": machine}
    wanted = [
        own.specifier
        for own in map(Requirement, project["dependencies"])
        if own.name == "numba" and (not own.marker or own.marker.evaluate(mac))
    ]
    assert all("0.62.1" in own for own in wanted)
    assert all("0.63" in own for own in wanted) != capped


@pytest.fixture
def download(monkeypatch, tmp_path):
    """DINOv2's weights, served as Xet does: with one bar for the network and one for the disk."""
    may_end, file = threading.Event(), tmp_path / "weights"

    def serve(repository, name, revision, tqdm_class):
        assert len(bytes.fromhex(revision)) == 20
        tqdm_class().update(30_000_000)
        tqdm_class().update(20_000_000)
        may_end.wait()
        file.write_bytes(b"weights")
        return str(file)

    monkeypatch.delenv(dinov2.WEIGHTS.variable, raising=False)
    monkeypatch.setattr(pretrained, "try_to_load_from_cache", lambda *args, **options: None)
    monkeypatch.setattr(pretrained, "hf_hub_download", serve)
    yield may_end, file
    may_end.set()


def test_a_download_is_counted_once(download):
    locating = dinov2.WEIGHTS.locating()
    assert next(snapshot.done for snapshot in locating if snapshot.done) == 30


def test_a_download_with_another_digest_is_deleted(download):
    may_end, file = download
    may_end.set()
    right = replace(dinov2.WEIGHTS, sha256=hashlib.sha256(b"weights").hexdigest())
    assert finish(right.locating()) == str(file)
    with pytest.raises(JslError, match="could not be downloaded"):
        finish(dinov2.WEIGHTS.locating())
    assert not file.exists()
