"""The formats of instruments. Where no library writes one, it is written here by its layout."""

import gzip
import json
import pickle
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import h5py
import imagecodecs
import mrcfile
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.axes import AmbiguousAxes
from jsl_napari.files.folders import list_images, output_names, stem
from jsl_napari.files.images import raw
from jsl_napari.files.images.nifti import header_of
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.label_files import open_labels
from jsl_napari.files.scale import Scale

TZCYX = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 20, 30), np.uint16)
PLANES, ZYX = np.moveaxis(TZCYX, 2, 4), TZCYX[0, :, 0]
RGB = np.random.default_rng(1).integers(0, 256, (20, 30, 3), np.uint8)
MICRONS = Scale({"Z": 2, "Y": 0.25, "X": 0.5}, "µm")


def sent(path, *options):
    """The image, as another process gets it."""
    return pickle.loads(pickle.dumps(open_image(path, *options)))


# CZI

CZI_XML = """<ImageDocument><Metadata><Information><Image><Dimensions>
<Channels><Channel Name="DAPI"/><Channel Name="GFP"/></Channels>
<S><Scenes><Scene Index="0" Name="B2"/></Scenes></S>
</Dimensions></Image></Information><Scaling><Items><Distance Id="X"><Value>5E-07</Value></Distance>
<Distance Id="Y"><Value>2.5E-07</Value></Distance><Distance Id="Z"><Value>2E-06</Value></Distance>
</Items></Scaling></Metadata></ImageDocument>"""


def czi_bytes(pixels, compression):
    if compression == 4:
        return imagecodecs.jpegxr_encode(pixels)
    content = (pixels[..., ::-1] if pixels.ndim == 3 else pixels).tobytes()
    if compression == 6:
        split = pixels.itemsize == 2
        content = content[::2] + content[1::2] if split else content
        return bytes([3, 1, split]) + imagecodecs.zstd_encode(content)
    return {2: imagecodecs.lzw_encode, 5: imagecodecs.zstd_encode}.get(compression, bytes)(content)


def write_czi(path, tiles, compression=0):
    """Each tile is its pixels, and a start or a (start, size) along some axes."""

    def segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    body, entries = b"", []
    for pixels, place in tiles:
        stored = {"X": pixels.shape[1], place.get("rows", "Y"): pixels.shape[0]}
        axes, dimensions = [a for a in "XYZCTSM" if a in {*place, *stored, "Y"}], b""
        for axis in axes:
            start, size = np.append(place.get(axis, 0), stored.get(axis, 1))[:2]
            dimensions += struct.pack("<4siifi", axis.encode(), start, size, 0, stored.get(axis, 1))
        kind = 3 * (pixels.ndim == 3) + pixels.itemsize - 1
        head = struct.pack("<2siqii6xi", b"DV", kind, 112 + len(body), 0, compression, len(axes))
        entries.append(head + dimensions)
        content = czi_bytes(pixels, compression)
        sizes = struct.pack("<iiq", 0, 0, len(content))
        body += segment(b"ZISRAWSUBBLOCK", sizes + entries[-1].ljust(240, b"\0") + content)
    xml = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(CZI_XML)) + CZI_XML.encode())
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(tiles)) + b"".join(entries))
    places = struct.pack("<i48xqq12x", 1, 112 + len(body + xml), 112 + len(body))
    path.write_bytes(segment(b"ZISRAWFILE", places) + body + xml + directory)
    return path


def czi_stack(path, compression=0):
    places = [dict(zip("TZC", at, strict=True)) for at in np.ndindex(TZCYX.shape[:3])]
    return write_czi(path, [(TZCYX[*own.values()], own) for own in places], compression)


@pytest.mark.parametrize("compression", [0, 2, 4, 5, 6])
def test_czi_in_grey_and_in_colour(tmp_path, whole, compression):
    stack = sent(czi_stack(tmp_path / "a.czi", compression))
    assert (stack.axes, stack.channel_names, stack.scale) == ("TCZYX", ("DAPI", "GFP"), MICRONS)
    assert_array_equal(whole(stack), PLANES)
    assert_array_equal(stack.volume([1])[1:, 3:9, 20:], PLANES[1, 1:, 3:9, 20:])
    colour = open_image(write_czi(tmp_path / "b.czi", [(RGB, {})], compression))
    assert (colour.axes, colour.channel_names) == ("YXS", ("", "", ""))
    assert_array_equal(colour.plane(), RGB)


def test_czi_scenes_are_mosaics_with_their_pyramids(tmp_path):
    left, right, other = ZYX
    expected = np.zeros((26, 54), np.uint16)
    expected[:20, :30], expected[6:, 24:] = left, right
    tiles = [
        (right, {"S": 0, "M": 1, "X": -976, "Y": 506}),
        (left, {"S": 0, "M": 0, "X": -1000, "Y": 500}),
        (expected[::2, ::2], {"S": 0, "X": (-1000, 54), "Y": (500, 26)}),
        (other, {"S": 1, "M": 0, "X": 90_000}),
    ]
    first, second = list_images(write_czi(tmp_path / "a.czi", tiles))
    assert (stem(first), stem(second)) == ("a_B2", "a_Scene 2")
    full, half = open_image(first).levels
    assert_array_equal(full.plane(), expected)
    assert_array_equal(half.plane(), expected[::2, ::2])
    assert_array_equal(read_image(second), other)


def test_czi_tiles_without_places_hide_nothing(tmp_path):
    path = write_czi(tmp_path / "a.czi", [(plane, {"M": m}) for m, plane in enumerate(ZYX)])
    assert_array_equal([*map(read_image, list_images(path))], ZYX)


def test_czi_of_palm_has_finer_pixels(tmp_path):
    stack = open_image(write_czi(tmp_path / "a.czi", [(ZYX[0], {"X": (0, 3), "Y": (0, 2)})]))
    assert stack.spacing == (0.025, 0.05)
    assert_array_equal(stack.plane(), ZYX[0])


def test_czi_line_scans_are_pictures(tmp_path):
    lines = [(ZYX[0, z : z + 1], {"Z": z}) for z in range(20)]
    depth = open_image(write_czi(tmp_path / "a.czi", lines))
    time = open_image(write_czi(tmp_path / "b.czi", [(ZYX[0], {"rows": "T"})]))
    assert (depth.spacing, time.spacing) == ((2, 0.5), None)
    assert_array_equal([depth.plane(), time.plane()], [ZYX[0]] * 2)


def test_huge_czi_reads_only_the_tiles_needed(tmp_path):
    far = {"M": 1, "X": 200_000, "Y": 100_000}
    path = write_czi(tmp_path / "a.czi", [(ZYX[0], {"M": 0}), (ZYX[1], far)], 5)
    path.write_bytes(path.read_bytes().replace(b"\x28\xb5\x2f\xfd", bytes(4), 1))
    plane = open_image(path).plane()
    assert_array_equal(plane[-20:, -30:], ZYX[1])
    with pytest.raises(JslError, match=r"a\.czi: The file is damaged"):
        plane[:5, :5]
    with pytest.raises(JslError, match="compression, number 7"):
        open_image(write_czi(tmp_path / "b.czi", [(ZYX[0], {})], 7))


# LIF


def write_lif(path, series):
    """Each series is a name, an array, a letter for each of its axes, and further XML."""
    elements, blocks = "", b""
    for number, (name, array, axes, more) in enumerate(series):
        strides = dict(zip(axes, array.strides, strict=True))
        sizes = dict(zip(axes, array.shape, strict=True))
        kind = "S" if "S" in axes else "C"
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{(3 - c) * (kind == "S")}" '
            f'Resolution="{4 + 4 * array.itemsize}" BytesInc="{c * strides.get(kind, 0)}"/>'
            for c in range(sizes.get(kind, 1))
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{" XYZTL    M".index(axis)}" NumberOfElements="{n}" '
            f'Length="{(n - 1) * MICRONS.sizes.get(axis, 0.01) * 1e-6}" Origin="5e-7" '
            f'Unit="{"s" if axis == "T" else "m"}" BytesInc="{strides[axis]}"/>'
            for axis, n in sizes.items()
            if axis != kind
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription>{more}</Image></Data>"
            f'<Memory MemoryBlockID="{number}"/></Element>'
        )
        content = (array if array.flags.c_contiguous else array.base).tobytes()
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, len(content), 0x2A, 1)
        blocks += str(number).encode("utf-16-le") + content
    project = f'<Element Name="project"><Children>{elements}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>'
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    path.write_bytes(head + xml.encode("utf-16-le") + blocks)
    return path


def lif_stack(path):
    scans = "".join(
        f'<ATLConfocalSettingDefinition><Spectro><MultiBand Channel="{n}" DyeName="Leica/{dye}"/>'
        f'</Spectro><DetectorList><Detector Channel="2" IsActive="0"/><Detector Channel="{n}" '
        'IsActive="1"/></DetectorList></ATLConfocalSettingDefinition>'
        for n, dye in ((1, "DAPI"), (3, "GFP"))
    )
    more = (
        f"<Attachment><LDM_Block_Sequential_List>{scans}</LDM_Block_Sequential_List></Attachment>"
    )
    return write_lif(path, [("Series001", TZCYX, "TZCYX", more)])


def test_lif_stack(tmp_path, whole):
    stack = sent(lif_stack(tmp_path / "a.lif"))
    assert (stack.plane_axes, stack.channel_names, stack.scale) == ("TZ", ("DAPI", "GFP"), MICRONS)
    assert_array_equal(whole(stack), PLANES)


def test_lif_series_of_every_kind(tmp_path):
    padded = np.pad(RGB[..., ::-1], ((0, 0), (0, 2), (0, 0)))[:, :30]
    series = [("a", padded, "YXS"), ("a", ZYX.copy(), "LYX"), ("scan", ZYX[:2].copy(), "MYX")]
    series += [("xz", ZYX[0], "ZX"), ("xt", ZYX[0], "TX")]
    paths = list_images(write_lif(tmp_path / "a.lif", [(*own, "") for own in series]))
    assert [own.name for own in paths] == ["a", "a (2)", "scan_Tile 1", "scan_Tile 2", "xz", "xt"]
    colour, spectrum, *rest = stacks = [*map(open_image, paths)]
    assert (colour.axes, spectrum.channel_names) == ("SYX", ("500 nm", "510 nm", "520 nm"))
    assert [own.spacing for own in rest] == [(0.25, 0.5), (0.25, 0.5), (2, 0.5), None]
    expected = RGB, np.moveaxis(ZYX, 0, 2), ZYX[0], ZYX[1], ZYX[0], ZYX[0]
    for stack, pixels in zip(stacks, expected, strict=True):
        assert_array_equal(stack.plane(), pixels)


def test_cut_lif_keeps_its_whole_series(tmp_path):
    path = write_lif(tmp_path / "a.lif", [(name, ZYX[0], "YX", "") for name in "abc"])
    path.write_bytes(path.read_bytes()[: -ZYX[0].nbytes - 100])
    first, *lost = list_images(path)
    assert_array_equal(read_image(first), ZYX[0])
    for name in "bc":
        with pytest.raises(JslError, match=f"lif.{name}: The file is cut short"):
            open_image(lost.pop(0))


# ND2


def nd2_value(name, value):
    title = f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        inner = b"".join(nd2_value(*item) for item in value.items())
        sizes = struct.pack("<IQ", len(value), 14 + len(title) + len(inner))
        kind, content = 11, sizes + inner + bytes(8 * len(value))
    elif isinstance(value, str):
        kind, content = 8, f"{value}\0".encode("utf-16-le")
    else:
        kind, code = {bool: (1, "<?"), int: (2, "<i"), float: (6, "<d")}[type(value)]
        content = struct.pack(code, value)
    return bytes([kind, len(title) // 2]) + title + content


def write_nd2(path, frames, names, times=2, packed=False, calibrated=True):
    """(N, H, W, components) frames, taken at so many `times` and at three positions."""
    count, height, width, components = frames.shape
    attributes = {"uiWidth": width, "uiHeight": height, "uiComp": components}
    attributes |= dict.fromkeys(("uiBpcInMemory", "uiBpcSignificant"), 8 * frames.itemsize)
    attributes |= {"uiWidthBytes": frames[0, 0].nbytes, "uiSequenceCount": count}
    each = {"uiCompCount": components // len(names), "pFluorescentProbe": {"m_sName": ""}}
    planes = {f"a{i}": {"sDescription": name, **each} for i, name in enumerate(names)}
    picture = {"sPicturePlanes": {"uiCount": len(names), "sPlaneNew": planes}}
    points = {f"i{n}": {"dPosName": name} for n, name in enumerate(["A1", "A2", ""])}
    inner = {"i0": {"eType": 2, "uLoopPars": {"Points": points}}}
    timing = {"uiCount": times, "dStart": 0.0, "dPeriod": 1.0, "dDuration": 1.0}
    stated = {
        "ImageAttributesLV": attributes | {"eCompression": 0 if packed else 2},
        "ImageMetadataSeqLV|0": picture | {"bCalibrated": calibrated, "dCalibration": 0.5},
        "ImageMetadataLV": {"eType": 1, "uLoopPars": timing, "ppNextLevelEx": inner},
    }
    tops = "SLxImageAttributes", "SLxPictureMetadata", "SLxExperiment"
    chunks = {key: nd2_value(top, stated[key]) for key, top in zip(stated, tops, strict=True)}
    for number, frame in enumerate(frames):
        pixels = (zlib.compress if packed else bytes)(frame.tobytes())
        chunks[f"ImageDataSeq|{number}"] = bytes(8) + pixels

    def chunk(name, data, room):
        return struct.pack(f"<IIQ{room}s", 0x0ABECEDA, room, len(data), name.encode()) + data

    content, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        index += f"{name}!".encode() + struct.pack("<QQ", len(content), len(data))
        content += chunk(f"{name}!", data, 4072)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))
    return path


def nd2_stack(path, **options):
    return write_nd2(path, PLANES.reshape(6, 20, 30, 2), ["DAPI", "GFP"], **options)


@pytest.mark.parametrize("options", [{}, {"packed": True}, {"times": 50}], ids=str)
def test_nd2_positions_and_an_experiment_that_was_stopped(tmp_path, whole, options):
    paths = list_images(nd2_stack(tmp_path / "a.nd2", **options))
    assert [path.name for path in paths] == ["A1", "A2", "Position 3"]
    stacks = [*map(sent, paths)]
    assert {(s.axes, s.channel_names, s.spacing) for s in stacks} == {
        ("TCYX", ("DAPI", "GFP"), (0.5, 0.5))
    }
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal([*pool.map(whole, stacks)], PLANES.swapaxes(0, 1))


def test_nd2_in_colour_and_without_calibration(tmp_path):
    frames = np.stack([RGB[..., ::-1]] * 3)
    stack = open_image(write_nd2(tmp_path / "a.nd2", frames, ["RGB"], 1, calibrated=False) / "A2")
    assert (stack.axes, stack.scale) == ("YXS", Scale())
    assert_array_equal(stack.plane(), RGB)


# MRC


def write_mrc(path, values=ZYX, **header):
    with mrcfile.new(path, values, compression="gzip" if path.suffix == ".gz" else None) as file:
        file.set_extended_header(np.zeros(77, "V1"))
        file.voxel_size = 5, 2.5, 20
        for name, value in header.items():
            file.header[name] = value
    return path


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.mrc", "<u2"), ("a.rec", ">f4"), ("a.map.gz", "i2")]
)
def test_mrc(tmp_path, whole, name, dtype):
    stack = sent(write_mrc(tmp_path / name, ZYX.astype(dtype)))
    assert (stack.axes, stack.scale) == ("ZYX", Scale({"X": 5, "Y": 2.5, "Z": 20}, "Å"))
    assert_array_equal(whole(stack), ZYX)


def test_mrc_as_other_programs_write_it(tmp_path, whole):
    old = open_image(write_mrc(tmp_path / "a.mrc", map=b"", machst=0, mapc=3, maps=1))
    assert old.scale.sizes == {"X": 20, "Y": 2.5, "Z": 5}
    assert_array_equal(whole(old), ZYX)
    for tilts in write_mrc(tmp_path / "b.st"), write_mrc(tmp_path / "b.mrc", ispg=0, mz=1):
        assert (open_image(tilts).axes, open_image(tilts).scale.aspect) == ("TYX", None)
    assert open_image(write_mrc(tmp_path / "c.mrc", cella=(30, 20, 3))).scale == Scale()
    with pytest.raises(JslError, match="complex numbers"):
        open_image(write_mrc(tmp_path / "d.mrc", ZYX.astype("c8")))


@pytest.mark.parametrize(
    ("header", "flags", "dtype"),
    [({}, None, "i1"), ({"dmax": 255}, None, "u1"), ({}, 0, "u1"), ({}, 1, "i1")],
)
def test_mrc_bytes_have_the_sign_that_their_writer_meant(tmp_path, header, flags, dtype):
    path = write_mrc(tmp_path / "a.mrc", RGB[..., 0].astype("i1"), **header)
    if flags is not None:
        with path.open("r+b") as stream:
            stream.seek(152)
            stream.write(b"IMOD" + struct.pack("<i", flags))
    assert_array_equal(read_image(path), RGB[..., 0].astype(dtype), strict=True)


# NIfTI

AFFINE = np.array([[0, -0.3, 0, 9], [0.7, 0, 0, 8], [0, 0, 2.5, 7], [0, 0, 0, 1]])


def write_nifti(path, values=ZYX, kind=nibabel.Nifti1Image, **options):
    nibabel.save(kind(values.T, AFFINE, **options), path)
    return path


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_stays_as_it_is_stored(tmp_path, whole, kind, name):
    stack = sent(path := write_nifti(tmp_path / name, np.moveaxis(TZCYX, 2, 0), kind))
    assert (stack.axes, stack.scale) == ("CTZYX", Scale({"X": 0.7, "Y": 0.3, "Z": 2.5}, "mm"))
    assert_array_equal(whole(stack), PLANES)
    assert_allclose(header_of(path).get_best_affine(), AFFINE, rtol=1e-6)
    assert (stem(path), output_names([path])[0].name) == ("a", "a")
    labels = write_nifti(tmp_path / f"labels_{name}", TZCYX[:, :, 0].astype("f4"), kind)
    assert_array_equal(whole(open_labels(labels, stack)), PLANES[..., 0])


def test_nifti_with_a_slope_and_in_colour(tmp_path, whole):
    path = write_nifti(tmp_path / "a.nii", ZYX / 7 - 300, dtype="i2")
    assert_allclose(whole(open_image(path)), nibabel.load(path).get_fdata().T, atol=1e-3)
    colours = RGB.view([(sample, "u1") for sample in "RGB"])[..., 0]
    assert_array_equal(read_image(write_nifti(tmp_path / "b.nii.gz", colours)), RGB)


@pytest.mark.parametrize("members", [1, 7])
def test_gzip_is_read_in_any_order_from_checkpoints(tmp_path, monkeypatch, whole, members):
    monkeypatch.setattr(raw, "_BLOCK", 500)
    monkeypatch.setattr(raw, "_PACKED", 64)
    parts = np.array_split(np.fromfile(write_nifti(tmp_path / "a.nii"), "u1"), members)
    (path := tmp_path / "a.nii.gz").write_bytes(b"".join(gzip.compress(own) for own in parts))
    stack = open_image(path)
    assert_array_equal(stack.plane([2])[15:, 3:9], ZYX[2, 15:, 3:9])
    assert_array_equal(stack.volume()[:][..., 0], ZYX)
    path.write_bytes(path.read_bytes()[:-400])
    assert_array_equal(open_image(path).plane([0]), ZYX[0])
    with pytest.raises(JslError, match=r"a\.nii\.gz: The file is cut short"):
        whole(open_image(path))


# HDF5


def write_imaris(path, lz4=False):
    def state(node, **values):
        for key, value in values.items():
            node.attrs[key] = np.frombuffer(str(value).encode(), "S1")

    with h5py.File(path, "w") as file:
        for (level, step), t, c in product(enumerate((1, 2)), range(2), range(2)):
            values = TZCYX[t, :, c, ::step, ::step]
            group = file.create_group(f"DataSet/ResolutionLevel {level}/TimePoint {t}/Channel {c}")
            state(group, **{f"ImageSize{a}": n for a, n in zip("ZYX", values.shape, strict=True)})
            padded = np.pad(values, [(0, -n % 16) for n in values.shape])
            coding = {"compression": 32004 if lz4 else "gzip", "allow_unknown_filter": True}
            data = group.create_dataset(
                "Data", padded.shape, "u2", chunks=(16,) * 3, shuffle=True, **coding
            )
            for at in product(*(range(0, n, 16) for n in padded.shape)):
                chunk = padded[*(slice(i, i + 16) for i in at)].tobytes()
                pack = imagecodecs.lz4h5_encode if lz4 else zlib.compress
                data.id.write_direct_chunk(at, pack(chunk[::2] + chunk[1::2]))
        extents = {"ExtMin0": -5, "ExtMax0": 10, "ExtMin1": 0, "ExtMax1": 5, "ExtMax2": 6}
        state(file.create_group("DataSetInfo/Image"), Unit="um", **extents)
        for c, name in enumerate(["DAPI", "(name not specified)"]):
            state(file.create_group(f"DataSetInfo/Channel {c}"), Name=name)
        file["Thumbnail/Data"] = np.zeros((64, 256), "u1")
    return path


@pytest.mark.parametrize("lz4", [False, True])
def test_imaris(tmp_path, whole, lz4):
    path = write_imaris(tmp_path / "a.ims", lz4)
    assert list_images(path) == [path]
    full, half = sent(path).levels
    assert (full.axes, full.channel_names, full.scale) == ("TCZYX", ("DAPI", ""), MICRONS)
    assert_array_equal(whole(full), PLANES)
    assert_array_equal(whole(half), PLANES[:, :, ::2, ::2])


def write_ilastik_export(path, **options):
    tags = [{"key": key, "resolution": MICRONS.sizes.get(key.upper(), 0)} for key in "tzyxc"]
    with h5py.File(path, "w") as file:
        data = file.create_dataset("exported_data", data=PLANES, **options)
        data.attrs["axistags"] = json.dumps({"axes": tags})
        data.attrs["axis_units"] = json.dumps(dict.fromkeys("zyx", "\u03bcm") | {"t": "sec"})
        file["table"] = np.zeros((500, 3))
    return path


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 2, 8, 8, 1), "compression": "lzf"}])
def test_export_of_ilastik(tmp_path, whole, options):
    path = write_ilastik_export(tmp_path / "a.h5", **options)
    for stack in sent(path), open_image(path / "exported_data"):
        assert (stack.axes, stack.scale) == ("TZYXC", MICRONS)
        assert_array_equal(whole(stack), PLANES)


def test_each_data_set_is_an_image(tmp_path, whole):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["volume/raw"] = file["volume/bare"] = ZYX
        file["volume/raw"].attrs["element_size_um"] = np.float32([2, 0.25, 0.5])
    bare, named = list_images(path)
    assert (stem(named), open_image(named).scale) == ("a_volume_raw", MICRONS)
    with pytest.raises(AmbiguousAxes):
        open_image(bare)
    assert_array_equal(whole(open_image(bare, "ZYX")), ZYX)
    with pytest.raises(JslError, match=r"no such image\. It holds volume/bare, volume/raw"):
        open_image(path / "raw")


@pytest.mark.parametrize("way", ["link", "virtual", "storage", "imaris", "soft link"])
def test_hdf5_reads_no_other_file(tmp_path, whole, way):
    other, path = str(write_imaris(tmp_path / "other.ims")), tmp_path / "a.h5"
    last = "DataSet/ResolutionLevel 0/TimePoint 1"
    with h5py.File(write_imaris(path) if way in ("imaris", "soft link") else path, "a") as file:
        if way == "virtual":
            layout = h5py.VirtualLayout((64, 256), "u1")
            layout[:] = h5py.VirtualSource(other, "Thumbnail/Data", (64, 256))
            file.create_virtual_dataset("data", layout)
        elif way == "storage":
            file.create_dataset("data", (16, 16), "u1", external=[(other, 0, 256)])
        elif way == "link":
            file["data"] = h5py.ExternalLink(other, "Thumbnail/Data")
        else:
            del file[last]
            file["link"] = link = h5py.ExternalLink(other, last)
            file[last] = link if way == "imaris" else h5py.SoftLink("/link")
    with pytest.raises(JslError, match=r"a\.h5: Its pixels lie in other files"):
        whole(open_image(path))


def test_huge_hdf5_opens_without_being_read(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (200_000, 200_000), "u2", chunks=(64, 64))[-20:, -30:] = ZYX[0]
    assert_array_equal(open_image(path).plane()[-20:, -30:], ZYX[0])


# All formats

WRITERS = {"a.czi": czi_stack, "a.lif": lif_stack, "a.nd2": nd2_stack, "a.mrc": write_mrc,
           "a.nii": write_nifti, "a.h5": write_ilastik_export}  # fmt: skip


@pytest.mark.parametrize("name", WRITERS)
def test_cut_file_is_refused_and_a_changed_one_noticed(tmp_path, whole, name):
    path = WRITERS[name](tmp_path / name)
    stack, content = open_image(list_images(path)[0]), path.read_bytes()
    for share in (0.9, 0.5, 0.01):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(JslError, match=f"{name}: The file is (cut short|damaged)"):
            open_image(path)
    with pytest.raises(JslError, match="has changed"):
        whole(stack)


@pytest.mark.filterwarnings("ignore")  # The libraries warn of what we go on to refuse.
@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.h5"])
def test_damaged_file_is_read_or_refused(tmp_path, mutants, name):
    for number, content in enumerate(mutants(WRITERS[name](tmp_path / name).read_bytes(), 60)):
        (path := tmp_path / f"{number}{name}").write_bytes(content)
        try:
            stack = open_image(list_images(path)[-1])
            corner = stack.plane([n - 1 for n in stack.planes])[-9:, -9:]
        except JslError as error:
            message = str(error)
        else:
            message = str(path) * (corner.dtype == stack.dtype)
        assert message.startswith(str(path))


def test_libraries_are_imported_only_when_needed():
    script = "import sys, jsl_napari.files.folders; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {*loaded} & {"czifile", "h5py", "liffile", "mrcfile", "nd2", "nibabel", "zarr"}


def test_real_files_match_their_libraries(formats):
    import czifile
    import liffile
    import nd2

    folder = formats / "instruments"
    expected = {
        "mosaic.czi": (czifile.imread(folder / "mosaic.czi"), "YX", 1.0833),
        "t3_c2_z5.czi": (czifile.imread(folder / "t3_c2_z5.czi"), "TCZYX", 0.090577),
        "cluster.nd2": (nd2.imread(folder / "cluster.nd2"), "TZCYX", 0.16781),
        "EMD-3197.map": (mrcfile.read(folder / "EMD-3197.map"), "ZYX", 0.00114),
        "sweep.lif/x_y_lambdaExc": (liffile.imread(folder / "sweep.lif", 1), "CYX", 0.10481),
        "sweep.lif/x_y_z_t_lambdaEmi": (
            liffile.imread(folder / "sweep.lif", 2).swapaxes(0, 1),
            "CTZYX",
            0.10481,
        ),
        "hippocampus_001.nii.gz": (
            nibabel.load(folder / "hippocampus_001.nii.gz").get_fdata().T,
            "ZYX",
            1000,
        ),
    }
    for name, (values, axes, size) in expected.items():
        stack = open_image(folder / name)
        assert (stack.axes, stack.spacing) == (axes, pytest.approx((size, size), rel=1e-4))
        assert_array_equal(stack.array[*(slice(0, n) for n in stack.sizes)], values.squeeze())
    assert open_image(folder / "t3_c2_z5.czi").channel_names == ("LED555", "LED470")
    assert open_image(folder / "cluster.nd2").channel_names[0] == "5-FAM/pH 9.0"
