"""Changes that writers make to a description: to its names, its values and its θ."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sympy import Expr, Symbol

from uqsa.core.data.experiment import Experiment, Measurement, Setting
from uqsa.core.data.formulas import is_formula, names_used
from uqsa.core.errors import UqsaError
from uqsa.core.parameters import to_linear
from uqsa_compiler.formats.infix import as_formula, as_setting
from uqsa_compiler.formats.losses import named
from uqsa_compiler.frontend.description import Description, Quantity
from uqsa_compiler.frontend.names import unused_name


def model_names(model: Description) -> list[str]:
    items = (*model.species, *model.quantities, *model.definitions, *model.reactions)
    return [item.name for item in items]


def identifiers(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct C-like identifier for each name; the name itself if it can stay."""
    ids = {name: name for name in names}
    taken = {*ids, *reserved}
    for name in ids:
        if name in reserved or not (name.isascii() and name.isidentifier()):
            ids[name] = unused_name(re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII), taken)
            taken.add(ids[name])
    return ids


def with_formulas(item: Any, change: Callable[[Expr], Expr]) -> Any:
    """A formula, an item of a description or a tuple of those, with each formula changed."""
    if isinstance(item, Expr):
        return change(item)
    if isinstance(item, tuple):
        return tuple(with_formulas(part, change) for part in item)
    if is_dataclass(item) and not isinstance(item, type):
        compared = (field.name for field in fields(item) if field.compare)
        return replace(item, **{x: with_formulas(getattr(item, x), change) for x in compared})
    return item


def set_at_start(model: Description) -> set[str]:
    names: set[str] = set()
    for experiment in model.experiments:
        names |= {*experiment.values, *(experiment.preequilibration or ())}
        names |= {name for row in experiment.measurements for name, _ in row.doses}
    return names


def set_by_schedules(model: Description) -> set[str]:
    events = [event for experiment in model.experiments for event in experiment.events]
    return {
        *(name for item in model.transformations for name, _ in item.assignments),
        *(name for event in events for name in (*event.set, *event.add, *event.multiply)),
    }


def with_parameters_apart(
    model: Description, changed: set[str], kept: Collection[str] = ()
) -> tuple[Description, list[str]]:
    """Where θ names something in `changed`, a parameter of its own gives that its first value.

    In experiments, the other such names give way to their numbers, unless they are `kept`.
    """
    names = model_names(model)
    moved = {
        p.name: replace(p, name=unused_name(f"{p.name}_initial", names))
        for p in model.parameters
        if p.name in changed
    }
    starts = {name: Symbol(parameter.name) for name, parameter in moved.items()}
    # A name in an experiment means the value that its run starts with, whatever happens later.
    meant: dict[Setting, Setting] = {
        name: value
        for name, value in model.values.items()
        if name in changed and name not in kept and isinstance(value, float)
    }
    meant |= {name: parameter.name for name, parameter in moved.items()}
    model = with_values(model, starts)
    added = (Quantity(p.name, float(to_linear(p.value, p.scale))) for p in moved.values())
    apart = replace(
        model,
        quantities=(*model.quantities, *added),
        parameters=tuple(moved.get(p.name, p) for p in model.parameters),
        experiments=tuple(_with_settings(e, meant, model) for e in model.experiments),
    )
    return apart, named("parameters added for starting values", (p.name for p in moved.values()))


def _dosed_in_runs(experiment: Experiment, model: Description) -> list[set[str]]:
    """A control also runs at the doses of those that are divided by it."""
    treated = (e for e in model.experiments if e.relative_to == experiment.name)
    doses = {row.doses for e in (experiment, *treated) for row in e.measurements}
    return [set(dict(own)) for own in doses]


def _with_settings(
    experiment: Experiment, meant: Mapping[Setting, Setting], model: Description
) -> Experiment:
    runs = _dosed_in_runs(experiment, model)
    dosed = {name for run in runs for name in run}
    species = {item.name: item.value for item in model.species}
    moving = dosed | species.keys() | set_by_schedules(replace(model, experiments=(experiment,)))
    before = experiment.preequilibration
    given = {**(before or {}), **experiment.values}

    def one(value: Setting, own: Mapping[str, Setting], kept: Collection[Setting] = ()) -> Setting:
        pending = dict(own)
        while isinstance(value, str) and value in pending and value not in kept:
            value = pending.pop(value)
        if is_formula(value):
            inner = {Symbol(x): as_formula(one(x, pending, kept)) for x in names_used(value)}
            return as_setting(as_formula(value).xreplace(inner))
        return value if value in kept else meant.get(value, value)

    def start(
        settings: Mapping[str, Setting], own: Mapping[str, Setting], kept: Collection[Setting] = ()
    ) -> dict[str, Setting]:
        """In the formula for a name, that name means the model's value."""
        return {
            name: one(
                value,
                {k: x for k, x in own.items() if k != name or not is_formula(x)},
                {*kept} - {name},
            )
            for name, value in settings.items()
        }

    def in_event(value: Setting) -> Setting:
        """An event cannot name what may have changed by then, so a name for that stays."""
        own = (name for name in names_used(value) if name in experiment.values)
        stay = {x for x in own if moving.intersection(names_used(one(x, given, dosed)))}
        return one(value, given, dosed | stay)

    def each(settings: Mapping[str, Setting]) -> dict[str, Setting]:
        return {name: in_event(value) for name, value in settings.items()}

    def beside_data(value: Setting, own: Mapping[str, Setting]) -> Setting:
        """No format has formulas there, so a name that its run sets to one stays a name."""
        found = one(value, own)
        return value if is_formula(found) else species.get(str(found), found)

    def resolved(row: Measurement) -> Measurement:
        own = {**given, **dict(row.doses)}
        return row._replace(
            error=beside_data(row.error, own),
            doses=tuple(start(dict(row.doses), own).items()),
            placeholders=tuple(beside_data(value, own) for value in row.placeholders),
        )

    values = start(experiment.values, given, dosed)
    events = [
        replace(event, set=each(event.set), multiply=each(event.multiply), add=each(event.add))
        for event in experiment.events
    ]
    settings = (values, *(part for e in events for part in (e.set, e.multiply, e.add)))
    used = {name for part in settings for value in part.values() for name in names_used(value)}
    # A run without its dose needs a value for a name that stayed, if that is free no longer.
    lacking = {name for run in runs for name in (used & dosed) - run - given.keys()}
    values |= {name: x for name in sorted(lacking) if isinstance(x := meant.get(name), str)}
    rows = [*map(resolved, experiment.measurements)]
    if given.keys() & {*used, *(x for row in rows for x in (row.error, *row.placeholders))}:
        _refuse_circles(given, experiment)
    return experiment.changed(
        values=values,
        preequilibration=before and start(before, before),
        events=events,
        measurements=rows,
    )


def _refuse_circles(given: Mapping[str, Setting], experiment: Experiment) -> None:
    """In one, what a name means depends on where it is used, so it cannot stay a name."""
    try:
        TopologicalSorter({k: {*names_used(x)} - {k} for k, x in given.items()}).prepare()
    except CycleError as error:
        names = " and ".join(map(repr, sorted(set(error.args[1]))))
        problem = f"experiment {experiment.name!r} sets {names} from each other"
        raise UqsaError(f"{problem}; give one of them a number", experiment.where) from None


def refuse_formulas_beside_data(
    experiment: Experiment, rows: Iterable[Measurement], format: str, names: Collection[str] = ()
) -> None:
    """Among deviations and placeholders. The `names` stand for formulas."""
    for row in rows:
        for k, value in enumerate((row.error, *row.placeholders)):
            if is_formula(value) or value in names:
                raise UqsaError(
                    f"{format} cannot hold a formula as a {'placeholder' if k else 'deviation'}, "
                    f"but {value!r} of {row.output!r} is one in experiment {experiment.name!r}; "
                    f"put it into the output's {'formula' if k else 'noise'}"
                    + ", or write tables"
                    * (value in names),
                    experiment.where,
                )


def with_values(model: Description, values: Mapping[str, float | Expr]) -> Description:
    """With other values for some species and quantities."""
    return replace(
        model,
        species=tuple(replace(s, value=values.get(s.name, s.value)) for s in model.species),
        quantities=tuple(replace(q, value=values.get(q.name, q.value)) for q in model.quantities),
    )


def with_placeholders_filled(model: Description) -> Description:
    """In the outputs' formulas, those that all rows fill alike, with what no experiment sets."""
    changing = set(map(Symbol, set_at_start(model) | set_by_schedules(model)))
    fills: dict[str, set[tuple[float | str, ...]]] = {}
    for row in (row for experiment in model.experiments for row in experiment.measurements):
        fills.setdefault(row.output, set()).add(row.placeholders)
    outputs = []
    for output in model.outputs:
        columns = zip(output.placeholders, *fills.get(output.name, ()), strict=False)
        alike = {Symbol(x): as_formula(own[0]) for x, *own in columns if len(set(own)) == 1}
        known = {x: value for x, value in alike.items() if not value.free_symbols & changing}
        outputs.append(replace(output, formula=output.formula.xreplace(known)))
    return replace(model, outputs=tuple(outputs))
