"""A mixture of Student's t distributions, fitted to the draws of a warm-up."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array

_MOST_COMPONENTS = 32


@dataclass
class Mixture:
    weights: Array  # (K,)
    means: Array  # (K, p)
    cholesky: Array  # (K, p, p), lower factors of the scale matrices

    @classmethod
    def about(cls, x: Array) -> "Mixture":
        """One component, with the mean and covariance of the points."""
        return _maximise(x, np.ones((len(x), 1)), len(x))

    @classmethod
    def standard(cls, size: int) -> "Mixture":
        return cls(np.ones(1), np.zeros((1, size)), np.eye(size)[None])

    @property
    def degrees_of_freedom(self) -> int:
        """Tails heavy enough to reach what the fit missed, at a small cost in any dimension."""
        return 5 + len(self.means[0])

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        inverse = np.asarray(np.linalg.inv(self.cholesky), float)
        p, nu = self.means.shape[1], self.degrees_of_freedom
        constant = math.lgamma((nu + p) / 2) - math.lgamma(nu / 2) - p / 2 * math.log(nu * math.pi)
        volumes = np.log(np.diagonal(self.cholesky, axis1=1, axis2=2)).sum(axis=1)
        shifts = (inverse @ self.means[:, :, None]).ravel()
        return inverse.reshape(-1, p).T.copy(), shifts, np.log(self.weights) + constant - volumes

    def whitened(self, x: Array) -> Array:
        """(n, K, p): x in each component's own standard coordinates."""
        matrix, shifts, _ = self._whitening
        return (x @ matrix - shifts).reshape(len(x), *self.means.shape)

    def distances(self, x: Array) -> Array:
        """(n, K), squared."""
        z = self.whitened(x)
        return np.asarray(np.vecdot(z, z))

    def log_terms(self, distances: Array) -> Array:
        power = (self.degrees_of_freedom + self.means.shape[1]) / 2
        return np.asarray(
            self._whitening[2] - power * np.log1p(distances / self.degrees_of_freedom)
        )

    def logpdf(self, x: Array) -> Array:
        return log_sum(self.log_terms(self.distances(x)))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        component = self.weights.cumsum()[:-1].searchsorted(rng.random(n))
        stretch = np.sqrt(self.degrees_of_freedom / rng.chisquare(self.degrees_of_freedom, (n, 1)))
        return np.asarray(self.means[component] + stretch * self.noise(component, rng))

    def noise(self, component: NDArray[np.intp], rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((len(component), 1, self.means.shape[1]))
        return np.asarray(np.vecdot(self.cholesky[component], normal))


def log_sum(terms: Array) -> Array:
    """scipy's `logsumexp` over the last axis, without its 100 µs per call."""
    if terms.shape[-1] == 1:
        return terms[..., 0]
    top = terms.max(axis=-1)
    return np.asarray(top + np.log(np.exp(terms - top[..., None]).sum(axis=-1)))


def fit_mixture(early: Array, late: Array, effective: float) -> Mixture:
    """Splits components for as long as a fit to the `early` draws predicts the others better.

    `effective` is the number of independent draws that both together are worth.
    """
    both = np.vstack([early, late])
    best = Mixture.about(early)
    score = best.logpdf(late).mean()
    candidate, misses = best, 0
    while len(candidate.weights) < _MOST_COMPONENTS and misses < 2:
        size = len(candidate.weights)
        candidate = _refined(early, _split(candidate, early), effective / 2, 12)
        if (found := candidate.logpdf(late).mean()) > score + 0.03:
            best, score, misses = candidate, found, 0
        else:
            misses += 1 + (found < score - 0.3)
        misses += len(candidate.weights) <= size
    return _refined(both, _responsibilities(best, both), effective, 5)


def _responsibilities(mixture: Mixture, x: Array) -> Array:
    terms = mixture._whitening[2] - mixture.distances(x) / 2
    return np.asarray(np.exp(terms - log_sum(terms)[:, None]))


def _refined(x: Array, responsibilities: Array, effective: float, iterations: int) -> Mixture:
    for _ in range(iterations):
        mixture = _maximise(x, responsibilities, effective)
        if len(mixture.weights) == 1:
            break
        responsibilities = _responsibilities(mixture, x)
    return mixture


def _split(mixture: Mixture, x: Array) -> Array:
    """Halves each component across its longest axis, in units of the whole sample's deviations."""
    responsibilities, unit = _responsibilities(mixture, x), x.std(axis=0) + 1e-300
    axes = np.linalg.svd(mixture.cholesky / unit[:, None])[0][:, :, 0] / unit
    beyond = x @ axes.T > np.vecdot(mixture.means, axes)
    return np.hstack([responsibilities * beyond, responsibilities * ~beyond])


def _maximise(x: Array, responsibilities: Array, effective: float) -> Mixture:
    """The M step. A component with few independent draws borrows from the others' covariance."""
    n, p = x.shape
    counts = responsibilities.sum(axis=0)
    kept = counts >= min(counts.max(), max(p + 2, 0.004 * n))
    responsibilities, counts = responsibilities[:, kept].T, counts[kept]
    means = responsibilities @ x / counts[:, None]
    offsets = x - means[:, None]
    covariances = (offsets * responsibilities[:, :, None]).mT @ offsets / counts[:, None, None]
    pooled = np.tensordot(counts / n, covariances, 1)
    own = (counts * effective / n)[:, None, None]
    borrowed = 0.02 * p
    covariances = (own * covariances + borrowed * pooled) / (own + borrowed)
    covariances += np.diag(1e-11 * np.diag(pooled) + (1e-13 * np.abs(x).max(axis=0)) ** 2 + 1e-200)
    weights = 0.9 * counts / counts.sum() + 0.1 / len(counts)
    return Mixture(weights, means, np.linalg.cholesky(covariances))
