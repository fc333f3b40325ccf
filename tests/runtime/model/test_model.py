"""The Model's interface, and the promises about batches and threads."""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from small_models import build, decay, event, formula
from uqsa import Event, Experiment
from uqsa.engine import batch
from uqsa_compiler.frontend.description import Output

TIMES, DATA = np.array([1.0, 2.0, 3.0]), np.array([0.4, 0.3, 0.2])


@pytest.fixture(scope="module")
def akap79():
    return uqsa.compile("AKAP79")


def assert_independent_of_batch(model, theta, **options):
    whole = model.simulate(theta, threads=1, **options).values
    order = np.random.default_rng(0).permutation(len(theta))
    for threads in (2, 5):
        shuffled = model.simulate(theta[order], threads=threads, **options).values
        assert shuffled.tobytes() == whole[order].tobytes()
    for k in (0, 7, len(theta) - 1):
        assert model.simulate(theta[k : k + 1], **options).values.tobytes() == whole[k].tobytes()


def test_bits_do_not_depend_on_the_batch_or_the_threads(akap79, monkeypatch):
    theta = akap79.nominal + np.random.default_rng(1).normal(0, 1.5, (60, 27))
    assert_independent_of_batch(akap79, theta)
    scores = akap79.log_likelihood(theta, threads=1)
    assert akap79.log_likelihood(theta[11]) == scores[11]
    monkeypatch.setattr(batch, "_BLOCK", 400)
    assert (akap79.log_likelihood(theta, threads=3) == scores).all()


def test_bits_do_not_depend_on_the_batch_with_triggers_and_failures():
    rates = {"x": "k*x^2 - if(y > 0.5, x, 0)", "y": "sin(k*t)"}
    model = build(
        {"x": "k", "y": 0}, {"k": 1}, rates=rates, events=(event("x < 0.2", "k", x="0.6"),)
    )
    theta = np.random.default_rng(1).uniform(0.05, 1.2, (300, 1))
    assert 10 < np.count_nonzero(model.simulate(theta, times=[9.0]).status) < 290
    assert_independent_of_batch(model, theta, times=np.linspace(0, 9, 30))


def test_a_model_is_shared_by_threads_and_survives_pickling(akap79):
    theta = akap79.prior.sample(24, seed=1).reshape(6, 4, -1)
    expected = [akap79.log_likelihood(part) for part in theta]
    with ThreadPoolExecutor(6) as pool:
        assert np.array_equal(list(pool.map(copy.deepcopy(akap79).log_likelihood, theta)), expected)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(pool.submit(akap79.log_likelihood, theta[0]).result(), expected[0])
    assert pickle.loads(pickle.dumps(akap79)).hash == akap79.hash


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_batch_that_would_take_hours():
    script = """import signal, numpy as np, uqsa
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start with it ignored
signal.alarm(120)
model = uqsa.compile("CaMKII")
theta = np.tile(model.nominal, (100_000, 1))
print("ready", flush=True)
try:
    model.log_likelihood(theta, rtol=1e-13, threads=2)
except KeyboardInterrupt:
    print(np.isfinite(model.log_likelihood()))"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout.readline() == "ready\n"
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "True\n"


def test_the_likelihood_skips_what_is_missing():
    errors = np.array([0.1, np.inf, 0.2])
    data = {"A": DATA, "B": [np.nan, 0.7, np.nan]}
    model = decay().with_experiments([Experiment("e", TIMES, data, {"A": errors, "B": 0.3}, t0=0)])
    left = np.exp(-0.7 * TIMES)
    expected = stats.norm.logpdf([0.4, 0.2, 0.7], [left[0], left[2], 1 - left[1]], [0.1, 0.2, 0.3])
    assert model.log_likelihood() == pytest.approx(expected.sum(), rel=1e-6)
    assert model.parameters == ("k",)
    assert len(model.simulate().values) == 6


def test_data_without_deviations_get_an_estimated_one():
    model = decay().with_experiments([Experiment("e", TIMES, {"A": DATA}, t0=0)])
    expected = stats.norm.logpdf(DATA, np.exp(-0.7 * TIMES), 0.01).sum()
    assert model.log_likelihood([0.7, -2]) == pytest.approx(expected, rel=1e-5)
    assert model.prior.names == model.parameters == ("k", "sigma_A")
    assert model.with_parameters(["A"]).parameters == ("A", "sigma_A")
    noisy = model.simulate(np.tile([0.7, -2], (4000, 1))).noisy(np.random.default_rng(1))
    assert_allclose(noisy.std(axis=0), 0.01, rtol=0.05)


def test_log_normal_and_laplace_noise():
    outputs = {
        "logged": Output("logged", formula("A"), formula("s"), transformation="ln"),
        "robust": Output("robust", formula("A"), formula("s*A"), distribution="laplace"),
    }
    experiment = Experiment("e", TIMES, {"logged": DATA, "robust": DATA}, t0=0)
    model = build({"A": 1}, {"s": 0.2}, ["A -> : A"], outputs=outputs, experiments=(experiment,))
    mean = np.exp(-TIMES)
    expected = stats.lognorm.logpdf(DATA, 0.2, scale=mean) + stats.laplace.logpdf(
        DATA, mean, 0.2 * mean
    )
    assert model.log_likelihood() == pytest.approx(expected.sum(), rel=1e-5)
    assert model.log_likelihood([[-0.2]])[0] == -np.inf
    with pytest.raises(uqsa.SimulationError, match="noise is not positive"):
        model.log_likelihood([-0.2])


def test_points_go_by_experiment_time_and_variable():
    model = decay().with_experiments([Experiment("one"), Experiment("two", values={"A": 2})])
    frame = model.simulate(times=[0, 1], variables=["k", "r0", "amount(A)"]).to_frame()
    assert frame["experiment"].tolist() == ["one"] * 6 + ["two"] * 6
    assert frame["time"].tolist() == [0, 0, 0, 1, 1, 1] * 2
    amounts = np.outer([1, 2], [1, np.exp(-0.7)]).ravel()
    assert_allclose(
        frame["value"], np.column_stack([[0.7] * 4, 0.7 * amounts, amounts]).ravel(), rtol=1e-6
    )


def test_an_initial_value_that_is_a_formula_can_be_freed():
    model = build({"A": "2*k"}, {"k": 1.5}, ["A -> : k*A"]).with_parameters(["A"])
    assert model.nominal.tolist() == [3]
    assert model.simulate([5], times=[2]).values[0] == pytest.approx(5 * np.exp(-3), rel=1e-6)


def test_theta_by_name_and_shapes():
    model = decay().with_parameters(["A", "k"])
    by_name = model.simulate(pd.DataFrame({"k": [1.0, 2.0]}), times=[1], variables="A").values
    assert_allclose(by_name, np.exp([[-1], [-2]]), rtol=1e-6)
    assert model.simulate({"k": 0, "A": 3}, times=[1]).values.tolist() == [3, 0]
    assert model.simulate(np.empty((0, 2)), times=[1]).values.shape == (0, 2)
    assert model.log_likelihood() == 0


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda m: m.log_likelihood([1, 2]), r"shape \(2,\), but the model has 1 parameters"),
        (lambda m: m.log_likelihood({"kk": 1}), "no free parameter 'kk'; did you mean 'k'"),
        (lambda m: m.simulate(), "give the times"),
        (lambda m: m.simulate(times=[-1]), "starts at t0 = 0"),
        (lambda m: m.simulate(times=[1], variables=["a"]), "did you mean 'A'"),
        (lambda m: m.simulate(times=[1], rtol=0), "rtol must be"),
        (lambda m: m.select(["defalt"]), "did you mean 'default'"),
        (lambda m: m.with_experiments([Experiment("e", [1], {"C": [1]})]), "no output 'C'"),
        (lambda m: m.with_experiments([Experiment("e", values={"C": 1})]), "cannot set 'C'"),
        (lambda m: m.with_experiments([Experiment("e", values={"r0": 1})]), "a formula defines it"),
        (lambda m: m.with_experiments([Experiment("e", [1], {"A": [1]}, {"A": 0})]), "deviation 0"),
        (
            lambda m: m.with_experiments([Experiment("e", [1, 2], {"A": [1]})]),
            "1 values for 2 rows",
        ),
        (lambda m: m.with_experiments([Experiment("e", [1], t0=2)]), "starts at t0 = 2"),
        (lambda m: m.with_experiments([Experiment("e", t0=2, events=[Event(1)])]), "an event has"),
        (lambda m: m.with_experiments([Experiment("e"), Experiment("e")]), "two experiments"),
    ],
)
def test_misuse_is_explained(use, message):
    with pytest.raises(uqsa.UqsaError, match=message):
        use(decay())


def test_the_plot_has_a_labelled_panel_for_each_experiment():
    doses = Experiment("curve", 1.0, {"B": DATA}, {"B": 0.1}, doses={"A": [0.1, 1, 10]})
    series = Experiment("$a_", TIMES, {"A": DATA}, {"A": 0.1}, t0=0)
    figure = decay().with_experiments([doses, series]).simulate([[0.5], [0.7]]).plot()
    figure.canvas.draw()
    labels = [(panel.get_xlabel(), panel.get_ylabel(), panel.get_xscale()) for panel in figure.axes]
    assert labels == [("A", "B", "log"), ("time", "A", "linear")]


@pytest.mark.parametrize("method", ["gradient", "derivatives", "trajectories", "evaluate"])
def test_a_misspelt_option_is_named(akap79, method):
    with pytest.raises(uqsa.UqsaError, match=f"rtoll= is not an option of {method}; .* 'rtol'"):
        getattr(akap79, method)(akap79.nominal, rtoll=1e-8)


def test_an_unknown_option_gets_the_nearest_or_all(akap79):
    with pytest.raises(uqsa.UqsaError, match=r"time= is not an option .* 'times'"):
        akap79.simulate(time=[1])
    with pytest.raises(uqsa.UqsaError, match=r"variable= is not .* pull_back; .* 'variables'"):
        akap79.pull_back(None, [], variable="C")
    with pytest.raises(uqsa.UqsaError, match="it takes rtol, atol, max_steps, threads"):
        akap79.gradient(solver="gsl:msbdf")


def test_one_parameter_is_freed_by_its_name(akap79):
    assert akap79.with_parameters(name := akap79.parameters[3]).parameters[0] == name
