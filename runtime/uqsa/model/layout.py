"""From the points that are wanted, through a back end's arrays, to a `Simulation`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from uqsa.core.data.points import Points
from uqsa.core.data.problem import Problem
from uqsa.core.data.references import References, references_of
from uqsa.core.errors import SimulationError
from uqsa.core.manifest import Observable
from uqsa.core.memory import check_size
from uqsa.core.noise.families import Counts, Law
from uqsa.core.status import Status
from uqsa.core.types import Array
from uqsa.engine.backend import Backend
from uqsa.engine.gram import Packing
from uqsa.engine.plan import Plan
from uqsa.engine.tangent_plan import TangentPlan
from uqsa.model.simulation import Simulation


class Layout(NamedTuple):
    """The `plan` has the wanted `points` first, and then those of the `references`."""

    points: Points
    references: References | None
    plan: Plan
    packing: Packing | None = None

    def roughened(self) -> "Layout":
        assert isinstance(self.plan, TangentPlan)
        return self._replace(plan=self.plan.roughened())

    def packed(self) -> "Layout":
        """As it is, if sensitivities are yet to be combined, or if an older kernel cannot pack."""
        assert isinstance(self.plan, TangentPlan)
        if self.references or self.plan.derived or not self.plan.manifest.rough:
            return self
        return Layout(self.points, None, *self.plan.packed())


def lay_out(backend: Backend, problem: Problem, points: Points) -> Layout:
    references = references_of(problem, points)
    return Layout(
        points, references, backend.plan(problem, references.points if references else points)
    )


def run_layout(
    backend: Backend,
    layout: Layout,
    outputs: Mapping[str, Observable],
    batch: Array,
    single: bool,
    sensitivities: bool,
) -> Simulation:
    points, references, plan, packing = layout
    (n, p), solved, width = batch.shape, len(plan.points), plan.pointer.n_values
    p = packing.width if packing else p
    errors, wanted = plan.points.columns["error"], len(points)
    if plan.computes_shape:
        errors = np.resize(errors, width)
    what = f"{n:,} simulations of {wanted:,} points"
    check_size(what, n, width, 1 + sensitivities * p, 1 + plan.computes_noise)
    arrays = {
        "values": np.full((n, width), np.nan) if plan.computes_shape else np.empty((n, width))
    }
    if plan.computes_noise:
        arrays["noise"] = errors[None].repeat(n, axis=0)
    if sensitivities:
        names = ["sensitivities", "noise_sensitivities"][: len(arrays)]
        # Allocated as one, the memory is used again by the next call and not mapped anew.
        arrays |= dict(zip(names, np.zeros((len(names), n, width, p)), strict=True))
    _, status, steps = backend.solve(plan, batch, arrays, single)
    if references:
        references.combine(arrays["values"], arrays.get("sensitivities"))
        _check_ratios(references, arrays["values"], status, single)
    if plan.computes_shape:
        arrays["shape"] = arrays["values"][:, solved:]
        if sensitivities:
            arrays["shape_sensitivities"] = arrays["sensitivities"][:, solved:]
    if not plan.computes_noise:
        arrays["noise"] = errors[None].copy() if n == 1 else np.broadcast_to(errors, (n, width))
    rows: dict[str, Any] = {name: array[:, :wanted] for name, array in arrays.items()}
    _add_noise_of_counts(points, outputs, rows)
    rows["status"] = status
    rows = {name: array[0] for name, array in rows.items()} if single else rows
    rows["packing"] = packing
    return Simulation(rtol=backend.rtol, steps=steps, layout=points, _outputs=outputs, **rows)


def _check_ratios(references: References, values: Array, status: Any, single: bool) -> None:
    """One that is undefined at a measurement is a failure, as any other output would be."""
    columns = references.points.columns
    at = references.ratios[0][~np.isnan(columns["data"][references.ratios[0]])]
    undefined = ~np.isfinite(values[:, at])
    if single and undefined.any():
        name, output, time = (
            columns[x][at[undefined.argmax()]] for x in ("experiment", "output", "time")
        )
        raise SimulationError(
            f"experiment {name!r}: the control's {output!r} is 0 at time {time:g}"
        )
    status[undefined.any(axis=1) & (status == 0)] = Status.OUTPUT_NOT_FINITE


def _add_noise_of_counts(
    points: Points, outputs: Mapping[str, Observable], rows: dict[str, Any]
) -> None:
    for name, output in outputs.items():
        if isinstance(family := output.family, Counts) and name in points.by_output:
            at, rows["noise"] = points.by_output[name], np.require(rows["noise"], requirements="W")
            shape = rows["shape"][:, at] if "shape" in rows else np.nan
            with np.errstate(all="ignore"):
                variance = family.variance(Law(rows["values"][:, at], None, shape))
            rows["noise"][:, at] = np.sqrt(np.maximum(variance, 0))
