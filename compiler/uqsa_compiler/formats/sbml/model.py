"""One libSBML model as a description."""

import math
from collections import ChainMap
from typing import Literal

from sympy import Expr, Symbol

from uqsa.core.errors import UqsaError
from uqsa.core.parameters import Parameter, default_marginal
from uqsa_compiler.formats.sbml import units
from uqsa_compiler.formats.sbml.algebraic import match_rules
from uqsa_compiler.formats.sbml.document import SBase
from uqsa_compiler.formats.sbml.elements import Elements
from uqsa_compiler.formats.sbml.source import Source
from uqsa_compiler.frontend.arithmetic import apply, number, plain
from uqsa_compiler.frontend.description import (
    AlgebraicRule,
    Definition,
    Description,
    Origin,
    Output,
    Quantity,
    RateRule,
    Reaction,
    Species,
    TriggeredEvent,
)
from uqsa_compiler.frontend.names import names_in, unused_name

Role = Literal["parameter", "input", "constant", "compartment"]


class ModelReader(Elements):
    """After `describe`, `unvalued` has a complaint for each name that lacks a value (it is NaN)."""

    def __init__(self, model: SBase, source: Source) -> None:
        super().__init__(model, source)
        self.units = units.Units(model)
        self.unvalued: dict[str, UqsaError] = {}
        self.initial: dict[str, Expr] = {}
        self.definitions: dict[str, Definition] = {}
        self.rate_rules: dict[str, RateRule] = {}
        self.quantities: dict[str, Quantity] = {}
        self.changing: set[str] = set()
        self.local_names: dict[str, str] = {}  # by "reaction.parameter"

    def describe(self) -> Description:
        model = self.model
        self._read_rules()
        events = filter(self._can_fire, model.getListOfEvents())
        triggered = tuple(self._event(event, i) for i, event in enumerate(events))
        self.changing = {*self.rate_rules, *(name for e in triggered for name, _ in e.assignments)}
        algebraic = self._algebraic_rules()
        self.changing |= {rule.name for rule in algebraic}
        for element in model.getListOfCompartments():
            self._add_compartment(element)
        for element in model.getListOfParameters():
            self._add_parameter(element, element.getId())
        species = tuple(map(self._species, model.getListOfSpecies()))
        whole = self._has_whole_amounts(species)
        counted = self._is_in_items() or (whole and not self._declares_moles())
        reactions = tuple(self._reaction(r, counted) for r in self.reactions)
        for constraint in model.getListOfConstraints():
            self._remark(constraint, "is not checked during simulations")
        # A source or sink often has no value, and then there is nothing to observe.
        blank = {s.name for s in species if s.boundary and s.name in self.unvalued} - self.changing
        observed = [(s.name, s.unit) for s in species if s.name not in blank] or [
            (name, "") for name in self.elements if name in {*self.changing, *self.definitions}
        ]
        molarity, litres = self._scales(counted)
        return Description(
            name=model.getId() or self.source.name,
            species=species,
            quantities=tuple(self.quantities.values()),
            definitions=tuple(self.definitions.values()),
            reactions=reactions,
            rate_rules=tuple(self.rate_rules.values()),
            algebraic_rules=algebraic,
            events=triggered,
            outputs=tuple(
                Output(name, Symbol(name), unit=unit, where=self._place(self.elements[name]))
                for name, unit in observed
            ),
            parameters=tuple(
                Parameter(q.name, q.value, "linear", default_marginal(q.value), q.where)
                for q in self.quantities.values()
                if q.role == "parameter" and isinstance(q.value, float) and math.isfinite(q.value)
            ),
            molarity=molarity,
            litres=litres,
            seconds=self.units.declared_seconds(),
            remarks=tuple(self.remarks),
            origin=Origin(whole_moles=[r.name for r in reactions if whole and not counted]),
        )

    def _read_rules(self) -> None:
        for rule in self.model.getListOfRules():
            if rule.isAlgebraic() or not self._has_formula(rule):
                continue
            name = self._target(rule, rule.getVariable(), self.definitions, self.rate_rules)
            if name in self.reacting:
                raise self._error(
                    rule,
                    f"both this rule and reactions change {name!r}; "
                    'give the species boundaryCondition="true" if the rule is meant',
                )
            formula, where = self._formula(rule), self._place(rule)
            if rule.isRate():
                self.rate_rules[name] = RateRule(name, formula, where=where)
            else:
                self.definitions[name] = Definition(name, formula, where=where)
        for element in filter(self._has_formula, self.model.getListOfInitialAssignments()):
            name = self._target(element, element.getSymbol(), self.definitions, self.initial)
            self.initial[name] = self._formula(element)

    def _algebraic_rules(self) -> tuple[AlgebraicRule, ...]:
        rules = [r for r in self.model.getListOfRules() if r.isAlgebraic() and self._has_formula(r)]
        if not rules:
            return ()
        formulas = [self._formula(rule) for rule in rules]
        defined = {name: definition.formula for name, definition in self.definitions.items()}
        for reaction in self.reactions:
            defined[reaction.getId()] = self._law(reaction, declare=False)
        uses = [names_in([formula], defined) for formula in formulas]
        determined = {*defined, *self.rate_rules, *self.reacting}
        free = [
            name
            for name, element in self.elements.items()
            if name not in determined and not self._is_constant(element)
        ]
        # Where there is a choice, a variable that nothing else gives a value is the likeliest.
        if self.model.getLevel() == 1:  # where nothing is marked as constant
            free.sort(key=lambda n: self.elements[n].getElementName() == "compartment")
        free.sort(key=lambda n: (n in self.changing, n in self.initial, self._has_value(n)))
        matched = match_rules(uses, free)
        for i, rule in enumerate(rules):
            if i not in matched:
                raise self._error(
                    rule,
                    "no variable is left for this rule to determine: the model is overdetermined, "
                    "or of an index above 1, which is not supported",
                )
            if others := sorted(uses[i] & set(free) - set(matched.values()) - self.changing):
                self._remark(rule, f"is solved for {matched[i]!r}, not for {others[0]!r}")
        return tuple(
            AlgebraicRule(matched[i], formulas[i], where=self._place(rule))
            for i, rule in enumerate(rules)
        )

    def _can_fire(self, event: SBase) -> bool:
        if event.getTrigger() is None:
            self._remark(event, "has no trigger, and so no effect")
        return self._has_formula(event.getTrigger())

    def _event(self, event: SBase, index: int) -> TriggeredEvent:
        assignments: dict[str, Expr] = {}
        for element in filter(self._has_formula, event.getListOfEventAssignments()):
            name = self._target(element, element.getVariable(), self.definitions, assignments)
            assignments[name] = self._formula(element)
        trigger, delay, priority = event.getTrigger(), event.getDelay(), event.getPriority()
        return TriggeredEvent(
            event.getId() or unused_name(f"event_{index + 1}", self.elements),
            self._formula(trigger),
            tuple(assignments.items()),
            delay=self._formula(delay) if self._has_formula(delay) else None,
            priority=self._formula(priority) if self._has_formula(priority) else None,
            initially_true=trigger.getInitialValue(),
            persistent=trigger.getPersistent(),
            values_from_trigger_time=event.getUseValuesFromTriggerTime(),
            where=self._place(event),
        )

    def _value(self, element: SBase, name: str, written: float | Expr | None) -> float | Expr:
        if name in self.initial:
            return plain(self.initial[name])
        if written is not None:
            return written
        attribute = {"compartment": "size", "species": "initial amount or concentration"}
        missing = attribute.get(element.getElementName(), "value")
        self.unvalued[name] = self._error(element, f"no {missing} is given, and nothing sets one")
        return math.nan

    def _add_quantity(
        self, element: SBase, written: float | None, role: Role, unit: units.Powers, name: str = ""
    ) -> None:
        name = name or element.getId()
        if name not in self.definitions:
            value = self._value(element, name, written)
            where = self._place(element)
            self.quantities[name] = Quantity(name, value, role, units.text(unit), where=where)

    def _add_compartment(self, element: SBase) -> None:
        name, level = element.getId(), self.model.getLevel()
        size = element.getSize() if element.isSetSize() or level == 1 else None
        is_set = size is not None or name in {*self.initial, *self.definitions, *self.changing}
        if level == 2 and not is_set and element.getSpatialDimensions() > 0:
            self._remark(element, "has no size, so it keeps level 1's default of 1")
            size = 1.0
        self._add_quantity(element, size, "compartment", self.units.size(element))

    def _add_parameter(self, element: SBase, name: str) -> None:
        constant = name not in self.changing and (
            element.getConstant() or self.model.getLevel() < 2
        )
        value = element.getValue() if element.isSetValue() else None
        unit = self.units.named(element.getUnits())
        self._add_quantity(element, value, "parameter" if constant else "input", unit, name)

    def _species(self, element: SBase) -> Species:
        name = element.getId()
        compartment = self._referred(element, element.getCompartment(), "compartment")
        size = Symbol(compartment.getId())
        is_point = compartment.getSpatialDimensionsAsDouble() == 0 and size.name in self.unvalued
        is_amount = element.getHasOnlySubstanceUnits() or is_point
        written: float | Expr | None = None
        if element.isSetInitialAmount():
            written = element.getInitialAmount()
            if not is_amount:
                written = plain(apply("divide", [number(written), size]))
        elif element.isSetInitialConcentration():
            written = element.getInitialConcentration()
            if is_amount:
                written = plain(apply("times", [number(written), size]))
        factor = element.getConversionFactor() or self.model.getConversionFactor()
        if factor:
            self._referred(element, factor, "parameter")
        return Species(
            name,
            0.0 if name in self.definitions else self._value(element, name, written),
            size.name,
            is_amount,
            boundary=element.getBoundaryCondition() or element.getConstant(),
            conversion_factor=Symbol(factor) if factor else None,
            unit=self.units.of_species(element, compartment, is_amount),
            where=self._place(element),
        )

    def _reaction(self, element: SBase, counted: bool) -> Reaction:
        if element.isSetFast() and element.getFast():
            raise self._error(element, 'fast reactions (fast="true") are not supported')
        return Reaction(
            element.getId(),
            tuple(map(self._participant, element.getListOfReactants())),
            tuple(map(self._participant, element.getListOfProducts())),
            self._law(element, declare=True),
            extensive=True,
            propensity=counted,
            where=self._place(element),
        )

    def _law(self, reaction: SBase, declare: bool) -> Expr:
        law = reaction.getKineticLaw()
        if not self._is_written(law):
            raise self._error(reaction, "the rate law (<kineticLaw> with <math>) is missing")
        local: dict[str, Expr] = {}
        for element in map(law.getParameter, range(law.getNumParameters())):
            if element.getId() in local:
                raise self._error(element, "this id is already in use in the same rate law")
            wanted = f"{reaction.getId()}_{element.getId()}"
            name = unused_name(wanted, ChainMap(self.elements, self.quantities))
            local[element.getId()] = Symbol(name)
            if declare:
                self.local_names[f"{reaction.getId()}.{element.getId()}"] = name
                self._add_parameter(element, name)
        return self._formula(law, ChainMap(local, self.symbols))

    def _participant(self, reference: SBase) -> tuple[str, Expr]:
        species, name = reference.getSpecies(), reference.getId()
        written = None
        if reference.isSetStoichiometry() or self.model.getLevel() < 3:
            written = reference.getStoichiometry() / (reference.getDenominator() or math.nan)
        if self._has_formula(reference.getStoichiometryMath()):
            coefficient = self._formula(reference.getStoichiometryMath())
        elif name in self.changing or name in self.initial or name in self.definitions:
            self._add_quantity(reference, written, "constant", [])
            return species, Symbol(name)
        elif written is None:
            raise self._error(reference, f"no stoichiometry is given for {species!r}")
        else:
            coefficient = number(written)
        if name:
            self.definitions[name] = Definition(name, coefficient, where=self._place(reference))
        return species, coefficient

    def _is_in_items(self) -> bool:
        return all(units.is_item(self.units.substance(self.elements[n])) for n in self.reacting)

    def _declares_moles(self) -> bool:
        return any(self.units.declares_moles(self.elements[name]) for name in self.reacting)

    def _has_whole_amounts(self, species: tuple[Species, ...]) -> bool:
        """Of moles, which may be just the default, or of no unit."""
        pairs = [(s, self.elements[s.name]) for s in species if s.name in self.reacting]
        return all(
            (self.units.substance(e) in ([], [(1, "mole", 1)], [(1, "dimensionless", 1)]))
            and (s.is_amount or e.isSetInitialAmount())
            and (not e.isSetInitialAmount() or e.getInitialAmount().is_integer())
            for s, e in pairs
        )

    def _scales(self, counted: bool) -> tuple[float | None, float | None]:
        """The molarity and the litres, where the reacting species agree on them."""
        molarities: set[float | None] = set()
        volumes: set[float | None] = set()
        for name in self.reacting:
            compartment = self.elements[self.elements[name].getCompartment()]
            mole = units.moles(self.units.substance(self.elements[name]))
            litre = units.litres(self.units.size(compartment))
            molarities.add(
                float(f"{mole / litre:.12g}") if mole and litre and not counted else None
            )
            size = getattr(self.quantities.get(compartment.getId()), "value", None)
            volumes.add(size * litre if litre and isinstance(size, float) and size > 0 else None)
        molarity = molarities.pop() if len(molarities) == 1 else None
        return molarity, volumes.pop() if len(volumes) == 1 else None
