"""What a model expects of an image, and how it brings one to that: in size and in brightness.

An image is first calibrated, once and as a whole: its panels are found, with the shading and the
exposure of each. Any window of it is then normalised by that `Calibration`, so that tiles agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Floats
from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.pixels import Pixels
from jsl_napari.backend.core.threads import in_threads
from jsl_napari.backend.features.exposure import Profile
from jsl_napari.backend.features.planes import (
    MAX_CHANNELS,
    OPPONENTS,
    Limits,
    Scaling,
    Zoom,
    channels_of,
    working_planes,
    zoomed,
)
from jsl_napari.backend.features.shading import Shading
from jsl_napari.backend.features.tones import Exposure, ImageSample, Tones, places, sample_of

_CONTRAST = 0.2
"""The standard deviation of a typical standardised plane: about that of a photograph."""
_EXTREME = 16 * _CONTRAST
"""Standardised values are clipped here, so that a glint cannot sway the features around it."""
_WHITES = (1.0, 255.0, 4095.0, 65535.0)
"""The ranges that files commonly store pixels in."""
_BAR = 20
"""Padding at least this many pixels deep can hold text, or be painted on."""
_LOOKED_AT = 50
"""The most training images that profiles are learned from."""
_PLANE_SLACK, _DEPTH_SLACK = 0.25, 0.6
"""A plane leaves its stack's exposure only where another has this much less misfit. In a volume it
takes more, since the planes around it follow."""
_MIRRORED = 64
"""How far a panel is mirrored into the padding around it: about the reach of the features."""


@dataclass(frozen=True)
class ImagePanel:
    """A `box` of an image that shows the specimen, under one exposure."""

    box: Box
    white: float
    """The value that stands for 1 in the training's units."""
    exposures: tuple[Exposure, ...] = ()
    """For a micrograph, one for each structure plane."""
    shadings: tuple[Shading | None, ...] = ()
    by_depth: tuple[tuple[float, tuple[Exposure, ...]], ...] = ()
    """In a volume, the exposures at some places along Z. Those between them are interpolated."""

    def within(self, window: Box) -> "ImagePanel":
        """The panel in a window's coordinates."""
        by_depth = tuple((z - window[0].start, own) for z, own in self.by_depth)
        return replace(self, box=self.box.relative_to(Box(window[-2:])), by_depth=by_depth)

    def at(self, z: float) -> "ImagePanel":
        """The panel of the plane at `z`."""
        if not self.by_depth:
            return self
        depths, known = zip(*self.by_depth, strict=True)
        weights = [np.interp(z, depths, one) for one in np.eye(len(depths))]
        exposures = map(Exposure._make, np.tensordot(weights, known, 1).tolist())
        return replace(self, exposures=tuple(exposures))


@dataclass(frozen=True)
class Calibration:
    """What is measured once an image, never once a tile. All that no panel covers is padding."""

    zoom: Zoom
    limits: Limits
    panels: tuple[ImagePanel, ...]

    def within(self, window: Box) -> "Calibration":
        """The calibration of a window of the image, in the window's coordinates."""
        inside = [panel for panel in self.panels if panel.box.meets(Box(window[-2:]))]
        return replace(self, panels=tuple(own.within(window) for own in inside or self.panels[:1]))

    def at(self, plane: int) -> "Calibration":
        """The calibration of a volume's plane, by its number at the working scale."""
        z = (plane + 0.5) / self.zoom[0] - 0.5
        return replace(self, panels=tuple(panel.at(z) for panel in self.panels))


class Planes(NamedTuple):
    """An image at the working scale."""

    structure: list[Floats]
    """The planes whose texture counts."""
    colour: list[Floats]
    raw: list[Floats]
    """For a micrograph, the structure planes with the brightness that they have in the file."""
    boxes: list[Box]
    """The panels."""


@dataclass(frozen=True)
class Tolerances:
    """How far an image may differ from the training before it is corrected."""

    misfit: float = 0.0
    """The plane's own median and deviation serve, unless an exposure fits this much better."""
    shading: float = 0.1
    """Shading of less than this many standard deviations is left as it is."""
    gain: float = 1.0
    """Colour is left as it is while brightness is within this factor of the training's."""
    dimmest: float = 0.8
    """A scene is left as it is while its highlights reach this share of white."""


def _white_of_type(image: Pixels) -> float | None:
    """The value of white, where the pixel type suggests one."""
    kind = np.dtype(image.dtype)
    if kind.kind == "b":
        return 1.0
    return float(256**kind.itemsize - 1) if kind.char in "BH" else None


@dataclass(frozen=True)
class Preprocessor:
    """What a model knows of its training images."""

    channels: int
    scaling: Scaling
    white: float | None = None
    """The value in which `profiles` are stated. None: the most that an image's type can hold."""
    profiles: tuple[Profile, ...] = ()
    """For a micrograph, one for each structure plane."""
    smoothing: bool = True
    """Whether profiles are of smoothed values, in which noise does not hide the classes."""
    padded: bool = False
    """Whether a training image had a bar of padding, on which the user may have painted."""
    seamed: bool = False
    """Whether a training image looked like a montage, so that seams may be the specimen's own."""
    tolerances: Tolerances = Tolerances()

    def __post_init__(self) -> None:
        planes = 0 if self.scaling.scene else 1 if self.channels == 3 else self.channels
        if not 0 < self.channels <= MAX_CHANNELS or len(self.profiles) != planes:
            raise ValueError("no image fits this preprocessor")

    @classmethod
    def learn(cls, images: Sequence[Pixels], scaling: Scaling) -> "Preprocessor":
        """The preprocessor for these training images."""
        counts = set(map(channels_of, images))
        if len(counts) > 1 and not counts <= {1, 3, 4}:
            raise JslError(
                f"The images have different numbers of channels ({sorted(counts)}). "
                "Train on images of one kind."
            )
        channels = counts.pop() if len(counts) == 1 else 3
        if scaling.scene:
            return cls(channels, scaling)

        def look(image: Pixels) -> tuple[tuple[Tones, ...], bool, bool]:
            sample = sample_of(image, channels, scaling.zoom(image))
            options = True, Tolerances.shading
            tones = sample.stack_tones(*options) or sample.lighting(sample.box, *options).tones
            return tones, sample.margin >= _BAR, len(sample.panels()) > 1

        some = images[:: len(images) // _LOOKED_AT + 1]
        seen, padded, seamed = zip(*in_threads(look, some), strict=True)
        learned = [*map(Profile.learn, zip(*seen, strict=True))]
        white = max(profile.exposures[0].level for profile in learned)
        profiles = tuple(
            replace(profile, exposures=tuple(own.times(1 / white) for own in profile.exposures))
            for profile in learned
        )
        return cls(channels, scaling, white, profiles, True, any(padded), any(seamed))

    def calibration(self, image: Pixels) -> Calibration:
        """Measure a whole image."""
        channels_of(image)
        sample = sample_of(image, self.channels, self.scaling.zoom(image))
        if self.scaling.scene:
            boxes = sample.panels((self.scaling.area or 0) // 2)
            panels = tuple(
                ImagePanel(sample.placed(b), self._scene_white(sample, b)) for b in boxes
            )
            return Calibration(self.scaling.scene_zoom(panels[0].box.shape), sample.limits, panels)
        boxes = [sample.box] if self.seamed else sample.panels()
        panels = tuple(self._panel(sample, box) for box in boxes)
        return Calibration(sample.zoom, sample.limits, panels)

    def _scene_white(self, sample: ImageSample, box: Box) -> float:
        """A photograph fills its range: a common one if it can be, and else one of its own."""
        if (top := sample.highlights(box)) <= 0:
            return 1.0
        for white in _WHITES:
            if self.tolerances.dimmest <= top / white <= 1.1:
                return white
        return top / 0.97

    def _panel(self, sample: ImageSample, box: Box) -> ImagePanel:
        """Measure one panel of a micrograph. A stack's plane prefers the stack's exposure."""
        options = self.smoothing, self.tolerances.shading
        shadings, tones, by_depth = sample.lighting(box, *options)
        stack = sample.stack_tones(*options) or tones
        whites, exposures, trends = self._whites(stack, sample.image), [], []
        for i, profile in enumerate(self.profiles):
            known = [usual.times(white) for white in whites for usual in profile.exposures]
            overall = profile.exposure(stack[i], known, self.tolerances.misfit)
            exposures.append(
                overall if stack is tones else self._of_plane(profile, tones[i], overall)
            )
            trends.append(
                [self._of_plane(profile, own[i], overall, _DEPTH_SLACK) for _, own in by_depth]
            )
        panel = ImagePanel(sample.placed(box), whites[0], tuple(exposures), shadings)
        if not by_depth:
            return panel
        # Light fades steadily with depth, so a lone plane that differs is no reason to follow it.
        steady = ndimage.median_filter(trends, 3, mode="nearest", axes=1).transpose(1, 0, 2)
        depths = (float(z) for z, _ in by_depth)
        found = (tuple(map(Exposure._make, own)) for own in steady.tolist())
        return replace(panel, by_depth=tuple(zip(depths, found, strict=True)))

    def _of_plane(
        self, profile: Profile, tones: Tones, stack: Exposure, slack: float = _PLANE_SLACK
    ) -> Exposure:
        """The exposure of one plane: that of its `stack`, unless another fits clearly better."""
        alone = profile.exposure(tones, [stack], self.tolerances.misfit)
        misfits = profile.fits(tones, np.array([stack, alone])).misfit
        return alone if misfits[0] > misfits[1] + slack else stack

    def _whites(self, tones: Sequence[Tones], image: Pixels) -> list[float]:
        """The values in an image that may stand for the training's white, the likeliest first."""
        same = self.white or _white_of_type(image) or 1.0
        others = [same * a / b for a in _WHITES for b in _WHITES] if self.white else _WHITES
        level = sum(own.own.level for own in tones)
        level /= sum(profile.exposures[0].level for profile in self.profiles)
        nearest = min(others, key=lambda white: abs(np.log(level / white)))
        return [same] if 1 / 5 < level / same < 5 else [nearest, same]

    def planes(self, image: Pixels, calibration: Calibration, mirror: bool = True) -> Planes:
        """Normalise a picture or a volume's plane, or a window with the window's calibration.

        Panels are mirrored into the padding, so that features near it are those of an image's
        edge. Without `mirror`, all of it is taken as it is, under the first panel's exposure.
        """
        shape = zoomed(image.shape, calibration.zoom[-2:])
        structure, colour = working_planes(image, self.channels, calibration.limits, shape)
        planes, everything = [*structure, *colour], Box.whole(shape)
        ratios = [size / full for size, full in zip(shape, image.shape, strict=False)]
        boxes, parts = [], []
        for panel in calibration.panels if mirror else calibration.panels[:1]:
            span = _scaled(panel.box, ratios)
            if (box := span.overlap(everything) if mirror else everything).size:
                boxes.append(box)
                parts.append(self._normalised([own[box] for own in planes], panel, span, box))
        if boxes == [everything]:
            planes = parts[0]
        else:
            planes = _mirrored(parts, boxes, (len(planes) + len(self.profiles), *shape))
        first, second = len(structure), len(structure) + len(colour)
        return Planes(planes[:first], planes[first:second], planes[second:], boxes)

    def _normalised(
        self, planes: list[Floats], panel: ImagePanel, span: Box, box: Box
    ) -> list[Floats]:
        """A box of the structure planes and the colour planes, and then the raw ones.

        `span` is the whole panel at the working scale.
        """
        if self.scaling.scene:
            return [np.clip(plane / np.float32(panel.white), -2, 2) for plane in planes]
        y, x = (places(np.r_[own], full).clip(-1, 1) for own, full in zip(box, span, strict=True))
        standard, raw = [], []
        for plane, profile, (centre, spread), shading in zip(
            planes, self.profiles, panel.exposures, panel.shadings, strict=False
        ):
            even = plane if shading is None else shading.removed(plane, y, x)
            standard.append(((even - centre) * (_CONTRAST / spread)).clip(-_EXTREME, _EXTREME))
            # Raw brightness is held to the range that the training had.
            centres, spreads = np.transpose(profile.exposures).tolist()
            familiar = min(spreads) / 2 < spread / panel.white < max(spreads) * 2
            white = panel.white if familiar else spread / spreads[0]
            level = min(max(centre / white, min(centres)), max(centres))
            raw.append((standard[-1] * (spread / white) + level * _CONTRAST) / spreads[0])
        colour = planes[len(self.profiles) :]
        if colour:
            gain = panel.exposures[0].level / self.profiles[0].exposures[0].level
            usual_gain = 1 / self.tolerances.gain < gain / panel.white < self.tolerances.gain
            unit = panel.white if usual_gain else gain
            if shading := panel.shadings[0]:
                colour = [replace(shading, offset=0).removed(own, y, x) for own in colour]
            colour = [(own / unit).clip(-2, 2) for own in colour]
        return [*standard, *colour, *raw]

    def as_rgb(self, planes: list[Floats]) -> Floats:
        """An (H, W, 3) picture between 0 and 1, from structure and then colour planes."""
        if self.channels == 3:
            rgb = cv2.transform(cv2.merge(planes), np.linalg.inv(OPPONENTS))
        else:
            rgb = np.dstack([np.mean(planes[i::3] or planes, 0) for i in range(3)])
        return np.clip(rgb + np.float32(0 if self.scaling.scene else 0.45), 0, 1)


def _mirrored(
    parts: Sequence[list[Floats]], boxes: Sequence[Box], shape: tuple[int, ...]
) -> list[Floats]:
    """Planes of `shape` that hold each part in its box, and its mirror image around that."""
    planes = np.zeros(shape, np.float32)
    for reach in (_MIRRORED, 0):
        for part, box in zip(parts, boxes, strict=True):
            wide = box.grown(reach, shape[1:])
            more = [(a.start - b.start, b.stop - a.stop) for a, b in zip(box, wide, strict=True)]
            planes[:, *wide] = np.pad(part, [(0, 0), *more], "symmetric")
    return list(planes)


def _scaled(box: Box, ratios: Sequence[float]) -> Box:
    """A box at another scale, without the pixels that it only partly covers."""
    return Box(
        slice(int(np.ceil(span.start * ratio - 1e-6)), int(span.stop * ratio + 1e-6))
        for span, ratio in zip(box, ratios, strict=True)
    )
