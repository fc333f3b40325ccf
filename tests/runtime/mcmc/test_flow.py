"""The flow course: its density, its moves, its prior in C, and whole runs."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqsa
from uqsa import Prior
from uqsa.cli import compile_main
from uqsa.mcmc import controller
from uqsa.mcmc.chains import Trace
from uqsa.mcmc.flow import library
from uqsa.mcmc.flow.course import FlowCourse, _OverFree, _record
from uqsa.mcmc.flow.density import Flow
from uqsa.mcmc.flow.learner import Learner
from uqsa.mcmc.flow.replica import FlowReplica
from uqsa.mcmc.flow.target import BoxTarget
from uqsa.mcmc.flow.walkers import FIRST_SIZES, MOVES, Walkers
from uqsa.priors.marginals import Marginals
from uqsa.priors.univariate import Univariate
from uqsa.target.likelihood import Likelihood, likelihood_of
from uqsa.target.target import Target
from uqsa.target.tolerance import ChosenSolverOptions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as within `sample`

LAWS = {
    "free": {"a": stats.norm(0, 1), "b": stats.laplace(1, 0.7)},
    "walls": {"a": stats.uniform(-1, 3), "b": stats.uniform(0.5, 2)},
    "one wall": {"a": stats.expon(-1, 1), "b": stats.gamma(3)},
}


def flat(theta):
    return np.zeros(len(theta))


def box_of(prior):
    return BoxTarget(Target(Likelihood(flat, prior)))


def wrong_flow(box, rng):
    """Fitted to a bent part of the prior."""
    x = box.draw(4000, rng)
    a, b = ((x - box.centre) / box.prior_scale).T
    return Flow.fitted(x[(b > a**2 - 1) | (rng.random(len(x)) < 0.2)], box, 100, rng)


def walkers_at(x, box, flow, seed=0):
    log_factors, rng = np.column_stack(box.log_factors(x)), np.random.default_rng(seed)
    return Walkers(box, flow, x.copy(), log_factors, FIRST_SIZES.copy(), rng)


@pytest.mark.parametrize("in_c", [True, False])
def test_no_proposal_below_the_floor_is_simulated(in_c):
    seen, prior, rng = [], Prior(LAWS["free"]), np.random.default_rng(1)
    box = BoxTarget(Target(Likelihood(lambda theta: seen.append(theta) or flat(theta), prior)))
    box.marginals = box.marginals if in_c else None
    walkers = walkers_at(box.draw(200, rng), box, wrong_flow(box, rng))
    seen.clear()
    walkers.sweep(range(len(MOVES)), 5, floor=-4)
    assert -4 < prior.logpdf(np.vstack(seen)).min() < -3.9


@pytest.fixture(scope="module", params=LAWS)
def case(request):
    box = box_of(Prior(LAWS[request.param]))
    return box, wrong_flow(box, np.random.default_rng(1)), LAWS[request.param]


def test_the_flow_inverts(case):
    box, flow, _ = case
    x, log_q = flow.sample(1001, np.random.default_rng(2))
    assert ((box.lower < x) & (x < box.upper)).all()
    z, again = flow.forward(x)
    assert_allclose(z, np.random.default_rng(2).standard_normal(x.shape), atol=1e-4)
    assert_allclose(again, log_q, atol=1e-4)


def test_its_density_integrates_to_one_in_both_coordinates(case):
    box, flow, _ = case

    def integral(density, low, high, n=300):
        axes = low + (np.arange(n)[:, None] + 0.5) / n * (high - low)
        grid = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 2)
        return np.exp(density.logpdf(grid)).mean() * np.prod(high - low)

    assert integral(flow, box.lower.clip(-12), box.upper.clip(max=12)) == pytest.approx(1, abs=2e-3)
    over_u = _OverFree(flow, box)
    assert integral(over_u, np.full(2, -14), np.full(2, 14)) == pytest.approx(1, abs=2e-3)
    u, log_q = over_u.sample(100, np.random.default_rng(3))
    assert_allclose(over_u.logpdf(u), log_q, atol=1e-4)


@pytest.mark.parametrize("move", MOVES)
def test_exact_draws_stay_exact_with_a_wrong_flow(case, move):
    box, flow, laws = case
    start = box.draw(4000, np.random.default_rng(4))
    end = walkers_at(start, box, flow).sweep([MOVES.index(move)] * 12)[0, :, :2]
    assert (end != start).any(axis=1).mean() > 0.8

    def fit(x):
        a, b = (law.cdf(y) for law, y in zip(laws.values(), box.to_theta(x).T, strict=True))
        return min(stats.kstest(y, "uniform").pvalue for y in (a, b, a * b * (1 - np.log(a * b))))

    assert fit(end) > 1e-3
    assert fit(flow.sample(4000, np.random.default_rng(5))[0]) < 1e-9


@pytest.mark.parametrize("of_a_model", [True, False])
@pytest.mark.parametrize("scale", ["linear", "ln", "log10"])
@pytest.mark.parametrize("held", ["linear", "ln", "log10"])
def test_the_prior_in_c_is_the_prior(held, scale, of_a_model):
    """A plain function's θ counts as linear, on whatever scale its prior holds it."""
    laws = stats.norm(1.5, 0.6), stats.laplace(1.5, 0.4), stats.uniform(-1, 4)
    bounds = (-math.inf, math.inf), (0, math.inf), (1.1, 2.5)
    rng, in_c = np.random.default_rng(6), 0
    for law, ends in itertools.product(laws, bounds):
        members = [Univariate("k", law, scale, held, *ends), Univariate("a", stats.norm())]
        likelihood = Likelihood(flat, Prior.from_factors(["k", "a"], [Marginals(members)]))
        if of_a_model:
            likelihood.scales = held, "linear"
        box = BoxTarget(Target(likelihood))
        in_c += box.marginals is not None
        x = box.draw(200, rng)
        walkers = walkers_at(x, box, Flow.fitted(x, box, 0, rng))
        walkers.sweep([MOVES.index("axis")])
        found = walkers.proposed
        assert_allclose(found["log_factors"][:, 0], box.log_prior(found["x"]), 1e-10, 1e-10)
    assert in_c == 9 or not of_a_model


@pytest.fixture(scope="module")
def model():
    return uqsa.compile("AKAR4")


def test_sweeps_in_c_and_steps_through_python_give_the_same_bits(model, monkeypatch):
    def run():
        likelihood = likelihood_of(model, None, None, ChosenSolverOptions(threads=1))
        box, rng = BoxTarget(Target(likelihood)), np.random.default_rng(8)
        x = box.draw(200, rng)
        walkers = walkers_at(x[:21], box, Flow.fitted(x, box, 10, rng))
        return walkers._solver, walkers.sweep([*range(len(MOVES))], 4), likelihood.evaluations

    solver, trace, evaluations = run()
    monkeypatch.setattr(Walkers, "_solver_in_c", lambda self: None)
    _, stepped, counted = run()
    assert solver and (trace[0] != trace[-1]).any() and evaluations == counted
    assert_array_equal(trace, stepped)


@pytest.fixture
def always_flow(monkeypatch):
    monkeypatch.setattr(controller, "_fits_poorly", lambda state, target: True)


def test_draws_depend_on_neither_threads_nor_a_stop(model, always_flow, monkeypatch, tmp_path):
    whole = uqsa.sample(model, seed=1, threads=1)
    assert whole.converged and whole.statistics["flow"]
    advance, stops, blocks = FlowCourse.advance, {"warm-up", "sampling"}, []

    def stopping(course, target):
        if course.blocks and course.phase in stops:
            stops.remove(course.phase)
            raise KeyboardInterrupt
        blocks.append(course.blocks)
        return advance(course, target)

    monkeypatch.setattr(FlowCourse, "advance", stopping)
    monkeypatch.setattr("uqsa.target.job.Job.keep_if_due", lambda job, state: job.keep(state))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            uqsa.sample(model, seed=1, threads=2, out=tmp_path / "p.nc")
    resumed = uqsa.sample(model, seed=1, threads=2, out=tmp_path / "p.nc")
    assert blocks == list(range(len(blocks)))  # none was made twice
    assert_array_equal(resumed.draws, whole.draws)
    assert resumed.log_evidence == whole.log_evidence
    text = str(uqsa.open_result(tmp_path / "p.nc").methods())
    assert "Uria et al. 2013" in text and "Richter et al. 2020" in text
    assert "masked" not in text and "per cost" not in text


def test_a_funnel_has_its_tail_and_its_evidence():
    v = np.linspace(-24, 24, 40001)
    density = stats.norm.pdf(v, 0, 3) * stats.norm.pdf(0, 0, np.sqrt(900 + np.exp(v))) ** 4
    low, high = np.interp([0.025, 0.975], np.cumsum(density) / density.sum(), v)

    def funnel(x):
        return -(x[:, 1:] ** 2 * np.exp(-x[:, :1]) + x[:, :1] + np.log(2 * np.pi)).sum(axis=1) / 2

    prior = Prior({"v": stats.norm(0, 3)} | {f"x{i}": stats.norm(0, 30) for i in range(4)})
    post = uqsa.sample(funnel, prior, ess=4000, seed=1)
    assert post.converged and post.statistics["flow"]
    for tail in post.draws[..., 0] < low, post.draws[..., 0] > high:
        assert tail.mean() == pytest.approx(0.025, abs=0.01)
    exact = np.log(density.sum() * (v[1] - v[0]))
    assert abs(post.log_evidence - exact) < 4 * post.log_evidence_error < 0.1


def test_walls_and_failures_leave_the_evidence_right(always_flow):
    def cut_off(x):
        return np.where(x[:, 2] > 0, -x[:, 0] - 2 * x[:, 1], np.nan)

    prior = Prior({"a": stats.uniform(0, 3), "b": stats.uniform(-1, 2), "c": stats.norm()})
    post = uqsa.sample(cut_off, prior, seed=1)
    assert post.converged and post.statistics["flow"]
    means = 1 - 3 / np.expm1(3), 0.5 - 1 / np.tanh(2), np.sqrt(2 / np.pi)
    assert_allclose(post.draws.mean(axis=(0, 1)), means, atol=0.04)
    exact = np.log(-np.expm1(-3) / 3 * np.sinh(2) / 2 / 2)
    assert abs(post.log_evidence - exact) < 4 * post.log_evidence_error < 0.1


def lose_the_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("UQSA_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(library, "_loaded", [])


def test_without_a_compiler_the_mixtures_go_on(always_flow, monkeypatch, tmp_path):
    lose_the_compiler(monkeypatch, tmp_path)
    prior = Prior({"a": stats.norm(), "b": stats.norm()})
    post = uqsa.sample(lambda x: -((x - 2) ** 2).sum(axis=1) / 2, prior, seed=1)
    assert post.converged and not post.statistics["flow"]
    assert post.draws.mean() == pytest.approx(1, abs=0.05)


def test_a_compiled_folder_brings_the_flow(monkeypatch, tmp_path):
    for kernel in "simulate", "flow":
        assert compile_main(["AKAR4", "-o", str(tmp_path / kernel), "--only", kernel]) == 0
    lose_the_compiler(monkeypatch, tmp_path)
    assert not library.load(uqsa.load(tmp_path / "simulate"))
    assert library.load(uqsa.load(tmp_path / "flow"))
    box, rng = box_of(Prior(LAWS["free"])), np.random.default_rng(9)
    assert np.isfinite(wrong_flow(box, rng).sample(10, rng)[1]).all()


def test_a_new_generation_learns_an_arm_that_only_a_sampling_chain_found():
    box, rng = box_of(Prior(LAWS["free"])), np.random.default_rng(1)
    x = box.draw(4000, rng)
    known, arm = x[x[:, 0] < 1], x[x[:, 0] > 1.5]
    replica = FlowReplica(128, None, [Learner(Flow.fitted(known, box, 300, rng), known[:128])])
    replica.learner.log_masses, trace = [0.0], Trace.empty(500, 8, 2)
    _record(trace, np.column_stack([x, *box.log_factors(x)]).reshape(500, 8, 4), box)
    course = FlowCourse(None, 1, None, None, [], sampled=[trace])

    def shortfall():
        return np.median(box.log_density(arm) - replica._merged(box, rng).flow.logpdf(arm))

    assert shortfall() > 3
    replica.missed = course._missed(replica, box)
    assert abs(shortfall()) < 0.5
