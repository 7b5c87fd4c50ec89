"""Remake tests/data/dinov2.npz: the tokens that transformers computes for one small image.

The tests compare our ONNX graph with them, and so need no torch. The file has the tokens of the
published weights, those of random weights, and the names and shapes from which `random_weights`
makes the latter again. Run this where torch and transformers are installed:

    python scripts/dinov2_reference.py
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "dinov2.npz"
REPOSITORY = "facebook/dinov2-small"


def random_image() -> NDArray[np.float32]:
    """An RGB image of two by three patches, with values from 0 to 1."""
    return np.random.RandomState(0).random_sample((28, 42, 3)).astype(np.float32)


def random_weights(shapes: Mapping[str, Sequence[int]]) -> dict[str, NDArray[np.float32]]:
    """Weights that are the same everywhere, since NumPy never changes `RandomState`'s numbers.

    No bias is 0 and no gain is 1, so that a graph cannot leave one out unnoticed. The embeddings
    and layer scales are small, so that the normalisations' epsilon counts too.
    """
    rng, weights = np.random.RandomState(0), {}
    for name, shape in sorted(shapes.items()):
        values = rng.uniform(-0.1, 0.1, shape).astype(np.float32)
        if "norm" in name and name.endswith("weight"):
            values += 1
        weights[name] = values / 32 if name.startswith("embeddings") or "scale" in name else values
    return weights


def main() -> None:
    # Imported here, because the tests import this file without them.
    import torch
    from transformers import Dinov2Config, Dinov2Model
    from transformers.utils import cached_file

    def tokens(source: str) -> NDArray[np.float32]:
        network = Dinov2Model.from_pretrained(source)
        with torch.no_grad():
            found = network(pixels[None]).last_hidden_state
        return found[0, 1:].reshape(2, 3, -1).numpy()  # Token 0 is the class token.

    colours = json.loads(Path(cached_file(REPOSITORY, "preprocessor_config.json")).read_text())
    standard = (random_image() - colours["image_mean"]) / colours["image_std"]
    pixels = torch.tensor(standard).permute(2, 0, 1).float()
    published = load_file(cached_file(REPOSITORY, "model.safetensors"))
    shapes = {name: values.shape for name, values in published.items()}
    with TemporaryDirectory() as folder:
        Dinov2Config.from_pretrained(REPOSITORY).save_pretrained(folder)
        save_file(random_weights(shapes), Path(folder, "model.safetensors"))
        np.savez_compressed(
            REFERENCE,
            shapes=json.dumps(shapes, sort_keys=True),
            random=tokens(folder),
            published=tokens(REPOSITORY),
        )


if __name__ == "__main__":
    main()
