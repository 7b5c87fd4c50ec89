"""What the class regressors see of a segment: beliefs, shape and appearance, in and around it."""

import numpy as np

from jsl_napari.backend.arrays import Floats
from jsl_napari.backend.grid import interpolation
from jsl_napari.backend.principal import principal_components
from jsl_napari.backend.segments.bagger import Pool
from jsl_napari.backend.segments.superpixels import Superpixels

_AXES = 32
_AXES_AROUND = 8


def principal_axes(regions: Floats) -> Floats:
    """(D, _AXES) directions in which standardised region features vary most."""
    some = regions[:: len(regions) // 5000 + 1]
    gain = 1 / np.maximum(some.std(0), 1e-3)
    standard = (some - some.mean(0)) * gain
    axes = principal_components(standard, _AXES)[1][:, ::-1]
    return (gain[:, None] * axes).astype(np.float32)


def looks_of(graph: Superpixels, nodes: Floats, axes: Floats) -> Floats:
    """Each superpixel's histograms of gradients, colour and texture, along the principal axes."""
    y, x = graph.moments[:, :2].round().astype(int).T
    projected = nodes.reshape(-1, len(axes)) @ axes
    return interpolation(y * graph.shape[1] + x, graph.shape) @ projected


def describe(pool: Pool, looks: Floats, classes: int) -> tuple[Floats, Floats]:
    """A row of inputs for each segment, and how much each input counts in a kernel."""
    graph, shapes, area = pool.graph, pool.shapes, pool.graph.area[:, None]
    beliefs, own = graph.belief[:, :classes], shapes.belief[:, :classes]
    mass, extent = (np.add.reduceat(a, graph.zones[:-1]) for a in (beliefs * area, area))
    groups = [
        (np.sqrt(own), 1.0),
        (np.c_[own * pool.rank[:, None], pool.rank], 0.7),
        (np.sqrt(shapes.around @ beliefs), 0.5),
        (np.sqrt(mass / extent)[pool.segments.zone], 0.4),
        (shapes.features, 0.7),
        (pool.segments.members @ (looks * area) / shapes.area[:, None], 0.5),
        (shapes.around @ looks[:, :_AXES_AROUND], 0.3),
    ]
    emphasis = [np.full(g.shape[1], e / max(g.shape[1], 1) ** 0.5) for g, e in groups]
    return np.hstack([g for g, _ in groups], dtype=np.float32), np.concatenate(emphasis)
