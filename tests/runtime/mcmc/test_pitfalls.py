"""Uses in which a plausible but wrong result could come out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqsa
from known_targets import decay_experiment, decay_model, normal
from uqsa import Experiment, Prior, UqsaError
from uqsa.cli import main
from uqsa.mcmc.chains import Trace
from uqsa.mcmc.controller import MixtureCourse


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return decay_model(tmp_path_factory.mktemp("decay"))


@pytest.fixture(scope="module")
def model(bare):
    return bare.with_experiments([decay_experiment("low"), decay_experiment("high", 2.0)])


@pytest.mark.parametrize("size", [4, pytest.param(5, marks=pytest.mark.slow)])
def test_more_modes_than_the_search_finds(size):
    def mirrored(x):
        return normal(np.abs(x), 1, 0.02).sum(axis=1)

    posterior = uqsa.sample(mirrored, Prior({x: stats.norm() for x in "abcde"[:size]}), seed=1)
    assert posterior.converged
    assert len(np.unique(posterior.thinned(10_000) > 0, axis=0)) == 2**size
    exact = size * np.log(2 * stats.norm.pdf(1, 0, np.hypot(1, 0.02)))
    assert posterior.log_evidence == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("spread", [1.2, 1.5])
def test_a_funnel_has_more_mass_than_its_tip_shows(spread):
    def two_modes(x):
        funnel = normal(x[:, 1:], 2, 0.1 * np.exp(x[:, :1] / 2)).sum(axis=1)
        return normal(x[:, 0], 0, spread) + np.logaddexp(funnel, normal(x[:, 1:], -2, 0.1).sum(1))

    prior = Prior({f"x{i}": stats.norm(0, 3) for i in range(12)})
    posterior = uqsa.sample(two_modes, prior, hints=[[0] + [2] * 11, [0] + [-2] * 11], seed=1)
    assert posterior.converged
    assert (posterior.draws[..., 1] > 0).mean() == pytest.approx(0.5, abs=0.05)
    exact = np.log(2) + normal(0, 0, np.hypot(3, spread)) + 11 * normal(2, 0, np.hypot(3, 0.1))
    assert posterior.log_evidence == pytest.approx(exact, abs=0.06)


def test_a_short_sampling_phase_is_not_replaced_by_the_warm_up(monkeypatch):
    advance = MixtureCourse.advance

    def after_a_long_warm_up(*arguments):
        if (state := advance(*arguments)).phase == "finished":
            state.earlier = [Trace(np.zeros((10, 8, 3)), count=10, seen=10**6)] * 2
        return state

    monkeypatch.setattr(MixtureCourse, "advance", after_a_long_warm_up)
    posterior = uqsa.sample(lambda x: normal(x[:, 0], 2, 1), Prior({"a": stats.norm()}), seed=1)
    assert posterior.draws.mean() == pytest.approx(1, abs=0.05)


def test_a_high_ess_does_not_send_good_chains_back_to_warm_up():
    prior = Prior({"a": stats.norm()})
    posterior = uqsa.sample(lambda x: normal(x[:, 0], 2, 1), prior, ess=20_000, max_time=60, seed=1)
    assert posterior.converged and posterior.diagnostics.least_ess >= 20_000
    assert posterior.statistics["warm_up"] < 400


@pytest.mark.parametrize("width", [0.3, 0.01])
def test_a_profile_interval_does_not_depend_on_the_priors_width(width):
    prior = Prior({"a": stats.norm(0, width)})
    found = uqsa.profile(lambda x: normal(x[:, 0], 0, 1), prior=prior, seed=1)
    assert_allclose(found.intervals[["lower", "upper"]], [[-1.96, 1.96]], atol=1e-3)


def test_dose_responses_are_subtracted_dose_by_dose(model):
    posterior = uqsa.sample(model, seed=1)
    rising = Experiment("rising", 1, doses={"A": [1, 2, 4]})
    falling = Experiment("falling", 1, doses={"A": [8, 4, 2]})
    gap = posterior.predict(difference=(rising, falling))
    assert_array_equal(gap.doses, [2, 4])
    assert_array_equal(gap.values, 0)
    control = Experiment("control", [1], values={"A": 2}, t0=0)
    gap = posterior.predict(difference=(control, rising))
    assert_array_equal(gap.doses, [1, 2, 4])
    k, gain = 10**gap.theta.T
    assert_allclose(gap.values, np.outer(gain * np.exp(-k), [1, 0, -2]), atol=1e-4)
    with pytest.raises(UqsaError, match="at any dose"):
        posterior.predict(difference=(rising, Experiment("other", 1, doses={"A": [3, 5]})))


def test_steps_of_a_sequential_fit_resume_and_are_not_misused(model, tmp_path):
    options = {"seed": 1, "out": tmp_path / "p.nc", "correct": False}
    assert not uqsa.sample_sequentially(model, max_time=1e-6, **options).converged
    first = uqsa.sample_sequentially(model, **options)
    assert first.converged
    written = (tmp_path / "p.step2.nc").stat().st_mtime_ns
    assert_array_equal(uqsa.sample_sequentially(model, **options).draws, first.draws)
    assert (tmp_path / "p.step2.nc").stat().st_mtime_ns == written
    assert len(uqsa.sample_sequentially(model, chains=8, **options).draws) == 8
    with pytest.raises(UqsaError, match="counted twice"):
        uqsa.sample_sequentially(model, previous=tmp_path / "p.step2.nc")
    with pytest.raises(UqsaError, match="would overwrite"):
        uqsa.sample_sequentially(model, previous=tmp_path / "p.nc", **options)


def test_a_users_likelihood_is_not_mixed_with_the_models(bare, model):
    def own(values):
        return normal(values[:, 0], 0.5, 0.05)

    rows = [row._replace(error=np.nan) for row in model.protocols[0].measurements]
    unweighted = bare.with_experiments([model.protocols[0].changed(measurements=rows)])
    bands = uqsa.sample(unweighted, likelihood=own, seed=1).predict().bands
    assert bands["lower"].notna().all()
    assert bands["predictive_lower"].isna().all()
    with pytest.raises(UqsaError, match="likelihood of its own"):
        uqsa.profile(model, uqsa.fit(model, likelihood=own, starts=2, seed=1))


def test_a_model_without_data_says_so(bare):
    assert "no measured data" in str(uqsa.sample(bare, seed=1))
    for driver in (uqsa.fit, uqsa.profile):
        with pytest.raises(UqsaError, match="no measured data"):
            driver(bare, seed=1)


@pytest.mark.parametrize("command", ["fit", "profile", "sample", "run", "predict AKAR4"])
def test_no_command_writes_over_its_input(tmp_path, capsys, command):
    (source := tmp_path / "input").write_text("mine")
    assert main([*command.split(), str(source), "-o", str(source)]) == 2
    assert ("is a file" if command == "run" else "would overwrite") in capsys.readouterr().err
    assert source.read_text() == "mine"
