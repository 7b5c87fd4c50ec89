"""A new source of segments is one class and one entry in `PROPOSERS`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.segmentation import watershed

import jsl_napari as jsl
from jsl_napari.backend.segments.proposers import PROPOSERS, Proposer, sources_for


class Watershed(Proposer):
    """Works on pixels: the basins of the foreground's distance transform."""

    name = "watershed"

    def __init__(self):
        self.drawn = []

    def masks(self, appearance, beliefs):
        inside = ndimage.binary_erosion(beliefs.argmax(0) == 1, iterations=2)
        depth = ndimage.distance_transform_edt(inside)
        peaks, markers = peak_local_max(depth, 6), np.zeros(depth.shape, int)
        markers[tuple(peaks.T)] = np.arange(len(peaks)) + 1
        basins = watershed(-depth, markers, mask=inside)
        self.drawn.append([basins == number + 1 for number in range(len(peaks))])
        return self.drawn[-1]


class UpperHalf(Proposer):
    """Works on superpixels: those in the upper half of a zone."""

    name = "upper half"

    def segments(self, zone):
        rows = zone.graph.moments[zone.span, 0]
        return (rows < np.median(rows))[None]


@pytest.fixture
def added():
    PROPOSERS.extend(new := [Watershed(), UpperHalf()])
    yield new
    del PROPOSERS[-len(new) :]


def test_a_new_source_serves_training_and_prediction(added, cells, quick, tmp_path):
    drawn = added[0].drawn
    images, labels, objects = zip(*map(cells, range(2)), strict=True)
    options = quick | {"segments": 400, "cuts": False}
    jsl.train(images, labels, instances=objects, **options).save(tmp_path / "model.jsl")
    assert len(drawn) >= len(images)

    result = jsl.load(tmp_path / "model.jsl").predict(cells(9)[0])
    bag = result.bag
    found = {bag.mask(i).tobytes() for i, name in enumerate(bag.sources) if name == "watershed"}
    assert found
    assert found <= {mask.tobytes() for mask in drawn[-1]}

    graph = result.evidence.partition[1]
    sources = result.joint.bag_builder.candidates(graph).segments.source
    names = {PROPOSERS[source].name for source in sources}
    assert names == {"beliefs", "hierarchy", "watershed", "upper half"}


def test_a_model_keeps_to_the_sources_that_it_was_trained_with(cell_model, added, cells):
    assert set(cell_model.predict(cells(9)[0]).bag.sources) <= {"beliefs", "hierarchy", "cuts"}
    assert not added[0].drawn


def test_settings_choose_the_sources():
    assert sources_for(jsl.Settings()) == ("beliefs", "hierarchy", "cuts")
    assert sources_for(jsl.Settings(cuts=False)) == ("beliefs", "hierarchy")


def test_an_unknown_source_is_refused(cell_model):
    with pytest.raises(ValueError, match="no source of segments called 'watershed'"):
        replace(cell_model.joint.bag_builder, sources=("beliefs", "watershed"))
