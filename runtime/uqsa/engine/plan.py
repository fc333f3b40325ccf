"""Lays out experiments and points as the structures of uqsa.h."""

import math
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from uqsa.core.abi import CURRENT, Abi, constants
from uqsa.core.data.experiment import Event, Setting
from uqsa.core.data.formulas import Call, LaterValues, is_formula, names_used, resolved
from uqsa.core.data.points import Points, Series, Trajectory
from uqsa.core.data.problem import Problem
from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.manifest import Manifest, Observable
from uqsa.core.noise.families import FAMILIES
from uqsa.core.noise.terms import terms_of
from uqsa.core.parameters import scale_base
from uqsa.core.types import Array

Action = tuple[float, int, int, tuple[int, float]]

_C_TYPES = {"float64": "double", "int32": "int32_t", "int64": "int64_t"}


class Plan:
    """`pointer` is a `uqsa_plan` that lives as long as this object.

    If `scored`, the solver compares the points with their data, and else it stores their values.
    If it `computes_shape`, as many shapes of their noise follow those. The experiments' formulas of
    free parameters are `derived`: each has its place after θ's own entries, and its text.
    """

    def __init__(
        self, problem: Problem, manifest: Manifest, points: Points, scored: bool, abi: Abi = CURRENT
    ) -> None:
        self.points, self.manifest = points, manifest
        self._abi, self.computes_noise, self.computes_shape = abi, False, False
        self._buffered = 0  # doubles that the run which is being laid out has taken
        self._problem, self._scored = problem, scored
        self._index = {parameter.name: k for k, parameter in enumerate(problem.parameters)}
        self.parameters = problem.parameters
        self.derived: dict[Call, tuple[int, str]] = {}
        self._kept: list[object] = []
        self._constants: list[float] = []
        self._own: Mapping[str, Setting] = {}  # the values of the run that is being laid out
        cells = manifest.cells
        defaults = np.zeros(manifest.n_loaded)
        defaults[list(cells.values())] = [problem.values[name] for name in cells]
        runs = [self._run(trajectory) for trajectory in points.trajectories]
        bases = [scale_base(p.scale) for p in problem.parameters] + [0.0] * len(self.derived)
        plan = {
            "n_runs": len(runs),
            "n_parameters": len(bases),
            "n_values": len(points) * (1 + self.computes_shape),
            "runs": self._structures("uqsa_run", runs),
            "bases": self._numbers("double", bases),
            "defaults": self._numbers("double", defaults),
            "constant": math.fsum(self._constants),
        }
        self.pointer = self._structures("uqsa_plan", [plan]) + 0

    def changed(self, **fields: Any) -> Self:
        """A copy with other `fields` of uqsa_plan."""
        twin = copy(self)
        twin._kept = [self]
        twin.pointer = twin._structures("uqsa_plan", [self.pointer[0]]) + 0
        for name, x in fields.items():
            held = twin._numbers(_C_TYPES[x.dtype.name], x) if isinstance(x, np.ndarray) else x
            setattr(twin.pointer, name, held)
        return twin

    def score_least_squares(self) -> None:
        """Makes the log-likelihood minus half the sum of squares, whatever the noise families."""
        self.pointer.constant = 0
        for run in self.pointer.runs[0 : self.pointer.n_runs]:
            for series in run.series[0 : run.n_series]:
                series.family = list(FAMILIES).index("normal")

    def _structures(self, kind: str, items: Sequence[Any]) -> Any:
        self._kept.append(self._abi.new(kind, items))
        return self._kept[-1]

    def _numbers(self, kind: str, values: ArrayLike) -> Any:
        array = np.array(values, dtype=kind.removesuffix("_t"))
        self._kept.append(self._abi.ffi.from_buffer(f"{kind}[]", array))
        return self._kept[-1]

    def _padded(self, values: ArrayLike, filler: float) -> Any:
        return self._numbers("double", np.append(values, [filler] * constants.UQSA_PADDING))

    def _setting(self, value: Setting, where: Place | None, target: str = "") -> tuple[int, float]:
        try:
            found = resolved(value, target, self._own, self._index, self._problem.values)
        except UqsaError as error:
            raise UqsaError(error.message, where) from None
        if isinstance(found, Call):
            place = len(self._index) + len(self.derived)
            return self.derived.setdefault(found, (place, str(value)))[0], 0.0
        if isinstance(found, str):
            return self._index[found], 0.0
        if is_formula(value) and not math.isfinite(found):
            raise UqsaError(f"the value {value!r} is infinite or undefined", where)
        return -1, found

    def _actions(
        self,
        time: float,
        kind: int,
        changes: Mapping[str, Setting],
        where: Place | None,
        at_start: bool = False,
    ) -> list[Action]:
        cells, actions = self.manifest.cells, []
        # Compartments first, so that a concentration is set in the new volume.
        for name in sorted(changes, key=self._problem.species.__contains__):
            if name not in cells:
                defined = name in self.manifest.variables
                why = "a formula defines it" if defined else "the model has no such name"
                raise UqsaError(f"cannot set {name!r}: {why}{suggestion(name, cells)}", where)
            amount = self._setting(changes[name], where, name * at_start)
            if math.isnan(amount[1]):
                raise UqsaError(f"the value for {name!r} is missing (NaN)", where)
            actions.append((time, kind, cells[name], amount))
        return actions

    def _event(self, event: Event, where: Place) -> list[Action]:
        actions: list[Action] = []
        where, known = event.where or where, self.manifest.transformations
        if event.transformation is None and not math.isnan(event.dose):
            raise UqsaError("a dose needs a transformation; or use set= or add=", where)
        if (name := event.transformation) is not None:
            if name not in known:
                raise UqsaError(
                    f"the model has no transformation {name!r}{suggestion(name, known)}", where
                )
            if known[name].dose and math.isnan(event.dose):
                raise UqsaError(f"the transformation {name!r} needs a dose", where)
            actions.append(
                (event.time, constants.UQSA_TRANSFORM, known[name].index, (-1, event.dose))
            )
        for kind, changes in (
            (constants.UQSA_SET, event.set),
            (constants.UQSA_MULTIPLY, event.multiply),
            (constants.UQSA_ADD, event.add),
        ):
            actions += self._actions(event.time, kind, changes, where) if changes else []
        return actions

    def _check_changes(self, events: Sequence[Event], where: Place) -> None:
        """Amounts are looked up before the run, and only transformations rescale species."""
        changes = [change for e in events for change in (e.set, e.multiply, e.add) if change]
        targets = {name for change in changes for name in change}
        for name in sorted(targets.intersection(self.manifest.fixed_compartments)):
            raise UqsaError(
                f"only a transformation can resize the compartment {name!r} in a run", where
            )
        moving = targets.union(self.manifest.moving)
        for name in {event.transformation for event in events if event.transformation}:
            moving.update(self.manifest.transformations[name].sets)
        used = {x for change in changes for value in change.values() for x in names_used(value)}
        for name in sorted(moving & used):
            raise UqsaError(
                f"{name!r} changes during the run, so only a transformation can use it", where
            )

    def _run(self, trajectory: Trajectory) -> dict[str, Any]:
        experiment = trajectory.experiment
        start, where = experiment.t0, experiment.where or Place(trajectory.label)
        cells = self.manifest.cells
        settings = [
            (start, constants.UQSA_SET, cells[name], (k, 0.0))
            for name, k in self._index.items()
            if name in cells
        ]
        before, values = (
            experiment.preequilibration,
            {**experiment.values, **dict(trajectory.doses)},
        )
        self._own, self._buffered = before or {}, 0
        settings += self._actions(start, constants.UQSA_SET, self._own, where, at_start=True)
        self._own = LaterValues(self._own, values, self._index, self._problem.values)
        own = self._actions(start, constants.UQSA_SET, values, where, at_start=True)
        actions = [action for event in experiment.events for action in self._event(event, where)]
        # After pre-equilibration, a formula may use what its own run sets.
        restart = {name: 0.0 if is_formula(x) else x for name, x in values.items()}
        used = {name for x in values.values() if is_formula(x) for name in names_used(x)}
        given = {name for name, x in values.items() if name not in names_used(x)}
        restart |= {name: name for name in used.intersection(self.manifest.moving) - given}
        first = [] if before is None else [Event(start, set=restart)]
        self._check_changes([*first, *experiment.events], where)
        if before is None:
            settings += own
        else:
            actions = own + actions
        times = np.concatenate([[start], *(series.times for series in trajectory.series)])
        steady = bool(np.isinf(times).any())
        end = max([times[np.isfinite(times)].max(), *(a[0] for a in actions if steady)])
        return {
            "start": start,
            "end": end,
            "n_settings": len(settings),
            "settings": self._structures("uqsa_action", settings),
            "n_actions": len(actions),
            "actions": self._structures("uqsa_action", actions),
            "n_series": len(trajectory.series),
            "series": self._structures(
                "uqsa_series", [self._series(s, where) for s in trajectory.series]
            ),
            "preequilibrate": experiment.preequilibration is not None,
            "steady": steady,
        }

    def _series(self, series: Series, where: Place) -> dict[str, Any]:
        listed = self.manifest.outputs if series.is_output else self.manifest.variables
        columns = [listed[name].cell for name in series.names]
        first = listed[series.names[0]]
        offsets = list(series.offsets)
        if isinstance(first, Observable) and first.shape >= 0:
            columns.append(first.shape)
            offsets.append(offsets[0] + len(self.points))
            self.computes_shape = not self._scored
        reads = columns if first.routine < 0 else self.manifest.reads[first.routine]
        fields = {
            "n_points": len(series.times),
            "times": self._padded(np.minimum(series.times, sys.float_info.max), math.inf),
            "routine": first.routine,
            "n_reads": len(reads),
            "reads": self._numbers("int32_t", reads),
            "n_columns": len(columns),
            "columns": self._numbers("int32_t", columns),
            "offsets": self._numbers("int64_t", offsets),
            "rows": self._numbers("int64_t", series.rows),
            "noise": -1,
        }
        if isinstance(first, Observable) and len(series.times):
            base = scale_base(first.transformation)
            fields |= self._noise(series, first, where)
            fields["log_factor"] = 1 / math.log(base) if base else float(series.in_ratio)
            if self._scored:
                fields |= self._data(series, first, weighted=fields["noise"] < 0)
            elif (weights := self._measured(series, first)).any():
                fields["weights"] = self._padded(weights, 0.0)
        return fields

    def _measured(self, series: Series, output: Observable) -> Array:
        """Positive where there is a measurement: 1/error, or 1 if the solver computes the noise."""
        data, errors = (self.points.columns[name][series.rows] for name in ("data", "error"))
        if output.family.counts:  # the logarithm of the mean is taken, unless the count is 0
            errors = np.where(data > 0, sys.float_info.min, 1.0)
        return np.where(np.isnan(data), 0.0, 1 / np.where(np.isnan(errors), 1.0, errors))

    def _noise(self, series: Series, output: Observable, where: Place) -> dict[str, Any]:
        cells = list(output.placeholders)
        given = (
            [[*row, *[math.nan] * (len(cells) - len(row))] for row in series.given] if cells else []
        )
        noise = -1
        if isinstance(series.errors[0], str):
            noise = self.manifest.error_cell
            given = [
                [*row, error]
                for row, error in zip(
                    given or [[]] * len(series.errors), series.errors, strict=True
                )
            ]
            cells.append(noise)
        elif math.isnan(series.errors[0]):
            noise = output.noise
        self.computes_noise |= noise >= 0
        settings = [self._setting(value, where) for row in given for value in row]
        return {
            "noise": noise,
            "n_given": len(cells),
            "given_cells": self._numbers("int32_t", cells),
            "given": self._structures("uqsa_setting", settings),
        }

    def _data(self, series: Series, output: Observable, weighted: bool) -> dict[str, Any]:
        data, sign = self.points.columns["data"][series.rows], self.points.censored[series.rows[0]]
        terms = terms_of(output.family, output.transformation, sign, data)
        weights = 1 / np.array(series.errors if weighted else (), dtype=float)
        weights = self._measured(series, output) if output.family.counts else weights
        fields: dict[str, Any] = {
            "family": list(FAMILIES).index(output.distribution),
            "data": self._padded(terms.y, 0.0),
            "weights": self._padded(weights, 0.0),
        }
        self._constants.append(math.fsum(terms.constants))
        if output.family.direct and not sign:
            self._constants.append(math.fsum(np.log(weights)))
            return fields
        start = self._buffered
        self._buffered += constants.UQSA_BUFFERED_ARRAYS * len(fields["data"])
        return fields | {"censored": terms.censored, "buffer": 1 + start}
