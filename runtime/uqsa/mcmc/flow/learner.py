"""A flow with the walkers that teach it.

In a round each walker is offered a fresh draw of the flow, and the flow is regressed on the
posterior's density at those draws. By itself that is variational inference, which spreads along a
ridge much faster than chains do, but settles for the part that it fits best. So for covering, the
walkers also take local steps and the regression counts them too: they gather where the flow is low.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq

from uqsa.core.types import Array, Mask
from uqsa.densities.proposal import prior_floor
from uqsa.mcmc.flow.density import Flow
from uqsa.mcmc.flow.target import BoxTarget
from uqsa.mcmc.flow.walkers import FIRST_SIZES, INDEPENDENCE, MOVES, TUNED, Walkers
from uqsa.mcmc.settings import FLOW
from uqsa.posterior.evidence import bridged

_LOWEST = -1e9  # stands for the log-density of an impossible point, less that of the best


@dataclass
class Learner:
    flow: Flow
    x: Array  # (n, p), the walkers
    sizes: Array = field(default_factory=FIRST_SIZES.copy)  # (moves,), of their steps
    tallies: Array = field(default_factory=lambda: np.ones((3, len(MOVES))))  # of the last window
    log_masses: list[float] = field(default_factory=list)  # of what they know, after each window
    floor: float = -np.inf  # of the log-prior: the flow's far tails can cost the solver dearly

    @property
    def log_mass(self) -> float:
        return self.log_masses[-1]

    def walkers(self, x: Array, target: BoxTarget, rng: np.random.Generator) -> Walkers:
        log_factors = np.column_stack(target.log_factors(x))
        return Walkers(target, self.flow, x, log_factors, self.sizes, rng)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        x, log_q = self.flow.sample(count, rng)
        return np.asarray(x[np.isfinite(log_q)])

    def holds(self, x: Array) -> Mask:
        """Which points (n, p) lie within the walkers' range in every coordinate."""
        margin = FLOW.margin * self.x.std(axis=0)
        inside = (self.x.min(axis=0) - margin < x) & (x < self.x.max(axis=0) + margin)
        return np.asarray(inside.all(axis=1))

    def learn(
        self, target: BoxTarget, rates: Array, rng: np.random.Generator, *, cover: bool
    ) -> Array:
        """A window, with a round for each of the `rates`. Returns the trace of the walkers."""
        walkers, trace = self.walkers(self.x, target, rng), []
        below, above = FLOW.covering_corners if cover else FLOW.scouting_corners
        memory = 2 * FLOW.covering_memory if cover else FLOW.scouting_memory
        lessons, fresh = deque[tuple[Array, ...]](maxlen=memory), []
        local = np.resize(np.arange(1, len(MOVES)), (len(rates), FLOW.local_steps * cover))
        self.tallies = 0 * self.tallies
        for rate, moves in zip(rates, local.tolist(), strict=True):
            stuck = np.sort(walkers.log_weights)[int(FLOW.stuck * len(self.x))]
            self.floor = prior_floor(walkers.now["log_factors"])
            trace.append(walkers.sweep([*moves, INDEPENDENCE], stuck=stuck, floor=self.floor))
            self._tune(walkers.tallies)
            new = [_lesson(x) for x in [*[walkers.now] * cover, walkers.proposed]]
            lessons.extend(new)
            own, gaps = walkers.log_weights, [log_density - log_q for _, log_density, log_q in new]
            fresh.append(gaps[-1])
            if not np.isfinite(best := max(gap.max() for gap in gaps)):
                continue
            level = best + _level(np.fmax(np.concatenate(gaps) - best, _LOWEST), below, above)
            x, log_density, log_q = map(np.concatenate, zip(*lessons, strict=True))
            loss = {"log_density": log_density, "log_q": log_q, "below": below, "above": above}
            self.flow.train(x, np.full(FLOW.steps, rate), rng, level=level, **loss)
            walkers.follow_flow()
        own = own[np.isfinite(own) & (own < -_LOWEST * 1e9)]
        mass = bridged(own, np.concatenate(fresh[-len(rates) // 4 :])) if own.size else None
        self.log_masses.append(-np.inf if mass is None else mass)
        return np.concatenate(trace)

    def _tune(self, tallies: Array) -> None:
        """Takes over a round's tallies."""
        tried, accepted, _ = tallies[:, TUNED]
        change = np.where(tried > 0, accepted / tried - FLOW.acceptance, 0)
        self.sizes[TUNED] = np.minimum(self.sizes[TUNED] * np.exp(change), 1)
        self.tallies += tallies
        tallies[:] = 0


def _lesson(states: dict[str, Array]) -> tuple[Array, ...]:
    """The points, with the posterior's log-density and the flow's."""
    known = np.isfinite(states["log_q"])
    log_density = np.where(known, states["log_factors"].sum(axis=1), -np.inf)
    return states["x"].copy(), log_density, np.where(known, states["log_q"], 0)


def _level(log_weights: Array, below: float, above: float) -> float:
    """Huber's estimate of their location. They are at most 0."""

    def pull(level: float) -> float:
        return float((log_weights - level).clip(-below, above).sum())

    return float(brentq(pull, log_weights.min() - 1, 1, xtol=0.05))
