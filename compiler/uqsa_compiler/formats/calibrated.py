"""A description brought up to date with what a compiled model has become."""

import math
from dataclasses import replace

from sympy import Symbol

from uqsa.core.data.experiment import Experiment
from uqsa.core.data.problem import Problem
from uqsa.core.parameters import to_linear
from uqsa_compiler.formats.events import steps_of
from uqsa_compiler.formats.infix import as_formula
from uqsa_compiler.formats.losses import named
from uqsa_compiler.formats.names import (
    set_at_start,
    set_by_schedules,
    with_parameters_apart,
    with_placeholders_filled,
    with_values,
)
from uqsa_compiler.frontend.arithmetic import apply, number, plain
from uqsa_compiler.frontend.description import Description, Quantity, TriggeredEvent
from uqsa_compiler.frontend.operators import TIME


def with_problem(model: Description, problem: Problem) -> Description:
    """With its values, θ and experiments. The parameters that data called for are declared."""
    values = {name: value for name, value in problem.values.items() if not math.isnan(value)}
    values |= {p.name: float(to_linear(p.value, p.scale)) for p in problem.parameters}
    model = with_values(model, values)
    known = model.values
    added = (Quantity(p.name, values[p.name]) for p in problem.parameters if p.name not in known)
    noise = {output: Symbol(name) for output, name in problem.noise.items()}
    return replace(
        model,
        quantities=(*model.quantities, *added),
        outputs=tuple(replace(o, noise=noise.get(o.name, o.noise)) for o in model.outputs),
        parameters=problem.parameters,
        experiments=problem.experiments,
        seconds=problem.seconds,
        remarks=(),
    )


def as_performed(model: Description, experiment: Experiment) -> tuple[Description, list[str]]:
    """The model whose own course is the experiment's, which must not pre-equilibrate.

    Its values become initial values, as do doses that all rows share. Its schedule becomes
    triggered events.
    """
    doses = [set(row.doses) for row in experiment.measurements]
    shared = set.intersection(*doses) if doses else set()
    dosed = sorted({name for own in doses for name, _ in own - shared})
    experiment = experiment.changed(values={**experiment.values, **dict(sorted(shared))})
    model = with_placeholders_filled(replace(model, experiments=(experiment,)))
    model, notes = with_parameters_apart(model, set_at_start(model) | set_by_schedules(model))
    (experiment,) = model.experiments
    starts = {name: plain(as_formula(value)) for name, value in experiment.values.items()}
    steps = [(event.time, step) for event in experiment.events for step in steps_of(event, model)]
    events = (
        TriggeredEvent(
            f"scheduled_{k + 1}",
            apply("geq", [TIME, number(time)]),
            tuple(step.items()),
            priority=number(len(steps) - k),
            initially_true=False,
            values_from_trigger_time=False,
        )
        for k, (time, step) in enumerate(steps)
    )
    subject = f"experiment {experiment.name!r}"
    others = {
        f"written with the values and schedule of {subject}": starts or steps,
        f"simulate it from time {experiment.t0:g}, where {subject} starts": experiment.t0,
        "outputs are neither normalised nor divided by a control's": experiment.normalise
        or experiment.relative_to,
        "data not written": experiment.measurements,
    }
    notes += [note for note, applies in others.items() if applies]
    used = {event.transformation for event in experiment.events}
    performed = replace(
        with_values(model, starts),
        events=(*model.events, *events),
        transformations=tuple(t for t in model.transformations if t.name not in used),
        experiments=(),
    )
    return performed, notes + named("doses not written, of", dosed)
