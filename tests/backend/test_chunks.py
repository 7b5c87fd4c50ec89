"""Large micrographs: chunks that leave no seam, and training that reads only what is labelled."""

import numpy as np
import pytest

from jsl_napari.backend.chunks import plan
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.corrections.edits import pin


class Repeated:
    """A huge lazy array that repeats a small one, and counts the pixels that are read."""

    def __init__(self, pattern, side, where=None):
        self.pattern, self.shape, self.dtype = pattern, (side, side), pattern.dtype
        self.where, self.read = where, 0

    def __getitem__(self, box):
        y, x = np.ogrid[box]
        self.read += y.size * x.size
        values = self.pattern[y % len(self.pattern), x % self.pattern.shape[1]]
        return values if self.where is None else values * self.where(y, x)


def stitched(model, image, side, **options):
    labels, cut = np.full(image.shape, -1), plan(model, image, side)
    for chunk in cut.chunks:
        assert (labels[chunk.core] == -1).all()
        labels[chunk.core] = finish(cut.labelling(model, chunk, image, **options)).labels[
            chunk.inner
        ]
    return labels


@pytest.mark.parametrize("shift", [(0, 0), (5, 37)])
def test_chunks_agree_with_one_piece_wherever_the_picture_lies(cell_model, cells, shift):
    image = cells(4, (300, 330))[0]
    image[:, 170:] = cells(5, (300, 160), gain=0)[0]
    box = np.s_[shift[0] :, shift[1] :]
    differing = stitched(cell_model, image[box], 150) != cell_model.predict(image).labels[box]
    assert differing.mean() < 0.01


def test_a_pin_across_chunks_holds_in_each(cell_model, cells):
    image, mask = cells(4, (200, 300))[0], np.zeros((200, 300), bool)
    mask[2:8, 20:280] = True
    assert (stitched(cell_model, image, 150, edits=[pin(mask, 2)])[mask] == 2).all()


def test_training_on_a_huge_image_reads_little_of_it(fit, cells, strokes):
    image, labels, _ = cells(0)
    huge = Repeated(image, 16_384)
    marks = Repeated(strokes(labels), 16_384, lambda y, x: (y // 192 == 40) & (x // 256 == 9))
    marks.boxes = [np.s_[7680:7872, 2304:2560]]
    model = fit([huge], [marks], settings={"rounds": 2})
    assert max(huge.read, marks.read) < 0.03 * 16_384**2
    cut = plan(model, huge, 200)
    chunk = cut.chunk_at(9000.5, 16_500)
    found = finish(cut.labelling(model, chunk, huge)).labels
    assert (found == Repeated(labels, 16_384)[chunk.window]).mean() > 0.95
