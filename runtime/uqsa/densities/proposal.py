"""The proposal density q that warm-up fits to the draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.densities.hinges import HingeFlow
from uqsa.densities.mixture import Mixture, fit_mixture

_TRAINING_DRAWS = 4000


@dataclass
class ProposalDensity:
    """A mixture over z, which is u itself or its image under a flow."""

    mixture: Mixture
    floor: float = -np.inf  # of the log-prior: far below it, a simulation may take minutes
    flow: HingeFlow | None = None
    usual_weight: float = np.inf  # the median of log π/q among the draws that it was fitted to

    @classmethod
    def fit(cls, draws: Array, effective: float) -> ProposalDensity:
        """From draws (chain, draw, p), which are worth `effective` independent ones."""
        return cls(fit_mixture(*_split_by_chain(draws), effective))

    @classmethod
    def of_flow(cls, flow: HingeFlow) -> ProposalDensity:
        return cls(Mixture.standard(len(flow.centre)), flow=flow)

    def log_weights(self, u: Array, log_factors: Array) -> Array:
        """log π/q at some of the draws (chain, draw, p), given their log-prior and likelihood."""
        every = np.s_[:, :: -(-u[..., 0].size // _TRAINING_DRAWS)]
        log_q = self.logpdf(u[every].reshape(-1, u.shape[-1]))
        return np.asarray(log_factors[every].sum(axis=-1).ravel() - log_q)

    def reaches(self, log_factors: Array) -> Mask:
        """Whether states (n, 2) may move: what proposals cannot reach, they must not leave."""
        return log_factors[:, 0] > self.floor

    def forward(self, u: Array) -> tuple[Array, Array | float]:
        """z, and log |det dz/du|."""
        return self.flow.forward(u) if self.flow else (u, 0.0)

    def backward(self, z: Array) -> tuple[Array, Array]:
        """u, and log q there."""
        u, volume = self.flow.backward(z) if self.flow else (z, 0.0)
        return u, self.mixture.logpdf(z) + volume

    def logpdf(self, u: Array) -> Array:
        z, volume = self.forward(u)
        return self.mixture.logpdf(z) + volume

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of u, and log q at them."""
        return self.backward(self.mixture.sample(n, rng))


def prior_floor(log_factors: Array) -> float:
    """The log-prior below which no proposal is simulated, from that of the draws."""
    return float(log_factors[..., 0].min() - 10)


def _split_by_chain(draws: Array) -> tuple[Array, Array]:
    """Some of (chain, draw, ·) as rows: those of most chains, and those of the others."""
    chains, length, width = draws.shape
    draws = draws[:, :: -(-chains * length // _TRAINING_DRAWS)]
    held_out = np.isin(np.arange(chains) % 7, [1, 4])
    return draws[~held_out].reshape(-1, width), draws[held_out].reshape(-1, width)
