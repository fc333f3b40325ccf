"""The adjoint's steps, memory and interface. See also the fixture `adjoint_too`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uqsa
from adjoint_checks import assert_gradient_agrees, by_itself
from small_models import build, decay, event
from uqsa import Event, Experiment
from uqsa.core.errors import TimeLimitError
from uqsa.parallel.deadline import Deadline


def slopes_of(model, variable, time, theta=None, **options):
    return by_itself(model.pull_back, theta, [1.0], times=[time], variables=variable, **options)


def spring():
    rates = {"x": "w*y", "y": "w*(rest - x) - damping*y"}
    return build({"x": "start", "y": 0}, {"w": 1, "rest": 1, "start": 2, "damping": 0}, rates=rates)


def test_a_spring_at_rest_would_swing():
    model = spring().with_parameters(["rest", "start"])
    assert_allclose(slopes_of(model, "x", 40, [1, 1]), [1 - np.cos(40), np.cos(40)], rtol=1e-4)
    assert_allclose(slopes_of(model, "x", 40, [0, 0]), [1 - np.cos(40), np.cos(40)], rtol=1e-4)


def test_a_state_that_has_come_to_rest_would_move_after_an_event():
    settled = Experiment(
        "e", t0=0, values={"damping": 2}, events=[Event(50, set={"rest": "start"})]
    )
    model = spring().with_parameters(["start"])
    model = model.with_experiments(settled.changed(values={"damping": 2, "x": 3}))
    assert slopes_of(model, "x", 52, [1]) == pytest.approx(1 - 3 * np.exp(-2), rel=1e-4)


def test_an_epidemic_that_has_not_begun():
    model = build({"S": 1, "I": "seed"}, {"seed": 0, "b": 2}, ["S -> I: b*S*I", "I -> : I"])
    assert_allclose(slopes_of(model, "I", 15), [np.exp(15), 0], rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("base", [0, 1])
def test_a_term_that_only_the_derivative_has(unit, base):
    rates = {"Z": "unit*(1 + a)", "u": "1", "P": "base + a*cos(9*u^2)*u"}
    constants = {"unit": unit, "base": base}
    model = build(dict.fromkeys(rates, 0), {"a": 0}, rates=rates, constants=constants)
    found = model.pull_back(None, [1.0], times=[5], variables="P")
    assert found == pytest.approx(np.sin(225) / 18, rel=1e-3)


def test_a_rate_far_faster_than_the_steps_spoils_no_gradient(data):
    model = uqsa.compile(data / "tables" / "AKAP79")
    theta = [1.4, 4.6, 3.7, 4.6, 0.6, -3.9, 0.6, -1.2, 0.6, -5.5, 2.9, -1, 12, 1, 0.6, -1.4, -0.4]
    theta += [-1.9, -2.8, -1.5, -1.8, -1, -0.9, 0.9, 0.9, 0.6, 1.1]
    model, batch = model.select(model.experiments[:1]), np.tile(theta, (12, 1))
    batch[:, model.parameters.index("k8_5")] = np.linspace(12, 17.5, 12)
    limit = model.derivatives(theta).gradient  # the reaction is instantaneous throughout
    misses = np.linalg.norm(model.gradient(batch)[1] - limit, axis=1)
    assert misses.max() < 1e-3 * np.linalg.norm(limit)


def test_a_long_run_goes_back_by_checkpoints():
    # Of some 400,000 steps, the first 170,000 fill what is stored whole.
    model, times = spring().with_parameters(["w", "start"]), np.linspace(100, 2e4, 300)
    dosed = model.with_experiments(Experiment("e", t0=0, events=[Event(1.9e4, add={"x": 0})]))
    options = {"times": times, "variables": "x", "rtol": 1e-10, "max_steps": 10**7}
    theta, slopes = np.array([[1, 2], [0.01, 3], [1.1, 2]]), np.sin(times) * np.ones((3, 1))
    assert dosed.simulate(theta[0], **options).steps > 300_000
    found = by_itself(dosed.pull_back, theta, slopes, **options)
    phases = theta[:, :1] * times
    exact = (1 - theta[:, 1:]) * times * np.sin(phases), np.cos(phases)
    assert_allclose(found.T, (slopes * exact).sum(axis=-1), rtol=1e-5, atol=1e-4)
    assert_array_equal(found[1], dosed.pull_back(theta[1], slopes[1], **options))


def test_a_steady_state_that_depends_on_the_way_there():
    model = build({"A": 1, "B": 0, "C": 0}, {"b": 1, "c": 3}, ["A -> B: b*A", "A -> C: c*A"])
    assert_allclose(slopes_of(model, "B", np.inf), [3 / 16, -1 / 16], rtol=1e-5)


@pytest.mark.parametrize("start", [1e3, 1e6, 1e9])
def test_a_steady_state_forgets_a_distant_start(start):
    model = spring().with_parameters(["rest", "start"])
    values = {"damping": 0.02, "w": 0.01}
    settling = model.with_experiments(Experiment("e", t0=0, values=values))
    settled = model.with_experiments(Experiment("e", t0=0, preequilibration=values))
    for own, time in (settling, np.inf), (settled, 0):
        relative = slopes_of(own, "x", time, [1, start]) * [1, start]
        assert_allclose(relative, [1, 0], atol=1e-6)


def test_many_events_wait_at_once():
    late = event("x >= 1", "lag", x="x", y="y + gain*t")
    events = late, event("x >= 1", name="reset", x="0")
    rates, parameters = {"x": "k", "y": "-y/5"}, {"k": 3, "lag": 4.1, "gain": 2}
    model = build({"x": 0, "y": 0}, parameters, rates=rates, events=events)
    run = model.simulate(times=[3, 7.3], variables="y", sensitivities=True)
    found = by_itself(model.pull_back, None, [1, 2], times=[3, 7.3], variables="y")
    assert_allclose(found, [1, 2] @ run.sensitivities, rtol=1e-5)


def test_an_infinite_slope_is_not_given_as_a_number():
    model = build({"A": "a"}, {"a": 0, "k": 1}, ["A -> : k*A"], outputs={"y": "sqrt(A)"})
    found = model.pull_back([[0, 1], [4, 1]], [[1], [1]], times=[1])
    assert_allclose(found, [[np.nan] * 2, np.exp(-0.5) * np.array([0.25, -1])], rtol=1e-5)
    with pytest.raises(uqsa.SimulationError, match="infinite or undefined"):
        model.pull_back(None, [1], times=[1])


def test_the_bits_depend_on_neither_batch_nor_threads(data):
    model = uqsa.compile(data / "petab-problems" / "Brannmark_JBC2010")  # shares its equilibria
    theta = model.prior.sample(70, seed=1)
    theta[3, 0] = np.nan
    values, gradients = model.gradient(theta, threads=3)
    assert values[3] == -np.inf
    assert_array_equal(np.isnan(gradients).all(axis=1), np.isinf(values))
    assert_array_equal(model.gradient(theta[::-1], threads=1)[1], gradients[::-1])
    for k in np.flatnonzero(np.isfinite(values))[:8]:
        value, gradient = model.gradient(theta[k])
        assert value == values[k]
        assert_array_equal(gradient, gradients[k])
    with pytest.raises(uqsa.SimulationError):
        model.gradient(theta[3])


@pytest.mark.parametrize("added", [2, 0])
def test_a_steady_state_after_an_instant_that_changes_no_derivative(added):
    model = build({"A": 10, "B": 1}, {"k": 0.5, "kb": 0.1}, ["A -> B: k*A - kb*B"])
    data = {"A": [6, 4, 2]}, {"A": 1}
    bolus = Experiment("e", [0.5, 2, np.inf], *data, t0=0, events=[Event(1, add={"A": added})])
    model = model.with_experiments(bolus)
    with Deadline.after(20).enforced():
        assert_gradient_agrees(model, model.nominal, model.derivatives())


def test_a_likelihood_of_ones_own():
    model = decay().with_experiments(Experiment("e", [1, 2], t0=0, data={"A": [0.5, 0.2]}))
    assert model.parameters == ("k", "sigma_A")
    assert_gradient_agrees(model, model.nominal, model.derivatives())
    assert model.pull_back([0.7], [1, 0]) == pytest.approx([-np.exp(-0.7)], rel=1e-5)
    assert model.gradient(np.empty((0, 2)))[1].shape == (0, 2)
    with pytest.raises(uqsa.UqsaError, match=r"shape \(3,\), but the values have \(2,\)"):
        model.pull_back(None, [1, 2, 3])
    with pytest.raises(uqsa.UqsaError, match="must be finite"):
        model.pull_back(None, [1, np.nan])


def test_a_time_limit_breaks_off_the_work():
    model = spring()
    model.pull_back(None, [1], times=[1], variables="x")
    with Deadline.after(0.05).enforced(), pytest.raises(TimeLimitError):
        model.pull_back(None, [1], times=[1e7], variables="x", max_steps=10**9)
