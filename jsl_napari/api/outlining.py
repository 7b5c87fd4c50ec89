"""Outlining one object at a time, from clicks or a box."""

from collections.abc import Iterable, Sequence

from jsl_napari.api.arguments import Image, as_stack, detached
from jsl_napari.api.prediction import Model
from jsl_napari.backend.core.arrays import Bools
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import extent
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.features.planes import channels_of, check_size
from jsl_napari.backend.outlining.outliner import Outlines
from jsl_napari.backend.outlining.prompts import Prompt
from jsl_napari.batch.channel_matching import seen_by
from jsl_napari.files.scale import Spacing
from jsl_napari.files.stack import Channels


class Outliner:
    """Outlines the objects of one picture or volume, from clicks or a box.

    It uses SAM 2.1, which is downloaded on first use, unless its model has `proposals="builtin"`.

    Parameters
    ----------
    image : array, Stack or path
        One picture, or one volume. It is measured once.
    model : Model, optional
        With one, outlines that are like its objects come first.
    axes, channels, spacing
        As in `train`.

    Examples
    --------
    >>> import numpy as np
    >>> import jsl_napari as jsl
    >>> labels = np.pad(np.full((16, 16), 2, np.uint8), 16, constant_values=1)
    >>> image = 100 * labels
    >>> outliner = jsl.Outliner(image, jsl.train([image], [labels], rounds=2))
    >>> outliner.masks([(24, 24)])[0][24, [2, 20]].tolist()
    [False, True]
    """

    def __init__(
        self,
        image: Image,
        model: Model | None = None,
        *,
        axes: str | None = None,
        channels: Channels | None = None,
        spacing: Spacing | None = None,
    ) -> None:
        stack = as_stack(detached(image), axes, channels, spacing)
        if len([*stack.outer_indices()]) > 1:
            raise JslError("An outliner takes one picture or one volume, and this is a series.")
        stack = stack if model is None else seen_by(model.parameters, stack)
        deep, first = stack.has_depth, next(iter(stack.outer_indices()))
        pixels = stack.volume(first) if deep else stack.plane(stack.plane_index(first, 0))
        self._shape = extent(pixels)
        channels_of(pixels)
        with_sam = model is None or model.settings.proposals == "sam"
        self._outlines = Outlines(pixels, with_sam)
        self._result = None
        if model is not None and model.volumetric == deep:
            check_size(self._shape)
            self._result = model.parameters.predict(pixels, stage="brf" if with_sam else "jsl")
        if not deep:
            self._outlines.prepare(draft=True)

    def masks(
        self,
        inside: Iterable[Sequence[float]] = (),
        outside: Iterable[Sequence[float]] = (),
        box: Sequence[float] | None = None,
        *,
        draft: bool = False,
    ) -> list[Bools]:
        """Outline one object.

        Parameters
        ----------
        inside, outside : list of (row, column)
            Pixels that the object has, and that it does not. In a volume they are
            (plane, row, column).
        box : (top, left, bottom, right), optional
            A box round the object. In a volume it is (front, top, left, back, bottom, right). If
            that is one plane deep, the object may go on beyond it.
        draft : bool
            Answer from SAM's coarse view alone, and in a volume for one plane. Otherwise the first
            call, and the first on a small object in each part of the image, waits for a finer view.

        Returns
        -------
        list of (H, W) bool array
            One to five masks, best first, which obey every click. A volume's are (Z, H, W).

        Raises
        ------
        JslError
            If there is neither a pixel inside nor a box, or one lies outside the image.
        """
        prompt = Prompt.checked(inside, outside, box, self._shape)
        regions = finish(self._outlines.outlining(prompt, self._result, draft))
        return [region.full(self._shape) for region in regions]
