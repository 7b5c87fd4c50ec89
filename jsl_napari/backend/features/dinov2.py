"""The patch tokens of DINOv2-small (Oquab et al., 2023), as region features.

The published weights come from a folder that the user names, or from Hugging Face. The transformer
is built from them as an ONNX graph and run by onnxruntime, so that PyTorch is not needed. On the
CPU it computes in 8 bits, which halves the time. In reading order: `encoder_graph`, `Encoder`, and
`token_features`.
"""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise, product, starmap
from threading import Lock

import cv2
import numpy as np
from cachetools import LRUCache, cached

from jsl_napari.backend.core.arrays import Array, Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.progress import Work, finish
from jsl_napari.backend.features.pretrained import Published, standardised
from jsl_napari.backend.features.runtime import Session, has_gpu
from jsl_napari.backend.numerics.simd import multiply

WEIGHTS = Published(
    "DINOv2",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    88,
    "JSL_DINOV2",
)

PATCH, WIDTH, _LAYERS, _HEADS = 14, 384, 12, 6
"""The architecture, ViT-S/14: a patch's side in pixels, a token's length, layers and heads."""
_WINDOW = 37
"""The most tokens along a window's side, since attention costs the square of their number.
It is the side of the published position embeddings: 518 pixels."""
_CACHE_BYTES = 2**28
"""The memory for the tokens of recent images."""
_LOADING = Lock()


_LAYER = """
    a@ = LayerNormalization <epsilon = 1e-6> ({x}, norm1_weight@, norm1_bias@)
    {qkv}
    q@, k@, v@ = Split <axis = 2, num_outputs = 3> (qkv@)
    attended@ = com.microsoft.MultiHeadAttention <num_heads = {heads}> (q@, k@, v@)
    {out}
    y@ = Add ({x}, out@)
    b@ = LayerNormalization <epsilon = 1e-6> (y@, norm2_weight@, norm2_bias@)
    {fc1}
    active@ = Gelu (fc1@)
    {fc2}
    x@ = Add (y@, fc2@)
"""
"""One transformer layer in ONNX's text syntax. `@` stands for its number, and {x} for its input."""
_LINEAR_INPUTS = {"qkv": "a", "out": "attended", "fc1": "b", "fc2": "active"}
"""The layer's linear maps, each of which is one of the `_LINEAR`, with their inputs."""
_LINEAR = {
    False: "{name}_product@ = MatMul ({x}@, {name}_weight@) "
    "{name}@ = Add ({name}_product@, {name}_bias@)",
    True: "{name}@ = com.microsoft.DynamicQuantizeMatMul "
    "({x}@, {name}_weight@, {name}_step@, {name}_zero@, {name}_bias@)",
}
"""A linear map, by whether it is quantised to 8 bits."""


def _layer_weights(weights: Mapping[str, Floats], layer: int, quantised: bool) -> dict[str, Array]:
    """One layer's weights, with the layer scales folded in. Matrices are (inputs, outputs)."""
    prefix = f"encoder.layer.{layer}."
    own = {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}
    found: dict[str, Array] = {}
    for kind in ("weight", "bias"):
        qkv = [own[f"attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
        parts = {
            "norm1": own[f"norm1.{kind}"],
            "qkv": np.concatenate(qkv).T,
            "out": own[f"attention.output.dense.{kind}"].T * own["layer_scale1.lambda1"],
            "norm2": own[f"norm2.{kind}"],
            "fc1": own[f"mlp.fc1.{kind}"].T,
            "fc2": own[f"mlp.fc2.{kind}"].T * own["layer_scale2.lambda1"],
        }
        found |= {f"{name}_{kind}": value for name, value in parts.items()}
    if quantised:
        _quantise(found)
    return {f"{name}_{layer}": value for name, value in found.items()}


def _quantise(layer: dict[str, Array]) -> None:
    """Round a layer's matrices to 8 bits, with a step for each output, in place.

    Inputs are rounded too, with one step for all channels. So half of each normalisation's gain
    moves into the matrix after it, or the few large channels would leave the others no digits.
    """
    for norm, name in (("norm1", "qkv"), ("norm2", "fc1")):
        gain = np.sqrt(np.maximum(np.abs(layer[f"{norm}_weight"]), 1e-3))
        for kind in ("weight", "bias"):
            layer[f"{norm}_{kind}"] = layer[f"{norm}_{kind}"] / gain
        layer[f"{name}_weight"] = layer[f"{name}_weight"] * gain[:, None]
    for name in _LINEAR_INPUTS:
        step = np.maximum(np.abs(layer[f"{name}_weight"]).max(0), 1e-12) / 127
        layer[f"{name}_weight"] = np.round(layer[f"{name}_weight"] / step).astype(np.int8)
        layer[f"{name}_step"], layer[f"{name}_zero"] = step, np.zeros(len(step), np.int8)


def encoder_graph(weights: Mapping[str, Floats], quantised: bool) -> Session:
    """The graph from (1, N, WIDTH) `embedded` tokens to as many final `tokens`."""
    constants = {f"last_{kind}": weights[f"layernorm.{kind}"] for kind in ("weight", "bias")}
    maps = {name: _LINEAR[quantised].format(name=name, x=x) for name, x in _LINEAR_INPUTS.items()}
    body, x = "", "embedded"
    for layer in range(_LAYERS):
        body += _LAYER.format(x=x, heads=_HEADS, **maps).replace("@", f"_{layer}")
        constants |= _layer_weights(weights, layer, quantised)
        x = f"x_{layer}"
    graph = f"""
        dinov2 (float[1, N, {WIDTH}] embedded) => (float[1, N, {WIDTH}] tokens) {{
            {body}
            tokens = LayerNormalization <epsilon = 1e-6> ({x}, last_weight, last_bias)
        }}"""
    return Session(WEIGHTS.name, graph, constants)


def _resized(grid: Floats, rows: int, columns: int, method: int) -> Floats:
    """Resize a (rows, columns, WIDTH) grid, in groups of channels that OpenCV accepts."""
    groups = np.split(grid.astype(np.float32), WIDTH // 64, axis=2)
    return np.dstack([cv2.resize(g, (columns, rows), interpolation=method) for g in groups])


class Encoder:
    """DINOv2 for one window: patch and position embeddings in NumPy, then the ONNX graph."""

    def __init__(self, file: str, quantised: bool) -> None:
        with WEIGHTS.reading(file) as weights:
            self._session = encoder_graph(weights, quantised)
            self._project = (
                weights["embeddings.patch_embeddings.projection.weight"]
                .reshape(WIDTH, 3 * PATCH * PATCH)
                .T.copy()
            )
        positions = weights["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        self._first = weights["embeddings.cls_token"][0] + positions[:1]
        bias = weights["embeddings.patch_embeddings.projection.bias"]
        grid = positions[1:].reshape(side, side, WIDTH) + bias
        self._placed = lru_cache(8)(
            lambda rows, columns: _resized(grid, rows, columns, cv2.INTER_CUBIC).reshape(-1, WIDTH)
        )

    def __call__(self, rgb: Floats) -> Floats:
        """The (rows, columns, WIDTH) tokens of a window of whole patches, with values in 0 to 1."""
        rows, columns = len(rgb) // PATCH, rgb.shape[1] // PATCH
        patches = standardised(rgb).reshape(rows, PATCH, columns, PATCH, 3)
        flat = patches.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
        embedded = multiply(flat, self._project)
        embedded += self._placed(rows, columns)
        tokens = self._session.run({"embedded": np.vstack([self._first, embedded])[None]})[0]
        return tokens[0, 1:].reshape(rows, columns, WIDTH)


_encoder_in = lru_cache(1)(Encoder)


def loading() -> Work[Encoder]:
    """The encoder, fetched and built if this is its first use."""
    file = yield from WEIGHTS.locating()
    with _LOADING:
        return _encoder_in(file, not has_gpu())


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
