"""Profiles of formulas and predictions, which cannot be held, and so are pulled to each step."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from uqsa.core.errors import UqsaError
from uqsa.core.types import Array, Mask
from uqsa.optimise.descent import Descent, descend
from uqsa.optimise.profiles.pulled import PULL, Pulled
from uqsa.optimise.profiles.pulled_walk import Point, PulledWalk
from uqsa.optimise.profiles.quantities import Quantities
from uqsa.optimise.profiles.walk import (
    BETTER,
    FOLLOWED,
    RISE,
    STEEPEST,
    best_of,
    challenged,
    followed,
    retrace,
)
from uqsa.target.target import Objective

_SURVEYED = 32  # draws from the prior, which show a quantity's sign and spread
_LANDED = 0.02  # of root deviance from the limit, within which an end is interpolated
_MOST_LANDINGS = 16
_SPENT = 0.02  # of its largest unit: with less left, a quantity has come to the end of its range


class Pulling:
    """The `Tracer` of `quantities`, which are `solved` if they carry the solver's error."""

    def __init__(self, target: Objective, quantities: Quantities, *, solved: bool) -> None:
        self._target, self._quantities, self._solved = target, quantities, solved
        self.names: Sequence[str] = quantities.labels
        self.scales: Sequence[str] = ["linear"] * len(self.names)
        self._likelihood = Pulled(target.likelihood, quantities)
        self._pulled = Objective(self._likelihood, use_prior=False)
        self._estimates: dict[str, float] = {}
        self._survey = np.empty((0, len(self.names)))

    def begin(
        self, optima: Array, neg_log_p: Array, curvatures: Array, limit: float
    ) -> list[PulledWalk]:
        target, walks = self._target, []
        self._estimates = {}
        values, slopes = self._quantities.with_slopes(target.to_theta(optima))
        for name in np.array(self.names)[~np.isfinite(values[0] + slopes[0].sum(axis=1))]:
            raise UqsaError(f"{str(name)!r} has no finite value and slope at the best fit")
        self._estimates = dict(zip(self.names, values[0].tolist(), strict=True))
        if not len(self._survey):
            draws = target.draw(_SURVEYED, np.random.default_rng(0))
            self._survey = np.vstack([values[0], self._quantities.values(target.to_theta(draws))])
        slopes = slopes * (target.coordinates.slopes(optima)[0] * target.prior_scale)[:, None]
        sizes, axes = np.linalg.eigh(curvatures * np.outer(*[target.prior_scale] * 2))
        steps = RISE * np.sqrt(((slopes @ axes) ** 2 / np.maximum(sizes, 1)[:, None]).sum(axis=2))
        resolution = 10 * target.likelihood.rtol if self._solved else 1e-13
        for k, (j, name), side in product(range(len(optima)), enumerate(self.names), (-1, 1)):
            walk = PulledWalk(
                name=name,
                optimum=k,
                side=side,
                best=neg_log_p[0],
                limit=limit,
                step=steps[k, j],
                points=[optima[k]],
                neg_log_p=[neg_log_p[k]],
                outcome="" if np.isfinite(values[k, j] + steps[k, j]) else "failed",
                index=j,
                track=[Point(optima[k], neg_log_p[k], values[k, j], slopes[k, j])],
                resolution=resolution,
                first_step=steps[k, j],
            )
            walk.step = max(walk.step, walk.least_step)
            walks.append(walk)
        return walks

    def advance(self, walks: list[PulledWalk]) -> None:
        steps = np.array([walk.step for walk in walks])
        pulls = _pulls(walks, [walk.track[-1] for walk in walks], steps, steps / 2)
        guesses = np.hstack([[walk.guess() for walk in walks], pulls])
        last = np.hstack([[walk.points[-1] for walk in walks], pulls])
        found = followed(self._pulled, guesses, last, self._held(walks))
        for walk, point in zip(walks, self._points(walks, found), strict=True):
            walk.take(point)
        retrace([walk for walk in walks if walk.has_fallen], self._improved)
        if stalled := [walk for walk in walks if walk.stalled]:
            self._look_further(stalled)
        for work in (self._challenge, self._land):
            if beyond := [walk for walk in walks if walk.is_beyond and not walk.outcome]:
                work(beyond)

    def _look_further(self, walks: list[PulledWalk]) -> None:
        """Where a quantity goes no further, it may do so from other starts."""
        low, high = np.nanquantile(self._survey, [0.16, 0.84], axis=0)
        steps = np.fmax(
            [walk.span / 4 for walk in walks], (high - low)[[w.index for w in walks]] / 40
        )
        steps = np.maximum(steps, [16 * walk.least_step for walk in walks])
        for walk, point in zip(
            walks, self._from_other_starts(walks, steps, steps / 4), strict=True
        ):
            last = walk.track[-1]
            if walk.ahead(point, last) > max(4 * walk.least_step, walk.span / 100) and np.isfinite(
                point.neg_log_p
            ):
                walk.append(point)
            else:
                walk.outcome = "open" if self._is_spent(walk) else "failed"

    def _challenge(self, walks: list[PulledWalk]) -> None:
        """Tries the ends of intervals from other starts, and goes on from any that fits better."""
        strides = np.array([walk.ahead(*walk.track[:-3:-1]) for walk in walks])
        found = self._from_other_starts(walks, 0 * strides, strides / 4)
        better = []
        for walk, point, stride in zip(walks, found, strides, strict=True):
            if walk.improve(len(walk.track) - 1, point, BETTER):
                walk.step = max(stride, walk.least_step)
                better.append(walk)
        retrace(better, self._improved)

    def _improved(self, walks: list[PulledWalk], places: list[int]) -> list[bool]:
        old, ahead = ([x.track[k + j] for x, k in zip(walks, places, strict=True)] for j in (0, 1))
        strides = np.array(list(map(PulledWalk.ahead, walks, ahead, old)))
        starts = np.hstack([[x.u for x in ahead], _pulls(walks, old, 0 * strides, strides / 4)])
        found = descend(self._pulled, starts, tolerance=FOLLOWED, held=self._held(walks))
        points = zip(walks, places, self._points(walks, found), strict=True)
        return [walk.improve(k, point, FOLLOWED) for walk, k, point in points]

    def _land(self, walks: list[PulledWalk]) -> None:
        """Narrows the step in which each walk crossed the limit, and so ends it."""
        target = self._target
        gradients = target.derivatives(np.array([walk.points[-1] for walk in walks]))[1].gradient
        for walk, gradient in zip(walks, gradients, strict=True):
            near, far = walk.track[-2:]
            multiplier = (far.neg_log_p - near.neg_log_p) / (far.value - near.value)
            walk.gradient = gradient + multiplier * far.slopes / target.prior_scale
        # The inner point's place, and how far beyond it the limit is known to be passed.
        inner = {walk: len(walk.track) - 2 for walk in walks}
        width = {walk: walk.ahead(*walk.track[:-3:-1]) for walk in walks}
        for remaining in reversed(range(_MOST_LANDINGS + 1)):
            going, steps = [], []
            for walk in walks:
                near, far = walk.track[inner[walk] : inner[walk] + 2]
                below, above = walk.root(near.neg_log_p), walk.root(far.neg_log_p)
                share = (walk.limit - below) / (above - below)
                walk.crossing = near.value + walk.side * share * width[walk]
                close = (
                    min(walk.limit - below, above - walk.limit) < _LANDED
                    and above - below < STEEPEST
                )
                if remaining and not close and width[walk] > walk.least_step:
                    going.append(walk)
                    steps.append(np.clip(share, 0.02, 0.98 if above - below < STEEPEST else 0.5))
                else:
                    walk.outcome = "crossed"
            if not (walks := going):
                return
            widths = np.array([width[walk] for walk in walks])
            pairs = [walk.track[inner[walk] : inner[walk] + 2] for walk in walks]
            pulls = _pulls(walks, [near for near, _ in pairs], widths * steps, widths / 8)
            starts = np.array(
                [
                    [np.append(near.u + x * (far.u - near.u), pull) for x in (share, 1)]
                    for (near, far), share, pull in zip(pairs, steps, pulls, strict=True)
                ]
            )
            held = self._held(walks)
            found = best_of(self._pulled, starts, held, tolerance=FOLLOWED, iterations=60)
            for walk, (near, _), share, point in zip(
                walks, pairs, steps, self._points(walks, found), strict=True
            ):
                stride = walk.ahead(point, near)
                if not (0 < stride < width[walk] and np.isfinite(point.neg_log_p)):
                    width[walk] *= max(share, 0.5)  # nothing within the limit lies that far out
                    continue
                walk.insert(inner[walk] + 1, point)
                if walk.root(point.neg_log_p) > walk.limit:
                    width[walk] = stride
                else:
                    inner[walk], width[walk] = inner[walk] + 1, width[walk] - stride

    def _from_other_starts(
        self, walks: list[PulledWalk], steps: Array, slack: Array
    ) -> list[Point]:
        pulls = _pulls(walks, [walk.track[-1] for walk in walks], steps, slack)
        ends = np.hstack([[walk.points[-1] for walk in walks], pulls])
        return self._points(walks, challenged(self._pulled, ends, self._held(walks)))

    def _held(self, walks: list[PulledWalk]) -> Mask:
        return np.tile(np.arange(self._pulled.size) >= self._target.size, (len(walks), 1))

    def _points(self, walks: list[PulledWalk], found: Descent) -> list[Point]:
        target, u = self._target, found.u[:, : -len(PULL)]
        values, slopes = self._likelihood.measured(self._pulled.to_theta(found.u))
        neg_log_p = np.where(np.isfinite(found.neg_log_p + values), -target.log_density(u), np.inf)
        slopes = np.nan_to_num(slopes * target.coordinates.slopes(u)[0] * target.prior_scale)
        return list(map(Point, u, neg_log_p, values, slopes))

    def _is_spent(self, walk: PulledWalk) -> bool:
        """Whether only bounds and vanishing slopes stop it. If not, simulations fail beyond."""
        target, last = self._target, walk.track[-1]
        room = np.where(walk.side * last.slopes > 0, target.upper - last.u, last.u - target.lower)
        left = np.linalg.norm(last.slopes * np.minimum(room / target.prior_scale, 1))
        return bool(left <= max(_SPENT * max(x.unit for x in walk.track), 16 * walk.least_step))

    def estimate(self, name: str, u: Array) -> float:
        return self._estimates.get(name, np.nan)

    def values(self, walk: PulledWalk) -> Sequence[float]:
        return [point.value for point in walk.track]

    def end(self, walk: PulledWalk) -> tuple[float, str]:
        """An open end is the last of the quantity's range, as far as that is known."""
        note, last = walk.note(self._target), walk.track[-1]
        if walk.outcome == "crossed":
            return walk.crossing, note
        settled = walk.stalled or last.unit < 1e-3 * min(walk.span, abs(last.value))
        seen = walk.side * np.append(self._survey[:, walk.index], self.values(walk))
        noise = walk.resolution * np.nanmax(np.abs(seen))
        if walk.outcome == "open" and settled:
            constant = np.nanmax(seen) - np.nanmin(seen) <= noise  # such as a known initial value
            # If the prior holds values further out, then it is the data that end it here.
            further = walk.stalled and np.nanmax(seen) > walk.side * last.value + 16 * noise
            return last.value, "" if constant or further else note
        return 0.0 if np.nanmax(seen) <= noise else walk.side * np.inf, note


def _pulls(walks: list[PulledWalk], bases: list[Point], steps: Array, slack: Array) -> Array:
    """Measurements, with the deviations `slack`, that lie `steps` beyond the `bases`."""
    goals = [x.value + walk.side * step for walk, x, step in zip(walks, bases, steps, strict=True)]
    return np.column_stack([[walk.index for walk in walks], goals, slack])
