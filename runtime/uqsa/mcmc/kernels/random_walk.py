"""Adaptive random-walk Metropolis (Haario et al. 2001)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array, Mask
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels.base import McmcKernel, StepContext, jittered_steps, log_step_change
from uqsa.mcmc.settings import SETTINGS


@dataclass
class RandomWalk(McmcKernel):
    """Each temperature level learns its own covariance and step size during warm-up."""

    log_step: Array  # (T,)
    cholesky: Array  # (T, p, p), upper factors of the covariances
    sums: Array  # (T, C, p), of the states in this window
    squares: Array  # (T, p, p)
    origin: Array  # (T, C, p), taken from each state so that the squares keep their digits
    seen: int = 0

    name: ClassVar[str] = "metropolis"

    @classmethod
    def init(cls, u: Array, covariances: Array) -> Self:
        return cls(*_scaled_for(covariances), 0 * u, 0 * covariances, u.copy())

    def step(self, chains: Chains, context: StepContext, rng: np.random.Generator) -> Mask:
        u, betas = chains.u, context.betas
        direction = rng.standard_normal(u.shape) @ self.cholesky
        proposed = Chains.at(
            u + direction * jittered_steps(self.log_step, chains, rng), context.target
        )
        return chains.accept(proposed, proposed.log_density(betas) - chains.log_density(betas), rng)

    def tune(self, accepted: Mask, tries: float) -> None:
        self.log_step += log_step_change(accepted, SETTINGS.metropolis_acceptance, tries)

    def begin_window(self, chains: Chains) -> None:
        self.origin = np.broadcast_to(chains.u[:, :1], chains.u.shape).copy()
        self.sums, self.squares, self.seen = 0 * chains.u, 0 * self.cholesky, 0

    def observe(self, chains: Chains) -> None:
        offset = chains.u - self.origin
        self.sums += offset
        self.squares += offset.mT @ offset
        self.seen += 1

    def end_window(self, chains: Chains, *, pooled: bool) -> None:
        """Unless `pooled`, takes the covariance within chains, which spans no gap between modes."""
        count, size = chains.u.shape[1:]
        sums = self.sums.sum(axis=1, keepdims=True) / np.sqrt(count) if pooled else self.sums
        scatter = self.squares - sums.mT @ sums / self.seen
        steps = np.exp(2 * self.log_step)[:, None, None] * (self.cholesky.mT @ self.cholesky)
        # The last proposal keeps the estimate from collapsing where few steps were accepted.
        weight = 3 * size**2
        covariances = (scatter + weight * steps * size / 4) / (count * self.seen + weight)
        covariances += 1e-12 * covariances * np.eye(size)
        self.log_step, self.cholesky = _scaled_for(covariances)

    def for_group(self, members: NDArray[np.intp]) -> Self:
        return replace(
            self,
            log_step=self.log_step.copy(),
            sums=self.sums.take(members, axis=1),
            squares=np.zeros_like(self.squares),
            origin=self.origin.take(members, axis=1),
        )

    def merge(self, groups: Sequence[Self]) -> None:
        self.log_step = np.mean([group.log_step for group in groups], axis=0)
        self.sums = np.concatenate([group.sums for group in groups], axis=1)
        self.squares += sum(group.squares for group in groups)
        self.seen = groups[0].seen


def _scaled_for(covariances: Array) -> tuple[Array, Array]:
    """The log step sizes and Cholesky factors that suit normal targets."""
    log_step = np.full(len(covariances), np.log(2 / np.sqrt(covariances.shape[-1])))
    return log_step, np.asarray(np.linalg.cholesky(covariances, upper=True), float)
