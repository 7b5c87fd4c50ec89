"""Only ui/napari_compat.py depends on napari's internals, and the process is left as it is."""

import ast
import gc
import sys
from pathlib import Path

import pytest
from napari.components import LayerList, ViewerModel
from napari.layers import Labels

import jsl_napari.ui

UI = Path(jsl_napari.ui.__file__).parent


def intrusions(source):
    """Other objects' private names, imports from napari's private parts, and patched methods."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            private = node.attr.startswith("_") and not node.attr.endswith("__")
            method = any(
                callable(getattr(owner, node.attr, None))
                for owner in (LayerList, ViewerModel, Labels)
            )
            if private or (method and isinstance(node.ctx, ast.Store)):
                yield ast.unparse(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{own.name}".strip(".") for own in node.names]
            for name in names:
                if name.startswith("napari_") or (name.startswith("napari") and "._" in name):
                    yield name


@pytest.mark.parametrize(
    "source",
    [
        "viewer.window._qt_viewer",
        "from napari._qt import containers",
        "import napari_builtins",
        "layer.as_layer_data_tuple = None",
        "viewer.layers.insert = None",
    ],
)
def test_each_kind_of_intrusion_is_noticed(source):
    assert len([*intrusions(source)]) == 1


def test_only_one_module_touches_napari_s_internals():
    found = {path.name: [*intrusions(path.read_text("utf-8"))] for path in UI.rglob("*.py")}
    assert found.pop("napari_compat.py")
    assert {name: own for name, own in found.items() if own} == {}


def test_the_dock_leaves_the_interpreter_alone(request):
    def settings():
        return sys.getswitchinterval(), gc.get_threshold(), gc.isenabled()

    before, frozen = settings(), gc.get_freeze_count()
    request.getfixturevalue("user").wait()
    assert settings() == before
    assert gc.get_freeze_count() <= frozen
