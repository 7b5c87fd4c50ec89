import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from jsl_napari.backend.errors import JslError
from jsl_napari.files.stack import channels_last
from jsl_napari.files.images import read_image


@pytest.fixture
def rgb(scene):
    return scene(0)[0]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".bmp"])
def test_alpha_is_dropped(tmp_path, rgb, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.dstack([rgb, rgb[..., 2] | 1])).save(path, lossless=True)
    assert_array_equal(read_image(path), rgb)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".gif"])
@pytest.mark.parametrize("colours", [3, 16, 256])
def test_palette_gives_its_colours(tmp_path, rgb, suffix, colours):
    picture = Image.fromarray(rgb).quantize(colours)
    picture.save(tmp_path / f"a{suffix}")
    assert_array_equal(read_image(tmp_path / f"a{suffix}"), picture.convert("RGB"))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_sixteen_bits(tmp_path, channels):
    pixels = np.random.default_rng(0).integers(0, 4096, (9, 7, channels), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert_array_equal(
        read_image(tmp_path / "a.png"), pixels[..., : 3 if channels > 2 else 1].squeeze()
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, rgb, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(rgb).save(tmp_path / f"a{suffix}", exif=exif)
    with (tmp_path / f"a{suffix}").open("rb") as stream:
        expected = ImageOps.exif_transpose(Image.open(stream))
    assert_array_equal(read_image(tmp_path / f"a{suffix}"), expected)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_becomes_rgb(tmp_path, rgb, suffix):
    Image.fromarray(rgb).convert("CMYK").save(
        tmp_path / f"a{suffix}", **{".jpg": {"quality": 100}}.get(suffix, {})
    )
    assert np.abs(read_image(tmp_path / f"a{suffix}").astype(int) - rgb).mean() < 2


@pytest.mark.parametrize("channels", [2, 3, 4, 5])
@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.filterwarnings("ignore:.*stored as RGB")
def test_channel_first_tiff(tmp_path, channels, options):
    stack = np.random.default_rng(0).random((channels, 12, 17), np.float32)
    stack[0, 0, 0] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "CYX"}, **options)
    assert_array_equal(read_image(tmp_path / "a.tif"), np.moveaxis(stack, 0, 2))


def test_unnamed_planes_need_axes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((5, 12, 17), np.uint8))
    with pytest.raises(JslError, match=r"a\.tif.*5 planes.*--axes"):
        read_image(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif", "cyx").shape == (12, 17, 5)


@pytest.mark.parametrize("imagej", [False, True])
def test_display_table_is_not_colour(tmp_path, rgb, imagej):
    ramp = np.arange(256)
    fire = 257 * np.stack([3 * ramp, 3 * ramp - 255, 3 * ramp - 510]).clip(0, 255)
    tifffile.imwrite(tmp_path / "a.tif", rgb[..., 0], colormap=fire.astype("u2"), imagej=imagej)
    assert_array_equal(read_image(tmp_path / "a.tif"), rgb[..., 0])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_truncated_file_is_named(tmp_path, rgb, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(rgb).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(JslError, match=rf"cut\{suffix}: The file is (empty|damaged|cut short)"):
        read_image(path)


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [
        ((1, 200), None, (1, 200)),
        ((1, 200, 3), None, (1, 200, 3)),
        ((1, 1, 64, 65), None, (64, 65)),
        ((64, 65, 1), None, (64, 65)),
        ((2, 64, 65), "CYX", (64, 65, 2)),
        ((1, 2, 65, 64), "TCXY", (64, 65, 2)),
    ],
)
def test_layouts(shape, axes, expected):
    assert channels_last(np.zeros(shape), axes).shape == expected


def test_real_files(formats):
    images = formats / "images"
    for path in (images / "pngsuite").glob("*.png"):
        assert read_image(path).shape[2:] in [(), (3,)], path.name

    def distance(first, second):
        return np.abs(read_image(images / first).astype(int) - read_image(images / second)).mean()

    assert distance("other/Landscape_1.jpg", "other/Landscape_6.jpg") < 5
    assert distance("other/pil_sample_rgb.jpg", "other/pil_sample_cmyk.jpg") < 25
    for variant in ("jpg", "lzw_palette", "lzw_tiled", "multi_size", "zstd"):
        assert distance("tiff/shapes_lzw.tif", f"tiff/shapes_{variant}.tif") < 5, variant
    assert read_image(images / "tiff/multi-channel.ome.tif").shape == (167, 439, 3)
    assert read_image(images / "tiff/hyperstack_CYX_cellprofiler.tif").shape == (512, 512, 3)
    assert read_image(images / "tiff/capitol.tif").max() == 255
    with pytest.raises(JslError, match="5 planes"):
        read_image(images / "tiff/multi-channel-z-series.ome.tif")
