"""A place for numba's cache and napari's files, where the user's home cannot be written to.

That is so in many containers and on the nodes of clusters. napari does not start without one.
"""

import os
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path, user_config_path


def ensure_cache_folder() -> None:
    """Point this process to a temporary folder, for what the user's home does not take."""
    if sys.platform != "linux":
        return
    with suppress(OSError):
        if _is_read_only(user_config_path()):
            os.environ.setdefault("NAPARI_CONFIG", str(_private_folder() / "napari.yaml"))
        if _is_read_only(usual := user_cache_path()):
            if os.access(weights := usual / "huggingface", os.R_OK):
                os.environ.setdefault("HF_HOME", str(weights))
            os.environ["XDG_CACHE_HOME"] = str(_private_folder())


def _is_read_only(folder: Path) -> bool:
    """Whether a folder can neither be written to nor be made."""
    nearest = next(own for own in (folder, *folder.parents) if os.access(own, os.F_OK))
    return not os.access(nearest, os.W_OK)


def _private_folder() -> Path:
    """The same temporary folder in each run, unless others can write to it: a cache holds code."""
    folder = Path(tempfile.gettempdir(), f"jsl-napari-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    status = folder.lstat()
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022:
        return folder
    return Path(tempfile.mkdtemp(prefix="jsl-napari-"))
