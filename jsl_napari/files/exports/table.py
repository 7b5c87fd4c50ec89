"""A CSV table with a row for each object."""

import codecs
import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jsl_napari.files.access import reading, replacing
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import LENGTHS, MeasuredRegion, measure
from jsl_napari.files.stack import Stack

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
    regions: Iterable[MeasuredRegion],
    like: Stack,
    legend: Legend,
    name: str,
    unfamiliar: Collection[tuple[int, ...]] = (),
) -> None:
    """Write the objects among the `regions` of the image `name`, measured in its own unit.

    `unfamiliar` holds the indices of the planes that are unlike the training.
    """
    means = [f"mean_{i}_{own}".rstrip("_") for i, own in enumerate(like.channel_names)]
    planes = [f"plane_{axis.lower()}" for axis in like.plane_axes]
    header = ["image", *planes, "id", "class_id", "class", "confidence", "unit", "area", *LENGTHS]
    header += ["eccentricity", "circularity", "pixels", "top", "left", "bottom", "right", *means]
    image, titles = as_text(name), {id_: as_text(own) for id_, own in legend.names.items()}

    def row(region: MeasuredRegion) -> list[object]:
        return [
            *(image, *region.plane, region.id, region.class_id, titles.get(region.class_id, "")),
            *(_number(region.confidence), like.scale.unit),
            *map(_number, measure(region.runs, like.scale.pixel).values()),
            *(region.area, *region.box.start, *region.box.stop),
            *map(_number, region.means or [None] * len(means)),
            int(region.plane in unfamiliar),
        ]

    _write(path, [*header, _LAST_COLUMN], (row(region) for region in regions if region.id))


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


def _number(value: float | None) -> str:
    return f"{value:.9g}" if value is not None and math.isfinite(value) else ""


def _read(path: Path) -> Iterator[list[str]]:
    with reading(path, "a table of objects") as stream:
        yield from csv.reader(codecs.iterdecode(stream, _ENCODING))


def _write(path: Path, header: list[str], rows: Iterable[list[object]]) -> None:
    with replacing(path) as stream:
        writer = csv.writer(codecs.getwriter(_ENCODING)(stream, "replace"))
        writer.writerow(header)
        writer.writerows(rows)
