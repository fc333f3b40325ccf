"""Independence Metropolis steps of the untempered chains (Tierney 1994)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels.base import McmcKernel, StepContext
from uqsa.mcmc.settings import SETTINGS


@dataclass
class Independence(McmcKernel):
    """Steps from the proposal density. They ignore the state, so all go into one batch."""

    steps: int = SETTINGS.independence_steps  # of each chain

    name: ClassVar[str] = "independence"

    @classmethod
    def init(cls, u: Array, covariances: Array) -> Self:
        return cls()

    def step(self, chains: Chains, context: StepContext, rng: np.random.Generator) -> Mask:
        q, count = self._density(context), self.steps
        u, log_factors = chains.u[0], chains.log_factors[0]
        points, log_q = q.sample(count * len(u), rng)
        proposed = Chains.at(points.reshape(count, *u.shape), context.target, floor=q.floor)
        log_weights = proposed.log_factors.sum(axis=-1) - log_q.reshape(count, -1)
        hurdles = log_weights + rng.standard_exponential(log_weights.shape)
        current = np.where(q.reaches(log_factors), log_factors.sum(axis=-1) - q.logpdf(u), np.inf)
        moved = np.empty(log_weights.shape, bool)
        for i in range(count):
            np.copyto(current, log_weights[i], where=np.greater(hurdles[i], current, out=moved[i]))
        last = count - 1 - moved[::-1].argmax(axis=0), np.arange(len(u))
        went = moved[last]
        u[went], log_factors[went] = proposed.u[last][went], proposed.log_factors[last][went]
        return moved.reshape(1, -1)

    def _density(self, context: StepContext) -> ProposalDensity:
        return context.proposal


@dataclass
class ModeJump(Independence):
    """Steps from the Laplace mixture, which also covers modes that the draws have missed."""

    name: ClassVar[str] = "mode jump"

    def _density(self, context: StepContext) -> ProposalDensity:
        return context.laplace
