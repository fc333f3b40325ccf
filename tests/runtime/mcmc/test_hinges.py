"""The flow of hinges is a bijection with the volume that it states, and learns a bent ridge."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from mpi_jobs import hinged, normal_prior
from uqsa.densities.hinges import HingeFlow, HingeLayer, _masks
from uqsa.mcmc import bends
from uqsa.mcmc.settings import SETTINGS
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target


def bent(rng, n):
    """Draws with a hinge in a difference, and their exact log-density."""
    z = rng.standard_normal((n, 5))
    u = z * [2, 2, 0.05, 1, 0.3]
    u[:, 2] += np.logaddexp(0, u[:, 0] - u[:, 1])
    return u, log_density(u)


def log_density(u):
    z = u / [2, 2, 0.05, 1, 0.3]
    z[:, 2] -= np.logaddexp(0, u[:, 0] - u[:, 1]) / 0.05
    return -np.vecdot(z, z) / 2 - 2.5 * np.log(2 * np.pi) - np.log(2 * 2 * 0.05 * 0.3)


def log_q(flow, u):
    z, volume = flow.forward(u)
    return volume - np.vecdot(z, z) / 2 - 2.5 * np.log(2 * np.pi)


def test_backward_undoes_forward_and_the_volume_is_the_jacobians():
    rng = np.random.default_rng(1)
    u, log_p = bent(rng, 500)
    flow = HingeFlow.about(u, np.ones(5), rng).trained(u, log_p, log_p, 150, rng)
    z, volume = flow.forward(u[:20])
    back, same = flow.backward(z)
    assert_allclose(back, u[:20], atol=1e-10)
    assert_allclose(same, volume, atol=1e-10)
    rises = [flow.forward(u[:20] + h)[0] - flow.forward(u[:20] - h)[0] for h in 1e-6 * np.eye(5)]
    assert_allclose(np.linalg.slogdet(np.stack(rises, axis=1) / 2e-6)[1], volume, atol=1e-6)


def test_the_gradients_are_those_of_differences():
    rng = np.random.default_rng(2)
    layer = HingeLayer.identity(3, rng)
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


def test_few_draws_and_exact_densities_suffice_to_learn_the_bend():
    rng = np.random.default_rng(3)
    (u, _), (unseen, truth) = bent(rng, 400), bent(rng, 4000)
    flow = first = HingeFlow.about(u, np.ones(5), rng)
    for _ in range(7):
        x = np.vstack([u, flow.backward(rng.standard_normal(u.shape))[0]])
        source = np.logaddexp(log_density(x), log_q(flow, x)) - np.log(2)
        flow = flow.trained(x, log_density(x), source, 300, rng)
    before, after = (np.median(np.abs(truth - log_q(f, unseen))) for f in (first, flow))
    assert after < min(before / 2, 0.2)


def test_a_run_with_a_flow_is_right_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(Likelihood, "effort", SETTINGS.dear)
    prior, out = normal_prior("abcdef"), tmp_path / "posterior.nc"
    whole, calls = uqsa.sample(hinged, prior, seed=2), []
    assert whole.statistics["flow"] and whole.converged
    assert "masked autoregressive flow" in whole.methods()

    # Given x, a partner's prior and ridge integrate to a normal density at the ridge.
    x, variance = np.linspace(-15, 15, 3001), 9 + 0.03**2
    density = np.exp(-(x**2) / 18 - np.logaddexp(0, 2 * x) ** 2 / 2 / variance)
    mean = np.average(x, weights=density)
    deviation = np.average((x - mean) ** 2, weights=density) ** 0.5
    evidence = 3 * np.log(density.sum() * 0.01 * 0.03 / np.sqrt(18 * np.pi * variance))
    draws = whole.thinned(10**6)[:, :3]
    assert_allclose(draws.mean(axis=0), mean, atol=0.1 * deviation)
    assert_allclose(draws.std(axis=0), deviation, rtol=0.07)
    assert whole.log_evidence == pytest.approx(evidence, abs=0.1)

    def interrupted(theta):
        calls.append(len(theta))
        if sum(calls) > 0.7 * whole.statistics["evaluations"]:
            raise KeyboardInterrupt
        return hinged(theta)

    turns, rounds, trained = itertools.count(), [], HingeFlow.trained
    saved_after = []  # so many training rounds

    def sparing_save(checkpoint, state):
        if next(turns) % 5 == 0:
            checkpoint.save(state)
            saved_after.append(len(rounds))

    monkeypatch.setattr(HingeFlow, "trained", lambda *given: rounds.append(1) or trained(*given))
    monkeypatch.setattr("uqsa.target.checkpoint.Checkpoint.save_if_due", sparing_save)
    with pytest.raises(KeyboardInterrupt):
        uqsa.sample(interrupted, prior, seed=2, out=out)
    assert saved_after[-1] > 0  # the checkpoint holds a flow
    np.testing.assert_array_equal(uqsa.sample(hinged, prior, seed=2, out=out).draws, whole.draws)


@pytest.mark.parametrize(("dear", "walls", "suits"), [(1, 1, True), (1, 2, False), (0, 0, False)])
def test_hinges_are_for_dear_models_with_few_walls(dear, walls, suits):
    laws = [stats.uniform()] * walls + [stats.expon()] * (3 - walls)
    likelihood = Likelihood(hinged, uqsa.Prior(dict(zip("abc", laws, strict=True))))
    likelihood.effort = dear * SETTINGS.dear
    assert bends.suits_hinges(Target(likelihood)) == suits
