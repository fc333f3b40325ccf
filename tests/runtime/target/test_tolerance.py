"""Inference does not fit the solver's error: against an oscillator's closed form."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import uqsa
from oscillator import DATA, NOISE, TIMES, coarse, exact_log_likelihood, observed, precise
from small_models import build
from uqsa.engine.batch import RTOL
from uqsa.mcmc.accuracy import Tolerance
from uqsa.target.tolerance import SolverError

GRID, STEP = np.linspace(1 - 1e-7, 1 + 1e-7, 20_001, retstep=True)
EXACT = exact_log_likelihood(GRID)
BEST, WIDTH = GRID[EXACT.argmax()], NOISE / np.linalg.norm(TIMES * np.sin(TIMES))


@pytest.fixture(scope="module")
def posterior():
    return uqsa.sample(precise(), seed=1)


def assert_right_values(posterior, more=lambda w: 0):
    w = posterior.draws[..., 0]
    assert posterior.converged
    exact = exact_log_likelihood(w) + more(w)
    assert_allclose(posterior.sample_stats["log_likelihood"], exact, atol=0.01, rtol=0)
    log_density = EXACT + more(GRID) + stats.norm.logpdf(GRID, 1, 1e-3)
    assert abs(w.mean() - special.softmax(log_density) @ GRID) < 0.15 * WIDTH
    evidence = special.logsumexp(log_density) + np.log(STEP)
    assert posterior.log_evidence == pytest.approx(evidence, abs=0.05)


def test_the_default_tolerance_is_far_off_here():
    assert abs(precise().log_likelihood([BEST]) - EXACT.max()) > 1


def test_a_fit_has_the_right_optimum_and_value():
    best = uqsa.fit(precise(), seed=1)
    assert best.converged and best.rtol < RTOL and f"rtol={best.rtol:g}" in str(best)
    assert best.theta[0] == pytest.approx(BEST, abs=0.1 * WIDTH, rel=0)
    assert best.log_likelihood == pytest.approx(EXACT.max(), abs=0.01)
    assert best.log_likelihood == precise().log_likelihood(best.theta, rtol=best.rtol)


def test_the_default_is_kept_where_it_will_do():
    best = uqsa.fit(coarse(), seed=1)
    assert best.converged and best.rtol == RTOL and "rtol" not in str(best)


def test_a_profile_has_the_right_curve_and_interval():
    found = uqsa.profile(precise(), [1.0])
    assert found.converged and found.rtol < RTOL
    exact = exact_log_likelihood(found.curves["value"].to_numpy())
    assert_allclose(found.curves["log_likelihood"], exact, atol=0.01, rtol=0)
    within = GRID[EXACT.max() - EXACT < stats.chi2(1).ppf(0.95) / 2]
    ends = found.intervals.loc["w", ["lower", "upper"]].to_numpy(float)
    assert_allclose(ends, within[[0, -1]], atol=0.02 * WIDTH, rtol=0)


def test_draws_evidence_and_predictions_are_right(posterior, tmp_path):
    assert_right_values(posterior)
    posterior.save(tmp_path / "p.nc")
    bands = uqsa.open_result(tmp_path / "p.nc", precise()).predict(draws=20)
    assert_allclose(bands.values, np.cos(bands.theta * TIMES), atol=0.02 * NOISE, rtol=0)


def test_the_final_draws_are_checked_too(monkeypatch):
    """As if the warm-up had only seen places where a loose tolerance will do."""
    choose = Tolerance.choose

    def too_loose(tolerance, *given, **options):
        choose(tolerance, *given, **options)
        tolerance.rtol, tolerance.error = min(10 * tolerance.rtol, tolerance.loosest), 0.0

    monkeypatch.setattr(Tolerance, "choose", too_loose)
    assert_right_values(uqsa.sample(precise(), seed=1))


@pytest.mark.parametrize("off", [0.0, 0.1])
def test_added_data_are_right_even_if_the_earlier_values_were_not(posterior, off):
    model = precise(second=(TIMES, DATA, 3 * NOISE))
    stats_off = {name: x + off for name, x in posterior.sample_stats.items()}
    earlier = replace(posterior, sample_stats=stats_off)
    joint = uqsa.sample_sequentially(model, previous=earlier, seed=2)
    assert_right_values(joint, lambda w: exact_log_likelihood(w, 3 * NOISE))
    assert (joint.statistics["correction"] == "reweighted") == (not off)
    assert joint.rtol < RTOL


@pytest.mark.parametrize("driver", [uqsa.fit, uqsa.profile, uqsa.sample])
def test_a_loose_tolerance_of_the_users_is_kept_but_not_trusted(driver):
    model = observed(stats.norm(1, 1e-3), first=(TIMES, DATA, 100 * NOISE))
    result = driver(model, rtol=1e-5, seed=1)
    assert not result.converged
    assert "At rtol=1e-05 the solver's error" in str(result) and "Lower rtol" in str(result)


def test_chaos_is_never_settled():
    rates = {"x": "s*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8*z/3"}
    model = build({"x": 1, "y": 1, "z": 1}, {"s": 10}, rates=rates, outputs={"out": "x"})
    late = uqsa.Experiment("late", [60, 61, 62], {"out": [1, -2, 3]}, {"out": 1}, t0=0)
    model = model.with_experiments([late]).with_prior(uqsa.Prior({"s": stats.uniform(9, 2)}))
    best = uqsa.fit(model, starts=2, seed=1)
    assert best.solver_error > 0.01 and "No tighter tolerance" in " ".join(best.problems)


@pytest.mark.parametrize(
    ("slope", "fails_below", "rtol", "right"),
    [(1e3, 0, 1e-6, True), (1e6, 0, 1e-9, True), (1e2, 1e-6, 1e-6, True), (1e6, 1e-7, 1e-7, False)],
)
def test_the_ladder_stops_where_the_solver_fails(slope, fails_below, rtol, right):
    def solve(rtol, on_atol):
        return np.array([slope * rtol if rtol >= fails_below else -np.inf])

    found = SolverError(solve, RTOL, fixed=False).tightened(0.005)
    assert found.error >= 0.85 * slope * found.rtol and (found.error < 0.005) == right
    assert found.rtol == rtol or (not right and found.rtol == RTOL)
