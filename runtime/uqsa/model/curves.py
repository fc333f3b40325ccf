"""The model between the data: simulations on grids that are fine enough to be drawn."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqsa.core.data.experiment import Experiment, Setting
from uqsa.core.data.points import Indices, Points, Series, Trajectory
from uqsa.core.data.presentation import TIME
from uqsa.core.data.problem import Problem
from uqsa.core.manifest import Observable
from uqsa.core.noise.families import Law
from uqsa.core.parameters import to_linear, to_scale
from uqsa.core.types import Array
from uqsa.display.arrangement import Strand
from uqsa.display.chart import INNER, OUTER
from uqsa.display.readings import Readings, readings_of
from uqsa.display.tracing import Conversion, Simulator
from uqsa.model.curve_grids import MOST_POINTS, at_bends, dose_grid, time_grid
from uqsa.model.parts import PART
from uqsa.model.simulation import Simulation, quantiles

_TIME_ROUNDS, _DOSE_ROUNDS = 5, 2  # of cutting intervals at bends
_LEAST_DRAWS = 200  # behind a band; there are more as far as the two budgets allow
_TRAJECTORIES, _VALUES = 20_000, 500_000
_PROBES, _PROBING_DRAWS = 12, 50
_STRATA = 200


@dataclass(frozen=True)
class Source:
    """`simulate` takes a batch and `times=`. Without `theta`, nothing more is simulated.

    Where it `is_random`, only the statistics of time courses can be had again.
    """

    problem: Problem
    outputs: Mapping[str, Observable]
    simulate: Callable[..., Simulation]
    theta: Array | None
    is_random: bool = False

    def readings(self, points: Points) -> Readings:
        scales = {name: output.transformation for name, output in self.outputs.items()}
        return readings_of(points, self.problem, {x: y for x, y in scales.items() if y != "linear"})

    def simulator(
        self, points: Points, level: float | None, noisy: bool, pairs: Indices | None = None
    ) -> Simulator | None:
        """For readings that are the `points`, or the differences of their `pairs`."""
        if self.theta is None:
            return None
        pairs = np.arange(len(points))[None] if pairs is None else pairs
        return _Simulator(self, self.theta, points, pairs, level, noisy)


@dataclass(frozen=True)
class _Curve:
    """`like` are points with its trajectory, one or a difference's two, and `gel` as many with its
    placeholders. Its noise is that of the points `near`, which lie at `x`.
    """

    like: Indices
    gel: Indices
    near: Indices
    x: Array
    along: str
    logarithmic: bool
    grid: Array


@dataclass(frozen=True)
class _Simulator:
    _source: Source
    _theta: Array
    _points: Points
    _pairs: Indices
    _level: float | None
    _noisy: bool

    def _draws(self, count: int) -> Array:
        theta = self._theta
        return theta.take(np.linspace(0, len(theta) - 1, min(count, len(theta))).astype(int), 0)

    def _origin(self, point: int) -> tuple[Trajectory, Series, str, int]:
        k, s, j, i = self._points.sources[point]
        trajectory = self._points.trajectories[k]
        return trajectory, trajectory.series[s], trajectory.series[s].names[j], i

    def _given(self, point: int) -> Sequence[Setting]:
        _, series, _, i = self._origin(point)
        return series.given[i] if series.given else ()

    @np.errstate(all="ignore")
    def conversion(self, points: Indices, own: int, other: int) -> Conversion | None:
        """Found from the values with either gel's placeholders, as a formula can be anything."""
        if len(self._pairs) > 1 or self._source.is_random:
            return None
        probes = self._points.take(np.unique(points[:: -(-len(points) // _PROBES)]))

        def values(given: Sequence[Setting]) -> Array:
            runs = [
                run._replace(series=[s._replace(given=[given] * len(s.times)) for s in run.series])
                for run in probes.trajectories
            ]
            return self._source.simulate(
                self._draws(_PROBING_DRAWS), times=Points(runs, probes.columns)
            ).values

        x, y = values(self._given(own)), values(self._given(other))
        fine = np.isfinite(x + y).all(axis=1)
        x, y = x[fine], y[fine]
        for centred in (False, True) if fine.any() else ():
            x0, y0 = (centred * z.mean(axis=1, keepdims=True) for z in (x, y))
            factor = ((x - x0) * (y - y0)).sum(axis=1) / ((x - x0) ** 2).sum(axis=1)
            shift = y0[:, 0] - factor * x0[:, 0]
            error = abs(factor[:, None] * x + shift[:, None] - y).max(axis=1)
            if (error <= 1e-4 * abs(y).max(axis=1)).all() and (factor > 0).all():
                middle = np.median(factor)
                return Conversion(middle, centred * float(np.median(y - middle * x)))
        return None

    def curves(
        self, strands: Sequence[tuple[Strand, Indices, bool]]
    ) -> list[tuple[Array, Array] | None]:
        planned = {k: curve for k, item in enumerate(strands) if (curve := self._curve(*item))}
        curves = list(planned.values())
        curves = curves if self._source.is_random else self._refined(curves)
        found = dict(zip(planned, self._statistics(curves), strict=True))
        return [found.get(k) for k in range(len(strands))]

    def _curve(self, strand: Strand, reference: Indices, logarithmic: bool) -> _Curve | None:
        like, x = self._pairs[:, strand.points[0]], np.unique(strand.x[np.isfinite(strand.x)])
        origins = [self._origin(point) for point in like]
        if not (strand.along and len(x)) or origins[0][1].since is not None:
            return None
        experiments = [run.experiment for run, *_ in origins]
        if strand.along == TIME:
            controls = [e.relative_to for e in experiments if isinstance(e.relative_to, Experiment)]
            grid = time_grid(x, [*experiments, *controls], logarithmic and not strand.x_offset)
        elif self._source.is_random:
            return None
        else:
            # A control would get the dose too, and each experiment is normalised by itself.
            is_tied = any(e.relative_to or e.normalise for e in experiments) or len(like) > 1
            if is_tied and not all(strand.along in dict(run.doses) for run, *_ in origins):
                return None
            grid = dose_grid(x, logarithmic)
        own = np.isin(strand.points, reference)
        near, at = (strand.points[own], strand.x[own]) if own.any() else (reference[:1], x[:1])
        order = np.argsort(at, kind="stable")
        gel = self._pairs[:, reference[0]] if len(like) == 1 else like
        curve = _Curve(like, gel, near[order], at[order], strand.along, logarithmic, grid)
        return curve if len(grid) > 1 else None

    def _refined(self, curves: list[_Curve]) -> list[_Curve]:
        """Finer where a typical θ bends or jumps, as at a switch that no schedule tells of."""
        theta = self._draws(_LEAST_DRAWS)
        distances = abs(theta - np.median(theta, axis=0)) / (theta.std(axis=0) + 1e-300)
        typical = theta[[np.argmin(np.nan_to_num(distances).sum(axis=1))]]
        values, added = [np.empty(0)] * len(curves), dict(enumerate(curves))
        doses = sum(len(curve.grid) for curve in curves if curve.along != TIME)
        dose_rounds = _DOSE_ROUNDS * (doses * len(theta) <= _TRAJECTORIES)
        curves = [replace(curve, grid=np.empty(0)) for curve in curves]
        for done in range(_TIME_ROUNDS + 1):
            runs = self._simulated(list(added.values()), typical) if added else []
            wanted = {}
            for (k, new), run in zip(added.items(), runs, strict=True):
                grid, first = np.unique(np.append(curves[k].grid, new.grid), return_index=True)
                curves[k] = replace(new, grid=grid)
                values[k] = np.append(values[k], run["values"])[first]
                rounds = _TIME_ROUNDS if new.along == TIME else dose_rounds
                may_grow = done < rounds and len(grid) < MOST_POINTS
                if may_grow and len(more := at_bends(grid, values[k], new.logarithmic)):
                    wanted[k] = replace(new, grid=more)
            added = wanted
        return [_without_codes(*pair) for pair in zip(curves, values, strict=True)]

    def _statistics(self, curves: list[_Curve]) -> list[tuple[Array, Array]]:
        if not curves:
            return []
        sizes = np.array([len(curve.grid) for curve in curves])
        runs = sum(1 if curve.along == TIME else len(curve.grid) for curve in curves)
        theta = self._draws(max(_LEAST_DRAWS, min(_TRAJECTORIES // runs, _VALUES // sizes.sum())))
        parts, rng, found = np.cumsum(sizes) * len(theta) // PART, np.random.default_rng(0), []
        for part in np.unique(parts):
            chosen = [curves[k] for k in np.flatnonzero(parts == part)]
            for curve, run in zip(chosen, self._simulated(chosen, theta), strict=True):
                statistics = np.full((5, len(curve.grid)), np.nan)
                if self._level is None:
                    statistics[0] = run["values"][0]
                else:
                    tails = [(1 - self._level) / 2, (1 + self._level) / 2]
                    statistics[: INNER.stop] = quantiles(
                        run["values"], [0.5, *tails], of_known=True
                    )
                    output = self._source.outputs.get(self._origin(curve.like[0])[2])
                    if self._noisy and output:
                        statistics[OUTER] = quantiles(
                            _measured(output, rng, **run), tails, of_known=True
                        )
                found.append((curve.grid, statistics))
        return found

    def _simulated(self, curves: Sequence[_Curve], theta: Array) -> list[dict[str, Array]]:
        """The values, noise and shape along each curve, from one batch."""
        runs: dict[object, Trajectory] = {}
        columns: list[dict[str, Any]] = []
        count, stretches = 0, []
        for curve in curves:
            size = len(curve.grid)
            stretches.append(
                [slice(k, k + size) for k in count + size * np.arange(len(curve.like))]
            )
            for like, gel in zip(curve.like, curve.gel, strict=True):
                trajectory, whole, name, i = self._origin(like)
                errors, given = self._noise_along(curve, gel) if whole.is_output else ([], [])
                times = curve.grid if curve.along == TIME else np.full(size, whole.times[i])
                pieces = [(trajectory.doses, slice(0, size))]
                if curve.along != TIME:
                    doses = (
                        {**dict(trajectory.doses), curve.along: x} for x in curve.grid.tolist()
                    )
                    pieces = [(tuple(x.items()), slice(k, k + 1)) for k, x in enumerate(doses)]
                for own, at in pieces:
                    rows = count + np.arange(size)[at]
                    series = Series(
                        [name], whole.is_output, times[at], rows, [0], errors[at], given[at]
                    )
                    blank = trajectory._replace(doses=own, series=[])
                    runs.setdefault((trajectory.experiment.name, own), blank).series.append(series)
                numbers = [math.nan if isinstance(x, str) else x for x in errors] or math.nan
                # As a measured point, a dose needs only the accuracy that the likelihood has.
                datum = math.nan if curve.along == TIME else self._points.columns["data"][gel]
                labels = {"experiment": trajectory.experiment.name, "row": "", "output": name}
                columns.append(
                    {key: np.full(size, x, dtype=object) for key, x in labels.items()}
                    | {
                        "time": times,
                        "data": np.full(size, datum),
                        "error": np.full(size, numbers),
                    }
                )
                count += size
        joined = {key: np.concatenate([part[key] for part in columns]) for key in columns[0]}
        run = self._source.simulate(theta, times=Points(list(runs.values()), joined))
        shape = np.broadcast_to(math.nan if run.shape is None else run.shape, run.values.shape)
        return [
            {
                "values": run.values[:, at] - sum(run.values[:, other] for other in others),
                "noise": run.noise[:, at],
                "shape": shape[:, at],
            }
            for at, *others in stretches
        ]

    def _noise_along(
        self, curve: _Curve, gel: int
    ) -> tuple[list[Setting], list[Sequence[Setting]]]:
        """Stated errors are interpolated. Otherwise the nearest measurement's settings hold."""
        size = len(curve.grid)
        if len(self._pairs) > 1:
            return [1.0] * size, [self._given(gel)] * size
        finite = np.isfinite(curve.x)
        near, x = (curve.near[finite], curve.x[finite]) if finite.any() else (curve.near[:1], [0.0])
        stated = self._points.columns["error"][near]
        nearest = near[np.rint(np.interp(curve.grid, x, np.arange(len(near)))).astype(int)].tolist()
        origins = {point: self._origin(point) for point in set(nearest)}
        given = [origins[point][1].given[origins[point][3]] for point in nearest]
        if (known := np.isfinite(stated)).any():
            return np.interp(curve.grid, np.asarray(x)[known], stated[known]).tolist(), given
        errors = [origins[point][1].errors[origins[point][3]] for point in nearest]
        is_mixed = len({isinstance(error, str) for error in errors}) > 1  # which no series can be
        return [errors[0]] * size if is_mixed else errors, given


def _without_codes(curve: _Curve, values: Array) -> _Curve:
    """An input that only names a case, such as a cell line, does nothing between its values."""
    between = values[~np.isin(curve.grid, curve.x)]
    if curve.along != TIME and len(np.unique(between)) == 1 and len(np.unique(values)) > 2:
        return replace(curve, grid=np.unique(curve.x))
    return curve


@np.errstate(all="ignore")
def _measured(
    output: Observable, rng: np.random.Generator, values: Array, noise: Array, shape: Array
) -> Array:
    """The values with noise. A draw has the same all along a curve, so that a band is smooth."""
    family, count = output.family, len(values)
    if family.counts:
        measured, known = np.full(values.shape, np.nan), np.isfinite(values + noise)
        measured[known] = family.draw(rng, Law(values[known], noise[known], shape[known]))
        return measured
    size, shapes = (count, _STRATA), np.where(shape[:, :1] > 0, shape[:, :1], 1.0)
    standard = family.draw(rng, Law(np.zeros(size), np.ones(size), np.broadcast_to(shapes, size)))
    # Each draw takes another order statistic, which covers the tails evenly.
    z = np.sort(standard)[np.arange(count), rng.permutation(count) * _STRATA // count]
    scale = output.transformation
    exact, errors = to_scale(values, scale), z[:, None] * noise
    return to_linear(np.vstack([exact + errors, exact - errors]), scale)  # they are symmetric
