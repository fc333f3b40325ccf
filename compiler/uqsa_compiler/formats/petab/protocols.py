"""Conditions and periods as experiments.

An experiment holds numbers and names only. So a formula that sets a starting value goes into the
model, chosen by an input of its own, and a later one becomes a transformation.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sympy import Expr, Symbol

from uqsa.core.data.experiment import Event, Experiment, Measurement, Setting
from uqsa.core.errors import Place
from uqsa_compiler.formats.names import model_names, with_values
from uqsa_compiler.frontend.arithmetic import apply, number
from uqsa_compiler.frontend.description import Definition, Description, Quantity, Transformation
from uqsa_compiler.frontend.names import names_in, unused_name

Changes = Mapping[str, Expr]


@dataclass(frozen=True)
class Period:
    """The changes at `time`, which is -inf for pre-equilibration."""

    time: float
    name: str
    changes: Changes
    where: Place | None = None


def start_of(periods: Sequence[Period]) -> float:
    return next((period.time for period in periods if period.time > -math.inf), 0.0)


def dynamic_names(model: Description) -> set[str]:
    """What can change in the course of a run."""
    return {
        *(item.name for item in (*model.species, *model.rate_rules, *model.algebraic_rules)),
        *(name for event in model.events for name, _ in event.assignments),
    }


def with_derived_constants(model: Description, targets: set[str]) -> Description:
    """Makes constants that are computed from others follow them into a new condition."""
    dynamic = dynamic_names(model)
    static = {q.name: q for q in model.quantities if q.name not in dynamic}
    formulas = {name: q.value for name, q in static.items() if isinstance(q.value, Expr)}
    derived = [
        Definition(name, formula, static[name].unit, where=static[name].where)
        for name, formula in formulas.items()
        if name not in targets and static[name].role != "compartment"
        if (used := names_in([formula], formulas)) & targets and used <= static.keys()
    ]
    return replace(model, definitions=(*model.definitions, *derived))


class Restart:
    """PEtab 1 after pre-equilibration: constants are as the new condition alone would set them."""

    def __init__(self, model: Description, targets: set[str]) -> None:
        self._dynamic = dynamic_names(model)
        values = model.values
        values |= {definition.name: definition.formula for definition in model.definitions}
        changed = targets | self._dynamic
        self._defaults = {
            name: value if isinstance(value, Expr) else number(value)
            for name, value in values.items()
            if isinstance(value, Expr) or name in changed
        }
        self._computed = sorted(name for name in targets if isinstance(values[name], Expr))

    def after(self, before: Period, period: Period) -> Period:
        """A blank cell means the model's value, but for what was pre-equilibrated."""
        blank = (name for name in (*before.changes, *self._computed) if name not in self._dynamic)
        changes = {name: self._defaults[name] for name in blank} | dict(period.changes)
        meanings = self._defaults | changes
        # Changes are simultaneous, so a name that stayed in a formula would have its old value.
        return replace(period, changes={n: written_out(Symbol(n), meanings) for n in changes})


def written_out(formula: Expr, meanings: Changes, within: tuple[str, ...] = ()) -> Expr:
    used = (s for s in formula.free_symbols if s.name in meanings and s.name not in within)
    inner = {s: written_out(meanings[s.name], meanings, (*within, s.name)) for s in used}
    return formula.xreplace(inner)


class Protocols:
    """Makes experiments, and collects what they add to the model."""

    def __init__(self, model: Description, targets: set[str]) -> None:
        self._model = model
        self._compartments = {species.compartment for species in model.species}
        self._numbers = {q.name for q in model.quantities if isinstance(q.value, float)}
        self._numbers -= dynamic_names(model) | targets
        self._taken = set(model_names(model))
        self._starts: dict[str, dict[Expr, float]] = {}  # by target, each formula's number
        self._transformations: dict[str, Transformation] = {}

    def experiment(
        self, name: str, periods: Sequence[Period], measurements: Sequence[Measurement]
    ) -> Experiment:
        first, *later = periods
        values = dict(self._at_start(target, value) for target, value in first.changes.items())
        preequilibration = None
        if first.time == -math.inf:
            preequilibration, values = values, {}
            if later and (settings := self._settings(later[0].changes)) is not None:
                values = settings
                later.pop(0)
        return Experiment(
            name,
            measurements=measurements,
            values=values,
            t0=start_of(periods),
            events=[self._event(period) for period in later if period.changes],
            preequilibration=preequilibration,
            where=first.where,
        )

    def model(self) -> Description:
        declared = self._model.values
        model = with_values(self._model, {x: self._start(x, declared[x]) for x in self._starts})
        selectors = [Quantity(self._selector(target), 0.0, "input") for target in self._starts]
        return replace(
            model,
            quantities=(*model.quantities, *selectors),
            transformations=tuple(self._transformations.values()),
        )

    def _setting(self, value: Expr) -> Setting | None:
        if value.is_Number:
            return float(value)
        return value.name if isinstance(value, Symbol) and value.name in self._numbers else None

    def _settings(self, changes: Changes) -> dict[str, Setting] | None:
        """None if the changes take a transformation."""
        found = {
            key: s for key, value in changes.items() if (s := self._setting(value)) is not None
        }
        return found if len(found) == len(changes) and not self._compartments & {*found} else None

    def _at_start(self, target: str, value: Expr) -> tuple[str, Setting]:
        if (setting := self._setting(value)) is not None:
            return target, setting
        choices = self._starts.setdefault(target, {})
        return self._selector(target), choices.setdefault(value, len(choices) + 1.0)

    def _selector(self, target: str) -> str:
        return unused_name(f"{target}_condition", self._taken)

    def _start(self, target: str, default: float | Expr) -> Expr:
        selector, pieces = Symbol(self._selector(target)), []
        for value, choice in self._starts[target].items():
            pieces += [value, apply("eq", [selector, number(choice)])]
        otherwise = number(default) if isinstance(default, float) else default
        return apply("piecewise", [*pieces, otherwise])

    def _event(self, period: Period) -> Event:
        if (settings := self._settings(period.changes)) is not None:
            return Event(period.time, set=settings, where=period.where)
        changes, defined = dict(period.changes), {d.name for d in self._model.definitions}
        # In PEtab a new size leaves concentrations alone, where in SBML it leaves amounts;
        # and an assigned concentration is that in the old size.
        for species in self._model.species:
            home = species.compartment or ""
            if home in period.changes and not (species.is_amount or species.name in defined):
                growth = period.changes[home] / Symbol(home)
                changes[species.name] = changes.get(species.name, Symbol(species.name)) * growth
        new = Transformation(period.name, tuple(changes.items()), where=period.where)
        while self._transformations.setdefault(new.name, new) != new:
            new = replace(new, name=f"{new.name}_")
        return Event(period.time, new.name, where=period.where)
