"""Blank images to read annotations against, an OME-Zarr writer, and damaged copies of files."""

import io
import json
import random
import zipfile

import numpy as np
import pytest

from jsl_napari.files.stack import Stack

ODD_VALUES = [None, True, -1, 0, 1.5, 2**31, 10**30, float("nan"), "", "x", [], {}, [[]], [0, 0]]


@pytest.fixture
def blank():
    """An image of a shape, whose last axes are Y and X, that takes no memory."""

    def make(*shape, axes=None, **options):
        pixels = np.broadcast_to(np.uint8(0), shape)
        return Stack.of(pixels, axes or "TZYX"[-len(shape) :], **options)

    return make


@pytest.fixture
def whole():
    """All the planes of a stack, as one array."""

    def read(stack):
        planes = np.array([stack.plane(index) for index in stack.indices()])
        return planes.reshape(*stack.planes, *planes.shape[1:])

    return read


@pytest.fixture
def write_json(tmp_path):
    def write(name, document):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document))
        return path

    return write


@pytest.fixture
def write_zarr(tmp_path):
    """Save an array, and a copy of half its size, as that version of OME-Zarr lays them out."""
    import zarr

    def write(name, array, axes, version="0.4", **options):
        group = zarr.create_group(tmp_path / name, zarr_format=3 if version >= "0.5" else 2)
        datasets = []
        for level, step in enumerate((1, 2)):
            data = array[..., ::step, ::step]
            group.create_array(
                str(level), data=data, **{"chunks": (*data.shape[:-2], 16, 16)} | options
            )
            scale = [{"y": 0.25 * step, "x": 0.5 * step, "z": 2}.get(axis, 1) for axis in axes]
            steps = [{"type": "scale", "scale": scale}]
            datasets.append({"path": str(level), "coordinateTransformations": steps})
        kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
        space = {"type": "space", "unit": "micrometer"}
        image = {"axes": [{"name": a, **kinds.get(a, space)} for a in axes], "datasets": datasets}
        if version == "0.6":
            image["coordinateSystems"] = [{"name": "world", "axes": image.pop("axes")}]
            for level in datasets:
                ends = {"input": {"path": level["path"]}, "output": {"name": "world"}}
                steps = {"type": "sequence", "transformations": level["coordinateTransformations"]}
                level["coordinateTransformations"] = [ends | steps]
        if version == "0.3":
            image = {"axes": list(axes), "datasets": [{"path": "0"}, {"path": "1"}]}
        ome = {"multiscales": [image], "omero": {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}}
        group.attrs.update({"ome": ome} if version >= "0.5" else ome)
        return tmp_path / name

    return write


def _changed_bytes(content, chance):
    data, at = bytearray(content), chance.randrange(len(content))
    match chance.randrange(5):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + chance.randint(1, 8)]
        case 2:
            data[at : at + 4] = chance.choice([b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", bytes(4)])
        case _:  # Headers come first.
            data[at % chance.choice([64, 256, len(data)])] = chance.randrange(256)
    return bytes(data)


def _changed_json(content, chance):
    node = document = json.loads(content)
    while True:
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and chance.random() < 0.85):
            break
        node = node[key]
    if chance.random() < 0.2:
        del node[key]
    else:
        node[key] = chance.choice(ODD_VALUES)
    return json.dumps(document).encode()


def _changed_zip(content, chance):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        victim = chance.choice(old.namelist()[: chance.choice([1, None])])
        for name in old.namelist():
            new.writestr(
                name, _changed(old.read(name), chance) if name == victim else old.read(name)
            )
    return out.getvalue()


def _changed(content, chance):
    if chance.random() < 0.8:
        if content.startswith((b"{", b"[")):
            return _changed_json(content, chance)
        if content.startswith(b"PK"):
            return _changed_zip(content, chance)
    return _changed_bytes(content, chance)


@pytest.fixture
def mutants(request):
    """Seeded copies of a file, each damaged once: in a JSON value, a zip's member, or its bytes."""

    def make(content, count):
        chance = random.Random(request.node.name)
        return (_changed(content, chance) for _ in range(count))

    return make
