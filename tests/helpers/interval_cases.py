"""Samples whose indices are known exactly, and how often intervals hold those."""

import itertools

import numpy as np

import closed_forms as exact
import uqsa


def powers_of_ten(rng, n):
    x = rng.normal(size=(n, 3))
    return x, 10 ** x[:, 0] + 10 ** x[:, 1]


def ishigami(rng, n):
    x = rng.uniform(-np.pi, np.pi, (n, 3))
    return x, exact.ishigami(x)


def g_function(rng, n):
    x = rng.random((n, 8))
    return x, exact.g_function(x)


def correlated(rng, n):
    x = exact.gaussian_chains(rng, n)
    return x, x @ exact.WEIGHTS


def chains(rng, n):
    x = exact.gaussian_chains(rng, n // 4, 4, 0.9)
    return x, x @ exact.WEIGHTS


_UNORDERED = np.array([0.0, 3, -1, 2, -2, 1])


def discrete(rng, n):
    """Six unordered levels, a count, a rare switch, and an idle input with three levels."""
    x = np.c_[
        rng.integers(6, size=n), rng.poisson(2, n), rng.random(n) < 0.1, rng.integers(3, size=n)
    ]
    return x, _UNORDERED[x[:, 0]] + x[:, 1] + 3 * x[:, 2]


def threshold(rng, n):
    x = rng.random((n, 2))
    return x, (x[:, 0] > 0.7) + x[:, 1] / 2


def one_long_tail(rng, n):
    """Half of the variance is in a tail that a sample hardly sees."""
    x = rng.normal(size=(n, 2))
    return x, np.exp(1.5 * x[:, 0]) + np.sqrt(np.expm1(2.25) * np.exp(2.25)) * x[:, 1]


def _shares(*variances):
    return np.array(variances) / sum(variances)


_ADDITIVE = {
    "10^x + 10^y": (powers_of_ten, _shares(1, 1, 0)),
    "discrete": (discrete, _shares(_UNORDERED.var(), 2, 0.81, 0)),
    "threshold": (threshold, _shares(0.21, 1 / 48)),
    "one long tail": (one_long_tail, _shares(1, 1)),
}


def _mu_star(function, ranges):
    """The mean over all pairs of points that are half of the grid of four levels apart."""
    axes = [np.linspace(*ends, 4) for ends in ranges.values()]
    y = function(np.array(list(itertools.product(*axes)))).reshape([4] * len(axes))
    return np.array(
        [abs(y.take([2, 3], i) - y.take([0, 1], i)).mean() * 1.5 for i in range(y.ndim)]
    )


def _paths(function, ranges):
    return (lambda rng, n: (uqsa.designs.morris(ranges, n, rng), function)), _mu_star(
        function, ranges
    )


CASES = {
    "binned_sobol": _ADDITIVE
    | {
        "Ishigami": (ishigami, exact.ISHIGAMI_FIRST),
        "g-function": (g_function, exact.G_FIRST),
        "correlated": (correlated, exact.GAUSSIAN_FIRST),
        "chains": (chains, exact.GAUSSIAN_FIRST),
    },
    "shapley": _ADDITIVE
    | {
        "Ishigami": (ishigami, (exact.ISHIGAMI_FIRST + exact.ISHIGAMI_TOTAL) / 2),
        "correlated": (correlated, exact.gaussian_shapley()),
        "chains": (chains, exact.gaussian_shapley()),
    },
    "morris": {
        "Ishigami": _paths(exact.ishigami, exact.ISHIGAMI_RANGES),
        "g-function": _paths(exact.g_function, exact.G_RANGES),
        "product": _paths(lambda x: x.prod(axis=1), dict.fromkeys("abcd", (0.2, 1))),
        "exponential": _paths(lambda x: np.exp(x.sum(axis=1)), dict.fromkeys("abcde", (0, 1.5))),
    },
}
_TABLES = {"binned_sobol": "first", "shapley": "effects", "morris": "mu_star"}


def coverage(method, case, n, seeds):
    """Per input, the share of the intervals that hold the truth, and their mean width."""
    sample, truth = CASES[method][case]
    analyse = getattr(uqsa, method)
    results = [analyse(*sample(np.random.default_rng([s, n, 1]), n)) for s in range(seeds)]
    low, high = (
        np.array([getattr(result, _TABLES[method] + end).iloc[:, 0] for result in results])
        for end in ("_low", "_high")
    )
    return ((low <= truth + 1e-9) & (truth - 1e-9 <= high)).mean(axis=0), (high - low).mean(axis=0)
