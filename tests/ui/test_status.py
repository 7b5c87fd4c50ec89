"""What the window says of a model and its input: layout, unfamiliar images and channel names."""

import numpy as np
import tifffile
from scipy import ndimage

from jsl_napari.ui.canvas.overlays import LABELS

TOP, BOTTOM = [(3, x) for x in range(5, 60)], [(44, x) for x in range(5, 60)]


def test_the_window_says_what_the_model_makes_of_its_input(user, scene, tmp_path, write_png):
    viewer, project = user.viewer, user.session.project

    def add(image, *names):
        viewer.add_image(image, channel_axis=2, name=names)
        user.wait()

    def learn():
        user.paint("Class 1", *TOP)
        user.paint("Class 2", *BOTTOM)
        user.train()
        user.wait()

    image = scene(0)[0]
    add(image[..., :2], "a DAPI", "a GFP")
    learn()
    assert "for a micrograph" in user.status
    user.pick(user.dock.training.model.menu(), "Layout: micrograph", "Scene")
    user.session.learner.retrain()
    user.wait()
    assert project.model.layout == "scene"
    assert "for a scene" in user.status
    user.pick(user.dock.training.model.menu(), "Layout: scene", "Micrograph")
    user.session.learner.retrain()
    user.wait()
    expected = user.layer(LABELS).data.copy()

    add(image[..., 1::-1], "b GFP", "b DAPI")
    assert (user.layer(LABELS).data == expected).mean() > 0.95
    add(image[..., :2], "c Cy5", "c Cy3")
    assert user.session.result is None
    assert "channels Cy5, Cy3" in user.status
    assert "DAPI, GFP" in user.status
    viewer.layers["c Cy5"].name, viewer.layers["c Cy3"].name = "c DAPI", "c GFP"
    user.wait()
    assert user.session.result is not None
    assert "unlike" not in user.status

    waves = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(48, 64, 2)), (1.5, 5, 0))
    other = (100 + 35 * waves / waves.std()).clip(0, 255).astype(np.uint8)
    tifffile.imwrite(tmp_path / "e.tif", other.transpose(2, 0, 1), imagej=True)
    add(other, "d DAPI", "d GFP")
    assert "unlike the training" in user.status
    user.choose_image("a DAPI")
    user.paint("Class 1", (8, 2))
    user.train()
    user.wait()
    assert "unlike" not in user.status
    assert [name for name, state in user.images.items() if state == "unfamiliar"] == ["d DAPI"]
    user.controller.opener.add_images([write_png("grey.png", image[..., 0]), tmp_path / "e.tif"])
    user.wait()
    assert user.images["e"] == "new"
    user.controller.exporter.label(project.entries, tmp_path / "out", ["labels"])
    user.wait()
    assert (user.images["e"], user.images["b GFP"]) == ("unfamiliar", "labelled")
    user.choose_image("d DAPI")
    learn()
    assert "unlike" not in user.status
    assert user.images["d DAPI"] == "painted"
