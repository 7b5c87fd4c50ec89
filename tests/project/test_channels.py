import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import jsl_napari as jsl
from jsl_napari.backend.core.channels import ChannelChoice
from jsl_napari.batch.channel_matching import for_training
from jsl_napari.project.document.entries import Picture


@pytest.mark.parametrize(
    ("trained", "given", "places"),
    [
        ("DAPI,GFP", "GFP,DAPI", (1, 0)),
        ("DAPI,GFP", " gfp ,Dapi", (1, 0)),
        ("DAPI,GFP", "RFP,GFP,Cy5,DAPI", (3, 1)),
        ("DAPI,GFP", "EGFP,DAPI 405", (1, 0)),
        ("DAPI,GFP", "GFP,Channel 1", (1, 0)),
        ("DAPI,", ",DAPI", (1, 0)),
        ("a1: actin,a1: tubulin", "b2: tubulin,b2: actin", (1, 0)),
        ("Alexa 488,Alexa 594", "Alexa594,Alexa488", (1, 0)),
        ("405,488", "488,405", (1, 0)),
        ("Marker 1,Marker 2", "Marker 2,Marker 1", (1, 0)),
        ("Red,Green", "Green,Red", (1, 0)),
        ("DAPI", "GFP,DAPI", (1,)),
        ("DAPI,GFP", ",", (0, 1)),
        (",", "GFP,DAPI", (0, 1)),
        ("DAPI,GFP", "Channel:0:0,Channel:0:1", (0, 1)),
        ("C1,C2", "Ch2,Ch1", (0, 1)),
        ("Channel 1,Channel 2", "Channel 0,Channel 1", (0, 1)),
        ("DAPI,GFP,RFP", "R,G,B", (0, 1, 2)),
        ("Red,Green", "Green,Blue", (0, 1)),
        ("cells,cells [1]", "tissue,tissue [1]", (0, 1)),
        ("c:1/2 - a.czi,c:2/2 - a.czi", "C1-b.tif,C2-b.tif", (0, 1)),
        ("DAPI,DAPI", "DAPI,DAPI", (0, 1)),
        ("sample_a", "sample_b", (0,)),
        ("DAPI", "well 7", (0,)),
        ("DAPI,GFP", ",,", ()),
        (",,", "", ()),
        ("DAPI,GFP", "DAPI,RFP", None),
        ("DAPI,GFP", "actin,tubulin", None),
        ("DAPI,GFP", "DAPI", None),
        ("DAPI,GFP", "DAPI,RFP,Cy5", None),
        ("DAPI,CD4", "DAPI,CD45", None),
        ("DAPI,Cy5", "DAPI,Cy5.5", None),
        ("Alexa 488,Alexa 594", "Alexa 488,Alexa 647", None),
        ("DAPI", "GFP", None),
    ],
)
def test_channels_are_found_by_name_or_else_by_position(trained, given, places):
    names = tuple(trained.split(","))
    choice = ChannelChoice(tuple(range(len(names))), names, len(names))
    assert choice.places_in(given.split(",")) == places


def test_chosen_numbers_hold_where_names_say_nothing():
    choice = ChannelChoice((2, 0), ("RFP", "DAPI"), 3)
    assert choice.places_in(["", "", ""]) == (2, 0)
    assert choice.places_in(["", ""]) == (0, 1)
    assert choice.places_in(["RFP", "GFP", "DAPI"]) == (0, 2)
    assert choice.places_in(["DAPI", "GFP", "Cy5"]) is None


@pytest.fixture(scope="module")
def stained(cells, tmp_path_factory):
    """Write an OME-TIFF in which only DAPI shows the cells that are labelled."""
    folder = tmp_path_factory.mktemp("stained")

    def write(seed, *names):
        planes = {"DAPI": cells(seed)[0]}
        other = np.roll(cells(seed + 50)[0], (15, 20), (0, 1))
        path = folder / f"{seed}-{'-'.join(names)}.ome.tif"
        metadata = {"axes": "CYX", "Channel": {"Name": [*names]}}
        tifffile.imwrite(path, np.stack([planes.get(n, other) for n in names]), metadata=metadata)
        return path

    return write


@pytest.fixture(scope="module")
def model(stained, cells, quick, tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "m.jsl"
    jsl.train([stained(0, "DAPI", "GFP")], [cells(0)[1]], **quick).save(path)
    return jsl.load(path)


def test_model_reads_its_channels_in_any_order(model, stained, cells):
    labels = model.predict(stained(1, "DAPI", "GFP")).labels
    assert (labels == cells(1)[1]).mean() > 0.95
    assert_array_equal(model.predict(stained(1, "GFP", "DAPI")).labels, labels)
    assert_array_equal(model.predict(stained(1, "RFP", "GFP", "DAPI")).labels, labels)


def test_other_names_are_refused_unless_channels_are_chosen(model, stained):
    path = stained(1, "DAPI", "RFP")
    with pytest.raises(jsl.JslError, match=r"ome.tif: .*DAPI, RFP, but .* DAPI, GFP.*--channels"):
        model.predict(path)
    labels = model.predict(stained(1, "DAPI", "GFP")).labels
    assert_array_equal(model.predict(path, channels=[0, 1]).labels, labels)


def test_batch_goes_on_past_an_image_with_other_names(model, stained, tmp_path):
    good, bad = stained(1, "GFP", "DAPI"), stained(1, "DAPI", "RFP")
    assert [*model.predict_batch([good, bad], tmp_path).failed] == [bad]


def test_adapted_model_keeps_its_names(model, stained, cells):
    for image in (stained(2, "GFP", "DAPI"), jsl.read_image(stained(2, "DAPI", "GFP"))):
        adapted = jsl.train([image], [cells(2)[1]], start=model)
        assert adapted.parameters.choice == model.parameters.choice


def test_training_images_are_put_in_one_order(stained):
    first, turned, other = (
        jsl.open_image(stained(0, *names))
        for names in (("DAPI", "GFP"), ("GFP", "DAPI"), ("DAPI", "RFP"))
    )
    assert {own.channel_names for own in for_training([first, turned], None)} == {("DAPI", "GFP")}
    with pytest.raises(jsl.JslError, match=r"DAPI, RFP, but 0-DAPI-GFP\.ome\.tif has DAPI, GFP"):
        for_training([first, other], None)
    chosen = [own.with_channels([0, 1]) for own in (first, turned, other)]
    assert [own.chosen for own in for_training(chosen, None)] == [(0, 1), (1, 0), (0, 1)]


def test_training_learns_the_same_from_either_order(stained, cells, quick):
    labels, first = [cells(seed)[1] for seed in (0, 1)], stained(0, "DAPI", "GFP")
    same, turned = (
        jsl.train([first, stained(1, *names)], labels, **quick).predict(first).probabilities
        for names in (("DAPI", "GFP"), ("GFP", "DAPI"))
    )
    assert_array_equal(same, turned)


def test_session_matches_its_own_model_by_name(new_worker, stained):
    worker = new_worker()
    worker.open(stained(0, "DAPI", "GFP"), stained(0, "GFP", "DAPI"), stained(0, "DAPI", "RFP"))
    first, turned, other = map(Picture.first, worker.project.entries)
    worker.turn_to(first)
    worker.paint(np.s_[1:5, 5:120], 1)
    worker.paint(np.s_[18:23, 18:23], 2)
    worker.retrain()
    labels = worker.labels
    worker.turn_to(turned)
    worker.wait()
    assert (worker.labels == labels).mean() > 0.98
    worker.turn_to(other)
    worker.wait()
    assert worker.session.result is None
    assert "DAPI, RFP, but the model was trained on DAPI, GFP" in worker.session.message
