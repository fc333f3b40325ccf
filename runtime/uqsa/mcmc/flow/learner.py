"""A flow with the walkers that teach it.

In a round each walker is offered a fresh draw of the flow, and the flow is regressed on the
posterior's density at those draws. By itself that is variational inference, which spreads along a
ridge much faster than chains do, but settles for the part that it fits best. So for covering, the
walkers also take local steps and the regression counts them too: they gather where the flow is low.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from uqsa.core.types import Array
from uqsa.mcmc.flow.density import Flow
from uqsa.mcmc.flow.settings import FLOW
from uqsa.mcmc.flow.target import BoxTarget
from uqsa.mcmc.flow.walkers import INDEPENDENCE, MOVES, Walkers
from uqsa.posterior.evidence import bridged

_LOWEST = -1e9  # stands for the log-density of an impossible point


@dataclass
class Learner:
    flow: Flow
    x: Array  # (n, p), the walkers
    log_factors: Array  # (n, 2)
    sizes: Array  # (moves,), of their steps
    tallies: Array  # as those of `Walkers`, in the last window
    log_masses: list[float]  # of the part of the posterior that they know, after each window
    divergence: float = np.inf  # Kullback and Leibler's, of the flow from that part

    @classmethod
    def of(cls, flow: Flow, x: Array, target: BoxTarget) -> Learner:
        sizes, tallies = np.array([1, 0.3, 0.1, 3, 1.0]), np.ones((3, len(MOVES)))
        return cls(flow, x, np.column_stack(target.log_factors(x)), sizes, tallies, [])

    def walkers(self, target: BoxTarget, rng: np.random.Generator) -> Walkers:
        return Walkers(target, self.flow, self.x, self.log_factors, self.sizes, rng)

    def refit(self, target: BoxTarget, steps: int, rng: np.random.Generator) -> None:
        """A new flow like the present one, with its order and its lines chosen for its own draws."""
        x, log_q = self.flow.sample(16 * steps, rng)
        self.flow = Flow.fitted(x[np.isfinite(log_q)], target, steps, rng)

    def learn(
        self, target: BoxTarget, rates: Array, rng: np.random.Generator, *, cover: bool
    ) -> None:
        """A window, with a round for each of the `rates`."""
        walkers, fresh = self.walkers(target, rng), deque[Array](maxlen=len(rates) // 4)
        lessons = deque[tuple[Array, Array, Array]](maxlen=FLOW.pool * (1 + cover))
        local = np.resize(np.arange(1, len(MOVES)), (len(rates), FLOW.local * cover)).tolist()
        self.tallies = 0 * self.tallies
        corners = (FLOW.below2, FLOW.above2) if cover else (FLOW.below, FLOW.above)
        for rate, moves in zip(rates, local, strict=True):
            if cover:
                walkers.sweep(moves, stuck=np.quantile(walkers.log_weights, 0.9))
            walkers.sweep([INDEPENDENCE])
            self._tune(walkers.tallies)
            lessons.extend(map(_lesson, [*[walkers.now] * cover, walkers.proposed]))
            fresh.append(lessons[-1][1] - lessons[-1][2])
            own = walkers.log_weights
            x, log_density, log_q = map(np.concatenate, zip(*lessons, strict=True))
            level = _level((log_density - log_q)[-len(own) * (1 + cover) :], *corners)
            regression = {"log_density": log_density, "log_q": log_q, "level": level}
            self.flow.train(
                x, np.full(FLOW.steps2 if cover else FLOW.steps, rate), rng, below=corners[0], above=corners[1], **regression
            )
            walkers.follow_flow()
        own = own[np.isfinite(own)].clip(max=np.median(own) + 100)
        mass = bridged(own, np.concatenate(fresh)) if own.size else None
        self.log_masses.append(-np.inf if mass is None else mass)
        self.divergence = float(own.mean() - self.log_masses[-1]) if own.size else np.inf

    def _tune(self, tallies: Array) -> None:
        """Takes over a round's tallies. The moves along one axis keep their long steps."""
        tried, accepted, _ = tallies[:, 1:3]
        change = np.where(tried > 0, accepted / tried - FLOW.acceptance, 0)
        self.sizes[1:3] = np.minimum(self.sizes[1:3] * np.exp(change), 1)
        self.tallies += tallies
        tallies[:] = 0


def _lesson(states: dict[str, Array]) -> tuple[Array, Array, Array]:
    log_density = np.fmax(states["log_factors"].sum(axis=1), _LOWEST)
    known = np.isfinite(states["log_q"])
    return np.nan_to_num(states["x"]), np.where(known, log_density, _LOWEST), np.where(known, states["log_q"], 0)


def _level(log_weights: Array, below: float, above: float) -> float:
    """Huber's estimate of their location."""
    low, high = np.quantile(log_weights, [0.0, 1.0]) + [-1, 1]
    return float(brentq(lambda x: (log_weights - x).clip(-below, above).sum(), low, high, xtol=0.05))
