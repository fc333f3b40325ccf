"""Quick ways to a prior give what the libraries' own do."""

import numpy as np
import pytest
import pyvinecopulib as pv
from numpy.testing import assert_allclose
from scipy import stats

from uqsa.priors.copula import fit_copula
from uqsa.priors.elementary import Elementary


@pytest.mark.parametrize("family", ["norm", "uniform"])
def test_elementary_distributions_are_scipys(family):
    own, theirs = Elementary(family, -1.3, 2.1), getattr(stats, family)(-1.3, 2.1)
    x, u = [-np.inf, -40, -1.3, 0.1, 0.8, 30, np.inf], np.array([0, 1e-200, 0.3, 0.5, 1])
    assert own.support() == theirs.support()
    for name, at in (("cdf", x), ("sf", x), ("ppf", u), ("isf", u)):
        assert_allclose(getattr(own, name)(at), getattr(theirs, name)(at), rtol=1e-13)
    assert not any(Elementary.covers(family, 0, width) for width in (0, -1, np.inf, np.nan))


def test_the_copula_is_that_of_trying_every_family_on_every_pair():
    x = np.random.default_rng(1).normal(size=(1500, 5))
    x[:, 1] += x[:, 0] ** 2  # a bend
    x[:, 2] *= np.exp(x[:, 0])  # a funnel
    x[:, 3] += x[:, 1]
    u, family = pv.to_pseudo_obs(x), pv.BicopFamily
    families = [family.indep, family.gaussian, family.tll]
    controls = pv.FitControlsVinecop(
        families, "mle", tree_criterion="hoeffd", selection_criterion="bic"
    )
    own, whole = fit_copula(u), pv.Vinecop.from_data(u, controls)
    assert {x for tree in own.families for x in tree} == set(families)
    assert_allclose(own.logpdf(u), whole.logpdf(u), atol=0.01)
