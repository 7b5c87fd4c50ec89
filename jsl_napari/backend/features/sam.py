"""SAM 2.1 tiny (Ravi et al., 2024): an image encoder, and a decoder from prompts to masks.

Both are built from the published weights as ONNX graphs, so that PyTorch is not needed. The encoder
takes sides that are multiples of `CELL`, up to `SIDE`. The decoder takes any window of its tokens,
and many prompts at once.

An image smaller than `SIDE` gets the position embeddings of the middle of a full one. Stretching
them over it, as is usual, costs up to 14 points of IoU at 448 x 448.

Maps are kept as lists of vectors in Z order: the four that one coarser vector covers follow each
other. Pooling, upsampling and the small attention windows are then mere reshapes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock

import cv2
import numpy as np

from jsl_napari.backend.core.arrays import Array, Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.progress import Work
from jsl_napari.backend.features.pretrained import Published, standardised
from jsl_napari.backend.features.runtime import Session

WEIGHTS = Published(
    "SAM",
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    156,
    "JSL_SAM",
)
SIDE, CELL, TOKEN, LOGIT = 1024, 32, 16, 4
"""In pixels: the images that SAM was trained on, a vector of its last stage, a token that the
decoder reads, and a logit that it writes."""
OUTSIDE, INSIDE, FIRST_CORNER, LAST_CORNER = range(4)
"""The kinds of point in a prompt."""
_WIDTH, _HEADS, _HEAD = 256, 8, 96
"""The decoder's width and heads, and the width of one of the encoder's heads."""
_WINDOWS: tuple[int | str, ...] = (
    64,
    64,
    16,
    16,
    "wide",
    0,
    "wide",
    0,
    "wide",
    0,
    "wide",
    "narrow",
)
"""The attention of each block of the encoder: within so many consecutive vectors, within the
windows of 14 x 14 or of 7 x 7, or (0) over the whole image."""
_LOADING = Lock()


class _Graph:
    """Writes an ONNX graph node by node. Each method returns the name of its result."""

    def __init__(self, weights: Mapping[str, Floats], epsilon: float) -> None:
        self.weights, self._epsilon = weights, epsilon
        self._lines: list[str] = []
        self._constants: dict[str, Array] = {}

    def __call__(self, operator: str, *inputs: str | Array | list[int]) -> str:
        """Apply an operator, with any attributes in ONNX's syntax, to results and constants."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"c{len(self._constants)}")
            if not isinstance(value, str):
                kind = np.int64 if isinstance(value, list) else np.float32
                self._constants[names[-1]] = np.ascontiguousarray(value, kind)
        self._lines.append(f"v{len(self._lines)} = {operator} ({', '.join(names)})")
        return f"v{len(self._lines) - 1}"

    def layer(self, name: str) -> tuple[Floats, Floats]:
        """The (inputs, outputs) matrix and the bias of a linear layer or a 1 x 1 convolution."""
        weight = self.weights[f"{name}.weight"]
        return weight.reshape(len(weight), -1).T, self.weights[f"{name}.bias"]

    def affine(self, x: str, matrix: Floats, bias: Floats) -> str:
        return self("Add", self("MatMul", x, matrix), bias)

    def linear(self, x: str, name: str) -> str:
        return self.affine(x, *self.layer(name))

    def norm(self, x: str, name: str, epsilon: float | None = None) -> str:
        gain, bias = (self.weights[f"{name}.{part}"] for part in ("weight", "bias"))
        return self(f"LayerNormalization <epsilon = {epsilon or self._epsilon}>", x, gain, bias)

    def perceptron(self, x: str, name: str, activation: str) -> str:
        for layer in ("proj_in", "layers.0"):
            if f"{name}.{layer}.weight" in self.weights:
                x = self(activation, self.linear(x, f"{name}.{layer}"))
        return self.linear(x, f"{name}.proj_out")

    def attention(self, heads: int, *qkv: str) -> str:
        return self(f"com.microsoft.MultiHeadAttention <num_heads = {heads}>", *qkv)

    def session(self, inputs: str, *outputs: str) -> Session:
        results = ", ".join(f"float[] {name}" for name in outputs)
        body = "\n".join(self._lines)
        return Session(WEIGHTS.name, f"sam ({inputs}) => ({results}) {{ {body} }}", self._constants)


def _block(g: _Graph, x: str, name: str, window: int | str) -> str:
    """One block of Hiera on (N, C) vectors. The first of a stage pools them to (N / 4, 2 C)."""
    matrix, bias = g.layer(f"{name}.attn.qkv")
    width, biases = len(bias) // 3, np.split(bias, 3)
    pools = len(matrix) != width

    def pooled(y: str) -> str:
        return g("ReduceMax <keepdims = 0>", g("Reshape", y, [-1, 4, width]), [1])

    normal = g.norm(x, f"{name}.layer_norm1")
    qkv = [g.affine(normal, *own) for own in zip(np.hsplit(matrix, 3), biases, strict=True)]
    if pools:
        x, qkv[0] = pooled(g.linear(normal, f"{name}.proj")), pooled(qkv[0])
    if isinstance(window, str):  # Windows are padded with zeros, which project to the bias.
        windows = ["narrow" if pools else window, window, window]
        padded = (g("Concat <axis = 0>", y, b[None]) for y, b in zip(qkv, biases, strict=True))
        qkv = [g("Gather", *own) for own in zip(padded, windows, strict=True)]
    else:
        sizes = [window // 4 if pools else window, window, window]
        shapes = ([-1, size, width] if size else [1, -1, width] for size in sizes)
        qkv = [g("Reshape", *own) for own in zip(qkv, shapes, strict=True)]
    attended = g("Reshape", g.attention(width // _HEAD, *qkv), [-1, width])
    if isinstance(window, str):
        attended = g("Gather", attended, f"from_{windows[0]}")
    x = g("Add", x, g.linear(attended, f"{name}.attn.proj"))
    return g("Add", x, g.perceptron(g.norm(x, f"{name}.layer_norm2"), f"{name}.mlp", "Gelu"))


def _encoder_graph(weights: Mapping[str, Floats]) -> Session:
    """From an image and its `_layout` to the three maps of an `Embedding`, in Z order."""
    g, stages = _Graph(weights, 1e-6), []
    kernel, bias = (
        weights[f"vision_encoder.backbone.patch_embed.projection.{part}"]
        for part in ("weight", "bias")
    )
    x = g("Conv <strides = [4, 4], pads = [3, 3, 3, 3]>", "image", kernel, bias)
    x = g("Gather", g("Transpose", g("Reshape", x, [_HEAD, -1])), "order")
    x = g("Add", x, "positions")
    for i, window in enumerate(_WINDOWS):
        stages.append(x := _block(g, x, f"vision_encoder.backbone.blocks.{i}", window))

    def lateral(x: str, level: int) -> str:
        (a, b), (c, d) = (
            g.layer(f"vision_encoder.neck.convs.{3 - level}"),
            g.layer(f"mask_decoder.conv_s{level}"),
        )
        return g.affine(x, a @ c, b @ c + d)

    top = g("Reshape", g.linear(stages[11], "vision_encoder.neck.convs.0"), [-1, 1, _WIDTH])
    tokens = g("Reshape", g.linear(stages[9], "vision_encoder.neck.convs.1"), [-1, 4, _WIDTH])
    blank = weights["no_memory_embedding"] + weights["prompt_encoder.no_mask_embed.weight"]
    return g.session(
        "float[1, 3, H, W] image, float[N, 96] positions, int64[N] order, int64[A, 196] wide, "
        "int64[B] from_wide, int64[A, 49] narrow, int64[C] from_narrow",
        g("Add", tokens, g("Add", top, blank)),
        lateral(stages[2], 1),
        lateral(stages[0], 0),
    )


def _decoder_graph(weights: Mapping[str, Floats]) -> Session:
    """From (B, T, 256) prompts and N tokens to (B, 4, 16 N) logits and (B, 4) predicted IoUs.

    There are far fewer prompt vectors than tokens. So the cross-attentions apply the tokens'
    projections to the prompts instead, which gives the same result in half the time.
    """
    g = _Graph({k.removeprefix("mask_decoder."): v for k, v in weights.items()}, 1e-5)
    inner = _WIDTH // 2
    own_head = np.repeat(np.eye(_HEADS), inner // _HEADS, 1)[:, None]
    scale = (inner // _HEADS) ** -0.5

    def by_head(x: str, name: str) -> str:
        """(B, 8 T, 128): each vector's projection once for each head, with the other heads 0."""
        spread = g("Mul", g("Unsqueeze", g.linear(x, name), [1]), own_head)
        return g("Reshape", spread, [0, -1, inner])

    def products(a: str, b: str) -> str:
        return g("MatMul", a, g("Transpose <perm = [0, 2, 1]>", b))

    def read_image(x: str, image: str, placed: str, name: str) -> str:
        queries = by_head(g("Add", x, "prompts"), f"{name}.q_proj")
        queries = g("MatMul", queries, g.layer(f"{name}.k_proj")[0].T * scale)
        values = g("MatMul", g("Softmax", products(queries, placed)), image)
        values = g("Reshape", g.linear(values, f"{name}.v_proj"), [0, _HEADS, -1, inner])
        joined = g("ReduceSum <keepdims = 0>", g("Mul", values, own_head), [1])
        return g("Add", x, g.linear(joined, f"{name}.o_proj"))

    def read_prompts(x: str, image: str, placed: str, name: str) -> str:
        keys = by_head(g("Add", x, "prompts"), f"{name}.k_proj")
        matrix, bias = g.layer(f"{name}.q_proj")
        offsets = g("Unsqueeze", g("MatMul", keys, bias * scale), [1])
        affinity = g("Add", products(placed, g("MatMul", keys, matrix.T * scale)), offsets)
        shares = g("Reshape", g("Softmax", g("Reshape", affinity, [0, 0, _HEADS, -1])), [0, 0, -1])
        matrix, bias = g.layer(f"{name}.o_proj")
        values = g.affine(by_head(x, f"{name}.v_proj"), matrix, bias / _HEADS)
        return g("Add", image, g("MatMul", shares, values))

    def upsampled(x: str, name: str, skip: str) -> str:
        kernel = g.weights[f"{name}.weight"].transpose(0, 2, 3, 1)
        x = g.affine(x, kernel.reshape(len(kernel), -1), np.tile(g.weights[f"{name}.bias"], 4))
        return g("Add", g("Reshape", x, [0, -1, kernel.shape[-1]]), skip)

    x, image = "prompts", "tokens"
    for i in range(2):
        name, placed = f"transformer.layers.{i}", g("Add", image, "positions")
        asking = g("Add", x, "prompts") if i else x
        given = zip((asking, asking, x), "qkv", strict=True)
        mixed = g.attention(_HEADS, *(g.linear(y, f"{name}.self_attn.{p}_proj") for y, p in given))
        mixed = g.linear(mixed, f"{name}.self_attn.o_proj")
        x = g.norm(g("Add", x, mixed) if i else mixed, f"{name}.layer_norm1")
        x = read_image(x, image, placed, f"{name}.cross_attn_token_to_image")
        x = g.norm(x, f"{name}.layer_norm2")
        x = g.norm(g("Add", x, g.perceptron(x, f"{name}.mlp", "Relu")), f"{name}.layer_norm3")
        image = read_prompts(x, image, placed, f"{name}.cross_attn_image_to_token")
        image = g.norm(image, f"{name}.layer_norm4")
    x = read_image(x, image, g("Add", image, "positions"), "transformer.final_attn_token_to_image")
    x = g.norm(x, "transformer.layer_norm_final_attn")
    image = g.norm(upsampled(image, "upscale_conv1", "middle"), "upscale_layer_norm", 1e-6)
    image = g("Gelu", upsampled(g("Gelu", image), "upscale_conv2", "fine"))

    def head(place: int, name: str) -> str:
        return g.perceptron(g("Gather <axis = 1>", x, [place]), name, "Relu")

    filters = (head(2 + i, f"output_hypernetworks_mlps.{i}") for i in range(4))
    return g.session(
        "float[B, T, 256] prompts, float[A, N, 256] tokens, float[A, N, 256] positions, "
        "float[A, M, 64] middle, float[A, F, 32] fine",
        products(g("Concat <axis = 1>", *filters), image),
        g("Sigmoid", head(1, "iou_prediction_head")),
    )


def _mask_graph(weights: Mapping[str, Floats]) -> Session:
    """From the (N, 4, 4) logits of a mask, in Z order, to what they add to N tokens."""
    g = _Graph({k.removeprefix("prompt_encoder.mask_embed."): v for k, v in weights.items()}, 1e-6)
    x = g("Gelu", g.norm(g.linear("logits", "conv1"), "layer_norm1"))
    x = g("Reshape", g("Transpose <perm = [0, 2, 1]>", x), [0, -1])
    x = g("Gelu", g.norm(g.linear(x, "conv2"), "layer_norm2"))
    matrix, bias = g.layer("conv3")
    added = g.affine(x, matrix, bias - weights["prompt_encoder.no_mask_embed.weight"])
    return g.session("float[N, 4, 4] logits", added)


def _z_order(rows: int, columns: int, levels: int) -> Ints:
    """The row-major place of each vector of a map, whose squares of 2^`levels` are in Z order."""
    places = np.arange(rows * columns).reshape(rows, columns, 1)
    for _ in range(levels):
        quarters = [places[y::2, x::2] for y in (0, 1) for x in (0, 1)]
        places = np.concatenate(quarters, 2)
    return places.ravel()


def _corner(rows: int, columns: int) -> Ints:
    """The pixel of a full image at which one of so many tokens starts."""
    return (SIDE - TOKEN * np.array([rows, columns])) // (2 * CELL) * CELL


def _windows(order: Ints, rows: int, side: int) -> tuple[Ints, Ints]:
    """The vectors in each window, with one past the last as padding; and the way back."""
    places = np.argsort(order).reshape(rows, -1)
    places = np.pad(places, [(0, -n % side) for n in places.shape], constant_values=len(order))
    windows = places.reshape(len(places) // side, side, -1, side).swapaxes(1, 2)
    return windows.reshape(-1, side**2), np.argsort(windows, None)[: len(order)]


@dataclass(frozen=True)
class Embedding:
    """What the decoder reads of an image, for each of (rows, columns) tokens."""

    tokens: Floats
    """(rows, columns, 256)"""
    middle: Floats
    """(rows, columns, 4 x 64) the features at twice the resolution."""
    fine: Floats
    """(rows, columns, 16 x 32) those at four times."""
    positions: Floats
    """(rows, columns, 256) the encoding of each token's place."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds. Images of one size share their positions."""
        return self.tokens.nbytes + self.middle.nbytes + self.fine.nbytes


class Network:
    """SAM's graphs, with its position and prompt encodings in NumPy."""

    def __init__(self, file: str) -> None:
        with WEIGHTS.reading(file) as weights:
            self._encoder, self._decoder = _encoder_graph(weights), _decoder_graph(weights)
            self._masker = _mask_graph(weights)
            background = weights["vision_encoder.backbone.pos_embed"][0]
            tile = weights["vision_encoder.backbone.pos_embed_window"][0]
            self._waves = weights["shared_image_embedding.positional_embedding"]
            self._kinds = weights["prompt_encoder.point_embed.weight"]
            self._padding = weights["prompt_encoder.not_a_point_embed.weight"]
            outputs = ("obj_score_token", "iou_token", "mask_tokens")
            self._outputs = np.vstack([weights[f"mask_decoder.{name}.weight"] for name in outputs])
        size = (SIDE // LOGIT,) * 2
        smooth = np.stack(
            [cv2.resize(own, size, interpolation=cv2.INTER_CUBIC) for own in background]
        )
        self._positions = (smooth + np.tile(tile, (SIDE // CELL,) * 2)).transpose(1, 2, 0).copy()
        self._layout = lru_cache(4)(self._lay_out)

    def _encoded(self, places: Array) -> Floats:
        """Fourier features of (..., 2) rows and columns, in pixels of a full image."""
        angles = (2 * np.pi * (2 * places[..., ::-1] / SIDE - 1) @ self._waves).astype(np.float32)
        return np.concatenate([np.sin(angles), np.cos(angles)], -1)

    def _lay_out(self, height: int, width: int) -> tuple[dict[str, Array], Ints, Floats]:
        """For one size of image: the encoder's other inputs, each token's place in its outputs,
        and the tokens' positions."""
        rows, columns = height // TOKEN, width // TOKEN
        corner, shape = _corner(rows, columns), (height // LOGIT, width // LOGIT)
        order, tokens = _z_order(*shape, 3), _z_order(rows, columns, 1)
        inputs: dict[str, Array] = {"order": order}
        middle = self._positions[Box.at((corner // LOGIT).tolist(), shape)]
        inputs["positions"] = middle.reshape(-1, _HEAD)[order]
        inputs["wide"], inputs["from_wide"] = _windows(tokens, rows, 14)
        inputs["narrow"], inputs["from_narrow"] = _windows(
            np.arange(len(tokens) // 4), rows // 2, 7
        )
        centres = (np.moveaxis(np.indices((rows, columns)), 0, 2) + 0.5) * TOKEN + corner
        return inputs, np.argsort(tokens).reshape(rows, columns), self._encoded(centres)

    def encode(self, rgb: Floats) -> Embedding:
        """Embed an (H, W, 3) image with values from 0 to 1, whose sides are multiples of `CELL`."""
        inputs, places, positions = self._layout(*rgb.shape[:2])
        image = np.ascontiguousarray(standardised(rgb).transpose(2, 0, 1)[None], np.float32)
        maps = self._encoder.run({"image": image, **inputs})
        tokens, middle, fine = (own.reshape(places.size, -1)[places] for own in maps)
        return Embedding(tokens, middle, fine, positions)

    def with_mask(self, embedding: Embedding, logits: Floats) -> Embedding:
        """The embedding under the (h, w) logits of an earlier mask, which prompts then refine."""
        ordered = np.empty(logits.size, np.float32)
        ordered[_row_major(*logits.shape)] = logits.ravel()
        added = self._masker.run({"logits": ordered.reshape(-1, 4, 4)})[0]
        return replace(embedding, tokens=embedding.tokens + added.reshape(embedding.tokens.shape))

    def decode(
        self, embedding: Embedding, points: Floats, kinds: Ints, windows: list[Box] | None = None
    ) -> tuple[Floats, Floats]:
        """Four masks for each of B prompts: (B, 4, h, w) logits, and (B, 4) predicted IoUs.

        A prompt is (P, 2) `points`, in pixels from the image's corner, of the (P,) `kinds`. The
        first mask is meant for a prompt that leaves no doubt, and the others are alternatives.
        Each prompt may see only its own of B `windows` of tokens, which all have one shape.
        """
        size, count = embedding.tokens.shape[:2], len(points)
        windows = windows or [Box.whole(size)]
        marked = self._encoded(points + _corner(*size)) + self._kinds[kinds]
        first, last = (np.tile(own, (count, 1, 1)) for own in (self._outputs, self._padding))
        inputs = {"prompts": np.concatenate([first, marked, last], 1)}
        for name, width in {
            "tokens": _WIDTH,
            "positions": _WIDTH,
            "middle": 64,
            "fine": 32,
        }.items():
            parts = [getattr(embedding, name)[window] for window in windows]
            stacked = np.stack(parts) if len(parts) > 1 else parts[0]
            inputs[name] = stacked.reshape(len(parts), -1, width)
        logits, ious = self._decoder.run(inputs)
        rows, columns = (TOKEN // LOGIT * n for n in windows[0].shape)
        return logits.take(_row_major(rows, columns), 2).reshape(count, 4, rows, columns), ious[
            :, 0
        ]


@lru_cache(64)
def _row_major(rows: int, columns: int) -> Ints:
    """Where each logit of a map lies in the decoder's output."""
    return np.argsort(_z_order(rows, columns, 2))


_network_in = lru_cache(1)(Network)


def loading() -> Work[Network]:
    """The network, fetched and built if this is its first use."""
    file = yield from WEIGHTS.locating()
    with _LOADING:
        return _network_in(file)
