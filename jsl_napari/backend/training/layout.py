"""Whether training images are scenes, seen at one scale, or micrographs, kept at their pixel size.

A scene's model is lost on a crop or a montage, whereas a micrograph's merely does without
position. So images are scenes only if all of this holds, as it does for photographs:

- No file says that a microscope made it.
- Height predicts class, and the top differs from the bottom: a cell in the middle does not count.
  Or, as in photographs of things, each image's colour and texture differ from place to place.
- A class has other colours in other images, beyond what exposure and staining explain.
- Colour and texture leave the class in doubt, so that position has something to add.

Each threshold lies between what was measured on the training images of Stanford, CamVid, VOC and
the desks, and on cells, layered coatings and layered tissue under changing light.
"""

from collections.abc import Sequence

import numpy as np

from jsl_napari.backend.core.arrays import Floats, Ints
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.planes import channels_of
from jsl_napari.backend.training.annotated_images import (
    BANDS,
    MAX_SCENE_AREA,
    POINTS,
    THUMBNAIL_SIDE,
    AnnotatedImage,
)

_LEAST_IMAGES = 4
"""Fewer images cannot show how a class varies among them, and count as micrographs."""
_COUNTED, _LOOKED_AT = 200, 24
"""The most images whose labels are counted, and whose pixels are read. They bound the time."""
_CAMERA_PIXELS = 120_000_000
"""More than a camera takes, and less than a slide scanner."""
_MICROSCOPE_PIXEL = 20.0
"""In µm. A photograph's 72 to 1200 dots an inch are more."""
_HEIGHT_GAIN = 0.04
"""The least `_gain` of height in scenes."""
_UPRIGHT_SHARE = 0.2
"""The least share of that gain that must come from telling the top from the bottom."""
_COLOURFUL, _VARIETY, _AMBIGUITY = 0.02, 0.06, 0.3
"""A scene's least `_colourfulness`, variety (see `_under_one_exposure`) and `_ambiguity`."""
_VARIETY_PER_GAIN = 0.2
"""Layers keep their heights more strictly than sky and ground do, so more is then asked."""
_UNEVEN_IMAGES, _PLACES = 8, 6
"""Unevenness is judged from so many images on, in a grid with so many places along each side."""
_UNEVEN_COLOUR, _UNEVEN_TEXTURE, _UNEVEN_AMBIGUITY = 0.06, 0.3, 0.6
"""The least `_colourfulness` of those places, the least spread of their log contrast, and the least
`_ambiguity` where height says nothing."""
_CONTRASTS = 0.6, 1.6
"""How much paler or stronger a stain may be than the usual one."""
_NEIGHBOURS = 15
"""The nearest neighbours by which `_ambiguity` classifies a point."""


def are_scenes(annotations: Sequence[AnnotatedImage]) -> bool:
    """Whether the evidence for photographs is strong. Pixels are read only if all else says so."""
    possible = [own for own in annotations if _could_be_a_photograph(own.image)]
    if len(possible) < _LEAST_IMAGES or 2 * len(possible) <= len(annotations):
        return False
    gain = _upright_gain(_subsample(possible, _COUNTED))
    some = _subsample(possible, _LOOKED_AT)
    if gain > _HEIGHT_GAIN:
        return _look_like_photographs(some, max(_VARIETY, _VARIETY_PER_GAIN * gain), _AMBIGUITY)
    uneven = len(possible) >= _UNEVEN_IMAGES and _are_uneven(some)
    return uneven and _look_like_photographs(some, _VARIETY, _UNEVEN_AMBIGUITY)


def scene_area(annotations: Sequence[AnnotatedImage], layout: str) -> int | None:
    """The working area of a scene model, or None for micrographs. `layout` is the setting."""
    volumes = any(len(own.shape) == 3 for own in annotations)
    if volumes or layout == "field" or (layout == "auto" and not are_scenes(annotations)):
        return None
    return min(int(np.median([own.area for own in annotations])), MAX_SCENE_AREA)


def _shared_ids(annotations: Sequence[AnnotatedImage]) -> list[int]:
    """The ids that two or more images hold. The others allow no comparison."""
    ids, counts = np.unique(
        [id_ for own in annotations for id_ in own.statistics], return_counts=True
    )
    return ids[counts > 1].tolist()


def _bands(annotations: Sequence[AnnotatedImage], ids: Sequence[int]) -> Floats:
    """(images, BANDS, classes) labelled pixels, as shares of each image's."""
    counts = np.zeros((len(annotations), BANDS, len(ids)))
    for table, own in zip(counts, annotations, strict=True):
        for k, id_ in enumerate(ids):
            if id_ in own.statistics:
                table[:, k] = own.statistics[id_].bands / own.labelled
    return counts


def _gain(bands: Floats) -> float:
    """1 - H(class | band) / H(class), for (images, BANDS, classes) shares.

    H is the cross-entropy of each image's labels under the frequencies in all the other images.
    """
    others = bands.sum(0) - bands + 0.3 / bands[0].size
    anywhere, here = (t / t.sum(2, keepdims=True) for t in (others.sum(1, keepdims=True), others))
    # A few images give rough shares, which are therefore drawn towards those of the whole image.
    before, after = (-(bands * np.log(p)).sum() for p in (anywhere, 0.7 * here + 0.3 * anywhere))
    return float(1 - after / max(before, 1e-12))


def _upright_gain(annotations: Sequence[AnnotatedImage]) -> float:
    """The `_gain` of height, or 0 if the distance from the middle row does about as well.

    A class counts by the root of its share, lest the background drown the objects.
    """
    if len(ids := _shared_ids(annotations)) < 2:
        return 0
    bands = _bands(annotations, ids)
    bands /= np.sqrt(bands.sum(1).mean(0))
    gain, folded = _gain(bands), _gain((bands + bands[:, ::-1]) / 2)
    return gain if gain - folded > _UPRIGHT_SHARE * gain else 0


def _under_one_exposure(colours: Floats, weight: Floats) -> tuple[Floats, float]:
    """Take each image's own light and stain out of (images, classes, POINTS, 3) log colours.

    The mean colour of class k in image i is fitted as light[i] + contrast[i] x usual[k], weighted
    by (images, classes). Also return the variety: the fit's RMS residual in the median image.
    """
    means, w = colours.mean(2), weight[..., None] + 1e-9

    def over_classes(values: Floats) -> Floats:
        return np.asarray((values * w).sum(1, keepdims=True) / w.sum(1, keepdims=True))

    light, contrast = np.zeros_like(means[:, :1]), np.ones_like(means[:, :1, :1])
    for _ in range(6):
        usual = ((means - light) / contrast * w).sum(0) / w.sum(0)
        centred = usual - over_classes(usual)
        along, size = (over_classes(centred * v).sum(2, keepdims=True) for v in (means, centred))
        contrast = np.clip(along / (size + 1e-9), *_CONTRASTS)
        light = over_classes(means - contrast * usual)
    left = np.sqrt(over_classes((means - light - contrast * usual) ** 2).mean((1, 2)))
    compared = left[np.count_nonzero(weight, 1) > 1]
    variety = float(np.median(compared)) if len(compared) else 0
    return (colours - light[:, None]) / contrast[:, None], variety


def _ambiguity(sampled: Floats, images: Ints, labels: Ints, weight: Floats) -> float:
    """The error of classifying each point by its nearest neighbours in other images.

    `sampled` holds the points' thumbnail values. The error is divided by that of guessing.
    """
    sampled = sampled.reshape(len(labels), -1)
    # Hues differ far less than brightness does, so they count three times.
    hues = sampled[:, :3] - sampled[:, :3].mean(1, keepdims=True)
    x = (sampled + np.pad(2 * hues, ((0, 0), (0, 1)))).astype(np.float32)
    distances = (x * x).sum(1) - 2 * x @ x.T
    distances[images[:, None] == images] = np.inf
    nearest = np.argpartition(distances, _NEIGHBOURS)[:, :_NEIGHBOURS]
    wrong = np.average(labels[nearest] != labels[:, None], 1, weight[nearest])
    guessed = 1 - np.bincount(labels, weight)[labels] / weight.sum()
    return float(weight @ wrong / (weight @ guessed))


def _could_be_a_photograph(image: Pixels) -> bool:
    """Whether it has three channels, and no instrument's pixel size, 16 bits or extent."""
    spacing, kind = getattr(image, "spacing", None), np.dtype(image.dtype)
    return (
        channels_of(image) == 3
        and (spacing is None or max(spacing) > _MICROSCOPE_PIXEL)
        and not (kind.kind in "iu" and kind.itemsize == 2)
        and Box.whole(image.shape).size <= _CAMERA_PIXELS
    )


def _subsample(annotations: Sequence[AnnotatedImage], most: int) -> Sequence[AnnotatedImage]:
    """At most `most` of the images, at even steps."""
    return annotations[:: (len(annotations) - 1) // most + 1]


def _colourfulness(thumbnail: Floats) -> float:
    """How far a thumbnail's colours stray from one line, on which grey or a single dye lies."""
    variances = np.linalg.eigvalsh(np.cov(thumbnail[..., :3].reshape(-1, 3).T))
    return float(np.sqrt(abs(variances[1])))


def _are_uneven(annotations: Sequence[AnnotatedImage]) -> bool:
    """Whether most images differ from place to place, as no tissue or alloy does."""
    blocks = _PLACES, THUMBNAIL_SIDE // _PLACES, _PLACES, THUMBNAIL_SIDE // _PLACES, -1
    places = [
        *in_threads(lambda own: own.thumbnail.values.reshape(blocks).mean((1, 3)), annotations)
    ]
    colour, texture = np.median([(_colourfulness(own), own[..., 3].std()) for own in places], 0)
    return bool(colour > _UNEVEN_COLOUR and texture > _UNEVEN_TEXTURE)


def _look_like_photographs(
    annotations: Sequence[AnnotatedImage], least_variety: float, least_ambiguity: float
) -> bool:
    """Whether the classes vary in colour among the images, and are hard to tell apart by it."""
    if len(ids := _shared_ids(annotations)) < 2:
        return False
    thumbnails = list(in_threads(lambda own: own.thumbnail.values, annotations))
    if np.median([*map(_colourfulness, thumbnails)]) < _COLOURFUL:
        return False
    weight = np.sqrt(_bands(annotations, ids).sum(1))
    sampled, (images, labels) = np.zeros((*weight.shape, POINTS, 4)), np.nonzero(weight)
    for i, k in np.argwhere(weight).tolist():
        own = annotations[i]
        points = own.statistics[ids[k]].points * THUMBNAIL_SIDE // own.image.shape[:2]
        sampled[i, k] = thumbnails[i][tuple(points.T)]
    sampled[..., :3], variety = _under_one_exposure(sampled[..., :3], weight)
    of_points = (np.repeat(part, POINTS) for part in (images, labels, weight[images, labels]))
    if variety <= least_variety:
        return False
    return _ambiguity(sampled[images, labels], *of_points) > least_ambiguity
