"""Progress bars, notices and tables in a terminal. Only results go to stdout."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from jsl_napari.backend.core import devices
from jsl_napari.backend.core.progress import Snapshot, Work, finish

T = TypeVar("T")

_LOG_SECONDS = 30
"""The time between two lines of progress in a log file: enough to show life, and not to flood."""
_stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)


def tell(text: str) -> None:
    """Print a notice or an error on one line of stderr, above any progress bar."""
    _stderr.print(text, soft_wrap=True)


def tell_any(notice: str) -> None:
    """Print a notice, unless it is empty."""
    if notice:
        tell(notice)


def complain(text: str) -> None:
    """Print an error."""
    tell(f"Error: {text}")


class _Teller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def _telling_devices() -> Iterator[None]:
    """Print where each pretrained network runs, as it is loaded."""
    teller, level = _Teller(), devices.LOG.level
    devices.LOG.addHandler(teller)
    devices.LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        devices.LOG.removeHandler(teller)
        devices.LOG.setLevel(level)


def with_progress(work: Work[T]) -> T:
    """Finish `work` under a progress bar. A log file gets a line now and then instead."""
    from jsl_napari.project.jobs import NOTICE, on_compiling

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=_stderr,
        transient=True,
        redirect_stdout=False,
        disable=not (_stderr.is_terminal or _stderr.is_jupyter),
    )
    task = bar.add_task("Starting", total=None)
    told = time.monotonic()

    def watch(snapshot: Snapshot) -> None:
        nonlocal told
        fresh = snapshot.stage != bar.tasks[0].description
        if bar.disable and (fresh or time.monotonic() > told + _LOG_SECONDS):
            tell(f"{snapshot.stage}..." + f" {snapshot.done}/{snapshot.total}" * (not fresh))
            told = time.monotonic()
        bar.update(task, description=snapshot.stage, completed=snapshot.done, total=snapshot.total)

    with bar, closing(work), _telling_devices(), on_compiling(cache(lambda: tell(NOTICE))):
        return finish(work, watch)


def print_scores(report: dict[str, Any]) -> None:
    """Print an evaluation: its totals, then each class with its row of the confusion matrix."""
    table = Table("id", "class", box=None, pad_edge=False)
    for heading in ("IoU", "pixels", *(f"as {row['id']}" for row in report["classes"])):
        table.add_column(heading, justify="right")
    for row, counts in zip(report["classes"], report["confusion"], strict=True):
        shares = [f"{100 * count / row['pixels']:.1f}" for count in counts if row["pixels"]]
        iou = "-" if row["iou"] is None else f"{row['iou']:.1f}"
        table.add_row(str(row["id"]), row["name"], iou, str(row["pixels"]), *shares)
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    console.print(f"Pixel accuracy  {report['accuracy']:.1f}%")
    console.print(f"Mean IoU        {report['miou']:.1f}%")
    if objects := report["objects"]:
        console.print(
            f"Object F1       {objects['f1']:.1f}% at IoU 0.5, {objects['f1_75']:.1f}% at 0.75"
        )
        console.print(f"Objects         {objects['predicted']} predicted, {objects['true']} true")
        errors = objects["count_error"], objects["count_error_percent"]
        console.print("Count error     {:.1f} on average ({:.1f}%)".format(*errors))
    console.print(f"Images          {report['images']}\n")
    console.print(table)
    console.print('\n"as n" is the percentage of the class\'s pixels that were given id n.')
