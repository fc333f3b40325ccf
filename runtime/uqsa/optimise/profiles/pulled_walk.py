"""One side of the profile of a formula or a prediction, and the lengths of its steps.

A quantity may span decades or change its sign, so a step's length is judged by its *unit*: how
much it changes when the parameters move by one prior scale.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uqsa.core.types import Array
from uqsa.optimise.profiles.walk import PATIENCE, REACH, RISE, STEEPEST, Walk


class Point(NamedTuple):
    u: Array
    neg_log_p: float  # of the data alone
    value: float
    slopes: Array  # of the quantity, in prior scales

    @property
    def unit(self) -> float:
        return float(np.linalg.norm(self.slopes))


@dataclass(kw_only=True, eq=False)
class PulledWalk(Walk):
    index: int
    track: list[Point]
    resolution: float  # relative, of the quantity's values
    first_step: float
    gone: float = 0.0  # in prior scales
    stalled: bool = False
    crossing: float = np.nan

    @property
    def span(self) -> float:
        return max(abs(self.track[-1].value - self.track[0].value), self.first_step)

    @property
    def least_step(self) -> float:
        last = self.track[-1]
        negligible = min(1e-6 * self.span, 1e-3 * last.unit)
        return max(self.resolution * abs(last.value), negligible, 1e-150)

    def ahead(self, point: Point, of: Point) -> float:
        return self.side * (point.value - of.value)

    def guess(self) -> Array:
        if len(self.track) == 1:
            return self.points[0]
        before, last = self.track[-2:]
        return last.u + (last.u - before.u) * min(self.step / self.ahead(last, before), 2)

    def insert(self, at: int, point: Point) -> None:
        self.track.insert(at, point)
        self.points.insert(at, point.u)
        self.neg_log_p.insert(at, point.neg_log_p)

    def improve(self, k: int, point: Point, by: float) -> bool:
        """Puts it in the place of the k-th, if it lies `by` below the curve and keeps the order."""
        before, old, *after = self.track[k - 1 : k + 2]
        # A pull leaves it a little off the old value, which the curve's rise makes up for.
        rise = (old.neg_log_p - before.neg_log_p) * self.ahead(old, point) / self.ahead(old, before)
        in_order = self.ahead(point, before) > 0 and all(self.ahead(x, point) > 0 for x in after)
        if better := in_order and point.neg_log_p < old.neg_log_p - max(rise, 0) - by:
            self.track[k], self.points[k], self.neg_log_p[k] = point, point.u, point.neg_log_p
        return bool(better)

    def take(self, point: Point) -> None:
        last, least = self.track[-1], self.least_step
        stride, risen = (
            self.ahead(point, last),
            self.root(point.neg_log_p) - self.root(last.neg_log_p),
        )
        moved = stride > least / 4 and np.isfinite(point.neg_log_p)
        # A shorter step pulls harder, and so also gets over a kink.
        if (risen > STEEPEST or not moved) and self.step > least:
            self.step = max(self.step / (4 if moved else 16), least)
        elif not moved:
            self.stalled = True
        else:
            self.append(point)
            promising = (
                self.limit - self.root(point.neg_log_p)
            ) * stride < risen * PATIENCE * self.span
            if self.gone > 2 * REACH and not promising and not self.is_beyond:
                self.outcome = "open"

    def append(self, point: Point) -> None:
        last = self.track[-1]
        stride = self.ahead(point, last)
        rise = abs(self.root(point.neg_log_p) - self.root(last.neg_log_p))
        self.insert(len(self.track), point)
        self.gone += stride / _logarithmic_mean(last.unit, point.unit)
        self.step = min(
            stride * min(2, RISE / (rise + 1e-9)), point.unit * max(1 / 2, self.gone / 8)
        )
        self.step, self.stalled = max(self.step, self.least_step), False


def _logarithmic_mean(a: float, b: float) -> float:
    """The mean unit of a step, exactly so where the quantity goes exponentially."""
    high = max(a, b, 1e-300)
    low = max(min(a, b), 1e-3 * high)
    return float((high - low) / np.log(high / low)) if low < 0.99 * high else high
