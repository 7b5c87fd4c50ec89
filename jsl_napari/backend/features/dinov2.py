"""DINOv2's patch tokens as region features, computed by onnxruntime."""

import hashlib
from functools import lru_cache
from itertools import pairwise, product
from threading import Lock

import cv2
import numpy as np
import onnxruntime
from cachetools import LRUCache, cached
from safetensors import SafetensorError
from safetensors.numpy import load_file

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.errors import JslError
from jsl_napari.backend.features.hub import ADVICE, locate_weights
from jsl_napari.backend.features.vit import PATCH, WIDTH, encoder_graph
from jsl_napari.backend.products import multiply
from jsl_napari.backend.progress import Work, finish

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)
_WINDOW = 37
"""The most tokens along a window's side, since attention costs the square of their number."""
_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider")
_CACHE_BYTES = 2**28
_LOADING = Lock()


def _resized(grid: Floats, rows: int, columns: int, method: int) -> Floats:
    """Resize a (rows, columns, WIDTH) grid, in groups of channels that OpenCV accepts."""
    groups = np.split(grid.astype(np.float32), WIDTH // 64, axis=2)
    return np.dstack([cv2.resize(g, (columns, rows), interpolation=method) for g in groups])


class Encoder:
    """The network, loaded from a safetensors file."""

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
        patches = ((rgb - _MEAN) / _SPREAD).reshape(rows, PATCH, columns, PATCH, 3)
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
    for (top, bottom), (left, right) in product(*map(pairwise, edges)):
        window = rgb[top * PATCH : bottom * PATCH, left * PATCH : right * PATCH]
        tokens[top:bottom, left:right] = encoder(window)
    return tokens


def token_features(rgb: Floats, grid: tuple[int, ...]) -> Floats:
    """The tokens of an (H, W, 3) image at the nodes of its `grid`."""
    return _resized(image_tokens(np.ascontiguousarray(rgb)), grid[0], grid[1], cv2.INTER_LINEAR)
