"""What written SBML takes over from the SBML that its model was read from: all but the formulas."""

from collections.abc import Iterable, Iterator, Mapping

import libsbml

from uqsa_compiler.formats.losses import named
from uqsa_compiler.formats.sbml.annotations import elements_of
from uqsa_compiler.formats.sbml.document import SBase
from uqsa_compiler.formats.sbml.screening import DECORATIVE_PACKAGES, PACKAGE
from uqsa_compiler.formats.sbml.unit_definitions import add_unit
from uqsa_compiler.formats.sbml.units import SPELLINGS

_OK = libsbml.LIBSBML_OPERATION_SUCCESS
# The units that levels 1 and 2 know without a definition, and the model's attributes in level 3.
_BUILT_IN = {
    "substance": ("mole", 1),
    "time": ("second", 1),
    "volume": ("litre", 1),
    "area": ("metre", 2),
    "length": ("metre", 1),
}
_DEFAULTS = ("Substance", "Extent", "Time", "Volume", "Area", "Length")
_SPELLINGS = SPELLINGS | {"Celsius": "kelvin"}
_PARTS_OF_EVENTS = ("getTrigger", "getDelay", "getPriority")

Pairs = Iterator[tuple[SBase, SBase]]


class Original:
    """The `target`, a model that is yet to be filled, gets the unit definitions at once.

    `elements` are the original's, by the description's names.
    """

    def __init__(self, document: SBase, target: SBase) -> None:
        self._document = document  # owns the model
        self.model, self.target = document.getModel(), target
        self.elements = elements_of(self.model)
        self._lost: list[str] = []
        self._copy_unit_definitions()

    def _copy_unit_definitions(self) -> None:
        for old in self.model.getListOfUnitDefinitions():
            if not libsbml.SyntaxChecker.isValidUnitSId(old.getId()):
                continue
            new = self.target.createUnitDefinition()
            new.setId(old.getId())
            self._describe(old, new)
            for part in old.getListOfUnits():
                kind = libsbml.UnitKind_toString(part.getKind())
                numbers = part.getExponentAsDouble(), part.getScale(), part.getMultiplier()
                self._describe(part, add_unit(new, _SPELLINGS.get(kind, kind), *numbers))

    def copy_the_rest(self, ids: Mapping[str, str]) -> list[str]:
        """Returns notes on what could not be. `ids` are those in the target, by name."""
        self._copy_namespaces()
        self._describe(self._document, self.target.getSBMLDocument())
        self._describe(self.model, self.target)
        for kind in _DEFAULTS:
            unit = getattr(self.model, f"get{kind}Units")()
            if self.model.getLevel() < 3:
                own = self.model.getUnitDefinition(kind.lower().replace("extent", "substance"))
                unit = own.getId() if own else ""
            if unit:
                getattr(self.target, f"set{kind}Units")(self._unit(unit))
        written = elements_of(self.target)
        for name, old in self.elements.items():
            if (new := written.get(ids.get(name, ""))) is not None:
                self._describe(old, new)
                self._copy_attributes(old, new, ids)
        for old, new in self._unnamed(ids):
            self._describe(old, new)
        document, model = self._document, self.model
        types = *model.getListOfSpeciesTypes(), *model.getListOfCompartmentTypes()
        functions = (function.getId() for function in model.getListOfFunctionDefinitions())
        drawn = (
            name for name in sorted(DECORATIVE_PACKAGES) if document.isSetPackageRequired(name)
        )
        return [
            *named("notes or annotations that libSBML refuses are not written, of", self._lost),
            *named("functions written out in the formulas", functions),
            *named("packages not written", drawn if model.getLevel() > 2 else ()),
            *named("types, which level 3 lacks, not written", (x.getId() for x in types)),
            *["constraints not written"] * bool(model.getNumConstraints()),
        ]

    def _copy_namespaces(self) -> None:
        """Annotations may use the prefixes that the root declares."""
        old, new = self._document.getNamespaces(), self.target.getSBMLDocument().getNamespaces()
        for prefix, address in ((old.getPrefix(i), old.getURI(i)) for i in range(old.getLength())):
            is_sbml = libsbml.SBMLNamespaces.isSBMLNamespace(address) or PACKAGE.fullmatch(address)
            if prefix and not is_sbml and "bcb/sbml" not in address:  # level 2's layouts
                new.add(address, prefix)

    def _describe(self, old: SBase, new: SBase) -> None:
        if old.isSetMetaId():
            new.setMetaId(old.getMetaId())
        if old.isSetName() and old.getLevel() > 1:  # in level 1, it is the id
            new.setName(old.getName())
        if old.isSetSBOTerm():
            new.setSBOTerm(old.getSBOTerm())
        is_kept = not old.isSetNotes() or _copy_notes(old, new)
        if old.isSetAnnotation():
            is_kept &= new.setAnnotation(old.getAnnotation()) == _OK
        self._lost += [] if is_kept else [new.getId() or f"<{new.getElementName()}>"]

    def _unit(self, name: str) -> str:
        name = _SPELLINGS.get(name, name)
        if self.target.getUnitDefinition(name) is None:
            if name not in _BUILT_IN:
                return name if libsbml.UnitKind_isValidUnitKindString(name, 3, 2) else ""
            definition = self.target.createUnitDefinition()
            definition.setId(name)
            add_unit(definition, *_BUILT_IN[name])
        return name

    def _copy_attributes(self, old: SBase, new: SBase, ids: Mapping[str, str]) -> None:
        kind = new.getElementName()
        if kind == "reaction":
            if old.isSetReversible() or old.getLevel() < 3:
                new.setReversible(old.getReversible())
            for name in (ids.get(modifier.getSpecies()) for modifier in old.getListOfModifiers()):
                if name and self.target.getSpecies(name) and new.getModifier(name) is None:
                    new.createModifier().setSpecies(name)
        elif old.isSetUnits():
            new.setUnits(self._unit(old.getUnits()))
        if kind == "compartment" and old.getSpatialDimensionsAsDouble() > 0:
            new.setSpatialDimensions(old.getSpatialDimensionsAsDouble())

    def _unnamed(self, ids: Mapping[str, str]) -> Pairs:
        """The elements that go by what they belong to."""

        def paired(olds: Iterable[SBase], news: Iterable[SBase], getter: str) -> Pairs:
            waiting: dict[str, list[SBase]] = {}
            for new in news:
                waiting.setdefault(getattr(new, getter)(), []).append(new)
            for old in olds:
                name = getattr(old, getter)()
                if found := waiting.get(ids.get(name, name)):
                    yield old, found.pop(0)

        def in_lists(old: SBase, new: SBase, getters: Mapping[str, str]) -> Pairs:
            for kind, getter in getters.items():
                olds, news = (getattr(parent, f"getListOf{kind}")() for parent in (old, new))
                yield from paired(olds, news, getter)

        model, target = self.model, self.target
        yield from in_lists(
            model, target, {"Rules": "getVariable", "InitialAssignments": "getSymbol"}
        )
        sides = dict.fromkeys(("Reactants", "Products", "Modifiers"), "getSpecies")
        for old, new in in_lists(model, target, {"Reactions": "getId"}):
            yield old.getKineticLaw(), new.getKineticLaw()
            yield from in_lists(old, new, sides)
        events = (e for e in model.getListOfEvents() if e.isSetTrigger())
        firing = (event for event in events if event.getTrigger().isSetMath())
        for old, new in zip(firing, target.getListOfEvents(), strict=False):
            yield old, new
            parts = ((getattr(old, x)(), getattr(new, x)()) for x in _PARTS_OF_EVENTS)
            yield from (pair for pair in parts if all(part is not None for part in pair))
            yield from in_lists(old, new, {"EventAssignments": "getVariable"})


def _copy_notes(old: SBase, new: SBase) -> bool:
    """Early levels allowed notes that are not XHTML."""
    notes = old.getNotes()
    if new.setNotes(notes) == _OK:
        return True
    inner = "".join(notes.getChild(i).toXMLString() for i in range(notes.getNumChildren()))
    return bool(new.setNotes(f'<body xmlns="http://www.w3.org/1999/xhtml">{inner}</body>') == _OK)
