"""The arguments that commands share, and the flags that derive from tables declared elsewhere."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from jsl_napari.backend.core.errors import JslError
from jsl_napari.batch.options import KINDS

Command = Callable[..., None]

MODEL = "A model file, or a bundled model: outdoor or desk."
ModelName = Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL)]
Classes = Annotated[
    Path | None, Option(metavar="FILE", help="Class names: line n names id n, from 1.")
]
Zero = Annotated[
    Literal["background", "unlabelled"] | None, Option(help="What 0 means in the labels.")
]
Instances = Annotated[
    Path | None, Option(metavar="DIR", help="Label images with one id for each object.")
]
Start = Annotated[str | None, Option("--from", metavar="MODEL", help=f"Adapt this model. {MODEL}")]
Axes = Annotated[
    str | None, Option(metavar="LETTERS", help="The axes of stacks, such as CYX, ZYX or TCYX.")
]
Channels = Annotated[
    str | None, Option(metavar="LIST", help="Use only these channels, such as 0,2 or DAPI,GFP.")
]
PixelSize = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="For images that state none, such as 0.5um or, along Z, Y and X, 2,0.5,0.5um.",
    ),
]
ForcePixelSize = Annotated[
    str | None,
    Option(metavar="SIZE", help="Like --pixel-size, but also for files that state another size."),
]


def spacing_of(pixel_size: str | None, force_pixel_size: str | None) -> tuple[float, ...] | None:
    """The sizes of --pixel-size or of --force-pixel-size, in µm."""
    from jsl_napari.files.scale import ForcedSpacing, parse_pixel_size

    if force_pixel_size is not None:
        refuse("a command with --force-pixel-size", pixel_size=pixel_size)
        return ForcedSpacing(parse_pixel_size(force_pixel_size))
    return None if pixel_size is None else parse_pixel_size(pixel_size)


def listed(channels: str | None) -> list[str] | None:
    """The items of --channels."""
    return channels.split(",") if channels else None


def refuse(case: str, **flags: object) -> None:
    """Stop if any of the `flags` was given, since in this `case` it would do nothing."""
    if given := [name for name, value in flags.items() if value is not None]:
        raise JslError(f"--{given[0].replace('_', '-')} does not apply to {case}. Leave it out.")


def with_fields(name: str, kind: Any, panel: str) -> Callable[[Command], Command]:
    """Give a command one flag for each field of the dataclass `kind`, in place of `name`."""
    flags = [
        _flag(
            field.name,
            field.type,
            field.default,
            Option(
                help=field.metadata["help"],
                metavar=field.metadata.get("metavar"),
                rich_help_panel=panel,
            ),
        )
        for field in fields(kind)
    ]
    return _gathering(name, flags, lambda values: kind(**values))


def with_kinds(name: str) -> Callable[[Command], Command]:
    """Give a command one flag for each further kind of output, in place of the list `name`."""
    flags = [
        _flag(
            key,
            bool,
            False,
            Option(f"--{key.replace('_', '-')}", help=f"{kind.help}.", rich_help_panel="Outputs"),
        )
        for key, kind in KINDS.items()
        if key != "labels"
    ]
    return _gathering(name, flags, lambda values: ["labels", *filter(values.get, values)])


def _flag(name: str, kind: Any, default: object, option: object) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=Annotated[kind, option])


def _gathering(
    name: str, flags: Sequence[inspect.Parameter], gather: Callable[[dict[str, Any]], object]
) -> Callable[[Command], Command]:
    """Show Typer the `flags` in place of the argument `name`, and pass it `gather` of them."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            gathered = gather({flag.name: arguments.pop(flag.name) for flag in flags})
            command(**arguments, **{name: gathered})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        wrapper.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in [*own, *flags]}
        return wrapper

    return decorate
