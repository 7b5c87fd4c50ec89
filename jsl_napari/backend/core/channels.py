"""Which channels of its images a model was trained on, and where they are in another image."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_NUMBERED = re.compile(r"((c|ch|chan|channel|band|w|z|t)?\d{0,2}|channel\d+)")
"""A word that only counts channels, as in "Ch2" or "Channel:0:1". Three digits are a wavelength."""
_DISPLAY = {"r", "g", "b", "red", "green", "blue", "alpha", "grey", "gray", "image", "default"}
"""Words that programs give to channels, whatever those show."""
_FILE = re.compile(r"\.(tiff?|png|jpe?g|czi|lif|nd2|lsm|zarr)\b")
_STAIN = re.compile(
    r"dapi|hoechst|[bcgry]fp|cherry|tomato|fitc|tritc|cy\d(?:\.\d)?|alexa|phalloidin|"
    r"bright ?field|phase"
)
"""Common dyes and contrasts, by which the name of a stain is told from that of a specimen."""


@dataclass(frozen=True)
class ChannelChoice:
    """The channels that a model was trained on."""

    indices: tuple[int, ...]
    """Their positions in the training images."""
    names: tuple[str, ...]
    """Their names, each of which may be empty."""
    among: int
    """How many channels the training images had."""

    @property
    def named(self) -> bool:
        """Whether a name says what its channel shows."""
        return any(_informative_words(self.names))

    def places_in(self, names: Sequence[str]) -> tuple[int, ...] | None:
        """Where these channels are in an image whose channels have `names`.

        They are found by name and, where either side has none, by position. The result is None if
        the names clearly differ, and empty if neither names nor positions say anything.
        """
        ours, theirs = _informative_words(self.names), _informative_words(names)
        if len(names) == len(self.names) == 1:
            # A lone channel is as often named after its file or its layer.
            stains = [set(_STAIN.findall(own[0].casefold())) for own in (self.names, names)]
            return None if all(stains) and not stains[0] & stains[1] else (0,)
        found = self._by_name(names, ours, theirs)
        missing = [i for i in range(len(ours)) if i not in found]
        if len(names) == len(ours):
            order = self.indices if len(names) == self.among else range(len(names))
            free = [place for place in order if place not in found.values()]
        elif len(names) == self.among:
            free = [self.indices[i] for i in missing if self.indices[i] not in found.values()]
        else:
            free = []
        if len(free) < len(missing):
            return None if found or (any(ours) and any(theirs)) else ()
        found.update(zip(missing, free, strict=True))
        if any(ours[i] and theirs[found[i]] for i in missing):
            return None
        return tuple(found[i] for i in range(len(ours)))

    def _by_name(
        self, names: Sequence[str], ours: list[set[str]], theirs: list[set[str]]
    ) -> dict[int, int]:
        """Match our channels to theirs: by equal names, then where one name only adds words.

        So "DAPI" matches "DAPI 405". `ours` and `theirs` hold each name's informative words.
        """
        spelled = [[_spelling(name) for name in own] for own in (self.names, names)]
        found = _only_pairs([[bool(a) and a == b for b in spelled[1]] for a in spelled[0]])
        if len(found) < len(ours):
            found = {i: j for i, j in found.items() if ours[i] or theirs[j]}
        theirs = [set() if j in found.values() else own for j, own in enumerate(theirs)]
        ours = [set() if i in found else own for i, own in enumerate(ours)]
        alike = [[bool(a and b) and (a <= b or b <= a) for b in theirs] for a in ours]
        return found | _only_pairs(alike)


def _only_pairs(fits: list[list[bool]]) -> dict[int, int]:
    """The (row, column) of each True that is alone in both its row and its column."""
    single = {i: row.index(True) for i, row in enumerate(fits) if sum(row) == 1}
    return {i: j for i, j in single.items() if sum(row[j] for row in fits) == 1}


def _words(name: str) -> list[str]:
    return re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+", name.casefold())


def _spelling(name: str) -> str:
    """The name without case, spaces and punctuation; empty if it is a mere number."""
    words = _words(name)
    return "" if all(map(_NUMBERED.fullmatch, words)) else "".join(words)


def _informative_words(names: Sequence[str]) -> list[set[str]]:
    """For each name, the words and stains that say what its channel shows.

    Words that all the channels share, and those of a file name, describe the image instead.
    """
    words = [
        {*_STAIN.findall(name), *(() if _FILE.search(name) else _words(name))}
        for name in map(str.casefold, names)
    ]
    ignored = _DISPLAY | (set.intersection(*words) if len(words) > 1 else set())
    return [{word for word in own - ignored if not _NUMBERED.fullmatch(word)} for own in words]
