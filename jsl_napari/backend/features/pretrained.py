"""What the pretrained networks share: where their weights come from, and their input's scale."""

import hashlib
import io
import os
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Snapshot, Work

FILE = "model.safetensors"
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_STD = np.array([0.229, 0.224, 0.225], np.float32)


@dataclass(frozen=True)
class Published:
    """A network's weights on Hugging Face. The user may keep a copy in a folder instead."""

    name: str
    repository: str
    revision: str
    sha256: str
    megabytes: int
    variable: str
    """The environment variable that names such a folder."""

    @property
    def advice(self) -> str:
        """How to get the weights by hand."""
        return (
            f"Download {FILE} from https://huggingface.co/{self.repository} into a folder, and set "
            f"the environment variable {self.variable} to that folder."
        )

    def at_hand(self) -> str | None:
        """The weights' file name, if the user has named a folder or they have been downloaded."""
        if folder := os.environ.get(self.variable):
            return f"{folder}{os.sep}{FILE}"
        file = try_to_load_from_cache(self.repository, FILE, revision=self.revision)
        return file if isinstance(file, str) else None

    def locating(self) -> Work[str]:
        """The weights' file name. It is downloaded on first use."""
        if (file := self.at_hand()) is not None:
            return file
        received, download = [0], Future[str]()  # By bar: Xet has one each for network and disk.

        class Counter(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(file=io.StringIO())
                self._bar = len(received)
                received.append(0)

            def update(self, n: float | None = 1) -> None:
                received[self._bar] += int(n or 0)

        def fetch() -> None:
            try:
                download.set_result(self._download(Counter))
            except Exception as error:
                download.set_exception(error)

        # A daemon, so that neither Cancel nor Ctrl-C waits for the network.
        Thread(target=fetch, daemon=True).start()
        while wait([download], 0.2).not_done:
            done = min(max(received) // 10**6, self.megabytes)
            yield Snapshot(f"Downloading {self.name} (MB)", done, self.megabytes)
        if (error := download.exception()) is not None:
            problem = f"{self.name} could not be downloaded. Go online, or else: {self.advice}"
            raise JslError(problem) from error
        return download.result()

    def _download(self, counter: type[tqdm]) -> str:
        file = hf_hub_download(self.repository, FILE, revision=self.revision, tqdm_class=counter)
        with open(file, "rb") as stream:  # noqa: PTH123 (the backend does without pathlib)
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != self.sha256:
            for name in {os.path.realpath(file), file}:
                os.remove(name)  # noqa: PTH107
            raise OSError(f"the download's SHA-256 is {digest}, not {self.sha256}")
        return file

    @contextmanager
    def reading(self, file: str) -> Iterator[dict[str, Floats]]:
        """The arrays in `file`. If one is missing or misshapen, the error says what to do."""
        try:
            with safe_open(file, "np") as stored:  # One by one, or the GIL is held throughout.
                arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            yield arrays
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise JslError(f"{file} does not hold {self.name}'s weights. {self.advice}") from error


def standardised(rgb: Floats) -> Floats:
    """Colours from 0 to 1, normalised by ImageNet's mean and standard deviation."""
    return (rgb - _MEAN) / _STD
