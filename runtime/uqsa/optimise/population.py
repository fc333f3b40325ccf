"""One population of a search: the optima that it has found, and the starts that it makes."""

from typing import NamedTuple

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.optimise import settings
from uqsa.target.target import Target


class Start(NamedTuple):
    """With a `stiffness` (p,) in prior scales, a continuation first leads from `u` to `goal`."""

    u: Array
    goal: Array | float = 0.0
    stiffness: Array | float = 0.0


def stall(neg_log_p: Array) -> int:
    """How many of a population's ends, in the order in which they came, follow its best value."""
    reached = neg_log_p <= neg_log_p.min(initial=np.inf) + settings.SAME_PEAK
    return int(reached.size - 1 - reached.argmax()) if reached.size else 0


class Population:
    """`draws` (n, p) are `Target.starts`, enough for its own; `u` are its ends so far."""

    def __init__(
        self, target: Target, rng: np.random.Generator, draws: Array, u: Array, neg_log_p: Array
    ) -> None:
        self._scale, self._rng = target.prior_scale, rng
        reach = target.centre + settings.FARTHEST * np.outer([-1, 1], self._scale)
        self._draws, self._range = np.clip(draws, *reach), np.clip(target.extent, *reach)
        self._centre = np.median(self._draws, axis=0)
        self._bounds = target.lower, target.upper
        self._kinetic = settings.kinetic_parameters(target.likelihood)
        self._optima, self._values, self._found = u[:0], neg_log_p[:0], np.empty(0)
        self._history = neg_log_p[:0]
        self.add(u, neg_log_p)

    @property
    def best(self) -> float:
        return float(self._values.min(initial=np.inf))

    def add(self, u: Array, neg_log_p: Array) -> None:
        """Keeps optima that differ in level and in place, and counts the others as their copies."""
        self._history = np.append(self._history, neg_log_p)
        values = np.append(self._values, neg_log_p)
        order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        u, values = np.vstack([self._optima, u])[order], values[order]
        copies = np.append(self._found, np.ones(len(neg_log_p)))[order]
        kept: list[int] = []
        found, left = [], np.arange(len(u))
        while left.size and len(kept) < settings.KEPT:
            kept.append(first := left[0])
            niche = settings.SAME_PEAK + settings.NICHE * (values[left] - values[0])
            distance = np.abs((u[left] - u[first]) / self._scale).max(axis=1)
            differs = (values[left] > values[first] + niche) & (distance > settings.APART)
            found.append(copies[left[~differs]].sum())
            left = left[differs]
        self._optima, self._values, self._found = u[kept], values[kept], np.array(found)

    def founder(self) -> Start:
        """A draw, mostly drawn in towards the middle, where more processes act.

        Of many parameters, some are always far out. Of few, the draws cover the middle anyway.
        """
        narrowest = max(settings.NARROWEST, 1 / len(self._centre))
        spread = min(narrowest ** self._rng.uniform(-1 / 3, 1), 1)
        return Start(self._centre + spread * self._offset())

    def offspring(self) -> Start:
        """A cross of two optima, one with some parameters taken far away, or a fresh draw."""
        if not self._values.size or (lot := self._rng.random()) < settings.IMMIGRANTS:
            return self.founder()
        # A good optimum that was seldom found: from one with a wide basin, starts come back.
        ranks = np.arange(1, len(self._found) + 1)
        first = self._chosen(1 / (self._found * ranks**2))
        # Optima that have long been crossed in vain only give each other back.
        crossed = settings.CROSSED / max(stall(self._history) / settings.KEPT, 1)
        if lot < 1 - crossed or len(ranks) == 1:
            return self._mutant(self._optima[first])
        second = self._chosen((ranks != ranks[first]) / ranks**2)
        return self._cross(self._optima[first], self._optima[second])

    def _cross(self, first: Array, second: Array) -> Start:
        """Each parameter from either, or all from one point between them."""
        rng, shape = self._rng, settings.MIDWAY
        blended = rng.random() < settings.BLENDED
        shares = rng.beta(shape, shape) if blended else rng.integers(2, size=len(first))
        return Start(first + shares * (second - first) + settings.NARROWEST * self._offset())

    def _mutant(self, parent: Array) -> Start:
        rng, some = self._rng, self._some(int((len(self._kinetic) + 1) ** self._rng.random()))
        drawn = rng.uniform(*self._range)
        if rng.random() < settings.JUMPS:
            return Start(np.where(some, drawn, parent))
        # From nearer, or only from within the prior's bulk, nearly all come back.
        way = rng.uniform(*settings.PUSH, len(parent)) * np.ptp(self._range, axis=0)
        goal = np.clip(parent + np.sign(drawn - parent) * way, *self._bounds)
        stiffness = np.exp(rng.uniform(*np.log(settings.STIFFNESS)))
        return Start(parent, goal, some * stiffness / some.sum())

    def _chosen(self, weights: Array) -> int:
        return int(self._rng.choice(len(weights), p=weights / weights.sum()))

    def _some(self, count: int) -> Mask:
        """So many of the kinetic parameters."""
        some = np.zeros(len(self._centre), bool)
        some[self._rng.permutation(self._kinetic)[:count]] = True
        return some

    def _offset(self) -> Array:
        return np.asarray(self._rng.choice(self._draws) - self._centre)
