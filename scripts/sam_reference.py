"""Remake tests/data/sam.npz: the masks that transformers' SAM 2.1 gives for one synthetic image.

The tests compare our ONNX graphs with them, and so need no torch. Run this where torch and
transformers are installed:

    python scripts/sam_reference.py
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "sam.npz"
SIDE = 1024
POINTS = np.array([[[280, 360], [800, 160]], [[720, 680], [280, 360]]])
"""Two prompts, each of a pixel inside and one outside, as rows and columns."""
BOX = np.array([[120, 200], [440, 520]])


def discs(side: int = SIDE) -> NDArray[np.float32]:
    """Two coloured discs on noise, with values from 0 to 1."""
    image = np.random.RandomState(0).uniform(0.2, 0.4, (side, side, 3)).astype(np.float32)
    y, x = np.mgrid[:side, :side] * 256 / side
    image[np.hypot(y - 70, x - 90) < 40, 0] += 0.5
    image[np.hypot(y - 180, x - 170) < 55, 1:] += 0.4
    return image


def earlier() -> NDArray[np.float32]:
    """The logits of a noisy mask of the first disc."""
    return 20 * (discs(SIDE // 4)[..., 0] - 0.5)


def reference() -> dict[str, NDArray[np.float32]]:
    """Every 16th logit and the predicted IoUs of the three alternatives, for each prompt."""
    # Imported here, because the tests import this file without them.
    import torch
    from transformers import Sam2Model, Sam2Processor

    name = "facebook/sam2.1-hiera-tiny"
    network = Sam2Model.from_pretrained(name)
    colours = Sam2Processor.from_pretrained(name).image_processor
    pixels = torch.tensor((discs() - colours.image_mean) / colours.image_std).float()
    prompts = {
        "points": {
            "input_points": torch.tensor(POINTS[None, ..., ::-1].copy()).float(),
            "input_labels": torch.tensor([[[1, 0], [1, 0]]]),
        },
        "box": {"input_boxes": torch.tensor(BOX[:, ::-1].reshape(1, 1, 4)).float()},
    }
    prompts["mask"] = prompts["points"] | {"input_masks": torch.tensor(earlier()[None, None])}
    found = {}
    with torch.no_grad():
        embeddings = network.get_image_embeddings(pixels.permute(2, 0, 1)[None])
        for kind, prompt in prompts.items():
            masks = network(image_embeddings=embeddings, **prompt)
            found[f"{kind}_logits"] = masks.pred_masks[0, ..., ::16, ::16].numpy()
            found[f"{kind}_ious"] = masks.iou_scores[0].numpy()
    return found


if __name__ == "__main__":
    np.savez_compressed(REFERENCE, **reference())
