"""What experiments, data and schedules have in common: times, and values for the model's names."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from uqsa.core.data.experiment import Experiment, Setting
from uqsa.core.data.formulas import FUNCTIONS, is_formula, names_used
from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.grids.cells import SheetCell, keyword
from uqsa_compiler.formats.infix import as_setting
from uqsa_compiler.formats.tables.conversion.outputs import OutputUnits
from uqsa_compiler.formats.tables.conversion.scale import AS_TYPED, System
from uqsa_compiler.formats.tables.layout.headings import (
    INITIAL,
    MEASURED,
    Column,
    Mention,
    Spellings,
    mention,
)
from uqsa_compiler.formats.tables.layout.table import Table
from uqsa_compiler.formats.tables.network.entries import Entry
from uqsa_compiler.formats.tables.network.names import Names
from uqsa_compiler.formats.tables.network.outputs import limit_unit
from uqsa_compiler.formats.tables.network.values import linear_value, scale_named, scale_of, unit_of
from uqsa_compiler.formats.tables.protocols.clock import Clock
from uqsa_compiler.formats.units import is_unit, parse_unit
from uqsa_compiler.frontend.description import Description, Output
from uqsa_compiler.frontend.formulas import formula_names, is_name
from uqsa_compiler.frontend.operators import TIME


class Vocabulary:
    """The model's names and units, as the tables about experiments may use them."""

    def __init__(
        self,
        model: Description,
        names: Names,
        entries: Mapping[str, Sequence[Entry]],
        system: System,
        output_units: OutputUnits,
    ) -> None:
        self.model, self.names, self.entries = model, names, entries
        self.system, self.output_units, self.clock = system, output_units, Clock(system)
        self.quantities = {item.name for item in model.quantities}
        self.computed = set(model.formulas)
        self.species = {item.name for item in model.species}
        self.settable = (self.quantities | self.species) - self.computed
        listed = {entry.name for entry in entries["Parameter"]}
        self.free = listed & {parameter.name for parameter in model.parameters}
        self.reacting = {item.name for item in model.species if not item.boundary}
        self.reacting |= {rule.name for rule in model.rate_rules}
        roles = ("Compound", "Input", "Constant", "Parameter")
        self._scaled = {entry.name: entry for role in roles for entry in entries[role]}
        self._totals = {
            e.name: e["value"]
            for e in entries["Input"]
            if e["generated"].label and e.name not in self.quantities
        }

    @cached_property
    def headings(self) -> set[str]:
        return {key for key, name in self.names.headings.items() if name in self.settable}

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """By the headings that they go by."""
        outputs = {output.name: output for output in self.model.outputs}
        entries = [entry for entry in self.entries["Output"] if entry.name in outputs]
        if not entries:
            headings = self.names.headings.items()
            outputs |= {key: outputs[name] for key, name in headings if name in outputs}
        titles = {entry.title: outputs[entry.name] for entry in entries if entry.table.sbtab}
        return outputs | titles | {entry.id: outputs[entry.name] for entry in entries}

    @cached_property
    def declared(self) -> set[str]:
        return self.outputs.keys() | self.headings

    @cached_property
    def placeholders(self) -> set[str]:
        return {name for output in self.model.outputs for name in output.placeholders}

    @cached_property
    def groupings(self) -> set[str]:
        """As keywords."""
        return {keyword(per) for o in self.model.outputs for per in (o.scale_per, o.offset_per)} - {
            ""
        }

    @cached_property
    def bare_limits(self) -> set[str]:
        """The outputs for which neither they nor their detection limits state a unit."""
        return {e.name for e in self.entries["Output"] if not (unit_of(e) or limit_unit(e))}

    @cached_property
    def error_columns(self) -> dict[str, list[str]]:
        """The outputs whose deviations SBtab's !ErrorName puts under a heading."""
        owners: dict[str, list[str]] = {}
        for entry in self.entries["Output"]:
            if heading := entry["error column"].label:
                owners.setdefault(heading, []).append(entry.name)
        return owners

    @cached_property
    def _spelt_names(self) -> Spellings:
        return Spellings(self.names.headings, self.outputs)

    @cached_property
    def _spelt_outputs(self) -> Spellings:
        return Spellings(self.outputs, self.names.headings)

    def measured(self, column: Column) -> Mention | None:
        """The output whose values or deviations a column holds."""
        return mention(column, self._spelt_outputs, MEASURED)

    def target(self, column: Column) -> tuple[str, Column] | None:
        """The name that a column gives values to, and the column with their unit as its note."""
        found = mention(column, self._spelt_names, INITIAL)
        if found is None or found.deviation:
            return None
        return self.names.headings[found.name], replace(column, note=found.unit)

    def targets(self, table: Table, formulas: bool = False) -> dict[str, Column]:
        """The table's unclaimed columns that name something to set, maybe to `formulas`."""
        targets: dict[str, Column] = {}
        for name, column in filter(None, map(self.target, table.unclaimed())):
            if name in targets:
                table.refuse(column, "is repeated; remove or rename one")
            elif name in self._totals:
                self._check_total(table, column, self._totals[name])
            elif name not in self.settable and (formulas or name not in self.species):
                table.refuse(column, "names something that a formula computes; it cannot be set")
            else:
                table.claimed.add(column)
                targets[name] = column
        return targets

    def refuse_strays(self, table: Table) -> None:
        for column in table.unclaimed():
            if column.heading[0] == ">":
                hint = suggestion(column.heading[1:], self.headings)
                table.refuse(column, f"names no compound or input{hint}")

    def _check_total(self, table: Table, column: Column, default: SheetCell) -> None:
        """A converter's conserved total follows from the initial values here, and cannot be set."""
        table.claimed.add(column)
        if any(not cell.missing and cell.raw != default.raw for cell in table.cells(column)):
            table.refuse(column, "changes a conserved total; set the initial values instead")

    def setting(self, cell: SheetCell) -> Setting:
        """A number, or the name of a quantity."""
        if cell.text in self.quantities:
            return cell.text
        if cell.boolean:
            return float(cell.flag())
        if keyword(cell.text) == "off":
            return 0.0
        if is_name(cell.text) and not cell.missing:
            hint = suggestion(cell.text, self.quantities)
            cell.fail(f"{cell.text!r} is neither a number nor a parameter or constant{hint}")
        return cell.number()

    def multiplier(self, cell: SheetCell) -> Setting:
        return self._formula(cell) if self._holds_formula(cell) else self.setting(cell)

    def is_blank(self, cell: SheetCell) -> bool:
        return cell.missing and cell.raw not in self.quantities

    def value_for(self, name: str, cell: SheetCell, note: str, linear: bool = False) -> Setting:
        """A value is in the unit of the name's own row and, unless `linear`, on its scale.

        The heading's `note` may name another unit or scale, and the cell another unit.
        """
        entry, stated = self._scaled.get(name), scale_named(note)
        scale = stated or ("linear" if linear or entry is None else scale_of(entry))
        if self._holds_formula(cell):
            if stated not in (None, "linear") or (
                not stated and self.factor(name, note, cell) != 1
            ):
                cell.fail(f"a formula cannot be in {note}; remove that from the heading")
            if scale != "linear" and entry:
                problem = f"the formula gives {name!r} itself, and not its {scale}"
                entry.table.findings.remark(problem, cell.place)
            return self._formula(cell)
        cell, unit = cell.apart_from_unit()
        if scale != "linear" and cell.text.replace("−", "-").casefold() == "-inf":
            return 0.0
        value = self.setting(cell)
        if isinstance(value, str) or keyword(cell.text) == "off":
            return value
        if scale != "linear":
            if unit or not cell.numeric:
                cell.fail(f"{name!r} is on the scale {scale}; write its logarithm, or off for 0")
            if not stated and parse_unit(note) and is_unit(note):
                cell.fail(
                    f"{name!r} is on the scale {scale}, but its heading says {note!r}; "
                    f"write ({scale}) or (linear) there"
                )
            if value == 0 and entry:
                problem = f"on the scale {scale}, 0 makes {name!r} 1; write off for 0"
                entry.table.findings.remark(problem, cell.place)
            value = linear_value(value, scale, cell)
        return scaled(value, self.factor(name, unit or ("" if stated else note), cell))

    def _holds_formula(self, cell: SheetCell) -> bool:
        """`5 nM/s` and `n/a` are none, whatever names the model has."""
        text = cell.text.translate(str.maketrans("−×·÷", "-**/"))
        if cell.numeric or cell.missing or re.match(r"[-+0-9.,eE]*[0-9]\s+[^\W\d]", text):
            return False
        return is_formula(text) and any(x in self.names.symbols for x in formula_names(text))

    def _formula(self, cell: SheetCell) -> Setting:
        formula = self.names.formula(cell)
        for name in sorted({s.name for s in formula.free_symbols} - self.settable):
            shown = "the time" if name == TIME.name else repr(name)
            cell.fail(f"an experiment's formula can use only names with numbers, and not {shown}")
        try:
            return as_setting(formula)
        except ValueError as error:
            cell.fail(f"an experiment's formula cannot use {error}; it has {', '.join(FUNCTIONS)}")

    def check_formulas(self, experiment: Experiment) -> None:
        """A name whose own value is a formula has a number only in the runs that set it."""
        lacking = {name for name, x in self.model.values.items() if not isinstance(x, int | float)}

        def check(value: Setting, given: set[str], where: Place | None) -> None:
            used = names_used(value) if is_formula(value) else ()
            for name in sorted(lacking.intersection(used) - given):
                raise UqsaError(
                    f"an experiment's formula can use only names with numbers, and not {name!r} "
                    f"in {value}: the model computes it, and a run of {experiment.name!r} does "
                    "not give it a number",
                    where,
                )

        before, events = experiment.preequilibration or {}, experiment.events
        for name, value in before.items():
            check(value, before.keys() - {name}, experiment.where)
        for doses in dict.fromkeys(row.doses for row in experiment.measurements) or [()]:
            values = {**experiment.values, **dict(doses)}
            given = {*before, *values}
            for name, value in values.items():
                check(value, given - {name}, experiment.where)
            for e in events:
                for value in (*e.set.values(), *e.multiply.values(), *e.add.values()):
                    check(value, given, e.where)

    def factor(self, name: str, label: str, cell: SheetCell) -> float:
        """What turns a number in the unit `label` into that of the name's own row."""
        unit, own = parse_unit(label), self.system.unit_of(name)
        if unit is None or (own is None and self.system.as_typed and unit.known):
            return 1.0
        factor = own and unit.per(own)
        if not factor:
            fix = "write it in that of its row" if own else f"give it one in its row, {AS_TYPED}"
            problem = "cannot be converted to the unit of" if own else "needs a unit for"
            cell.fail(f"a value in {label!r} {problem} {name!r}; {fix}")
        return factor


def scaled(value: float, factor: float) -> float:
    """Without the error of rounding, so that 5500 nM is 5.5 µM."""
    return value if factor == 1 or not math.isfinite(value) else float(f"{value * factor:.15g}")
