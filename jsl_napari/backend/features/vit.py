"""DINOv2-small (Oquab et al., 2023) as an ONNX graph, built from its published weights."""

from collections.abc import Mapping

import numpy as np
from onnx import numpy_helper, parser

from jsl_napari.backend.arrays import Floats

PATCH, WIDTH = 14, 384
_LAYERS, _HEADS = 12, 6

_LAYER = """
    a@ = LayerNormalization <epsilon = 1e-6> ({x}, norm1_weight@, norm1_bias@)
    qkv@ = Gemm <transB = 1> (a@, qkv_weight@, qkv_bias@)
    split@ = Reshape (qkv@, by_head)
    heads@ = Transpose <perm = [1, 0, 2]> (split@)
    q@, k@, v@ = Split <num_outputs = 3> (heads@)
    kt@ = Transpose <perm = [0, 2, 1]> (k@)
    affinity@ = MatMul (q@, kt@)
    attention@ = Softmax (affinity@)
    heard@ = MatMul (attention@, v@)
    by_token@ = Transpose <perm = [1, 0, 2]> (heard@)
    joined@ = Reshape (by_token@, by_width)
    mixed@ = Gemm <transB = 1> (joined@, out_weight@, out_bias@)
    y@ = Add ({x}, mixed@)
    b@ = LayerNormalization <epsilon = 1e-6> (y@, norm2_weight@, norm2_bias@)
    wide@ = Gemm <transB = 1> (b@, fc1_weight@, fc1_bias@)
    active@ = Gelu (wide@)
    narrow@ = Gemm <transB = 1> (active@, fc2_weight@, fc2_bias@)
    x@ = Add (y@, narrow@)
"""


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
