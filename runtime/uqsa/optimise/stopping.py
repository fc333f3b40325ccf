"""The stopping rule of a search: which populations end, and how many more begin."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.optimise.population import stall
from uqsa.optimise.rounds import Counts
from uqsa.optimise.settings import PATIENCE, SAME_PEAK, SearchSettings


@dataclass(frozen=True)
class Standings:
    """Of `count` populations, by the -log p of their ends in the order in which those came."""

    settings: SearchSettings
    neg_log_p: Array
    population: Counts  # of each end
    count: int

    @cached_property
    def bests(self) -> Array:
        bests = np.full(self.count, np.inf)
        np.minimum.at(bests, self.population, self.neg_log_p)
        return bests

    @cached_property
    def leading(self) -> Mask:
        """The populations that have reached the best value."""
        return np.asarray(self.bests < self.bests.min(initial=np.inf) + SAME_PEAK)

    @cached_property
    def stalls(self) -> Counts:
        return np.array([stall(self.neg_log_p[self.population == k]) for k in range(self.count)])

    @property
    def agreeing(self) -> int:
        return int(self.leading.sum())

    def plain(self, helped: bool) -> bool:
        """Whether all the draws reached the best value. The first may have been `helped`."""
        drawn = self.neg_log_p[self.population >= helped]
        return bool((drawn < self.bests.min() + SAME_PEAK).all())

    def resting(self, active: Counts, under_way: Array) -> Counts:
        """Those of the `active` that have not improved lately, nor will by a descent `under_way`.

        The leaders search about one value, so their failures add up; but each must have tried.
        """
        stalls = self.stalls
        exhausted = stalls[self.leading].sum() >= self.settings.joint_patience
        tried = stalls >= min(self.settings.patience, PATIENCE[0])
        rests = np.where(self.leading, exhausted & tried, stalls >= self.settings.patience)
        return active[rests[active] & (self.bests[active] <= under_way + SAME_PEAK)]

    def wanted(self, active: Counts, twins: int) -> int:
        """Further populations, for the values at which others have ended, and the best's twins."""
        bests = np.sort(np.delete(self.bests, active))
        optima = 1 + twins + int((np.diff(bests[np.isfinite(bests)]) > SAME_PEAK).sum())
        return max(self.settings.populations_for(optima) - self.count, 0)
