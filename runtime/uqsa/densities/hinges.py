"""A masked autoregressive flow (Papamakarios et al. 2017), for posteriors with curved ridges.

In a reaction network a ratio of rates does nothing until it passes a threshold, and from there on
others must make up for it. So each coordinate is shifted and scaled by a sum of soft hinges in the
coordinates before it, and then skewed, as a rate is often bounded on one side only.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array

_LAYERS = 3
_HINGES = 4  # per coordinate
_GAIN = 0.3  # slows the learning of the hinges' many weights
_MOST_SKEW = 0.95
_BATCH, _RATE = 128, 0.003

# From the gradients by a layer's z and log-volume, those by its weights and by its x.
_Pullback = Callable[[Array, Array], tuple[list[Array], Array]]


@dataclass
class HingeLayer:
    """z = size (r + skew √(1 + r²)) + centre, where r = (x - shift) / scale."""

    slopes: Array  # (p, H), of the hinges
    knots: Array  # (H,)
    weights: Array  # (H, 2p), of the hinges in the shifts and log-scales
    lines: Array  # (p, p), of x itself in the shifts
    constants: Array  # (2p,)
    shape: Array  # (3, p): log size, artanh of the skew, centre

    @classmethod
    def identity(cls, size: int, rng: np.random.Generator) -> HingeLayer:
        sees = _masks(size)[0]
        last, count = sees.sum(axis=0) - 1, sees.shape[1]
        slopes = 0.3 * sees * rng.standard_normal(sees.shape) / np.sqrt(last + 1)
        slopes[last, np.arange(count)] += np.resize([1, -1], count) * rng.uniform(0.5, 1.5, count)
        shapes = (count, 2 * size), (size, size), (2 * size,), (3, size)
        knots = np.asarray(rng.normal(-0.7, 0.7, count))
        return cls(slopes, knots, *(np.zeros(shape) for shape in shapes))

    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def as_type(self, kind: type) -> HingeLayer:
        return HingeLayer(*(array.astype(kind) for array in self.arrays()))

    def forward(self, x: Array) -> tuple[Array, Array, _Pullback]:
        """z, and log |det dz/dx|."""
        p, tanh_skew = x.shape[1], np.tanh(self.shape[1])
        size, skew = np.exp(self.shape[0]), _MOST_SKEW * tanh_skew
        levels = x @ self.slopes + self.knots
        hinges = np.maximum(levels, 0) + np.log1p(np.exp(-np.abs(levels)))
        sums = _GAIN * (hinges @ self.weights) + self.constants
        squashed = np.tanh(sums[:, p:] / 2)  # bounds the scale, also far from all draws
        shrink = np.exp(-2 * squashed)
        r = (x - x @ self.lines - sums[:, :p]) * shrink
        root = np.sqrt(1 + r * r)
        skewed, rise = size * (r + skew * root), 1 + skew * r / root

        def pullback(by_z: Array, by_volume: Array) -> tuple[list[Array], Array]:
            by_rise = by_volume[:, None] / (rise * root)
            by_r = by_z * size * rise + by_rise * skew / (root * root)
            by_skew = (
                (by_z * size * root + by_rise * r).sum(axis=0) * _MOST_SKEW * (1 - tanh_skew**2)
            )
            by_shape = [(by_z * skewed).sum(axis=0) + by_volume.sum(), by_skew, by_z.sum(axis=0)]
            by_shift = -by_r * shrink
            by_sums = np.hstack([by_shift, (by_r * r + by_volume[:, None]) * (squashed**2 - 1)])
            by_levels = _GAIN * (by_sums @ self.weights.T) * (1 - np.exp(-hinges))
            by_arrays = [
                x.T @ by_levels,
                by_levels.sum(axis=0),
                _GAIN * (hinges.T @ by_sums),
                x.T @ by_shift,
                by_sums.sum(axis=0),
                np.array(by_shape),
            ]
            return by_arrays, by_levels @ self.slopes.T + by_shift @ self.lines.T - by_shift

        return skewed + self.shape[2], np.log(size * rise * shrink).sum(axis=1), pullback

    def backward(self, z: Array) -> tuple[Array, Array]:
        """x, and the same log |det dz/dx|."""
        (n, p), size, skew = z.shape, np.exp(self.shape[0]), _MOST_SKEW * np.tanh(self.shape[1])
        y = (z - self.shape[2]) / size
        r = (y - skew * np.sqrt(y * y + 1 - skew**2)) / (1 - skew**2)
        x, hinges, log_scale = np.zeros((p, n)), np.zeros((p, _HINGES, n)), np.empty((p, n))
        slopes, knots = self.slopes.T.reshape(p, _HINGES, p), self.knots.reshape(p, _HINGES, 1)
        weights, rows = (_GAIN * self.weights).T.copy(), hinges.reshape(-1, n)
        for i, (offset, scale) in enumerate(self.constants.reshape(2, p).T):
            sums = weights[i::p] @ rows
            log_scale[i] = 2 * np.tanh((sums[1] + scale) / 2)
            x[i] = r[:, i] * np.exp(log_scale[i]) + sums[0] + offset + self.lines[:, i] @ x
            np.logaddexp(0, slopes[i] @ x + knots[i], out=hinges[i])
        rise = 1 + skew * r / np.sqrt(1 + r * r)
        return x.T, (np.log(size * rise) - log_scale.T).sum(axis=1)


def _masks(size: int) -> list[NDArray[np.bool_]]:
    """For each of a layer's arrays, the entries by which a coordinate depends on earlier ones."""
    coordinates, last = np.arange(size), np.repeat(np.arange(size), _HINGES)
    free = np.ones((), bool)
    later = np.tile(last[:, None] < coordinates, 2)
    return [
        coordinates[:, None] <= last,
        free,
        later,
        coordinates[:, None] < coordinates,
        free,
        free,
    ]


@dataclass
class HingeFlow:
    """After each layer the order of the coordinates is reversed."""

    centre: Array
    cholesky: Array  # (p, p): u = centre + x @ cholesky, for x of unit covariance
    whitening: Array  # its inverse
    log_volume: float  # of the whitening
    layers: list[HingeLayer]

    @classmethod
    def about(cls, u: Array, prior_scale: Array, rng: np.random.Generator) -> HingeFlow:
        """Only whitens the draws (n, p). The parameters that the data hold least come first."""
        p, unit = u.shape[1], u.std(axis=0) + 1e-12 * prior_scale
        standard = (u - u.mean(axis=0)) / unit
        correlation = standard.T @ standard / len(u) + 1e-10 * np.eye(p)
        stiffness = np.diag(np.linalg.inv(correlation)) * (prior_scale / unit) ** 2
        order = np.argsort(stiffness, kind="stable")
        upper = np.linalg.cholesky(correlation[np.ix_(order, order)], upper=True)
        factor = upper[:, np.argsort(order)]
        return cls(
            u.mean(axis=0),
            factor * unit,
            np.linalg.inv(factor) / unit[:, None],
            -float(np.log(np.diag(upper)).sum() + np.log(unit).sum()),
            [HingeLayer.identity(p, rng) for _ in range(_LAYERS)],
        )

    def forward(self, u: Array) -> tuple[Array, Array]:
        """z, and log |det dz/du|."""
        z, volume, _ = _through(self.layers, (u - self.centre) @ self.whitening)
        return z, volume + self.log_volume

    def backward(self, z: Array) -> tuple[Array, Array]:
        """u, and the same log |det dz/du|."""
        volume = np.full(len(z), self.log_volume)
        for layer in reversed(self.layers):
            z, more = layer.backward(z[:, ::-1])
            volume += more
        return self.centre + z @ self.cholesky, volume

    def trained(
        self, u: Array, log_target: Array, log_source: Array, steps: int, rng: np.random.Generator
    ) -> HingeFlow:
        """A flow that takes the target closer to a standard normal, by Adam (Kingma and Ba 2015).

        The points u come from a source, and both densities are normalised. Each point's weight is
        (target - q) / source, which vanishes where the flow's own density q is right. The
        likelihood of draws alone would overfit the paths of the chains.
        """
        single: type = np.float32  # twice as quick, and any flow is a valid one
        layers = [layer.as_type(single) for layer in self.layers]
        x: Array = ((u - self.centre) @ self.whitening).astype(single)
        constant = self.log_volume - u.shape[1] / 2 * np.log(2 * np.pi)
        arrays = [array for layer in reversed(layers) for array in layer.arrays()]
        masks = _masks(u.shape[1]) * len(layers)
        means, squares = ([np.zeros_like(array) for array in arrays] for _ in range(2))
        for step in range(1, steps + 1):
            rows = rng.integers(len(x), size=_BATCH)
            z, volume, pullbacks = _through(layers, x[rows])
            log_q = constant + volume - np.vecdot(z, z) / 2
            weights = _loss_weights(log_target[rows] - log_source[rows], log_q - log_source[rows])
            weights = (weights / _BATCH).astype(single)
            gradients, by_z = [], -z * weights[:, None]
            for pullback in reversed(pullbacks):
                by_arrays, by_z = pullback(by_z[:, ::-1], weights)
                gradients += by_arrays
            rate = _RATE * min(step / 50, 1, 2.02 - 2 * step / steps) * (1 - 0.99**step) ** 0.5
            for array, gradient, mask, mean, square in zip(
                arrays, gradients, masks, means, squares, strict=True
            ):
                mean += 0.1 * (mask * gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                array += rate * mean / (np.sqrt(square) + 1e-8)
        if not all(np.isfinite(array).all() for array in arrays):
            return self
        return replace(self, layers=[layer.as_type(float) for layer in layers])


def _loss_weights(log_target: Array, log_q: Array) -> Array:
    """Larger where q is much too low, as chains stick there. Both are relative to the source.

    The target's slight excess keeps q from leaking to where there are no points.
    """
    emphasis = 1.03 + 0.3 * np.clip(log_target - log_q - 1, 0, 12)
    return np.asarray(emphasis * np.exp(log_target) - np.exp(np.minimum(log_q, 1.5)))


def _through(layers: list[HingeLayer], x: Array) -> tuple[Array, Array, list[_Pullback]]:
    volume, pullbacks = np.zeros(len(x)), []
    for layer in layers:
        z, more, pullback = layer.forward(x)
        x, volume = z[:, ::-1].copy(), volume + more
        pullbacks.append(pullback)
    return x, volume, pullbacks
