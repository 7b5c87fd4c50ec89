"""Starting the window where it cannot open."""

import subprocess
import sys

WITHOUT_QT = """
import sys
sys.modules["qtpy"] = None
from jsl_napari import JslError
from jsl_napari.ui.contributions.launch import launch
try:
    launch([], None, None)
except JslError as error:
    print(error)
"""


def test_a_missing_qt_binding_gets_a_message():
    done = subprocess.run([sys.executable, "-c", WITHOUT_QT], capture_output=True, text=True)
    assert "needs a Qt binding" in done.stdout, done.stderr
