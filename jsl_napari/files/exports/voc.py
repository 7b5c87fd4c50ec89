"""Results in the folders of PASCAL VOC: each image's files, and the list of their classes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.labels import ClassMatcher
from jsl_napari.backend.core.pixels import Pixels, read
from jsl_napari.files.access import replacing
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import find_regions
from jsl_napari.files.exports.rasters import note_of, raster_suffix, write_labels, write_png
from jsl_napari.files.folders import VOC_CLASSES, VOC_NAMES, VOC_OBJECTS
from jsl_napari.files.label_files import VOID, plane_suffixes, voc_palette
from jsl_napari.files.stack import Stack


def voc_paths(folder: Path, stem: Path | str) -> list[Path]:
    """The files of one image: its classes, its objects and their boxes."""
    places = (VOC_CLASSES, ".png"), (VOC_OBJECTS, ".png"), ("Annotations", ".xml")
    return [folder / place / f"{stem}{suffix}" for place, suffix in places]


def check_fits(like: Stack, legend: Legend) -> None:
    """Refuse a result that VOC cannot hold."""
    if raster_suffix(_first_plane(like), max(legend.names)) != ".png":
        raise JslError("VOC holds planes of up to 100 megapixels, with ids up to 65,535.")


def write_voc(
    folder: Path,
    stem: Path | str,
    labels: Iterable[Pixels],
    instances: Iterable[Pixels],
    like: Stack,
    legend: Legend,
    name: str,
    ids: Mapping[int, int] | None = None,
) -> None:
    """Write the files of each plane of the image `name`, with the `ids` of `join_class_list`."""
    if ids and any(old != new for old, new in ids.items()):
        table = np.array([ids.get(id_, 0) for id_ in range(max(ids) + 1)])
        labels = (table[read(plane)] for plane in labels)
        names = {ids[id_]: own for id_, own in legend.names.items()}
        legend = Legend(names, dict(zip(names, legend.colours, strict=True)))
    check_fits(like, legend)
    for suffix, classes, objects in zip(plane_suffixes(like), labels, instances, strict=True):
        paths = voc_paths(folder, f"{stem}{suffix}")
        _write_plane(paths, read(classes), read(objects), _first_plane(like), legend, name)


def _first_plane(like: Stack) -> Stack:
    return like.plane([0] * len(like.planes)).as_stack()


def _write_plane(
    paths: Sequence[Path], labels: Pixels, instances: Pixels, like: Stack, legend: Legend, name: str
) -> None:
    classes, objects, boxes = paths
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
            facts["object_id"] = region.id
            _add_elements(root, {"object": {"name": legend.title(region.class_id), **facts}})
    ElementTree.indent(root)
    with replacing(boxes) as stream:
        ElementTree.ElementTree(root).write(stream, "utf-8", xml_declaration=True)


def join_class_list(lines: Sequence[str], legend: Legend) -> tuple[list[str], dict[int, int]]:
    """The `lines` of a list of names with the classes of `legend`, and the id of each of those.

    Line n names id n, from 0, and no name in it changes. A class takes the id of its namesake, or
    else keeps its own. If another class has that, it gets a new one.
    """
    unnamed = Legend({}).title
    listed = {id_: "" if line == unnamed(id_) else line for id_, line in enumerate(lines) if id_}
    known, names = ClassMatcher(listed), {i: tidy_name(own) for i, own in legend.names.items()}
    ids = {i: i for i, name in names.items() if i == 0 or (name and listed.get(i) == name)}
    for id_ in sorted(names.keys() - ids.keys(), key=lambda i: (not known.named(names[i]), i)):
        found = known.match(id_, names[id_]) or (None if id_ in listed else id_)
        if found is None or found in ids.values():
            found = max(*listed, *names) + 1
        ids[id_], listed[found] = found, listed.get(found) or names[id_]
    titles = map(Legend(listed).title, range(1, max(listed, default=0) + 1))
    return ["_background_", *titles], ids


def write_class_list(folder: Path, lines: Sequence[str]) -> None:
    """Write the list of names, as labelme does."""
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
