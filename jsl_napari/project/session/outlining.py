"""The Segment tool's work: an outline that clicks refine, until it is accepted as a pin.

All its jobs run in one queue, in order, since they share what was measured of the image. A job that
a later click has made needless ends at its next step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np
from psygnal import Signal

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import MAX_UNCHUNKED, Crop, all_of
from jsl_napari.backend.core.progress import Snapshot, Work
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.backend.outlining.outliner import Outlines
from jsl_napari.backend.outlining.prompts import Pixel, Prompt
from jsl_napari.backend.results.result import Result
from jsl_napari.project.document.entries import ModelInput
from jsl_napari.project.jobs import JobQueue, in_one_step
from jsl_napari.project.session.sam_choice import SamChoice
from jsl_napari.project.session.session import Session

_STEP = 512
"""Of a large image that has no labels yet, a square of three such steps round the click is used."""


@dataclass(eq=False)
class Outline:
    """An object that is being outlined. Its prompt and regions are in the pixels of `window`."""

    plane: ModelInput
    window: Box
    result: Result | None
    """The model's for that window, as it was at the first click."""
    prompt: Prompt = field(default_factory=Prompt)
    regions: list[Region] = field(default_factory=list)
    place: int = 0
    """Which of them is on show."""
    dropped: bool = False

    @property
    def region(self) -> Region | None:
        """The one on show, if any has been found yet."""
        return self.regions[self.place] if self.regions else None


class Outlining:
    """Holds the `outline` in hand, while the tool is."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        self.outline: Outline | None = None
        self.sam = SamChoice(session.events, session)
        self.jobs = JobQueue(session.events, session.complain)
        self._session, self._active = session, False
        self._outlines = lru_cache(2)(_outlines_of)
        self._measured: tuple[ModelInput, Box] | None = None  # What SAM has a fine view of.
        self.sam.changed.connect(self._start_over)
        session.picture_changed.connect(self._leave)

    @property
    def busy(self) -> bool:
        """Whether an outline is still to come. No one waits for a download."""
        return self.jobs.busy or (self.sam.jobs.busy and not self.sam.downloading)

    def attend(self, active: bool) -> None:
        """Note whether the tool is in hand. Taking it has the image measured."""
        if active != self._active:
            self._active = active
            self.sam.need() if active else self.drop()

    def click(self, pixel: Pixel, inside: bool) -> None:
        """Add a pixel of the picture to the outline, or take it away."""
        if not inside and self.outline is None:
            self._session.complain("Click an object first. A right-click then takes a part away.")
        elif outline := self._outline_at(Box.of_pixel(pixel)):
            own, prompt = tuple(np.subtract(pixel, outline.window.start).tolist()), outline.prompt
            within = (*(p for p in prompt.inside if p != own), *[own] * inside)
            beside = (*(p for p in prompt.outside if p != own), *[own] * (not inside))
            shown = None if self.jobs.busy else outline.region  # Or it lacks the last click.
            self._ask(outline, Prompt(within, beside, prompt.box, shown))

    def enclose(self, box: Box) -> None:
        """Start anew, with the object that a box of the picture holds."""
        self.drop()
        if self._session.axis:  # SAM looks along Z, where such a box is a line.
            self.click(Prompt(box=box).anchor, inside=True)
        elif outline := self._outline_at(box):
            own = box.overlap(outline.window).relative_to(outline.window)
            self._ask(outline, Prompt(box=own))

    def turn(self, steps: int) -> None:
        """Go on to another of the outlines that fit the clicks."""
        if (outline := self.outline) and outline.regions:
            outline.place = (outline.place + steps) % len(outline.regions)
            self.changed.emit()

    def accept(self, paint: int) -> None:
        """Pin the outline as one object of a class, as soon as it is final."""
        project, outline, self.outline = self._session.project, self.outline, None

        def record(_: object) -> None:
            if outline and outline.region and project.classes.by_paint(paint):
                pinned = Edit(outline.region, paint).moved(outline.window.start)
                with self._session.reporting():
                    project.mark("outline", outline.plane.picture, lambda m: m.outlined(pinned))

        self.jobs.append(in_one_step("Outlining", bool), record)
        self.changed.emit()

    def drop(self) -> None:
        """Give up the outline."""
        if self.outline is not None:
            self.outline.dropped, self.outline = True, None
            self.changed.emit()

    def _leave(self) -> None:
        self.drop()
        self._start_over()

    def _start_over(self) -> None:
        """SAM has come or gone, or the picture is new: measure it, or outline again."""
        picture = self._session.picture
        if self.outline is not None:
            self._ask(self.outline, self.outline.prompt)
        elif self._active and self.sam.ready and picture and not picture.entry.missing:
            whole = all_of(picture.shape)
            if len(whole) == 2 and whole.size <= MAX_UNCHUNKED:
                seen = self._session.project.plane(picture), whole
                self.jobs.append(self._measuring(*seen), partial(self._note_measured, seen))

    def _note_measured(self, seen: tuple[ModelInput, Box], done: bool) -> None:
        self._measured = seen if done else self._measured

    def _measuring(self, plane: ModelInput, window: Box) -> Work[bool]:
        for draft in (True, False):
            yield Snapshot("Measuring the image", 0, 0)
            if self.outline or not self._active or self._session.picture != plane.picture:
                return False
            self._outlines(plane, window, True).prepare(draft)
        return True

    def _outline_at(self, box: Box) -> Outline | None:
        """The outline in hand, or a new one round a part of the picture."""
        session = self._session
        picture = self._session.picture
        focused = self._session.labels.focused
        if picture is None or (self.outline and not self.outline.window.meets(box)):
            session.complain("That is too far away. Accept or discard this outline first.")
            return None
        if self.outline is None:
            plane, window, result = session.project.plane(picture), all_of(picture.shape), None
            if focused and focused.task.plane == plane and focused.chunk.window.overlap(box) == box:
                window, result = focused.chunk.window, focused.result
            elif Box(window[-2:]).size > MAX_UNCHUNKED:
                near = Box(box[-2:]).shrunk(_STEP).enlarged(_STEP).grown(_STEP, picture.shape[-2:])
                window = Box((*window[:-2], *near))
            self.outline = Outline(plane, window, result)
        session.say("")
        return self.outline

    def _ask(self, outline: Outline, prompt: Prompt) -> None:
        if not (prompt.inside or prompt.box):
            self.drop()
            return
        outline.prompt = prompt = replace(prompt)  # A new object, by which jobs know their own.
        seen, with_sam = (outline.plane, outline.window), self.sam.ready
        self.changed.emit()
        if self.sam.jobs.busy and not self.sam.downloading:
            return  # It is about to be loaded, which asks again.

        def wanted() -> bool:
            return outline.prompt is prompt and not outline.dropped

        def work(draft: bool) -> Work[list[Region]]:
            yield Snapshot("Outlining", 0, 0)
            return (
                yield from self._outlines(*seen, with_sam).outlining(prompt, outline.result, draft)
            )

        def show(draft: bool, regions: list[Region] | None) -> None:
            if regions and wanted():
                outline.regions, outline.place = regions, 0
                self._note_measured(seen, with_sam and not draft and len(outline.window) == 2)
                self.changed.emit()

        for draft in [True] * (with_sam and seen != self._measured) + [False]:
            self.jobs.append(_while(wanted, work(draft)), partial(show, draft))


def _outlines_of(plane: ModelInput, window: Box, with_sam: bool) -> Outlines:
    pixels = plane.picture.pixels(plane.stack)
    whole = window == all_of(plane.picture.shape)
    return Outlines(pixels if whole else Crop(pixels, window), with_sam)


def _while(wanted: Callable[[], bool], work: Work[list[Region]]) -> Work[list[Region] | None]:
    """`work`, which gives up once it is no longer `wanted`."""
    try:
        while wanted():
            yield next(work)
    except StopIteration as end:
        return list(end.value)
    return None
