import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from uqsa import Prior, UqsaError
from uqsa.core.errors import Place
from uqsa.core.parameters import Marginal, Parameter, default_marginal

COVARIANCE = [[1.0, 0.6], [0.6, 2.0]]


def declared(marginal, scale="linear"):
    return Prior.from_parameters([Parameter("k", 1.0, scale, marginal, Place("m.tsv", "row 2"))])


ONE_PARAMETER = {
    "normal": declared(Marginal("norm", (1, 2))),
    "truncated": declared(Marginal("norm", (0, 1), lower=0, upper=10)),
    "far tail": declared(Marginal("norm", (0, 1), lower=12)),
    "log prior, linear θ": declared(Marginal("norm", (0, 0.3), "log10")),
    "linear prior, log θ": declared(Marginal("norm", (1, 2)), "log10"),
    "ln prior, log10 θ": declared(Marginal("laplace", (1, 2), "ln", upper=4), "log10"),
    "log-uniform": declared(Marginal("uniform", (-1, 2), "log10")),
    "gamma": Prior({"k": stats.gamma(3, scale=2)}, bounds={"k": (1, None)}),
    "newer scipy class": Prior({"k": stats.Normal(mu=1, sigma=2)}),
}


@pytest.mark.parametrize("prior", ONE_PARAMETER.values(), ids=ONE_PARAMETER)
class TestOneParameter:
    def test_density_integrates_to_the_quantiles(self, prior):
        low, middle, high = prior.ppf([[0.01], [0.4], [0.99]])[:, 0]
        for end, mass in [(middle, 0.39), (high, 0.98)]:
            found = integrate.quad(lambda x: np.exp(prior.logpdf([x])), low, end)[0]
            assert found == pytest.approx(mass, rel=1e-6)

    def test_gradient(self, prior):
        x = prior.ppf([[0.1], [0.8]])
        slope = (prior.logpdf(x + 1e-6) - prior.logpdf(x - 1e-6)) / 2e-6
        assert_allclose(prior.derivatives(x)[0][:, 0], slope, rtol=1e-5, atol=1e-7)

    def test_survives_pickle_and_json(self, prior):
        x = prior.sample(20, seed=1)
        assert_array_equal(pickle.loads(pickle.dumps(prior)).logpdf(x), prior.logpdf(x))
        assert_array_equal(copy.deepcopy(prior).sample(20, seed=1), x)
        tabulated = "quantiles" in prior.to_json()
        assert_allclose(
            Prior.from_json(prior.to_json()).logpdf(x), prior.logpdf(x), atol=tabulated * 0.05
        )


def test_bounds_truncate_and_do_not_clip():
    x = ONE_PARAMETER["truncated"].sample(100_000, seed=1)
    assert x.mean() == pytest.approx(0.798, abs=0.006)
    assert x.min() > 0
    assert ONE_PARAMETER["truncated"].logpdf([-0.1]) == -np.inf


def test_a_log_prior_keeps_a_linear_parameter_positive():
    prior = declared(default_marginal(5.0))
    assert_array_equal(prior.bounds, [[0, np.inf]])
    assert_array_equal(prior.logpdf([[0.0], [-1.0], [np.nan]]), [-np.inf] * 3)
    assert prior.logpdf([2.0]) == pytest.approx(stats.lognorm(np.log(10), scale=5).logpdf(2))
    assert prior.describe() == {"k": "normal(0.699, 1) in log10 (default)"}


def test_updated_and_subset_keep_the_order_of_theta():
    joint = stats.multivariate_normal([0, 1], COVARIANCE)
    prior = Prior({name: stats.uniform(-9, 18) for name in "abc"}).updated(
        Prior({("c", "a"): joint})
    )
    assert prior.names == ("a", "b", "c")
    assert not prior.independent
    assert prior.logpdf([1, 2, 3]) == pytest.approx(joint.logpdf([3, 1]) - np.log(18))
    assert_allclose(np.cov(prior.sample(50_000, seed=1)[:, [2, 0]].T), COVARIANCE, atol=0.04)
    assert prior.subset(["a"]).logpdf([0.5]) == pytest.approx(stats.norm(1, 2**0.5).logpdf(0.5))
    assert Prior.from_json(prior.to_json()).logpdf([1, 2, 3]) == prior.logpdf([1, 2, 3])


def test_a_bounded_joint_normal_is_renormalised():
    joint = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    prior = Prior({("a", "b"): joint}, bounds={"a": (0, None), "b": (0, None)})
    assert prior.logpdf([1, 1]) == pytest.approx(joint.logpdf([1, 1]) + np.log(3), abs=1e-4)
    assert prior.sample(100, seed=1).min() > 0


def test_no_parameters():
    prior = Prior.from_parameters([])
    assert prior.sample(2).shape == (2, 0)
    assert prior.logpdf([]) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Prior({"k": stats.norm}), "with its arguments"),
        (lambda: Prior({"k": stats.poisson(3)}), "continuous"),
        (lambda: Prior({"k": stats.norm(0, 0)}), "width positive"),
        (lambda: Prior({"k": stats.norm([0, 1], 1)}), "not one proper"),
        (lambda: Prior({"k": stats.norm()}, bounds={"K": (0, 1)}), "did you mean 'k'"),
        (lambda: declared(Marginal("uniform", (0, 1), lower=2)), "m.tsv, row 2: .* no mass"),
        (lambda: Prior({"k": stats.norm()}).logpdf([1, 2]), "shape"),
        (lambda: Prior.from_json("[1]"), "not a prior"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(UqsaError, match=message):
        make()


def test_the_plot_shows_each_density():
    joint = stats.multivariate_normal([0, 1], COVARIANCE)
    prior = Prior({"rate": stats.lognorm(2), "wild": stats.cauchy(), ("x", "y"): joint})
    rate, wild, _, y = prior.plot().axes
    assert (rate.get_xscale(), y.get_xlabel(), y.get_ylabel()) == ("log", "y", "density")
    for panel, exact in ((wild, stats.cauchy()), (y, stats.norm(1, 2**0.5))):
        shares, edges, _ = panel.patches[0].get_data()
        assert_allclose(shares, np.diff(exact.cdf(edges)), atol=0.005)
        assert shares.max() < 0.4
    (pair,) = prior.plot("pairs", ["y", "x"]).axes
    assert (pair.get_xlabel(), pair.get_ylabel()) == ("y", "x")
    assert declared(default_marginal(1.0), "log10").plot().axes[0].get_xlabel() == "log10 k"
    with pytest.raises(UqsaError, match="did you mean 'rate'"):
        prior.plot(parameters=["rat"])


def test_labelled_values_go_by_their_names():
    prior = Prior({"a": stats.norm(0, 1), "b": stats.norm(5, 2)})
    expected = stats.norm.logpdf(1) + stats.norm.logpdf(4, 5, 2)
    swapped = {"b": 4.0, "a": 1.0}
    for theta in (swapped, pd.Series(swapped), pd.DataFrame([swapped]), pd.Series([1.0, 4.0])):
        assert_allclose(prior.logpdf(theta), expected)
    with pytest.raises(UqsaError, match="no value for 'a'"):
        prior.logpdf({"b": 4.0})
