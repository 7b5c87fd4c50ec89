"""What the inspector shows of the user's strokes: a picture of each, and what is said of them."""

from collections.abc import Sequence

import cv2
import numpy as np

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import counted
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.pixels import read
from jsl_napari.backend.outlining.prompts import over
from jsl_napari.files.exports.legend import Legend
from jsl_napari.project.inspection.figures import CARD, PINK, Figure, as_photo, rgb
from jsl_napari.project.inspection.section import Lattice, Section
from jsl_napari.project.inspection.strokes import DOUBTED, Judged
from jsl_napari.project.inspection.subject import Subject
from jsl_napari.project.session.labelling import Pixel
from jsl_napari.project.session.viewport import outline

_SHOWN = 3
"""How many strokes of a class are shown for a pixel."""
_SUSPECTS = 10
"""A doubted stroke is shown for a pixel if it is among so many of its class that are most alike."""
_REACH = 20
"""A card shows so many pixels round its spot, or in a large scene a share of the image."""


def most_alike(strokes: Sequence[Judged], class_id: int, rival: int | None = None) -> list[Judged]:
    """The first strokes of a class. The last makes room for the first suspect, if there is one.

    That is a doubted stroke which comes soon after, or which looks like the `rival`.
    """
    own = [stroke for stroke in strokes if stroke.class_id == class_id]
    doubted = ((i, stroke) for i, stroke in enumerate(own) if stroke.doubt > DOUBTED)
    place = next((i for i, stroke in doubted if i < _SUSPECTS or stroke.rival == rival), 0)
    return own[:_SHOWN] if place < _SHOWN else [*own[: _SHOWN - 1], own[place]]


def _named(judged: Judged, legend: Legend) -> str:
    """Such as "your nucleus stroke on cells.tif"."""
    stroke = judged.stroke
    return f"your {legend.title(judged.class_id)} {stroke.noun} on {stroke.picture.title}"


def verdict(judged: Judged, legend: Legend) -> str:
    """What the model makes of one stroke."""
    named, rival = _named(judged, legend), legend.title(judged.rival)
    if judged.doubt > DOUBTED:
        return f"The model disagrees with {named}: it looks like {rival}."
    return f"The model agrees with {named}. Its doubt is {judged.doubt:.0%}."


def likeness_text(own: Sequence[Judged], label: int, rival: int, legend: Legend) -> str:
    """A sentence on the strokes of a pixel's label that are shown for it."""
    if not own:
        return f"You have no strokes of {legend.title(label)}: the model knew it already."
    suspect = max(own, key=lambda stroke: stroke.doubt)
    if suspect.doubt > DOUBTED:
        other = legend.title(suspect.rival)
        return f"Check {_named(suspect, legend)}: it looks like {other}. Click it to go there."
    return f"These strokes look most like it. If it is {legend.title(rival)}, paint it so."


def disagreement_text(strokes: Sequence[Judged]) -> str:
    """How many strokes the model disagrees with."""
    if not strokes:
        return "You have no strokes yet of the classes that this model knows."
    doubted, all_ = sum(own.doubt > DOUBTED for own in strokes), counted(len(strokes), "stroke")
    if not doubted:
        return f"The model disagrees with none of your {all_}. The least sure come first."
    return f"The model disagrees with {doubted} of your {all_}. Click one to go there."


def stroke_card(judged: Judged, legend: Legend) -> Figure:
    """The image round a stroke's pixel, with the stroke outlined in the colour of its class."""
    stroke, picture = judged.stroke, judged.stroke.picture
    flat_along = int(np.argmin(stroke.region.mask.shape)) * picture.is_volume
    section = Section(Grid(picture.shape, picture.aspect), flat_along).through(judged.pixel)
    box, pixels = _view_round(judged.pixel, section, judged.task.model.extractor.scene)
    within = tuple(at - start for at, start in zip(pixels, box.start, strict=True))
    photo = as_photo(read(judged.task.pixels, box).reshape(*box.shape, -1)[within], judged.limits)
    mask = over(stroke.region, box).view(np.uint8)
    colour = legend.colours[legend.ids.index(judged.class_id)]
    photo[outline(cv2.dilate(mask[within], np.ones((5, 5), np.uint8)), width=2)] = rgb(colour)
    return Figure(
        f"{picture.title}\n{legend.title(judged.class_id)}",
        photo,
        verdict(judged, legend),
        colour=colour,
        note=f"{legend.title(judged.rival)}?" * (judged.doubt > DOUBTED),
    )


def pixel_card(subject: Subject, pixel: Pixel, section: Section) -> Figure:
    """The image round the pixel that is asked about, which is ringed, at the strokes' scale."""
    box, pixels = _view_round(pixel, section.through(pixel), subject.model.extractor.scene)
    photo = np.ascontiguousarray(subject.photo(pixels))
    places = [(pixel[a] + 0.5 - box.start[a]) / box.shape[a] for a in section.axes]
    row, column = np.multiply(places, photo.shape[:2]).astype(int).tolist()
    cv2.circle(photo, (column, row), 9, rgb(PINK)[0].tolist(), 2, cv2.LINE_AA)
    return Figure(
        f"This {subject.unit}\n", photo, "The spot that you asked about. Click to go back."
    )


def _view_round(pixel: Pixel, section: Section, scene: bool) -> tuple[Box, Lattice]:
    """The box that a card shows of a section, and the pixels of its picture."""
    reach = max(_REACH, scene * max(section.grid.shape) // 16)
    spot = Box.of_pixel(pixel).grown([*section.grid.steps(reach)], section.grid.shape)
    box = section.cut(section.around(spot, CARD[0] / CARD[1]))
    return box, section.lattice(CARD[0], box)
