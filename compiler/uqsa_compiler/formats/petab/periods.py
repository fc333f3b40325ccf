"""Experiments as PEtab sees them: one timecourse each, made of periods that start with changes."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from sympy import Expr, Symbol

from uqsa.core.data.experiment import Event, Experiment, Measurement, Setting, is_measured
from uqsa_compiler.formats.events import steps_of
from uqsa_compiler.formats.infix import as_formula, as_setting
from uqsa_compiler.formats.petab.protocols import Changes, Period, written_out
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.description import Description
from uqsa_compiler.frontend.operators import TIME


@dataclass(frozen=True)
class Timecourse:
    name: str
    periods: list[Period]
    measurements: list[Measurement]


def timecourses_of(
    experiment: Experiment, model: Description, free: Container[str]
) -> Iterator[Timecourse]:
    """One for each dose that has data. `free` are the names that stay symbols at the start."""
    groups: dict[tuple[tuple[str, Setting], ...], list[Measurement]] = defaultdict(list)
    for row in filter(is_measured, experiment.measurements):
        groups[row.doses].append(row)
    for i, (doses, rows) in enumerate(groups.items()):
        name = f"{experiment.name}_{i + 1}" if len(groups) > 1 else experiment.name
        dosed = _at_doses(experiment, dict(doses))
        values = {**dosed.values, **dict(doses)}
        yield Timecourse(name, _periods(dosed, values, model, free), rows)


def _at_doses(experiment: Experiment, doses: Mapping[str, Setting]) -> Experiment:
    """With the doses in place of their names, as PEtab's changes do not see each other."""
    meant = {Symbol(name): value for name, value in _formulas(doses).items()}

    def each(settings: Mapping[str, Setting]) -> dict[str, Setting]:
        return {
            name: as_setting(as_formula(x).xreplace(meant)) if isinstance(x, str) else x
            for name, x in settings.items()
        }

    events = [
        replace(event, set=each(event.set), multiply=each(event.multiply), add=each(event.add))
        for event in experiment.events
    ]
    return experiment.changed(values=each(experiment.values), events=events)


def _periods(
    experiment: Experiment, values: Mapping[str, Setting], model: Description, free: Container[str]
) -> list[Period]:
    t0 = experiment.t0
    times = {t0: list[Event]()}
    times |= {time: list(events) for time, events in groupby(experiment.events, lambda e: e.time)}
    if experiment.preequilibration is None:
        periods = [Period(t0, "", _start(values, _composed(times.pop(t0), model), t0, model, free))]
    else:
        periods = [Period(-math.inf, "", _formulas(experiment.preequilibration))]
        times[t0].insert(0, Event(t0, set=values))
    for time, events in times.items():
        periods.append(Period(time, "", _keeping_amounts(_composed(events, model), model)))
    return periods


def _formulas(settings: Mapping[str, Setting]) -> dict[str, Expr]:
    return {name: as_formula(value) for name, value in settings.items()}


def _composed(events: list[Event], model: Description) -> dict[str, Expr]:
    """Events in a row as one set of simultaneous changes."""
    changes: dict[str, Expr] = {}
    for step in (step for event in events for step in steps_of(event, model)):
        before = {Symbol(name): value for name, value in changes.items()}
        changes |= {
            name: (written_out(value, model.formulas) if before else value).xreplace(before)
            for name, value in step.items()
        }
    return changes


def _start(
    values: Mapping[str, Setting],
    at_once: Changes,
    t0: float,
    model: Description,
    free: Container[str],
) -> dict[str, Expr]:
    """The first period, whose changes may use nothing but the parameter table."""
    start = _formulas(values)
    if not at_once:
        return start
    declared, computed = model.values, model.formulas
    meanings = {name: as_formula(value) for name, value in declared.items() if name not in free}
    meanings |= {TIME.name: number(t0), **computed, **start}
    # Initial assignments come before these events, and must not see what they change.
    pinned = {
        name: Symbol(name)
        for name, value in declared.items()
        if isinstance(value, Expr) and name not in computed
    }
    changes = {**pinned, **_keeping_amounts(at_once, model)}
    return start | {name: written_out(value, meanings) for name, value in changes.items()}


def _keeping_amounts(changes: Changes, model: Description) -> dict[str, Expr]:
    """In PEtab a new size of a compartment leaves concentrations alone, unless they are set."""
    defined = {definition.name for definition in model.definitions}
    diluted = {
        s.name: changes.get(s.name, Symbol(s.name)) * Symbol(s.compartment) / changes[s.compartment]
        for s in model.species
        if s.compartment and s.compartment in changes and not s.is_amount and s.name not in defined
    }
    return {**changes, **diluted}
