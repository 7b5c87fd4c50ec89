"""The examples of the README and the manual run, each page in order, on made-up files.

A block after the comment `<!-- not run: why -->` is only parsed. A line of `jsl` with a word in
capitals is a synopsis, and `jsl view` stops short of the window.
"""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import jsl_napari as jsl
from jsl_napari.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- not run:.*?-->\n)?^```(\w*)\n((?s:.*?))^```", re.M)
SYNOPSIS = re.compile(r"\b(MODEL|IMAGES|LABELS|PROJECT|PATH|DIR)\b")


def examples(page):
    """Each Python block and each `jsl` command of a page, with whether to run it."""
    for skipped, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield compile(text, page.name, "exec"), not skipped
            continue
        for line in text.replace("\\\n", " ").splitlines():
            if line.startswith("jsl ") and not SYNOPSIS.search(line):
                yield shlex.split(line, comments=True)[1:], not skipped


PAGES = [p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if [*examples(p)]]


@pytest.fixture(scope="module")
def files(tmp_path_factory, scene, model_file):
    """What the examples may name."""
    folder = tmp_path_factory.mktemp("examples")
    scenes = [scene(seed, ids=(1, 2, 3)) for seed in range(5)]
    for kind, arrays in zip(("images", "labels"), zip(*scenes, strict=True), strict=True):
        (folder / kind).mkdir()
        for i, array in enumerate(arrays):
            Image.fromarray(array).save(folder / kind / f"{i}.png")
    (folder / "classes.txt").write_text("sky\ngrass\nball\n")
    Image.fromarray(scenes[0][0]).save(folder / "photo.jpg")
    planes = np.array([image.transpose(2, 0, 1) for image, _ in scenes[:3]])
    tifffile.imwrite(folder / "stack.tif", planes, imagej=True, metadata={"axes": "ZCYX"})
    shutil.copy(model_file, folder / "mine.jsl")
    shutil.copytree(ROOT / "sample_data", folder / "sample_data")
    shutil.copytree(ROOT / "tests/data/project", folder / "my-project")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, files, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    viewed = []
    monkeypatch.setattr(
        "jsl_napari.ui.contributions.launch.launch", lambda paths, *_: viewed.extend(paths)
    )
    image, strokes = scene(0, ids=(1, 2, 3))
    names = {"jsl": jsl, "image": image, "strokes": strokes}
    for example in (example for example, runs in examples(page) if runs):
        if isinstance(example, list):
            with pytest.raises(SystemExit) as end:
                main(example)
            assert end.value.code == 0, example
        else:
            exec(example, names)
    assert all(path.exists() for path in viewed)


def test_every_public_name_is_documented():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in jsl.__all__ if not re.search(rf"(?i)\b{name}\b", text)] == []
    assert all(getattr(jsl, name) for name in jsl.__all__)


@pytest.mark.parametrize("name", jsl.__all__)
def test_every_public_name_has_an_example(name):
    assert re.search(r"^Examples\n-+\n(?s:.*)>>> ", inspect.getdoc(getattr(jsl, name)), re.M)
