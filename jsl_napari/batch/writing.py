"""Where each kind of output goes below the folder, and which writer makes it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.options import KINDS
from jsl_napari.batch.sources import Source
from jsl_napari.batch.stitching import Mosaic
from jsl_napari.files.exports import coco_writer, geojson_writer, rasters, table, voc
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import MeasuredRegion, find_regions

MERGERS = {"coco": coco_writer.merge_coco, "table": table.merge_tables}
"""The kinds of which a batch also writes one file for all its images."""


def legend_of(model: TrainedModel) -> Legend:
    """The model's classes, in default colours."""
    return Legend(dict(zip(model.class_ids, model.class_names, strict=True)))


def layers_for(kinds: Sequence[str]) -> set[str]:
    """What must be kept of each chunk to write these kinds."""
    if not kinds or set(kinds) - KINDS.keys():
        raise JslError(f"The outputs must be a list of some of {', '.join(KINDS)}, not {kinds!r}.")
    return {layer for kind in kinds for layer in KINDS[kind].layers}


def merged_path(kind: str) -> Path:
    """The file that holds this kind of output for a whole batch."""
    return Path(kind + KINDS[kind].suffix)


def paths_of(kind: str, source: Source, legend: Legend, objects: int = 0) -> list[Path]:
    """The files of one kind for a source, in which there are so many `objects`."""
    if kind == "voc":
        return voc.voc_paths(Path(kind), source.name)
    highest = {"labels": max(legend.names), "instances": objects}.get(kind, 0)
    suffix = KINDS[kind].suffix or rasters.raster_suffix(source.stack, highest)
    return [Path("" if kind == "labels" else kind, f"{source.name}{suffix}")]


def check_fits(kinds: Sequence[str], source: Source, legend: Legend) -> None:
    """Refuse, before it is labelled, a source that one of the formats cannot hold."""
    if "voc" in kinds:
        voc.check_fits(source.stack, legend)


def count_objects(kinds: Sequence[str], planes: Sequence[Mosaic]) -> int:
    """The highest object id that an output of these kinds holds as a pixel value."""
    return max(plane.count for plane in planes) if "instances" in kinds else 0


def title_of(source: Source) -> str:
    """What an image is called inside its outputs: its name, with the suffix of its file."""
    name, file = source.name, source.title
    if file.name.startswith(name.name) or source.origin is None:
        name = name.with_name(file.name)
    return name.as_posix()


def write(
    kind: str,
    folder: Path,
    source: Source,
    planes: Sequence[Mosaic],
    legend: Legend,
    voc_ids: Mapping[int, int],
) -> None:
    """Write one kind of output for the labelled `planes` of a source.

    `voc_ids` has the id under which the folder's VOC files hold each class.
    """
    like, name = source.stack, title_of(source)
    path = folder / paths_of(kind, source, legend, count_objects([kind], planes))[0]
    match kind:
        case "labels":
            rasters.write_labels(path, [plane.labels for plane in planes], like, legend)
        case "instances":
            rasters.write_labels(path, [plane.instances for plane in planes], like)
        case "probabilities":
            maps = [plane.probabilities for plane in planes]
            rasters.write_probabilities(path, maps, like, legend)
        case "uncertainty":
            rasters.write_map(path, [plane.uncertainty for plane in planes], like)
        case "overlays":
            rasters.write_overlay(path, [plane.labels for plane in planes], like, legend)
        case "table":
            unfamiliar = {plane.plane.index for plane in planes if plane.novelty.unfamiliar}
            table.write_table(path, _regions(source, planes), like, legend, name, unfamiliar)
        case "coco":
            coco_writer.write_coco(path, _regions(source, planes), like, legend, name)
        case "geojson":
            geojson_writer.write_geojson(path, _regions(source, planes), like, legend)
        case "voc":
            labels, objects = planes[0].labels, planes[0].instances
            voc.write_voc(folder / kind, source.name, labels, objects, like, legend, name, voc_ids)
        case "detections":
            coco_writer.write_detections(path, [plane.detections for plane in planes], like, legend)


def _regions(source: Source, planes: Sequence[Mosaic]) -> Iterator[MeasuredRegion]:
    for index, plane in zip(source.stack.indices(), planes, strict=True):
        image = source.stack.plane(index)
        yield from find_regions(plane.labels, plane.instances, image, plane.confidence, index)
