"""Where DINOv2's weights come from: a folder that the user names, or Hugging Face."""

import io
import os
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.progress import Snapshot, Work

REPOSITORY, FILE = "facebook/dinov2-small", "model.safetensors"
FOLDER_VARIABLE = "JSL_DINOV2"
ADVICE = (
    f"Download {FILE} from https://huggingface.co/{REPOSITORY} into a folder, and set the "
    f"environment variable {FOLDER_VARIABLE} to that folder."
)
_MEGABYTES = 88


def locate_weights() -> Work[str]:
    """The weights' file name. It is downloaded on first use."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return f"{folder}{os.sep}{FILE}"
    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE), str):
        return cached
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
