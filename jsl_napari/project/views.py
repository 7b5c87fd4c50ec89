"""Parts of a result, made ready to draw. Any of these may be slow, so jobs call them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation
from skimage.segmentation import find_boundaries

from jsl_napari.backend.edits import pinned
from jsl_napari.backend.result import Result
from jsl_napari.project.picture import Marks

GRAPH_NODES = 200
CLIQUE_NODES = 40
THUMBNAIL = 480


@dataclass(frozen=True)
class GraphView:
    """The part of the consistency graph around one segment.

    `nodes` is (N, 2) centroids. `roles` is 0 for the segment or the clique, 1 for a node that
    fits with the segment, and 2 for the rest. `edges` is (E, 2, 2): a start, and a step from it.
    """

    nodes: NDArray
    roles: NDArray
    edges: NDArray
    fits: int


@dataclass(frozen=True)
class TilingView:
    """One tiling: (H, W) bag numbers from 1, (H, W) class ids, and its figures."""

    segment_map: NDArray
    labels: NDArray
    segments: int
    covered: float
    probability: float
    score: float


@dataclass(frozen=True)
class RoundView:
    """One class's (H, W) maps b, F and G after one round, and small copies of them."""

    maps: dict[str, NDArray]
    thumbnails: dict[str, NDArray]
    description: str


def neighbourhood(result: Result, segment: int) -> GraphView:
    """The edges from `segment` to those that it does not overlap, among the nearest nodes."""
    centroids, fits = result.bag.centroids, result.bag.compatible(segment)
    distances = np.linalg.norm(centroids - centroids[segment], axis=1)
    distances[segment] = -1
    shown = np.argsort(distances)[:GRAPH_NODES][::-1]  # The segment is last, and drawn on top.
    roles = np.where(shown == segment, 0, np.where(fits[shown], 1, 2))
    pairs = [(segment, other) for other in shown[roles == 1]]
    return GraphView(centroids[shown], roles, _edges(centroids, pairs), int(fits.sum()))


def clique(result: Result, tiling: int) -> GraphView:
    """A tiling as a clique: its segments, and the edges among the largest of them."""
    bag, members = result.bag, np.asarray(result.tilings[tiling].segments, int)
    others = np.setdiff1d(np.arange(min(len(bag), GRAPH_NODES)), members)
    largest = members[np.argsort(-bag.areas[members].astype(float))[:CLIQUE_NODES]]
    return GraphView(
        bag.centroids[np.concatenate([others, members])],
        np.repeat([2, 0], [len(others), len(members)]),
        _edges(bag.centroids, list(combinations(largest, 2))),
        len(members),
    )


def segment_at(result: Result, pixel: tuple[int, int], after: int) -> int:
    """The next segment in rank that holds `pixel`, going round from `after`; or else `after`."""
    distances = np.linalg.norm(result.bag.centroids - pixel, axis=1)
    near = np.argsort(distances)[:GRAPH_NODES].tolist()
    near.sort(key=lambda i: (i <= after, i))
    return next((i for i in near if result.bag.mask(i)[pixel]), after)


def tiling_view(result: Result, index: int) -> TilingView:
    """The tiling of that rank."""
    tiling = result.tilings[index]
    segment_map = tiling.segment_map
    covered = np.count_nonzero(segment_map) / segment_map.size
    return TilingView(
        segment_map, tiling.labels, len(tiling.segments), covered, tiling.probability, tiling.score
    )


def round_view(result: Result, round_: int, class_index: int) -> RoundView:
    """The maps of one class, by its index among the model's."""
    beliefs = result.beliefs[round_]
    maps = {name: np.array(getattr(beliefs, name)[class_index], np.float32) for name in "bFG"}
    step = -(-max(maps["b"].shape) // THUMBNAIL)
    thumbnails = {name: values[::step, ::step].copy() for name, values in maps.items()}
    return RoundView(maps, thumbnails, beliefs.description)


def pin_outlines(marks: Marks) -> NDArray:
    """(H, W) the paint value of each pin along its outline, and 0 elsewhere."""
    paints, pins = pinned(marks.edits, np.where(marks.strokes, marks.strokes, np.int32(-1)))
    outline = binary_dilation(find_boundaries(pins, mode="inner")) & (pins > 0)
    return (paints * outline).astype(np.uint16)


def _edges(centroids: NDArray, pairs: list[tuple[int, int]]) -> NDArray:
    ends = centroids[np.array(pairs, int).reshape(-1, 2)]
    return np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
