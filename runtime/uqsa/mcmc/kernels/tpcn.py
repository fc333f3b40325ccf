"""t-preconditioned Crank-Nicolson (tpCN) steps (Cotter et al. 2013; Grumitt et al. 2024).

They move the untempered chains. The proposal leaves the proposal density q invariant, so it is
accepted by the ratio of the weights π/q. A poor fit of q makes it slow, never wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.densities.mixture import log_sum
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels.base import McmcKernel, StepContext, log_step_change
from uqsa.mcmc.settings import SETTINGS


@dataclass
class Tpcn(McmcKernel):
    """A step in all coordinates, within one component of q's mixture.

    The component, and the variance that makes it normal, are first drawn given the state. Where q
    is much too low, all steps of the usual size fail, so there most are short ones.
    """

    log_step: Array  # (1,), at most 0

    name: ClassVar[str] = "tpcn"

    @classmethod
    def init(cls, u: Array, covariances: Array) -> Self:
        return cls(np.full(1, -np.log(u.shape[-1]) / 2))

    def step(self, chains: Chains, context: StepContext, rng: np.random.Generator) -> Mask:
        density, q = context.proposal, context.proposal.mixture
        jitter = np.exp(SETTINGS.jitter * rng.standard_normal((chains.u.shape[1], 1)))
        sizes = self._sizes(jitter, chains.u.shape[2], rng)
        z, volume = density.forward(chains.u[0])
        whitened = q.whitened(z)
        distances = np.vecdot(whitened, whitened)
        terms, nu = q.log_terms(distances), q.degrees_of_freedom
        pick = np.arange(len(z)), (terms + rng.gumbel(size=terms.shape)).argmax(axis=1)
        variance = (nu + distances[pick]) / rng.chisquare(nu + z.shape[1], len(z))
        noise = np.sqrt(variance)[:, None] * rng.standard_normal(z.shape)

        cold = Chains(chains.u[:1], chains.log_factors[:1])
        log_weight = cold.log_factors[0].sum(axis=-1) - log_sum(terms) - volume
        share = _short_share(log_weight - density.usual_weight)
        short = rng.random(len(z)) < share
        least, most = SETTINGS.short_size
        sizes = np.where(short[:, None], least * (most / least) ** rng.random((len(z), 1)), sizes)
        moved = np.sqrt(1 - sizes**2) * whitened[pick] + sizes * noise
        z = q.means[pick[1]] + np.vecdot(q.cholesky[pick[1]], moved[:, None])
        u, log_q = density.backward(z)

        proposed = Chains.at(u[None], context.target, floor=density.floor)
        there = proposed.log_factors[0].sum(axis=-1) - log_q
        back = _short_share(there - density.usual_weight)
        gain = there - log_weight + np.log(np.where(short, back / share, (1 - back) / (1 - share)))
        gain = np.where(density.reaches(cold.log_factors[0]), gain, -np.inf)
        return cold.accept(proposed, gain[None], rng)

    def tune(self, accepted: Mask, tries: float) -> None:
        self.log_step = np.minimum(
            self.log_step + log_step_change(accepted, SETTINGS.tpcn_acceptance, tries), 0
        )

    def merge(self, groups: Sequence[Self]) -> None:
        self.log_step = sum((group.log_step for group in groups), np.zeros(1)) / len(groups)

    def _sizes(self, jitter: Array, size: int, rng: np.random.Generator) -> Array:
        """(C, p) or (C, 1): from 0, which keeps a coordinate, to 1, which draws it anew."""
        return np.asarray(np.minimum(np.exp(self.log_step[0]) * jitter, 1))


@dataclass
class BlockTpcn(Tpcn):
    """A longer step in a random block of the coordinates, which suffers less from a misfit."""

    name: ClassVar[str] = "block tpcn"

    def _sizes(self, jitter: Array, size: int, rng: np.random.Generator) -> Array:
        lots, share = rng.random((len(jitter), size)), np.exp(2 * self.log_step[0])
        block = lots <= np.maximum(share, lots.min(axis=1, keepdims=True))
        return np.asarray(block * np.minimum(1.4 * jitter * min(1, np.sqrt(share * size)), 1))


def _short_share(excess: Array) -> Array:
    """For states whose log π/q is so far above the usual."""
    least, most = SETTINGS.short_share
    return np.asarray(least + (most - least) * (1 + np.tanh(excess - SETTINGS.far_weight)) / 2)
