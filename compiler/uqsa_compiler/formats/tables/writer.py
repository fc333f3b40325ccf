"""A description as tables, by the headings of the plain dialect."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from sympy import Expr

from uqsa.core.disk.files import inert
from uqsa.core.errors import UqsaError
from uqsa_compiler.formats.infix import MATHML_NAMES, call, infix, joined
from uqsa_compiler.formats.losses import Changes, grouped, renamed
from uqsa_compiler.formats.names import (
    identifiers,
    model_names,
    set_at_start,
    with_parameters_apart,
)
from uqsa_compiler.formats.tables.annotations import MODEL, annotations_of, as_cells
from uqsa_compiler.formats.tables.flattening import (
    flattened,
    keeps_compartments,
    refuse_what_tables_lack,
)
from uqsa_compiler.formats.tables.priors import table_cells
from uqsa_compiler.formats.tables.protocol_writer import ProtocolWriter, grouping
from uqsa_compiler.formats.tables.sheets import KEYWORDS, Row, Sheet
from uqsa_compiler.frontend.description import (
    Description,
    Item,
    Output,
    Quantity,
    Reaction,
    Species,
)
from uqsa_compiler.frontend.names import unused_name
from uqsa_compiler.frontend.operators import DOSE, TIME
from uqsa_compiler.frontend.readouts import readout_of

SPELLINGS = {
    **{name: call(name) for name in MATHML_NAMES.values() if name != "rateOf"},
    **{"ln": call("log"), "lt": joined("<"), "leq": joined("<="), "eq": joined("==")},
    **{"and": joined("&&"), "or": joined("||")},
}


class TableWriter:
    """`sheets` are the tables, and `losses` say what they hold differently or not at all."""

    def __init__(self, model: Description, sbtab: bool) -> None:
        refuse_what_tables_lack(model)
        self.sbtab = sbtab
        species = {item.name for item in model.species}
        started = set_at_start(model)
        changed = species | {rule.name for rule in model.rate_rules} | started
        model, self.losses = with_parameters_apart(model, changed, kept=species - started)
        self.located = sbtab and keeps_compartments(model)
        if not self.located:
            model, losses = flattened(model)
            self.losses += losses
        self.model = model
        names = [*model_names(model), *(p for o in model.outputs for p in o.placeholders)]
        self.ids = _identifiers(names)
        self.output_ids = _identifiers(output.name for output in model.outputs)
        self.change_ids = _identifiers(item.name for item in model.transformations)
        self.ids |= {old: new for old, new in self._filler_names() if old in self.ids}
        self.losses += renamed({**self.ids, **self.output_ids, **self.change_ids})
        self.symbols = {
            TIME.name: "time" if "t" in self.ids else "t",
            DOSE.name: "dose",
            **self.ids,
        }
        self.sheets: list[Sheet] = []
        self._network()
        self._annotate()
        protocols = ProtocolWriter(model, sbtab, self.ids, self.output_ids, self.change_ids)
        self.sheets += protocols.sheets
        self.losses += protocols.losses

    def _annotate(self) -> None:
        own, taken = annotations_of(self.model), {*self.ids.values(), *self.output_ids.values()}
        by_id = {self.ids[name]: texts for name, texts in own.items() if name in self.ids}
        outputs = self.model.origin.output_annotations
        by_output = {self.output_ids[name]: texts for name, texts in outputs.items()}
        for sheet in self.sheets:
            texts = {"Output": by_output, "Transformation": {}}.get(sheet.kind, by_id)
            for row in sheet.rows:
                row |= as_cells(texts.get(str(row["id"]), {}), taken)
        if about := own.get(MODEL):
            self._add("%About", [{"id": str(inert(self.model.name)), **as_cells(about, ())}])

    def _filler_names(self) -> Iterator[tuple[str, str]]:
        """A declared scale, offset or shape is known by its name, which follows its output's."""
        fillers = {output.name: readout_of(output).fillers for output in self.model.outputs}
        for row in (row for e in self.model.experiments for row in e.measurements):
            for filler in fillers.get(row.output, ()):
                renamed_row = row._replace(output=self.output_ids[row.output])
                yield filler.parameter(row), filler.parameter(renamed_row)

    def _add(self, name: str, rows: Iterable[Row], kind: str = "") -> None:
        if rows := list(rows):
            self.sheets.append(Sheet(name, kind or name, rows))

    def _formula(self, formula: Expr | float, item: Item) -> str | float:
        if not isinstance(formula, Expr) or formula.is_Number:
            if math.isfinite(formula):
                return float(formula)
            raise UqsaError(f"tables cannot hold the value {formula} of {item.name!r}", item.where)
        try:
            text = infix(formula, lambda symbol: self.symbols[symbol.name], SPELLINGS)
        except ValueError as error:
            problem = f"tables cannot hold {error}, which {item.name!r} uses; write SBML or PEtab"
            raise UqsaError(problem, item.where) from None
        return f"({text})" if text[0] == "-" else text  # or a spreadsheet would run it

    def _valued(self, item: Species | Quantity) -> Row:
        value = self._formula(item.value, item)
        return {"id": self.ids[item.name], "value": value, "unit": str(inert(item.unit))}

    def _network(self) -> None:
        model = self.model
        defined = {definition.name: definition for definition in model.definitions}
        quantities = {q.name: q for q in model.quantities if q.name not in defined}
        self._add("Compound", map(self._compound, model.species))
        changes: Changes = defaultdict(list)
        free = [
            self._valued(quantities.pop(p.name)) | table_cells(p, changes) for p in model.parameters
        ]
        self._add("Parameter", free)
        self.losses += grouped(changes)
        if self.located:
            homes = dict.fromkeys(item.compartment or "" for item in model.species)
            self._add("Compartment", (self._valued(quantities.pop(name)) for name in homes))
        elif model.litres:
            name = unused_name("volume", self.ids.values())
            self._add("Compartment", [{"id": name, "value": model.litres, "unit": "litre"}])
        # A value that is missing and that nothing uses has no place in a table.
        known = [
            q for q in quantities.values() if isinstance(q.value, Expr) or not math.isnan(q.value)
        ]
        self._add("Input", (self._valued(q) for q in known if q.role == "input"))
        self._add("Constant", (self._valued(q) for q in known if q.role != "input"))
        self._add(
            "Expression",
            (
                {
                    "id": self.ids[name],
                    "formula": self._formula(d.formula, d),
                    "unit": str(inert(d.unit)),
                }
                for name, d in defined.items()
            ),
        )
        self._add("Reaction", map(self._reaction, model.reactions))
        self._add("Output", map(self._output, model.outputs))
        self._add(
            "Transformation",
            (
                {"id": self.change_ids[item.name]}
                | {
                    f">{self.ids[name]}": self._formula(value, item)
                    for name, value in item.assignments
                }
                for item in model.transformations
            ),
        )

    def _compound(self, species: Species) -> Row:
        held = species.boundary or any(d.name == species.name for d in self.model.definitions)
        row = self._valued(species) | {"is constant": str(held).upper()}
        if self.located:
            row["location"] = self.ids[species.compartment or ""]
            row["has only substance units"] = str(species.is_amount).upper()
        return row

    def _side(self, side: Iterable[tuple[str, Expr]]) -> str:
        terms = (
            f"{np.format_float_positional(float(count), trim='-')} " * (count != 1) + self.ids[name]
            for name, count in side
        )
        return " + ".join(terms) or "NULL"

    def _reaction(self, reaction: Reaction) -> Row:
        reactants, products = self._side(reaction.reactants), self._side(reaction.products)
        row: Row = {
            "id": self.ids[reaction.name],
            "kinetic law": self._formula(reaction.law, reaction),
        }
        if self.sbtab:
            row["reaction formula"] = f"{reactants} <=> {products}"
        else:
            row |= {"reactants": reactants, "products": products}
        return row | {"propensity": "TRUE" * reaction.propensity}

    def _output(self, output: Output) -> Row:
        return {
            "id": self.output_ids[output.name],
            "formula": self._formula(output.formula, output),
            "unit": str(inert(output.unit)),
            "noise": "" if output.noise is None else self._formula(output.noise, output),
            "distribution": output.distribution.removeprefix("normal"),
            "transformation": output.transformation.removeprefix("linear"),
            "placeholders": " ".join(self.ids[name] for name in output.placeholders),
            "shape": "" if output.shape is None else self._formula(output.shape, output),
            "detection limit": "" if output.detection_limit is None else output.detection_limit,
            "increment": "TRUE" * output.increment,
            "scale per": grouping(output.scale_per, self.ids),
            "offset per": grouping(output.offset_per, self.ids),
        }


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    names = list(names)
    return identifiers(
        names, {name for name in names if name.casefold() in KEYWORDS or name == "t0"}
    )


def without_labels(model: Description) -> Description:
    """Keeps only the unit of the species, if they share one."""
    shared = len({species.unit for species in model.species}) == 1
    return replace(
        model,
        species=model.species if shared else tuple(replace(s, unit="") for s in model.species),
        quantities=tuple(replace(quantity, unit="") for quantity in model.quantities),
        definitions=tuple(replace(definition, unit="") for definition in model.definitions),
        outputs=tuple(replace(output, unit="") for output in model.outputs),
    )
