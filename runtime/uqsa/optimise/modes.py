"""Clusters the ends of a search into distinct modes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqsa.core.errors import UqsaError
from uqsa.core.types import Array, Mask
from uqsa.optimise.descent import descend
from uqsa.optimise.economy import few_steps
from uqsa.optimise.ends import Ends, connected
from uqsa.optimise.settings import SAME_LEVEL
from uqsa.optimise.settling import depth_of_rivals, settle
from uqsa.target.target import Target
from uqsa.target.tolerance import AIM, Accuracy

_MOST_MODES = 16
POLISHED = 1e-4  # the gain of log-density at which an optimum has been reached
_BOTTOMLESS = 1e12  # stands for an infinite depth, which JSON cannot hold


@dataclass
class Modes:
    """Distinct local optima, the best first."""

    u: Array  # (m, p)
    neg_log_p: Array
    found: NDArray[np.int64]  # by how many starts
    curvature: Array  # (m, p, p), of -log p
    accuracy: Accuracy  # at the best and its rivals


def distinct_modes(target: Target, ends: Ends) -> Modes:
    """Leaves the likelihood at the tolerance that they need."""
    if not np.isfinite(ends.neg_log_p).any():
        likelihood = target.likelihood
        raise UqsaError(
            f"all {len(ends.neg_log_p)} starts failed; the commonest cause in "
            f"{likelihood.evaluations} evaluations: {likelihood.commonest_failure()}. Check that "
            "the model runs at its nominal values, and that the prior is on the right scale"
        )
    ends.restore_rtol(target)
    depth = depth_of_rivals(target)
    ceiling = ends.best + depth
    order = _usable(ends.neg_log_p, ends.finished, ceiling)
    u, neg_log_p = ends.u[order], ends.neg_log_p[order]
    leaders, found = _cluster(target, u, neg_log_p, np.ones(len(order), np.int64))
    with few_steps(target, u[:1]):
        polished = descend(target, u[leaders], tolerance=POLISHED, iterations=100, to_beat=ceiling)
    polished, accuracy = settle(target, polished, error=AIM, tolerance=POLISHED)
    order = _usable(polished.neg_log_p, polished.finished, polished.neg_log_p.min() + depth)
    u, neg_log_p = polished.u[order], polished.neg_log_p[order]
    leaders, found = _cluster(target, u, neg_log_p, found[order])
    prior, data = target.derivatives(u[leaders])
    return Modes(u[leaders], neg_log_p[leaders], found, prior.curvature + data.curvature, accuracy)


def _usable(neg_log_p: Array, finished: Mask, ceiling: float) -> NDArray[np.intp]:
    """The best first. An end that was given up is no optimum, but a low one may lead to one."""
    order = np.argsort(neg_log_p, kind="stable")
    return order[(finished & np.isfinite(neg_log_p) | (neg_log_p < ceiling))[order]]


def _cluster(
    target: Target, ends: Array, neg_log_p: Array, counts: NDArray[np.int64]
) -> tuple[list[int], NDArray[np.int64]]:
    """Ends, the best first, are one mode if they are level and no barrier lies between them."""
    leaders: list[int] = []
    found = []
    left = np.arange(len(ends))
    while left.size and len(leaders) < _MOST_MODES:
        leader, rest = left[0], left[1:]
        same = rest[neg_log_p[rest] < neg_log_p[leader] + SAME_LEVEL]
        if same.size:
            same = same[connected(target, ends[leader], ends[same], -np.inf, neg_log_p[leader])]
        leaders.append(int(leader))
        found.append(counts[leader] + counts[same].sum())
        left = np.setdiff1d(rest, same)
    return leaders, np.array(found, np.int64)


@dataclass
class Optima:
    """The local optima that a search met, also those without mass: more data may favour them."""

    theta: Array  # (m, p)
    depth: float  # of log-density below the best, down to which none that was met is left out

    @classmethod
    def of(cls, modes: Modes, ends: Ends, target: Target, *, thorough: bool) -> "Optima":
        """Unless it was `thorough`, the search will have missed modes."""
        unlisted = np.sort(ends.neg_log_p)[modes.found.sum() :]
        depth = min(float(unlisted.min(initial=np.inf)) - ends.best, _BOTTOMLESS)
        return cls(target.to_theta(modes.u), depth if thorough else 0.0)

    @property
    def statistics(self) -> dict[str, Any]:
        return {"optima": self.theta.tolist(), "optima_depth": self.depth}

    @classmethod
    def stored(cls, statistics: Mapping[str, Any]) -> "Optima":
        return cls(np.array(statistics["optima"]), statistics["optima_depth"])
