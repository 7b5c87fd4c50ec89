"""The inspector's views of an image whose every segment is banned."""

import jsl_napari as jsl
from jsl_napari.project.document.palette import ClassList
from jsl_napari.project.inspection.subject import Selection, Subject, shown_legend
from jsl_napari.project.inspection.tiling_views import tiling_card, tiling_view
from jsl_napari.project.inspection.why_view import why_view


def test_the_views_show_an_empty_tiling(small_model, scene):
    image, edits = scene(9)[0], []
    while len(bag := (result := small_model.predict(image, edits=edits)).bag):
        edits += [jsl.ban(bag.mask(i)) for i in range(len(bag))]
    legend = shown_legend(ClassList(), small_model.class_ids)
    subject = Subject(result, small_model.parameters, legend, image)
    (selection := Selection()).turn_to(subject)
    selection.pick((5, 5))
    assert selection.segment is None
    assert tiling_view(subject, 0, 0, "Residual").values.all()
    assert "0 segments" in tiling_card(subject, 0, None, subject.middle).tip
    assert "no segment" in why_view(subject, (5, 5), None, subject.middle).cards[0].title
