"""A real `dask scheduler` and two `dask worker` processes, all on loopback."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import MethodType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.chunks import ChunkTask
from jsl_napari.backend.core.progress import finish
from jsl_napari.batch import cluster
from jsl_napari.batch.options import Options
from jsl_napari.batch.run import labelling_files
from jsl_napari.cli import main
from jsl_napari.synthetic import nuclei_volume

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
KINDS = ["labels", "instances", "probabilities", "table"]


@pytest.fixture
def dask(tmp_path):
    """Start a Dask command, which is killed when the test ends."""
    with ExitStack() as stack:

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        yield start


def wait_for_address(process, file):
    while not (file.exists() and file.read_text().endswith("}")):
        assert process.poll() is None
        time.sleep(0.05)
    return json.loads(file.read_text())["address"]


@pytest.mark.usefixtures("wide")
def test_cluster_gives_the_local_results(
    dask, micrograph_model, cells, write_png, contents, labelled_cores, monkeypatch
):
    from distributed import Client

    scheduler = dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
    address = wait_for_address(scheduler, Path("scheduler.json"))
    worker = "worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", "."
    workers = [dask(*worker, "--name", name) for name in "01"]
    write_png("small.png", cells(1)[0])
    write_png("colour.png", np.dstack([cells(i)[0] for i in range(3)]))
    files = [Path("small.png"), Path("colour.png"), Path("wide.tif")]
    local = micrograph_model.predict_batch(files, "local", KINDS, tile=96)
    labelled_cores.clear()

    def batch(folder):
        common = {"kinds": KINDS, "options": Options(scheduler=address, tile=96), "complain": print}
        return labelling_files(micrograph_model.parameters, files, Path(folder), **common)

    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        assert finish(batch("remote")) == local
        assert "channel" in local.failed[Path("colour.png")]
        assert contents("remote") == contents("local")

        def kill_a_busy_worker(_):
            if all(process.poll() is None for process in workers):
                known = client.scheduler_info()["workers"]
                for busy in [at for at, tasks in client.processing().items() if len(tasks) > 1][:1]:
                    workers[int(known[busy]["name"])].kill()
                    workers[int(known[busy]["name"])].wait()

        assert finish(batch("survived"), kill_a_busy_worker) == local
        assert [process.poll() is None for process in workers].count(True) == 1
        assert contents("survived") == contents("local")

    result = micrograph_model.predict("wide.tif", tile=96, scheduler=address)
    assert_array_equal(result.instances, jsl.read_image("local/instances/wide.png"))
    image, labels, _ = nuclei_volume(0, (8, 32, 96))
    in_3d = jsl.train([image], [labels], axes="ZYX", rounds=2, segments=30)
    volume = in_3d.predict(image, axes="ZYX", tile=64, scheduler=address)
    assert not labelled_cores
    assert_array_equal(volume.instances, in_3d.predict(image, axes="ZYX", tile=64).instances)

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "VERSION", "0.0")
        with pytest.raises(jsl.JslError, match=rf"^{address}: .* cannot run jsl-napari 0\.0"):
            finish(batch("other"))
    with pytest.raises(jsl.JslError, match=f"^{address}: The scheduler has gone away"):
        finish(batch("cut"), lambda snapshot: snapshot.stage == "Labelling" and scheduler.kill())


@pytest.mark.usefixtures("photos")
def test_no_scheduler_or_no_extra_gets_one_sentence(model_file, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        for cause in (f"{address}: No Dask scheduler answers", "extra, cluster"):
            with pytest.raises(SystemExit, match="1"):
                main(["predict", str(model_file), "photos", "-o", "out", "--scheduler", address])
            assert cause in capsys.readouterr().err.splitlines()[-1]
            monkeypatch.setitem(sys.modules, "distributed", None)
    assert not Path("out").exists()


@pytest.fixture
def scheduler(tmp_path):
    """The address of a cluster of two workers inside this process."""
    from distributed import LocalCluster

    places = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **places
    ) as own:
        yield own.scheduler_address


@pytest.mark.usefixtures("wide")
def test_a_slow_transfer_is_made_once(scheduler, micrograph_model, contents, monkeypatch):
    from distributed import Worker

    fetches, get_data = Counter(), Worker.get_data

    async def slowly(worker, comm, keys, who=None, serializers=None):
        pieces = [key for key in keys if "label_chunk" in key]
        delay = any(key not in fetches for key in pieces)
        fetches.update(pieces)
        await asyncio.sleep(delay)
        return await get_data(worker, comm, keys, who, serializers)

    for worker in Worker._instances:
        monkeypatch.setitem(worker.handlers, "get_data", MethodType(slowly, worker))
    assert micrograph_model.predict_batch(
        "wide.tif", "far", KINDS, tile=200, scheduler=scheduler
    ).labelled
    micrograph_model.predict_batch("wide.tif", "near", KINDS, tile=200)
    assert contents("far") == contents("near")
    assert [*fetches.values()] == [1, 1]


@pytest.mark.usefixtures("wide")
def test_a_task_that_a_dying_worker_fails_is_sent_again(scheduler, micrograph_model, monkeypatch):
    failures, labelling = (
        [RuntimeError("cannot schedule new futures after shutdown")],
        ChunkTask.labelling,
    )

    def dying(task, model):
        if failures:
            raise failures.pop()
        return labelling(task, model)

    monkeypatch.setattr(ChunkTask, "labelling", dying)
    monkeypatch.setattr(cluster, "_PAUSES", (0, 0))
    assert micrograph_model.predict_batch("wide.tif", "out", scheduler=scheduler).labelled
    failures += 3 * [ZeroDivisionError("a fault of ours")]
    outcome = micrograph_model.predict_batch("wide.tif", "other", scheduler=scheduler)
    assert "a fault of ours" in outcome.failed[Path("wide.tif")]
