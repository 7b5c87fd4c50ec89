"""Runs the examples in the package's docstrings as tests.

Each runs in a folder of its own, which holds only `my-project`, as the window would have saved it.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import jsl_napari as jsl

collect_ignore = ["jsl_napari/ui"]  # Its modules need a window, and tests/ui drives them.


@pytest.fixture(autouse=True)
def _example_in_own_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(np=np, jsl=jsl)
        folder = request.getfixturevalue("tmp_path")
        shutil.copytree(Path(__file__).parent / "tests/data/project", folder / "my-project")
        request.getfixturevalue("monkeypatch").chdir(folder)
