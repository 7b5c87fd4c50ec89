"""The classes of a model: the user's ids and names, in the order of the model's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from jsl_napari.backend.errors import JslError

MAX_CLASSES = 64


def check_count(count: int) -> None:
    """Refuse more classes than a model can have."""
    if count > MAX_CLASSES:
        raise JslError(
            f"The labels hold {count} different values, and the limit is {MAX_CLASSES} classes. "
            "If each value is one object, pass these arrays as instances, and give each pixel's "
            "class as the labels."
        )


@dataclass(frozen=True)
class Classes:
    """Ids, and a name for each, which is empty if it has none."""

    ids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.ids) != len(self.names) or len(set(self.ids)) != len(self.ids):
            raise ValueError("class ids and names do not pair up")

    def extended(
        self, labelled: set[int], names: Mapping[int, str]
    ) -> tuple["Classes", dict[int, int]]:
        """These classes plus the new ones among the `labelled` ids, and the index of each id.

        Classes match by name where both have one, and else by id. A new class keeps its id unless
        that is taken, and then gets the next free one.
        """
        ids, known = list(self.ids), list(self.names)
        by_name = {name.casefold(): index for index, name in enumerate(known) if name}
        index_of = {}
        for class_id in sorted(labelled):
            name = names.get(class_id, "")
            same_id = self.ids.index(class_id) if class_id in self.ids else None
            if name.casefold() in by_name:
                index_of[class_id] = by_name[name.casefold()]
            elif same_id is not None and not (name and self.names[same_id]):
                index_of[class_id] = same_id
                known[same_id] = known[same_id] or name
            else:
                index_of[class_id] = len(ids)
                ids.append(class_id if same_id is None else max(*ids, *labelled) + 1)
                known.append(name)
        check_count(len(ids))
        if len(ids) < 2 or not labelled:
            found = "only one class is labelled" if labelled else "nothing is labelled"
            raise JslError(
                f"Training needs at least two classes, and {found}. "
                "Label some pixels of each class, the background too."
            )
        return Classes(tuple(ids), tuple(known)), index_of
