"""The log evidence by optimal bridge sampling (Meng and Wong 1996).

The bridge runs from the posterior draws to a density that was fitted to other draws, those of the
warm-up. Its error follows Frühwirth-Schnatter (2004), with the chains' autocorrelation.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from uqsa.core.types import Array
from uqsa.posterior.diagnostics import effective_size
from uqsa.target.target import Target

DRAWS = 8000  # from the densities of all replicas together
_LARGEST_ERROR = 0.25  # beyond it the two densities hardly overlap, and the error itself is unsure


class Density(Protocol):
    """Over u, and normalised."""

    def logpdf(self, u: Array) -> Array: ...

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws (n, p), and the log-density at them."""


def bridged(own: Array, other: Array, odds: float = 0.0) -> float | None:
    """The log of π's integral, from log π/q at draws of π and of q; None if they do not overlap.

    `odds` is the log of how many times as much the first draws are worth.
    """

    def imbalance(estimate: float) -> float:
        there = expit(other - estimate + odds).mean()
        return float(there - np.exp(odds) * expit(estimate - own - odds).mean())

    low, high = own.min() - 50, own.max() + 50
    return float(brentq(imbalance, low, high)) if imbalance(low) > 0 > imbalance(high) else None


def log_evidence(
    u: Array,
    log_density: Array,
    density: Density,
    target: Target,
    rng: np.random.Generator,
    count: int,
) -> tuple[float, float] | None:
    """From draws (chain, draw, p) and `count` of the density, with its error; None if unsure."""
    own = log_density - np.array([density.logpdf(chain) for chain in u])
    x, log_q = density.sample(count, rng)
    other = target.log_density(x) - log_q
    odds = np.log(float(effective_size(own)) / count)
    if (estimate := bridged(own, other, odds)) is None:
        return None
    there, here = expit(other - estimate + odds), expit(estimate - own - odds)
    variance = there.var() / there.mean() ** 2 / count
    variance += here.var() / here.mean() ** 2 / effective_size(here)
    error = float(np.sqrt(variance))
    return (estimate, error) if error < _LARGEST_ERROR else None


def combined(estimates: Sequence[Sequence[float]]) -> tuple[float, float] | None:
    """The mean of independent estimates with their errors. Its error includes their scatter."""
    if not estimates:
        return None
    values, errors = np.transpose(estimates)
    variance = ((errors**2).mean() + values.var(ddof=1)) / len(values)
    return float(values.mean()), float(np.sqrt(variance))
