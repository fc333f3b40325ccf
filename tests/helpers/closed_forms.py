"""Functions whose sensitivity indices are known exactly."""

import itertools
import math

import numpy as np
from scipy.signal import lfilter

ISHIGAMI_RANGES = dict.fromkeys(["x1", "x2", "x3"], (-np.pi, np.pi))
_V1, _V2, _V13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
ISHIGAMI_FIRST = np.array([_V1, _V2, 0]) / (_V1 + _V2 + _V13)
ISHIGAMI_TOTAL = np.array([_V1 + _V13, _V2, _V13]) / (_V1 + _V2 + _V13)


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


_A = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
_PARTS = 1 / (3 * (1 + _A) ** 2)
G_RANGES = {f"x{i + 1}": (0, 1) for i in range(len(_A))}
G_FIRST = _PARTS / (np.prod(1 + _PARTS) - 1)
G_TOTAL = G_FIRST * np.prod(1 + _PARTS) / (1 + _PARTS)


def g_function(x):
    return np.prod((abs(4 * x - 2) + _A) / (1 + _A), axis=1)


COVARIANCE = np.array([[1, 0.6, 0, 0], [0.6, 1, -0.3, 0], [0, -0.3, 1, 0], [0, 0, 0, 1]])
WEIGHTS = np.array([1.0, 2.0, 1.0, 0.0])


def gaussian_chains(seed, draws, chains=1, autocorrelation=0.0, covariance=COVARIANCE):
    noise = np.random.default_rng(seed).normal(size=(chains, draws + 1000, len(covariance)))
    walk = lfilter([math.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise, axis=1)
    return walk[:, 1000:] @ np.linalg.cholesky(covariance).T


def gaussian_share(known, weights=WEIGHTS, covariance=COVARIANCE):
    """Var E[w·x | x_known] / Var(w·x)."""
    known = list(known)
    cross = (covariance @ weights)[known]
    explained = cross @ np.linalg.solve(covariance[np.ix_(known, known)], cross)
    return explained / (weights @ covariance @ weights)


def gaussian_shapley(weights=WEIGHTS, covariance=COVARIANCE):
    p = len(weights)
    effects = np.zeros(p)
    for size in range(1, p + 1):
        for known in itertools.combinations(range(p), size):
            share = gaussian_share(known, weights, covariance)
            for i in range(p):
                sign, others = (1, size - 1) if i in known else (-1, size)
                effects[i] += sign * share / (p * math.comb(p - 1, others))
    return effects


GAUSSIAN_FIRST = np.array([gaussian_share([i]) for i in range(4)])


def coverage_and_width(results, name, truth):
    """How often the intervals hold the truth, and their width over the least that would do."""
    value, low, high = (
        np.array([getattr(result, name + end).to_numpy()[:, 0] for result in results])
        for end in ("", "_low", "_high")
    )
    needed = 2 * 1.96 * np.sqrt(((value - truth) ** 2).mean(axis=0))
    covered = (low <= truth + 1e-12) & (truth - 1e-12 <= high)
    return covered.mean(), ((high - low).mean(axis=0) / np.maximum(needed, 1e-12)).max()
