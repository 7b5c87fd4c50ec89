"""What other programs, and our own readers, get from the label files that we write."""

import io

import cv2
import imageio.v3 as imageio
import numpy as np
import pytest
import skimage.io
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import pair, read_annotation
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.rasters import write_labels
from jsl_napari.files.exports.voc import write_voc

LEGEND = Legend({0: "ground", 1: "a", 2: "b", 7: "c"})


def test_a_label_png_is_visible_and_still_holds_ids(tmp_path, blank, whole):
    ids, path = np.uint8([LEGEND.ids] * 2), tmp_path / "a.png"
    write_labels(path, [ids], blank(2, 4), LEGEND)
    for read in (Image.open, imageio.imread, skimage.io.imread, lambda p: cv2.imread(p, -1)):
        assert_array_equal(read(str(path)), ids)
    assert_array_equal(whole(read_annotation(path, blank(2, 4)).labels), ids)
    with Image.open(path) as picture:  # As viewers show it, with Little CMS.
        own = ImageCms.ImageCmsProfile(io.BytesIO(picture.info["icc_profile"]))
        exact, quick = (
            ImageCms.profileToProfile(
                picture, own, ImageCms.createProfile("sRGB"), 0, "RGB", 0, how
            )
            for how in (ImageCms.Flags.NOOPTIMIZE, ImageCms.Flags.NONE)
        )
    assert np.asarray(exact)[0, :, 1].tolist() == pytest.approx([0, 85, 170, 255], abs=3)
    assert np.diff(np.asarray(quick)[0, :, 1].astype(int)).min() > 30


@pytest.mark.parametrize("planes", [(11,), (2, 3)])
def test_a_stack_as_voc_reads_back(tmp_path, blank, whole, planes):
    like, random = blank(*planes, 6, 8), np.random.default_rng(0)
    labels = random.choice(LEGEND.ids, (*planes, 6, 8))
    objects = (labels == 7) * random.integers(1, 9, labels.shape)
    objects[-1] *= 5000  # Too many for the palette, but only on some planes.
    maps = (own.reshape(-1, 6, 8) for own in (labels, objects))
    write_voc(tmp_path, "a_t1", *maps, like, LEGEND, "a_t1.tif")
    told, image = [], tmp_path / "a_t1.tif"
    found = pair([image], tmp_path, told.append)[image].read(like, image.name)
    assert_array_equal(whole(found.labels), labels)
    assert_array_equal(whole(found.objects), objects)
    assert (found.names, told) == (LEGEND.names, [])
    *_, other, last = sorted((tmp_path / "SegmentationClass").iterdir())
    assert_array_equal(whole(read_annotation(last, like).labels), labels)
    last.unlink()
    with pytest.raises(JslError, match=f"there is no {last.name}"):
        read_annotation(other, like)


@pytest.mark.parametrize("name", ["labelmap.TXT", "LabelMap.txt"])
def test_a_list_of_colours_is_found_in_any_case(tmp_path, write_png, blank, name):
    path = write_png("masks/a.png", np.uint8([[[9, 0, 0], [0, 9, 0]]]))
    (tmp_path / name).write_text("road:9,0,0::\ntree:0,9,0::\n")
    assert read_annotation(path, blank(1, 2)).names == {1: "road", 2: "tree"}
