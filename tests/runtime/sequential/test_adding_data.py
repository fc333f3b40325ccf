"""New data on top of an earlier posterior, against quadrature, also where weights mislead."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import uqsa
from known_targets import formula_model, measured, normal
from uqsa import Prior, UqsaError
from uqsa.mcmc import controller
from uqsa.optimise.search import Search
from uqsa.sequential import update
from uqsa.target import checkpoint

OUTPUTS = {
    "A": "a",
    "B": "b",
    "square": "a^2",
    "sign": "tanh(5*a)",
    "beyond": "tanh(10*(a - 4.5))",
    "twist": "c - a*b",
}
OF_A = {
    "A": lambda a: a,
    "square": np.square,
    "sign": lambda a: np.tanh(5 * a),
    "beyond": lambda a: np.tanh(10 * (a - 4.5)),
}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return formula_model(tmp_path_factory.mktemp("formulas"), "abc", OUTPUTS, width=3)


def added(bare, old, new, **options):
    """Each of `old` and `new` holds, per output, a value and its deviation."""
    model = bare.with_experiments([measured("old", old), measured("new", new)])
    earlier = uqsa.sample(model.select("old"), seed=1)
    return earlier, uqsa.sample_sequentially(model, previous=earlier, seed=2, **options)


def assert_exact(posterior, *data):
    """For data that depend on `a` alone."""
    a, step = np.linspace(-15, 15, 60_001, retstep=True)
    rows = [row for part in data for row in part.items()]
    log_density = normal(a, 0, 3) + sum(normal(OF_A[output](a), *row) for output, row in rows)
    mass, x = special.softmax(log_density), posterior.thinned(10**6)
    assert posterior.converged
    assert np.abs(stats.ecdf(x[:, 0]).cdf.evaluate(a) - mass.cumsum()).max() < 0.04
    assert_allclose(x[:, 1:].std(axis=0), 3, rtol=0.08)
    exact = special.logsumexp(log_density) + np.log(step)
    assert abs(posterior.log_evidence - exact) < min(0.1, 4 * posterior.log_evidence_error + 0.005)


MILD = {"A": (0, 0.5)}, {"A": (0.3, 0.7)}
SHARP = {"A": (0, 1)}, {"A": (0.5, 0.02)}
CONFLICT = {"A": (0, 0.1)}, {"A": (2, 0.1)}
LOPSIDED = {"square": (4, 0.1), "A": (2, 0.8)}  # the mode at -2 has a share of 4e-6


def test_mild_data_reweight_the_draws_without_a_run(bare, monkeypatch):
    model = bare.with_experiments([measured("old", MILD[0]), measured("new", MILD[1])])
    earlier = uqsa.sample(model.select("old"), seed=1)
    monkeypatch.delattr(controller, "start")
    joint = uqsa.sample_sequentially(model, previous=earlier, seed=2)
    assert_exact(joint, *MILD)
    assert joint.statistics["correction"] == "reweighted"
    assert joint.statistics["evaluations"] < earlier.statistics["evaluations"] / 5
    x = joint.draws[0]
    assert_allclose(joint.sample_stats["log_likelihood"][0], model.log_likelihood(x), atol=0.01)


def test_sharp_data_get_chains_but_no_search_of_the_earlier_data(bare, monkeypatch):
    searched, advance = [], Search.advanced

    def noted(search, target, *rest):
        searched.append(target.likelihood.model.experiments)
        return advance(search, target, *rest)

    monkeypatch.setattr(Search, "advanced", noted)
    earlier, joint = added(bare, *SHARP)
    assert_exact(joint, *SHARP)
    assert joint.statistics["correction"] == "guided"
    assert set(searched) == {("old",), ("new",)}
    assert joint.statistics["warm_up"] < earlier.statistics["warm_up"] / 2


def test_conflicting_data_are_searched_anew(bare):
    joint = added(bare, *CONFLICT)[1]
    assert_exact(joint, *CONFLICT)
    assert "never went" in " ".join(joint.notes)


def test_a_hint_may_lie_where_the_vine_has_no_density(bare):
    data = {"A": (0, 0.1)}, {"A": (0.5, 0.01)}
    earlier, joint = added(bare, *data, hints=[8, 0, 0])
    assert joint.steps and earlier.as_prior().logpdf([8, 0, 0]) == -np.inf
    assert_exact(joint, *data)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(LOPSIDED, {"sign": (-1, 0.3)}, id="a minor mode wins"),
        pytest.param(LOPSIDED, {"sign": (-1, 0.45)}, id="a minor mode gains 7%"),
        pytest.param({"A": (0, 1)}, {"beyond": (1, 0.38)}, id="a far tail becomes a mode"),
    ],
)
def test_mass_that_even_weights_say_nothing_of(bare, old, new):
    earlier, joint = added(bare, old, new)
    ((output, row),) = new.items()
    assert (
        np.quantile(np.abs(np.diff(normal(OF_A[output](earlier.draws[..., 0]), *row))), 0.99) < 1e-3
    )
    assert_exact(joint, old, new)


def test_the_check_rejects_weights_that_are_trusted_blindly(bare, monkeypatch):
    descents = update._descents
    monkeypatch.setattr(update, "_descents", lambda starts, t: descents(starts[:8], t))
    joint = added(bare, LOPSIDED, {"sign": (-1, 0.3)})[1]
    assert joint.converged
    with pytest.raises(AssertionError):
        assert_exact(joint, LOPSIDED, {"sign": (-1, 0.3)})


def test_optima_that_were_not_kept_call_for_a_search(bare):
    model = bare.with_experiments([measured("old", LOPSIDED), measured("new", {"sign": (-1, 1)})])
    earlier = uqsa.sample(model.select("old"), seed=1)
    assert sorted(np.round(earlier.statistics["optima"])[:, 0]) == [-2, 2]
    earlier.statistics |= {"optima": earlier.statistics["optima"][:1], "optima_depth": 4.0}
    assert "did not keep" in str(uqsa.sample_sequentially(model, previous=earlier, seed=2).notes)


def test_a_ridge_that_the_vine_missed(bare):
    old, new = {"twist": (0, 0.02)}, {"A": (1, 0.2), "B": (-1, 0.3)}
    model = bare.with_experiments([measured("old", old), measured("new", new)])
    joint = uqsa.sample_sequentially(model, seed=2)
    a, b = np.meshgrid(np.linspace(-1, 3, 401), np.linspace(-3, 1, 401))
    log_density = normal(a, 0, 3) + normal(b, 0, 3) + normal(a * b, 0, 3)
    log_density += normal(a, *new["A"]) + normal(b, *new["B"])
    mass, x = special.softmax(log_density), joint.thinned(10**6).T
    assert joint.converged
    assert_allclose(x.mean(axis=1), [(mass * y).sum() for y in (a, b, a * b)], atol=0.025)
    assert (x[2] - x[0] * x[1]).std() == pytest.approx(0.02, rel=0.06)
    assert joint.log_evidence == pytest.approx(
        special.logsumexp(log_density) + np.log(1e-4), abs=0.05
    )
    x = joint.steps[-1].thinned(10**6).T
    assert (x[2] - x[0] * x[1]).std() > 0.1


def test_new_data_bring_a_noise_parameter(bare):
    new = uqsa.Experiment("new", [0] * 4, {"B": [0.4, 1.6, 0.9, 1.2]})
    earlier = uqsa.sample(bare.with_experiments(measured("old", {"B": (1, 0.3)})), seed=1)
    model = bare.with_experiments([*earlier.model.protocols, new])
    joint, fresh = (
        uqsa.sample_sequentially(model, previous=earlier, seed=2),
        uqsa.sample(model, seed=3),
    )
    assert joint.converged and joint.parameters[-1] == "sigma_B"
    assert joint.statistics["correction"] != "searched"
    assert stats.ks_2samp(joint.thinned(10**6), fresh.thinned(10**6)).statistic.max() < 0.05
    assert joint.log_evidence == pytest.approx(fresh.log_evidence, abs=0.08)


def test_reweighting_again_and_again_ends_in_fresh_chains(bare):
    data = [{"A": (0.1 * i, 0.6**i)} for i in range(5)]
    model = bare.with_experiments([measured(f"e{i}", x) for i, x in enumerate(data)])
    posterior, routes = uqsa.sample(model.select("e0"), seed=1), []
    for i in range(1, len(data)):
        posterior = uqsa.sample_sequentially(model, [f"e{i}"], previous=posterior, seed=i)
        assert_exact(posterior, *data[: i + 1])
        routes.append(posterior.statistics["correction"])
    assert routes[0] == "reweighted" and "guided" in routes


@pytest.mark.parametrize("data", [SHARP, pytest.param(CONFLICT, marks=pytest.mark.slow)])
def test_an_interrupted_correction_ends_with_the_same_draws(bare, tmp_path, monkeypatch, data):
    earlier, whole = added(bare, *data)
    saves = []

    def save_and_stop(self, state):
        if self.path == tmp_path / "p.nc.checkpoint":
            saves.append(self.save(state))
            if len(saves) in (1, 3, 4, 7, 20):
                raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "save_if_due", save_and_stop)
    options = {"previous": earlier, "seed": 2, "out": tmp_path / "p.nc"}
    assert not uqsa.sample_sequentially(whole.model, max_time=1e-6, **options).converged
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            uqsa.sample_sequentially(whole.model, **options)
    resumed = uqsa.sample_sequentially(whole.model, **options)
    assert_array_equal(resumed.draws, whole.draws)
    assert (resumed.log_evidence, resumed.statistics) == (whole.log_evidence, whole.statistics)
    assert {path.name for path in tmp_path.iterdir()} == {"p.nc", "p.step1.nc"}


def series(name, values):
    return uqsa.Experiment(name, np.arange(len(values)), {"A": values}, {"A": 1.0})


VALUES = [0.3, -0.2, 0.9, 0.1, 0.5, -0.7]


@pytest.fixture(scope="module")
def learnt(bare, tmp_path_factory):
    """Through both kinds of file, and after a second data set."""
    folder = tmp_path_factory.mktemp("learnt")
    first = uqsa.sample(bare.with_experiments(series("first", VALUES)), seed=1).as_prior()
    second = bare.with_experiments(series("second", [1.0, 2.0]))
    uqsa.sample(second, first, seed=1, out=folder / "p.nc")
    uqsa.open_result(folder / "p.nc").as_prior().save(folder / "prior.json")
    return Prior.load(folder / "prior.json")


@pytest.mark.parametrize(
    ("experiment", "named"),
    [
        (series("first", VALUES), "'first', which"),
        (series("second", [1.0, 2.0]), "'second', which"),
        (series("renamed", VALUES), r"'renamed' \(as 'first'\)"),
        (series("first", [*VALUES[:-1], 0.7, *range(20)]), "'first', which"),
    ],
)
def test_a_learnt_prior_refuses_its_own_data(bare, learnt, experiment, named):
    model = bare.with_experiments([experiment, series("other", [4.0])])
    for prior in (learnt, learnt.subset(["a"])):
        informed = model.with_prior(prior).with_prior(Prior({"c": stats.norm()}))
        for driver in (uqsa.sample, uqsa.sample_sequentially):
            with pytest.raises(UqsaError, match=f"{named}.* counted twice"):
                driver(informed)


def test_a_learnt_prior_takes_other_data(bare, learnt):
    other = bare.with_experiments([series("first", VALUES[::-1]), series("repeat", [1.0, 2.0])])
    same = bare.with_experiments(series("first", VALUES))
    replaced = same.with_prior(learnt).with_prior(bare.prior)
    for model in (other.with_prior(learnt), same.with_prior(learnt.without_history()), replaced):
        assert uqsa.sample(model, seed=1, max_time=1e-6).draws.size
    assert [data.name for data in learnt.history] == ["first", "second"]
