"""Coordinates in which bounded parameters are free: logarithms of distances to their bounds."""

import numpy as np
import scipy  # which imports its parts at their first use

from uqsa.core.types import Array


class Coordinates:
    """u = θ without bounds, ln |θ - bound| with one, and the logit between two."""

    def __init__(self, bounds: Array) -> None:
        lower, upper = bounds.T
        below, above = np.isfinite(lower), np.isfinite(upper)
        self.warped = below | above
        self._one, self._two = np.flatnonzero(below ^ above), np.flatnonzero(below & above)
        self._edge = np.where(below, lower, upper)[self._one]
        self._side = np.where(below, 1.0, -1.0)[self._one]
        self._lower, self._upper = lower[self._two], upper[self._two]
        self._width = self._upper - self._lower
        self._log_volume = float(np.log(self._width).sum())

    def from_theta(self, theta: Array) -> Array:
        u, between = theta.copy(), theta[..., self._two]
        least = np.finfo(float).tiny
        distance = (theta[..., self._one] - self._edge) * self._side
        u[..., self._one] = np.log(np.maximum(distance, least))
        up, down = np.maximum([between - self._lower, self._upper - between], least)
        u[..., self._two] = np.log(up) - np.log(down)
        return u

    def to_theta(self, u: Array) -> Array:
        theta = u.copy()
        if self._one.size:
            theta[..., self._one] = self._edge + self._side * np.exp(u[..., self._one])
        if self._two.size:
            between = self._lower + self._width * scipy.special.expit(u[..., self._two])
            theta[..., self._two] = np.minimum(between, self._upper)
        return theta

    def log_jacobian(self, u: Array) -> Array | float:
        """log |det dθ/du|."""
        total: Array | float = self._log_volume
        if self._one.size:
            total += u[..., self._one].sum(axis=-1)
        if self._two.size:
            size = np.abs(u[..., self._two])
            total -= (size + 2 * np.log1p(np.exp(-size))).sum(axis=-1)
        return total

    def slopes(self, u: Array) -> tuple[Array, Array]:
        """dθ/du, and the gradient of `log_jacobian`."""
        slope, gradient = np.ones(u.shape), np.zeros(u.shape)
        slope[..., self._one], gradient[..., self._one] = self._side * np.exp(u[..., self._one]), 1
        up, down = scipy.special.expit(u[..., self._two]), scipy.special.expit(-u[..., self._two])
        slope[..., self._two], gradient[..., self._two] = self._width * up * down, down - up
        return slope, gradient
