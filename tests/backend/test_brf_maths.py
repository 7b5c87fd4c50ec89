"""The BRF's kernels, each against an independent way to compute the same thing."""

import numpy as np
import pytest
from scipy import ndimage, signal
from scipy.optimize import approx_fprime, minimize_scalar
from scipy.special import expit
from skimage.feature import match_template
from skimage.transform import resize

from jsl_napari.backend.brf.cascade import MISSES, fit_gates
from jsl_napari.backend.brf.fragments import (
    THRESHOLDS,
    Fragments,
    as_image,
    cell_means,
    cut_fragments,
)
from jsl_napari.backend.brf.message_search import fit_message
from jsl_napari.backend.brf.messages import EquivalentKernel, Message
from jsl_napari.backend.brf.patch_search import best_stump
from jsl_napari.backend.brf.patches import Patch, correlate, stamp
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.numerics.loss import best_steps, class_shares, loss
from jsl_napari.backend.numerics.mlp import Network, loss_gradient


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def test_correlation_is_scikit_images(rng):
    image, template = rng.random((30, 41), "f4"), rng.random((7, 11), "f4")
    expected = match_template(image, template, pad_input=True, mode="symmetric")
    np.testing.assert_allclose(correlate(image, template), expected, atol=1e-4)


def test_flat_windows_and_templates_match_nothing(rng):
    flat, rough = np.full((20, 20), 0.7, "f4"), rng.random((20, 20), "f4")
    assert not correlate(flat, rough[:5, :5]).any()
    assert np.abs(correlate(rough, np.zeros((5, 5), "f4"))).max() == 0


def test_stamping_is_equation_9_with_an_asymmetric_mask(rng):
    scores, mask = rng.random((25, 25), "f4"), rng.random((5, 7)) < 0.3
    expected = signal.convolve2d(scores > 0.97, mask.astype(int), "same") > 0
    np.testing.assert_array_equal(stamp(scores, mask) > 0.97, expected)


@pytest.mark.parametrize("side", [13, 17, 21])
def test_a_patch_is_found_at_each_scale(side):
    rng = np.random.default_rng(0)
    template = ndimage.gaussian_filter(rng.random((17, 17), "f4"), 1.5)
    image = rng.normal(0.5, 0.05, (80, 80)).astype("f4")
    image[20 : 20 + side, 40 : 40 + side] = resize(template, (side, side), anti_aliasing=False)
    found = Patch(template, np.ones((17, 17), bool), 0).strength(image) > 0.9
    assert found[20 : 20 + side, 40 : 40 + side].all()
    assert found.sum() < 2 * side**2


def random_message(rng, fragments):
    zero = Message.zero(fragments)
    parts = zero.alpha, zero.heights, zero.beta
    return Message(
        *((rng.normal(size=p.shape) * (rng.random(p.shape) < 0.3)).astype("f4") for p in parts)
    )


def test_the_equivalent_kernel_is_the_sum_of_its_parts(rng):
    fragments = Fragments(rng.random((6, 17, 3)) < 0.2)
    beliefs = rng.random((9, 12, 3), "f4")
    messages = [random_message(rng, fragments) for _ in range(3)]
    expected = np.zeros(beliefs.shape)
    for m, mask in enumerate(fragments.masks):
        kernel = as_image(mask / mask.any(1).sum())
        response = sum(
            ndimage.correlate(beliefs[..., c], kernel[..., c], mode="nearest") for c in range(3)
        )[..., None]
        for g in messages:
            expected += response * g.alpha[m] + (response > THRESHOLDS) @ g.heights[m]
    expected += sum(g.beta for g in messages)
    total = EquivalentKernel(messages[0] + messages[1] + messages[2], fragments)
    np.testing.assert_allclose(total(cell_means(beliefs, 2)), expected.reshape(-1, 3), atol=1e-4)


def test_cells_tile_the_neighbourhood_and_leak_no_position():
    assert (as_image(np.ones(25)) > 0).all()
    assert as_image(np.ones(25)).sum() == pytest.approx(25)
    np.testing.assert_allclose(cell_means(np.full((5, 4, 2), 0.3, "f4"), 4), 0.3, atol=1e-6)


def test_fragments_show_the_arrangement_that_they_were_cut_from():
    labels = np.eye(2, dtype="f4")[(np.indices((20, 20))[0] >= 10).astype(int)]
    masks = cut_fragments([labels], upright=True, seed=0).masks
    both = [as_image(mask) for mask in masks if mask.any(0).all()]
    assert both
    for kernel in both:
        upper, lower = (ndimage.center_of_mass(kernel[..., c])[0] for c in (0, 1))
        assert upper < lower


def test_a_message_recovers_linear_and_stump_terms(rng):
    responses, w = rng.random((3000, 12), "f4"), rng.uniform(0.05, 0.25, (3000, 2)).astype("f4")
    target = np.stack([2 * responses[:, 3] - 1, 1.5 * (responses[:, 7] > 0.5)], 1)
    message = fit_message(responses, (target * w).astype("f4"), w, ridge=1e-3)
    np.testing.assert_allclose(message.from_responses(responses), target, atol=0.02)


def test_the_best_stump_is_weighted_least_squares(rng):
    values, w = rng.random((2000, 3)), rng.uniform(0.05, 0.25, 2000)
    gains, theta, alpha, beta = best_stump(values, w * (2.0 * (values[:, 1] > 0.6) - 0.5), w)
    assert gains.argmax() == 1
    np.testing.assert_allclose([theta[1], alpha[1], beta[1]], [0.6, 2, -0.5], atol=0.02)


def test_the_networks_gradient_matches_finite_differences(rng):
    x, offset, y = rng.normal(size=(20, 4)), rng.normal(size=(20, 2)), rng.random((20, 2))
    x[:, -1], weight, values = 1, rng.random(20), rng.normal(size=(4 + 2) * 32 + 2) / 3

    def total(flat):
        hidden, output = np.split(flat[:-2].reshape(6, 32), [4])
        b = expit(offset + np.maximum(x @ hidden, 0) @ output.T + flat[-2:])
        return -weight @ (y * np.log(b) + (1 - y) * np.log1p(-b)).sum(1)

    gradient = np.zeros(len(values), "f4")
    loss_gradient(*(a.astype("f4") for a in (values, x, offset, y, weight)), gradient)
    np.testing.assert_allclose(gradient, approx_fprime(values, total, 1e-7), atol=2e-3)


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (70, 7, 13, 3), (33, 40, 6, 20)])
def test_a_network_is_its_formula_wherever_it_is_allowed(rng, sizes):
    count, inputs, units, classes = sizes
    shapes = (inputs, units), (units,), (units, classes), (classes,), (count, inputs + 2)
    *layers, x = (rng.normal(size=shape).astype("f4") for shape in shapes)
    expected = np.maximum(x[:, 2:] @ layers[0] + layers[1], 0) @ layers[2] + layers[3]
    np.testing.assert_allclose(Network(*layers)(x, 2), expected, atol=1e-4)
    allowed, owners = rng.random((3, classes)) < [[0], [0.5], [1]], np.arange(count) // 32
    out = np.ones((classes, count), "f4")
    Network(*layers).add_to(out, x.T, 2, allowed, owners)
    np.testing.assert_allclose(out.T, 1 + expected * allowed[owners], atol=1e-4)


def test_class_shares_match_scipy(rng):
    odds = rng.uniform(-30, 30, (3000, 3))
    expected = expit(odds) / expit(odds).sum(1, keepdims=True)
    np.testing.assert_allclose(class_shares(odds, 1), expected, rtol=2e-4)


def test_a_step_is_nearly_best_and_never_raises_the_loss(rng):
    y, weight = (rng.random((500, 3)) < 0.4).astype(float), rng.random(500)
    odds, change = rng.normal(size=y.shape), 3 * rng.normal(size=y.shape) + (y - 0.5) * [4, 0, -4]
    steps, gains = best_steps(odds, change, y, weight)
    assert (gains >= 0).all()
    for c in range(3):
        best = minimize_scalar(lambda s, c=c: loss(odds + s * change, y, weight)[c], bounds=(0, 1))
        assert steps[c] == pytest.approx(best.x, abs=0.04)


def test_the_cascades_budget_is_for_all_rounds_together(rng):
    found = rng.random((20_000, 2)) < 0.2
    rounds = [(found * 8.0 - 5 + rng.normal(0, 2, found.shape),) * 2 for _ in range(8)]
    open_, rejected = np.ones_like(found), np.zeros_like(found)
    for gate, (odds, _) in zip(fit_gates(rounds, found, np.ones(20_000)), rounds, strict=True):
        rejected |= open_ & (odds < gate.reject)
        open_ &= (odds >= gate.reject) & (odds <= gate.detect)
    assert ((rejected & found).sum(0) <= MISSES * found.sum(0)).all()
    assert rejected[~found].mean() > 0.9


def test_samples_and_maps_interpolate_alike(rng):
    nodes, shape = rng.random((4, 5, 2), "f4"), (27, 38)
    at_pixels = Grid(shape).interpolation(np.arange(27 * 38)) @ nodes.reshape(-1, 2)
    np.testing.assert_allclose(Grid(shape).to_pixels(nodes).reshape(2, -1).T, at_pixels, atol=1e-5)
