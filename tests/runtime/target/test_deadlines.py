"""`max_time` reaches into running batches. Clocks here count their readings, not seconds."""

import itertools
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import uqsa
from oscillator import coarse, endless
from uqsa.cli import main
from uqsa.core.errors import TimeLimitError
from uqsa.parallel.deadline import Deadline

# At a loose tolerance the solver would damp the oscillation, and so come to an end.
STALLING = {"max_steps": 10**15, "rtol": 1e-12, "seed": 1, "max_time": 2}


def ticking(patch, tick, leap_at=np.inf):
    """After so many readings the clock leaps past any limit, as if a trajectory had stalled."""
    readings = itertools.count()
    patch.setattr(time, "monotonic", lambda: (n := next(readings)) * tick + 1e6 * (n >= leap_at))


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3}, {"sensitivities": True}])
def test_a_batch_is_broken_off(monkeypatch, options):
    theta = np.repeat([[1.0], [1e12]], 64, axis=0)
    ticking(monkeypatch, 0.1)
    with Deadline.after(2).enforced(), pytest.raises(TimeLimitError):
        endless().simulate(theta, max_steps=10**15, **options)


def test_gsl_is_broken_off_within_a_trajectory(monkeypatch, gsl):
    model = endless()
    model.simulate(solver="gsl:rk8pd")
    ticking(monkeypatch, 0.1)
    with Deadline.after(2).enforced(), pytest.raises(TimeLimitError):
        model.simulate([1e12], solver="gsl:rk8pd", max_steps=10**15)


def test_a_fit_returns_the_point_that_it_has(monkeypatch):
    ticking(monkeypatch, 0.05)
    best = uqsa.fit(model := endless(), **STALLING)
    assert "time limit" in best.problems[0] and not best.failures
    assert best.log_likelihood == model.log_likelihood(best.theta, rtol=best.rtol) > -np.inf
    assert "NOT CONVERGED" in str(best) and best.plot()


def test_a_fit_without_any_value_claims_none(monkeypatch):
    ticking(monkeypatch, 0.05)
    best = uqsa.fit(endless(end=1e14), **STALLING)
    assert not best.converged and np.isnan(best.log_likelihood) and not best.failures


def test_a_fit_keeps_the_progress_of_a_broken_round(monkeypatch):
    model = coarse().with_prior(uqsa.Prior({"w": stats.norm(1.3, 0.1)}))
    whole = uqsa.fit(model, seed=1)
    ticking(monkeypatch, 1e-4, leap_at=14)
    best = uqsa.fit(model, seed=1)
    assert not best.converged and len(best.reached) == 64
    assert best.log_posterior == pytest.approx(whole.log_posterior, abs=0.01)


def test_a_function_that_hides_the_limit_has_not_failed(monkeypatch):
    model = endless()

    def guarded(theta):
        try:
            return model.log_likelihood(theta, max_steps=10**15)
        except uqsa.UqsaError:
            return np.full(len(theta), -np.inf)

    ticking(monkeypatch, 0.05)
    best = uqsa.fit(guarded, model.prior, seed=1, max_time=2)
    assert "time limit" in best.problems[0] and not best.failures


@pytest.mark.parametrize("driver", [uqsa.sample, uqsa.sample_sequentially, uqsa.abc])
def test_samplers_stop_and_store_their_result(monkeypatch, tmp_path, driver):
    ticking(monkeypatch, 0.05)
    posterior = driver(endless(), out=tmp_path / "p.nc", **STALLING)
    assert time.monotonic() < STALLING["max_time"] + 2
    assert "from the prior" in str(posterior) and not posterior.statistics["failures"]
    assert not uqsa.open_result(tmp_path / "p.nc").converged
    assert len(posterior.origin.experiments) == 2 - (driver is uqsa.sample_sequentially)


@pytest.mark.parametrize(
    ("driver", "options", "leaps"),
    [
        (uqsa.sample, {}, [20, 100, 300, 700]),
        (uqsa.abc, {"simulator": "ode", "particles": 2000}, [6, 8, 9, 10, 11]),
    ],
)
def test_runs_that_were_broken_off_anywhere_end_with_the_same_draws(
    monkeypatch, tmp_path, driver, options, leaps
):
    options = options | {"seed": 1, "threads": 1}
    whole, out = driver(coarse(), **options), tmp_path / "p.nc"
    for leap_at in leaps:
        with monkeypatch.context() as patch:
            ticking(patch, 0.01, leap_at)
            assert not driver(coarse(), out=out, **options).converged
    assert out.with_suffix(".nc.checkpoint").exists()
    resumed = driver(coarse(), out=out, **options)
    assert_array_equal(resumed.draws, whole.draws)
    assert (resumed.log_evidence, resumed.statistics) == (whole.log_evidence, whole.statistics)


def test_the_evidence_waits_for_the_next_call(monkeypatch, tmp_path):
    def late(*arguments):
        raise TimeLimitError

    with monkeypatch.context() as patch:
        patch.setattr("uqsa.mcmc.judgement.log_evidence", late)
        early = uqsa.sample(coarse(), seed=1, out=tmp_path / "p.nc")
    assert early.log_evidence is None and "time limit" in early.problems[0]
    resumed, whole = uqsa.sample(coarse(), out=tmp_path / "p.nc"), uqsa.sample(coarse(), seed=1)
    assert (resumed.log_evidence, resumed.statistics) == (whole.log_evidence, whole.statistics)


def test_an_end_of_a_profile_is_right_or_marked_as_unfinished(monkeypatch):
    def likelihood(x):  # flat in b, whose profile takes more steps than that of a
        return stats.norm.logpdf(x[:, 0], 1, 0.2)

    prior, seen = uqsa.Prior({"a": stats.norm(0, 3), "b": stats.norm(-50, 3)}), set()
    whole = uqsa.profile(likelihood, [0, 0], prior=prior).intervals[["lower", "upper"]].to_numpy()
    for leap_at in range(1, 200, 7):
        ticking(monkeypatch, 1e-6, leap_at)
        found = uqsa.profile(likelihood, [0, 0], prior=prior)
        table = found.intervals
        left = np.isnan(ends := table[["lower", "upper"]].to_numpy())
        assert_array_equal(ends[~left], whole[~left])
        assert_array_equal(table["note"].str.contains("unfinished"), left.any(axis=1))
        assert not table["bounded"][left.any(axis=1)].any()
        assert found.converged == (not left.any())
        seen.add(int(left.sum()))
    assert {4, 1} <= seen


def test_a_profile_stops_while_trajectories_stall(monkeypatch):
    ticking(monkeypatch, 0.05)
    found = uqsa.profile(endless(end=1e14), **STALLING)
    assert found.intervals["note"]["w"] == "unfinished below; unfinished above" and found.plot()


def test_the_profile_command_takes_a_limit(capsys):
    assert main(["profile", "AKAR4", "--seed", "1", "--max-time", "1e-9"]) == 3
    assert "unfinished below" in capsys.readouterr().out
