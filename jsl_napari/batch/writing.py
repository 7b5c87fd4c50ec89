"""Where each kind of output goes below the folder, and which writer makes it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.model import TrainedModel
from jsl_napari.backend.results.measures import Columns
from jsl_napari.batch.mosaic import Mosaic
from jsl_napari.batch.options import KINDS
from jsl_napari.batch.sources import Source
from jsl_napari.files.exports import (
    coco_writer,
    geojson_writer,
    nifti_writer,
    rasters,
    table,
    voc,
    zarr_writer,
)
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import MeasuredRegion, find_regions
from jsl_napari.files.scenes import flattened

MERGERS = {
    "coco": coco_writer.merge_coco,
    "coco_polygons": coco_writer.merge_coco,
    "table": table.merge_tables,
    "summary": table.merge_summaries,
}
"""The kinds of which a batch also writes one file for all its images."""


def legend_of(model: TrainedModel) -> Legend:
    """The model's classes, in default colours."""
    return Legend(dict(zip(model.class_ids, model.class_names, strict=True)))


def layers_for(kinds: Sequence[str]) -> set[str]:
    """What must be kept of each chunk to write these kinds. A thumbnail needs the labels."""
    if not kinds or set(kinds) - KINDS.keys():
        raise JslError(f"The outputs must be a list of some of {', '.join(KINDS)}, not {kinds!r}.")
    return {"labels", *(layer for kind in kinds for layer in KINDS[kind].layers)}


def merged_path(kind: str) -> Path:
    """The file that holds this kind of output for a whole batch."""
    return Path(kind + KINDS[kind].suffix)


def paths_of(kind: str, source: Source, legend: Legend, objects: int = 0) -> list[Path]:
    """The files of one kind for a source, in which there are so many `objects`."""
    if kind == "voc":
        stems = (f"{source.name}{suffix}" for suffix in voc.plane_suffixes(source.stack))
        return [path for stem in stems for path in voc.voc_paths(Path(kind), stem)]
    highest = {"labels": max(legend.names), "instances": objects}.get(kind, 0)
    suffix = KINDS[kind].suffix or rasters.raster_suffix(source.stack, highest)
    name = f"{source.name}".removesuffix(".ome" if kind == "zarr" else "")
    return [Path("" if kind == "labels" else kind, name + suffix)]


def check_fits(kinds: Sequence[str], source: Source, legend: Legend) -> None:
    """Refuse, before it is labelled, a source that one of the formats cannot hold."""
    if "voc" in kinds:
        voc.check_fits(source.stack, legend)
    if "zarr" in kinds:
        zarr_writer.check_fits(source.stack)
    if "nifti" in kinds:
        nifti_writer.check_fits(source.stack)


def count_objects(kinds: Sequence[str], mosaics: Sequence[Mosaic]) -> int:
    """The highest object id that an output of these kinds holds as a pixel value."""
    return max(own.count for own in mosaics) if "instances" in kinds else 0


def title_of(source: Source) -> str:
    """What an image is called inside its outputs: its name, with the suffix of its file."""
    name, file = source.name, source.title
    file = file if file.name == name.name else flattened(file)
    if file.name.startswith(name.name) or source.origin is None:
        name = name.with_name(file.name)
    return name.as_posix()


def tables(
    kind: str, source: Source, mosaics: Sequence[Mosaic], legend: Legend
) -> Iterator[Columns]:
    """The "table" or the "summary" of each frame of a source."""
    frames = source.frames
    for index, mosaic in zip(frames.indices(), mosaics, strict=True):
        assert mosaic.image is not None
        pixel, unit = mosaic.image.pixel, mosaic.image.unit
        if kind == "table":
            own = table.object_table(mosaic.table(legend.names), legend, unit)
        else:
            own = table.summary_table(mosaic.totals(), legend, pixel, unit)
        yield table.of_frame(own, title_of(source), frames, index, mosaic.novelty.unfamiliar)


def write(
    kind: str,
    folder: Path,
    source: Source,
    mosaics: Sequence[Mosaic],
    legend: Legend,
    voc_ids: Mapping[int, int],
) -> None:
    """Write one kind of output, given the mosaic of each frame of a source.

    `voc_ids` has the id under which the folder's VOC files hold each class.
    """
    like, frames, name = source.stack, source.frames, title_of(source)
    path = folder / paths_of(kind, source, legend, count_objects([kind], mosaics))[0]

    def maps(layer: str) -> list[Pixels]:
        return [getattr(mosaic, layer) for mosaic in mosaics]

    def planes(layer: str) -> Sequence[Pixels]:
        return frames.planes(maps(layer))

    def regions() -> Iterator[MeasuredRegion]:
        layers = planes("object_labels"), planes("instances"), planes("confidence")
        for plane in zip(*layers, like.indices(), strict=True):
            yield from (own for own in find_regions(*plane) if own.id or not mosaics[0].confirmed)

    match kind:
        case "labels" | "nifti":
            rasters.write_labels(path, planes("labels"), like, legend)
        case "instances":
            rasters.write_labels(path, planes("instances"), like)
        case "probabilities":
            classes = map(frames.planes, zip(*(own.probabilities for own in mosaics), strict=True))
            rasters.write_probabilities(path, zip(*classes, strict=True), like, legend)
        case "uncertainty":
            rasters.write_map(path, planes("uncertainty"), like)
        case "overlays":
            rasters.write_overlay(path, planes("labels"), like, legend, frames.volumes)
        case "table" | "summary":
            table.write_table(path, tables(kind, source, mosaics, legend))
        case "coco" | "coco_polygons":
            coco_writer.write_coco(path, regions(), like, legend, name, kind != "coco")
        case "geojson":
            geojson_writer.write_geojson(path, regions(), like, legend)
        case "voc":
            ids = planes("object_labels"), planes("instances")
            voc.write_voc(folder / kind, source.name, *ids, like, legend, name, voc_ids)
        case "zarr":
            zarr_writer.write_zarr(path, maps("labels"), maps("instances"), frames, legend)
        case "detections":
            coco_writer.write_detections(path, [own.detections for own in mosaics], frames, legend)
