"""PEtab problems of versions 1 and 2 with an SBML model."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import ChainMap, Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sympy import Expr, Symbol, nan

from uqsa.core.data.experiment import Measurement, Setting
from uqsa.core.data.presentation import Presentation
from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.parameters import Parameter
from uqsa_compiler.formats.losses import named
from uqsa_compiler.formats.petab.clock import with_shifted_clock
from uqsa_compiler.formats.petab.columns import COLUMNS
from uqsa_compiler.formats.petab.formulas import formula
from uqsa_compiler.formats.petab.observables import Observable, read_measurement, read_observable
from uqsa_compiler.formats.petab.parameters import read_parameter
from uqsa_compiler.formats.petab.problem import ProblemFiles, open_problem
from uqsa_compiler.formats.petab.protocols import (
    Period,
    Protocols,
    Restart,
    dynamic_names,
    start_of,
    with_derived_constants,
)
from uqsa_compiler.formats.petab.rows import Row, near_miss
from uqsa_compiler.formats.petab.visualisation import Measured, read_plots
from uqsa_compiler.formats.sbml.reader import read_incomplete, settle_missing_values
from uqsa_compiler.frontend.description import Description, Quantity
from uqsa_compiler.frontend.names import unused_name
from uqsa_compiler.frontend.operators import TIME

History = dict[str, list[tuple[float, Expr]]]  # by target, its new values in order of time
Plan = tuple[list[Period], list[tuple[int, Row]]]  # an experiment's periods and numbered rows


def read_petab(path: Path) -> Description:
    """A measurement's `row` is its number in the measurement table(s), counted from 1."""
    return ProblemReader(open_problem(path)).describe()


def _letters(name: str) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", name)).casefold()


def _names(rows: dict[str, Row], column: str) -> dict[str, dict[str, str]]:
    texts = {name: " ".join(row.get(column).split()) for name, row in rows.items()}
    return {name: {"name": text} for name, text in texts.items() if text not in ("", name)}


class ProblemReader:
    def __init__(self, files: ProblemFiles) -> None:
        self.files, self.version = files, files.version
        self.model, self.unvalued, local_names = read_incomplete(files.model)
        model = self.model
        self.quantities = {quantity.name: quantity for quantity in model.quantities}
        self.computed = {item.name for item in (*model.definitions, *model.reactions)}
        self.names: dict[str, Expr] = {"time": TIME}
        for name in (*self.quantities, *self.computed, *(s.name for s in model.species)):
            self.names[name] = Symbol(name)
        self.aliases = self._aliases(local_names)
        self.names |= {alias: Symbol(name) for alias, name in self.aliases.items()}
        self.own = set(self.names)
        self.dynamic = dynamic_names(model)
        self.measured = files.rows("measurement")
        self.tabled: dict[str, Row] = {}
        self.added: dict[str, tuple[Row, str]] = {}  # what only conditions set, and where first
        self.remarks = list(model.remarks)
        self.titles: dict[str, str] = {}  # of conditions

    def describe(self) -> Description:
        parameters = self._parameters()
        conditions = self._conditions()
        observables: dict[str, Observable] = {}
        described: dict[str, Row] = {}
        for row in self.files.rows("observable"):
            described[name := row.new_id("observableId", observables)] = row
            observables[name] = read_observable(row, name, self.names, self.version)
        outputs = tuple(observable.output for observable in observables.values())
        self._check_added(conditions, [f for o in outputs for f in (o.formula, o.noise) if f])
        model = replace(self.model, quantities=tuple(self.quantities.values()))
        targets = {name for condition in conditions.values() for name in condition.changes}
        if self.version == 1:
            plans = self._plans_1(conditions, Restart(model, targets))
        else:
            plans = self._plans_2(conditions)
        if self.version == 1 and any(len(periods) > 1 for periods, _ in plans.values()):
            model = with_derived_constants(model, targets)
        protocols = Protocols(model, targets)
        experiments = tuple(
            protocols.experiment(name, plan[0], self._measurements(name, plan, observables))
            for name, plan in plans.items()
        )
        unvalued = {
            name: complaint
            for name, complaint in self.unvalued.items()
            if name not in self.tabled
            and not (plans and all(name in periods[0].changes for periods, _ in plans.values()))
        }
        presentation = self._presentation(plans, conditions, described)
        model = replace(
            protocols.model(),
            presentation=presentation,
            outputs=outputs,
            parameters=parameters,
            experiments=experiments,
            remarks=tuple(self.remarks),
            sources=(*self.files.sources, *model.sources),
            origin=replace(
                model.origin,
                annotations=_names(self.tabled, "parameterName"),
                output_annotations=_names(described, "observableName"),
            ),
        )
        return with_shifted_clock(settle_missing_values(model, unvalued), -1)

    def _presentation(
        self, plans: dict[str, Plan], conditions: dict[str, Period], outputs: dict[str, Row]
    ) -> Presentation:
        measured = [
            Measured(name, str(label), row)
            for name, (_, rows) in plans.items()
            for label, row in rows
        ]
        faults: list[str] = []
        return Presentation(
            plots=read_plots(self.files, measured, conditions, faults),
            faults=faults,
            titles={name: title for name in plans if (title := self.titles.get(name))},
            labels={x: label for x, row in outputs.items() if (label := row.get("observableName"))},
        )

    def _aliases(self, local_names: dict[str, str]) -> dict[str, str]:
        aliases: dict[str, str] = {}
        entities = {**self.names, **local_names}
        for row in self.files.rows("mapping"):
            alias, entity = row.new_id("petabEntityId", aliases), row.get("modelEntityId")
            if entity in ("", alias):  # such a row only annotates
                continue
            row.new_id("petabEntityId", self.names)
            row.reference("modelEntityId", entities, "model entity")
            aliases[alias] = local_names.get(entity, entity)
        return aliases

    def _id(self, row: Row, column: str, name: str) -> str:
        if not re.fullmatch(r"[a-zA-Z_]\w*", name):
            raise row.error(column, f"{name!r} is not a valid PEtab identifier")
        name = self.aliases.get(name, name)
        if name in self.computed or name == "time":
            raise row.error(column, f"{name!r} is computed by the model, so it cannot be set")
        return name

    def _parameters(self) -> tuple[Parameter, ...]:
        estimated = []
        for row in self.files.rows("parameter"):
            name = self._id(row, "parameterId", row.text("parameterId"))
            if name in self.tabled:
                raise row.error("parameterId", f"{name!r} is already defined")
            if name in self.names and name not in self.quantities:
                raise row.error("parameterId", f"{name!r} is a species; set it in a condition")
            known = self.quantities.get(name, Quantity(name, math.nan, where=row.where))
            declared = known.value if isinstance(known.value, float) else math.nan
            value, parameter = read_parameter(row, name, self.version, declared, self.remarks)
            self.quantities[name] = replace(known, value=value)
            self.names[name] = Symbol(name)
            self.tabled[name] = row
            estimated += [parameter] if parameter else []
        return tuple(estimated)

    def _conditions(self) -> dict[str, Period]:
        """Each condition as a period at time 0."""
        cells: dict[str, dict[str, tuple[Row, str]]] = {}
        places: dict[str, Place] = {}
        for row in self.files.rows("condition"):
            condition = row.new_id("conditionId", cells if self.version == 1 else ())
            changes = cells.setdefault(condition, {})
            places.setdefault(condition, row.where)
            self.titles[condition] = row.get("conditionName")
            if self.version == 1:
                columns = {c: c for c in row.cells if c not in ("conditionId", "conditionName")}
            else:
                columns = {row.text("targetId"): "targetValue"}
                self._check_long_form(row, "condition")
            for written, column in columns.items():
                target = self._target(row, written, column if self.version == 1 else "targetId")
                if target in changes:
                    raise row.error(column, f"{condition!r} sets {target!r} twice")
                if row.get(column):
                    changes[target] = row, column
        return {
            name: Period(
                0.0,
                name,
                {target: formula(*cell, self.names) for target, cell in changes.items()},
                places[name],
            )
            for name, changes in cells.items()
        }

    def _check_long_form(self, row: Row, kind: str) -> None:
        """In version 1, a heading could name what a condition sets."""
        for column in row.cells.keys() - COLUMNS[2, kind].required:
            if column in self.names and row.get(column):
                fix = "PEtab 2 needs a condition with targetId and targetValue"
                raise row.error(column, f"this column would not be read; {fix}")

    def _target(self, row: Row, written: str, column: str) -> str:
        name = self._id(row, column, written)
        if name in self.tabled:
            raise row.error(column, f"{name!r} is also in the parameter table; keep one of the two")
        if name not in self.names:
            self.names[name] = Symbol(name)
            self.quantities[name] = Quantity(name, math.nan, "input", where=row.where)
            self.added[name] = row, column
        return name

    def _check_added(self, conditions: dict[str, Period], observed: list[Expr]) -> None:
        """A name that neither the model nor a formula knows is a misspelling."""
        values = [value for period in conditions.values() for value in period.changes.values()]
        used = {symbol.name for value in (*observed, *values) for symbol in value.free_symbols}
        for column in ("observableParameters", "noiseParameters"):
            used |= {part for row in self.measured for part in row.parts(column)}
        for name, (row, column) in self.added.items():
            if name not in used:
                hint = suggestion(name, self.names.keys() - self.added)
                raise row.error(column, f"neither the model nor an observable has {name!r}{hint}")
        left = (self.own & self.quantities.keys()) - self.tabled.keys() - self.added.keys()
        for name, row in self.tabled.items():
            if name not in used and name not in self.own:
                message = f"neither the model nor an observable has {name!r}"
                if meant := near_miss(name, left):
                    raise row.error("parameterId", f"{message}; did you mean {meant!r}?")
                self.remarks.append(f"{row.where}: {message}, so it has no effect")

    def _plans_1(self, conditions: dict[str, Period], restart: Restart) -> dict[str, Plan]:
        groups: dict[tuple[str, str], list[tuple[int, Row]]] = defaultdict(list)
        for i, row in enumerate(self.measured):
            before = row.get(column := "preequilibrationConditionId")
            before = before and row.reference(column, conditions, "condition")
            during = row.reference("simulationConditionId", conditions, "condition")
            groups[before, during].append((i + 1, row))
        uses = Counter(during for _, during in groups)
        plans: dict[str, Plan] = {}
        for (before, during), rows in groups.items():
            name, periods = during, [conditions[during]]
            if before:
                earlier = conditions[before]
                periods = [replace(earlier, time=-math.inf), restart.after(earlier, periods[0])]
                if uses[during] > 1:
                    name = unused_name(
                        f"{during}_after_{before}", ChainMap[str, Any](conditions, plans)
                    )
            plans[name] = periods, rows
        return plans

    def _plans_2(self, conditions: dict[str, Period]) -> dict[str, Plan]:
        schedules: dict[str, dict[float, Period]] = {}
        for row in (scheduled := self.files.rows("experiment")):
            schedule, time = schedules.setdefault(row.text("experimentId"), {}), row.time()
            self._check_long_form(row, "experiment")
            if time == math.inf:
                raise row.error("time", "no period starts at inf; pre-equilibration is at -inf")
            period = schedule.setdefault(time, Period(time, "", {}, row.where))
            if row.get("conditionId"):
                condition = conditions[row.reference("conditionId", conditions, "condition")]
                if twice := sorted(period.changes.keys() & condition.changes):
                    raise row.error("conditionId", f"two conditions set {twice[0]!r} at this time")
                name = "_".join(filter(None, [period.name, condition.name]))
                changes = {**period.changes, **condition.changes}
                schedule[time] = replace(period, name=name, changes=changes)
        plans: dict[str, Plan] = {
            name: ([schedule[time] for time in sorted(schedule)], [])
            for name, schedule in schedules.items()
        }
        default = unused_name("default", plans)
        plans[default] = [Period(0.0, default, {})], []
        for i, row in enumerate(self.measured):
            if schedules and "experimentId" not in row.cells:
                row.text("experimentId")  # raises, or all experiments would be passed over
            if row.get("modelId"):
                row.choice("modelId", [self.files.model_id])
            name = row.get("experimentId") and row.reference(
                "experimentId", schedules, "experiment"
            )
            plans[name or default][1].append((i + 1, row))
        applied = {row.get("conditionId") for row in scheduled}
        self._check_used("condition", conditions, applied)
        measured = {name: plan for name, plan in plans.items() if plan[1]}
        self._check_used("experiment", {name: plans[name][0][0] for name in schedules}, {*measured})
        return measured

    def _check_used(self, kind: str, declared: dict[str, Period], used: set[str]) -> None:
        """Rows are joined by their ids, so a slip in one would quietly split it off."""
        spellings = {_letters(name): name for name in used if name}
        unused = [name for name in declared if name not in used]
        for name in unused:
            if meant := spellings.get(_letters(name)):
                message = f"nothing uses the {kind} {name!r}; did you mean {meant!r}?"
                raise UqsaError(message, declared[name].where)
        self.remarks += named(f"{kind}s that nothing uses", unused)

    def _measurements(
        self, name: str, plan: Plan, observables: dict[str, Observable]
    ) -> list[Measurement]:
        periods, rows = plan
        start, measurements = start_of(periods), []
        history: History = defaultdict(list)
        for period in periods:
            for target, value in period.changes.items():
                history[target].append((period.time, value))
        setting = partial(self._setting, history)
        for label, row in rows:
            observable = observables[row.reference("observableId", observables, "observable")]
            for needed in observable.names:
                if needed in self.added and needed not in history:
                    raise UqsaError(f"{name!r} gives no value to {needed!r}", row.where)
            row.time(earliest=start)
            measurements.append(read_measurement(row, str(label), observable, setting))
        return measurements

    def _setting(self, history: History, row: Row, column: str, text: str) -> Setting:
        """What fills a placeholder; for the target of a condition, the value in force."""
        value = formula(row, column, self.names, text)
        if value.is_Symbol and value.name not in self.dynamic:
            changes = history.get(value.name, [])
            if begun := bisect_right(changes, row.time(), key=lambda change: change[0]):
                value = changes[begun - 1][1]
        if value.is_Number and value is not nan:
            return float(value)
        name = value.name if value.is_Symbol else ""
        known = None if name in self.dynamic else getattr(self.quantities.get(name), "value", None)
        if not isinstance(known, float) or math.isnan(known):
            raise row.error(column, f"{text!r} is neither a number nor a parameter that has one")
        return name
