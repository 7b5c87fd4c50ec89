"""Under a memory cap: input past a limit is refused, and a large image within them goes through."""

import io
import json
import struct
import sys
import zipfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import MAX_TEXT_BYTES
from jsl_napari.files.annotations.pairing import read_annotation
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.rasters import write_labels
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.model_file import read_model
from jsl_napari.files.stack import Stack

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
SIDE = 16_384
CAP = """
import re, resource, zarr, jsl_napari.files.annotations.pairing, jsl_napari.files.model_file
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + 250 * 2**20,) * 2)
"""
ANNOTATE = partial(read_annotation, image=Stack.of(np.zeros((9, 9))))


@pytest.fixture(scope="module")
def capped():
    """Call a function in a process that may take 250 MB more: less than one 16384 x 16384 plane."""
    with ProcessPoolExecutor(1, get_context("spawn"), exec, (CAP, {})) as pool:
        with pytest.raises(MemoryError):
            pool.submit(np.ones, (SIDE, SIDE), np.uint8).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def png(path, side, rows=(), interlaced=0):
    packer = zlib.compressobj(1)
    data = b"".join(packer.compress(b"\0" + row.tobytes()) for row in rows) + packer.flush()
    chunks = (
        b"IHDR" + struct.pack(">IIBBxxB", side, side, 8, 0, interlaced),
        b"IDAT" + data,
        b"IEND",
    )
    sealed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(sealed))


def jpeg(path):
    Image.new("L", (9, 9)).save(stream := io.BytesIO(), "JPEG")
    path.write_bytes(stream.getvalue().replace(b"\0\x09\0\x09", struct.pack(">HH", 60_000, 60_000)))


def tiff(path, side):
    tifffile.imwrite(path, np.zeros((9, 9), np.uint8), compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(side, dtype="I")


def bomb(path, member, stated):
    """300 MB of spaces, of which the archive states another size."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(member, "w") as stream:
            for _ in range(300 if stated < 100 else 1):
                stream.write(b" " * 2**20)
        archive.getinfo(member).file_size = stated


def sparse(path):
    with path.open("wb") as stream:
        stream.truncate(MAX_TEXT_BYTES + 1)


CASES = {
    "wide.png": (partial(png, side=2**30), read_image, "limit is 50,000,000,000"),
    "interlaced.png": (partial(png, side=60_000, interlaced=1), read_image, "in one piece"),
    "large.jpg": (jpeg, read_image, "in one piece"),
    "wide.tif": (partial(tiff, side=300_000), read_image, "limit is 50,000,000,000"),
    "strip.tif": (partial(tiff, side=60_000), read_image, "in one piece"),
    "chunk.zarr": (
        partial(zarr.create_array, shape=(10**5,) * 2, chunks=(10**5,) * 2, dtype="u1"),
        read_image,
        "in one piece",
    ),
    "planes.zarr": (
        partial(
            zarr.create_array,
            shape=(10**9, 9, 9),
            chunks=(1, 9, 9),
            dtype="u1",
            dimension_names=[*"zyx"],
        ),
        read_image,
        "limit is 1,000,000",
    ),
    "bomb.jsl": (partial(bomb, member="model.json", stated=2**32), read_model, "limit of 2 GiB"),
    "liar.jsl": (partial(bomb, member="model.json", stated=9), read_model, "damaged"),
    "bomb.zip": (partial(bomb, member="a.roi", stated=2**32), ANNOTATE, "limit of 2 GiB"),
    "long.json": (sparse, ANNOTATE, "limit of 1 GiB"),
    "long.regions.txt": (sparse, ANNOTATE, "limit of 1 GiB"),
    "deep.json": (partial(Path.write_text, data="[" * 10**6), ANNOTATE, "nested too deeply"),
}


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit(tmp_path, capped, name):
    write, read, cause = CASES[name]
    write(tmp_path / name)
    with pytest.raises(JslError, match=f"{name}: .*{cause}"):
        capped(read, tmp_path / name)


def test_array_that_claims_to_be_huge(tmp_path, capped, model_file):
    with zipfile.ZipFile(model_file) as old, zipfile.ZipFile(tmp_path / "a.jsl", "w") as new:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
        np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
        for name in old.namelist():
            new.writestr(name, claim.getvalue() if name.endswith(".npy") else old.read(name))
    with pytest.raises(JslError, match="damaged"):
        capped(read_model, tmp_path / "a.jsl")


@pytest.mark.parametrize("name", ["a.png", "strips.tif", "plain.tif", "a.zarr"])
def test_large_image_is_read_by_boxes(tmp_path, capped, name):
    image = np.broadcast_to((np.arange(SIDE) // 64).astype(np.uint8)[:, None], (SIDE, SIDE))
    path, box = tmp_path / name, np.s_[15_000:16_000, 9000:11_000]
    if name == "a.png":
        png(path, SIDE, image)
    elif name == "a.zarr":
        zarr.create_array(path, shape=image.shape, chunks=(1024, 1024), dtype="u1")[box] = image[
            box
        ]
    elif name == "plain.tif":
        tifffile.memmap(path, shape=image.shape, dtype="u1")[box] = image[box]
    else:
        strips = (zlib.compress(image[row : row + 8].tobytes(), 1) for row in range(0, SIDE, 8))
        tifffile.imwrite(
            path, strips, shape=image.shape, dtype="u1", compression="zlib", rowsperstrip=8
        )
    assert_array_equal(capped(capped(open_image, path).plane().__getitem__, box), image[box])


def test_large_labels_are_drawn_and_written_in_parts(tmp_path, capped):
    png(tmp_path / "a.png", SIDE)
    image, ring = open_image(tmp_path / "a.png"), [[0, 0], [SIDE, 0], [0, SIDE]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    (tmp_path / "a.json").write_text(json.dumps({"type": "Feature", "geometry": geometry}))
    labels = capped(read_annotation, tmp_path / "a.json", image).labels.plane()
    capped(write_labels, tmp_path / "a.tif", [labels], image, Legend({0: "", 1: ""}))
    written = open_image(tmp_path / "a.tif").plane()
    assert written[8000, 8380:8386].tolist() == [1, 1, 1, 0, 0, 0]
