"""The choice of a device. onnxruntime's GPUs are mocked, and the CPU computes for them."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from jsl_napari.backend.core import devices
from jsl_napari.backend.features import runtime
from jsl_napari.project.jobs import in_one_step
from jsl_napari.terminal import with_progress

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
DIRECTML, COREML = "DmlExecutionProvider", "CoreMLExecutionProvider"


def doubler():
    graph = "doubler (float[N] x) => (float[N] y) { y = Mul (x, two) }"
    return runtime.Session("Doubler", graph, {"two": np.array(2, np.float32)})


def doubled(session):
    return session.run({"x": np.array([1, 3], np.float32)})[0].tolist()


@pytest.fixture
def machine(monkeypatch, caplog):
    """Its `providers` are on offer, and fail at the stage `fails`. It notes how they are used."""
    found = SimpleNamespace(providers=[], fails="", asked=[], running=0, most=0, preloads=[])
    real = onnxruntime.InferenceSession

    class Mocked:
        def __init__(self, model, options, providers, **_):
            found.asked.append((providers, options))
            self.on_gpu = providers != [CPU] and found.fails != "libraries"
            if self.on_gpu and found.fails == "start":
                raise RuntimeError("no driver")
            self.first = providers[0][0] if self.on_gpu else CPU
            self.session = real(model, options, [CPU])

        def get_providers(self):
            return [self.first, CPU]

        def run(self, *arguments):
            if self.on_gpu and found.fails == "run":
                raise RuntimeError("out of memory")
            found.running += 1
            found.most = max(found.most, found.running)
            time.sleep(0.01)
            found.running -= 1
            return self.session.run(*arguments)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Mocked)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*found.providers, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: found.preloads.append(True))
    monkeypatch.setattr(runtime, "distributions", lambda name: [])
    monkeypatch.setattr(devices, "_sentences", {})
    monkeypatch.delenv("JSL_DEVICE", raising=False)
    caplog.set_level(logging.INFO, "jsl_napari")
    return found


@pytest.mark.parametrize(
    ("providers", "device"),
    [
        (["AzureExecutionProvider"], "the CPU"),
        (["TensorrtExecutionProvider", CUDA], "the GPU (CUDA)"),
        ([DIRECTML], "the GPU (DirectML)"),
        ([COREML], "the GPU (CoreML)"),
    ],
)
def test_the_best_device_is_used_and_logged_once(machine, caplog, providers, device):
    machine.providers = providers
    assert doubled(doubler()) == doubled(doubler()) == [2, 6]
    assert caplog.messages == [f"Doubler runs on {device}."]
    assert devices.devices_in_use() == [f"Doubler runs on {device}"]
    assert bool(machine.preloads) == (CUDA in providers)


def test_directml_is_called_from_one_thread_at_a_time(machine):
    machine.providers = [DIRECTML]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(doubled, [doubler(), doubler()] * 4)) == [[2, 6]] * 8
    assert machine.most == 1
    assert not machine.asked[0][1].enable_mem_pattern


@pytest.mark.parametrize(
    ("fails", "reason"), [("libraries", "libraries"), ("start", "driver"), ("run", "memory")]
)
def test_the_cpu_takes_over_from_a_gpu_that_fails(machine, caplog, fails, reason):
    machine.providers, machine.fails = [CUDA], fails
    assert doubled(doubler()) == [2, 6]
    last = caplog.records[-1]
    assert last.levelname == "WARNING"
    assert last.message.startswith("Doubler runs on the CPU. CUDA failed")
    assert reason in last.message
    assert devices.devices_in_use() == ["Doubler runs on the CPU"]


def test_an_overwritten_gpu_package_is_named(machine, caplog, monkeypatch):
    monkeypatch.setattr(runtime, "distributions", lambda name: [name] * name.endswith("gpu"))
    doubler()
    assert "onnxruntime has overwritten onnxruntime-gpu" in caplog.messages[0]


def test_the_gpu_can_be_left_alone(machine, monkeypatch):
    machine.providers = [COREML]
    monkeypatch.setenv("JSL_DEVICE", "cpu")
    doubler()
    assert [providers for providers, _ in machine.asked] == [[CPU]]


def test_a_terminal_is_told_the_device(machine, capsys):
    machine.providers = [CUDA]
    with_progress(in_one_step("Loading", doubler))
    out, err = capsys.readouterr()
    assert not out
    assert err.count("Doubler runs on the GPU (CUDA).") == 1
