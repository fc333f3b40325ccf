"""Where descents have ended, and which of them found the same optimum."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array, Mask
from uqsa.optimise.descent import Descent, descend
from uqsa.optimise.economy import few_steps
from uqsa.optimise.settings import FINE, KEPT, SAME_LEVEL, SAME_PEAK
from uqsa.optimise.settling import settle
from uqsa.target.target import Target


@dataclass(frozen=True)
class Ends:
    u: Array  # (n, p)
    neg_log_p: Array
    finished: Mask
    rtol: float | None = None  # the solver's, once it has been checked

    @property
    def count(self) -> int:
        return len(self.neg_log_p)

    @property
    def best(self) -> float:
        return float(self.neg_log_p.min(initial=np.inf))

    @property
    def at_best(self) -> NDArray[np.intp]:
        """Those that reached the best value, or one that the data cannot tell from it."""
        return np.flatnonzero(self.neg_log_p < self.best + SAME_PEAK)

    def peaks(self, target: Target) -> list[NDArray[np.intp]]:
        """Those `at_best`, for each of up to `KEPT` separate optima, the best first."""
        left = self.at_best[np.argsort(self.neg_log_p[self.at_best], kind="stable")]
        found: list[NDArray[np.intp]] = []
        levels = self.best, self.neg_log_p[left].max()
        while left.size and len(found) < KEPT:
            same = connected(target, self.u[left[0]], self.u[left], *levels) | (left == left[0])
            found.append(left[same])
            left = left[~same]
        return found

    def extended(self, more: Descent) -> Ends:
        u, neg_log_p = np.vstack([self.u, more.u]), np.append(self.neg_log_p, more.neg_log_p)
        return Ends(u, neg_log_p, np.append(self.finished, more.finished), self.rtol)

    def restore_rtol(self, target: Target) -> None:
        """Gives the likelihood the tolerance at which the ends were ranked."""
        target.likelihood.rtol = self.rtol or target.likelihood.first_rtol

    def refined(self, target: Target, rows: NDArray[np.intp], tolerance: float) -> Ends:
        """With the descents of these rows taken further, at the full accuracy of the solver."""
        u, neg_log_p, finished = self.u.copy(), self.neg_log_p.copy(), self.finished.copy()
        with few_steps(target, u[[neg_log_p.argmin()]]):
            found = descend(target, u[rows], tolerance=tolerance, iterations=100)
        u[rows], neg_log_p[rows], finished[rows] = found
        return replace(self, u=u, neg_log_p=neg_log_p, finished=finished)

    def settled(self, target: Target) -> Ends:
        """Ranked by their fit, and not by the solver's error."""
        found = Descent(self.u, self.neg_log_p, self.finished)
        found, accuracy = settle(target, found, error=SAME_LEVEL, tolerance=FINE)
        return Ends(*found, accuracy.rtol)


def connected(target: Target, u: Array, others: Array, low: float, high: float) -> Mask:
    """Which of the `others` lie on one floor with u (p,), whose -log p is from `low` to `high`.

    The floor of a bent valley is no straight line, so the midpoint may first slide down, with the
    parameter in which the two differ most held.
    """
    middle, margin = u + 0.45 * (others - u), 5 * SAME_LEVEL
    between = -target.log_density(middle)
    if (apart := between > high + margin).any():
        distance = np.abs(others[apart] - u) / target.prior_scale
        held = distance == distance.max(axis=1, keepdims=True)
        slid = descend(target, middle[apart], tolerance=0.05, iterations=20, held=held)
        between[apart] = slid.neg_log_p
    return (low - margin <= between) & (between <= high + margin)
