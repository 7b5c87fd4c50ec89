"""The size, place and shape of a region, from its runs, for pixels of any height and width."""

import math

import numpy as np

from jsl_napari.files.runs import Runs

LENGTHS = ("y", "x", "perimeter", "major_axis", "minor_axis")


def measure(runs: Runs, pixel: tuple[float, float]) -> dict[str, float]:
    """Area and `LENGTHS` in the unit of `pixel`; and eccentricity and circularity, from 0 to 1.

    The centre of the first pixel is at (0, 0). The axes are those of the ellipse with the same
    second moments.
    """
    (height, width), (x, start, stop) = pixel, runs.table.T.astype(float)
    length, y = stop - start, (start + stop - 1) / 2
    count = float(length.sum())
    row, column = float(length @ y) / count, float(length @ x) / count
    y, x = y - row, x - column
    yy = float(length @ (y * y + (length * length - 1) / 12)) / count * height**2
    xx = float(length @ (x * x)) / count * width**2
    xy = float(length @ (x * y)) / count * height * width
    middle, half = (yy + xx) / 2, math.hypot((yy - xx) / 2, xy)
    major, minor = (4 * math.sqrt(max(middle + sign * half, 0)) for sign in (1, -1))
    area, perimeter = count * height * width, _perimeter(runs, pixel)
    return {
        "area": area,
        **dict(zip(LENGTHS, (row * height, column * width, perimeter, major, minor), strict=True)),
        "eccentricity": math.sqrt(1 - (minor / major) ** 2) if major else 0.0,
        "circularity": min(4 * math.pi * area / perimeter**2, 1.0),
    }


def _perimeter(runs: Runs, pixel: tuple[float, float]) -> float:
    """Crofton's formula: how often lines in four directions enter the region.

    A line enters at each pixel whose neighbour in that direction is outside, so the count is the
    area less the overlap of the region with itself, shifted by one step.
    """
    (height, width), stride = pixel, runs.box[0].stop + 2
    edges = runs.edges(stride)
    covered = np.repeat(np.cumsum(edges[:, 1] - edges[:, 0]), 2)
    covered[::2] -= edges[:, 1] - edges[:, 0]
    steps = np.array([1, stride, stride + 1, stride - 1])
    shifted = np.interp(edges.ravel() + steps[:, None], edges.ravel(), covered)
    down, across, *diagonals = (covered[-1] - (shifted[:, 1::2] - shifted[:, ::2]).sum(1)).tolist()
    angle = math.atan2(height, width)  # Each direction stands for the angles nearest to it.
    return (
        (math.pi / 2 - angle) * width * down
        + angle * height * across
        + math.pi / 4 * height * width / math.hypot(height, width) * sum(diagonals)
    )
