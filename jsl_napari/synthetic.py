"""Synthetic images with their true labels: desk scenes, and volumes of nuclei.

In a desk scene, a mouse differs from look-alike blobs only by where it lies. A screen stands on a
desk, a keyboard lies in front of it, and the mouse lies beside the keyboard. The other blobs are
drawn by the same code as the mouse, elsewhere on the desk: some as near to the keyboard as the
mouse is, but in front of it or behind it.
"""

import cv2
import numpy as np
from scipy import ndimage

from jsl_napari.backend.core.arrays import Array, Floats
from jsl_napari.backend.core.box import Box

DESK_CLASSES = {1: "background", 2: "screen", 3: "keyboard", 4: "mouse"}
NUCLEI_CLASSES = {1: "background", 2: "nucleus"}
_HEIGHT, _WIDTH = 240, 320
_LOOK_ALIKES = 8
"""The blobs besides the mouse, if the desk has room for them all."""
_FILLED, _NEAREST = 0.16, 0.88
"""The share of a volume that nuclei fill, if it has room; and the least distance between two, as a
share of the sum of their radii, so that some touch."""


class _Scene:
    """An image with its labels and objects, and the space that is already taken."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = np.zeros((_HEIGHT, _WIDTH, 3), np.float32)
        self.labels = np.ones((_HEIGHT, _WIDTH), np.uint8)
        self.objects = np.zeros((_HEIGHT, _WIDTH), np.uint8)
        self.taken = np.zeros((_HEIGHT, _WIDTH), bool)

    def tint(self, low: float, high: float, colourful: float = 0.03) -> Floats:
        """A random RGB colour: a grey between `low` and `high`, with noise in each channel."""
        return self.rng.uniform(low, high) + self.rng.normal(0, colourful, 3)

    def noise(self, rows: int, columns: int) -> Floats:
        """(H, W, 1) smooth noise, enlarged from `rows` x `columns` normal numbers."""
        coarse = self.rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(coarse, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]

    def box(self, y: float, x: float, height: float, width: float) -> Array:
        """The mask of a rectangle whose centre is (y, x)."""
        rows, columns = np.ogrid[:_HEIGHT, :_WIDTH]
        return (np.abs(rows - y) <= height / 2) & (np.abs(columns - x) <= width / 2)

    def paint(self, mask: Array, colour: Floats, label: int = 1) -> None:
        self.image[mask] = np.broadcast_to(colour, self.image.shape)[mask]
        self.taken |= mask
        if label > 1:
            self.labels[mask], self.objects[mask] = label, label - 1

    def screen(self, y: float, x: float, size: float) -> None:
        frame = self.tint(0.05, 0.3)
        self.paint(self.box(y + 30 * size, x, 14 * size, 10 * size), frame)
        self.paint(self.box(y, x, 52 * size, 76 * size), frame, 2)
        picture = self.tint(0.3, 0.7, 0.15) + 0.08 * self.noise(20, 20)
        self.paint(self.box(y, x, 44 * size, 68 * size), picture, 2)

    def keyboard(self, y: float, x: float, size: float) -> None:
        body = self.tint(0.15, 0.8)
        self.paint(self.box(y, x, 20 * size, 62 * size), body, 3)
        rows, columns = np.ogrid[:_HEIGHT, :_WIDTH]
        keys = ((rows - int(y)) % 5 < 3) & ((columns - int(x)) % 5 < 3)
        shade = body + (0.2 if body.mean() < 0.5 else -0.2)
        self.paint(self.box(y, x, 17 * size, 58 * size) & keys, shade, 3)

    def blob(self, y: float, x: float, size: float, label: int) -> None:
        mask, rng = np.zeros((_HEIGHT, _WIDTH), np.uint8), self.rng
        axes = round(rng.uniform(5, 6.5) * size), round(rng.uniform(7, 9) * size)
        cv2.ellipse(mask, (round(x), round(y)), axes, rng.uniform(-25, 25), 0, 360, (1,), -1)
        dark = rng.random() < 0.5
        self.paint(mask > 0, self.tint(0.05, 0.2) if dark else self.tint(0.8, 0.95), label)

    def free_spot(self, top: int, clearance: float, avoid: Array) -> tuple[int, int] | None:
        """A place on the desk, outside `avoid` and with nothing within `clearance`."""
        clear = cv2.distanceTransform((~self.taken).astype(np.uint8), cv2.DIST_L2, 3) > clearance
        spots = np.argwhere((clear & ~avoid)[top + 10 : -10, 10:-10])
        if not len(spots):
            return None
        y, x = spots[self.rng.integers(len(spots))]
        return y + top + 10, x + 10


def desk_scene(seed: int) -> tuple[Array, Array, Array]:
    """A 240 x 320 RGB image, its labels (see DESK_CLASSES), and its objects (0 is none)."""
    rng = np.random.default_rng(seed)
    scene, size, edge = _Scene(rng), rng.uniform(0.85, 1.15), int(rng.integers(40, 80))
    scene.image[:] = scene.tint(0.55, 0.85) + 0.03 * scene.noise(3, 4)
    wood = scene.tint(0.4, 0.55) + np.array([0.08, 0, -0.08]) + 0.025 * scene.noise(60, 5)
    scene.image[edge:] = wood[edge:]

    side = rng.choice([-1, 1])
    y, x = rng.uniform(edge + 50, 220), 160 + side * rng.uniform(-115, 55)
    scene.screen(y - rng.uniform(58, 70) * size, x + rng.normal(0, 8), size)
    scene.keyboard(y, x, size)
    scene.blob(y + rng.uniform(-5, 5), x + side * rng.uniform(62, 80) * size, size, 4)
    beside = scene.box(y, x, 64 * size, 230 * size)
    far = ~scene.box(y, x, 130 * size, 190 * size)
    for number in range(_LOOK_ALIKES):
        if spot := scene.free_spot(edge, 22, beside | (far if number < 3 else False)):
            scene.blob(*spot, size, 1)
    for _ in range(2):
        if spot := scene.free_spot(edge, 34, beside):
            scene.paint(scene.box(*spot, *rng.uniform(16, 36, 2)), scene.tint(0.2, 0.9, 0.15))

    image = cv2.GaussianBlur(scene.image, (0, 0), 0.7) * (1 + 0.06 * scene.noise(2, 3))
    image += rng.normal(0, 0.015, image.shape)
    return (np.clip(image, 0, 1) * 255).round().astype(np.uint8), scene.labels, scene.objects


def nuclei_volume(
    seed: int, shape: tuple[int, int, int] = (16, 64, 64), aspect: float = 2.0, radius: float = 8.0
) -> tuple[Array, Array, Array]:
    """A (Z, H, W) grey volume, its labels (see NUCLEI_CLASSES), and its objects (0 is none).

    The nuclei are textured ellipsoids of about `radius` pixels, some of which touch. They are
    blurred most along Z, and noisy, as under a confocal microscope. `aspect` is the Z step over
    the pixel's width.
    """
    rng, steps = np.random.default_rng(seed), np.array([aspect, 1, 1])
    objects, reach = np.zeros(shape, np.uint16), np.ones(shape, np.float32)
    centres, radii = _packed_spheres(rng, steps * shape, radius)
    for number, (centre, size) in enumerate(zip(centres, radii, strict=True), 1):
        turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        semi_axes = size * rng.uniform(0.85, 1.2, 3)
        voxel = Box.at((centre / steps).astype(int).tolist(), (1, 1, 1))
        box = voxel.grown(int(semi_axes.max() / steps.min()) + 1, shape)
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * steps - centre
        distance = np.linalg.norm(offsets @ turn / semi_axes, axis=-1)
        nearer = distance < reach[box]
        objects[box][nearer], reach[box][nearer] = number, distance[nearer]

    def noise(sigma: float) -> Floats:
        smooth = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma / steps)
        return smooth / (smooth.std() + 1e-9)

    brightness = np.r_[0, rng.uniform(70, 140, len(radii))][objects]
    signal = brightness * (1 - 0.4 * reach**6) * (1 + 0.15 * noise(1.3))
    light = ndimage.gaussian_filter(signal, np.array([1.6, 0.8, 0.8]) / steps) + 20 + 2 * noise(6)
    image = 2 * rng.poisson(light.clip(0) / 2)
    return image.clip(0, 255).astype(np.uint8), (1 + (objects > 0)).astype(np.uint8), objects


def _packed_spheres(rng: np.random.Generator, sides: Floats, radius: float) -> tuple[Array, Array]:
    """The (N, 3) centres and (N,) radii of spheres that are strewn in a box, and may just meet."""
    wanted = max(round(_FILLED * sides.prod() / (4 / 3 * np.pi * radius**3)), 1)
    centres, radii, margin = np.empty((0, 3)), np.empty(0), np.minimum(0.7 * radius, sides / 2)
    for _ in range(30 * wanted):
        centre, size = rng.uniform(margin, sides - margin), radius * rng.uniform(0.85, 1.15)
        if (np.linalg.norm(centres - centre, axis=1) > _NEAREST * (radii + size)).all():
            centres, radii = np.vstack([centres, centre]), np.append(radii, size)
        if len(radii) == wanted:
            break
    return centres, radii
