"""Where scouts may start: points on the ridges, with Laplace's approximation of the mass there."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.mcmc.laplace import LaplaceMixture, cholesky_of, slid
from uqsa.mcmc.settings import FLOW, SETTINGS
from uqsa.optimise.economy import Economy
from uqsa.target.target import Target


@dataclass
class Starts:
    u: Array  # (n, p)
    cholesky: Array  # (n, p, p), of the covariances
    log_mass: Array  # (n,), but for a constant
    urgent: Mask  # those that are known to have mass, and so are always tried

    @classmethod
    def of(cls, laplace: LaplaceMixture) -> Starts:
        u, cholesky = laplace.mixture.means, laplace.mixture.cholesky
        urgent = np.zeros(len(u), bool)
        urgent[: len(laplace.shares)] = laplace.shares > SETTINGS.minor_share
        return cls(u, cholesky, laplace.log_density + np.linalg.slogdet(cholesky)[1], urgent)

    @classmethod
    def at(cls, u: Array, target: Target, *, urgent: bool) -> Starts:
        prior, data = target.derivatives(u)
        cholesky = cholesky_of(prior.curvature + data.curvature, target)
        log_mass = prior.value + data.value + np.linalg.slogdet(cholesky)[1]
        return cls(u, cholesky, log_mass, np.full(len(u), urgent))[np.isfinite(log_mass)]

    @classmethod
    def slid_from(cls, u: Array, target: Target, rng: np.random.Generator) -> Starts:
        """By randomised maximum likelihood. Optima lie where the fit is best, and not the mass."""
        with Economy.first(target, u[:1]).applied(target):
            found = slid(u, np.zeros((len(u), target.size, target.size)), target, rng)
        return cls.at(
            np.where(np.isfinite(found.neg_log_p)[:, None], found.u, u), target, urgent=False
        )

    def __getitem__(self, rows: Mask) -> Starts:
        return Starts(*(array[rows] for array in astuple(self)))

    def joined(self, other: Starts) -> Starts:
        """Without those that are too light beside the heaviest."""
        both = Starts(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))
        depth = FLOW.depth[0] + FLOW.depth[1] * self.u.shape[1]
        return both[both.urgent | (both.log_mass > both.log_mass.max(initial=-np.inf) - depth)]

    @property
    def urgent_ones(self) -> Starts:
        return self[self.urgent]

    @property
    def rank(self) -> tuple[Array, Mask]:
        """Keys for `np.lexsort`, by which the one to try next comes last."""
        return self.log_mass, self.urgent
