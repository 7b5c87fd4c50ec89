"""What other programs, and our own readers, get from the label files that we write."""

import io

import cv2
import imageio.v3 as imageio
import nibabel
import numpy as np
import pytest
import skimage.io
import zarr
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms

from jsl_napari.backend.core.errors import JslError
from jsl_napari.files.annotations.pairing import pair, read_annotation
from jsl_napari.files.exports.legend import Legend
from jsl_napari.files.exports.rasters import write_labels
from jsl_napari.files.exports.voc import write_voc
from jsl_napari.files.exports.zarr_writer import write_zarr
from jsl_napari.files.frames import Frames
from jsl_napari.files.images.opening import open_image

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


OBLIQUE = np.array([[0, -0.5, 0, 30], [0.6, 0, 1.6, -7], [0.8, 0, -1.2, 2], [0, 0, 0, 1]])


def save_nifti(path, voxels, affine=OBLIQUE, kind=nibabel.Nifti1Image):
    image = kind(voxels, affine)
    image.set_qform(affine + np.eye(4, k=3), "scanner")
    image.header["descrip"] = "a patient"
    image.to_filename(path)
    return path


@pytest.mark.parametrize(
    ("shape", "axes", "name", "kind"),
    [
        ((6, 5), None, "l.nii", nibabel.Nifti1Image),
        ((6, 5, 1), None, "l.nii.gz", nibabel.Nifti1Image),
        ((6, 5, 4), None, "l.nii.gz", nibabel.Nifti1Image),
        ((6, 5, 4), "YZX", "l.nii.gz", nibabel.Nifti2Image),
        ((6, 5, 1, 3), None, "l.nii.gz", nibabel.Nifti1Image),
        ((6, 5, 4, 3), None, "l.nii.gz", nibabel.Nifti1Image),
        ((6, 5, 4, 3), "CZYX", "l.nii.gz", nibabel.Nifti1Image),
    ],
)
def test_labels_of_a_nifti_lie_on_it(tmp_path, shape, axes, name, kind):
    voxels = np.random.default_rng(0).choice(LEGEND.ids, shape).astype(np.int16)
    source = nibabel.load(save_nifti(tmp_path / "a.nii.gz", voxels, kind=kind))
    image = open_image(tmp_path / "a.nii.gz", axes, channels=0)
    write_labels(tmp_path / name, map(image.plane, image.indices()), image, LEGEND)
    written = nibabel.load(tmp_path / name)
    assert_array_equal(written.dataobj, voxels[..., 0] if axes == "CZYX" else voxels)
    for form in ("get_sform", "get_qform"):
        for ours, theirs in zip(
            *(getattr(own, form)(coded=True) for own in (written, source)), strict=True
        ):
            assert_array_equal(ours, theirs)
    assert (written.header["descrip"], written.get_data_dtype()) == (b"", np.uint8)


def test_other_images_get_an_affine_and_read_back(tmp_path, blank, whole):
    ids = np.random.default_rng(0).choice(LEGEND.ids, (4, 3, 5, 6))
    like = blank(*ids.shape, axes="ZTYX", spacing=(2000, 500, 250))
    write_labels(tmp_path / "l.nii.gz", ids.reshape(-1, 5, 6), like, LEGEND)
    written = nibabel.load(tmp_path / "l.nii.gz")
    assert_array_equal(written.dataobj, ids.transpose(3, 2, 0, 1))
    assert_array_equal(written.affine, np.diag([0.25, 0.5, 2, 1]))
    found = read_annotation(tmp_path / "l.nii.gz", like)
    assert_array_equal(whole(found.labels), ids)
    assert found.names == LEGEND.names


def test_nifti_labels_that_are_mirrored_are_refused(tmp_path, whole):
    ids = np.random.default_rng(0).choice(3, (6, 5, 4)).astype(np.uint8)
    image = open_image(save_nifti(tmp_path / "a.nii", ids))
    for affine in (OBLIQUE, np.eye(4)):
        found = read_annotation(save_nifti(tmp_path / "l.nii", ids, affine), image)
        assert_array_equal(whole(found.labels), ids.T)
    with pytest.raises(JslError, match="stored as ILA, and their image as SLA"):
        read_annotation(save_nifti(tmp_path / "l.nii", ids, OBLIQUE * [-1, 1, 1, 1]), image)


@pytest.mark.parametrize("unit", ["micrometer", None])
def test_results_keep_the_translation_of_a_zarr(tmp_path, unit):
    placed = [
        {"type": "scale", "scale": [30, 0.3, 0.1]},
        {"type": "translation", "translation": [5, -12.7, 1000.1]},
    ]
    space = {"type": "space"} | ({"unit": unit} if unit else {})
    axes = [{"name": "t", "type": "time"}, *({"name": name, **space} for name in "yx")]
    levels = [{"path": "0", "coordinateTransformations": placed}]
    about = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": levels}]}
    ids = np.zeros((2, 6, 300), np.uint8)
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes=about)["0"] = ids
    image = open_image(tmp_path / "a.zarr")
    write_zarr(tmp_path / "b.zarr", ids, ids, Frames(image), LEGEND)
    for name in ("", "labels/classes", "labels/objects"):
        (written,) = zarr.open_group(tmp_path / "b.zarr" / name).attrs["multiscales"]
        first, second = (level["coordinateTransformations"] for level in written["datasets"])
        assert (first, second[1]) == (placed, placed[1])
    write_labels(tmp_path / "l.tif", ids, image, LEGEND)
    assert open_image(tmp_path / "l.tif").placement == image.placement
