"""Simplified manifold MALA (Girolami and Calderhead 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.kernels.base import McmcKernel, StepContext, jittered_steps, log_step_change
from uqsa.mcmc.settings import SETTINGS


@dataclass
class Smmala(McmcKernel):
    """The metric is the tempered Fisher information plus the prior's curvature."""

    log_step: Array  # (T,)

    name: ClassVar[str] = "smmala"
    needs_derivatives: ClassVar[bool] = True

    @classmethod
    def init(cls, u: Array, covariances: Array) -> Self:
        return cls(np.full(len(u), -0.5))

    def step(self, chains: Chains, context: StepContext, rng: np.random.Generator) -> Mask:
        size, betas = jittered_steps(self.log_step, chains, rng), context.betas
        noise = rng.standard_normal(chains.u.shape)
        cholesky, drift, volume = _geometry(chains, betas, size)
        move = np.linalg.solve(cholesky.mT, (drift + size * noise)[..., None])[..., 0]
        proposed = Chains.at(chains.u + move, context.target, derivatives=True)
        cholesky, drift, volume_there = _geometry(proposed, betas, size)
        back = (-(cholesky.mT @ move[..., None])[..., 0] - drift) / size
        hastings = volume_there - volume - 0.5 * (back**2 - noise**2).sum(axis=-1)
        gain = proposed.log_density(betas) - chains.log_density(betas)
        return chains.accept(proposed, gain + hastings, rng)

    def tune(self, accepted: Mask, tries: float) -> None:
        self.log_step += log_step_change(accepted, SETTINGS.smmala_acceptance, tries)

    def merge(self, groups: Sequence[Self]) -> None:
        self.log_step = np.mean([group.log_step for group in groups], axis=0)


def _geometry(chains: Chains, betas: Array, size: Array) -> tuple[Array, Array, Array]:
    """The metric's Cholesky factor L, the drift in the coordinates Lᵀu, and log det L."""
    assert chains.gradients is not None and chains.curvatures is not None
    beta, p = betas[:, None, None], chains.u.shape[-1]
    gradient = chains.gradients[:, :, 0] + beta * chains.gradients[:, :, 1]
    metric = chains.curvatures[:, :, 0] + beta[..., None] * chains.curvatures[:, :, 1]
    cholesky = np.linalg.cholesky(metric + (1e-11 * np.abs(metric) + 1e-200) * np.eye(p))
    whitened = np.linalg.solve(cholesky, gradient[..., None])[..., 0]
    # Far out, the whole drift would overshoot and never be accepted (Atchadé 2006).
    excess = np.linalg.norm(whitened, axis=-1, keepdims=True) / (2 * np.sqrt(p) + 2)
    drift = np.minimum(size**2 / 2, 1) * whitened / np.maximum(excess, 1)
    return (
        np.asarray(cholesky),
        drift,
        np.log(np.diagonal(cholesky, axis1=-2, axis2=-1)).sum(axis=-1),
    )
