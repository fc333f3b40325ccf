"""One replica's warm-up, in generations that each do twice the work of the last.

A single flow that starts on several arms gives up all but the one that it happens to learn first.
So each arm gets a scout, a flow of its own, and only grown scouts are merged and weighed.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from uqsa.core.types import Array
from uqsa.densities.mixture import log_sum
from uqsa.densities.resampling import resample
from uqsa.mcmc.flow.density import Flow
from uqsa.mcmc.flow.learner import Learner
from uqsa.mcmc.flow.starts import Starts
from uqsa.mcmc.flow.target import BoxTarget
from uqsa.mcmc.settings import FLOW, SETTINGS

_DRAWS_PER_STEP = 16  # of a flow, to which another is fitted


@dataclass
class FlowReplica:
    size: int  # its number of walkers
    starts: Starts  # of scouts, not yet tried
    regions: list[Learner] = field(default_factory=list)  # once merged, there is one
    scout: Learner | None = None
    generation: int = 0
    scouts: int = 0  # in this generation
    fruitless: int = 0  # the last so many of them
    covered: int | None = None  # windows since the merger
    path: Array | None = None  # (rounds, size, p + 2), the walkers' in the last of those
    missed: Array | None = None  # (n, p), draws of the last sampling at which the flow was too low

    @property
    def learner(self) -> Learner:
        return self.regions[0]

    @property
    def windows(self) -> int:
        """Of covering in this generation."""
        return int(2**self.generation)

    @property
    def ready(self) -> bool:
        return (self.covered or 0) >= self.windows

    def next_generation(self, starts: Starts, missed: Array | None) -> None:
        self.starts, self.generation = self.starts.joined(starts), self.generation + 1
        self.scouts, self.fruitless, self.covered, self.missed = 0, 0, None, missed

    def advance(self, target: BoxTarget, rng: np.random.Generator) -> None:
        """By one window."""
        if self.scout is None and self.covered is None:
            self.scout = self._next_scout(target, rng)
        if self.scout:
            self._explore(self.scout, target, rng)
            return
        if self.covered is None:
            self.regions, self.covered = [self._merged(target, rng)], 0
        # The rate falls to a tenth, and stays there while the other replica catches up.
        done = (self.covered + np.arange(FLOW.rounds) / FLOW.rounds) / self.windows
        rates = FLOW.covering_rate * np.maximum(1 - done, 0.1)
        self.path = self.learner.learn(target, rates, rng, cover=True)
        self.covered += 1

    def _next_scout(self, target: BoxTarget, rng: np.random.Generator) -> Learner | None:
        """From the heaviest start that no region holds, while scouts go on finding mass."""
        x = target.from_free(self.starts.u)
        held = np.any([np.zeros(len(x), bool), *(region.holds(x) for region in self.regions)], 0)
        self.starts = self.starts[~held]
        tired = self.fruitless > self.generation or self.scouts >= FLOW.most_scouts * self.windows
        if not len(self.starts.u) or (tired and not self.starts.urgent.any()):
            return None
        first = np.arange(len(self.starts.u)) == np.lexsort(self.starts.rank)[-1]
        start, self.starts = self.starts[first], self.starts[~first]
        noise = FLOW.first_width * rng.standard_normal(
            (max(self.size, 4 * FLOW.fitting_steps), target.size)
        )
        x = target.from_free(start.u + noise @ start.cholesky[0].T)
        self.scouts += 1
        return Learner(Flow.fitted(x, target, FLOW.fitting_steps // 5, rng), x[: self.size].copy())

    def _explore(self, scout: Learner, target: BoxTarget, rng: np.random.Generator) -> None:
        if scout.log_masses:
            x = scout.draws(_DRAWS_PER_STEP * FLOW.fitting_steps, rng)
            scout.flow = Flow.fitted(x, target, FLOW.fitting_steps, rng)
        rates = FLOW.scouting_rate * np.minimum(3 * (1 - np.arange(FLOW.rounds) / FLOW.rounds), 1)
        scout.learn(target, rates, rng, cover=False)
        masses, known = scout.log_masses, max((x.log_mass for x in self.regions), default=-np.inf)
        if len(masses) == 1:
            return
        gain, left = masses[-1] - masses[-2], FLOW.scouting_windows - len(masses)
        real = known + np.log(SETTINGS.minor_share)
        if left and gain > FLOW.maturity and masses[-1] + left * gain > real:
            return
        new = not any(region.holds(scout.x).mean() > 0.5 for region in self.regions)
        self.fruitless = 0 if new and scout.log_mass > real else self.fruitless + 1
        if not self.regions or scout.log_mass > known - FLOW.depth[0]:
            self.regions.append(scout)
        self.scout = None

    def _merged(self, target: BoxTarget, rng: np.random.Generator) -> Learner:
        """Light regions get more than their share, as they may not have their full size yet."""
        masses = np.fmax([region.log_mass for region in self.regions], -1e300)
        masses = np.where(masses > masses.max() - FLOW.depth[0], masses - masses.max(), -np.inf)
        shares = np.exp(masses / FLOW.flattening - log_sum(masses / FLOW.flattening))
        steps = FLOW.fitting_steps * (int((shares > 0).sum()) + 2 * self.generation)
        counts = np.ceil(_DRAWS_PER_STEP * steps * shares).astype(int)
        # A flow's draws lack the arms that only its walkers have reached.
        x = np.vstack(
            [
                np.vstack(
                    [region.draws(count, rng), np.resize(region.x, (count // 4, target.size))]
                )
                for region, count in zip(self.regions, counts, strict=True)
            ]
        )
        walkers = np.vstack([region.x for region in self.regions])
        walkers = walkers[resample(np.repeat(shares, self.size), self.size)]
        if self.missed is not None:
            some = rng.choice(self.size, int((1 - FLOW.stuck) * self.size), replace=False)
            walkers[some] = rng.choice(self.missed, len(some))
            x = np.vstack([x, rng.choice(self.missed, int((1 - FLOW.stuck) * len(x)))])
        return Learner(Flow.fitted(x, target, steps, rng), rng.permutation(walkers))
