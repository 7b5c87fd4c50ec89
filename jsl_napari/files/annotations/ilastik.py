"""The strokes of an ilastik project, as its pixel classification stores them.

A project is an HDF5 file. Each of its images is a lane, described under `Input Data`. The strokes
of a lane are blocks of class ids from 1, each with its place in the image. Only numbers and text
are read, so the pickles that a project also holds are never loaded.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from jsl_napari.backend.core.errors import JslError, first_few
from jsl_napari.files.access import about, check_piece, reading
from jsl_napari.files.annotations.annotation import Annotation
from jsl_napari.files.annotations.shapes import LabelledShape, rasterise
from jsl_napari.files.class_list import tidy_name
from jsl_napari.files.folders import stem
from jsl_napari.files.label_files import file_axes
from jsl_napari.files.runs import Runs
from jsl_napari.files.scenes import file_of, flattened, stem_of
from jsl_napari.files.stack import Stack

SUFFIX = ".ilp"
_INPUT, _STROKES = "Input Data", "PixelClassification"
_DESCRIPTION = "location", "filePath", "datasetId", "nickname", "axistags", "axisorder", "shape"
"""What is read of each lane."""
_CONTAINER = re.compile(r"(.*?\.(?:h5|hdf5|ilp|n5|npz|zarr))(/.*)?", re.IGNORECASE)
"""ilastik names an array in a container by one path, such as `a.h5/volume/data`."""
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm")
"""Formats whose axes ilastik has put in different orders, so that only their letters count."""
_OWN_ORDER = re.compile(r"1\.3\.3post[2-9]|1\.4\.0(a\d+|b[0-7])")
"""The versions that store strokes in the order of the image's axes. Others put them in theirs."""


def is_ilastik(path: Path) -> bool:
    """Whether `path` is named as a project of ilastik."""
    return path.suffix.lower() == SUFFIX


@dataclass(frozen=True)
class Lane:
    """One image of a project. `axes` are its letters in ilastik, in capitals."""

    project: Path
    number: int
    nickname: str
    file: Path
    """Where its pixels were when the project was saved. It may be the project itself."""
    inner: str
    """The name of the array within that file, if it holds several."""
    axes: str
    shape: tuple[int, ...]
    """Empty in projects from before ilastik 1.3."""
    painted: bool

    @property
    def name(self) -> str:
        """What to call it."""
        return self.nickname if self.inner else stem_of(self.file)

    @cached_property
    def stems(self) -> set[str]:
        """Those of the images that it may be: its file, an array in that file, or its nickname."""
        name = stem_of(self.file)
        return {name, f"{name}_{self.inner.replace('/', '_')}", self.nickname}

    @property
    def stored_axes(self) -> str | None:
        """The letters of its file's axes that are longer than 1, as `open_image` takes them."""
        if not self.shape or self.file.suffix.lower() in _PICTURES:
            return None
        return "".join(a for a, n in zip(self.axes, self.shape, strict=True) if n > 1 or a in "YX")

    def axes_of(self, image: Path) -> str | None:
        """The `stored_axes`, unless `image` is a copy in another format, which may have others."""
        return self.stored_axes if self.file.suffix.lower() in str(image).lower() else None

    def locate(self) -> Path:
        """Its image: where it was, or at the end of that path below the project's folder."""
        parts, folder = self.file.parts, self.project.parent
        moved = (folder.joinpath(*parts[start:]) for start in range(1, len(parts)))
        if found := next(filter(Path.exists, (self.file, *moved)), None):
            return found / self.inner
        raise JslError(
            f"{self.project}: Its image {self.file.name} is neither in {self.file.parent} nor "
            "beside the project. Open the image yourself, and give the project as its labels."
        )

    def annotation(self, image: Stack) -> Annotation:
        """Its strokes, with the project's classes."""
        with _opening(self.project) as file:
            group = file[_STROKES]
            names = dict(enumerate(map(tidy_name, map(_text, _listed(group, "LabelNames"))), 1))
            colours = enumerate(_listed(group, "LabelColors"), 1)
            sizes, axes = self._fitted_to(image)
            blocks = [*_blocks(file, self.number).values()]
            tables = defaultdict(list)
            for block, order in zip(blocks, self._orders(file, blocks, sizes), strict=True):
                for plane, id_, runs in _runs_in(block, order, axes):
                    tables[plane, id_].append(runs.table)
            labelled = [
                LabelledShape(Runs.joined(own), id_, plane=plane)
                for (plane, id_), own in tables.items()
            ]
            return replace(
                rasterise(labelled, image, names, "unlabelled"),
                colours={id_: f"#{bytes(rgb[:3].tolist()).hex()}" for id_, rgb in colours},
            )

    def _fitted_to(self, image: Stack) -> tuple[dict[str, int], str]:
        """The size along each of ilastik's axes, and its letters for the image's planes, Y and X.

        ilastik guesses the axes of a bare array, and users correct them. So where both programs
        read the same array, its axes match by their places, whatever they are called.
        """
        sizes = dict(zip(self.axes, self.shape, strict=False))
        if not sizes:
            depths = [axis for axis in "TZ" if axis in self.axes]
            letters = depths if len(depths) == len(image.planes) == 1 else image.plane_axes
            sizes = dict(zip([*letters, *"YX"], (*image.planes, *image.shape), strict=True))
        own = [(a, n) for a, n in zip(image.axes, image.sizes, strict=True) if n > 1 or a in "YX"]
        stored = self.stored_axes or ""
        if image.path and [sizes[axis] for axis in stored] == [n for _, n in own]:
            pairs = [(ours, its) for (ours, _), its in zip(own, stored, strict=True)]
            if any((ours in "CS") != (its == "C") for ours, its in pairs):
                raise JslError(
                    f"ilastik read {self.name} with the axes {stored}, and here it has "
                    f"{''.join(ours for ours, _ in pairs)}. Open it with ilastik's axes."
                )
            pairs.sort(key=lambda pair: "YX".find(pair[0]))
            return sizes, "".join(its for _, its in pairs if its != "C")
        return sizes, file_axes(sizes, image)

    def _orders(self, file: Any, blocks: Sequence[Any], sizes: Mapping[str, int]) -> list[str]:
        """The axes of each block. Older versions state none, and take one of three orders."""
        own = self.axes + "C" * ("C" not in self.axes)
        usual = "".join(axis for axis in "TZ" if sizes.get(axis, 1) > 1) + "YXC"
        as_stored = not self.shape or _OWN_ORDER.fullmatch(_text(file["ilastikVersion"][()]))
        tagged = [block.attrs.get("axistags") for block in blocks]
        for order in (own, usual, "TXYZC") if as_stored else (usual, own, "TXYZC"):
            orders = [order if tags is None else _letters(tags) for tags in tagged]
            if all(_fits(b, axes, sizes) for b, axes in zip(blocks, orders, strict=True)):
                return orders
        raise JslError(
            f"The strokes on {self.name} lie outside the image. Use the one that was painted."
        )


def read_lanes(path: Path) -> list[Lane]:
    """The images of a project, in its order."""
    with _opening(path) as file:
        infos = (roles for _, roles in sorted(file[_INPUT]["infos"].items()))
        lanes = [
            _lane(path, number, roles.get("Raw Data", roles), len(_blocks(file, number)) > 0)
            for number, roles in enumerate(infos)
        ]
        if not any(lane.painted for lane in lanes):
            raise JslError("The project holds no strokes.")
        return lanes


def _lane(project: Path, number: int, info: Any, painted: bool) -> Lane:
    """A lane, from the group that describes its image."""
    said = {key: info[key][()] for key in _DESCRIPTION if key in info}
    if _text(said["location"]) == "ProjectInternal":
        file, inner = project, f"{_INPUT}/local_data/{_text(said['datasetId'])}"
    else:
        name = PureWindowsPath(_text(said["filePath"])).as_posix()
        found = _CONTAINER.fullmatch(name)
        name, inner = found.groups("") if found else (name, "")
        file = project.parent / name
    axes = _letters(said["axistags"]) if "axistags" in said else _text(said["axisorder"]).upper()
    if (shape := tuple(map(int, said.get("shape", ())))) and len(shape) != len(axes):
        raise ValueError("the axes do not fit the shape")
    nickname = tidy_name(_text(said.get("nickname", ""))) or f"lane {number + 1}"
    return Lane(project, number, nickname, file, inner.strip("/"), axes, shape, painted)


def lane_of(lanes: Sequence[Lane], image: Path) -> Lane | None:
    """The lane of an image file: the one of its name, and of several the one in its folder."""
    name, parts = stem(image), file_of(image).absolute().parts
    named = [lane for lane in lanes if name in lane.stems]

    def shared(lane: Lane) -> int:
        ends = zip(lane.file.absolute().parts[::-1], parts[::-1], strict=False)
        return next((i for i, (a, b) in enumerate(ends) if a != b), len(lane.file.parts))

    best = max(map(shared, named), default=0)
    if len(named := [lane for lane in named if shared(lane) == best]) > 1:
        raise JslError(
            f"{named[0].project}: It has {len(named)} images called {name}, which cannot be "
            "told apart. Give the project alone, so that it finds its own images."
        )
    return next(iter(named), None)


def read_ilastik(path: Path, image: Stack, name: str) -> Annotation:
    """The strokes on the image of that file `name`. A project of one image needs no name."""
    lanes = read_lanes(path)
    file = (
        image.path
        if image.path and name in ("", image.path.name, flattened(image.path).name)
        else Path(name)
    )
    with about(path):
        if not (lane := lane_of(lanes, file) or (lanes[0] if len(lanes) == 1 else None)):
            wanted = f"It has no image {stem(file)}" if file.name else "Give the image as a file"
            raise JslError(f"{wanted}. Its images are {first_few([own.name for own in lanes])}.")
    return lane.annotation(image)


@contextmanager
def _opening(path: Path) -> Iterator[Any]:
    """The HDF5 file. Read through a stream, it takes no lock, so ilastik may have it open."""
    import h5py

    with reading(path, "an ilastik project") as stream, h5py.File(stream, "r") as file:
        if f"{_STROKES}/LabelSets" not in file:
            kind = _text(file["workflowName"][()]) if "workflowName" in file else "another workflow"
            raise JslError(
                f"This is a project of {tidy_name(kind)}. Only those of ilastik's pixel "
                "classification hold strokes that can be imported."
            )
        yield file


def _runs_in(block: Any, order: str, axes: str) -> Iterator[tuple[tuple[int, ...], int, Runs]]:
    """The pixels of each class on each plane of a block, whose axes have that `order`.

    `axes` are the letters of the image's planes, rows and columns. Along others it has one pixel.
    """
    stored = block.get("data") if hasattr(block, "get") else block  # With a mask, it is a group.
    check_piece(stored.shape, stored.dtype.itemsize)
    spans = dict(zip(order, _spans(block), strict=True))
    ids = np.moveaxis(stored[()], [order.index(axis) for axis in axes], range(len(axes)))
    ids = ids.reshape([len(spans[axis]) for axis in axes])
    *outer, top, left = (spans[axis].start for axis in axes)
    for index in np.ndindex(ids.shape[:-2]):
        plane = tuple(start + i for start, i in zip(outer, index, strict=True))
        for id_ in np.unique(ids[index][ids[index] > 0]).tolist():
            yield plane, int(id_), Runs.from_mask(ids[index] == id_, (top, left))


def _fits(block: Any, order: str, sizes: Mapping[str, int]) -> bool:
    """Whether a block with these axes lies within the image. Strokes have one channel."""
    spans, ends = _spans(block), [1 if axis == "C" else sizes.get(axis, 1) for axis in order]
    return len(spans) == len(ends) and all(s.stop <= n for s, n in zip(spans, ends, strict=True))


def _spans(block: Any) -> list[range]:
    """A block's place, which is stored as text such as "[0:64,128:192,0:1]"."""
    ends = re.findall(r"(\d+):(\d+)", _text(block.attrs["blockSlice"]))
    return [range(int(start), int(stop)) for start, stop in ends]


def _blocks(file: Any, lane: int) -> Mapping[str, Any]:
    """The blocks of strokes on the lane of that number."""
    return file.get(f"{_STROKES}/LabelSets/labels{lane:03}", {})


def _listed(group: Any, name: str) -> Sequence[Any]:
    """A stored list. An empty one is marked, and holds one item that means nothing."""
    return [] if name not in group or group[name].attrs.get("isEmpty") else group[name][()]


def _letters(axistags: Any) -> str:
    """The letters of axes that are described in VIGRA's JSON."""
    return "".join(axis["key"] for axis in json.loads(_text(axistags))["axes"]).upper()


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
