"""A model remembers the channels of its training, and finds them in later images by name."""

from collections.abc import Sequence
from dataclasses import replace

from jsl_napari.backend.core.channels import ChannelChoice
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.model import TrainedModel
from jsl_napari.files.stack import Stack


def seen_by(model: TrainedModel | None, stack: Stack) -> Stack:
    """The model's channels of `stack`, in the model's order, unless some are chosen already.

    Names that clearly differ from the model's are an error.
    """
    if model is None or model.choice is None or stack.chosen:
        return stack
    return _matched(stack, model.choice, "the model was trained on")


def for_training(stacks: Sequence[Stack], start: TrainedModel | None) -> list[Stack]:
    """The images with their channels in one order: that of `start`, or of the first to name them.

    Channels that the user chose are put in order if their names allow it, and never refused.
    """
    stacks = [seen_by(start, stack) for stack in stacks]
    first = next((stack for stack in stacks if _choice_of(stack).named), None)
    if first is None or (start and start.choice and start.choice.named):
        return stacks
    others = f"{first.path.name if first.path else 'another image'} has"
    return [
        _matched(stack, _shown_channels(first), others)
        if stack.channels == first.channels and (not stack.chosen or agree(first, stack))
        else stack
        for stack in stacks
    ]


def agree(first: Stack, second: Stack) -> bool:
    """Whether the names of two images' channels let one model read both."""
    return _shown_channels(first).places_in(second.channel_names) is not None


def remembering(model: TrainedModel, stacks: Sequence[Stack]) -> TrainedModel:
    """`model`, with a record of the channels of the `stacks` that `for_training` gave.

    They are taken from the image that says most: one with names, or else with chosen channels. An
    adapted model keeps the names that it had, unless it was given other channels.
    """
    reference = max(stacks, key=lambda own: (_choice_of(own).named, bool(own.chosen), own.channels))
    if model.choice and model.choice.named and model.choice.places_in(reference.channel_names):
        return model
    return replace(model, choice=_choice_of(reference))


def _shown_channels(stack: Stack) -> ChannelChoice:
    """The channels that `stack` shows, as if its file held no others."""
    return ChannelChoice(tuple(range(stack.channels)), stack.channel_names, stack.channels)


def _choice_of(stack: Stack) -> ChannelChoice:
    """The channels that `stack` shows, by their places among all those of its file."""
    among = replace(stack, chosen=None).channels
    return ChannelChoice(stack.chosen or tuple(range(among)), stack.channel_names, among)


def _matched(stack: Stack, wanted: ChannelChoice, whose: str) -> Stack:
    """`stack` in the `wanted` channels. If it lacks them, the error says `whose` they are."""
    places = wanted.places_in(stack.channel_names)
    if places is None:
        numbers = ",".join(map(str, range(len(wanted.names))))
        raise JslError(
            f"{f'{stack.path}: ' if stack.path else ''}The image has the channels "
            f"{_listed(stack.channel_names)}, but {whose} {_listed(wanted.names)}. If they show "
            f"the same, choose them by number in that order, as in --channels {numbers}."
        )
    return stack if places == tuple(range(stack.channels)) else stack.with_channels(places)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name.strip() or "(no name)" for name in names)
