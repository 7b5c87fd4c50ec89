"""A new user goes from an error to its fix: to one wrong stroke, or to another way to cut."""

import numpy as np
from numpy.testing import assert_array_equal
from qtpy.QtCore import Qt
from scipy import ndimage
from skimage.draw import disk

CENTRES = [(y, x) for y in (24, 64) for x in (24, 64, 104)]


def field(seed, more=()):
    """Bright cells in the upper row, and dim ones in the lower."""
    image = np.zeros((96, 128))
    for centre in (*CENTRES, *more):
        image[disk(centre, 11)] = 150 if centre[0] < 48 else 95
    noise = np.random.default_rng(seed).normal(0, 4, image.shape)
    return (20 + ndimage.gaussian_filter(image, 1) + noise).clip(0, 255).astype(np.uint8)


def click_card(user, gallery, row):
    place = gallery.list.visualRect(gallery.list.model().index(row)).center()
    user.qtbot.mouseClick(gallery.list.viewport(), Qt.MouseButton.LeftButton, pos=place)
    user.wait()


def stroke(user, title, y, x, reach=6):
    user.press("P")
    user.choose_class(title)
    user.drag((y, x - reach), (y, x + reach))


def test_a_wrong_stroke_is_found_from_its_error_on_another_image(user, write_png):
    user.controller.opener.add_images([write_png(f"{n}.png", field(i)) for i, n in enumerate("ab")])
    user.wait()
    user.choose_image("a")
    for y, x in ((6, 30), (44, 84), (88, 44)):
        stroke(user, "Class 1", y, x, 20)
    for centre in CENTRES[:3]:
        stroke(user, "Class 2", *centre)
    stroke(user, "Class 1", *CENTRES[3])  # The wrong one: a dim cell as background.
    user.train()
    user.wait()
    user.choose_image("b")
    missed = CENTRES[4]
    assert user.session.result.labels[missed] == 1

    user.click(user.dock.why)
    user.hover(missed)
    user.click_image(missed)
    why = user.dock.inspector.why
    assert why.text.text().startswith("This pixel is Class 1 (")
    assert [own.class_id for own in why.strokes] == [1, 1, 1, 2, 2, 2]
    click_card(user, why.like, 1)
    assert user.session.entry.name == "a"
    assert np.abs(np.subtract(why.buttons.judged.pixel, CENTRES[3])).max() < 9
    assert why.like.isVisible()
    steps = len(user.session.project.history)
    user.pick(why.buttons.change.menu(), "Class 2")
    assert len(user.session.project.history) == steps + 1
    assert user.session.entry.name == "b"
    user.train()
    user.wait()
    assert user.session.result.labels[missed] == 2
    assert why.text.text().startswith("This pixel is Class 2 (")

    user.choose_image("a")
    stroke(user, "Class 1", *CENTRES[5])
    user.train()
    user.wait()
    user.press("Shift+S")
    tab = user.dock.inspector.strokes
    click_card(user, tab.gallery, 0)
    assert np.abs(np.subtract(tab.buttons.judged.pixel, CENTRES[5])).max() < 9
    assert tab.about.text().startswith("The model disagrees with your Class 1 stroke on a: it")
    user.click(tab.buttons.remove)
    user.wait()
    assert len(tab.strokes) == 7
    assert (
        not user.session.project.state.marks_of(user.session.picture).strokes[56:72, 96:112].any()
    )


def test_one_click_cuts_a_merged_pair_and_one_undo_joins_it(user, write_png):
    user.controller.opener.add_images([write_png("a.png", field(0, [(24, 77)]))])
    user.wait()
    stroke(user, "Class 1", 44, 60, 40)
    for centre in CENTRES[0], CENTRES[2], CENTRES[3]:
        stroke(user, "Class 2", *centre)
    user.train()
    user.wait()
    before, left, right = user.session.result.objects, (24, 60), (24, 81)
    assert before[left] == before[right] > 0

    user.click(user.dock.why)
    user.hover(left)
    user.click_image(left)
    why = user.dock.inspector.why
    user.click(why.questions["Why one object?"])
    user.wait()
    assert why.text.text().startswith("This Class 2 is one object (")
    click_card(user, why.ways, 1)
    after, others = user.session.result.objects, before != before[left]
    assert 0 < after[left] != after[right] > 0
    assert len(set(zip(before[others], after[others], strict=True))) == before.max()
    assert why.text.text().startswith("You pinned this")
    user.click(user.dock.tools.undo)
    user.wait()
    assert_array_equal(user.session.result.objects, before)
