"""The other ways to cut one place of an image, with their probabilities under the joint model.

A zone's sampled tilings mostly differ from its best in a few pixels, or in several places at once.
So each is cut down to a local tiling: the best one, with only that connected part of their
difference which meets the place. It is a clique too, and is labelled and scored by equation 3. The
segment at the pixel may also take any other class. With the rest of the image held as it is,

    p(configuration) = p(its class at the pixel) x p(its tiling | that class)

The first is the result's own probability, in which the beliefs have their say. The second is
equation 2 over the local tilings.

Configurations that make much the same objects of the place count as one way, and their
probabilities add up. A segment that wraps round another of its class is that one's rim, and no
object of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.canvas import blended
from jsl_napari.backend.core.labels import overlaps
from jsl_napari.backend.corrections.edits import Edit, Region
from jsl_napari.backend.jsl.fgtiling import Cliques
from jsl_napari.backend.jsl.map_inference import Solution, solve
from jsl_napari.backend.jsl.potentials import FORBIDDEN, Tiled
from jsl_napari.backend.results.result import Result
from jsl_napari.backend.results.tilings import Tiling

_DIFFERENT = 0.2
"""Two ways differ if this share of the place has another class or object. Less is a rim."""
_INVOLVED = 0.1
"""An object belongs to the place if it covers this share of it, or lies mostly within it."""
_WRAPPED = 1.25
"""A segment wraps another if their border, per axis, is over so many cuts across the smaller."""
_UNLIKELY = 0.01
"""A class that is less probable is one way, the object as it stands, and not each of its cuts."""
_WEIGHED, _WAYS = 300, 4
"""So many of the best configurations are grouped, into at most so many other ways."""
_SEARCHED = 40
"""The segments at which `anywhere` looks for other ways. Each takes some milliseconds."""


@dataclass(frozen=True, eq=False)
class Way:
    """One way to cut a place. Its maps have a value for each of the image's n superpixels."""

    pixel: tuple[int, ...]
    """The one that was asked about."""
    probability: float
    """Given the rest of the best tiling."""
    tiling: Tiling
    """The most probable tiling of the whole image that cuts the place so."""
    place: Bools
    """The object as it stands, with those that this way puts there."""
    objects: Ints
    """Numbers from 1 in the `place`, and 0 for background."""
    kinds: Ints
    """Class indices."""


class _Look(NamedTuple):
    """What a configuration makes of a zone's m superpixels: as the maps of a `Way`."""

    place: Bools
    objects: Ints
    kinds: Ints


class _Zone(NamedTuple):
    """A zone's solution, its S `rows` of the bag, and their (S, m) `table` over its `span`."""

    number: int
    solution: Solution
    rows: slice
    span: slice
    table: Floats
    arcs: tuple[Ints, Ints, Floats]
    """The two ends of each arc within it, counted from its first superpixel, and its length."""


class Alternatives:
    """Finds the ways to cut the objects of one result, which has tilings. Making one is slow.

    `objects` and `kinds` are the result's own, as the maps of a `Way`, and `area` is in pixels.
    """

    def __init__(self, result: Result) -> None:
        assert result.solved is not None
        self._result, self._interpretation = result, result.solved.interpretation
        self._graph = graph = self._interpretation.pool.graph
        self._things = result.joint.bag_builder.things
        self._believed, self.area = graph.belief.argmax(1), graph.area
        superpixels = result.tilings[0].image.superpixels
        zoom = np.divide(result.labels.shape, superpixels.shape)
        steps = [np.arange(size) for size in superpixels.shape]
        at = np.ix_(*(((s + 0.5) * z).astype(int) for s, z in zip(steps, zoom, strict=True)))
        ids = np.array(result.beliefs.canvas.class_ids)
        kinds = ids.argsort()[np.searchsorted(np.sort(ids), result.labels[at])]
        self.kinds = _commonest(superpixels, kinds, len(graph))
        self.objects = _commonest(superpixels, result.objects[at], len(graph))
        self.objects *= self._things[self.kinds]

    def at(self, pixel: tuple[int, ...]) -> list[Way]:
        """The way that the result cuts the place at a pixel, and then others, the likeliest first.

        The place is the object there. In the background it is whatever else might lie there. The
        list is empty where the bag has no segment.
        """
        superpixel = int(self._result.bag.superpixels(*pixel))
        if (zone := self._zone_of(superpixel)) is None:
            return []
        here, area = superpixel - zone.span.start, self.area[zone.span]
        objects, kinds = self.objects[zone.span], self.kinds[zone.span]
        own = objects == objects[here] if objects[here] else np.arange(len(area)) == here
        local = self._local_tilings(zone, zone.table @ own > 0)
        covering = zone.table[local.tiled.cliques.members, here] > 0
        scores = _with_each_class(local, covering, self._believed[superpixel])
        chances = self._chances(scores, pixel)
        if objects[here]:
            shares = chances.sum(0)
            unlikely = (shares < _UNLIKELY) & (chances[0] > 0)
            chances[:, unlikely], chances[0, unlikely] = 0, shares[unlikely]

        def configured(flat: int) -> tuple[Ints, Ints]:
            t, k = divmod(flat, scores.shape[1])
            span = local.tiled.cliques.span(t)
            members = local.tiled.cliques.members[span]
            return members, np.where(zone.table[members, here] > 0, k, local.labels[span])

        best = int(scores[0].argmax())
        now = _Look(own, objects * own, kinds)
        tiled = self._look(zone, *configured(best), own, here)
        looks, firsts, sums = [now], [best], [0.0]
        order = np.argsort(-chances.ravel(), kind="stable")[:_WEIGHED]
        for flat in order[chances.ravel()[order] > 0].tolist():
            look = self._look(zone, *configured(flat), own, here)
            alike = (i for i, other in enumerate(looks) if _alike(look, other, area))
            group = 0 if _alike(look, tiled, area) else next(alike, len(looks))
            if group < len(looks):
                sums[group] += chances.flat[flat]
            elif len(looks) <= 2 * _WAYS:
                looks, firsts, sums = [*looks, look], [*firsts, flat], [*sums, chances.flat[flat]]
        ways = []
        for i in [0, *(1 + np.argsort(np.negative(sums[1:]), kind="stable")[:_WAYS])]:
            chance, t = min(float(sums[i]), 1), firsts[i] // scores.shape[1]
            score = float(scores.flat[firsts[i]]), float(local.bounds[t])
            tiling = self._result.tilings.changed(zone.number, *configured(firsts[i]), *score)
            ways.append(Way(pixel, chance, tiling, *self._whole(zone, looks[i], objects[here])))
        return ways

    def anywhere(self, most: int) -> list[Way]:
        """The likeliest other ways of the whole image, each at a place of its own.

        They are sought at the segments with the greatest chance that are unlike the result. Of
        too many, those at larger places are kept.
        """
        pool, area = self._interpretation.pool, self.area
        marginals = self._interpretation.marginals(self._result.joint.mixing.temperature)
        members, kinds = pool.segments.members, marginals.argmax(1)
        regions = np.where(self.objects > 0, self.objects + len(self._things), self.kinds)
        shared = (members @ sparse.csr_array((area, (np.arange(len(area)), regions)))).tocoo()
        rows, sizes = shared.row, np.bincount(regions, area)[shared.col]
        region_kinds = np.zeros(regions.max() + 1, int)
        region_kinds[regions] = self.kinds
        union = pool.shapes.area[rows] + (sizes - shared.data) * self._things[kinds[rows]]
        fit = np.zeros(len(kinds))
        np.maximum.at(fit, rows, shared.data / union * (region_kinds[shared.col] == kinds[rows]))
        unlike = np.flatnonzero(fit < 1 - _DIFFERENT)
        found, asked, seen = list[Way](), 0, np.zeros(len(area), bool)
        for row in unlike[np.argsort(-marginals[unlike].sum(1), kind="stable")]:
            inside = members.indices[members.indptr[row] : members.indptr[row + 1]]
            if len(changed := inside[self.kinds[inside] != kinds[row]]) and not (
                self._things[kinds[row]] and self.objects[inside].any()
            ):
                inside = changed
            elif self.objects[inside].any():
                inside = inside[self.objects[inside] > 0]
            if seen[superpixel := inside[area[inside].argmax()]]:
                continue
            ways = self.at(self._pixel_of(superpixel))
            fresh = [way for way in ways[1:2] if area @ (way.place & seen) < area @ way.place / 2]
            found, seen[superpixel] = found + fresh, True
            for way in ways[:2]:
                seen |= way.place
            if (asked := asked + 1) == _SEARCHED:
                break
        found.sort(key=lambda way: -way.probability * (area @ way.place) ** 0.5)
        return sorted(found[:most], key=lambda way: -way.probability)

    def way_of(self, tiling: Tiling) -> Way:
        """Any tiling as one way, whose place is all where it has other objects than the best."""
        best = self._result.tilings[0]
        segments, kinds, old_segments, old_kinds = (
            own.by_superpixel(values + 1)
            for own in (tiling, best)
            for values in (own.rows, own.indices)
        )
        kinds, old_kinds = (np.where(own, own - 1, self._believed) for own in (kinds, old_kinds))
        objects = segments * self._things[kinds]
        place = (kinds != old_kinds) | ((segments != old_segments) & (objects > 0))
        pixel = self._pixel_of(int((self.area * place).argmax()))
        return Way(pixel, tiling.probability, tiling, place, objects * place, kinds)

    def edits(self, way: Way) -> list[Edit]:
        """The pins that cut the place so: its objects, and the background where that is new."""
        bag, ids = self._result.bag, self._result.beliefs.canvas.class_ids
        lost = way.place & (way.objects == 0) & (way.kinds != self.kinds)
        lost &= ~self._things[way.kinds]
        parts = [lost & (way.kinds == k) for k in np.unique(way.kinds[lost])]
        parts += [way.objects == number for number in np.unique(way.objects[way.objects > 0])]
        edits = []
        for part in parts:
            box = bag.box(part)
            if (mask := part[bag.superpixels(*np.ogrid[box])]).any():
                region = Region(box.start, mask, self._result.labels.shape)
                edits.append(Edit(region, ids[way.kinds[part.argmax()]]))
        return edits

    def _zone_of(self, superpixel: int) -> _Zone | None:
        segments, zone = self._interpretation.pool.segments, int(self._graph.zone[superpixel])
        for number, rows in enumerate(segments.spans()):
            if segments.zone[rows.start] == zone:
                solution = self._interpretation.solutions[number]
                graph, span = self._graph, self._graph.span(zone)
                own = (graph.zone[graph.tails] == zone) & (graph.zone[graph.heads] == zone)
                a, b = (ends[own] - span.start for ends in (graph.tails, graph.heads))
                table = segments.table(rows, graph)
                return _Zone(number, solution, rows, span, table, (a, b, graph.length[own]))
        return None

    def _local_tilings(self, zone: _Zone, meeting: Bools) -> Solution:
        """The zone's best tiling, and each other's change to it round the segments `meeting`."""
        problem = zone.solution.tiled.problem
        table = zone.solution.tiled.cliques.table(len(meeting))
        best, overlap = table[zone.solution.scores.argmax()], ~problem.graph.compatible
        differing = table != best
        differing = differing[(differing & meeting).any(1)]
        reached, links = differing & meeting, overlap.astype(np.float32)
        while ((grown := differing & (reached.astype(np.float32) @ links > 0)) > reached).any():
            reached |= grown
        distinct = {row.tobytes(): row for row in reached}.values()
        tilings = np.array([best, *(best ^ row for row in distinct)])
        cliques = Cliques(np.r_[0, tilings.sum(1).cumsum()], np.nonzero(tilings)[1].copy())
        return solve(Tiled(problem, cliques), self._interpretation.weights)

    def _chances(self, scores: Floats, pixel: tuple[int, ...]) -> Floats:
        """The probability of each configuration, given its `scores` by tiling and class."""
        result, allowed = self._result, scores > scores.max() + FORBIDDEN / 2
        classes, chances = allowed.any(0), np.zeros(scores.shape)
        scores = np.where(allowed, scores, -np.inf)[:, classes] / result.joint.mixing.temperature
        shares = blended(result.beliefs.canvas, result.working, *pixel)[classes] + 1e-9
        chances[:, classes] = softmax(scores, 0) * shares / shares.sum()
        return chances

    def _look(self, zone: _Zone, members: Ints, labels: Ints, own: Bools, here: int) -> _Look:
        """What some labelled segments make of the object `own`, or of the background at `here`."""
        area, before = self.area[zone.span], self.kinds[zone.span]
        owner = (np.arange(1, len(members) + 1, dtype=np.float32) @ zone.table[members]).astype(int)
        kinds = np.where(owner > 0, labels[owner - 1], self._believed[zone.span])
        objects = self._with_rims(zone, owner * self._things[kinds], kinds)
        if self.objects[zone.span][here]:
            within = np.bincount(objects, area * own)
            involved = within >= np.minimum(_INVOLVED * area @ own, np.bincount(objects, area) / 2)
        else:
            involved = np.arange(objects.max() + 1) == objects[here]
            if kinds[here] == before[here]:
                return _Look(own, 0 * objects, kinds)
            own = (owner == owner[here]) & (kinds == kinds[here]) & (before == before[here])
        objects *= involved[objects]
        return _Look(own | (objects > 0), objects, kinds)

    def _with_rims(self, zone: _Zone, objects: Ints, kinds: Ints) -> Ints:
        """The `objects` of a zone, with any two of one class joined if one wraps the other."""
        graph, count = self._graph, objects.max() + 1
        a, b, length = zone.arcs
        first, second = objects.take(a), objects.take(b)
        own = np.flatnonzero((first > 0) & (first < second) & (kinds.take(a) == kinds.take(b)))
        borders = np.bincount(first[own] * count + second[own], length[own])
        ends = np.array(np.divmod(pairs := np.flatnonzero(borders), count))
        across = graph.breadth(np.bincount(objects, self.area[zone.span])[ends].min(0))
        joined = np.arange(count)
        for i, j in ends.T[borders[pairs] > _WRAPPED * len(graph.grid.shape) * across].tolist():
            joined[joined == joined[j]] = joined[i]
        return joined.take(objects)

    def _whole(self, zone: _Zone, look: _Look, id_: int) -> _Look:
        """A zone's look over all the image. Object `id_` goes on beyond the zone as it does now."""
        graph = self._graph
        place, objects = np.zeros(len(graph), bool), np.zeros(len(graph), np.int32)
        kinds, beyond = self.kinds.copy(), (self.objects == id_) & bool(id_)
        place[zone.span], objects[zone.span], beyond[zone.span] = look.place, look.objects, False
        kinds[zone.span] = np.where(look.place, look.kinds, kinds[zone.span])
        arcs = beyond[graph.tails] & (objects[graph.heads] > 0)
        arcs &= kinds[graph.tails] == kinds[graph.heads]
        if arcs.any():
            objects[beyond] = np.bincount(objects[graph.heads[arcs]], graph.length[arcs]).argmax()
            place |= beyond
        return _Look(place, objects, kinds)

    def _pixel_of(self, superpixel: int) -> tuple[int, ...]:
        """The pixel of a superpixel that is nearest to its middle."""
        bag = self._result.bag
        box = bag.box(np.arange(len(self._graph)) == superpixel)
        pixels = np.argwhere(bag.superpixels(*np.ogrid[box]) == superpixel) + box.start
        if not len(pixels):  # The image is smaller than the model's scale, and skips it.
            return box.start
        return tuple(pixels[np.square(pixels - pixels.mean(0)).sum(1).argmin()].tolist())


def _commonest(superpixels: Ints, values: Ints, count: int) -> Ints:
    """The value that most of each superpixel's pixels have in a map."""
    (owner, value), shared = overlaps(superpixels + 1, values + 1)
    order, table = np.argsort(shared, kind="stable"), np.zeros(count, np.int32)
    table[owner[order] - 1] = value[order] - 1
    return table


def _with_each_class(local: Solution, covering: Bools, believed: int) -> Floats:
    """(tilings, K) F of each tiling, with each class for its member that is `covering`.

    A tiling without such a member has one score, under the class that is `believed` there.
    """
    cliques, labels = local.tiled.cliques, local.labels
    counts = np.zeros((len(cliques), local.unary.shape[1]))
    np.add.at(counts, (cliques.owner[~covering], labels[~covering]), 1)
    t = cliques.owner[covering]
    terms = local.unary[cliques.members[covering]] + counts[t] @ local.cooccurrence
    changes = np.full(counts.shape, -np.inf)
    changes[:, believed] = 0
    changes[t] = terms - terms[np.arange(len(t)), labels[covering], None]
    return local.scores[:, None] + changes


def _alike(first: _Look, second: _Look, area: Floats) -> bool:
    """Whether all but a small share of their places has the same class, in the same objects."""
    place = first.place | second.place
    agreeing, enough = place & (first.kinds == second.kinds), (1 - _DIFFERENT) * (area @ place)
    if area @ agreeing <= enough:
        return False
    a, b, weights = first.objects[agreeing], second.objects[agreeing], area[agreeing]
    shared = np.zeros((a.max(initial=0) + 1, b.max(initial=0) + 1))
    np.add.at(shared, (a, b), weights)
    matched = min(shared[1:, 1:].max(axis, initial=0).sum() for axis in (0, 1))
    return bool(shared[0, 0] + matched > enough)
