"""A CSV table with a row for each object."""

import codecs
import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.files.access import reading, replacing
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.measures import COLUMNS, measure_objects
from jsl_napari.files.frames import Frames, Index

_ENCODING = "utf-8-sig"  # Without the mark, Excel takes UTF-8 for a local code page.
_LAST_COLUMN = "unfamiliar"  # After the means, so that no other column moves.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(t|e|y|[a-z]*(ary|ch|il|ust|ber))?"
_NOT_TEXT = re.compile(
    r"\s*[-=+@'].*|[\t\r].*"  # a formula
    r"|(?=.*\d)[-+\d\s.,:/%e$€£()]+(am|pm)?|true|false"  # a number, a time or a truth value
    rf"|{_MONTH}[- ]?\d+|\d+[- ]?{_MONTH}[- \d]*",  # a date, as the gene OCT4 is taken for
    re.IGNORECASE | re.DOTALL,
)


def write_table(
    path: Path,
    maps: Iterable[tuple[Pixels, Pixels, Pixels]],
    frames: Frames,
    legend: Legend,
    name: str,
    unfamiliar: Collection[Index] = (),
) -> None:
    """Write the objects of the image `name`, measured in its own unit.

    `maps` has the labels, the instances and the confidence of each of its `frames`. `unfamiliar`
    holds the indices of those that are unlike the training.
    """
    like, columns = frames.stack, COLUMNS[len(frames.shape)].split()
    header = ["image", *(f"plane_{axis.lower()}" for axis in frames.axes)]
    header += ["id", "class_id", "class", "confidence", "unit", *columns]
    header += [f"mean_{i}_{own}".rstrip("_") for i, own in enumerate(like.channel_names)]
    image, titles = as_text(name), {id_: as_text(own) for id_, own in legend.names.items()}

    def rows() -> Iterator[list[object]]:
        for index, (labels, instances, confidence) in zip(frames.indices(), maps, strict=True):
            found = measure_objects(
                labels, instances, frames.pixel, frames.image(index), confidence
            )
            values = (found[key].tolist() for key in ("id", "class_id", "means", *columns))
            for id_, class_id, (sure, *means), *measures in zip(*values, strict=True):
                yield [
                    *(image, *index, id_, class_id, titles.get(class_id, "")),
                    *(_number(sure), like.scale.unit, *map(_number, (*measures, *means))),
                    int(index in unfamiliar),
                ]

    _write(path, [*header, _LAST_COLUMN], rows())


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


def as_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run, or turn into a number or a date."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def _number(value: float) -> object:
    if isinstance(value, int):
        return value
    return f"{value:.9g}" if math.isfinite(value) else ""


def _read(path: Path) -> Iterator[list[str]]:
    with reading(path, "a table of objects") as stream:
        yield from csv.reader(codecs.iterdecode(stream, _ENCODING))


def _write(path: Path, header: list[str], rows: Iterable[list[object]]) -> None:
    with replacing(path) as stream:
        writer = csv.writer(codecs.getwriter(_ENCODING)(stream, "replace"))
        writer.writerow(header)
        writer.writerows(rows)
