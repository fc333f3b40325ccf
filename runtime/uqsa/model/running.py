"""Runs a model on the back end that is asked for, and normalises what comes out."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from uqsa.core.data.points import Points
from uqsa.core.errors import UqsaError
from uqsa.core.memory import row_blocks
from uqsa.core.types import Array
from uqsa.engine.backend import Backend
from uqsa.engine.batch import SolverOptions
from uqsa.engine.gsl import Gsl
from uqsa.engine.lanes import Lanes
from uqsa.engine.stochastic import Stochastic, repeated
from uqsa.model.layout import run_layout
from uqsa.model.simulation import Simulation
from uqsa.parallel.mpi import broadcast

if TYPE_CHECKING:
    pass

from uqsa.model.record import ModelRecord

Sensitivities = bool | Literal["rough"]

BLOCK = 2_000_000  # values held at once while a batch is normalised or scored


def integrated(
    model: ModelRecord,
    batch: Array,
    single: bool,
    points: Points,
    kind: Sensitivities,
    solver: str,
    options: SolverOptions,
) -> Simulation:
    """By the differential equations."""
    backend: Backend
    if isinstance(kind, str) and kind != "rough":
        raise UqsaError(f"sensitivities must be True, False or 'rough', not {kind!r}")
    if solver == "rodas5p":
        backend = Lanes(model.libraries["derivatives" if kind else "simulate"], options)
    elif kind:
        raise UqsaError(f"the solver {solver!r} does not compute sensitivities")
    else:
        backend = Gsl(model.libraries, solver, options)
    run = _run(model, backend, batch, single, kind, points)
    if model.normalisation is None:
        return run
    return _normalised(model, run, backend, batch, single, kind)


def jumped(
    model: ModelRecord,
    batch: Array,
    single: bool,
    points: Points,
    method: str,
    options: dict[str, Any],
) -> Simulation:
    """As a jump process, with the `options` of `uqsa.stochastic.simulate`."""
    if options.get("seed") is None:
        options = options | {"seed": broadcast(np.random.default_rng())}
    backend = Stochastic.from_options(model.problem, model.libraries, method, options)
    repeats = options.get("repeats")
    paths = repeated(batch, 1 if repeats is None else repeats, len(points))
    backend = replace(backend, one_vector=single)
    return _run(model, backend, paths, single and repeats is None, False, points)


def _run(
    model: ModelRecord,
    backend: Backend,
    batch: Array,
    single: bool,
    kind: Sensitivities,
    points: Points,
) -> Simulation:
    layout = model.layout_for(backend, points)
    layout = layout.roughened() if kind == "rough" else layout
    return run_layout(backend, layout, model.manifest.outputs, batch, single, bool(kind))


def _normalised(
    model: ModelRecord,
    run: Simulation,
    backend: Backend,
    batch: Array,
    single: bool,
    kind: Sensitivities,
) -> Simulation:
    """Rescaled by the values at the data's rows, in the experiments that were simulated."""
    names = {trajectory.experiment.name for trajectory in run.layout.trajectories}
    own = model if len(names) in (0, len(model.protocols)) else model.select(names)
    if own.normalisation is None:
        return run
    points, sensitive = own.data_rows, run.sensitivities is not None
    if run.layout is points:
        return replace(run, status=own.normalisation.rescale(run, run))
    if single:
        reference = _run(model, backend, batch, single, kind, points)
        return replace(run, status=own.normalisation.rescale(run, reference))
    for rows in row_blocks(len(batch), len(points) * (1 + sensitive * batch.shape[1]), BLOCK):
        reference = _run(model, backend, batch[rows], single, kind, points)
        run.status[rows] = own.normalisation.rescale(run.rows(rows), reference)
    return run
