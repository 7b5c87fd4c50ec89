"""The device that each pretrained network runs on, for the log and the window to tell."""

import logging

LOG = logging.getLogger("jsl_napari.devices")
_sentences: dict[str, str] = {}


def note_device(network: str, device: str, problem: str = "") -> None:
    """Log where `network` runs, if that is news. A `problem` with a GPU makes it a warning."""
    sentence = f"{network} runs on {device}"
    if _sentences.get(network) != sentence:
        _sentences[network] = sentence
        LOG.log(logging.WARNING if problem else logging.INFO, f"{sentence}. {problem}".strip())


def devices_in_use() -> list[str]:
    """A sentence for each network that this process has loaded."""
    return sorted(_sentences.values())
