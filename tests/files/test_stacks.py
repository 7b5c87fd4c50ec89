"""Axes, channels, pixel sizes and pyramids."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.access import check_outputs
from jsl_napari.files.axes import AmbiguousAxes
from jsl_napari.files.folders import by_stem
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.map_stacks import stacked
from jsl_napari.files.scale import Scale
from jsl_napari.files.stack import Stack

TZCYX = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 40, 50), np.uint16)
PLANES = np.moveaxis(TZCYX, 2, 4)
MICRONS = Scale({"Z": 2, "Y": 0.25, "X": 0.5}, "µm")


def write_imagej(path, **options):
    metadata = {"axes": "TZCYX", "unit": "micron", "spacing": 2}
    tifffile.imwrite(path, TZCYX, imagej=True, resolution=(2, 4), metadata=metadata, **options)


def write_ome(path, **options):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2000}
    metadata = {"axes": "TCZYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeZUnit": "nm"}
    tifffile.imwrite(path, TZCYX.swapaxes(1, 2), ome=True, metadata=metadata | sizes, **options)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (write_imagej, {}),
        (write_imagej, {"byteorder": ">", "truncate": True}),
        (write_ome, {"tile": (16, 32), "compression": "zstd"}),
        (write_ome, {"rowsperstrip": 7, "compression": "lzw", "predictor": True, "bigtiff": True}),
    ],
)
def test_hyperstack_has_its_axes_and_scale(tmp_path, whole, write, options):
    write(tmp_path / "a.tif", **options)
    stack = pickle.loads(pickle.dumps(open_image(tmp_path / "a.tif")))
    assert (stack.plane_axes, stack.planes, stack.channels) == ("TZ", (2, 3), 2)
    assert (stack.scale.sizes, stack.scale.unit) == (pytest.approx(MICRONS.sizes), "µm")
    assert_array_equal(whole(stack), PLANES)
    assert_array_equal(stack.plane((1, 2))[13:35, 30:49], PLANES[1, 2, 13:35, 30:49])
    assert_array_equal(whole(open_image(tmp_path / "a.tif", stack.axes)), PLANES)


@pytest.mark.parametrize("axes", ["TZCYX", "ZCTYX", "YXCZT"])
def test_volumes_are_the_planes_along_z(tmp_path, whole, axes):
    array = TZCYX.transpose(["TZCYX".index(axis) for axis in axes])
    write_ome(tmp_path / "a.tif", tile=(16, 32))
    for stack in (Stack.of(array, axes, scale=MICRONS), open_image(tmp_path / "a.tif")):
        assert (stack.has_depth, stack.outer_indices()) == (True, [(0,), (1,)])
        volume = pickle.loads(pickle.dumps(stack.volume([1])))
        assert (volume.spacing, volume.aspect) == ((0.25, 0.5), 4)
        assert_array_equal(volume, PLANES[1])
        assert_array_equal(volume[1:, 5:30:3, 7], PLANES[1, 1:, 5:30:3, 7])
        assert_array_equal(stack.plane(stack.plane_index([1], 2)), PLANES[1, 2])
        ids = stack.with_channels(1)
        volumes = stacked([ids.label_volume(at) for at in ids.outer_indices()], ids)
        planes = stacked([ids.plane(at) for at in ids.indices()], ids)
        assert_array_equal(whole(volumes), whole(planes))
        assert_array_equal(planes.label_volume([1])[1:], PLANES[1, 1:, ..., 1])


@pytest.mark.parametrize("version", ["0.3", "0.4", "0.5", "0.6"])
def test_ome_zarr(write_zarr, whole, version):
    path = write_zarr("a.ome.zarr", TZCYX.swapaxes(1, 2), "tczyx", version)
    stack = pickle.loads(pickle.dumps(open_image(path)))
    assert (stack.plane_axes, stack.channel_names) == ("TZ", ("DAPI", "GFP"))
    assert stack.scale == (Scale() if version == "0.3" else MICRONS)
    assert_array_equal(whole(stack), PLANES)
    assert_array_equal(whole(stack.levels[1]), PLANES[:, :, ::2, ::2])
    assert stack.levels[1].scale.pixel == tuple(2 * size for size in stack.scale.pixel)
    assert by_stem(path.parent) == by_stem(path) == {"a": path}
    with pytest.raises(JslError, match="replace an input"):
        check_outputs([path / "0" / "a.png"], [path])


def test_zarr_reads_only_the_chunks_needed(write_zarr):
    path = write_zarr("a.zarr", TZCYX[0, 0, 0], "yx")
    (path / "0" / "2.2").write_bytes(b"broken")
    plane = open_image(path).plane()
    assert_array_equal(plane[:32, :], TZCYX[0, 0, 0, :32])
    with pytest.raises(JslError, match=r"a\.zarr: The file is damaged"):
        plane[:, :]


def test_early_ome_zarr_with_five_unnamed_axes(write_zarr, whole):
    nested = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    path = write_zarr("a.zarr", TZCYX.swapaxes(1, 2), "tczyx", **nested)
    (path / ".zattrs").write_text(json.dumps({"multiscales": [{"datasets": [{"path": "0"}]}]}))
    assert_array_equal(whole(open_image(path)), PLANES)
    metadata = json.loads((path / "0/.zarray").read_text())
    del metadata["dimension_separator"]  # Zarr would find no chunk, and give zeros.
    (path / "0/.zarray").write_text(json.dumps(metadata))
    with pytest.raises(JslError, match="dimension_separator"):
        open_image(path)


def test_slide_of_eight_gigapixels(tmp_path):
    """Aperio's layout: the image, a thumbnail, a smaller level, and a photograph of the label."""
    tile, head = np.full((512, 512, 3), (200, 90, 160), np.uint8), "Aperio Image Library|MPP = 0.25"
    options = {"dtype": "u1", "tile": (512, 512), "compression": "jpeg", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.svs", bigtiff=True) as file:
        for rows, columns in ((160, 192), (40, 48)):
            tiles = (tile if n in (0, rows * columns - 1) else None for n in range(rows * columns))
            file.write(tiles, shape=(512 * rows, 512 * columns, 3), description=head, **options)
            small = head if rows == 160 else "Aperio Image Library\nlabel 60x50"
            file.write(
                tile[:50, :60], description=small, subfiletype=int(rows != 160), metadata=None
            )
    slide = open_image(tmp_path / "a.svs")
    assert [level.scale.pixel[0] for level in slide.levels] == [0.25, 1]
    corner = slide.plane()[-600:, -600:].astype(int)
    assert np.abs(corner[88:, 88:] - tile).max() <= 2
    assert not corner[:88].any()


@pytest.mark.parametrize("codec", ["pickle", "base64"])
def test_zarr_runs_only_known_codecs(write_zarr, codec):
    path = write_zarr("a.zarr", TZCYX[0, 0, 0], "yx")
    metadata = path / "0" / ".zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": codec}]}))
    with pytest.raises(JslError, match=r"a\.zarr"):
        open_image(path)


def test_ome_set_with_a_file_for_each_channel(tmp_path):
    files = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{c}.ome.tif">id{c}</UUID></TiffData>'
        for c in range(2)
    )
    sizes = 'SizeX="50" SizeY="40" SizeC="2" SizeZ="1" SizeT="1" Type="uint16"'
    for c in range(2):
        pixels = f'<Pixels DimensionOrder="XYCZT" {sizes}>{files}</Pixels>'
        xml = f'<OME UUID="id{c}"><Image>{pixels}</Image></OME>'
        tifffile.imwrite(tmp_path / f"{c}.ome.tif", TZCYX[0, 0, c], description=xml, metadata=None)
    for c in range(2):
        assert_array_equal(read_image(tmp_path / f"{c}.ome.tif"), PLANES[0, 0])
    (tmp_path / "1.ome.tif").unlink()
    with pytest.raises(JslError, match="planes are missing"):
        open_image(tmp_path / "0.ome.tif")


def test_ome_set_with_a_file_for_each_position(tmp_path):
    sizes = 'SizeX="50" SizeY="40" SizeC="1" SizeZ="3" SizeT="1" Type="uint16"'
    images = "".join(
        f'<Image><Pixels DimensionOrder="XYCZT" {sizes}><TiffData IFD="0" PlaneCount="3">'
        f'<UUID FileName="{n}.ome.tif">id{n}</UUID></TiffData></Pixels></Image>'
        for n in range(2)
    )
    for n in range(2):
        options = {"description": f'<OME UUID="id{n}">{images}</OME>', "metadata": None}
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", TZCYX[n, :, 0], photometric=1, **options)
    for n in range(2):
        assert_array_equal(open_image(tmp_path / f"{n}.ome.tif").plane((2,)), TZCYX[n, 2, 0])


def test_ome_pyramid(tmp_path):
    image = TZCYX[0, 0, 0]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(image, subifds=1, tile=(16, 16))
        file.write(image[::2, ::2], subfiletype=1, tile=(16, 16))
    full, half = open_image(tmp_path / "a.ome.tif").levels
    assert_array_equal(full.plane(), image)
    assert_array_equal(half.plane(), image[::2, ::2])


@pytest.mark.parametrize(
    ("options", "pixel"),
    [
        ({"resolution": (72, 72)}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ({"resolution": (20_000, 10_000), "resolutionunit": "centimeter"}, (1, 0.5)),
        (
            {"description": "Aperio Image Library|AppMag = 20|MPP = 0.4990", "metadata": None},
            (0.499, 0.499),
        ),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": r"\u00B5m"}}, (0.5, 0.5)),
    ],
)
def test_pixel_size_but_not_print_size(tmp_path, options, pixel):
    tifffile.imwrite(tmp_path / "a.tif", TZCYX[0, 0, 0], **options)
    scale = open_image(tmp_path / "a.tif").scale
    assert (scale.pixel, scale.unit) == (pytest.approx(pixel or (1, 1)), "µm" if pixel else "px")


@pytest.mark.parametrize(
    ("shape", "guess"),
    [((2, 64, 64), "CYX"), ((9, 12, 17), "ZYX"), ((12, 17, 5), "YXC"), ((7, 2, 12, 17), "ZCYX")],
)
def test_unnamed_axes_are_asked_for(tmp_path, whole, shape, guess):
    array = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", array)
    with pytest.raises(AmbiguousAxes, match=r"a\.tif.*--axes") as caught:
        open_image(tmp_path / "a.tif")
    assert caught.value.guess == guess
    assert_array_equal(whole(open_image(tmp_path / "a.tif", guess)), whole(Stack.of(array, guess)))
    with pytest.raises(JslError, match=r"a\.tif: The axes YX do not fit"):
        open_image(tmp_path / "a.tif", "YX")


def test_axes_for_stacks_leave_pictures_alone(tmp_path, write_png, scene):
    rgb = scene(0)[0]
    for name in ("a.png", "a.tif"):
        assert_array_equal(read_image(write_png(name, rgb), "ZYX"), rgb)
    tifffile.imwrite(tmp_path / "b.tif", np.stack([rgb, rgb]))
    assert open_image(tmp_path / "b.tif", "TYX").plane((1,)).shape == rgb.shape


def test_chosen_channels(tmp_path, whole):
    write_ome(path := tmp_path / "a.ome.tif")
    assert_array_equal(whole(open_image(path, channels=["gfp"])), PLANES[..., 1])
    swapped = open_image(path, channels=["1", 0])
    assert swapped.channel_names == ("GFP", "DAPI")
    assert_array_equal(whole(swapped), PLANES[..., ::-1])
    for missing in (2, -1, "RFP"):
        with pytest.raises(JslError, match=r"a\.ome\.tif: There is no channel .* \(DAPI, GFP\)"):
            open_image(path, channels=[missing])


def test_more_channels_than_a_model_takes_can_be_chosen_from():
    cube = np.random.default_rng(0).random((200, 8, 9))
    with pytest.raises(JslError, match="--channels"):
        Stack.of(cube, "CYX")
    assert_array_equal(Stack.of(cube, "CYX", [199]).plane(), cube[199])


def test_dask_computes_only_the_chunks_needed():
    computed = []

    def note(block, block_id=None):
        computed.append(block_id)
        return block

    lazy = dask.array.from_array(TZCYX, (1, 1, 1, 20, 25)).map_blocks(note, meta=TZCYX[:0])
    assert_array_equal(
        Stack.of(lazy, "TZCYX", [1]).plane((1, 2))[20:30, :9], TZCYX[1, 2, 1, 20:30, :9]
    )
    assert computed == [(1, 2, 1, 1, 0)]


@pytest.mark.parametrize(
    "key",
    [np.s_[::7, ::3], np.s_[-5:, 40:99], np.s_[3], np.s_[3, 4], np.s_[::-2, 5, 1], np.s_[9:9]],
)
def test_a_plane_is_sliced_as_an_array_is(key):
    assert_array_equal(Stack.of(TZCYX[0, 0], "CYX").plane()[key], PLANES[0, 0][key], strict=True)


def test_threads_share_a_plane(tmp_path):
    write_ome(tmp_path / "a.tif", tile=(16, 16), compression="zlib")
    plane = open_image(tmp_path / "a.tif").plane((1, 1))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(plane.__getitem__, range(40))), PLANES[1, 1])


def test_file_that_changes_is_not_mixed_with_its_old_self(write_png):
    stack = open_image(write_png("a.png", np.zeros((5, 5), np.uint8)))
    write_png("a.png", TZCYX[0, 0, 0])
    with pytest.raises(JslError, match=r"a\.png: The file has changed"):
        stack.plane()[:]


def test_other_file_of_the_same_size_and_date_is_read_anew(write_png):
    first, second = (write_png(f"{n}.bmp", np.full((5, 5), n, np.uint8)) for n in (1, 2))
    assert read_image(first).max() == 1
    shutil.copystat(first, second)
    assert read_image(second.replace(first)).max() == 2


@pytest.mark.parametrize("write", [write_imagej, write_ome])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_cut_stack_is_refused(tmp_path, write, share):
    write(path := tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(JslError, match=r"a\.tif: The file is (cut short|damaged)"):
        open_image(path)


def test_real_stacks(formats, whole):
    path = formats / "images/tiff/multi-channel-z-series.ome.tif"
    stack = open_image(path)
    assert (stack.plane_axes, stack.planes, stack.channels) == ("Z", (5,), 3)
    assert_array_equal(whole(stack), np.moveaxis(tifffile.imread(path), 0, 3))


def test_stack_that_was_written_page_by_page(tmp_path):
    planes = np.random.default_rng(0).integers(0, 255, (6, 8, 9), np.uint8)
    for plane in planes:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert_array_equal(open_image(tmp_path / "a.tif", "TYX").plane([4]), planes[4])


def test_ambiguous_axes_suggest_a_layout_that_fits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((40, 50, 5), np.uint8))
    with pytest.raises(AmbiguousAxes, match="such as YXC"):
        open_image(tmp_path / "a.tif")
