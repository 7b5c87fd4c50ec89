import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.images import pictures, png
from jsl_napari.files.images.opening import open_image, read_image
from jsl_napari.files.stack import Stack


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
    with pytest.raises(JslError, match=r"a\.tif.*\(5, .*--axes"):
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
    assert Stack.of(np.zeros(shape), axes).plane().shape == expected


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


def test_real_pictures_are_what_pillow_shows(formats):
    for path in [*(formats / "images").glob("*/*.png"), formats / "images/other/hopper.webp"]:
        if (pixels := read_image(path)).dtype == np.uint8:
            with Image.open(path) as picture:
                expected = np.array(ImageOps.exif_transpose(picture).convert("RGBA"))[..., :3]
            assert (np.atleast_3d(pixels) == expected).all(), path.name


@pytest.mark.parametrize(
    "compression", ["lzw", "zlib", "packbits", "zstd", "lzma", "jpeg", "webp", "jpeg2000"]
)
@pytest.mark.parametrize("layout", [{"tile": (32, 16)}, {"rowsperstrip": 16}])
def test_tiff_codecs(tmp_path, rgb, compression, layout):
    tifffile.imwrite(tmp_path / "a.tif", rgb[:45, :61], compression=compression, **layout)
    expected = tifffile.imread(tmp_path / "a.tif")
    assert_array_equal(open_image(tmp_path / "a.tif").plane()[7:, 9:], expected[7:, 9:])


@pytest.mark.parametrize("options", [{}, {"compression": "group4"}, {"tiffinfo": {262: 0}}])
def test_one_bit_tiff(tmp_path, rgb, options):
    Image.fromarray(mask := rgb[:, :61, 2] > 150).save(tmp_path / "a.tif", **options)
    assert_array_equal(read_image(tmp_path / "a.tif"), 255 * mask)


def test_tiff_palette_with_alpha(tmp_path, rgb):
    picture = Image.fromarray(rgb).quantize(16)
    picture.convert("PA").save(tmp_path / "a.tif")
    assert_array_equal(read_image(tmp_path / "a.tif"), picture.convert("RGB"))


@pytest.mark.parametrize("mode", ["LAB", "YCbCr"])
def test_other_colour_spaces_become_rgb(tmp_path, rgb, mode):
    Image.fromarray(rgb).convert(mode).save(tmp_path / "a.tif")
    assert np.abs(read_image(tmp_path / "a.tif").astype(int) - rgb).mean() < 2


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".gif"])
@pytest.mark.parametrize("shape", [(3, 3), (1, 200), (200, 1), (1, 1)])
def test_tiny_and_constant_images(write_png, suffix, shape):
    image = np.full(shape, 7, np.uint8)
    assert_array_equal(read_image(write_png(f"a{suffix}", image)), image, strict=True)


@pytest.mark.parametrize("suffix", [".pgm", ".ppm", ".png", ".tif"])
def test_deep_grey_keeps_its_values(write_png, suffix):
    image = np.arange(0, 60_000, 1000, np.uint16).reshape(6, 10)
    assert_array_equal(read_image(write_png(f"a{suffix}", image)), image)


@pytest.mark.parametrize("kind", ["L", "LA", "RGB", "RGBA", "P", "deep"])
def test_png_in_bands_equals_png_at_once(tmp_path, monkeypatch, scene, kind):
    picture, path = Image.fromarray(rgb := scene(0, (150, 300))[0]), tmp_path / "a.png"
    if kind == "deep":
        path.write_bytes(imagecodecs.png_encode(rgb.astype(np.uint16) * 251))
    else:
        picture.convert(kind).save(path)
    expected = read_image(path)
    monkeypatch.setattr(png, "BANDED_PIXELS", 0)
    monkeypatch.setattr(png, "BAND_BYTES", 1)
    plane = open_image(path).plane()
    for box in (np.s_[100:140, 20:90], np.s_[31:33], np.s_[:]):
        assert_array_equal(plane[box], expected[box], strict=True)


def test_large_jpeg_takes_another_way_to_the_same_pixels(monkeypatch, write_png, rgb):
    expected = read_image(path := write_png("a.jpg", rgb))
    monkeypatch.setattr(pictures, "LARGE_JPEG", 0)
    assert np.abs(read_image(path).astype(int) - expected).max() <= 1
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(JslError, match="damaged"):
        read_image(path)


def test_what_is_no_image_is_named(tmp_path):
    (tmp_path / "a.png").write_text("<html>Not found</html>")
    with pytest.raises(JslError, match=r"a\.png: The file is damaged, or is not a PNG"):
        read_image(tmp_path / "a.png")
    with pytest.raises(JslError, match=r"b\.png: No such file"):
        read_image(tmp_path / "b.png")
