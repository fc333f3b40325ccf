"""A multivariate normal prior, truncated to a box."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # which imports its parts at their first use
from numpy.typing import ArrayLike

from uqsa.core.errors import UqsaError
from uqsa.core.types import Array
from uqsa.priors.factor import bounds_from_json, bounds_to_json

_LEAST_MASS = 1e-4  # draws are by rejection


class MultivariateNormal:
    def __init__(
        self, names: Sequence[str], mean: ArrayLike, covariance: ArrayLike, bounds: Array
    ) -> None:
        self.names, self.bounds = tuple(names), bounds
        self._mean, self._covariance = np.array(mean, float), np.array(covariance, float)
        if self._mean.shape != (len(names),):
            raise UqsaError(f"the joint prior of {self.names} has {self._mean.size} dimensions")
        try:
            self._root = np.linalg.cholesky(self._covariance)
        except np.linalg.LinAlgError:
            raise UqsaError(f"the covariance of {self.names} is not positive definite") from None
        self._precision = np.linalg.inv(self._covariance)
        self._bounded = np.asarray(np.isfinite(bounds).any(axis=1))
        self._mass = self._mass_within_bounds()
        if not self._mass > _LEAST_MASS:
            raise UqsaError(f"the joint prior of {self.names} has almost no mass within its bounds")
        volume = np.log(np.diag(self._root) * np.sqrt(2 * np.pi)).sum()
        self._constant = -volume - np.log(self._mass)

    def _mass_within_bounds(self) -> float:
        cut = self._bounded
        if not cut.any():
            return 1.0
        covariance = self._covariance[np.ix_(cut, cut)]
        normal = scipy.stats.multivariate_normal(self._mean[cut], covariance, seed=0)
        return float(normal.cdf(self.bounds[cut, 1], lower_limit=self.bounds[cut, 0]))

    def logpdf(self, x: Array) -> Array:
        offset = np.ascontiguousarray(self._mean - x)
        return np.asarray(self._constant - 0.5 * np.vecdot(self._gradient(x), offset))

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        curvature = np.broadcast_to(self._precision, (len(x), *self._precision.shape))
        return self._gradient(x), curvature

    def _gradient(self, x: Array) -> Array:
        """Row by row: a product of matrices rounds by the size of the batch, which ranks divide."""
        return np.asarray(np.vecmat(np.ascontiguousarray(self._mean - x), self._precision))

    def ppf(self, u: Array) -> Array:
        if self._bounded.any():
            raise UqsaError(f"the bounded joint prior of {self.names} has draws but no quantiles")
        return np.asarray(self._mean + scipy.special.ndtri(u) @ self._root.T)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        kept = np.empty((0, len(self.names)))
        while len(kept) < n:
            size = min(int(n / self._mass) + 1, 1_000_000)
            x = self._mean + rng.standard_normal((size, len(self.names))) @ self._root.T
            inside = ((x >= self.bounds[:, 0]) & (x <= self.bounds[:, 1])).all(axis=1)
            kept = np.concatenate([kept, x[inside]])
        return kept[:n]

    def subset(self, names: Sequence[str]) -> "MultivariateNormal":
        kept = [self.names.index(name) for name in names]
        if np.delete(self._bounded, kept).any():
            raise UqsaError(
                f"a bounded parameter cannot be taken out of the joint prior of {self.names}; "
                "give a new prior for all of them"
            )
        covariance = self._covariance[np.ix_(kept, kept)]
        return MultivariateNormal(names, self._mean[kept], covariance, self.bounds[kept])

    def describe(self) -> list[str]:
        deviations = np.sqrt(np.diag(self._covariance))
        return [
            f"jointly normal({mean:.4g}, {deviation:.4g})"
            + f" within [{low:.4g}, {high:.4g}]" * cut
            for mean, deviation, (low, high), cut in zip(
                self._mean, deviations, self.bounds, self._bounded.tolist(), strict=True
            )
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "normal",
            "names": list(self.names),
            "mean": self._mean.tolist(),
            "covariance": self._covariance.tolist(),
            "bounds": bounds_to_json(self.bounds),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "MultivariateNormal":
        bounds = bounds_from_json(stored["bounds"])
        return cls(stored["names"], stored["mean"], stored["covariance"], bounds)
