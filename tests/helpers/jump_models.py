"""Small stochastic models, and checks of samples against exact distributions."""

from dataclasses import replace

import numpy as np
from scipy import stats

import uqsa
from small_models import describe
from uqsa.engine.system_size import AVOGADRO


def molecular(*arguments, **options):
    """A model in concentrations, in which one unit is one molecule if the volume is 1."""
    return uqsa.compile(describe(*arguments, molarity=1 / AVOGADRO, litres=1.0, **options))


def counted(description):
    """The same laws, marked as propensities."""
    marked = (replace(r, extensive=True, propensity=True) for r in description.reactions)
    return replace(description, reactions=tuple(marked))


def birth_death(birth=10.0, death=1.0):
    return molecular({"X": 0}, {"birth": birth, "death": death}, ["-> X: birth", "X -> : death*X"])


def paths(model, times, theta=None, repeats=20_000, method="ssa", seed=1, **options):
    """Values as (path, time, variable), for a model with one experiment."""
    run = model.simulate(theta, times=times, method=method, repeats=repeats, seed=seed, **options)
    assert not run.status.any()
    return run.values.reshape(repeats, np.size(times), -1)


def fits(sample, distribution):
    """Whether whole numbers pass a chi-square test against a discrete distribution."""
    assert np.allclose(sample, np.round(sample), rtol=0, atol=1e-6)
    edges = np.unique(distribution.ppf(np.linspace(0.002, 0.998, 40)))
    edges = edges[distribution.cdf(edges) < 1 - 1e-9]
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(sample)
    seen = np.bincount(edges.searchsorted(np.round(sample)), minlength=len(expected))
    return stats.chisquare(seen, expected).pvalue > 1e-4
