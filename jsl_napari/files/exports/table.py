"""CSV tables: one with a row for each object, and summaries with a row for each class or image."""

import codecs
import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jsl_napari.backend.core.object_columns import SHAPES, numbered
from jsl_napari.backend.results.measures import ClassTotals, Columns, MeasuredImage
from jsl_napari.files.access import reading, replacing
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.frames import Frames, Index

BY_IMAGE = "summary_by_image.csv"
"""The file beside a folder's summary that has the same numbers, with a row for each image."""
_ROWS = 10_000
"""So many rows are turned into text at a time, which bounds the memory."""
_ENCODING = "utf-8-sig"  # Without the mark, Excel takes UTF-8 for a local code page.
_LAST_COLUMN = "unfamiliar"  # Programs may take it by its place.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(t|e|y|[a-z]*(ary|ch|il|ust|ber))?"
_NOT_TEXT = re.compile(
    r"\s*[-=+@'].*|[\t\r].*"  # a formula
    r"|(?=.*\d)[-+\d\s.,:/%e$€£()]+(am|pm)?|true|false"  # a number, a time or a truth value
    rf"|{_MONTH}[- ]?\d+|\d+[- ]?{_MONTH}[- \d]*",  # a date, as the gene OCT4 is taken for
    re.IGNORECASE | re.DOTALL,
)


def measured_image(frames: Frames, index: Index) -> MeasuredImage:
    """One frame with every channel of its file: those that are labelled, and then the others.

    One of those that has no name, and another number in its file, is named after that number.
    """
    like, whole = frames.stack, replace(frames.stack, chosen=None)
    labelled, names = like.chosen or range(whole.channels), whole.channel_names
    channels = [(place, names[place]) for place in labelled]
    for place in sorted({*range(whole.channels)} - {*labelled}):
        channels.append((place, names[place] or f"channel{place}" * (place != len(channels))))
    pixels, microns = replace(frames, stack=whole).image(index), like.spacing and like.spacing[1]
    return MeasuredImage(pixels, channels, frames.pixel, like.scale.unit, microns)


def object_table(measured: Columns, legend: Legend, unit: str) -> Columns:
    """The `measured` columns, with the names of the classes and the unit."""
    ids, classes = measured["id"], measured["class_id"]
    known, places = np.unique(classes, return_inverse=True)
    names = np.array([legend.names.get(id_, "") for id_ in known.tolist()], object)[places]
    first = {"id": ids, "class_id": classes, "class": names, "confidence": measured["confidence"]}
    return first | {"unit": np.full(len(ids), unit, object)} | measured


def summary_table(
    totals: ClassTotals, legend: Legend, pixel: Sequence[float], unit: str
) -> Columns:
    """A row for each class of the `legend`, whether or not the frame has any of it."""
    content, size = SHAPES[len(pixel)].split()[0], math.prod(pixel)
    with np.errstate(invalid="ignore"):
        return {
            "class_id": np.array(legend.ids),
            "class": np.array([*legend.names.values()], object),
            "count": totals.objects,
            "unit": np.full(len(legend.ids), unit, object),
            content: totals.pixels * size,
            "fraction": totals.pixels / totals.pixels.sum(),
            f"object_{content}": totals.object_pixels * size,
            f"mean_{content}": totals.object_pixels * size / totals.objects,
            "pixels": totals.pixels,
        }


def of_frame(table: Columns, name: str, frames: Frames, index: Index, unfamiliar: bool) -> Columns:
    """The `table` with the columns that say which frame of the image `name` it is of."""
    rows, places = len(table["class_id"]), zip(frames.axes.lower(), index, strict=True)
    planes = {f"plane_{axis}": np.full(rows, at) for axis, at in places}
    last = {_LAST_COLUMN: np.full(rows, int(unfamiliar))}
    return {"image": np.full(rows, name, object)} | planes | table | last


def write_table(path: Path, tables: Iterable[Columns]) -> None:
    """Write one or more tables with the same columns, below each other."""
    first = next(rest := iter(tables))
    _write(path, [*first], chain.from_iterable(map(text_rows, chain([first], rest))))


def text_rows(table: Columns) -> Iterator[Sequence[object]]:
    """The rows of a table as cells for a spreadsheet. A number that is not finite is empty."""
    for start in range(0, len(next(iter(table.values()))), _ROWS):
        yield from zip(*(_cells(own[start : start + _ROWS]) for own in table.values()), strict=True)


def _cells(values: NDArray) -> list[object]:
    cells = values.tolist()
    if values.dtype.kind == "f":
        return [f"{value:.9g}" if math.isfinite(value) else "" for value in cells]
    if values.dtype.kind == "O":
        return [*map({text: as_text(text) for text in {*cells}}.get, cells)]
    return cells


def read_table(path: Path) -> Columns:
    """A table of ours. Empty numbers are NaN."""
    header, *lines = _read(path)
    table = {}
    for place, name in enumerate(header):
        cells = [line[place] for line in lines]
        if name in ("image", "class", "unit"):
            table[name] = np.array([cell.removeprefix("'") for cell in cells], object)
        else:
            whole = all(map(str.isdecimal, cells))
            table[name] = np.array([cell or "nan" for cell in cells], float).astype(
                int if whole else float
            )
    return table


def merge_tables(
    paths: Sequence[Path], target: Path, only: Mapping[Path, Collection[str]] | None = None
) -> None:
    """Join tables of ours into one, which has all the columns that any of them has.

    Of a file that is in `only`, just the images that it names are taken.
    """
    columns = dict.fromkeys(column for path in paths for column in next(_read(path)))
    header = sorted(columns, key=lambda column: column == _LAST_COLUMN)

    def rows(path: Path, images: Collection[str] | None) -> Iterator[list[object]]:
        wanted = {*map(as_text, images or ())}
        columns = next(lines := _read(path))
        for line in lines:
            cells: Mapping[str, str] = dict(zip(columns, line, strict=True))
            if images is None or cells["image"] in wanted:
                yield [cells.get(column, "") for column in header]

    _write(target, header, (row for path in paths for row in rows(path, (only or {}).get(path))))


def merge_summaries(
    paths: Sequence[Path], target: Path, only: Mapping[Path, Collection[str]] | None = None
) -> None:
    """As `merge_tables`, and write the same numbers beside it with a row for each frame."""
    merge_tables(paths, target, only)
    header, *lines = _read(target)
    keys = [c for c in header if c in ("image", "unit", _LAST_COLUMN) or c.startswith("plane_")]
    numbers = [c for c in header if c not in (*keys, "class_id", "class", "pixels")]
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    classes: dict[tuple[int, str], None] = {}
    for cells in (dict(zip(header, line, strict=True)) for line in lines):
        row = rows.setdefault(tuple(cells[key] for key in keys), {key: cells[key] for key in keys})
        classes[own := (int(cells["class_id"]), cells["class"].removeprefix("'"))] = None
        row |= {numbered(column, *own): cells[column] for column in numbers}
    wide = [*keys[:-1], *(numbered(c, *own) for c in numbers for own in classes), _LAST_COLUMN]
    cells_by_image = ([row.get(column, "") for column in wide] for row in rows.values())
    _write(target.with_name(BY_IMAGE), wide, cells_by_image)


def as_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run, or turn into a number or a date."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def _read(path: Path) -> Iterator[list[str]]:
    with reading(path, "a table of objects") as stream:
        yield from csv.reader(codecs.iterdecode(stream, _ENCODING))


def _write(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as stream:
        writer = csv.writer(codecs.getwriter(_ENCODING)(stream, "replace"))
        writer.writerow(header)
        writer.writerows(rows)
