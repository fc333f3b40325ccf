"""A description as a PEtab problem: version 1, which most tools read, if that can hold it."""

import math
from dataclasses import replace
from pathlib import Path

from sympy import Symbol

from uqsa.core.data.experiment import Measurement, is_measured
from uqsa.core.errors import UqsaError
from uqsa.core.parameters import to_linear
from uqsa_compiler.formats.losses import named
from uqsa_compiler.formats.names import (
    refuse_formulas_beside_data,
    set_at_start,
    set_by_schedules,
    with_parameters_apart,
)
from uqsa_compiler.formats.petab.clock import with_shifted_clock
from uqsa_compiler.formats.petab.periods import Timecourse, timecourses_of
from uqsa_compiler.formats.petab.protocols import dynamic_names, with_derived_constants
from uqsa_compiler.formats.petab.writer import PetabWriter
from uqsa_compiler.frontend.description import Description, Quantity
from uqsa_compiler.frontend.problem import checked, problem_of
from uqsa_compiler.frontend.readouts import with_fillers

DISTRIBUTIONS = ("normal", "laplace")


def write_petab(model: Description, folder: Path, version: int | None = None) -> list[str]:
    """Writes problem.yaml and its files into a new folder."""
    _refuse_what_petab_lacks(model)
    notes = _notes_on_readouts(model)
    model = with_shifted_clock(model, 1)
    changed = dynamic_names(model) | set_at_start(model) | set_by_schedules(model)
    model, losses = with_parameters_apart(_with_noise_parameters(model), changed)
    for e in model.experiments:
        refuse_formulas_beside_data(e, filter(is_measured, e.measurements), "PEtab", changed)
    free = {parameter.name for parameter in model.parameters}
    courses = [course for e in model.experiments for course in timecourses_of(e, model, free)]
    if not courses:
        raise UqsaError(f"PEtab is a calibration problem, but {model.name} has no data; write SBML")
    beyond = [course.name for course in courses if not _fits_version_1(course, model)]
    if version == 1 and beyond:
        raise UqsaError(
            f"PEtab 1 cannot hold experiment {beyond[0]!r}, as it has no scheduled changes and "
            "starts at time 0; write PEtab 2"
        )
    writer = PetabWriter(model, courses, version or (2 if beyond else 1))
    if not writer.tables["parameter"]:
        raise UqsaError(f"PEtab needs a parameter table, but {model.name} has no free parameter")
    folder.mkdir()
    writer.save(folder)
    unmeasured = (e.name for e in model.experiments if not all(map(is_measured, e.measurements)))
    empty = (e.name for e in model.experiments if not e.measurements)
    losses += named(
        "rows without data, or that do not count, not written, in", (*unmeasured, *empty)
    )
    return [*losses, *notes, *writer.losses]


def _refuse_what_petab_lacks(model: Description) -> None:
    outputs = {output.name: output for output in model.outputs}
    for experiment in model.experiments:
        rows = [row for row in experiment.measurements if is_measured(row) or row.censored]
        lacking = {
            "the normalised outputs": experiment.normalise,
            "the ratios to a control": rows and experiment.relative_to,
            "the censored values": any(row.censored for row in rows),
        }
        for output in (outputs[name] for name in dict.fromkeys(row.output for row in rows)):
            is_known = output.distribution in DISTRIBUTIONS
            lacking[f"the {output.distribution} noise in {output.name!r}"] = not is_known
            lacking[f"the increments in {output.name!r}"] = output.increment
        if found := [what for what, applies in lacking.items() if applies]:
            problem = f"PEtab cannot hold {' or '.join(found)} of {experiment.name!r}; write tables"
            raise UqsaError(problem, experiment.where)


def _notes_on_readouts(model: Description) -> list[str]:
    grouped_outputs = (o.name for o in model.outputs if o.scale_per or o.offset_per)
    limited = (o.name for o in model.outputs if o.detection_limit is not None)
    return [
        *named("scales and offsets written as observable parameters, for", grouped_outputs),
        *named("detection limits not written, as no value lies below them", limited),
    ]


def _with_noise_parameters(model: Description) -> Description:
    """Adds the noise, scales and offsets that the runtime estimates."""
    problem = checked(problem_of(model), model)

    def filled(row: Measurement) -> Measurement:
        fillers = problem.readout(row.output).fillers if is_measured(row) else ()
        return row._replace(placeholders=(*row.placeholders, *(x.parameter(row) for x in fillers)))

    experiments = [e.changed(measurements=map(filled, e.measurements)) for e in problem.experiments]
    used = {name for e in experiments for row in e.measurements for name in row.placeholders}
    idle = set(problem.fillers) - used
    added = [p for p in problem.parameters[len(model.parameters) :] if p.name not in idle]
    noise = {output: Symbol(name) for output, name in problem.noise.items()}
    outputs = with_fillers(model).outputs
    return replace(
        model,
        quantities=(
            *model.quantities,
            *(Quantity(p.name, float(to_linear(p.value, p.scale))) for p in added),
        ),
        outputs=tuple(replace(o, noise=noise.get(o.name, o.noise)) for o in outputs),
        parameters=(*model.parameters, *added),
        experiments=tuple(experiments),
    )


def _fits_version_1(course: Timecourse, model: Description) -> bool:
    *before, last = course.periods
    values = [value for period in course.periods for value in period.changes.values()]
    fixed = {Symbol(q.name) for q in model.quantities} - set(map(Symbol, dynamic_names(model)))
    if last.time != 0 or not all(value.is_Number or value in fixed for value in values):
        return False
    if not before:
        return True
    following = with_derived_constants(model, set(last.changes)).definitions != model.definitions
    return before[-1].time == -math.inf and not following
