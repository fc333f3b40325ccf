"""The flow is a bijection with the volume that it states, and learns a bent ridge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from uqsa.inference.flow import Flow, Layer, _masks


def bent(rng, n):
    """Draws with a hinge in a difference, and their exact log-density."""
    z = rng.standard_normal((n, 5))
    u = z * [2, 2, 0.05, 1, 0.3]
    u[:, 2] += np.logaddexp(0, u[:, 0] - u[:, 1])
    return u, height(u)


def height(u):
    z = u / [2, 2, 0.05, 1, 0.3]
    z[:, 2] -= np.logaddexp(0, u[:, 0] - u[:, 1]) / 0.05
    return -np.vecdot(z, z) / 2 - 2.5 * np.log(2 * np.pi) - np.log(2 * 2 * 0.05 * 0.3)


def log_q(flow, u):
    z, volume = flow.forward(u)
    return volume - np.vecdot(z, z) / 2 - 2.5 * np.log(2 * np.pi)


def test_backward_undoes_forward_and_the_volume_is_the_jacobians():
    rng = np.random.default_rng(1)
    u, _ = bent(rng, 500)
    flow = Flow.about(u, np.ones(5), rng).trained(u, 150, rng)
    z, volume = flow.forward(u[:20])
    back, same = flow.backward(z)
    assert_allclose(back, u[:20], atol=1e-10)
    assert_allclose(same, volume, atol=1e-10)
    rises = [flow.forward(u[:20] + h)[0] - flow.forward(u[:20] - h)[0] for h in 1e-6 * np.eye(5)]
    assert_allclose(np.linalg.slogdet(np.stack(rises, axis=1) / 2e-6)[1], volume, atol=1e-6)


def test_the_gradients_are_those_of_differences():
    rng = np.random.default_rng(2)
    layer = Layer.identity(3, rng)
    for array, mask in zip(layer.arrays(), _masks(3), strict=True):
        array += 0.3 * mask * rng.standard_normal(array.shape)
    x, by_z, by_volume = rng.normal(size=(7, 3)), rng.normal(size=(7, 3)), rng.normal(size=7)

    def score():
        z, volume, _ = layer.forward(x)
        return (by_z * z).sum() + by_volume @ volume

    by_arrays, by_x = layer.forward(x)[2](by_z, by_volume)
    for array, gradient in zip([*layer.arrays(), x], [*by_arrays, by_x], strict=True):
        step = 1e-6 * rng.standard_normal(array.shape)
        array += step
        up = score()
        array -= 2 * step
        assert (up - score()) / 2 == pytest.approx((gradient * step).sum(), rel=1e-5)
        array += step


def test_known_densities_teach_more_than_the_draws_alone():
    rng = np.random.default_rng(3)
    (u, _), (unseen, truth) = bent(rng, 400), bent(rng, 4000)
    flow = first = Flow.about(u, np.ones(5), rng).trained(u, 300, rng)
    for _ in range(5):
        x = np.vstack([u, flow.backward(rng.standard_normal(u.shape))[0]])
        source = np.logaddexp(height(x), log_q(flow, x)) - np.log(2)
        flow = flow.trained(x, 300, rng, (height(x), source))
    before, after = (np.median(np.abs(truth - log_q(f, unseen))) for f in (first, flow))
    assert after < min(before / 2, 0.2)
