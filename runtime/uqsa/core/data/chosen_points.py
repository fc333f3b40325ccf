"""The points of times and variables that are asked for, in place of those of the data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uqsa.core.data.experiment import Experiment, Measurement, Setting
from uqsa.core.data.points import (
    Doses,
    Points,
    Series,
    Trajectory,
    columns_of,
    positions,
    times_of_increments,
    with_previous,
)
from uqsa.core.data.problem import Problem
from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.manifest import Manifest, Observable, Variable
from uqsa.core.memory import POINT, check_size
from uqsa.core.types import Array

if TYPE_CHECKING:
    pass


def chosen_points(
    problem: Problem,
    manifest: Manifest,
    times: Array | None,
    variables: Sequence[str] | None,
) -> Points:
    """Points by experiment, dose row, time and variable; without `times`, at the data's rows."""
    outputs, named = manifest.outputs, manifest.variables
    names = list(outputs if variables is None else variables)
    for name in names:
        if name not in named and name not in outputs:
            raise UqsaError(
                f"the model has no variable {name!r}{suggestion(name, [*named, *outputs])}"
            )
    relative = any(experiment.relative_to for experiment in problem.experiments)
    # Variables that the same routine computes share a series; each output has its own.
    groups: dict[object, list[int]] = {}
    for j, name in enumerate(names):
        same = name in named and name in outputs and _same(outputs[name], named[name])
        as_output = name not in named or (
            outputs[name].transformation != "linear" if same else variables is None
        )
        as_output |= variables is None and (relative or name in problem.readouts)
        groups.setdefault(
            name
            if as_output or (variables is None and name in problem.noise)
            else named[name].routine,
            [],
        ).append(j)

    runs = [(e, *run) for e in problem.experiments for run in _by_doses(e).items()]
    asked = [
        _rows_and_times(measured) if times is None else (measured[0].row if doses else "", times)
        for _, doses, measured in runs
    ]
    count = sum(len(at) for _, at in asked)
    check_size(f"{count * len(names):,} points", count, len(names), POINT)
    trajectories: list[Trajectory] = []
    labels, first = np.empty((2, count), dtype=object), 0
    for (experiment, doses, measured), (row_labels, at) in zip(runs, asked, strict=True):
        if times is not None and times.size and times.min() < experiment.t0:
            raise UqsaError(
                f"experiment {experiment.name!r} starts at t0 = {experiment.t0:g}, "
                f"so it has no values at time {times.min():g}"
            )
        order = np.argsort(at, kind="stable")
        rows, ascending = (first + order) * len(names), at[order]
        series = [
            Series([names[j] for j in js], isinstance(key, str), ascending, rows, js)
            for key, js in groups.items()
        ]
        agreed = _agreed_placeholders(measured)
        series = [_with_noise(problem, s, outputs, agreed) if s.is_output else s for s in series]
        periods = times_of_increments(problem, measured if times is None else ())
        series = [with_previous(problem, s, periods.get((doses, s.names[0]))) for s in series]
        trajectories.append(Trajectory(experiment, doses, measured[0].row if doses else "", series))
        own = slice(first, first := first + len(at))
        labels[0, own], labels[1, own] = experiment.name, row_labels
    at = np.concatenate([at for _, at in asked])
    experiments, row_labels, at = (np.repeat(column, len(names)) for column in (*labels, at))
    unknown, tiled = np.full(len(at), math.nan), np.tile(np.array(names, dtype=object), count)
    return Points(trajectories, columns_of(experiments, row_labels, at, tiled, unknown, unknown))


def _rows_and_times(measured: Iterable[Measurement]) -> tuple[Any, Array]:
    pairs = dict.fromkeys((row.row, row.time) for row in measured)
    return [row for row, _ in pairs], np.array([time for _, time in pairs], dtype=float)


def _same(output: Observable, variable: Variable) -> bool:
    """Whether an output is just the state or slot of its name, as for a bare SBML file."""
    return output.routine == variable.routine == -1 and output.cell == variable.cell


def _by_doses(experiment: Experiment) -> dict[Doses, list[Measurement]]:
    runs: dict[Doses, list[Measurement]] = {}
    for row in experiment.measurements:
        runs.setdefault(row.doses, []).append(row)
    return runs or {(): []}


def _agreed_placeholders(measured: Sequence[Measurement]) -> dict[str, list[Setting]]:
    """Away from the data, a placeholder has a value only if all the output's rows agree on it."""
    return {
        output: [
            settings[0] if len(set(settings)) == 1 else math.nan
            for settings in zip(*(measured[i].placeholders for i in rows), strict=False)
        ]
        for output, rows in positions(row.output for row in measured).items()
    }


def _with_noise(
    problem: Problem,
    series: Series,
    outputs: Mapping[str, Observable],
    agreed: dict[str, list[Setting]],
) -> Series:
    name, size = series.names[0], len(series.times)
    output, readout = outputs[name], problem.readout(name)
    own = agreed.get(name) or [math.nan] * (len(output.placeholders) - len(readout.fillers))
    given = [*own, *(filler.away_from_data(name) for filler in readout.fillers)]
    error = problem.noise.get(name, math.nan)
    if readout.is_scaled and output.transformation == "linear":
        error = math.inf  # it is in the data's units, and these values are not
    return series._replace(errors=[error] * size, given=[given] * size)
