"""Independent replicas: what they notice, when mixtures give up, and what a slow run says."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy import stats

import uqsa
from known_targets import TARGETS, context_of, normal, two_modes
from uqsa import Prior
from uqsa.densities.mixture import Mixture
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc import controller
from uqsa.mcmc.chains import Chains, Trace
from uqsa.mcmc.cycle import Tally, earned_cycle
from uqsa.mcmc.judgement import judge
from uqsa.mcmc.kernels.independence import Independence
from uqsa.mcmc.kernels.tpcn import Tpcn
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.pace import spoken
from uqsa.mcmc.settings import SETTINGS
from uqsa.optimise.modes import Modes
from uqsa.optimise.search import Search
from uqsa.posterior.diagnostics import pareto_k
from uqsa.posterior.evidence import combined
from uqsa.sequential.warm_start import WarmStart
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target


def normal_target(log_likelihood, size=1, width=3):
    prior = Prior({name: stats.norm(0, width) for name in "abcde"[:size]})
    return Target(Likelihood(log_likelihood, prior))


def laplace_about(target, u):
    u = np.array(u, float)
    prior, data = target.derivatives(u)
    curvature = prior.curvature + data.curvature
    modes = Modes(u, -target.log_density(u), np.ones(len(u), int), curvature, None)
    return LaplaceMixture.about(modes, target, np.random.default_rng(1))


def judged(shares):
    """Exact draws within two far modes, of which the second has 3% of the mass.

    Each replica gives it one of these `shares`, in its draws and in its density.
    """

    def posterior(x):
        return np.logaddexp(np.log(0.97) + normal(x, 0, 0.1), np.log(0.03) + normal(x, 5, 0.1))

    target = normal_target(lambda x: posterior(x[:, 0]) - normal(x[:, 0], 0, 3))
    rng, traces, densities = np.random.default_rng(1), [], []
    for share in shares:
        u = rng.normal(5 * (rng.random((1000, 8, 1)) < share), 0.1)
        rows = np.concatenate([u, Chains.at(u, target).log_factors], axis=-1)
        traces.append(Trace(rows, count=1000, seen=1000))
        weights = np.array([1 - share, share + 1e-12])
        mixture = Mixture(weights, np.array([[0.0], [5.0]]), np.full((2, 1, 1), 0.1))
        densities.append(ProposalDensity(mixture))
    return judge(traces, densities, laplace_about(target, [[0], [5]]), 400, target, rng)


def test_replicas_that_have_seen_everything_agree():
    found = judged([0.03, 0.03])
    value, error = found.evidence
    assert found.passed and abs(value) < 3 * error < 0.03


def test_a_region_that_one_replica_missed_is_noticed_where_r_hat_is_content():
    found = judged([0.03, 0.0])
    assert found.shortfall <= 1 and not found.passed
    assert "log evidences" in found.problems[0] and "one mode" in found.problems[1]


def test_the_error_of_the_evidence_includes_the_replicas_difference():
    assert combined([[1, 0.1], [1, 0.1]]) == pytest.approx((1, 0.1 / 2**0.5))
    assert combined([[1, 1e-9], [2, 1e-9]]) == pytest.approx((1.5, 0.5))


def test_replicas_share_the_modes_but_no_other_component():
    whole = laplace_about(normal_target(lambda x: two_modes(x, gap=3), 2), [[3, 3], [-3, -3]])
    first, second = ({*map(tuple, part.mixture.means)} for part in whole.dealt(2))
    assert first & second == {(3, 3), (-3, -3)}
    assert first | second == {*map(tuple, whole.mixture.means)}


@pytest.mark.parametrize(("depth", "crowded"), [(0.3, False), (5, True)])
def test_ripples_on_a_bent_plateau_are_not_a_crowd_of_modes(depth, crowded):
    def ripples(x):
        return depth * np.cos(2 * np.pi * x[:, 0]) + normal(x[:, 1], x[:, 0] ** 2, 0.05)

    optima = [[a, a**2] for a in range(-3, 4)]
    assert laplace_about(normal_target(ripples, 2, width=30), optima).crowded == crowded


@pytest.mark.parametrize("k", [0.4, 0.9])
def test_pareto_k_is_that_of_the_tail_even_with_copies(k):
    log_weights = k * np.random.default_rng(1).standard_exponential(20_000)
    assert pareto_k(log_weights) == pytest.approx(k, abs=0.15)
    assert pareto_k(np.repeat(log_weights, 3)) == pytest.approx(k, abs=0.2)
    u = np.random.default_rng(2).normal(size=(20_000, 1))
    assert (WarmStart.of(u, log_weights).effective > 0) == (k < 0.7)


def test_pareto_k_of_degenerate_weights():
    assert pareto_k(np.zeros(1000)) == 0
    assert pareto_k(np.full(1000, -np.inf)) == np.inf
    assert pareto_k(np.append(0, np.full(999, -np.inf))) == np.inf


def test_turns_go_by_gain_per_cost_and_a_slow_parameter_has_its_say():
    gains = {
        "quick": ([9e6, 0], 1),
        "dear": ([9e6, 0], 3),
        "slow": ([0, 1e-6], 1),
        "idle": ([0, 0], 1),
    }
    cycle = earned_cycle({name: Tally(np.array(x), cost=cost) for name, (x, cost) in gains.items()})
    assert [cycle.count(name) for name in gains] == [7, 3, 9, 1]


def test_no_proposal_is_simulated_far_beyond_the_prior():
    rng, seen = np.random.default_rng(4), []
    target = normal_target(lambda x: seen.append(x) or np.zeros(len(x)), 2)
    chains = Chains.at(rng.normal(0, 3, (1, 200, 2)), target)
    wild = ProposalDensity(Mixture(np.ones(1), np.zeros((1, 2)), 30 * np.eye(2)[None]), floor=-20)
    for kernel in (Independence(steps=3), Tpcn(np.zeros(1))):
        kernel.step(chains, context_of(target, density=wild), rng)
    assert len(seen) == 3 and np.abs(np.vstack(seen)).max() < 20


class HandedOverError(Exception):
    pass


@pytest.fixture
def no_further(monkeypatch):
    def stop(state, target):
        raise HandedOverError(state.origins)

    monkeypatch.setattr(controller, "_to_flow", stop)


def test_a_funnel_is_handed_over_early_with_each_replicas_own_ends(no_further):
    prior = Prior({"v": stats.norm(0, 3)} | {f"x{i}": stats.norm(0, 30) for i in range(4)})
    with pytest.raises(HandedOverError) as caught:
        uqsa.sample(lambda x: normal(x[:, 1:], 0, np.exp(x[:, :1] / 2)).sum(axis=1), prior, seed=1)
    (origins,) = caught.value.args
    counts = [len(origins.ends_of(replica)[0]) for replica in (0, 1)]
    assert min(counts) > 0 and sum(counts) == np.isfinite(origins.ends.neg_log_p).sum()


def test_an_easy_posterior_stays_with_mixtures_and_records_how(no_further, tmp_path):
    known = TARGETS["banana"]
    uqsa.sample(known.log_likelihood, known.prior, chains=9, seed=1, out=tmp_path / "p.nc")
    stored = uqsa.open_result(tmp_path / "p.nc")
    assert stored.converged and stored.statistics["replicas"] == [5, 4]
    assert stored.settings["constants"]["cycle"] == SETTINGS.cycle
    assert stored.statistics["turns"]["leap"] > stored.statistics["turns"]["metropolis"]
    assert "in 2 replicas" in str(stored.methods())


@pytest.mark.parametrize("temperatures", [None, 1])
def test_without_agreement_in_the_search_only_round_trips_will_do(monkeypatch, temperatures):
    monkeypatch.setattr(Search, "improved_to", lambda search, _: replace(search, agreeing=2))
    known = TARGETS["conjugate"]
    posterior = uqsa.sample(known.log_likelihood, known.prior, temperatures=temperatures, seed=1)
    assert posterior.converged == (temperatures is None) == ("round_trips" in posterior.statistics)
    assert "Only 2 of" in " ".join(posterior.notes if posterior.converged else posterior.problems)


def test_a_run_that_is_cut_short_names_what_is_slow_and_the_time_it_needs(monkeypatch):
    monkeypatch.setattr("time.monotonic", count(step=2e-3).__next__)
    prior = Prior({"quick": stats.norm(), "stuck": stats.uniform(-20, 40)})
    posterior = uqsa.sample(
        lambda x: two_modes(x[:, 1:], gap=8), prior, method="metropolis", seed=1, max_time=3
    )
    (outlook,) = (text for text in posterior.problems if text.startswith("The slowest"))
    assert outlook.split()[5].strip(".") == "stuck" and "needs roughly" in outlook


def test_times_are_spoken_roughly():
    assert [spoken(x) for x in (0.2, 47, 600, 1e6)] == ["1 s", "47 s", "10 min", "280 h"]
