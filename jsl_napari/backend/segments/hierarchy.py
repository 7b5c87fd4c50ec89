"""A region hierarchy: merge the two regions with the weakest mean boundary, again and again."""

import heapq

import numpy as np

from jsl_napari.backend.core.arrays import Bools, Floats, Ints
from jsl_napari.backend.core.threads import kernel
from jsl_napari.backend.segments.connected import root

SMALL = 60.0
"""A boundary costs its strength times area / (area + SMALL), by the lesser region's area in
pixels, so that specks merge first."""
_STALE = 0.02
"""An edge is queued again once its cost has changed by this share. Less is more exact, and
slower."""


@kernel
def merge_order(
    a: Ints, b: Ints, length: Floats, strength: Floats, area: Floats, small: float = SMALL
) -> Ints:
    """Average-linkage clustering of n regions of some `area`, over the edges (a, b).

    Each edge has a border `length` and a boundary `strength`. Returns (merges, 2): the pair that
    merge m turns into region n + m.
    """
    count, edges = len(area), len(a)
    size, parent = np.zeros(2 * count), np.arange(2 * count)
    total, mass, cost = np.empty(edges), np.empty(edges), np.empty(edges)
    for i in range(count):
        size[i] = area[i]
    first, following = np.full(2 * count, -1), np.full(2 * edges, -1)
    for end in range(2 * edges):
        region = a[end // 2] if end % 2 else b[end // 2]
        following[end], first[region] = first[region], end
    for edge in range(edges):
        least = min(size[a[edge]], size[b[edge]])
        total[edge], mass[edge] = length[edge], length[edge] * strength[edge]
        cost[edge] = strength[edge] * least / (least + small)
    heap = [(cost[edge], edge) for edge in range(edges)]
    heapq.heapify(heap)
    merges, done = np.empty((count, 2), np.int64), 0
    met_in, met_by = np.full(2 * count, -1), np.full(2 * count, -1)
    while heap:
        queued, edge = heapq.heappop(heap)
        if total[edge] == 0 or queued != cost[edge]:
            continue
        pair, new = (root(parent, a[edge]), root(parent, b[edge])), count + done
        merges[done, 0], merges[done, 1] = pair
        parent[pair[0]] = parent[pair[1]] = new
        size[new], total[edge], done = size[pair[0]] + size[pair[1]], 0, done + 1
        for region in pair:
            end = first[region]
            while end >= 0:
                edge, after = end // 2, following[end]
                other = root(parent, b[edge] if end % 2 else a[edge])
                if total[edge] and met_in[other] == new:
                    total[met_by[other]] += total[edge]
                    mass[met_by[other]] += mass[edge]
                    total[edge] = 0
                elif total[edge]:
                    met_in[other], met_by[other] = new, edge
                    following[end], first[new] = first[new], end
                end = after
        end = first[new]
        while end >= 0:
            edge = end // 2
            least = min(size[new], size[root(parent, b[edge] if end % 2 else a[edge])])
            fresh = mass[edge] / total[edge] * least / (least + small)
            if abs(fresh - cost[edge]) > _STALE * cost[edge]:
                cost[edge] = fresh
                heapq.heappush(heap, (fresh, edge))
            end = following[end]
    return merges[:done]


@kernel
def top_regions(merges: Ints, count: int, last: int) -> tuple[Ints, Bools]:
    """The top of a hierarchy over `count` superpixels: the L regions before its `last` merges.

    Returns (count,) each superpixel's region, and a (L + last, L) mask over those regions for each
    of them and for each later merge.
    """
    early = max(len(merges) - last, 0)
    home = np.arange(count + len(merges))
    for m in range(early - 1, -1, -1):
        home[merges[m, 0]] = home[merges[m, 1]] = home[count + m]
    row, leaves = np.full(len(home), -1), 0
    for i in range(count):
        if row[home[i]] < 0:
            row[home[i]], leaves = leaves, leaves + 1
    rows = np.zeros((leaves + len(merges) - early, leaves), np.bool_)
    for i in range(leaves):
        rows[i, i] = True
    for m in range(early, len(merges)):
        row[count + m] = leaves + m - early
        both, one, other = rows[row[count + m]], rows[row[merges[m, 0]]], rows[row[merges[m, 1]]]
        for i in range(leaves):
            both[i] = one[i] | other[i]
    for i in range(count):
        home[i] = row[home[i]]
    return home[:count], rows
