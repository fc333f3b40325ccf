"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), computed by ArviZ."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from uqsa.core.types import Array

RHAT = 1.01
ESS = 400
PARETO_K = 0.7  # above it, importance weights cannot be trusted (Vehtari et al. 2024)
_EVEN = 5.0  # times their mean, below which weights have no tail to speak of


class Diagnostics(NamedTuple):
    r_hat: Array  # (p,) each
    ess_bulk: Array
    ess_tail: Array

    @property
    def least_ess(self) -> float:
        return float(min(self.ess_bulk.min(), self.ess_tail.min()))

    def shortfalls(self, ess: float) -> Array:
        """About how many times as long the run must be, for each parameter."""
        least = np.maximum(np.minimum(self.ess_bulk, self.ess_tail), 1)
        return np.asarray(np.maximum(ess / least, (self.r_hat - 1) / (RHAT - 1)))

    def shortfall(self, ess: float) -> float:
        """At most 1 if the run is long enough."""
        return float(self.shortfalls(ess).max())

    def problems(self, names: Sequence[str], ess: float) -> list[str]:
        found = []
        if (bad := self.r_hat > RHAT).any():
            worst = f"{self.r_hat.max():.3f} for {names[int(self.r_hat.argmax())]}"
            found.append(
                f"The chains disagree: R-hat is above {RHAT} for {bad.sum()} of {len(names)} "
                f"parameters, and {worst}."
            )
        least = np.minimum(self.ess_bulk, self.ess_tail)
        if (bad := least < ess).any():
            found.append(
                f"There are fewer than {ess:g} effective draws for {bad.sum()} of {len(names)} "
                f"parameters, and {least.min():.0f} for {names[int(least.argmin())]}."
            )
        return found


MapRows = Callable[[Callable[[Array], Diagnostics], Array], Diagnostics]
"""Applies a function to the rows of an array, and may share them out to do so."""


def diagnose(draws: Array, map_rows: MapRows) -> Diagnostics:
    """Of draws (chain, draw, p). A parameter that never moved has an infinite R-hat."""
    return map_rows(_diagnosed, np.ascontiguousarray(np.moveaxis(draws, -1, 0)))


def _diagnosed(series: Array) -> Diagnostics:
    with np.errstate(all="ignore"):
        r_hat = array_stats.rhat(series)
        bulk = array_stats.ess(series)
        tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    moved = np.isfinite(r_hat)
    return Diagnostics(np.where(moved, r_hat, np.inf), *np.where(moved, [bulk, tail], 0.0))


def effective_size(series: Array) -> Array:
    """For the mean of (..., chain, draw): much quicker than `diagnose`, as nothing is ranked."""
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(array_stats.ess(series, method="mean"), nan=1.0))


def pareto_k(log_weights: Array) -> float:
    """The shape of the upper tail of importance weights (n,); infinite if it cannot be told.

    k ignores the tail's size, so weights that are all much alike get 0. Nor does a low k rule out
    that a few weights dominate.
    """
    if not np.isfinite(top := log_weights.max()):
        return np.inf
    weights = np.exp(log_weights - top)
    if _EVEN * weights.mean() > 1:
        return 0.0
    if np.count_nonzero(weights) <= 3 * np.sqrt(len(weights)):  # the length of the fitted tail
        return np.inf
    # The copies that Metropolis chains make of a state would break the fit.
    weights *= 1 + np.linspace(0, 1e-9, len(weights))
    try:
        with np.errstate(all="ignore"):
            k = float(array_stats.pareto_khat(weights[None], r_eff=1, tail="right"))
    except ValueError:  # too few weights
        return np.inf
    return k if np.isfinite(k) else np.inf
