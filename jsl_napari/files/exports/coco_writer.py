"""Objects as JSON for vision tools: COCO's instance segmentation, and lists of scored boxes."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from jsl_napari.backend.core.object_columns import SHAPES
from jsl_napari.files.access import read_json, reading, replacing, write_json
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.objects import MeasuredRegion, polygons_of
from jsl_napari.files.frames import Frames
from jsl_napari.files.metadata import KEY, describe_image
from jsl_napari.files.runs import Runs
from jsl_napari.files.stack import Stack

_HEAD = {"info": {"description": KEY}, "licenses": []}


def write_coco(
    path: Path,
    regions: Iterable[MeasuredRegion],
    like: Stack,
    legend: Legend,
    name: str,
    polygons: bool = False,
) -> None:
    """Write the regions of the image `name`. What a class has outside objects is a crowd.

    Each plane of a stack is an image of the same name, with its index as `plane`. With
    `polygons`, objects are outlined. A crowd is always a run-length mask, as COCO has it.
    """
    height, width = like.shape
    image_ids = {index: id_ for id_, index in enumerate(like.indices(), 1)}
    common = {"file_name": name, "height": height, "width": width, KEY: describe_image(like)}
    images = [
        {"id": id_, **common, **({"plane": at} if at else {})} for at, id_ in image_ids.items()
    ]
    categories = [
        {"id": int(id_), "name": own, "supercategory": "", "color": legend.rgb(id_)}
        for id_, own in legend.names.items()
    ]
    annotations = (
        {
            "id": id_,
            "image_id": image_ids[region.plane],
            "category_id": region.class_id,
            "object_id": region.id,
            "iscrowd": int(not region.id),
            "area": region.area,
            "bbox": _bbox(region),
            **({} if region.confidence is None else {"score": round(region.confidence, 4)}),
            "segmentation": _outlines(region)
            if polygons and region.id
            else {
                "size": [height, width],
                "counts": _counts(region.runs, height, width),
            },
        }
        for id_, region in enumerate(regions, 1)
    )
    write_json(
        path, {**_HEAD, "images": images, "categories": categories}, "annotations", annotations
    )


def _bbox(region: MeasuredRegion) -> list[int]:
    """COCO's box: x, y, width and height."""
    return [*region.box.start[::-1], *region.box.shape[::-1]]


def _outlines(region: MeasuredRegion) -> list[list[float]]:
    """A flat list of x and y for each part of a region.

    COCO knows no holes, so the outline runs in to each hole and back along one line.
    """
    parts = []
    for ring, *holes in (polygon for part in polygons_of(region) for polygon in part):
        for hole in holes:
            gaps, nearest = KDTree(ring).query(hole)
            start, at = gaps.argmin(), nearest[gaps.argmin()]
            ring[at:at] = [ring[at], *hole[start:-1], *hole[: start + 1]]
        parts.append(np.ravel(ring[:-1]).tolist())
    return parts


def _counts(runs: Runs, height: int, width: int) -> str | list[int]:
    """COCO's compressed string; or a plain list where pycocotools would overflow on that."""
    from pycocotools import mask

    counts = runs.counts(height, width).tolist()
    if height * width >= 2**29 or min(counts[:3]) >= 2**24:
        return counts
    rle = {"size": [height, width], "counts": counts}
    return mask.frPyObjects(rle, height, width)["counts"].decode()


def merge_coco(
    paths: Sequence[Path],
    target: Path,
    only: Mapping[Path, Collection[str]] | None = None,
    info: Mapping[str, str] | None = None,
) -> None:
    """Join COCO files of ours, holding one in memory at a time.

    Of a file that is in `only`, just the images that it names are taken. Where files give one id
    to different classes, the first keeps it. `info` is added to COCO's record of that name.
    """
    images: list[dict[str, Any]] = []
    categories: dict[tuple[int, str], dict[str, Any]] = {}
    renumbered = []
    for path in paths:
        document, image_ids, category_ids = _read(path), {}, {}
        for image in document["images"]:
            if not only or path not in only or image["file_name"] in only[path]:
                image_ids[image["id"]] = len(images) + 1
                images.append({**image, "id": len(images) + 1})
        for category in document["categories"]:
            id_, used = category["id"], {own["id"] for own in categories.values()}
            new = {**category, "id": max(used) + 1 if id_ in used else id_}
            category_ids[id_] = categories.setdefault((id_, category["name"]), new)["id"]
        renumbered.append((path, image_ids, category_ids))

    def moved() -> Iterator[dict[str, Any]]:
        for path, image_ids, category_ids in renumbered:
            for own in _read(path)["annotations"]:
                if image := image_ids.get(own["image_id"]):
                    yield own | {"image_id": image, "category_id": category_ids[own["category_id"]]}

    head = {**_HEAD, "images": images, "categories": list(categories.values())}
    head["info"] = {"description": KEY, **(info or {})}
    write_json(target, head, "annotations", ({**a, "id": id_} for id_, a in enumerate(moved(), 1)))


def _read(path: Path) -> Any:
    with reading(path, "a COCO file") as stream:
        return read_json(stream)


def write_detections(
    path: Path, every: Iterable[Iterable[Any]], frames: Frames, legend: Legend
) -> None:
    """Write the detections of each of the `frames` as one JSON list.

    Each has a `class_id`, a `score`, and a `box` that is (top, left, bottom, right) or, in a
    volume, (front, top, left, back, bottom, right).
    """
    sides = SHAPES[len(frames.shape)].split()[-2 * len(frames.shape) :]
    rows = [
        {
            **({"plane": index} if index else {}),
            "class_id": int(found.class_id),
            "class_name": legend.names[found.class_id],
            "score": round(float(found.score), 4),
            **dict(zip(sides, map(int, found.box), strict=True)),
        }
        for index, detections in zip(frames.indices(), every, strict=True)
        for found in detections
    ]
    with replacing(path) as stream:
        stream.write(json.dumps(rows, indent=1).encode() + b"\n")
