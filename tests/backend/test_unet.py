"""The convolution kernels, the U-Net and its optimiser, against independent oracles."""

import numpy as np
import pytest
from scipy import signal

from jsl_napari.backend.numerics import unet
from jsl_napari.backend.numerics.convolution import LEAK, Maps, convolve
from jsl_napari.backend.numerics.soap import Soap
from jsl_napari.backend.numerics.unet import Activations, UNet, mean_output

HIDDEN = ((0, 5), (1, 7), (2, 6), (3, 6), (2, 7), (1, 5), (0, 3))


def random_network(seed, inputs=2, outputs=2):
    rng = np.random.default_rng(seed)
    network = UNet.untrained(inputs, HIDDEN, outputs, rng)
    matrices = [layer.matrix for layer in network.layers]
    return network.with_matrices([m + 0.1 * rng.standard_normal(m.shape, "f4") for m in matrices])


def correlated(x, weights, bias):
    sums = [
        sum(signal.correlate(plane, own, "same") for plane, own in zip(x, filters, strict=True))
        for filters in weights.astype(float)
    ]
    return np.array(sums) + bias[:, None, None]


def by_scipy(network, x):
    """The U-Net in double precision, with zeros around the maps."""
    level, waiting = 0, []
    for layer in network.layers:
        if layer.level > level:
            waiting.append(x)
            x = x.reshape(len(x), x.shape[1] // 2, 2, -1, 2).mean((2, 4))
        elif layer.level < level:
            x = x.repeat(2, 1).repeat(2, 2) + waiting.pop()
        level, scores = layer.level, correlated(x, layer.weights, layer.bias)
        x = np.maximum(scores, LEAK * scores)
    return scores


@pytest.mark.parametrize(("inputs", "outputs", "side"), [(1, 1, 3), (3, 6, 3), (5, 4, 1)])
def test_convolution_is_scipys_correlation(inputs, outputs, side):
    rng = np.random.default_rng(0)
    x, out = Maps(inputs, 7, 19), Maps(outputs, 7, 19)
    x.pixels[..., 1:] = rng.normal(size=(inputs, 7, 18))  # Zeros part each row from the next.
    weights, bias = rng.normal(size=(outputs, inputs, side, side)), rng.normal(size=outputs)
    convolve(x, weights, bias, False, out)
    expected = correlated(x.pixels, weights, bias)
    assert out.pixels[..., 1:] == pytest.approx(expected[..., 1:], abs=1e-4)


def test_kernels_refuse_maps_that_do_not_fit():
    with pytest.raises(ValueError, match="do not fit"):
        convolve(Maps(2, 8, 8), np.zeros((3, 2, 3, 3)), np.zeros(3), True, Maps(3, 8, 16))


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (70, 45)])
def test_tiled_networks_agree_with_scipy_on_a_mirrored_image(shape, monkeypatch):
    monkeypatch.setattr(unet, "_TILE", 32)
    networks = random_network(0), random_network(1)
    x = np.random.default_rng(2).standard_normal((2, *shape), np.float32)
    around = [(0, 0), *((64, 64 + -size % 8) for size in shape)]
    expected = np.mean([by_scipy(own, np.pad(x, around, "symmetric")) for own in networks], 0)
    expected = expected[:, 64:, 64:][:, : shape[0], : shape[1]]
    assert mean_output(networks, x) == pytest.approx(expected, abs=1e-3)


def test_gradient_agrees_with_finite_differences():
    network, rng = random_network(3), np.random.default_rng(4)
    maps, errors = Activations(network, 96, 96), Activations(network, 96, 96)
    maps.first[:] = x = rng.normal(size=maps.first.shape)
    errors.last[:, 40:56, 40:56] = rng.normal(size=(2, 16, 16))
    maps.forward(network)
    matrices = [layer.matrix.astype(float) for layer in network.layers]

    def value():
        return (by_scipy(network.with_matrices(matrices), x) * errors.last).sum()

    before = value()
    for values, slope in zip(matrices, maps.backward(network, errors), strict=True):
        values += (change := 1e-8 * rng.normal(size=values.shape))
        assert value() - before == pytest.approx((slope * change).sum(), rel=2e-3)
        values -= change


def test_soap_solves_least_squares_on_correlated_inputs():
    rng = np.random.default_rng(5)
    x = (rng.normal(size=(1, 400)) + 0.2 * rng.normal(size=(6, 400))).astype(np.float32)
    y = (rng.normal(0, 0.3, (3, 6)) @ x).astype(np.float32)
    soap = Soap(np.zeros((3, 6), np.float32))
    for step in range(1000):
        soap.step((soap.values @ x - y) @ x.T / 400, 0.02 * (1 - step / 1000))
    assert soap.average == pytest.approx(np.linalg.lstsq(x.T, y.T)[0].T, abs=0.03)


@pytest.mark.parametrize(
    "hidden", [((0, 4), (1, 4)) * 2, ((0, 4), (2, 4), (0, 4)), ((0, 4), (1, 5), (0, 4))]
)
def test_layers_that_form_no_u_are_refused(hidden):
    with pytest.raises(ValueError, match="layers of a U-Net"):
        UNet.untrained(1, hidden, 2, np.random.default_rng(0))
