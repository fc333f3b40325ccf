"""The posterior as searches and chains see it: over working coordinates u in place of θ."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from uqsa.core.errors import UqsaError
from uqsa.core.types import Array
from uqsa.priors.coordinates import Coordinates
from uqsa.target.expansion import Expansion
from uqsa.target.likelihood import Likelihood


class Target:
    """The density of u, which has no bounds. Every method takes a batch (n, p).

    Attributes:
        out_of_time: once it says yes, descents stop where they are, also within an iteration.
        lower, upper: (p,), the bounds of u.
        centre, prior_scale: (p,), of the prior in u. The scale is the unit of length for steps.
        extent: (2, p), where all but the rarest draws from the prior lie.
    """

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates | None = None) -> None:
        self.likelihood, self.prior = likelihood, likelihood.prior
        self.coordinates = coordinates or Coordinates(self.prior.bounds)
        draws = self.draw(1024, np.random.default_rng(0))
        low, high = np.quantile(draws, [0.16, 0.84], axis=0)
        self.extent: Array = np.quantile(draws, [0.002, 0.998], axis=0)
        self.centre: Array = (high + low) / 2
        self.prior_scale: Array = (high - low) / 2
        self.out_of_time: Callable[[], bool] = lambda: False
        self.size = len(self.prior_scale)
        self.lower, self.upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.coordinates.from_theta(self.prior.sample(n, rng))

    def starts(self, n: int, rng: np.random.Generator) -> Array:
        """Random starts for a search. Unlike a `draw`, they need not follow the prior."""
        return self.coordinates.from_theta(self.prior.starts(n, rng))

    def first_points(self, hints: ArrayLike | None = None) -> Array:
        """Where a search starts besides the prior: the hints, and the model's nominal values."""
        theta = np.empty((0, self.size)) if hints is None else np.array(hints, float, ndmin=2)
        if (
            theta.shape[1:] != (self.size,)
            or len(theta) > 15
            or not np.isfinite(self.prior.logpdf(theta)).all()
        ):
            raise UqsaError(
                f"hints must be up to 15 values of θ, (n, {self.size}), within the prior"
            )
        if self.likelihood.nominal is not None:
            theta = np.vstack([self.likelihood.nominal, theta])
        u = self.coordinates.from_theta(theta)
        # A value on its bound would start infinitely far out.
        inner = self.draw(1024, np.random.default_rng(0))
        low = inner.min(axis=0) - 4 * self.prior_scale
        high = inner.max(axis=0) + 4 * self.prior_scale
        return np.asarray(np.where(self.coordinates.warped, np.clip(u, low, high), u))

    def to_theta(self, u: Array) -> Array:
        return self.coordinates.to_theta(u)

    def _log_prior(self, u: Array, theta: Array) -> Array:
        return np.asarray(self.prior.logpdf(theta) + self.coordinates.log_jacobian(u))

    def _prior_slopes(self, u: Array, theta: Array) -> tuple[Array, Array]:
        slope, gradient = self.coordinates.slopes(u)
        in_theta, curvature = self.prior.derivatives(theta)
        # The Jacobian's own curvature vanishes near a bound; the prior's width stands for it.
        floor = np.diag(self.coordinates.warped / self.prior_scale**2)
        curvature = _rescaled(curvature, slope)
        curvature = curvature + np.maximum(floor - curvature, 0) * (floor > 0)
        return in_theta * slope + gradient, curvature

    def log_factors(self, u: Array, floor: float = -np.inf) -> tuple[Array, Array]:
        """The log-prior and the log-likelihood. Both are -inf unless the first is above `floor`."""
        theta = self.to_theta(u)
        log_prior = self._log_prior(u, theta)
        possible = np.isfinite(log_prior) & (log_prior > floor)
        if possible.all():
            return log_prior, self.likelihood(theta)
        log_likelihood = np.full(len(u), -np.inf)
        if possible.any():
            log_likelihood[possible] = self.likelihood(theta[possible])
        return np.where(possible, log_prior, -np.inf), log_likelihood

    def log_density(self, u: Array) -> Array:
        log_prior, log_likelihood = self.log_factors(u)
        return log_prior + log_likelihood

    def log_prior(self, u: Array) -> Array:
        log_prior = self._log_prior(u, self.to_theta(u))
        return np.where(np.isfinite(log_prior), log_prior, -np.inf)

    def prior_derivatives(self, u: Array) -> Expansion:
        theta = self.to_theta(u)
        return Expansion(self._log_prior(u, theta), *self._prior_slopes(u, theta)).cleaned()

    def pulled_back(self, u: Array, found: Expansion) -> Expansion:
        """Derivatives by θ as derivatives by u."""
        slope, _ = self.coordinates.slopes(u)
        return Expansion(
            found.value, found.gradient * slope, _rescaled(found.curvature, slope)
        ).cleaned()

    def derivatives(self, u: Array) -> tuple[Expansion, Expansion]:
        """Those of the log-prior, and those of the log-likelihood."""
        prior = self.prior_derivatives(u)
        data = Expansion(np.full(len(u), -np.inf), np.zeros(u.shape), 0 * prior.curvature)
        if (possible := np.isfinite(prior.value)).any():
            found = self.likelihood.derivatives(self.to_theta(u[possible]))
            for whole, part in zip(data, self.pulled_back(u[possible], found), strict=True):
                whole[possible] = part
        return prior, data


class Objective(Target):
    """What a fit maximises: the likelihood, with or without `Prior.objective`, within the bounds.

    Positive linear parameters move by factors, but no Jacobian shifts the maximum.
    """

    def __init__(self, likelihood: Likelihood, *, use_prior: bool) -> None:
        if likelihood.lacks_data:
            raise UqsaError("the model has no measured data to fit; see `uqsa check`")
        bounds = likelihood.prior.bounds
        logged = (np.array(likelihood.scales) == "linear") & (bounds[:, 0] >= 0)
        ends = np.where(logged[:, None], [0.0, np.inf], [-np.inf, np.inf])
        super().__init__(likelihood, Coordinates(ends))
        self._use_prior = use_prior
        self.lower, self.upper = self.coordinates.from_theta(bounds.T)

    def to_theta(self, u: Array) -> Array:
        return np.clip(self.coordinates.to_theta(u), *self.prior.bounds.T)

    def _log_prior(self, u: Array, theta: Array) -> Array:
        if self._use_prior:
            return np.asarray(self.prior.objective(theta))
        return np.where(np.isfinite(theta).all(axis=1), 0.0, -np.inf)

    def _prior_slopes(self, u: Array, theta: Array) -> tuple[Array, Array]:
        if not self._use_prior:
            return np.zeros(u.shape), np.zeros((*u.shape, self.size))
        slope, _ = self.coordinates.slopes(u)
        gradient, curvature = self.prior.objective_derivatives(theta)
        return gradient * slope, _rescaled(curvature, slope)


def _rescaled(curvature: Array, slope: Array) -> Array:
    return curvature * slope[:, :, None] * slope[:, None, :]
