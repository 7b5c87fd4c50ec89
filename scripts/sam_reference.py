"""Remake tests/data/sam.npz: the masks that transformers' SAM 2.1 gives for one synthetic image.

The tests compare our ONNX graphs with them, and so need no torch. Run this where torch and
transformers are installed:

    python scripts/sam_reference.py
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "sam.npz"
SIDE = 256
"""Small, but with four attention windows, three of which are padded."""
POINTS = np.array([[[70, 90], [200, 40]], [[180, 170], [70, 90]]])
"""Two prompts, each of a pixel inside and one outside, as rows and columns."""
BOX = np.array([[30, 50], [110, 130]])


def discs(side: int = SIDE) -> NDArray[np.float32]:
    """Two coloured discs on noise, with values from 0 to 1."""
    image = np.random.RandomState(0).uniform(0.2, 0.4, (side, side, 3)).astype(np.float32)
    y, x = np.mgrid[:side, :side] * SIDE / side
    image[np.hypot(y - 70, x - 90) < 40, 0] += 0.5
    image[np.hypot(y - 180, x - 170) < 55, 1:] += 0.4
    return image


def reference(side: int = SIDE) -> dict[str, NDArray[np.float32]]:
    """Every fourth logit and the predicted IoUs of the three alternatives, for each prompt."""
    # Imported here, because the tests import this file without them.
    import torch
    from transformers import Sam2Config, Sam2Model, Sam2Processor

    name = "facebook/sam2.1-hiera-tiny"
    config, colours = Sam2Config.from_pretrained(name), Sam2Processor.from_pretrained(name)
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in (4, 8, 16)]
    network, colours = Sam2Model.from_pretrained(name, config=config), colours.image_processor
    pixels = torch.tensor((discs(side) - colours.image_mean) / colours.image_std).float()
    prompts = {
        "points": {
            "input_points": torch.tensor(POINTS[None, ..., ::-1].copy()).float(),
            "input_labels": torch.tensor([[[1, 0], [1, 0]]]),
        },
        "box": {"input_boxes": torch.tensor(BOX[:, ::-1].reshape(1, 1, 4)).float()},
    }
    found = {}
    with torch.no_grad():
        embeddings = network.get_image_embeddings(pixels.permute(2, 0, 1)[None])
        for kind, prompt in prompts.items():
            masks = network(image_embeddings=embeddings, **prompt)
            found[f"{kind}_logits"] = masks.pred_masks[0, ..., ::4, ::4].numpy()
            found[f"{kind}_ious"] = masks.iou_scores[0].numpy()
    return found


if __name__ == "__main__":
    np.savez_compressed(REFERENCE, **reference())
