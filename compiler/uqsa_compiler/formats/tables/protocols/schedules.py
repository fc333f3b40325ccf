"""Transformations, and the schedules that say when they happen."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from sympy import Symbol

from uqsa.core.data.experiment import Event, Setting
from uqsa.core.errors import suggestion
from uqsa.core.grids.cells import SheetCell
from uqsa_compiler.formats.tables.layout.headings import Column, is_plainly_unit
from uqsa_compiler.formats.tables.layout.outline import Row
from uqsa_compiler.formats.tables.layout.table import Table
from uqsa_compiler.formats.tables.protocols.clock import time_column
from uqsa_compiler.formats.tables.protocols.vocabulary import Vocabulary, scaled
from uqsa_compiler.frontend.description import Transformation
from uqsa_compiler.frontend.operators import DOSE

_OPERATION = re.compile(r">?\s*(SET|ADD|SUB|MUL|DIV)\s*:(.*)", re.IGNORECASE)


def read_transformations(table: Table, vocabulary: Vocabulary) -> tuple[Transformation, ...]:
    names = vocabulary.names
    ids = table.id_column("name", declared=vocabulary.headings) or table.require("id")
    targets = vocabulary.targets(table, formulas=True)
    vocabulary.refuse_strays(table)
    table.finish(vocabulary.headings)
    dose = {word: DOSE for word in ("dose", "Dose", "DOSE") if word not in names.symbols}
    transformations: dict[str, Transformation] = {}
    for row in table.rows:
        label, assignments = table.cell(row, ids), []
        for name, column in targets.items():
            cell = table.cell(row, column)
            with table.findings.attempt():
                if cell.text not in names.symbols and cell.missing:
                    continue
                if cell.text == column.heading.lstrip("> "):
                    continue
                if cell.boolean and cell.text not in names.symbols:
                    cell = cell._replace(raw=str(int(cell.flag())))
                if vocabulary.factor(name, column.note, cell) != 1:
                    cell.fail(
                        f"a formula cannot be in {column.note}; write it in the unit of {name!r}"
                    )
                formula = names.formula(cell, dose)
                if formula != Symbol(name):
                    assignments.append((name, formula))
        with table.findings.attempt():
            if not label.text or label.text in transformations:
                label.fail("each transformation needs an id of its own")
            transformations[label.text] = Transformation(
                label.text, tuple(assignments), where=label.place
            )
    return tuple(transformations.values())


def read_schedule(table: Table, vocabulary: Vocabulary) -> list[Event]:
    time = time_column(table)
    if time is None:
        raise table.lacks("time")
    kind, dose = table.column("transformation"), table.column("dose", units=is_plainly_unit)
    operations = _operations(table, vocabulary)
    if not (kind or operations):
        raise table.lacks("transformation")
    table.refuse_unsupported("unit", "timeunit", "duration", "period", "repeat", "trigger", "delay")
    for column in table.unclaimed():
        if name := vocabulary.names.headed(column.heading):
            table.refuse(column, f"does not say what to do; head it 'SET:{name}' or 'ADD:{name}'")
    table.finish()
    transformations = {item.name: item for item in vocabulary.model.transformations}
    if not table.rows:
        table.findings.remark(f"the schedule {table.name} has no rows", table.place)
    events = []
    for row in table.rows:
        with table.findings.attempt():
            when = table.cell(row, time)
            events.append(
                Event(
                    vocabulary.clock.time(when, time),
                    *_transformation(
                        table.cell(row, kind),
                        table.cell(row, dose),
                        dose.note if dose else "",
                        transformations,
                        vocabulary,
                    ),
                    *_changes(table, row, operations, vocabulary),
                    where=when.place,
                )
            )
    return events


def _transformation(
    kind: SheetCell,
    dose: SheetCell,
    unit: str,
    known: Mapping[str, Transformation],
    vocabulary: Vocabulary,
) -> tuple[str | None, float]:
    if kind.text not in known:
        if kind.missing and dose.missing:
            return None, math.nan
        hint = suggestion(kind.text, known) or "; list it in the table Transformation"
        if not kind.text:
            kind.fail("the dose has no transformation")
        kind.fail(f"unknown transformation {kind.text!r}{hint}")
    dosed = {name: formula for name, formula in known[kind.text].assignments if formula.has(DOSE)}
    if dose.missing:
        if dosed:
            dose.fail(f"the transformation {kind.text!r} needs a dose")
        return kind.text, math.nan
    amount = dose.number()
    if amount and not dosed:
        fix = (
            "write Dose there, as the model declares dose"
            if "dose" in vocabulary.names.symbols
            else "leave it out"
        )
        dose.fail(f"the transformation {kind.text!r} uses no dose; {fix}")
    # A dose has the unit of what it is added to or replaces.
    factors = {vocabulary.factor(name, unit, dose) for name in dosed} or {1.0}
    added = not any((formula - DOSE).has(DOSE) for formula in dosed.values())
    if len(factors) > 1 or (factors != {1} and not added):
        dose.fail(
            f"{kind.text!r} does not show how to convert a dose in {unit}; leave out the unit"
        )
    return kind.text, scaled(amount, factors.pop())


def _operations(table: Table, vocabulary: Vocabulary) -> list[tuple[str, str, Column]]:
    operations: dict[tuple[str, str], tuple[str, str, Column]] = {}
    for column in table.unclaimed():
        if match := _OPERATION.fullmatch(column.heading):
            table.claimed.add(column)
            verb, target = match[1].upper(), vocabulary.target(replace(column, heading=match[2]))
            name, note = (target[0], target[1].note) if target else (None, "")
            slot = ({"SUB": "ADD", "DIV": "MUL"}.get(verb, verb), name or "")
            if name is None or name not in vocabulary.settable:
                hint = suggestion(match[2], vocabulary.headings)
                table.refuse(column, f"names no compound or input{hint}")
            elif slot in operations:
                table.refuse(column, f"repeats {operations[slot][2].heading!r}; keep one")
            elif note and slot[0] == "MUL":
                table.refuse(column, f"holds factors, which cannot be in {note}")
            else:
                operations[slot] = verb, name, replace(column, note=note)
    return list(operations.values())


def _changes(
    table: Table, row: Row, operations: list[tuple[str, str, Column]], vocabulary: Vocabulary
) -> tuple[dict[str, Setting], dict[str, Setting], dict[str, Setting]]:
    changes: dict[str, dict[str, Setting]] = {"SET": {}, "MUL": {}, "ADD": {}}
    for verb, name, column in operations:
        cell = table.cell(row, column)
        if vocabulary.is_blank(cell):
            continue
        if verb == "SUB":
            changes["ADD"][name] = -scaled(
                cell.number(), vocabulary.factor(name, column.note, cell)
            )
        elif verb == "DIV":
            changes["MUL"][name] = 1 / (cell.number() or cell.fail("cannot divide by 0"))
        elif verb == "MUL":
            changes[verb][name] = vocabulary.multiplier(cell)
        else:
            changes[verb][name] = vocabulary.value_for(name, cell, column.note, linear=True)
    return changes["SET"], changes["MUL"], changes["ADD"]
