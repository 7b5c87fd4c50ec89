"""The `jsl` command. Each subcommand imports what it needs, so that help comes at once."""

import atexit
import gc
import logging
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from jsl_napari.backend.core.errors import JslError
from jsl_napari.cli.caches import ensure_cache_folder
from jsl_napari.cli.flags import Axes, Channels, ModelName, listed
from jsl_napari.cli.predict_command import predict
from jsl_napari.cli.rules_command import rules
from jsl_napari.cli.train_command import evaluate, train
from jsl_napari.terminal import complain, tell

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_INTERRUPTED = 130
"""The exit status after Ctrl-C, by the shells' convention: 128 plus the number of SIGINT."""
_GC_THRESHOLD = 50_000
"""New objects between two searches for cycles. Python's own is at most 2,000."""


@app.callback(invoke_without_command=True)
def _bare(context: typer.Context) -> None:
    """Label images, see why, and correct. With no command, open the window on a sample."""
    if context.invoked_subcommand is None:
        view()


@app.command()
def view(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help="A project, images, or folders of them."),
    ] = None,
    model: ModelName = None,
    axes: Axes = None,
    channels: Channels = None,
) -> None:
    """Open napari with the docks: on your work, or on a labelled sample."""
    from jsl_napari.ui.contributions.launch import launch

    launch(paths or [], model, axes, listed(channels))


for command in (train, predict, evaluate, rules):
    app.command()(command)


def _interrupt(*_: object) -> None:
    """Ctrl-C lets the steps in progress end. A second one does not wait, which is as safe."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _own_the_process() -> None:
    """Settings for the whole process, which only the `jsl` command itself may make."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    # Numba and SciPy make many lasting objects. Searching them for cycles slows start and exit.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    ensure_cache_folder()


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Bad input ends it with one sentence and exit status 1."""
    for decoder in ("tifffile", "imagecodecs", "roifile"):  # They log what we go on to report.
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    if arguments is None:
        _own_the_process()
    try:
        app(arguments, prog_name="jsl")
    except SystemExit as end:
        if end.code == _INTERRUPTED:
            tell("Stopped. What was finished is kept, and no file is left half written.")
        raise
    except JslError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        complain("There is not enough memory. Use fewer images, or smaller ones.")
    sys.exit(1)
