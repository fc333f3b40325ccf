"""The deviations and marks of a fit, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from known_targets import normal
from uqsa import Prior

OBJECTIVES = pytest.mark.parametrize("objective", ["posterior", "likelihood"])
BOX = Prior({"a": stats.uniform(-10, 20), "b": stats.uniform(-1, 2), "c": stats.uniform(-10, 20)})


@OBJECTIVES
def test_bounds_hold_a_parameter_and_those_that_are_tied_to_it(objective):
    def likelihood(x):
        return normal(x[:, 0] + 2 * x[:, 1], 0, 0.01) + normal(x[:, 2], 1, 3)

    best = uqsa.fit(likelihood, BOX, objective=objective, seed=1)
    assert_allclose(best.deviations, [2 / 3**0.5, 1 / 3**0.5, 3], rtol=1e-3)
    assert ["poorly determined" in mark for mark in best.marks] == [True, True, False]


@OBJECTIVES
def test_a_parameter_that_does_nothing_keeps_its_priors_deviation(objective):
    prior = Prior({"a": stats.norm(0, 3), "b": stats.norm(1, 2)}, bounds={"b": (-1, 3)})
    best = uqsa.fit(lambda x: normal(x[:, 0], 1, 0.01), prior, objective=objective, seed=1)
    assert_allclose(best.deviations, [0.01, 2 * stats.truncnorm(-1, 1).std()], rtol=1e-3)
    assert best.marks[0] == "" and "poorly determined" in best.marks[1]


def test_what_only_a_neighbours_bounds_hold_is_marked():
    prior = Prior({"a": stats.uniform(-10, 20), "b": stats.uniform(-1, 2)})
    best = uqsa.fit(lambda x: normal(x[:, 0] + 0.1 * x[:, 1], 0, 0.01), prior, seed=1)
    assert best.deviations[0] == pytest.approx((0.01 / 3 + 0.01**2) ** 0.5, rel=0.05)
    assert best.marks[0] == "poorly determined"
    prior = prior.updated(Prior({"b": stats.norm(0, 1)}))
    assert not uqsa.fit(lambda x: normal(x[:, 0] + 0.1 * x[:, 1], 0, 0.01), prior, seed=1).marks[0]


def test_a_bound_that_the_data_hardly_prefer_gets_both_marks():
    best = uqsa.fit(lambda x: 0.05 * x[:, 0], Prior({"a": stats.uniform(-1, 2)}), seed=1)
    assert best.marks == ["on its bound; poorly determined"]
    assert best.deviations == pytest.approx([1 / 3**0.5], rel=1e-3)


def test_a_positive_parameter_at_0_is_on_its_bound_and_not_exact():
    best = uqsa.fit(
        lambda x: normal(x[:, 0], -0.05, 0.1), Prior({"a": stats.uniform(0, 5)}), seed=1
    )
    assert best.marks == ["on its bound"]
    assert 0.03 < best.deviations[0] < 0.11


def test_data_that_pull_far_into_the_priors_tail_keep_their_deviation():
    best = uqsa.fit(
        lambda x: normal(x[:, 0], 300, 7),
        Prior({"a": stats.norm(0, 1)}),
        seed=1,
        objective="likelihood",
    )
    assert best.deviations == pytest.approx([7], rel=1e-3)


def test_formulas_get_the_deviation_of_their_tangent():
    def likelihood(x):
        return normal(x[:, 0] - x[:, 2], 1, 0.1) + normal(x[:, 1], 0.5, 0.02)

    table = uqsa.fit(likelihood, BOX, seed=1).summary(["a - c", "square = b^2", "a + c"])
    assert_allclose(table["value"][:2], [1, 0.25], atol=1e-3)
    assert_allclose(table["sd"][["a - c", "square"]], [0.1, 0.02], rtol=2e-3)
    assert list(table["note"]) == ["", "", "poorly determined"]


@pytest.mark.parametrize(("low", "sign"), [(1, -1), (1, 1), (0, -1), (-3, 1)])
def test_a_slope_against_a_bound_gives_the_deviation_of_its_exponential(low, sign):
    prior = Prior({"a": stats.uniform(low, 1), "b": stats.uniform(-5, 10)})
    best = uqsa.fit(lambda x: sign * 1000 * x[:, 0] + normal(x[:, 1], 1, 0.1), prior, seed=1)
    assert best.marks == ["on its bound", ""] and best.poorly_determined.empty
    assert_allclose(best.deviations, [0.001, 0.1], rtol=1e-2)


def test_an_optimum_where_the_function_ends_keeps_its_curvature():
    def likelihood(x):
        return np.where(x[:, 1] < 0.5 + 1e-6, normal(x, [1, 0.5, 2], 0.02).sum(axis=1), np.nan)

    best = uqsa.fit(likelihood, BOX, seed=1)
    assert best.marks == ["", "", ""]
    assert_allclose(best.deviations, 0.02, rtol=1e-3)


def test_a_kink_gives_no_deviation_and_heavy_tails_do():
    prior = Prior({"a": stats.uniform(-5, 10)})
    kinked = uqsa.fit(lambda x: -np.abs(x[:, 0] - 1) / 0.5, prior, seed=1)
    assert kinked.theta == pytest.approx([1], abs=1e-3) and kinked.converged
    assert np.isnan(kinked.deviations).all() and "not smooth" in str(kinked)
    heavy = uqsa.fit(lambda x: stats.cauchy.logpdf(x[:, 0], 1, 0.1), prior, seed=1)
    assert heavy.deviations == pytest.approx([0.1 / 2**0.5], rel=1e-3)
