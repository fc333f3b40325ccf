"""The search: its moves, its stopping rule, its verdict and its checkpoint."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqsa
from known_targets import normal
from oscillator import coarse
from uqsa import Prior, UqsaError
from uqsa.optimise.descent import Descents, descend
from uqsa.optimise.economy import Economy, few_steps
from uqsa.optimise.ends import Ends
from uqsa.optimise.population import Population
from uqsa.optimise.search import Search
from uqsa.optimise.settings import CHEAP, SOLVER_STEPS, SearchSettings
from uqsa.optimise.stopping import Standings
from uqsa.target.job import driving
from uqsa.target.likelihood import Likelihood, likelihood_of
from uqsa.target.target import Objective, Target
from uqsa.target.tolerance import ChosenSolverOptions


def box(size):
    return Prior({f"x{i}": stats.uniform(-5, 10) for i in range(size)})


def rastrigin(size):
    """Rotated and moved. Its best value is 0, and 2 * size optima lie about 3 lower."""
    rotation, centre = stats.ortho_group.rvs(size, random_state=4), np.linspace(-2.2, 1.7, size)

    def log_likelihood(x):
        z = np.einsum("ni,ij->nj", x - centre, rotation)
        return -(3 * z**2 + 10 * (1 - np.cos(2 * np.pi * z))).sum(axis=1)

    return log_likelihood


def bowl(x):
    return normal(x, 1, 0.3).sum(axis=1)


def test_penalty_continuation_follows_a_bent_valley_over_its_saddle():
    def likelihood(x):
        a, b = x.T
        return -200 * (b - np.sin(a)) ** 2 - 20 * np.cos(a / 2 + np.pi / 2) ** 2 + 2 * a

    prior = Prior({"a": stats.norm(0, 3), "b": stats.norm(0, 3)})
    target, row = Target(Likelihood(likelihood, prior)), np.arange(1)
    near = descend(target, np.zeros((1, 2)), tolerance=1e-6)
    pulled = Descents.at(near.u)
    pulled.pull(near.u + np.array([6, 0]), np.array([[1e3, 0]]), 14)
    pulled.evaluate(target, row)
    while pulled.pulls.any():
        pulled.advance(target, row)
    (a, b), *_ = pulled.u
    assert abs(near.u[0, 0]) < 0.3 and a > 5.5 and b == pytest.approx(np.sin(a), abs=0.1)
    assert_allclose(pulled.neg_log_p, -target.log_density(pulled.u))
    assert descend(target, pulled.u, tolerance=1e-6).neg_log_p < near.neg_log_p - 10


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_rugged_function_is_solved_or_not_called_converged(seed):
    best = uqsa.fit(rastrigin(5), box(5), effort=0.3, seed=seed)
    assert best.log_likelihood > -0.01 or not best.converged


def test_offspring_find_what_draws_from_the_prior_miss():
    best = uqsa.fit(rastrigin(4), box(4), seed=1)
    assert best.converged and best.log_likelihood == pytest.approx(0, abs=1e-3)
    gaps = best.log_posterior - best.reached
    assert gaps[:64].min() > 2
    assert len(set(best.population[gaps < 1])) == best.agreeing >= 3


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_frequency_near_its_bound_is_found_beside_a_wide_basin(seed):
    t = np.linspace(0, 10, 41)

    def likelihood(x):
        return normal(np.sin(10**x * t), np.sin(7 * t), 0.1).sum(axis=1)

    best = uqsa.fit(likelihood, Prior({"log_k": stats.uniform(-3, 4)}), seed=seed)
    assert 10**best.theta == pytest.approx([7], abs=1e-3)


def test_founders_lie_where_starts_are_asked_for_and_offspring_go_beyond():
    target, rng = Objective(Likelihood(bowl, box(12)), use_prior=True), np.random.default_rng(1)
    draws = rng.uniform(3, 4, (512, 12))
    population = Population(target, rng, draws, draws[:1], np.zeros(1))
    founders = np.array([population.founder().u for _ in range(100)])
    assert 3 <= founders.min() < founders.max() <= 4
    assert min(population.offspring().u.min() for _ in range(100)) < -4


def test_a_time_limit_must_be_a_number():
    with pytest.raises(UqsaError, match="max_time must be a positive number of seconds, not '5'"):
        uqsa.fit(bowl, box(2), max_time="5")


def test_the_offspring_of_a_given_optimum_do_not_confirm_it(monkeypatch):
    def needle(x):
        return np.logaddexp(bowl(x), 30 + normal(x, -3, 0.002).sum(axis=1))

    monkeypatch.setattr(Objective, "first_points", lambda self: np.full((1, 3), -3.0))
    best = uqsa.fit(needle, box(3), effort=0.15, seed=1)
    assert_allclose(best.theta, -3, atol=1e-3)
    assert best.agreeing == 1 and "Only 1 of" in best.problems[0]


def test_more_is_spent_where_populations_disagree_and_with_more_effort():
    plain, keen = (uqsa.fit(bowl, box(3), effort=effort, seed=1) for effort in (1, 4))
    rugged = uqsa.fit(rastrigin(3), box(3), seed=1)
    assert plain.converged and len(plain.reached) == 64
    assert keen.converged and len(keen.reached) == 128
    assert len(rugged.reached) > 4 * 64


@pytest.mark.parametrize("starts", [1, 2, 3, 7, 150])
def test_starts_fixes_their_number(starts):
    best = uqsa.fit(bowl, box(2), starts=starts, seed=1)
    assert len(best.reached) == starts and best.converged == (starts >= 3)
    assert_allclose(best.theta, 1, atol=1e-3)


@pytest.mark.parametrize("effort", [0, -1, np.nan, 1e9, "high", True])
def test_an_impossible_effort_is_refused(effort):
    with pytest.raises(UqsaError, match="effort must be"):
        uqsa.fit(bowl, box(2), effort=effort)


def test_a_population_does_not_depend_on_those_beside_it():
    few, many = (uqsa.fit(rastrigin(3), box(3), starts=400, effort=e, seed=2) for e in (0.25, 1))
    assert few.search["abreast"] < many.search["abreast"]
    assert_array_equal(*(x.reached[x.population == 1][:8] for x in (few, many)))


def test_the_groups_that_ranks_would_own_give_the_same_bits(monkeypatch):
    def rippled(x):
        return np.cos(3 * x).sum(axis=1)

    prior = Prior({tuple("abcdef"): stats.multivariate_normal(np.zeros(6), np.eye(6) + 0.3)})
    whole = uqsa.fit(rippled, prior, starts=100, seed=1)
    monkeypatch.setattr("uqsa.optimise.search.mpi", SimpleNamespace(size=lambda: 8))
    assert_array_equal(uqsa.fit(rippled, prior, starts=100, seed=1).reached, whole.reached)


def test_a_fit_goes_on_from_its_checkpoint_to_the_same_result(monkeypatch, tmp_path):
    function, out = rastrigin(3), tmp_path / "fit.nc"
    whole = uqsa.fit(function, box(3), seed=3)
    advance, rounds = Search.advanced, itertools.count()

    def interrupted(search, *rest):
        if next(rounds) == 4:
            raise KeyboardInterrupt
        return advance(search, *rest)

    monkeypatch.setattr("uqsa.target.checkpoint._SECONDS_APART", -1)
    monkeypatch.setattr(Search, "advanced", interrupted)
    with pytest.raises(KeyboardInterrupt):
        uqsa.fit(function, box(3), seed=3, out=out)
    with pytest.raises(UqsaError, match=r"other settings \(effort=1.0\)"):
        uqsa.fit(function, box(3), effort=2, out=out)
    resumed = uqsa.fit(function, box(3), out=out)
    assert_array_equal(resumed.reached, whole.reached)
    assert (resumed.seed, resumed.evaluations) == (3, pytest.approx(whole.evaluations, abs=16))
    assert_array_equal(uqsa.open_result(out).theta, whole.theta)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.parametrize("driver", [uqsa.fit, uqsa.sample])
def test_a_search_in_which_all_starts_fail_leaves_no_checkpoint(driver, monkeypatch, tmp_path):
    monkeypatch.setattr("uqsa.target.checkpoint._SECONDS_APART", -1)
    with pytest.raises(UqsaError, match="starts failed"):
        driver(lambda x: np.full(len(x), np.nan), box(2), effort=0.1, out=tmp_path / "out.nc")
    assert not list(tmp_path.iterdir())


def test_a_fit_goes_on_from_any_time_limit_to_the_same_result(monkeypatch, tmp_path):
    calls, rugged = [], rastrigin(2)

    def fitted(**options):
        return uqsa.fit(lambda x: calls.append(0) or rugged(x), box(2), seed=1, **options)

    monkeypatch.setattr("time.monotonic", lambda: float(len(calls)))
    whole = fitted(max_time=None)
    for limit in np.linspace(2, 1.04 * len(calls), 7):
        out = tmp_path / f"{limit:.0f}.nc"
        assert "time limit" in fitted(max_time=limit, out=out).problems[0]
        resumed = fitted(max_time=None, out=out)
        assert_array_equal(resumed.reached, whole.reached)
        assert_array_equal(resumed.theta, whole.theta)
        assert resumed.converged and resumed.agreeing == whole.agreeing


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("heavy", [stats.t(0.3), stats.pareto(0.01)])
def test_heavy_tails_give_no_start_a_value_that_it_has_not(heavy):
    prior = Prior({"a": heavy, "b": heavy, "c": stats.uniform(-5, 10)})
    target = Objective(Likelihood(rastrigin(3), prior), use_prior=True)
    settings = SearchSettings.of(target.likelihood, 0.2, 80)
    search = Search.empty(target, settings, target.first_points())
    with driving():
        while not search.complete:
            search = search.advanced(target, 1)
        assert_allclose(search.ends.neg_log_p, -target.log_density(search.ends.u), 1e-9, 1e-3)


def test_many_populations_seldom_begin_at_the_same_point():
    batches = []

    def first_only(x):
        batches.append(x)
        raise StopIteration

    with pytest.raises(StopIteration):
        uqsa.fit(first_only, box(2), effort=1000, seed=1)
    assert len(np.unique(batches[0], axis=0)) > 0.98 * len(batches[0]) > 1900


def test_the_limit_on_steps_leaves_room_for_a_long_oscillation():
    model = coarse().with_prior(Prior({"w": stats.uniform(5000, 1)}))
    target = Target(likelihood_of(model, None, None, ChosenSolverOptions()))
    u = target.draw(4, np.random.default_rng(1))
    assert target.likelihood.needing_steps(target.to_theta(u), SOLVER_STEPS) == 4
    with Economy.first(target, u[:0]).applied(target):
        assert np.isfinite(target.log_density(u)).all()
    assert not target.likelihood.failures


def standings(*ends, patience=3):
    """`ends` has each population's -log p."""
    population = np.repeat(np.arange(len(ends)), list(map(len, ends)))
    settings = SearchSettings(1.0, None, 4000, 8000, patience, 4, 4, 8)
    return Standings(settings, np.concatenate(ends, dtype=float), population, len(ends))


def test_a_population_rests_after_its_patience_and_the_leaders_after_their_joint_patience():
    active, nothing = np.arange(4), np.full(4, np.inf)
    stalled, improving = [9, 8.5, 20, 9], [20, 20, 9, 9]
    assert list(standings([0] * 7, [0.5] * 6, stalled, improving).resting(active, nothing)) == [2]
    spent = standings([0] * 7, [0.5] * 7, stalled, improving)
    assert list(spent.resting(active, nothing)) == [0, 1, 2]
    assert list(spent.resting(active, np.array([-2, 0, 7, 0]))) == [1]
    newcomer = standings([0] * 13, [5, 0, 0])
    assert list(newcomer.resting(active[:2], nothing[:2])) == [0]


def test_optima_of_the_best_height_in_other_places_call_for_more_populations():
    ended, none = standings(*[[0]] * 6, [3], [3]), np.arange(0)
    assert (ended.wanted(none, twins=0), ended.wanted(none, twins=2)) == (4, 12)
    target = Objective(Likelihood(lambda x: -((x[:, 0] ** 2 - 4) ** 2), box(2)), use_prior=False)
    u = np.array([[2.0, 0], [-2, 1], [2, 3], [0, 0]])
    ends = Ends(u, -target.log_density(u), np.ones(4, bool))
    assert [list(rows) for rows in ends.peaks(target)] == [[0, 2], [1]]


def test_a_landscape_is_plain_if_all_draws_without_help_reach_the_best_value():
    assert standings([5] + [0] * 8, [0] * 8, [0] * 8).plain(helped=True)
    assert not standings([5] + [0] * 8, [0] * 8, [0] * 8).plain(helped=False)
    assert not standings([0] * 9, [5] * 8, [5] * 8).plain(helped=True)


def test_a_seldom_found_optimum_has_more_offspring_than_a_better_one_with_a_wide_basin():
    target, rng = Objective(Likelihood(bowl, box(8)), use_prior=True), np.random.default_rng(1)
    u = np.repeat([[-3.0] * 8, [3.0] * 8], [40, 1], axis=0)
    population = Population(target, rng, target.draw(64, rng), u, np.repeat([0.0, 5.0], [40, 1]))
    starts = [population.offspring() for _ in range(400)]
    led = np.array([start.u[0] for start in starts if np.any(start.stiffness)])
    assert (led == 3).mean() == pytest.approx(10 / 11, abs=0.06)


@pytest.mark.parametrize(("stall", "crossed"), [(10, 1 / 2), (64, 1 / 8)])
def test_a_cross_has_two_different_parents_and_grows_rare_in_a_stall(stall, crossed):
    target, rng = Objective(Likelihood(bowl, box(30)), use_prior=True), np.random.default_rng(1)
    u = np.repeat([[-3.0] * 30, [3.0] * 30], [stall, 1], axis=0)
    values = np.repeat([0.0, 5.0], [stall, 1])
    population = Population(target, rng, target.draw(512, rng), u, values)
    starts = np.array([population.offspring().u for _ in range(2000)])
    mixed = (np.abs(np.abs(starts) - 3) < 0.6).all(axis=1) & (np.abs(starts.mean(axis=1)) < 2)
    assert mixed.mean() == pytest.approx(crossed / 2, abs=0.03)  # the others are blends


def search_with(*ends):
    """Of a dear function, with each population's -log p."""
    target = Objective(Likelihood(bowl, box(2)), use_prior=True)
    search = Search.empty(target, SearchSettings(1.0, None, 10, 20, 3, 3, 1, 8), np.empty((0, 2)))
    values, made = np.concatenate(ends, dtype=float), np.array(list(map(len, ends)))
    found = Ends(np.zeros((len(values), 2)), values, np.ones(len(values), bool))
    population = np.repeat(np.arange(3), made)
    return replace(search, ends=found, population=population, made=made, founded=True)


def test_a_leader_that_has_stalled_lets_the_next_best_run():
    assert list(search_with([0, 0, 0], [9], [5])._turn) == [0]
    assert list(search_with([0, 0, 0, 0], [9], [5])._turn) == [2]


def test_the_budget_is_larger_while_there_is_no_quorum():
    assert search_with([0] * 4, [0] * 4, [0] * 4)._left == 0
    assert search_with([0] * 4, [0] * 4, [5] * 4)._left == 8


def test_the_best_population_of_a_dear_model_runs_while_the_others_wait(monkeypatch):
    monkeypatch.setattr(Likelihood, "effort", CHEAP)
    target = Objective(Likelihood(rastrigin(4), box(4)), use_prior=True)
    search = Search.empty(target, SearchSettings.of(target.likelihood), target.first_points())
    with driving():
        while not search.founded:
            search = search.advanced(target, 1)
        ran = np.flatnonzero(search.advanced(target, 1).made[:4] > search.made)
    assert list(ran) == [search.standings.bests.argmin()]
    best = uqsa.fit(rastrigin(3), box(3), seed=1)
    assert best.converged and best.log_likelihood == pytest.approx(0, abs=1e-3)
    assert len(uqsa.fit(rastrigin(3), box(3), starts=150, seed=1).reached) == 150


def test_at_full_accuracy_only_a_far_longer_trajectory_than_the_best_is_given_up():
    model = coarse().with_prior(Prior({"w": stats.uniform(1, 5000)}))
    target = Objective(likelihood_of(model, None, None, ChosenSolverOptions()), use_prior=True)
    u = target.coordinates.from_theta(np.array([[2.0], [5000.0]]))
    with few_steps(target, u[:1]):
        assert list(np.isfinite(target.log_density(u))) == [True, False]
    with few_steps(target, u[1:]):
        assert np.isfinite(target.log_density(u)).all()
