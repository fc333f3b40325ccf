"""Brings a description to one system of units.

Compounds and compartments are converted. Parameters, inputs and constants keep the numbers of their
tables, so that θ and its priors do too; their factors go into the formulas.
"""

from collections.abc import Mapping
from dataclasses import replace

from sympy import Add, Expr, Symbol, preorder_traversal

from uqsa.core.data.experiment import Event, Experiment, Setting
from uqsa.core.data.formulas import is_formula, names_used
from uqsa.core.errors import Place, UqsaError
from uqsa.core.grids.findings import Findings
from uqsa_compiler.formats.infix import as_formula, as_setting
from uqsa_compiler.formats.tables.conversion.dimensions import Dimensions
from uqsa_compiler.formats.units import parse_unit
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.description import Description, Item, Output


def convert_units(
    model: Description, factors: Mapping[str, float], findings: Findings
) -> Description:
    if not factors:
        return model
    listed = [f"{name} × {factor:g}" for name, factor in factors.items()]
    more = f" and {len(listed) - 8} more" if len(listed) > 8 else ""
    findings.remark(f"converted to the default units: {', '.join(listed[:8])}{more}")
    return _Converter(model, factors, findings).converted()


class _Converter:
    def __init__(self, model: Description, factors: Mapping[str, float], found: Findings) -> None:
        self.model, self.factors, self.findings = model, factors, found
        self.dimensions = Dimensions(model)
        defined = {item.name for item in model.definitions}
        self.kept = {q.name for q in model.quantities if q.role != "compartment"} - defined
        self.substitutions = {
            Symbol(name): number(factor) * Symbol(name)
            for name, factor in factors.items()
            if name in self.kept
        }

    def converted(self) -> Description:
        model = self.model
        kept = (item.unit for item in model.species if item.name not in self.factors)
        labels = list(dict.fromkeys(kept))
        factors = {name: factor for name, factor in self.factors.items() if name in self.kept}
        return replace(
            model,
            species=tuple(
                replace(
                    item,
                    value=self._value(item, item.name, item.value),
                    unit=self._relabelled(item.unit, labels)
                    if item.name in self.factors
                    else item.unit,
                )
                for item in model.species
            ),
            quantities=tuple(
                replace(item, value=self._value(item, item.name, item.value))
                for item in model.quantities
            ),
            definitions=tuple(
                replace(item, formula=self._value(item, item.name, item.formula))
                for item in model.definitions
            ),
            reactions=tuple(replace(r, law=self._formula(r, r.law)) for r in model.reactions),
            transformations=tuple(
                replace(t, assignments=tuple((k, self._value(t, k, f)) for k, f in t.assignments))
                for t in model.transformations
            ),
            outputs=tuple(map(self._output, model.outputs)),
            experiments=tuple(map(self._experiment, model.experiments)),
            origin=replace(model.origin, factors=factors),
        )

    @staticmethod
    def _relabelled(label: str, unconverted: list[str]) -> str:
        unit = parse_unit(label)
        alike = (
            o
            for o in unconverted
            if unit and (u := parse_unit(o)) and u.dimension == unit.dimension
        )
        return next(alike, "")

    def _formula(self, item: Item, formula: Expr) -> Expr:
        for part in preorder_traversal(formula):
            if part.is_Add and part.as_coeff_Add()[0] and self.dimensions.quietly(part):
                for name in sorted({s.name for s in part.free_symbols} & self.factors.keys()):
                    self.findings.mistake(
                        f"a bare number is added to {name!r}, whose unit is converted; "
                        "make the number a constant with a unit",
                        item.where,
                    )
        return formula.xreplace(self.substitutions)

    def _value(self, item: Item, target: str, value: float | Expr) -> float | Expr:
        """Terms without a dimension, such as a number or a dose, are in the target's own unit."""
        factor = self.factors.get(target, 1.0)
        if isinstance(value, int | float):
            return value if target in self.kept else value * factor
        terms = [
            self._formula(item, term) * (number(factor) if self._is_bare(term) else 1)
            for term in Add.make_args(value)
        ]
        return Add(*terms) / (number(factor) if target in self.kept else 1)

    def _is_bare(self, term: Expr) -> bool:
        named = any(self.dimensions.known.get(symbol.name) for symbol in term.free_symbols)
        return not named or self.dimensions.quietly(term) == {}

    def _output(self, output: Output) -> Output:
        formula, noise, shape = (
            None if part is None else part.xreplace(self.substitutions)
            for part in (output.formula, output.noise, output.shape)
        )
        return replace(output, formula=formula, noise=noise, shape=shape)

    def _settings(self, values: Mapping[str, Setting], where: Place | None) -> dict[str, Setting]:
        converted: dict[str, Setting] = {}
        for name, value in values.items():
            factor = self.factors.get(name, 1.0)
            if not isinstance(value, str):
                converted[name] = value if name in self.kept else value * factor
            elif is_formula(value):
                converted[name] = self._setting_formula(name, value, where)
            elif self.factors.get(value, 1.0) == (factor if name in self.kept else 1.0) and (
                value in self.dimensions.labels or name in self.kept or factor == 1
            ):
                converted[name] = value
            else:
                raise UqsaError(f"{value!r} sets {name!r}; give both the default unit", where)
        return converted

    def _setting_formula(self, name: str, text: str, where: Place | None) -> Setting:
        if self.factors.keys().isdisjoint([name, *names_used(text)]):
            return text
        formula, wanted = as_formula(text), self.dimensions.known.get(name)
        for term in Add.make_args(formula):
            if not (self._is_bare(term) or self.dimensions.quietly(term) == wanted):
                raise UqsaError(
                    f"units are converted in {name} = {text}, whose numbers have none; "
                    "make them constants with units, or use the default units",
                    where,
                )
        return as_setting(as_formula(self._value(Item(name, where=where), name, formula)))

    def _multiplier(self, name: str, value: Setting, where: Place | None) -> Setting:
        """It has no unit, whatever that of `name`."""
        if not is_formula(value) or self.factors.keys().isdisjoint(names_used(value)):
            return value
        formula = as_formula(value)
        if not all(map(self._is_bare, Add.make_args(formula))):
            raise UqsaError(
                f"units are converted in the factor {value} of {name!r}, but do not cancel; "
                "make its numbers constants with units, or use the default units",
                where,
            )
        return as_setting(self._formula(Item(name, where=where), formula))

    def _event(self, event: Event) -> Event:
        where = event.where
        return replace(
            event,
            set=self._settings(event.set, where),
            multiply={name: self._multiplier(name, x, where) for name, x in event.multiply.items()},
            add=self._settings(event.add, where),
        )

    def _experiment(self, experiment: Experiment) -> Experiment:
        where, before = experiment.where, experiment.preequilibration
        return experiment.changed(
            values=self._settings(experiment.values, where),
            preequilibration=None if before is None else self._settings(before, where),
            events=tuple(map(self._event, experiment.events)),
            measurements=tuple(
                row._replace(doses=tuple(self._settings(dict(row.doses), where).items()))
                for row in experiment.measurements
            ),
        )
