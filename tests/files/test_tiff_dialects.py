"""TIFFs as ImageJ, Bio-Formats, slide scanners and electron microscopes write them."""

import io
import re
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import pair
from jsl_napari.files.folders import by_stem, list_images
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.label_files import open_labels

CZYX = np.random.default_rng(0).integers(0, 4096, (2, 3, 32, 48), np.uint16)
PLANE = CZYX[0, 0]


def write_imagej(path, pixels=PLANE, resolution=(4, 4), unit="none", **lines):
    text = "".join(f"\n{key.rstrip('_')}={value}" for key, value in lines.items())
    options = {"resolution": resolution, "resolutionunit": unit, "photometric": "minisblack"}
    tifffile.imwrite(
        path, pixels, description=f"ImageJ=1.53t{text}".encode(), metadata=None, **options
    )
    return path


@pytest.mark.parametrize(
    ("microns", "spellings"),
    [
        (1, ["um", "micron", "Microns", "µm", "\u03bcm", r"\u00B5m", r"\u03BCm", "micrometres"]),
        (1e-3, ["nm", "NM", "nanometer", "nanometers"]),
        (1e-4, ["A", "Å", r"\u00C5", r"\u212B", "Angstroms"]),
        (1e3, ["mm", "millimetre"]),
        (1e4, ["cm", "centimeter"]),
        (1e6, ["m", "meter"]),
        (25400, ["inch", "inches", "in"]),
    ],
)
def test_every_spelling_of_a_unit(tmp_path, microns, spellings):
    for number, spelling in enumerate(spellings):
        path = write_imagej(tmp_path / f"{number}.tif", resolution=(4000, 2000), unit_=spelling)
        assert open_image(path).spacing == pytest.approx((microns / 2000, microns / 4000))


@pytest.mark.parametrize(
    ("spelling", "count"), [("um", 20_000), ("micron", 20_000), ("micron", 2), ("cm", 20_000)]
)
def test_imagej_with_a_resolution_per_centimetre(tmp_path, spelling, count):
    path = write_imagej(tmp_path / "a.tif", PLANE, (count, count), "centimeter", unit_=spelling)
    assert open_image(path).spacing == (0.5, 0.5)


@pytest.mark.parametrize(
    ("lines", "count", "aspect"),
    [
        ({}, 4, 4),
        ({"spacing": -2}, 4, 8),
        ({"spacing": 500, "zunit": "nm"}, 4, 2),
        ({"unit_": "cm"}, 20_000, None),  # Nobody meant a step of 1 cm.
    ],
)
def test_z_step_of_imagej(tmp_path, lines, count, aspect):
    lines = {"images": 3, "slices": 3, "unit_": "micron"} | lines
    stack = open_image(write_imagej(tmp_path / "a.tif", CZYX[0], (count, count), **lines))
    assert (stack.axes, stack.scale.aspect) == ("ZYX", aspect)


def test_values_are_those_that_imagej_measures(tmp_path):
    signed, line = PLANE.astype(np.int16) - 100, {"cf": 0, "vunit": "Gray Value"}
    path = write_imagej(tmp_path / "a.tif", signed.view("u2") ^ 2**15, c0=-32768.0, c1=1.0, **line)
    assert_array_equal(read_image(path), signed, strict=True)
    path = write_imagej(tmp_path / "b.tif", c0=-1024, c1=0.5, **line)
    assert_array_equal(read_image(path), PLANE / 2 - 1024)
    assert_array_equal(open_labels(path, open_image(path)).plane(), PLANE)


JEOL = (
    "<TemReporter><Eos><EosMode>eosTEM</EosMode></Eos><ImageFormingSystem><ModeString>{}"
    "</ModeString><SelectorValue>5000</SelectorValue></ImageFormingSystem></TemReporter>"
)
MICROSCOPES = {
    "FEI": ([(34682, "[Scan]\r\nPixelWidth=2e-009\r\nPixelHeight=2e-009\r\n")], 0.002),
    "FEI, without a scan": ([(34682, "[User]\r\nUser=a\r\n")], 10),
    "Zeiss": ([(34118, "0\r\n0\r\n0\r\n9.375e-011\r\nAP_WD\r\nWD = 5.0 mm\r\n")], 0.002),
    "Tescan": ([(50431, b"\0\1Magnification=9\nPixelSizeX=2.0e-9\nPixelSizeY=2e-9\n")], 0.002),
    "Gatan": ([(65003, "nm"), (65004, "nm"), (65009, 2.0), (65010, 2.0)], 0.002),
    "Gatan, diffraction": ([(65003, "1/nm"), (65004, "1/nm"), (65009, 2.0), (65010, 2.0)], None),
    "JEOL": ([(270, JEOL.format("MAG"))], 0.002),
    "JEOL, diffraction": ([(270, JEOL.format("DIFF"))], None),
}


@pytest.mark.parametrize(("tags", "size"), MICROSCOPES.values(), ids=MICROSCOPES)
def test_pixel_size_of_an_electron_microscope(tmp_path, tags, size):
    kinds = {str: "s", float: "d", bytes: "B"}
    extra = [
        (n, kinds[type(own)], 1 if type(own) is float else len(own), own)
        for n, own in tags
        if n != 270
    ]
    chip = {"resolution": (1000, 1000), "resolutionunit": "centimeter", "metadata": None}
    text = dict(tags).get(270)
    tifffile.imwrite(tmp_path / "a.tif", PLANE, description=text, extratags=extra, **chip)
    assert open_image(tmp_path / "a.tif").spacing == (size and (size, size))


def test_planar_jpeg_of_bio_formats(tmp_path):
    ramps = np.uint8([np.indices((32, 48)).sum(0) + 60 * n for n in range(3)])
    tiles = (
        imagecodecs.jpeg8_encode(ramp[y : y + 16, x : x + 16], level=98)
        for ramp in ramps
        for y in (0, 16)
        for x in (0, 16, 32)
    )
    options = {"tile": (16, 16), "compression": "jpeg", "planarconfig": "separate", "dtype": "u1"}
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif", tiles, shape=ramps.shape, photometric="rgb", **options
    )
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(6)
    assert np.abs(read_image(path) - np.moveaxis(ramps, 0, 2).astype(int)).max() <= 2


@pytest.mark.parametrize("companion", ["a.companion.ome", "0.ome.tif"])
def test_ome_set_whose_metadata_lies_in_one_file(tmp_path, whole, companion):
    files = "".join(
        f'<Channel Name="{name}"/><TiffData FirstC="{c}" IFD="0" PlaneCount="3">'
        f'<UUID FileName="{c}.ome.tif">id{c}</UUID></TiffData>'
        for c, name in enumerate(["DAPI", "GFP"])
    )
    sizes = 'SizeX="48" SizeY="32" SizeC="2" SizeZ="3" SizeT="1" Type="uint16"'
    head = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">'
    image = f'<Image><Pixels DimensionOrder="XYZCT" {sizes}>{files}</Pixels></Image></OME>'
    (tmp_path / companion).write_text(head.format("other") + image)
    for c in range(2):
        link = f'<BinaryOnly MetadataFile="{companion}"/></OME>'
        xml = head.format(f"id{c}") + (image if companion == f"{c}.ome.tif" else link)
        options = {"description": xml, "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(tmp_path / f"{c}.ome.tif", CZYX[c], **options)
    for name in (companion, "0.ome.tif", "1.ome.tif"):
        stack = open_image(tmp_path / name)
        assert stack.channel_names == ("DAPI", "GFP")
        assert [file.name for file in stack.files] == ["0.ome.tif", "1.ome.tif"]
        assert_array_equal(whole(stack), np.moveaxis(CZYX, 0, 3))
    assert list_images(tmp_path) == [tmp_path / "0.ome.tif"]
    (labels := tmp_path / "labels").mkdir()
    tifffile.imwrite(labels / "1.tif", CZYX[0] % 2, photometric="minisblack")
    notices = []
    assert [*pair([*by_stem(tmp_path).values()], labels, notices.append)] == [stack.files[1]]
    assert not notices
    (tmp_path / companion).unlink()
    with pytest.raises(JslError, match=f"stated in {companion}, which is not beside it"):
        open_image(tmp_path / "1.ome.tif")


def test_well_of_a_plate_opens_no_other_well(tmp_path, monkeypatch):
    sizes = 'SizeX="48" SizeY="32" SizeC="1" SizeZ="1" SizeT="1" Type="uint16"'
    images = "".join(
        f'<Image Name="A{n}"><Pixels DimensionOrder="XYZCT" PhysicalSizeX="{n}" '
        f'PhysicalSizeY="{n}" {sizes}><TiffData PlaneCount="1"><UUID FileName="A{n}.ome.tif">'
        f"id{n}</UUID></TiffData></Pixels></Image>"
        for n in (2, 3, 4)
    )
    for n in (2, 3, 4):
        xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="id{n}">'
        options = {"description": f"{xml}{images}</OME>", "metadata": None}
        tifffile.imwrite(tmp_path / f"A{n}.ome.tif", CZYX[0, n - 2], **options)
    wells, opened, start = list_images(tmp_path), set(), tifffile.TiffFile.__init__
    assert [well.name for well in wells] == ["A2.ome.tif", "A3.ome.tif", "A4.ome.tif"]

    def noting(self, file, *arguments, **options):
        start(self, file, *arguments, **options)
        opened.add(self.filename)

    monkeypatch.setattr(tifffile.TiffFile, "__init__", noting)
    assert_array_equal(read_image(wells[1]), CZYX[0, 1])
    assert open_image(wells[1]).spacing == (3, 3)
    assert opened == {"A3.ome.tif"}


def test_qptiff(tmp_path):
    text = "<PerkinElmer-QPI-ImageDescription><Name>{}</Name></PerkinElmer-QPI-ImageDescription>"
    options = {"software": "PerkinElmer-QPI", "metadata": None, "tile": (16, 16)}
    options |= {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for step in (1, 2):
            for name, plane in zip(["DAPI", "Opal 570"], CZYX[:, 0], strict=True):
                file.write(plane[::step, ::step], description=text.format(name), **options)
            file.write(np.zeros((40, 70, 3), "u1"), metadata=None)  # A thumbnail, and an overview.
    full, half = open_image(*list_images(tmp_path)).levels
    assert (full.channel_names, full.spacing) == (("DAPI", "Opal 570"), (0.5, 0.5))
    assert_array_equal(half.plane(), np.moveaxis(CZYX[:, 0, ::2, ::2], 0, 2))


def test_ndpi(tmp_path):
    """Each level is one JPEG, which restart markers cut into tiles. Offsets have 64 bits."""
    colours = np.uint8(np.indices((32, 64)).sum(0)[..., None] + [0, 60, 120])
    content, link = bytearray(b"II*\0" + bytes(8)), 4

    def put(data):
        content.extend(data)
        return len(content) - len(data)

    for pixels, power in ((colours, 20), (colours[::2, ::2], 10), (colours[:8, :40], -1)):
        options = {"quality": 98, "subsampling": 0, "restart_marker_blocks": 2}
        Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", **options)
        jpeg, (height, width, _) = stream.getvalue(), pixels.shape
        scan = jpeg.index(b"\xff\xda") + 14
        starts = [scan, *(m.end() for m in re.compile(b"\xff[\xd0-\xd7]").finditer(jpeg, scan))]
        numbers = {256: width, 257: height, 258: 8, 259: 7, 262: 6, 273: put(jpeg), 277: 3}
        numbers |= {278: height, 279: len(jpeg), 296: 3, 65420: 1}
        tags = {code: (4, 1, value) for code, value in numbers.items()}
        tags |= dict.fromkeys((282, 283), (5, 1, put(struct.pack("<II", 1000 * abs(power), 1))))
        tags |= {271: (2, 10, put(b"Hamamatsu\0")), 65421: (11, 1, np.float32(power).view("u4"))}
        if power > 0:
            tags[65426] = 4, len(starts), put(np.uint32(starts).tobytes())
        entries = b"".join(struct.pack("<HHII", code, *tags[code]) for code in sorted(tags))
        struct.pack_into("<Q", content, link, put(struct.pack("<H", len(tags)) + entries))
        link = put(bytes(8 + 4 * len(tags)))
    (tmp_path / "a.ndpi").write_bytes(content)
    slide = open_image(*list_images(tmp_path))
    assert (slide.shape, slide.spacing) == ((32, 64), (0.5, 0.5))
    assert np.abs(slide.plane()[9:, 20:] - colours[9:, 20:].astype(int)).max() <= 3


def test_lsm_with_positions(tmp_path, whole):
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    stated = {"MagicNumber": 0x0400494C, "StructureSize": info.nbytes, "ScanType": 0}
    stated |= {f"Dimension{a}": n for a, n in zip("XYZP", (48, 32, 3, 2), strict=True)}
    stated |= {"DimensionChannels": 3, "DimensionTime": 1, "DimensionM": 1}
    stated |= {"VoxelSizeX": 5e-7, "VoxelSizeY": 5e-7, "VoxelSizeZ": 2e-6}
    for key, value in stated.items():
        info[key] = value
    pixels = np.stack([CZYX, CZYX + 1, CZYX + 2], 2)  # Position, depth, channel.
    options = {"metadata": None, "photometric": "minisblack", "planarconfig": "separate"}
    with tifffile.TiffWriter(tmp_path / "a.lsm") as file:
        for page in pixels.reshape(6, 3, 32, 48):
            file.write(page, extratags=[(34412, "B", info.nbytes, info.tobytes())], **options)
            file.write(np.zeros((3, 8, 12), "u1"), subfiletype=1, **options | {"photometric": 2})
    paths = list_images(tmp_path)
    assert [path.name for path in paths] == ["Position 1", "Position 2"]
    for path, expected in zip(paths, pixels, strict=True):
        stack = open_image(path)
        assert (stack.plane_axes, stack.spacing, stack.scale.aspect) == ("Z", (0.5, 0.5), 4)
        assert_array_equal(whole(stack), np.moveaxis(expected, 1, 3))


def test_real_files(formats, whole):
    faults = formats / "faults"
    assert open_image(faults / "imagej_um_cm_tag.tif").spacing == (0.5, 0.5)
    assert open_image(faults / "imagej/unit_um.tif").scale.sizes["Z"] == 1
    assert read_image(faults / "imagej/signed16.tif").mean() == -100
    fei = open_image(formats / "instruments/FEI-Helios-Ebeam-8bits.tif")
    assert (fei.spacing, fei.scale.unit) == ((3.3724, 3.3724), "µm")
    stained = read_image(faults / "bf_planar_jpeg.ome.tif")
    assert stained.shape == (131, 93, 3)
    assert stained.mean((0, 1)).min() > 200  # Tissue on a white ground, and no YCbCr.
    for path in (faults / "comp").iterdir():
        assert whole(open_image(path)).shape == (2, 64, 96, 2)
    for name in ("two_scenes.ome.tif", "two_scenes.zarr"):
        assert len({read_image(path).shape for path in list_images(faults / name)}) == 2
    assert open_image(faults / "nz.ozx").placement["X"] == (0.25, 200)
