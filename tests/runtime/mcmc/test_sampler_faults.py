"""Twins whose error sits in the sampler.

`test_recovers` must notice gross faults on every target. Subtle ones move its moments by less than
its limits, so a sharper test follows thousands of chains at every temperature level.
"""

import numpy as np
import pytest
from scipy import stats

import uqsa
from known_targets import SET_UPS, TARGETS, context_of, errors
from uqsa.densities.mixture import Mixture
from uqsa.mcmc import controller
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels import METHODS, smmala
from uqsa.mcmc.ladder import Ladder
from uqsa.priors.coordinates import Coordinates
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target


def wrap(patch, owner, name, faulty):
    """`faulty` gets the right function and its arguments."""
    right = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments: faulty(right, *arguments))


def lenient_acceptance(patch):
    wrap(patch, Chains, "accept", lambda f, old, new, ratio, rng: f(old, new, ratio / 2, rng))


def no_hastings_term(patch):
    seen = {}

    def log_density(right, chains, betas):
        seen[id(chains)] = right(chains, betas)
        return seen[id(chains)]

    def accept(right, old, new, _, rng):
        return right(old, new, seen[id(new)] - seen[id(old)], rng)

    wrap(patch, Chains, "log_density", log_density)
    wrap(patch, Chains, "accept", accept)


def no_determinant_of_the_metric(patch):
    wrap(patch, smmala, "_geometry", lambda f, *arguments: (*f(*arguments)[:2], 0.0))


def wrong_tempering_exponent(patch):
    """The moves go by β³, and the swaps by β."""
    wrap(patch, Chains, "log_density", lambda f, chains, betas: f(chains, betas**3))


def a_tempered_prior(patch):
    wrap(
        patch,
        Chains,
        "log_density",
        lambda _, chains, betas: betas[:, None] * chains.log_factors.sum(-1),
    )


def lenient_swaps(patch):
    def swap(right, ladder, chains, rng):
        betas, ladder.betas = ladder.betas, ladder.betas / 4
        right(ladder, chains, rng)
        ladder.betas = betas

    wrap(patch, Ladder, "swap", swap)


def no_jacobian(patch):
    patch.setattr(Coordinates, "log_jacobian", lambda self, u: 0.0)


def half_a_jacobian(patch):
    """Without any, a density that is positive at its bound would not be proper."""
    wrap(patch, Coordinates, "log_jacobian", lambda f, self, u: f(self, u) / 2)


def proposals_narrower_than_their_density(patch):
    wrap(patch, Mixture, "noise", lambda f, *arguments: 0.7 * f(*arguments))
    # The flow course has no such fault, so its draws would be right.
    patch.setattr(controller, "_handed_over", lambda state, target: None)


OF_SMMALA = {
    "correlated normal": no_hastings_term,
    "banana": no_hastings_term,
    "two unequal modes": no_determinant_of_the_metric,
}


def faults(name, method, temperatures):
    if temperatures:
        yield lenient_swaps
    elif method == "auto":
        yield proposals_narrower_than_their_density
    elif method == "metropolis":
        yield lenient_acceptance
    else:
        yield OF_SMMALA.get(name, lenient_acceptance)
    if name == "conjugate":
        yield no_jacobian
    if name == "truncated normal":
        yield half_a_jacobian


QUICK = {
    ("correlated normal", "metropolis", lenient_acceptance),
    ("correlated normal", "smmala", no_hastings_term),
    ("two unequal modes", "smmala", no_determinant_of_the_metric),
    ("banana", "metropolis", lenient_swaps),
    ("conjugate", "auto", no_jacobian),
    ("truncated normal", "auto", half_a_jacobian),
    ("correlated normal", "auto", proposals_narrower_than_their_density),
}


@pytest.mark.parametrize(
    ("name", "method", "temperatures", "fault"),
    [
        pytest.param(
            name,
            *set_up,
            fault,
            marks=() if (name, set_up[0], fault) in QUICK else pytest.mark.slow,
        )
        for name in TARGETS
        for set_up in SET_UPS
        for fault in faults(name, *set_up)
    ],
)
def test_the_check_rejects_a_faulty_sampler(monkeypatch, name, method, temperatures, fault):
    fault(monkeypatch)
    known = TARGETS[name]
    options = {"method": method, "temperatures": temperatures, "ess": 1000, "seed": 1}
    found = errors(uqsa.sample(known.log_likelihood, known.prior, max_time=60, **options), known)
    assert found and "not converged" not in found


def least_p_value(method):
    """Exact draws of the conjugate target's tempered levels, which are gamma, after some sweeps."""
    known, betas, count = TARGETS["conjugate"], np.array([1, 0.5, 0.2, 0]), 10_000
    target, rng = Target(Likelihood(known.log_likelihood, known.prior)), np.random.default_rng(1)
    exact = stats.gamma(2 + 12 * betas[:, None], scale=1 / (1 + 3 * betas[:, None]))
    u = target.coordinates.from_theta(exact.rvs((4, count), rng)[..., None])
    kernel = METHODS[method].init(u, np.full((4, 1, 1), 0.1))
    kernel = smmala.Smmala(np.zeros(4)) if method == "smmala" else kernel  # long steps show faults
    chains, ladder = (
        Chains.at(u, target, derivatives=kernel.needs_derivatives),
        Ladder.of(betas, count),
    )
    for _ in range(8):
        assert kernel.step(chains, context_of(target, betas), rng).mean() > 0.3
        ladder.swap(chains, rng)
    quantiles = exact.cdf(target.to_theta(chains.u)[..., 0])
    return min(stats.kstest(level, "uniform").pvalue for level in quantiles)


@pytest.mark.parametrize("method", METHODS)
def test_exact_draws_stay_exact_at_every_temperature_level(method):
    assert least_p_value(method) > 0.002


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        *(
            (method, fault)
            for method in ("metropolis", "smmala")
            for fault in (wrong_tempering_exponent, a_tempered_prior, lenient_swaps, no_jacobian)
        ),
        ("smmala", no_hastings_term),
        ("smmala", no_determinant_of_the_metric),
    ],
)
def test_exact_draws_drift_under_a_fault(monkeypatch, method, fault):
    fault(monkeypatch)
    assert least_p_value(method) < 1e-6
