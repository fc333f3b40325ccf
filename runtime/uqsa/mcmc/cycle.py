"""The cycle of MCMC kernels: each gets turns in proportion to its measured gain per cost.

The gain is the squared jump distance (Pasarica and Gelman 2010). The cost is counted in
evaluations, so that no decision reads a clock.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.mcmc.settings import SETTINGS


@dataclass
class Tally:
    """What an MCMC kernel has done to the untempered chains."""

    jumps: Array  # (p,), the sum of their squares
    accepted: int = 0
    proposed: int = 0
    cost: int = 0

    def add(self, jumps: Array, accepted: Mask) -> None:
        """After a turn that moved the chains by `jumps` (C, p), maybe in several steps each."""
        count = int(np.count_nonzero(accepted))
        # Each of several independence steps goes about as far as all of them together.
        moved = max(int(np.count_nonzero(jumps[:, 0])), 1)
        self.jumps += (jumps * jumps).sum(axis=0) * (
            count / moved if len(accepted) > len(jumps) else 1
        )
        self.accepted += count
        self.proposed += len(accepted)
        self.cost += max(len(accepted), len(jumps)) + SETTINGS.turn_cost

    @property
    def acceptance(self) -> float:
        return self.accepted / self.proposed

    @classmethod
    def totals(cls, parts: Iterable[Mapping[str, Tally]]) -> dict[str, Tally]:
        """By the name of the MCMC kernel."""
        found: dict[str, Tally] = {}
        for name, tally in (item for part in parts for item in part.items()):
            total = found.setdefault(name, cls(np.zeros_like(tally.jumps)))
            total.jumps += tally.jumps
            total.accepted += tally.accepted
            total.proposed += tally.proposed
            total.cost += tally.cost
        return found


def even_cycle(names: Sequence[str]) -> list[str]:
    return list(names) * (SETTINGS.cycle // max(len(names), 1))


def earned_cycle(tallies: Mapping[str, Tally]) -> list[str]:
    """Each parameter has an equal say, so that the quick ones do not outvote the slow."""
    gains = np.array([tally.jumps / tally.cost for tally in tallies.values()]) + 1e-300
    shares = (gains / gains.sum(axis=0)).mean(axis=1)
    bounds = np.round(shares.cumsum() * (SETTINGS.cycle - len(shares))).astype(int)
    counts = zip(tallies, 1 + np.diff(bounds, prepend=0), strict=True)
    turns = [((i + 0.5) / count, name) for name, count in counts for i in range(count)]
    return [name for _, name in sorted(turns)]
