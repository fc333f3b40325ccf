"""Which values a simulation is to give: of what, when, in which trajectory and in what order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqsa.core.data.experiment import Experiment, Measurement, Setting, is_measured, lacks_error
from uqsa.core.data.problem import Problem
from uqsa.core.types import Array

if TYPE_CHECKING:
    import pandas as pd

Indices = NDArray[np.int64]
Doses = tuple[tuple[str, Setting], ...]


class Series(NamedTuple):
    """Values that one routine of the kernel computes. Value (i, j) is point rows[i] + offsets[j].

    For an output, `given` holds each point's placeholders, and `errors` its deviation: a number, a
    parameter's name, or NaN where the output's noise formula applies or nothing is known.
    """

    names: Sequence[str]
    is_output: bool
    times: Array
    rows: Indices
    offsets: Sequence[int]
    errors: Sequence[Setting] = ()
    given: Sequence[Sequence[Setting]] = ()
    since: Array | None = None  # for an increase: each point's previous time
    in_ratio: bool = False  # then it needs all its digits, however small it is


class Trajectory(NamedTuple):
    """A time series, or one row of a dose response."""

    experiment: Experiment
    doses: Doses
    row: str
    series: list[Series]

    @property
    def label(self) -> str:
        return f"experiment {self.experiment.name!r}" + (
            f", row {self.row!r}" if self.doses else ""
        )

    @property
    def points(self) -> Indices:
        parts = [np.add.outer(series.rows, series.offsets).ravel() for series in self.series]
        return np.concatenate([np.empty(0, np.int64), *parts])


@dataclass(frozen=True)
class Points:
    """`columns` are the points' labels and data, each as long as there are values."""

    trajectories: list[Trajectory]
    columns: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.columns["time"])

    @cached_property
    def frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns)

    @cached_property
    def censored(self) -> NDArray[Any]:
        """The sign before each point's data. Only where there are any is it one of the columns."""
        return self.columns.get("censored", np.full(len(self), "", dtype=object))

    @cached_property
    def courses(self) -> dict[tuple[str, str], Indices]:
        """The points of each experiment and output."""
        return positions(zip(self.columns["experiment"], self.columns["output"], strict=True))

    @cached_property
    def by_output(self) -> dict[str, Indices]:
        return positions(self.columns["output"])

    def take(self, chosen: slice | Indices) -> Points:
        """Only these points, in this order, at a cost in proportion to their number."""
        if isinstance(chosen, slice) and chosen.indices(len(self)) == (0, len(self), 1):
            return self
        sources = self.sources[chosen]
        series: dict[int, list[Series]] = {}
        for (k, s, j), rows in positions(map(tuple, sources[:, :3].tolist())).items():
            whole, ordered = self.trajectories[k].series[s], rows[np.argsort(sources[rows, 3])]
            at = sources[ordered, 3]
            errors, given = ([x[i] for i in at] if x else () for x in (whole.errors, whole.given))
            since = None if whole.since is None else whole.since[at]
            series.setdefault(k, []).append(
                Series(
                    [whole.names[j]],
                    whole.is_output,
                    whole.times[at],
                    ordered,
                    [0],
                    errors,
                    given,
                    since,
                )
            )
        return Points(
            [self.trajectories[k]._replace(series=series[k]) for k in sorted(series)],
            {name: column[chosen] for name, column in self.columns.items()},
        )

    @cached_property
    def sources(self) -> Indices:
        """For each point: its trajectory, its series there, and its name and time in that."""
        sources = np.empty((len(self), 4), np.int64)
        for k, trajectory in enumerate(self.trajectories):
            for s, series in enumerate(trajectory.series):
                for j, offset in enumerate(series.offsets):
                    sources[series.rows + offset, :3] = k, s, j
                    sources[series.rows + offset, 3] = np.arange(len(series.rows))
        return sources


def positions(keys: Iterable[Any]) -> dict[Any, Indices]:
    """Where each key stands, in the order of their first appearance."""
    found: dict[Any, list[int]] = {}
    for i, key in enumerate(keys):
        found.setdefault(key, []).append(i)
    return {key: np.array(places, np.int64) for key, places in found.items()}


def columns_of(
    experiments: Any, rows: Any, times: Any, outputs: Any, data: Any, errors: Any
) -> dict[str, NDArray[Any]]:
    return {
        "experiment": np.array(experiments, dtype=object),
        "row": np.array(rows, dtype=object),
        "time": np.array(times, dtype=float),
        "output": np.array(outputs, dtype=object),
        "data": np.array(data, dtype=float),
        "error": np.array(errors, dtype=float),
    }


def data_points(problem: Problem, measured_only: bool = False) -> Points:
    """A point for each measurement, in the tables' order."""
    trajectories: list[Trajectory] = []
    listed: list[tuple[str, Measurement]] = []
    for experiment in problem.experiments:
        runs: dict[Doses, dict[tuple[object, ...], list[tuple[int, Measurement]]]] = {}
        for row in experiment.measurements:
            if is_measured(row) or not measured_only:
                kind = row.output, isinstance(row.error, str), lacks_error(row), row.censored
                runs.setdefault(row.doses, {}).setdefault(kind, []).append((len(listed), row))
                listed.append((experiment.name, row))
        times = times_of_increments(problem, experiment.measurements)
        for doses, groups in runs.items():
            series = [_data_series(problem, experiment, group) for group in groups.values()]
            series = [with_previous(problem, s, times.get((doses, s.names[0]))) for s in series]
            trajectories.append(
                Trajectory(experiment, doses, listed[series[0].rows[0]][1].row, series)
            )
    rows = [row for _, row in listed]
    columns = columns_of(
        [name for name, _ in listed],
        [row.row for row in rows],
        [row.time for row in rows],
        [row.output for row in rows],
        [row.value for row in rows],
        [math.nan if isinstance(row.error, str) else row.error for row in rows],
    )
    if any(row.censored for row in rows):
        columns["censored"] = np.array([row.censored for row in rows], dtype=object)
    if problem.readouts and any(labels := [problem.readout(x.output).group(x) for x in rows]):
        columns["group"] = np.array(labels, dtype=object)
    return Points(trajectories, columns)


def times_of_increments(
    problem: Problem, rows: Sequence[Measurement]
) -> dict[tuple[Doses, str], list[float]]:
    """A row without a value ends a period too."""
    times: dict[tuple[Doses, str], list[float]] = {}
    for row in rows if problem.readouts else ():
        if problem.readout(row.output).increment:
            times.setdefault((row.doses, row.output), []).append(row.time)
    return times


def with_previous(problem: Problem, series: Series, times: ArrayLike | None) -> Series:
    """Among `times`, or else its own. Before the first comes -inf, which stands for the start."""
    if not (series.is_output and problem.readout(series.names[0]).increment):
        return series
    known = np.append(-math.inf, np.unique(series.times if times is None else times))
    return series._replace(since=known[np.searchsorted(known, series.times) - 1])


def _data_series(
    problem: Problem, experiment: Experiment, group: list[tuple[int, Measurement]]
) -> Series:
    places, rows = zip(*sorted(group, key=lambda entry: entry[1].time), strict=True)
    output = rows[0].output
    estimated = problem.noise.get(output, math.nan)
    errors = [estimated if lacks_error(row) else row.error for row in rows]
    times = np.array([row.time for row in rows], dtype=float)
    readout, in_ratio = problem.readout(output), experiment.relative_to is not None
    given = [(*row.placeholders, *readout.settings(row, in_ratio)) for row in rows]
    return Series([output], True, times, np.array(places, np.int64), [0], errors, given)
