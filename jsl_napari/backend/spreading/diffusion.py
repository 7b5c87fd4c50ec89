"""Carrying values from marked superpixels to neighbours that look alike and are believed alike."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from jsl_napari.backend.arrays import Bools, Floats
from jsl_napari.backend.caching import cached_property
from jsl_napari.backend.segments.boundaries import boundary_cues
from jsl_napari.backend.segments.superpixels import Superpixels

_HELD = 1e6


@dataclass(frozen=True)
class Medium:
    """How much contrast, colour and belief differences hold a value back, and how fast it fades."""

    contrast: float
    colour: float
    belief: float
    leak: float


@dataclass(frozen=True)
class Diffusion:
    """Minimises sum_ij w_ij |u_i - u_j|^2 + sum_i leak_i |u_i|^2, with u fixed where marked."""

    graph: Superpixels
    medium: Medium

    @cached_property
    def _system(self) -> sparse.csc_array:
        graph, medium = self.graph, self.medium
        resistance = boundary_cues(graph)[:, 1:4] @ (medium.contrast, medium.colour, medium.belief)
        links = graph.matrix(graph.length * np.exp(-resistance))
        leak = medium.leak * graph.area * graph.belief.max(1)
        return (sparse.diags_array(links.sum(1) + leak) - links).tocsc()

    def __call__(self, marked: Bools, values: Floats) -> Floats:
        """Extend (n, M) values from the marked superpixels to all."""
        system = self._system + sparse.diags_array(_HELD * marked, format="csc")
        factors = splu(system, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return factors.solve(_HELD * marked[:, None] * values.astype(float)).astype(np.float32)
