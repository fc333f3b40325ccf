"""Changes that writers make to a description: to its names, its values and its θ."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from sympy import Expr, Symbol

from uqsa.core.data.experiment import Experiment, Measurement, Setting
from uqsa.core.data.formulas import is_formula, names_used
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
        experiments=tuple(_with_settings(experiment, meant) for experiment in model.experiments),
    )
    return apart, named("parameters added for starting values", (p.name for p in moved.values()))


def _with_settings(experiment: Experiment, meant: Mapping[Setting, Setting]) -> Experiment:
    dosed = {name for row in experiment.measurements for name, _ in row.doses}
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
            name: one(value, {k: x for k, x in own.items() if k != name or not is_formula(x)}, kept)
            for name, value in settings.items()
        }

    def each(settings: Mapping[str, Setting]) -> dict[str, Setting]:
        return {name: one(value, given, dosed) for name, value in settings.items()}

    def resolved(row: Measurement) -> Measurement:
        own = {**given, **dict(row.doses)}
        return row._replace(
            error=one(row.error, own),
            doses=tuple(start(dict(row.doses), own).items()),
            placeholders=tuple(one(value, own) for value in row.placeholders),
        )

    return experiment.changed(
        values=start(experiment.values, given, dosed),
        preequilibration=before and start(before, before),
        events=[
            replace(event, set=each(event.set), multiply=each(event.multiply), add=each(event.add))
            for event in experiment.events
        ],
        measurements=map(resolved, experiment.measurements),
    )


def with_values(model: Description, values: Mapping[str, float | Expr]) -> Description:
    """With other values for some species and quantities."""
    return replace(
        model,
        species=tuple(replace(s, value=values.get(s.name, s.value)) for s in model.species),
        quantities=tuple(replace(q, value=values.get(q.name, q.value)) for q in model.quantities),
    )
