"""Runs the examples in the package's docstrings as tests, each in an empty folder."""

import numpy as np
import pytest

import jsl_napari as jsl

collect_ignore = ["jsl_napari/ui"]  # Its modules need a window, and tests/ui drives them.


@pytest.fixture(autouse=True)
def _example_in_own_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(np=np, jsl=jsl)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
