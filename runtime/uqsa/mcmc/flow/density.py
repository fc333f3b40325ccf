"""An autoregressive flow whose conditionals are mixtures (Uria et al. 2013), computed in C.

The parameters that the data hold least come first. Each later one is regressed on those before it,
and a small network gives the law of what is left. So a straight ridge needs no training.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array
from uqsa.mcmc.flow.library import address, library, structure
from uqsa.mcmc.settings import FLOW
from uqsa.parallel.deadline import check_own_time
from uqsa.target.target import Target

Singles = NDArray[np.float32]
_AT_ONCE = 1 << 24  # steps times weights, between two looks at the clock


@dataclass
class Flow:
    """The fields are those of `uqsa_flow` in flow.h, and then Adam's."""

    order: NDArray[np.int64]
    centre: Array
    scale: Array
    lower: Array
    upper: Array
    lines: Array
    spread: Array
    starts: NDArray[np.int64]
    weights: Singles
    means: Singles
    squares: Singles
    age: int = 0

    @classmethod
    def fitted(cls, x: Array, target: Target, steps: int, rng: np.random.Generator) -> Flow:
        """To the points (n, p), by maximum likelihood."""
        scale = x.std(axis=0) + 1e-12 * target.prior_scale
        standard = (x - x.mean(axis=0)) / scale
        correlation = standard.T @ standard / len(x) + 1e-10 * np.eye(target.size)
        order = _loosest_first(correlation, scale / target.prior_scale)
        factor = np.linalg.cholesky(correlation[np.ix_(order, order)])
        centre, scale, spread = x.mean(axis=0)[order], scale[order], np.diag(factor).copy()
        lines = np.ascontiguousarray(np.tril(-spread[:, None] * np.linalg.inv(factor), -1))
        lower, upper = ((end[order] - centre) / scale for end in (target.lower, target.upper))
        networks = [_network(i, rng) for i in range(target.size)]
        starts, weights = np.cumsum([0, *map(len, networks)]), np.concatenate(networks)
        moments = np.zeros_like(weights), np.zeros_like(weights)
        flow = cls(order, centre, scale, lower, upper, lines, spread, starts, weights, *moments)
        done = np.arange(steps) / max(steps, 1)
        flow.train(x, FLOW.fitting_rate * np.minimum(10 * done + 0.1, 1 - done), rng)
        return flow

    @property
    def pointer(self) -> Any:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[:-3]}
        return structure("uqsa_flow", {"size": len(self.order), **arrays})

    def forward(self, x: Array) -> tuple[Array, Array]:
        """The images, which the flow takes to be standard normal, and log q; NaN far out."""
        return self._transported(x, inverse=False)

    def logpdf(self, x: Array) -> Array:
        return np.fmax(self.forward(x)[1], -np.inf)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, and log q at them."""
        x, log_q = self._transported(rng.standard_normal((n, len(self.order))), inverse=True)
        return x, np.fmin(log_q, np.inf)  # one that was lost to rounding has no weight

    def _transported(self, points: Array, *, inverse: bool) -> tuple[Array, Array]:
        points = np.ascontiguousarray(points, float)
        found, log_q = np.empty_like(points), np.empty(len(points))
        arrays = map(address, (points, found, log_q))
        if not library().uqsa_transport(self.pointer, len(points), *arrays, inverse):
            raise MemoryError
        return found, log_q

    def train(self, x: Array, rates: Array, rng: np.random.Generator, **regression: Any) -> None:
        """A step at each of the `rates`. `regression` has further fields of `uqsa_lesson`."""
        x, moments = np.ascontiguousarray(x), {"means": self.means, "squares": self.squares}
        given = {"batch": FLOW.batch, "points": x, "age": self.age}
        lesson, flow = structure("uqsa_lesson", given | moments | regression), self.pointer
        length = 1 + _AT_ONCE // len(self.weights)
        for first in range(0, len(rates), length):
            check_own_time()
            some = rates[first : first + length]
            rows = rng.integers(len(x), size=(len(some), FLOW.batch))
            lesson.n_steps, lesson.rates, lesson.rows = len(some), address(some), address(rows)
            if not library().uqsa_train(flow, lesson):
                raise MemoryError
        self.age = lesson.age


def _loosest_first(correlation: Array, widths: Array) -> NDArray[np.int64]:
    """The last is the one that all others pin most tightly, for its prior's width; and so on."""
    precision, order = np.linalg.inv(correlation), list[int]()
    for _ in widths:
        tightness = np.diag(precision) / widths**2
        tightness[order] = -np.inf
        order.insert(0, last := int(tightness.argmax()))
        precision -= np.outer(precision[last], precision[last] / precision[last, last])
    return np.array(order, np.int64)


def _network(earlier: int, rng: np.random.Generator) -> Singles:
    """Weights at which the law is about standard normal, whatever the earlier coordinates are."""
    c = library()
    hidden, outputs, count = c.UQSA_HIDDEN, c.UQSA_OUTPUTS, c.UQSA_COMPONENTS
    first = np.zeros((-(-(2 * earlier + 1) // 8) * 8, hidden + outputs))
    first[:, :hidden] = rng.normal(0, np.sqrt(0.5 / (earlier + 1)), (len(first), hidden))
    first[0, :hidden] = rng.standard_normal(hidden)
    first[0, hidden + count :][: 2 * count] = *np.linspace(-1, 1, count), *[-0.9] * count
    second = rng.normal(0, np.sqrt(0.25 / hidden), hidden**2)
    return np.concatenate([first.ravel(), second, np.zeros(hidden * outputs)], dtype=np.float32)
