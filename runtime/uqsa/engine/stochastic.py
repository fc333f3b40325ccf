"""The back end in which reactions fire one by one, in whole molecules."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from uqsa.core.checks import check_options
from uqsa.core.data.points import Points, Series
from uqsa.core.data.problem import Problem
from uqsa.core.errors import NotApplicableError, UqsaError
from uqsa.core.memory import check_size
from uqsa.core.status import Status
from uqsa.core.types import Array
from uqsa.engine import batch
from uqsa.engine.backend import Arrays, Solved
from uqsa.engine.library import Libraries, Library
from uqsa.engine.plan import Plan
from uqsa.engine.system_size import molecules_per_unit

METHODS = ("ssa", "tau")
MAX_EVENTS = 100_000_000
LEAP = 0.03

_PATH = 8  # the values whose room a path's options and status take
_ROUNDING = 1e-14
_OPTIONS = ("repeats", "volume", "concentration_unit", "seed", "max_events", "leap", "threads")


@dataclass(frozen=True)
class Stochastic:
    """`uqsa_ssa_options` in uqsa.h explains `scale`, `leap` and `allowance`.

    If the paths are all of `one_vector`, a law or count that is impossible is always an error.
    """

    library: Library
    options: batch.SolverOptions
    scale: float
    leap: float
    rng: np.random.Generator
    allowance: Array | float = math.inf
    one_vector: bool = False
    rtol: float = _ROUNDING

    @staticmethod
    def from_options(
        problem: Problem, libraries: Libraries, method: str, options: Mapping[str, Any]
    ) -> Stochastic:
        """Checks the options of `uqsa.stochastic.simulate`, but for `repeats`."""
        check_options(options, _OPTIONS, f"method={method!r}")
        if method not in METHODS:
            raise UqsaError(f"unknown method {method!r}; choose from ode, {', '.join(METHODS)}")
        leap, seed = options.get("leap"), options.get("seed")
        if leap is not None and not (method == "tau" and 0 < leap <= 0.5):
            raise UqsaError("leap is an option of method='tau', and lies between 0 and 0.5")
        max_events = options.get("max_events", MAX_EVENTS)
        if not (isinstance(max_events, int | float | np.integer) and 1 <= max_events <= 2**53):
            raise UqsaError(f"max_events must lie between 1 and 2^53, not {max_events!r}")
        try:
            rng = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise UqsaError(f"seed must be a whole number, 0 or more, not {seed!r}") from None
        library = libraries["stochastic"]
        size = options.get("volume"), options.get("concentration_unit")
        return Stochastic(
            library,
            batch.SolverOptions(max_steps=int(max_events), threads=options.get("threads")),
            molecules_per_unit(problem, library.manifest, *size),
            (leap or LEAP) if method == "tau" else 0.0,
            rng,
        )

    def plan(self, problem: Problem, points: Points, scored: bool = False) -> Plan:
        for trajectory in points.trajectories:
            experiment = trajectory.experiment
            why = None
            if experiment.normalise:
                why = "normalises its outputs"
            elif experiment.preequilibration is not None:
                why = (
                    "starts from a steady state; start it earlier, and make its changes by an event"
                )
            elif any(np.isinf(series.times).any() for series in trajectory.series):
                why = "is read at its steady state; give a late, finite time"
            if why:
                raise NotApplicableError(
                    f"no stochastic simulation: {trajectory.label} {why}", experiment.where
                )
        plan = Plan(problem, self.library.manifest, points, scored, self.library.abi)
        for k, trajectory in enumerate(() if scored else points.trajectories):
            run = plan.pointer.runs[k]
            if run.n_series == 1 and not run.n_actions and self._is_one_species(run.series[0]):
                run.series[0].spacing = _spacing(trajectory.series[0])
        return plan

    def _is_one_species(self, series: Any) -> bool:
        """Whether a `uqsa_series` is a plain function of one count, as grid.h needs it."""
        states = [
            cell < self.library.manifest.n_states for cell in series.reads[0 : series.n_reads]
        ]
        return (
            sum(states) == 1 and series.n_columns == 1 and series.noise < 0 and not series.n_given
        )

    def solve(self, plan: Plan, theta: Array, arrays: Arrays, strict: bool) -> Solved:
        ssa = np.zeros(len(theta), self.library.abi.record_type("uqsa_ssa_options"))
        ssa["stream"] = self.rng.bit_generator.random_raw(len(theta))
        ssa["scale"], ssa["leap"], ssa["allowance"] = self.scale, self.leap, self.allowance
        rows = {**arrays, "ssa": ssa}
        solved = batch.solve(self.library, plan, theta, self.options, rows, strict)
        # These are faults of the model, not bad luck; leaving such paths out would bias the rest.
        if self.one_vector:
            faulty = np.isin(solved.status, (Status.BAD_PROPENSITY, Status.BAD_COUNT))
            if (first := np.flatnonzero(faulty)[:1]).size:
                again = {name: array[first] for name, array in rows.items()}
                batch.solve(self.library, plan, theta[first], self.options, again, strict=True)
        return solved


def _spacing(series: Series) -> float:
    """Of evenly spaced times whose values are neighbours, and else 0."""
    times = series.times
    if len(times) < 2 or (np.diff(series.rows) != 1).any():
        return 0.0
    even, spacing = np.linspace(times[0], times[-1], len(times), retstep=True)
    return float(spacing) if abs(times - even).max() <= 1e-12 * spacing else 0.0


def repeated(theta: Array, repeats: object, n_values: int) -> Array:
    """Each row of `theta` so many times, if the values of all those paths can be held."""
    if not (isinstance(repeats, Real) and float(repeats) >= 1 and repeats % 1 == 0):
        raise UqsaError(f"repeats must be a whole number of at least 1, not {repeats!r}")
    each = int(float(repeats))
    paths = len(theta) * each
    check_size(f"{paths:,} paths of {n_values:,} values", paths, n_values + theta.shape[1] + _PATH)
    return np.repeat(theta, each, axis=0)
