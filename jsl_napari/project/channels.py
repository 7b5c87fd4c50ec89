"""A model remembers the channels that were chosen for it, and takes them from later images."""

from collections.abc import Sequence
from dataclasses import replace

from jsl_napari.backend.choice import ChannelChoice
from jsl_napari.backend.model import Model
from jsl_napari.files.stack import Stack


def remembering(model: Model, stacks: Sequence[Stack]) -> Model:
    """`model`, with the choice that was made in the first of its training images to have one."""
    choices = (
        ChannelChoice(stack.chosen, stack.channel_names, replace(stack, chosen=None).channels)
        for stack in stacks
        if stack.chosen
    )
    return replace(model, choice=next(choices, None))


def seen_by(model: Model | None, stack: Stack) -> Stack:
    """The model's channels of `stack`, by name where it has them, unless some are chosen already.

    Numbers hold only for an image with as many channels as those of the training.
    """
    if model is None or (choice := model.choice) is None or stack.chosen:
        return stack
    if all(name and stack.channel_names.count(name) == 1 for name in choice.names):
        return stack.with_channels([*map(stack.channel_names.index, choice.names)])
    return stack.with_channels(choice.indices) if stack.channels == choice.among else stack
