"""A description as SBML level 3 version 2."""

from collections.abc import Collection
from pathlib import Path

import libsbml
from sympy import Expr, Symbol

from uqsa.core.errors import UqsaError
from uqsa_compiler.formats.losses import named, renamed
from uqsa_compiler.formats.names import identifiers, model_names, with_placeholders_filled
from uqsa_compiler.formats.sbml.annotations import annotate, elements_of
from uqsa_compiler.formats.sbml.document import SBase, whole_document
from uqsa_compiler.formats.sbml.mathml_writer import Mathml
from uqsa_compiler.formats.sbml.original import Original
from uqsa_compiler.formats.sbml.unit_definitions import UnitWriter
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.description import (
    Description,
    Quantity,
    Reaction,
    Species,
    TriggeredEvent,
)
from uqsa_compiler.frontend.names import unused_name


def write_sbml(model: Description, path: Path) -> list[str]:
    """Outputs become parameters with assignment rules."""
    model = with_placeholders_filled(model)
    writer = SbmlWriter(model)
    varying = [o for o in model.outputs if o.formula.has(*map(Symbol, o.placeholders))]
    outputs = [o for o in model.outputs if o.formula != Symbol(o.name) and o not in varying]
    plain = None, "normal", "linear"
    noisy = [o for o in model.outputs if (o.noise, o.distribution, o.transformation) != plain]
    for output in outputs:
        element = writer.add_definition(writer.new_id(output.name), output.formula)
        annotate(element, model.origin.output_annotations.get(output.name, {}))
    writer.save(path)
    return [
        *writer.losses,
        *named("experiments and data not written", (e.name for e in model.experiments)),
        *named("transformations not written", (t.name for t in model.transformations)),
        *named("outputs not written", (o.name for o in varying)),
        *named("outputs written as plain assignment rules", (o.name for o in outputs)),
        *named("noise models not written", (o.name for o in noisy)),
        *named(
            "written as totals, not as increments", (o.name for o in model.outputs if o.increment)
        ),
        *named(
            "scales and offsets not written",
            (o.name for o in model.outputs if o.scale_per or o.offset_per),
        ),
        *named(
            "detection limits not written",
            (o.name for o in model.outputs if o.detection_limit is not None),
        ),
        *named(
            "priors and scales not written",
            (p.name for p in model.parameters if p.scale != "linear" or not p.prior.defaulted),
        ),
        *named(
            "not marked as fixed",
            sorted(writer.constants - {parameter.name for parameter in model.parameters}),
        ),
    ]


class SbmlWriter:
    def __init__(self, model: Description, reserved: Collection[str] = ()) -> None:
        self.source = model
        self.ids = identifiers(model_names(model), reserved)
        self.taken = {*self.ids.values(), *reserved}
        self.losses = renamed(self.ids)
        self.constants: set[str] = set()
        self.document = libsbml.SBMLDocument(3, 2)
        self.model = self.document.createModel(self.new_id(model.name))
        self.model.setName(model.name)
        whole = whole_document(model.origin.sbml) if model.origin.sbml else None
        self.original = Original(whole, self.model) if whole and whole.getModel() else None
        self.losses += ["annotations and notes not written"] * bool(whole and not self.original)
        self.units = UnitWriter(self.model, model, self.original.elements if self.original else ())
        self.species = {species.name: species for species in model.species}
        self.defined = {definition.name for definition in model.definitions}
        self.ruled = self.defined | {r.name for r in (*model.rate_rules, *model.algebraic_rules)}
        self.changing = self.ruled | {name for e in model.events for name, _ in e.assignments}
        self.compartments = {s.compartment for s in model.species if s.compartment}
        self.compartments |= {q.name for q in model.quantities if q.role == "compartment"}
        self.sizes = {r.name: size for r in model.reactions if (size := self._size(r)) != 1}
        self._mathml = Mathml(self.ids, self.sizes)
        self._write()

    def new_id(self, wanted: str) -> str:
        name = unused_name(identifiers([wanted])[wanted], self.taken)
        self.taken.add(name)
        return name

    def save(self, path: Path) -> None:
        path.write_text(libsbml.writeSBMLToString(self.document), encoding="utf-8")

    def add_definition(self, id_: str, formula: Expr, is_compartment: bool = False) -> SBase:
        element = self._variable(id_, is_compartment)
        element.setConstant(False)
        self._rule(self.model.createAssignmentRule(), id_, formula)
        return element

    def _write(self) -> None:
        source = self.source
        self.losses += self.units.declare_defaults()
        default = ""
        if any(species.compartment is None for species in source.species):
            compartment = self._variable(default := self.new_id("compartment"), True)
            compartment.setSize(1)
            compartment.setConstant(True)
        for quantity in source.quantities:
            if quantity.name not in self.defined:
                self._quantity(quantity)
        for species in source.species:
            self._species(species, self.ids.get(species.compartment or "", default))
        for definition in source.definitions:
            id_, formula = self.ids[definition.name], definition.formula
            if definition.name in self.species:
                self._rule(self.model.createAssignmentRule(), id_, formula)
            else:
                self.add_definition(id_, formula, definition.name in self.compartments)
        for rule in source.rate_rules:
            self._rule(self.model.createRateRule(), self.ids[rule.name], rule.formula)
        for constraint in source.algebraic_rules:
            self.model.createAlgebraicRule().setMath(self._mathml.node(constraint.formula))
        for reaction in source.reactions:
            self._reaction(reaction)
        for event in source.events:
            self._event(event)
        sides = [term for r in source.reactions for term in (*r.reactants, *r.products)]
        clamped = (name for name, _ in sides if name not in self.species)
        self.losses += named("no species, so only in the rate laws", clamped)
        self.losses += named("unit labels not written", self.units.unwritten)
        if self.original:
            self.losses += self.original.copy_the_rest(self.ids)
            self.units.drop_unused()
        written = elements_of(self.model)
        for name, texts in source.origin.annotations.items():
            if self.ids.get(name) in written:
                annotate(written[self.ids[name]], texts)

    def _variable(self, id_: str, is_compartment: bool) -> SBase:
        element = self.model.createCompartment() if is_compartment else self.model.createParameter()
        element.setId(id_)
        if is_compartment:
            element.setSpatialDimensions(3)
        return element

    def _rule(self, rule: SBase, id_: str, formula: Expr) -> None:
        rule.setVariable(id_)
        rule.setMath(self._mathml.node(formula))

    def _initial(self, id_: str, formula: Expr) -> None:
        assignment = self.model.createInitialAssignment()
        assignment.setSymbol(id_)
        assignment.setMath(self._mathml.node(formula))

    def _quantity(self, quantity: Quantity) -> None:
        id_, is_compartment = self.ids[quantity.name], quantity.name in self.compartments
        element = self._variable(id_, is_compartment)
        if not is_compartment:
            self.units.label(element, quantity)
        # An algebraic rule may be solved for anything that is not marked constant.
        is_input = quantity.role == "input" and not self.source.algebraic_rules
        element.setConstant(quantity.name not in self.changing and not is_input)
        if isinstance(quantity.value, Expr):
            self._initial(id_, quantity.value)
        elif is_compartment:
            element.setSize(quantity.value)
        else:
            element.setValue(quantity.value)
            self.constants |= {quantity.name} if element.getConstant() else set()

    def _species(self, species: Species, compartment: str) -> None:
        element, name = self.model.createSpecies(), species.name
        element.setId(self.ids[name])
        element.setCompartment(compartment)
        element.setHasOnlySubstanceUnits(species.is_amount)
        element.setBoundaryCondition(species.boundary or name in self.ruled)
        reacts = not species.boundary and self.source.algebraic_rules and self._reacts(name)
        fixed = bool(self.source.algebraic_rules) and not reacts and name not in self.changing
        element.setConstant(fixed)
        if (factor := species.conversion_factor) is not None:
            if not (isinstance(factor, Symbol) and factor.name in self.ids):
                raise UqsaError("in SBML a conversion factor is one parameter", species.where)
            element.setConversionFactor(self.ids[factor.name])
        if name in self.defined:
            return
        if isinstance(species.value, Expr):
            self._initial(self.ids[name], species.value)
        elif species.is_amount:
            element.setInitialAmount(species.value)
        else:
            element.setInitialConcentration(species.value)

    def _reacts(self, name: str) -> bool:
        return any(name in dict(r.reactants + r.products) for r in self.source.reactions)

    def _size(self, reaction: Reaction) -> Expr:
        """What turns the law into an amount per time."""
        changed = [
            species
            for name, _ in (*reaction.reactants, *reaction.products)
            if (species := self.species.get(name)) and not (species.boundary or name in self.ruled)
        ]
        homes = {None if species.is_amount else species.compartment for species in changed}
        if reaction.extensive or homes <= {None}:
            return number(1)
        if len(homes) > 1:
            raise UqsaError(
                f"SBML cannot hold reaction {reaction.name!r}: its law is a change of "
                "concentration, but its species are in different compartments",
                reaction.where,
            )
        return Symbol(homes.pop())

    def _reaction(self, reaction: Reaction) -> None:
        element = self.model.createReaction()
        element.setId(self.ids[reaction.name])
        element.setReversible(not reaction.propensity)
        sides = (
            (reaction.reactants, element.createReactant),
            (reaction.products, element.createProduct),
        )
        for side, create in sides:
            for name, coefficient in side:
                if name in self.species:
                    self._participant(create(), name, coefficient)
        listed = dict(reaction.reactants + reaction.products)
        law = reaction.law * self.sizes.get(reaction.name, 1)
        for name in sorted(symbol.name for symbol in law.free_symbols):
            if name in self.species and name not in listed:
                element.createModifier().setSpecies(self.ids[name])
        element.createKineticLaw().setMath(self._mathml.node(law))

    def _participant(self, reference: SBase, name: str, coefficient: Expr) -> None:
        reference.setSpecies(self.ids[name])
        used = {symbol.name for symbol in coefficient.free_symbols}
        constant = (
            used <= {q.name for q in self.source.quantities} - self.changing if used else True
        )
        reference.setConstant(constant)
        if not used:
            reference.setStoichiometry(float(coefficient))
            return
        reference.setId(id_ := self.new_id(f"{name}_stoichiometry"))
        if constant:
            self._initial(id_, coefficient)
        else:
            self._rule(self.model.createAssignmentRule(), id_, coefficient)

    def _event(self, event: TriggeredEvent) -> None:
        element = self.model.createEvent()
        element.setId(self.new_id(event.name))
        element.setUseValuesFromTriggerTime(event.values_from_trigger_time)
        trigger = element.createTrigger()
        trigger.setMath(self._mathml.node(event.trigger, truth=True))
        trigger.setInitialValue(event.initially_true)
        trigger.setPersistent(event.persistent)
        if event.delay is not None:
            element.createDelay().setMath(self._mathml.node(event.delay))
        if event.priority is not None:
            element.createPriority().setMath(self._mathml.node(event.priority))
        for name, formula in event.assignments:
            self._rule(element.createEventAssignment(), self.ids[name], formula)
