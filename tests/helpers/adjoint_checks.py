"""Holds the adjoint against forward sensitivities, and sees that it does not just call those."""

from unittest import mock

import numpy as np

from uqsa.model.model import Model

AGREEMENT = 1e-4  # of the gradient's norm
SIMULATE = Model.simulate


def by_itself(call, *arguments, **options):
    """The result of `gradient` or `pull_back`, which must need no forward sensitivities."""

    def simulate(model, *arguments, sensitivities=False, **options):
        assert not sensitivities, "the adjoint gave up"
        return SIMULATE(model, *arguments, **options)

    with mock.patch.object(Model, "simulate", simulate):
        return call(*arguments, **options)


def assert_gradient_agrees(model, theta, derivatives, **options):
    value, gradient = by_itself(model.gradient, theta, **options)
    np.testing.assert_allclose(value, derivatives.log_likelihood, rtol=1e-5, atol=1e-5)
    miss, norm = np.linalg.norm([gradient - derivatives.gradient, derivatives.gradient], axis=-1)
    assert np.all(miss <= AGREEMENT * norm + 1e-12)


def simulate_and_pull_back(may_give_up):
    """Stands in for `Model.simulate`, and checks `pull_back` against all exact sensitivities."""

    def simulate(model, theta=None, sensitivities=False, **options):
        run = SIMULATE(model, theta, sensitivities=sensitivities, **options)
        if sensitivities is True and np.isfinite(run.sensitivities).all():
            slopes = np.random.default_rng(0).uniform(0.5, 1.5, run.values.shape)
            with mock.patch.object(Model, "simulate", SIMULATE):
                call = (model.pull_back,) if may_give_up else (by_itself, model.pull_back)
                found = call[0](*call[1:], theta, slopes, **options)
            terms = slopes[..., None] * run.sensitivities
            miss = np.linalg.norm(found - terms.sum(axis=-2), axis=-1)
            norm = np.linalg.norm(np.abs(terms).sum(axis=-2), axis=-1)
            assert np.all(miss <= AGREEMENT * norm + 1e-12)
        return run

    return simulate
