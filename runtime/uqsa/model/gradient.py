"""Gradients by the discrete adjoint: of the log-likelihood, or of any function of the values.

The kernel gives NaN for a trajectory that it cannot vouch for, such as one that needed pivoting.
A vector whose gradient is not finite is therefore taken again by forward sensitivities.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqsa.core.data.points import Points, data_points
from uqsa.core.data.problem import Problem
from uqsa.core.errors import SimulationError, UqsaError
from uqsa.core.types import Array
from uqsa.engine.adjoint import AdjointLanes
from uqsa.engine.backend import Backend
from uqsa.engine.batch import SolverOptions
from uqsa.engine.folder import StoredKernels
from uqsa.engine.lanes import Lanes
from uqsa.engine.library import Kernels, Libraries
from uqsa.engine.plan import Plan
from uqsa.model.derivatives import Derivatives
from uqsa.model.layout import Layout, run_layout
from uqsa.model.likelihood import NoiseModel
from uqsa.model.normalise import Normalisation
from uqsa.model.simulation import Simulation
from uqsa.parallel.progress import progress
from uqsa.parallel.sharing import in_order, scatter

_BLOCK = 1 << 21  # numbers held at once
_KINDS = {"derivatives", "gradient"}

_Rows = tuple[NDArray[Any], ...]


class Differentiable(Protocol):
    """What is needed of a `Model`."""

    problem: Problem
    kernels: Kernels
    libraries: Libraries

    @property
    def data_rows(self) -> Points: ...
    @property
    def noise_model(self) -> NoiseModel: ...
    @property
    def normalisation(self) -> Normalisation | None: ...
    @property
    def solver_scores(self) -> bool: ...
    def layout_for(self, backend: Backend, points: Points) -> Layout: ...

    @property
    def simulate(self) -> Callable[..., Simulation]: ...
    @property
    def derivatives(self) -> Callable[..., Derivatives]: ...


class Adjoint:
    """If `single`, the batch has one row, and a failure is an error."""

    def __init__(self, model: Differentiable) -> None:
        self._model, self._layout = model, model.layout_for

    def gradient(self, batch: Array, options: SolverOptions, single: bool) -> _Rows:
        model = self._model
        if not self._has_kernel:
            found = model.derivatives(batch[0] if single else batch, **vars(options))
            return np.atleast_1d(found.log_likelihood), np.atleast_2d(found.gradient)
        scored = model.solver_scores and model.noise_model.is_normal
        width = self._width(model.data_rows) + (0 if scored else 8 * len(model.data_rows))
        work = partial(self._gradient, self._scored if scored else self._unscored, options, single)
        return in_order(scatter(partial(_in_blocks, work, width), batch))

    def pull_back(
        self, batch: Array, given: ArrayLike, points: Points, options: SolverOptions, single: bool
    ) -> Array:
        shape = (len(batch), len(points))[single:]
        try:
            slopes = np.asarray(given, dtype=float)
        except (TypeError, ValueError) as error:
            raise UqsaError(f"slopes must be an array of numbers ({error})") from None
        if slopes.shape != shape:
            raise UqsaError(f"slopes has the shape {slopes.shape}, but the values have {shape}")
        if single and not np.isfinite(slopes).all():
            raise UqsaError("slopes must be finite; give 0 for a value that does not count")
        work = partial(self._pull_back, points, options, single)
        blocks = partial(_in_blocks, work, self._width(points) + 4 * len(points))
        return in_order(scatter(blocks, batch, np.atleast_2d(slopes)))[0]

    @cached_property
    def _has_kernel(self) -> bool:
        """A compiled folder may have only forward sensitivities, and no way to build more."""
        try:
            return bool(self._model.libraries["gradient"])
        except UqsaError:
            kernels = self._model.kernels
            if isinstance(kernels, StoredKernels) and {*kernels.names} & _KINDS == {"derivatives"}:
                return False
            raise

    def _width(self, points: Points) -> int:
        return len(points.trajectories) * len(self._model.problem.parameters)

    def _gradient(
        self, method: Callable[..., _Rows], options: SolverOptions, single: bool, batch: Array
    ) -> _Rows:
        values, gradients = method(batch, options, single)
        failed = ~np.isfinite(values)
        if (again := np.where(failed, single, ~np.isfinite(gradients).all(axis=1))).any():
            found = self._model.derivatives(batch[0] if single else batch[again], **vars(options))
            gradients[again] = found.gradient
            failed[again] = found.status != 0
        values[failed], gradients[failed] = -math.inf, math.nan
        return values, gradients

    @cached_property
    def _scored_plan(self) -> Plan:
        problem, lanes = self._model.problem, self._lanes(SolverOptions())
        return lanes.plan(problem, data_points(problem, measured_only=True), scored=True)

    def _lanes(self, options: SolverOptions) -> AdjointLanes:
        return AdjointLanes(self._model.libraries["gradient"], options)

    def _plain_lanes(self, options: SolverOptions) -> Lanes:
        return Lanes(self._model.libraries["simulate"], options)

    def _scored(self, batch: Array, options: SolverOptions, single: bool) -> _Rows:
        solved, gradients = self._lanes(options).sweep(self._scored_plan, batch, {}, single)
        return solved.log_likelihood, gradients

    def _unscored(self, batch: Array, options: SolverOptions, single: bool) -> _Rows:
        model, lanes = self._model, self._lanes(options)
        run = model.simulate(batch, **vars(options))
        values, gradients = model.noise_model.score(run)[0], np.full(batch.shape, math.nan)
        plan = self._layout(lanes, model.data_rows).plan
        parts = ["mean", *["scale"] * plan.computes_noise, *["shape"] * plan.computes_shape]
        if (fine := np.isfinite(values)).any():
            slopes = {part: x[fine] for part, x in model.noise_model.slopes(run, parts).items()}
            gradients[fine] = self._of_normalised(batch[fine], slopes, model.data_rows, options)[1]
        return values, gradients

    def _pull_back(
        self, points: Points, options: SolverOptions, single: bool, batch: Array, slopes: Array
    ) -> _Rows:
        failed, gradients = np.zeros(len(batch), bool), np.full(batch.shape, math.nan)
        if self._has_kernel:
            failed, gradients = self._of_normalised(batch, {"mean": slopes.copy()}, points, options)
        failed |= ~np.isfinite(slopes).all(axis=1)
        again = np.flatnonzero(np.where(failed, single, ~np.isfinite(gradients).all(axis=1)))
        gradients[failed] = math.nan
        forward = partial(self._model.simulate, times=points, sensitivities=True, **vars(options))
        for k in again:
            run, used = forward(batch[k] if single else batch[[k]]), slopes[k] != 0
            assert run.sensitivities is not None
            with np.errstate(all="ignore"):
                found = slopes[k, used] @ run.sensitivities.reshape(len(points), -1)[used]
            gradients[k] = found if np.isfinite(found).all() and not run.status else math.nan
        if single and np.isnan(gradients).any():
            raise SimulationError("the derivative of a value is infinite or undefined")
        return (gradients,)

    def _of_normalised(
        self, batch: Array, slopes: dict[str, Array], points: Points, options: SolverOptions
    ) -> _Rows:
        """Which vectors failed, and the gradients. `slopes`, by parts of a `Law`, are used up."""
        model = self._model
        if model.normalisation is None:
            return self._of_values(batch, slopes, points, options)
        run = reference = self._simulated(batch, points, options)
        if points is not model.data_rows:
            reference = self._simulated(batch, model.data_rows, options)
        others = model.normalisation.pull_back(run, reference, slopes["mean"])
        if reference is run:
            return self._of_values(
                batch, slopes | {"mean": slopes["mean"] + others}, points, options
            )
        first = self._of_values(batch, slopes, points, options)
        second = self._of_values(batch, {"mean": others}, model.data_rows, options)
        return first[0] | second[0], first[1] + second[1]

    def _simulated(self, batch: Array, points: Points, options: SolverOptions) -> Simulation:
        """Before any normalisation."""
        lanes = self._plain_lanes(options)
        outputs = lanes.library.manifest.outputs
        return run_layout(lanes, self._layout(lanes, points), outputs, batch, False, False)

    def _of_values(
        self, batch: Array, slopes: Mapping[str, Array], points: Points, options: SolverOptions
    ) -> _Rows:
        lanes = self._lanes(options)
        _, references, plan, *_ = self._layout(lanes, points)
        shape, wanted = (len(batch), plan.pointer.n_values), len(points)
        arrays = {"values": np.empty(shape), "slopes": np.zeros(shape)}
        arrays["slopes"][:, :wanted] = slopes["mean"]
        if "scale" in slopes:
            arrays["noise_slopes"] = np.zeros(shape)
            arrays["noise_slopes"][:, :wanted] = slopes["scale"]
        if "shape" in slopes:
            arrays["slopes"][:, len(plan.points) :][:, :wanted] = slopes["shape"]
        if references:
            if references.ratios.size:
                plain = self._plain_lanes(options)
                plain.solve(
                    self._layout(plain, points).plan, batch, {"values": arrays["values"]}, False
                )
                references.combine(arrays["values"], None)
            references.pull_back(arrays["values"], arrays["slopes"])
        solved, gradients = lanes.sweep(plan, batch, arrays, False)
        return solved.status != 0, gradients


def _in_blocks(work: Callable[..., _Rows], width: int, *rows: Array) -> _Rows:
    """`work` on a part of the rows at a time, each of which takes `width` numbers."""
    n, size = len(rows[0]), max(16, _BLOCK // (width + 1))
    if n <= size:
        return work(*rows)
    parts = []
    with progress("differentiating", n, "vectors") as show:
        for first in range(0, n, size):
            parts.append(work(*(array[first : first + size] for array in rows)))
            show(min(n, first + size))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
