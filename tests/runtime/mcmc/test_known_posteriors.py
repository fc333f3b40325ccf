from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from known_targets import (
    SET_UPS,
    TARGETS,
    context_of,
    decay_experiment,
    decay_model,
    errors,
    normal,
    two_modes,
)
from uqsa import Prior
from uqsa.densities.mixture import Mixture
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels import AUTOMATIC, METHODS
from uqsa.mcmc.kernels.independence import Independence
from uqsa.mcmc.ladder import Ladder
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target

QUICK = {"banana", "two unequal modes"}


def cases(quick):
    return [
        pytest.param(name, *set_up, marks=() if quick(name, *set_up) else pytest.mark.slow)
        for name in TARGETS
        for set_up in SET_UPS
    ]


@pytest.mark.parametrize(
    ("name", "method", "temperatures"),
    cases(
        lambda name, method, hot: (
            method == "auto" or (name in QUICK and bool(hot) != (name == "banana"))
        )
    ),
)
def test_recovers(name, method, temperatures):
    known = TARGETS[name]
    options = {"method": method, "temperatures": temperatures, "ess": 1000, "seed": 1}
    assert not errors(uqsa.sample(known.log_likelihood, known.prior, **options), known)


@pytest.mark.parametrize(
    ("name", "method", "temperatures"), cases(lambda name, method, hot: method == "auto")
)
def test_the_check_rejects_a_planted_error(name, method, temperatures):
    known = TARGETS[name]
    options = {"method": method, "temperatures": temperatures, "ess": 1000, "seed": 1}
    assert set(errors(uqsa.sample(known.planted, known.prior, **options), known)) - {
        "not converged"
    }


@pytest.mark.parametrize("method", METHODS)
def test_only_the_likelihood_is_tempered(method):
    target = Target(Likelihood(lambda x: normal(x[:, 0], 2, 1), Prior({"a": stats.norm()})))
    betas, rng, u = np.array([1, 0.5, 0.1, 0]), np.random.default_rng(1), np.zeros((4, 4000, 1))
    kernel = METHODS[method].init(u, np.ones((4, 1, 1)))
    chains, ladder = (
        Chains.at(u, target, derivatives=kernel.needs_derivatives),
        Ladder.of(betas, 4000),
    )
    for _ in range(30):
        kernel.step(chains, context_of(target, betas), rng)
        ladder.swap(chains, rng)
    assert_allclose(chains.u.mean(axis=(1, 2)), 2 * betas / (1 + betas), atol=0.05)
    assert_allclose(chains.u.var(axis=(1, 2)), 1 / (1 + betas), rtol=0.08)
    assert ladder.round_trips > 4000


FAR_PRIOR = Prior({name: stats.uniform(-20, 40) for name in "abc"})


def far_modes(x):
    return two_modes(x, gap=8)


@pytest.mark.parametrize("options", [{}, {"method": "metropolis", "temperatures": 8}])
def test_far_modes_get_their_weights(options):
    posterior = uqsa.sample(far_modes, FAR_PRIOR, seed=2, **options)
    assert posterior.converged
    assert (posterior.draws[..., 0] > 0).mean() == pytest.approx(0.75, abs=0.05)
    assert posterior.log_evidence == pytest.approx(-3 * np.log(40), abs=0.1)
    if options:
        assert posterior.statistics["round_trips"] > 50
        assert np.ptp(posterior.statistics["swap_rates"]) < 0.25


def test_stuck_chains_are_not_called_converged(monkeypatch):
    monkeypatch.setattr("time.monotonic", count(step=4e-4).__next__)  # the same on any machine
    posterior = uqsa.sample(far_modes, FAR_PRIOR, method="metropolis", seed=2, max_time=2)
    assert not posterior.converged
    assert posterior.log_evidence is None
    assert "R-hat" in posterior.summary()["warning"].iloc[0]


def test_a_thin_bent_ridge_is_followed_to_its_end():
    """The prior and a likelihood of a - softplus(b) leave b all but its prior."""
    prior = Prior({"a": stats.uniform(-10, 40), "b": stats.norm(-2, 3)})
    posterior = uqsa.sample(
        lambda x: normal(x[:, 0], np.logaddexp(0, x[:, 1]), 0.005), prior, seed=1
    )
    assert posterior.converged
    assert (posterior.draws[..., 1] > 2).mean() == pytest.approx(stats.norm.sf(4 / 3), abs=0.025)


def test_many_bends_at_once():
    """Each of four parameters follows the softplus of another, which keeps its prior."""
    free = {f"a{i}": stats.norm(0, 2) for i in range(4)}
    prior = Prior(free | {f"b{i}": stats.norm(0, 1000) for i in range(4)})

    def likelihood(x):
        return normal(x[:, 4:], np.logaddexp(0, x[:, :4]), 0.1).sum(axis=1)

    posterior = uqsa.sample(likelihood, prior, seed=1)
    x = posterior.thinned(100_000)
    assert posterior.converged
    assert_allclose(x[:, :4].mean(axis=0), 0, atol=0.15)
    assert_allclose(x[:, :4].std(axis=0), 2, rtol=0.06)
    assert_allclose((x[:, 4:] - np.logaddexp(0, x[:, :4])).std(axis=0), 0.1, rtol=0.06)
    assert posterior.log_evidence == pytest.approx(4 * normal(0, 0, 1000), abs=0.06)


@pytest.mark.parametrize("kind", AUTOMATIC)
def test_a_wrong_proposal_density_leaves_exact_draws_exact(kind):
    rng = np.random.default_rng(1)
    target = Target(Likelihood(lambda x: np.zeros(len(x)), Prior({n: stats.norm() for n in "abc"})))
    halves = Mixture(np.array([0.3, 0.7]), np.eye(3)[:2], np.array([np.eye(3), 0.6 * np.eye(3)]))
    context = context_of(target, density=ProposalDensity(halves, floor=-5))
    chains, moved = Chains.at(rng.normal(size=(1, 20_000, 3)), target), []
    kernel = kind(steps=2) if kind is Independence else kind.init(chains.u, np.eye(3)[None])
    for _ in range(15):
        moved.append(kernel.step(chains, context, rng).mean())
    assert min(moved) > 0.05
    for column in chains.u[0].T:
        assert stats.kstest(column, "norm").pvalue > 0.005


def test_without_data_chains_agree_with_direct_draws():
    prior = Prior({"a": stats.norm(), "b": stats.loguniform(0.01, 100)}, bounds={"a": (0, 10)})
    x = uqsa.sample(lambda x: np.zeros(len(x)), prior, seed=1).thinned(10_000)
    assert x[:, 0].mean() == pytest.approx(0.798, abs=0.04)
    assert np.log10(np.median(x[:, 1])) == pytest.approx(0, abs=0.12)


def test_failures_are_counted_and_shown():
    posterior = uqsa.sample(
        lambda x: np.where(x[:, 0] > 0, 0, np.nan), Prior({"a": stats.norm()}), seed=1
    )
    assert posterior.draws.min() > 0
    assert posterior.log_evidence == pytest.approx(np.log(0.5), abs=0.05)
    assert "failed and counted as impossible" in " ".join(posterior.remarks)


@pytest.mark.suite
def test_simulation_based_calibration(tmp_path):
    """The truth's rank among the draws is uniform, and is not if the errors are understated."""
    model, rng = decay_model(tmp_path), np.random.default_rng(1)
    ranks = {0.2: [], 0.07: []}
    for seed, truth in enumerate(model.prior.sample(80, seed=1)):
        measured = decay_experiment("e", theta=truth, error=0.2, rng=rng)
        for error, found in ranks.items():
            rows = [row._replace(error=error) for row in measured.measurements]
            stated = model.with_experiments([measured.changed(measurements=rows)])
            found.append((uqsa.sample(stated, seed=seed).thinned(400) < truth).mean(axis=0))
    for column in np.transpose(ranks[0.2]):
        assert stats.kstest(column, "uniform").pvalue > 0.01
        assert stats.kstest(np.abs(2 * column - 1), "uniform").pvalue > 0.01
    assert stats.kstest(np.abs(2 * np.ravel(ranks[0.07]) - 1), "uniform").pvalue < 1e-4


def assert_is_akar4_wide(posterior):
    x, sd = posterior.thinned(100_000), np.array([0.384, 1.908, 1.628])
    assert posterior.converged
    assert_allclose((x.mean(axis=0) - [-1.601, -1.207, 1.526]) / sd, 0, atol=0.15)
    assert_allclose(x.std(axis=0), sd, rtol=0.15)
    assert posterior.log_evidence == pytest.approx(-2495.869, abs=0.3)


def test_akar4_wide(data):
    assert_is_akar4_wide(uqsa.sample(uqsa.compile(data / "tables" / "AKAR4-wide"), seed=1))


@pytest.mark.slow
def test_akar4_wide_in_sequence(data):
    model = uqsa.compile(data / "tables" / "AKAR4-wide")
    assert_is_akar4_wide(uqsa.sample_sequentially(model, seed=1))
