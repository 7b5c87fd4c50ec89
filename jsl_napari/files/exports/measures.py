"""The size, place, shape and brightness of each object of a plane or a volume.

Every measure follows from sums over an object's pixels. So the maps are read a box at a time, and
the memory grows with the number of objects alone.

scikit-image's `regionprops` gives most of the same measures, but needs the whole image, has no
surface, and has no perimeter for pixels that are not square. It is also slower
(`python -m benchmarks.libraries --only measures`).
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import SphericalVoronoi

from jsl_napari.backend.core.box import Box
from jsl_napari.backend.core.pixels import CHUNK_SIDE, Pixels, read
from jsl_napari.backend.core.threads import kernel

COLUMNS = {
    2: "area y x perimeter major_axis minor_axis eccentricity circularity "
    "pixels top left bottom right",
    3: "volume z y x surface major_axis middle_axis minor_axis sphericity "
    "pixels front top left back bottom right",
}
"""The names of the measures of size, place and shape, for images of two and of three axes."""
_PLANES = 4
"""A volume is read so many planes at a time. More take memory, and fewer read more twice."""
_CLASS, _COUNT, _ORIGIN, _START, _STOP, _FIRST, _SECOND, _ENTRIES = 0, 1, 2, 5, 8, 11, 14, 23
"""Where an object's row of sums has its class, its number of pixels, the first pixel that was met,
its box, the first and second moments about that pixel, and the entries in each direction."""


def measure_objects(
    labels: Pixels,
    instances: Pixels,
    pixel: Sequence[float],
    image: Pixels | None = None,
    confidence: Pixels | None = None,
) -> dict[str, NDArray]:
    """Measure the objects of (H, W) or (Z, H, W) maps, whose ids run from 1, in their order.

    The keys are "id", "class_id", the `COLUMNS`, and "means": (n, m) those of the `confidence` and
    of each channel of the `image`, as far as they are given. `pixel` has a size for each axis, and
    the centre of the first pixel is at 0. The axes are those of the ellipse or ellipsoid with the
    same second moments: 2 sqrt((d + 2) eigenvalue) of the covariance of the positions, in d axes.
    """
    d, size = len(pixel), np.array(pixel, float)
    steps = np.array([step for step in product((-1, 0, 1), repeat=d) if step > (0,) * d])
    sums = _sums(labels, instances, [p for p in (confidence, image) if p is not None], steps)
    (ids,) = sums[:, _COUNT].nonzero()
    sums = sums[ids]
    count = sums[:, _COUNT]
    origin, start, stop, first = (
        sums[:, at : at + 3][:, -d:] for at in (_ORIGIN, _START, _STOP, _FIRST)
    )
    mean = first / count[:, None]
    second = sums[:, _SECOND:_ENTRIES].reshape(-1, 3, 3)[:, -d:, -d:] / count[:, None, None]
    covariance = (second - mean[:, None] * mean[..., None]) * np.outer(size, size)
    axes = 2 * np.sqrt((d + 2) * np.linalg.eigvalsh(covariance).clip(0).T[::-1])
    entries, totals = np.hsplit(sums[:, _ENTRIES:], [len(steps)])
    content, border = count * size.prod(), entries @ _crofton_weights(steps, size)
    if d == 2:
        ratio = np.divide(axes[1], axes[0], out=np.ones(len(ids)), where=axes[0] > 0)
        form = [np.sqrt(1 - ratio**2), np.minimum(4 * math.pi * content / border**2, 1)]
    else:
        form = [np.minimum(np.cbrt(36 * math.pi * content**2) / border, 1)]
    whole = np.vstack([ids, sums[:, _CLASS], count, start.T, stop.T]).astype(np.int64)
    columns = [content, *((origin + mean) * size).T, border, *axes, *form, *whole[2:]]
    named = dict(zip(COLUMNS[d].split(), columns, strict=True))
    return {"id": whole[0], "class_id": whole[1], **named, "means": totals / count[:, None]}


def _crofton_weights(steps: NDArray, size: NDArray) -> NDArray:
    """What one entry of a line in each direction adds to a perimeter or a surface.

        border = c x mean over all directions of (entries) x (what lies between the lines)

    This is Crofton's formula, with c = pi in a plane and 4 in a volume. The lines run along the
    `steps` to a pixel's neighbours, and each step stands for the directions that are nearest to it.
    """
    lengths = np.linalg.norm(steps * size, axis=1)
    directions = steps * size / lengths[:, None]
    if len(size) == 2:  # On a circle, SciPy gives the arcs between the points, and not their cells.
        slope = math.atan2(*size)
        cells = np.where(
            steps.all(1), math.pi / 4, np.where(steps[:, 1], slope, math.pi / 2 - slope)
        )
    else:
        sphere = SphericalVoronoi(np.vstack([directions, -directions]), threshold=1e-12)
        cells = sphere.calculate_areas()[: len(steps)]
    return {2: math.pi, 3: 4}[len(size)] * cells / cells.sum() * size.prod() / lengths


def _sums(labels: Pixels, instances: Pixels, measured: list[Pixels], steps: NDArray) -> NDArray:
    """A row of sums for each id, which ends in the total of each channel of the `measured`."""
    d, shape = steps.shape[1], instances.shape
    first_total, lift = _ENTRIES + len(steps), (None,) * (3 - d)
    sums = np.zeros((1, first_total + sum(math.prod(own.shape[d:]) for own in measured)))
    steps = np.pad(steps, ((0, 0), (3 - d, 0)))
    for box in Box.whole(shape, d).split((_PLANES, CHUNK_SIDE, CHUNK_SIDE)[-d:]):
        around = box.grown(1, shape)
        inner = box.relative_to(around)
        ids = np.ascontiguousarray(read(instances, around), np.int32)
        if not (inside := ids[inner] > 0).any():
            continue
        owners = ids[inner][inside]
        if (more := int(owners.max()) + 1 - len(sums)) > 0:
            sums = np.pad(sums, ((0, more), (0, 0)))
        corners = [(0,) * (3 - d) + around.start, (0,) * (3 - d) + inner.start]
        _add_pixels(sums, ids[lift], np.array([*corners, (1,) * (3 - d) + inner.stop]), steps)
        sums[owners, _CLASS] = read(labels, box)[inside]
        values = (read(own, box)[inside].reshape(len(owners), -1).T for own in measured)
        with np.errstate(invalid="ignore"):
            for column, channel in enumerate((c for own in values for c in own), first_total):
                sums[:, column] += np.bincount(owners, channel, len(sums))
    return sums


@kernel
def _add_pixels(sums: NDArray, ids: NDArray, corners: NDArray, steps: NDArray) -> None:
    """Add a box of the (Z, H, W) `ids` to the sums of its objects.

    `corners` are the place of `ids` in the image, and the box's start and stop in `ids`. A line
    enters an object at each pixel whose neighbour, one step back, is not of that object.
    """
    (depth, height, width), at = ids.shape, np.empty(3)
    for z in range(corners[1, 0], corners[2, 0]):
        for y in range(corners[1, 1], corners[2, 1]):
            for x in range(corners[1, 2], corners[2, 2]):
                own = ids[z, y, x]
                if own <= 0:
                    continue
                at[0], at[1], at[2] = z + corners[0, 0], y + corners[0, 1], x + corners[0, 2]
                for a in range(3):
                    if not sums[own, _COUNT]:
                        sums[own, _ORIGIN + a] = sums[own, _START + a] = at[a]
                    sums[own, _START + a] = min(sums[own, _START + a], at[a])
                    sums[own, _STOP + a] = max(sums[own, _STOP + a], at[a] + 1)
                    at[a] -= sums[own, _ORIGIN + a]
                sums[own, _COUNT] += 1
                for a in range(3):
                    sums[own, _FIRST + a] += at[a]
                    for b in range(3):
                        sums[own, _SECOND + 3 * a + b] += at[a] * at[b]
                for s in range(len(steps)):
                    i, j, k = z - steps[s, 0], y - steps[s, 1], x - steps[s, 2]
                    within = 0 <= i < depth and 0 <= j < height and 0 <= k < width
                    if not (within and ids[i, j, k] == own):
                        sums[own, _ENTRIES + s] += 1
