"""Running an ONNX graph: on a GPU if onnxruntime has one that works, and else on the CPU."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import dataclass
from importlib.metadata import distributions
from threading import Lock

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, parser

from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.devices import note_device

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_DIRECTML = "DmlExecutionProvider"
_ADVICE = 'See "GPU" in the manual\'s page on installation.'
_LARGE = 2**16
"""Constants of so many bytes are handed over as they are. To write them into the graph and parse
that would hold the GIL for half a second."""


@dataclass(frozen=True)
class _Gpu:
    """One of onnxruntime's execution providers, and the package that brings it."""

    name: str
    provider: str
    package: str
    options: Mapping[str, str]


# In order of preference. All compute in full float32, so that a model labels alike on each:
# CUDA would round products to TF32, and Apple's Neural Engine to float16.
_GPUS = (
    _Gpu(
        "CUDA", _CUDA, "onnxruntime-gpu", {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
    ),
    _Gpu("DirectML", _DIRECTML, "onnxruntime-directml", {}),
    _Gpu(
        "CoreML",
        "CoreMLExecutionProvider",
        "",
        {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"},
    ),
)
_DIRECTML_TURN = Lock()
"""DirectML hangs if two threads use it at once, even through different sessions."""


def _best_gpu() -> tuple[_Gpu | None, str]:
    """The GPU to ask for. If there is none though its package is installed, also the reason."""
    if os.environ.get("JSL_DEVICE", "").lower() == "cpu":
        return None, ""
    for gpu in _GPUS:
        if gpu.provider in onnxruntime.get_available_providers():
            return gpu, ""
    for gpu in _GPUS:
        if gpu.package and any(distributions(name=gpu.package)):
            return None, f"The package onnxruntime has overwritten {gpu.package}. {_ADVICE}"
    return None, ""


def has_gpu() -> bool:
    """Whether sessions will ask for a GPU."""
    return _best_gpu()[0] is not None


class Session:
    """A graph of the named `network`, in ONNX's text syntax. Any thread may run it.

    If the GPU fails, at the start or later for lack of memory, the work goes on on the CPU.
    """

    def __init__(self, network: str, graph: str, constants: Mapping[str, Array]) -> None:
        header = '<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>'
        model = parser.parse_model(header + graph)
        self._large: dict[str, onnxruntime.OrtValue] = {}  # A session may read them in place.
        for name, array in constants.items():
            if array.nbytes < _LARGE:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
                continue
            self._large[name] = onnxruntime.OrtValue.ortvalue_from_numpy(
                np.ascontiguousarray(array)
            )
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            stub = model.graph.initializer.add(name=name, dims=array.shape, data_type=kind)
            stub.data_location = TensorProto.EXTERNAL
            stub.external_data.add(key="location", value=name)
        self._network, self._model = network, model.SerializeToString()
        gpu, problem = _best_gpu()
        if gpu is None:
            self._open(None, problem)
            return
        try:
            self._open(gpu)
        except Exception as error:  # onnxruntime's errors have no other base in common.
            self._open(None, _failure(gpu, error))

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The graph's outputs, in their order."""
        gpu, session = self._opened
        try:
            with _turn(gpu):
                return session.run(None, inputs)
        except Exception as error:
            if gpu is None:
                raise
            self._open(None, _failure(gpu, error))
        return self.run(inputs)

    def _open(self, gpu: _Gpu | None, problem: str = "") -> None:
        options = onnxruntime.SessionOptions()
        options.add_external_initializers([*self._large], [*self._large.values()])
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Without VNNI, x86 processors would overflow in products of signed bytes.
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.intra_op_num_threads = int(os.environ.get("NUMBA_NUM_THREADS", "0"))
        providers = [(gpu.provider, dict(gpu.options)), _CPU] if gpu else [_CPU]
        if gpu and gpu.provider == _DIRECTML:
            options.enable_mem_pattern = False  # It does not support them.
        if gpu and gpu.provider == _CUDA:
            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()  # pip puts NVIDIA's libraries where no loader looks.
        with _turn(gpu):
            session = onnxruntime.InferenceSession(
                self._model, options, providers, enable_fallback=False
            )
        if gpu and gpu.provider not in session.get_providers():
            raise OSError("its libraries could not be loaded")
        self._opened = gpu, session
        note_device(self._network, f"the GPU ({gpu.name})" if gpu else "the CPU", problem)


def _turn(gpu: _Gpu | None) -> AbstractContextManager[object]:
    return _DIRECTML_TURN if gpu and gpu.provider == _DIRECTML else nullcontext()


def _failure(gpu: _Gpu, error: Exception) -> str:
    return f"{gpu.name} failed: {' '.join(str(error).split()).rstrip('.')}. {_ADVICE}"
