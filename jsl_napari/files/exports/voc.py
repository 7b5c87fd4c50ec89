"""One image's results in the folders of PASCAL VOC."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.files.access import replacing
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.exports.rasters import note_of, raster_suffix, write_labels, write_png
from jsl_napari.files.folders import VOC_CLASSES, VOC_NAMES, VOC_OBJECTS
from jsl_napari.files.label_files import VOID, voc_palette
from jsl_napari.files.stack import Stack


def voc_paths(folder: Path, stem: Path | str) -> list[Path]:
    """The files of one image: its classes, its objects and their boxes."""
    places = (VOC_CLASSES, ".png"), (VOC_OBJECTS, ".png"), ("Annotations", ".xml")
    return [folder / place / f"{stem}{suffix}" for place, suffix in places]


def check_fits(like: Stack, legend: Legend) -> None:
    """Refuse a result that VOC cannot hold."""
    if raster_suffix(like, max(legend.names)) != ".png":
        raise JslError("VOC holds one plane of up to 100 megapixels, with ids up to 65,535.")


def write_voc(
    folder: Path,
    stem: Path | str,
    labels: Pixels,
    instances: Pixels,
    like: Stack,
    legend: Legend,
    name: str,
) -> None:
    """Write the files of `voc_paths` for the image `name`, and the list of class names."""
    check_fits(like, legend)
    classes, objects, boxes = voc_paths(folder, stem)
    _write_ids(classes, labels, like, legend)
    _write_ids(objects, instances, like, None)
    root = ElementTree.Element("annotation")
    size = {"width": like.shape[1], "height": like.shape[0], "depth": like.channels}
    _add_elements(root, {"filename": name, "size": size, "segmented": 1})
    for region in find_regions(labels, instances):
        if region.id:
            rows, columns = region.box  # VOC counts from 1, and includes both ends.
            box = {"xmin": columns.start + 1, "ymin": rows.start + 1}
            box |= {"xmax": columns.stop, "ymax": rows.stop}
            facts = {"pose": "Unspecified", "truncated": 0, "difficult": 0, "bndbox": box}
            _add_elements(root, {"object": {"name": legend.title(region.class_id), **facts}})
    ElementTree.indent(root)
    with replacing(boxes) as stream:
        ElementTree.ElementTree(root).write(stream, "utf-8", xml_declaration=True)
    lines = ["_background_", *(legend.title(id_) for id_ in range(1, max(legend.names) + 1))]
    with replacing(folder / VOC_NAMES) as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode())


def _write_ids(path: Path, ids: Pixels, like: Stack, legend: Legend | None) -> None:
    """In VOC's palette, where -1 becomes void; or as grey, where the ids do not fit that."""
    values = read(ids)
    if max(int(values.max()), *(legend.names if legend else [0])) >= VOID:
        write_labels(path, [values], like, legend)
        return
    indices = values.clip(-1 if values.dtype.kind == "i" else 0).astype(np.uint8)
    write_png(path, indices, like, note_of(like, legend), voc_palette())


def _add_elements(parent: ElementTree.Element, children: dict[str, object]) -> None:
    for tag, value in children.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add_elements(child, value)
        else:
            child.text = str(value)
