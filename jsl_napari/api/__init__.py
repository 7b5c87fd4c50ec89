"""The Python interface. `jsl_napari` itself offers these names."""

from jsl_napari.api.arguments import read_annotation as read_annotation
from jsl_napari.api.large_result import LargeResult as LargeResult
from jsl_napari.api.outlining import Outliner as Outliner
from jsl_napari.api.prediction import Model as Model
from jsl_napari.api.prediction import load as load
from jsl_napari.api.prediction import queue as queue
from jsl_napari.api.projects import Project as Project
from jsl_napari.api.projects import open_project as open_project
from jsl_napari.api.training import train as train
from jsl_napari.api.training import train_files as train_files
from jsl_napari.backend.core.errors import JslError as JslError
from jsl_napari.backend.core.object_rules import Range as Range
from jsl_napari.backend.corrections.edits import Edit as Edit
from jsl_napari.backend.corrections.edits import ban as ban
from jsl_napari.backend.corrections.edits import pin as pin
from jsl_napari.backend.results.queue import Place as Place
from jsl_napari.backend.results.result import Result as Result
from jsl_napari.backend.settings import Settings as Settings
from jsl_napari.batch.run import Outcome as Outcome
from jsl_napari.files.folders import list_images as list_images
from jsl_napari.files.images.opening import open_image as open_image
from jsl_napari.files.images.opening import read_image as read_image
from jsl_napari.files.stack import Stack as Stack
