"""How little the solver may do while descents only need the way downhill."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np

from uqsa.core.types import Array
from uqsa.optimise.settings import HEADROOM, SAME_PEAK, SOLVER_STEPS
from uqsa.target.target import Target
from uqsa.target.tolerance import ROUGH, loosened_rtol

_UNLIMITED = 1_000_000  # steps, beyond which the solver's own limit serves


@dataclass(frozen=True)
class Economy:
    """A loose tolerance, and a limit on steps: one wild start can cost as much as thousands."""

    rtol: float
    max_steps: int

    @classmethod
    def first(cls, target: Target, given: Array) -> Economy:
        """For a typical draw from the prior, and for each `given` start."""
        economy = cls(loosened_rtol(target.likelihood.rtol, ROUGH), SOLVER_STEPS)
        for u in (target.starts(16, np.random.default_rng(0)), *given[:, None]):
            economy = economy.roomy(target, np.clip(u, target.lower, target.upper))
        return economy

    def about(self, target: Target, best: Array) -> Economy:
        """With which the value at the `best` point (1, p) is about right."""
        likelihood = target.likelihood
        looser = likelihood.error_at(target.to_theta(best)).loosened(SAME_PEAK / 2, rough=True)
        rtol = looser.rtol if looser else likelihood.rtol
        return Economy(rtol, self.max_steps).roomy(target, best)

    @contextmanager
    def applied(self, target: Target) -> Iterator[None]:
        with target.likelihood.rough(self.rtol), target.likelihood.within_steps(self.limit):
            yield

    @property
    def limit(self) -> int | None:
        return self.max_steps if self.max_steps < _UNLIMITED else None

    def roomy(self, target: Target, u: Array) -> Economy:
        """With steps to spare for at least half of the points."""
        likelihood, steps = target.likelihood, self.max_steps
        with likelihood.at_rtol(self.rtol):
            while steps < _UNLIMITED:
                if 2 * likelihood.needing_steps(target.to_theta(u), steps // HEADROOM) <= len(u):
                    break
                steps *= 2
        return Economy(self.rtol, steps)


def few_steps(target: Target, best: Array) -> AbstractContextManager[None]:
    """At full accuracy, gives up trajectories far longer than those of the `best` point (1, p)."""
    economy = Economy(target.likelihood.rtol, HEADROOM * SOLVER_STEPS).roomy(target, best)
    return target.likelihood.within_steps(economy.limit)
