"""`jsl rules`, and the flags by which other commands say what is counted as an object too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.object_rules import Border, Holes, ObjectRules, Range
from jsl_napari.batch.options import option
from jsl_napari.cli.flags import MODEL, listed, with_fields
from jsl_napari.terminal import tell

if TYPE_CHECKING:
    from jsl_napari.backend.model import TrainedModel


_flag = partial(option, None)


@dataclass(frozen=True)
class ObjectFlags:
    """The roles of classes and the `ObjectRules`. What is None stays as the model has it."""

    objects: str | None = _flag("Classes that are counted, by name or id, such as cell,3.", "LIST")
    walls: str | None = _flag("Classes that lie between objects, such as membrane.", "LIST")
    background: str | None = _flag("Classes that are neither.", "LIST")
    min_size: float | None = _flag("Count no smaller object: µm² or µm³, or else pixels.", "SIZE")
    max_size: float | None = _flag("Count no larger object. inf lifts the limit.", "SIZE")
    border: Border | None = _flag(  # noqa: RUF009
        "Objects on the image's border. drop-xy spares a volume's first and last plane."
    )
    holes: Holes | None = _flag("What an object encloses.")  # noqa: RUF009
    range: list[str] | None = _flag(  # noqa: RUF009
        "Count only objects with a column of their table in a range, such as circularity=0.8.. or "
        "nucleus:mean_1=50..200. Give it once for each. Without numbers, it lifts that range.",
        "[CLASS:]COLUMN=LOW..HIGH",
    )

    def __post_init__(self) -> None:
        # A bad flag is refused before any training.
        _ = self.roles, ObjectRules(**self._rules), [*map(_parsed_range, self.range or ())]

    @property
    def roles(self) -> dict[str, str]:
        """The role of each class that is named."""
        lists = {"object": self.objects, "wall": self.walls, "background": self.background}
        roles: dict[str, str] = {}
        for role, text in lists.items():
            for name in map(str.strip, listed(text) or ()):
                if roles.setdefault(name, role) != role:
                    raise JslError(f"The class {name} is given two roles. Choose one.")
        return roles

    @property
    def _rules(self) -> dict[str, Any]:
        values = {rule.name: getattr(self, rule.name, None) for rule in fields(ObjectRules)}
        return {name: value for name, value in values.items() if value is not None}

    def applied(self, model: "TrainedModel") -> "TrainedModel":
        """`model` with the roles and rules that were given."""
        ranges = [
            replace(own, class_id=model.classes.id_of(name)) if name else own
            for name, own in map(_parsed_range, self.range or ())
        ]
        rules = replace(model.rules, **self._rules).with_ranges(ranges)
        return replace(model.with_roles(self.roles), rules=rules)


def _parsed_range(text: str) -> tuple[str, Range]:
    """The class that a --range names, if any, and the rest of it."""
    parts = re.fullmatch(r"(?:(.+?):)?\s*([a-z]+(?:_.*)?)\s*=(.*?)\.\.(.*)", text.strip())
    try:
        limits = [float(own) if own.strip() else None for own in parts.group(3, 4)] if parts else []
    except ValueError:
        parts = None
    if parts is None:
        raise JslError(f"{text!r} is no range. Write one such as area=20..400 or cell:mean_0=50..")
    return (parts[1] or "").strip(), Range(parts[2], limits[0], limits[1])


with_object_flags = with_fields("counted", ObjectFlags, "Objects")


def sentences(model: "TrainedModel") -> Iterator[str]:
    """What a model counts as objects."""
    titles = [n or f"class {i}" for i, n in zip(model.class_ids, model.class_names, strict=True)]
    for role, heading in (("object", "Objects"), ("wall", "Walls"), ("background", "Background")):
        if own := [t for t, r in zip(titles, model.roles.values(), strict=True) if r == role]:
            yield f"{heading}: {', '.join(own)}."
    if (rules := model.rules).min_size or rules.max_size:
        most = f"to {rules.max_size:g}" if rules.max_size else "up"
        unit = "µm³, or in voxels" if model.volumetric else "µm², or in pixels"
        yield f"Sizes from {rules.min_size:g} {most}, in {unit} where the pixel size is unknown."
    if rules.border != "keep":
        yield f"Objects on the border{' along Y or X' * (rules.border != 'drop')} are left out."
    if rules.holes == "fill":
        yield "Holes are filled."
    for rule in rules.ranges:
        named = (t for i, t in zip(model.class_ids, titles, strict=True) if i == rule.class_id)
        title = next(named, "any class" if rule.class_id is None else f"class {rule.class_id}")
        yield f"Objects of {title} count with {rule}."


@with_object_flags
def rules(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL)],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="The file to write. It may be the same."),
    ] = None,
    *,
    counted: ObjectFlags,
) -> None:
    """Show what a model counts as objects, or change that without retraining."""
    from jsl_napari.files.model_file import read_model, write_model

    if output is None and counted != ObjectFlags():
        raise JslError("Name the file for the changed model with -o. It may be the same one.")
    changed = counted.applied(read_model(model))
    print(*sentences(changed), sep="\n")
    if output is not None:
        if output.exists():
            read_model(output)  # Nothing but a model is replaced.
        write_model(changed, output)
        tell(f"Wrote {output}.")
