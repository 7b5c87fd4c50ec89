from dataclasses import replace

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import jsl_napari as jsl


def test_own_ids_and_names_come_back(model_file, scene):
    model = jsl.load(model_file)
    image, truth = scene(9)
    result = model.predict(image)
    assert (model.class_ids, model.class_names) == ((1, 2, 300), ("sky", "grass", "ball"))
    assert (result.labels == truth).mean() > 0.9
    assert_array_equal(result.labels, np.array(model.class_ids)[result.probabilities.argmax(0)])


def test_same_picture_in_any_form(small_model, scene):
    image = scene(9)[0]
    expected = small_model.predict(image).labels
    rgba = np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])
    assert_array_equal(small_model.predict(rgba).labels, expected)
    assert (small_model.predict(Image.fromarray(image).quantize()).labels == expected).mean() > 0.98
    assert_array_equal(small_model.predict(image.astype(np.uint16) * 257).labels, expected)
    assert_array_equal(small_model.predict(image.transpose(2, 0, 1), axes="CYX").labels, expected)


@pytest.mark.parametrize("shape", [(3, 3), (1, 200), (1, 1, 64, 64)])
def test_odd_shapes_of_a_constant_image(small_model, shape):
    assert small_model.predict(np.full(shape, 7, np.uint8)).labels.shape == shape[-2:]


def test_click_is_obeyed(small_model, scene):
    image = scene(9)[0]
    corrections = np.zeros(image.shape[:2], int)
    corrections[2, 3] = 300
    assert small_model.predict(image).labels[2, 3] == 1
    assert small_model.predict(image, corrections).labels[2, 3] == 300


def test_edits_act_on_an_earlier_result_and_are_learned(small_model, scene):
    image, truth = scene(9)
    first, ball = small_model.predict(image), truth == 300
    row, column = np.argwhere(ball).mean(0).round().astype(int)
    left, right = (row, column - 4), (row, column + 4)

    edits = first.split([(row - 12, column), (row + 12, column)])
    split = small_model.predict(first, edits=edits)
    assert split.instances[left] != split.instances[right]
    merged = small_model.predict(split, edits=[*edits, split.merge(left, right)])
    assert merged.instances[left] == merged.instances[right] != 0
    assert_array_equal(small_model.predict(merged).labels, first.labels)

    pins = [jsl.pin(ball, 2)]
    assert (small_model.predict(first, edits=pins).labels[ball] == 2).all()
    adapted = jsl.train([image], [np.zeros_like(truth)], edits=[pins], start=small_model)
    assert (adapted.predict(image).labels[ball] == 2).mean() > 0.5
    with pytest.raises(jsl.JslError, match="flat list"):
        small_model.predict(first, edits=[edits])


def test_queue_names_the_image_of_each_place(small_model, scene):
    sure = small_model.predict(scene(0)[0], scene(0)[1])
    murky = small_model.predict(scene(1)[0] // 4 + 96)
    assert {place.image for place in jsl.queue([sure, murky])} == {1}


def test_classes_that_differ_only_in_the_last_channel(quick):
    labels = 1 + (np.indices((48, 48)) // 12).sum(0) % 2
    stack = np.random.default_rng(0).normal(100, 5, (4, 48, 48)).astype(np.float32)
    stack[-1] += 50 * labels
    model = jsl.train([stack], [labels], axes="CYX", **quick)
    assert (model.predict(stack, axes="CYX").labels == labels).mean() > 0.9


def test_mistakes_are_named(small_model, scene, tmp_path):
    image, labels = scene(0)
    with pytest.raises(jsl.JslError, match=r"labels\[0\].*48 x 63.*48 x 64"):
        jsl.train([image], [labels[:, 1:]])
    with pytest.raises(jsl.JslError, match=r"\[image\]"):
        jsl.train(image, labels)
    with pytest.raises(jsl.JslError, match="two classes"):
        jsl.train([image], [np.ones_like(labels)])
    with pytest.raises(TypeError, match="no setting 'round'"):
        jsl.train([image], [labels], round=3)
    for classes in (["sky", "grass"], {"1": "sky"}):
        with pytest.raises(jsl.JslError, match="maps ids to names"):
            jsl.train([image], [labels], classes=classes)
    with pytest.raises(jsl.JslError, match=r"labels\[0\]: The labels are no array"):
        jsl.train({"a": image}.values(), [None])
    with pytest.raises(jsl.JslError, match="need names"):
        small_model.predict_batch([image], tmp_path)
    with pytest.raises(jsl.JslError, match="pair up with files"):
        small_model.predict_batch({"a": image}, tmp_path, masks=tmp_path)
    with pytest.raises(jsl.JslError, match="model that made it"):
        jsl.load("desk").export(small_model.predict(image), tmp_path)
    with pytest.raises(jsl.JslError, match="stage"):
        small_model.predict(image, stage="crf")


def test_training_on_a_stack_is_training_on_its_planes(quick, scene, model_file, tmp_path):
    images, labels = map(np.array, zip(*map(scene, range(4)), strict=True))
    lazy = dask.array.from_array(np.concatenate([images, images[..., :1] * 0], 3), 32)
    names = {1: "sky", 2: "grass", 300: "ball"}
    settings = quick | {"layout": "scene"}
    model = jsl.train(
        [lazy], [labels[:, None]], 0, names, axes="ZYXC", channels=[0, 1, 2], **settings
    )
    choice = jsl.load(model_file).parameters.choice
    jsl.Model(replace(model.parameters, choice=choice)).save(tmp_path / "m.jsl")
    assert (tmp_path / "m.jsl").read_bytes() == model_file.read_bytes()


def test_exports_train_a_model_again(small_model, quick, scene, write_png, tmp_path):
    images = [write_png(f"images/{seed}.png", scene(seed)[0]) for seed in range(2)]
    written = [small_model.export(small_model.predict(i), tmp_path, ["geojson"]) for i in images]
    assert written[1] == [tmp_path / "geojson/1.geojson"]
    from_lists = jsl.train(images, [paths[0] for paths in written], **quick)
    from_folders = jsl.train_files(tmp_path / "images", tmp_path / "geojson", **quick)
    for model in (from_lists, from_folders):
        assert (model.class_ids, model.class_names) == ((1, 2, 300), ("sky", "grass", "ball"))
        assert (model.predict(images[0]).labels == scene(0)[1]).mean() > 0.9


def test_export_keeps_corrections_and_never_replaces_its_image(small_model, scene, write_png):
    path, corrections = write_png("x.png", scene(0)[0]), np.eye(48, 64, dtype=int) * 300
    result = small_model.predict(small_model.predict(path), corrections)
    with pytest.raises(jsl.JslError, match="would replace an input"):
        small_model.export(result, path.parent)
    with pytest.raises(jsl.JslError, match="below its folder"):
        small_model.export(result, path.parent, name="../y")
    with pytest.raises(jsl.JslError, match="some of labels, instances"):
        small_model.export(result, path.parent, "labels")
    (written,) = small_model.export(result, path.parent, name="y")
    assert_array_equal(jsl.read_image(written), result.labels)


def test_masks_join_the_bag(small_model, scene):
    mask = np.zeros((48, 64), bool)
    mask[5:40, 3:9] = True
    bag = small_model.predict(scene(0)[0], masks=[mask]).bag
    assert any((bag.mask(i) == mask).all() for i in range(len(bag)))


@pytest.mark.parametrize("channels", [0, "0", [0], np.array([0])])
def test_one_channel_is_chosen_however_it_is_written(scene, channels):
    image = scene(0)[0]
    assert_array_equal(jsl.Stack.of(image, channels=channels).plane(), image[..., 0])


def test_colour_files_share_their_classes(quick, scene, write_png):
    colours, (image, ids) = np.uint8([(255, 255, 255), (255, 0, 0)]), scene(0, ids=(0, 0, 1))
    files = [write_png("a.png", colours[ids]), write_png("b.png", colours[0 * ids])]
    model = jsl.train([image, image * 0], files, **quick)
    assert model.class_names == ("#ff0000", "#ffffff")
