"""The patch tokens of DINOv2-small (Oquab et al., 2023), as region features.

The published weights come from a folder that the user names, or from Hugging Face. The transformer
is built from them as an ONNX graph and run by onnxruntime, so that PyTorch is not needed. In
reading order: `locate_weights`, `encoder_graph`, `Encoder`, and `token_features`.
"""

import hashlib
import io
import os
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import lru_cache
from itertools import pairwise, product, starmap
from threading import Lock, Thread
from typing import Any

import cv2
import numpy as np
import onnxruntime
from cachetools import LRUCache, cached
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from onnx import numpy_helper, parser
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tqdm import tqdm

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Snapshot, Work, finish
from jsl_napari.backend.numerics.simd import multiply

REPOSITORY, FILE = "facebook/dinov2-small", "model.safetensors"
FOLDER_VARIABLE = "JSL_DINOV2"
ADVICE = (
    f"Download {FILE} from https://huggingface.co/{REPOSITORY} into a folder, and set the "
    f"environment variable {FOLDER_VARIABLE} to that folder."
)
_MEGABYTES = 88
"""The size of that file, for the progress bar."""

PATCH, WIDTH, _LAYERS, _HEADS = 14, 384, 12, 6
"""The architecture, ViT-S/14: a patch's side in pixels, a token's length, layers and heads."""
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_STD = np.array([0.229, 0.224, 0.225], np.float32)
"""ImageNet's mean and standard deviation, by which the network's inputs are normalised."""
_WINDOW = 37
"""The most tokens along a window's side, since attention costs the square of their number.
It is the side of the published position embeddings: 518 pixels."""
_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider")
"""onnxruntime's devices, in order of preference."""
_CACHE_BYTES = 2**28
"""The memory for the tokens of recent images."""
_LOADING = Lock()


_LAYER = """
    a@ = LayerNormalization <epsilon = 1e-6> ({x}, norm1_weight@, norm1_bias@)
    qkv@ = Gemm <transB = 1> (a@, qkv_weight@, qkv_bias@)
    split@ = Reshape (qkv@, by_head)
    heads@ = Transpose <perm = [1, 0, 2]> (split@)
    q@, k@, v@ = Split <num_outputs = 3> (heads@)
    kt@ = Transpose <perm = [0, 2, 1]> (k@)
    affinity@ = MatMul (q@, kt@)
    attention@ = Softmax (affinity@)
    attended@ = MatMul (attention@, v@)
    by_token@ = Transpose <perm = [1, 0, 2]> (attended@)
    joined@ = Reshape (by_token@, by_width)
    mixed@ = Gemm <transB = 1> (joined@, out_weight@, out_bias@)
    y@ = Add ({x}, mixed@)
    b@ = LayerNormalization <epsilon = 1e-6> (y@, norm2_weight@, norm2_bias@)
    wide@ = Gemm <transB = 1> (b@, fc1_weight@, fc1_bias@)
    active@ = Gelu (wide@)
    narrow@ = Gemm <transB = 1> (active@, fc2_weight@, fc2_bias@)
    x@ = Add (y@, narrow@)
"""
"""One transformer layer in ONNX's text syntax. `@` stands for its number, and {x} for its input."""


def weights_at_hand() -> str | None:
    """The weights' file name, if the user has named a folder or they have been downloaded."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return f"{folder}{os.sep}{FILE}"
    file = try_to_load_from_cache(REPOSITORY, FILE)
    return file if isinstance(file, str) else None


def locate_weights() -> Work[str]:
    """The weights' file name. It is downloaded on first use."""
    if (file := weights_at_hand()) is not None:
        return file
    received, download = [0], Future[str]()

    class Counter(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            received[0] += int(n or 0)

    def fetch() -> None:
        try:
            download.set_result(hf_hub_download(REPOSITORY, FILE, tqdm_class=Counter))
        except Exception as error:
            download.set_exception(error)

    # A daemon, so that neither Cancel nor Ctrl-C waits for the network.
    Thread(target=fetch, daemon=True).start()
    while wait([download], 0.2).not_done:
        yield Snapshot("Downloading DINOv2 (MB)", min(received[0] // 10**6, _MEGABYTES), _MEGABYTES)
    if (error := download.exception()) is not None:
        raise JslError(f"DINOv2 could not be downloaded. Go online, or else: {ADVICE}") from error
    return download.result()


def _layer_weights(weights: Mapping[str, Floats], layer: int) -> dict[str, Floats]:
    """One layer's weights, with the attention's scale and the layer scales folded in."""
    prefix = f"encoder.layer.{layer}."
    own = {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}
    found: dict[str, Floats] = {}
    for kind in ("weight", "bias"):
        q, k, v = (own[f"attention.attention.{part}.{kind}"] for part in ("query", "key", "value"))
        parts = {
            "norm1": own[f"norm1.{kind}"],
            "qkv": np.concatenate([q * (WIDTH // _HEADS) ** -0.5, k, v]),
            "out": (own[f"attention.output.dense.{kind}"].T * own["layer_scale1.lambda1"]).T,
            "norm2": own[f"norm2.{kind}"],
            "fc1": own[f"mlp.fc1.{kind}"],
            "fc2": (own[f"mlp.fc2.{kind}"].T * own["layer_scale2.lambda1"]).T,
        }
        found |= {f"{name}_{kind}_{layer}": value for name, value in parts.items()}
    return found


def encoder_graph(weights: Mapping[str, Floats]) -> bytes:
    """The serialised graph from (N, WIDTH) `embedded` tokens to (N, WIDTH) final `tokens`."""
    constants = {
        "by_head": np.array([-1, 3 * _HEADS, WIDTH // _HEADS], np.int64),
        "by_width": np.array([-1, WIDTH], np.int64),
        "last_weight": weights["layernorm.weight"],
        "last_bias": weights["layernorm.bias"],
    }
    body, x = "", "embedded"
    for layer in range(_LAYERS):
        body += _LAYER.replace("@", f"_{layer}").format(x=x)
        constants |= _layer_weights(weights, layer)
        x = f"x_{layer}"
    model = parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 20]>
        dinov2 (float[N, {WIDTH}] embedded) => (float[N, {WIDTH}] tokens) {{
            {body}
            tokens = LayerNormalization <epsilon = 1e-6> ({x}, last_weight, last_bias)
        }}""")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return bytes(model.SerializeToString())


def _resized(grid: Floats, rows: int, columns: int, method: int) -> Floats:
    """Resize a (rows, columns, WIDTH) grid, in groups of channels that OpenCV accepts."""
    groups = np.split(grid.astype(np.float32), WIDTH // 64, axis=2)
    return np.dstack([cv2.resize(g, (columns, rows), interpolation=method) for g in groups])


class Encoder:
    """DINOv2 for one window: patch and position embeddings in NumPy, then the ONNX graph."""

    def __init__(self, file: str) -> None:
        try:
            weights = load_file(file)
            graph = encoder_graph(weights)
            self._project = (
                weights["embeddings.patch_embeddings.projection.weight"]
                .reshape(WIDTH, 3 * PATCH * PATCH)
                .T.copy()
            )
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise JslError(f"{file} does not hold DINOv2-small's weights. {ADVICE}") from error
        positions = weights["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        self._first = weights["embeddings.cls_token"][0] + positions[:1]
        bias = weights["embeddings.patch_embeddings.projection.bias"]
        grid = positions[1:].reshape(side, side, WIDTH) + bias
        self._placed = lru_cache(8)(
            lambda rows, columns: _resized(grid, rows, columns, cv2.INTER_CUBIC).reshape(-1, WIDTH)
        )
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [p for p in _PROVIDERS if p in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(graph, options, providers)

    def __call__(self, rgb: Floats) -> Floats:
        """The (rows, columns, WIDTH) tokens of a window of whole patches, with values in 0 to 1."""
        rows, columns = len(rgb) // PATCH, rgb.shape[1] // PATCH
        patches = ((rgb - _MEAN) / _STD).reshape(rows, PATCH, columns, PATCH, 3)
        flat = patches.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
        embedded = multiply(flat, self._project)
        embedded += self._placed(rows, columns)
        tokens = self._session.run(None, {"embedded": np.vstack([self._first, embedded])})[0]
        return tokens[1:].reshape(rows, columns, WIDTH)


_encoder_in = lru_cache(1)(Encoder)


def loading() -> Work[Encoder]:
    """The encoder, fetched and built if this is its first use."""
    file = yield from locate_weights()
    with _LOADING:
        return _encoder_in(file)


@cached(
    LRUCache(_CACHE_BYTES, lambda tokens: tokens.nbytes),
    lambda rgb: (rgb.shape, hashlib.sha256(rgb).digest()),
    Lock(),
)
def image_tokens(rgb: Floats) -> Floats:
    """An image's tokens, window by window. Recent ones are kept, so that retraining is quick."""
    encoder, counts = finish(loading()), [max(round(side / PATCH), 1) for side in rgb.shape[:2]]
    rgb = cv2.resize(rgb, (counts[1] * PATCH, counts[0] * PATCH), interpolation=cv2.INTER_CUBIC)
    tokens = np.empty((*counts, WIDTH), np.float16)
    edges = [np.linspace(0, n, -(-n // _WINDOW) + 1).round().astype(int) for n in counts]
    for window in map(Box, product(*(starmap(slice, pairwise(own)) for own in edges))):
        tokens[window] = encoder(rgb[window.enlarged(PATCH)])
    return tokens


def token_features(rgb: Floats, grid: tuple[int, ...]) -> Floats:
    """The tokens of an (H, W, 3) image, interpolated at its nodes: (*grid, WIDTH)."""
    return _resized(image_tokens(np.ascontiguousarray(rgb)), grid[0], grid[1], cv2.INTER_LINEAR)
