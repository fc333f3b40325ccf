"""The tables and the model of a PEtab problem, in one version."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml
from sympy import Expr, Symbol

from uqsa.core.data.experiment import Measurement, Setting, lacks_error
from uqsa.core.disk.files import inert
from uqsa.core.errors import UqsaError
from uqsa_compiler.formats.infix import MATHML_NAMES, as_formula, call, infix, joined, number_text
from uqsa_compiler.formats.losses import Changes, grouped, named, renamed
from uqsa_compiler.formats.names import identifiers
from uqsa_compiler.formats.petab.periods import Timecourse
from uqsa_compiler.formats.petab.priors import petab_cells
from uqsa_compiler.formats.petab.protocols import Period, dynamic_names
from uqsa_compiler.formats.sbml.writer import SbmlWriter
from uqsa_compiler.frontend.description import Description, Output
from uqsa_compiler.frontend.operators import TIME

Table = list[dict[str, str]]

RESERVED = (
    *("time", "inf", "nan", "true", "false"),
    *("Inf", "NaN", "INF", "NAN", "True", "False", "NA"),
)
LACKING = {"floor", "ceiling", "quotient", "rem", "factorial", "xor", "rateOf", "min", "max"}
SPELLINGS = {
    **{name: call(name) for name in MATHML_NAMES.values() if name not in LACKING},
    **{"lt": joined("<"), "leq": joined("<="), "eq": joined("==")},
    **{"and": joined("&&"), "or": joined("||"), "not": lambda x: f"(!({x}))"},
}


def _name_cell(column: str, texts: Mapping[str, str] | None) -> dict[str, str]:
    return {column: str(inert(texts["name"]))} if texts and "name" in texts else {}


class PetabWriter:
    def __init__(self, model: Description, courses: list[Timecourse], version: int) -> None:
        self.model, self.version = model, version
        self.sbml = SbmlWriter(model, RESERVED)
        self.ids, self.losses = self.sbml.ids, self.sbml.losses
        self.tables: dict[str, Table] = {"observable": [], "measurement": [], "condition": []}
        self.used: set[str] = set()  # what the parameter table has to list, besides θ
        self.observables: dict[tuple[str, bool], str] = {}
        self.conditions: dict[tuple[tuple[str, Expr], ...], str] = {}
        names = {}
        for course in courses:
            protocol = self._protocol_1(course) if version == 1 else self._protocol_2(course)
            names[course.name] = next(iter(protocol.values()))
            self.tables["measurement"] += [
                self._measurement(m, protocol) for m in course.measurements
            ]
        self.tables["parameter"] = self._parameters()
        self.losses += renamed(names | {name: id_ for (name, _), id_ in self.observables.items()})
        dosed = (e.name for e in model.experiments if len({m.doses for m in e.measurements}) > 1)
        self.losses += named("written as an experiment for each dose", dosed)
        measured = {name for name, _ in self.observables}
        unmeasured = (output.name for output in model.outputs if output.name not in measured)
        self.losses += named("outputs without data not written", unmeasured)

    def save(self, folder: Path) -> None:
        self.sbml.save(folder / "model.xml")
        tables = {kind: rows for kind, rows in self.tables.items() if rows}
        for kind, rows in tables.items():
            with (folder / f"{kind}s.tsv").open("w", encoding="utf-8", newline="") as stream:
                columns = list(dict.fromkeys(column for row in rows for column in row))
                writer = csv.DictWriter(stream, columns, delimiter="\t", lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
        files = {f"{kind}_files": [f"{kind}s.tsv"] for kind in tables}
        config: dict[str, object]
        if self.version == 1:
            config = {"format_version": 1, "parameter_file": files.pop("parameter_files")[0]}
            config["problems"] = [{"sbml_files": ["model.xml"], **files}]
        else:
            models = {self.sbml.model.getId(): {"language": "sbml", "location": "model.xml"}}
            config = {"format_version": "2.0.0", "model_files": models, **files}
        (folder / "problem.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def _text(self, formula: Expr, local: Mapping[str, str] | None = None) -> str:
        names = {TIME.name: "time", **self.ids, **(local or {})}
        try:
            if formula.has(*map(Symbol, self.sbml.sizes)):
                raise ValueError("a rate of change of concentration")
            text = infix(formula, lambda symbol: names[symbol.name], SPELLINGS)
        except ValueError as error:
            if local and {symbol.name for symbol in formula.free_symbols} & local.keys():
                raise UqsaError(f"PEtab's formulas cannot hold {error}: {formula}") from None
            self.sbml.add_definition(text := self.sbml.new_id("formula"), formula)
        return f"({text})" if text.startswith("-") and not formula.is_Number else text

    def _value(self, formula: Expr) -> str:
        self.used |= {symbol.name for symbol in formula.free_symbols}
        return self._text(formula)

    def _condition(self, wanted: str, changes: Mapping[str, Expr]) -> str:
        """In version 1, the id of a simulation's condition also names the experiment."""
        name = self.sbml.new_id(wanted)
        cells = {self.ids[target]: self._value(value) for target, value in changes.items()}
        if self.version == 1:
            self.tables["condition"].append({"conditionId": name, **cells})
        else:
            self.tables["condition"] += [
                {"conditionId": name, "targetId": target, "targetValue": value}
                for target, value in cells.items()
            ]
        return name

    def _shared_condition(self, wanted: str, period: Period) -> str:
        if (key := tuple(period.changes.items())) not in self.conditions:
            self.conditions[key] = self._condition(wanted, period.changes)
        return self.conditions[key]

    def _protocol_1(self, course: Timecourse) -> dict[str, str]:
        *before, last = course.periods
        dynamic = dynamic_names(self.model)
        kept = {k: value for p in before for k, value in p.changes.items() if k not in dynamic}
        cells = {"simulationConditionId": self._condition(course.name, {**kept, **last.changes})}
        for period in before:
            cells["preequilibrationConditionId"] = self._shared_condition(
                f"{course.name}_pre", period
            )
        return cells

    def _protocol_2(self, course: Timecourse) -> dict[str, str]:
        name = self.sbml.new_id(course.name)
        for i, period in enumerate(course.periods):
            condition = (
                self._shared_condition(f"{name}_period{i}", period) if period.changes else ""
            )
            row = {"experimentId": name, "time": number_text(period.time), "conditionId": condition}
            self.tables.setdefault("experiment", []).append(row)
        return {"experimentId": name}

    def _measurement(self, row: Measurement, protocol: Mapping[str, str]) -> dict[str, str]:
        key = row.output, not lacks_error(row)
        if key not in self.observables:
            output = next(output for output in self.model.outputs if output.name == row.output)
            self.observables[key] = self._observable(output, has_errors=key[1])
        return {
            "observableId": self.observables[key],
            **protocol,
            "time": number_text(row.time),
            "measurement": number_text(row.value),
            "observableParameters": self._settings(row.placeholders),
            "noiseParameters": self._settings([row.error] if key[1] else []),
        }

    def _settings(self, settings: Iterable[Setting]) -> str:
        return ";".join(self._value(as_formula(setting)) for setting in settings)

    def _observable(self, output: Output, has_errors: bool) -> str:
        name = identifiers([output.name])[output.name]
        name = self.sbml.new_id(f"observable_{name}" if name in self.sbml.taken else name)
        local = {
            key: f"observableParameter{i + 1}_{name}" for i, key in enumerate(output.placeholders)
        }
        error = f"noiseParameter1_{name}" if has_errors else ""
        noise = error or self._text(output.noise, local)
        formula = self._text(output.formula, local)
        if self.version == 1:  # which counts a measurement's values by this formula alone
            formula += "".join(
                f" + 0*{local[key]}" for key in local if not output.formula.has(Symbol(key))
            )
        row = {"observableId": name, "observableFormula": formula, "noiseFormula": noise}
        row["noiseDistribution"] = output.distribution
        row |= _name_cell("observableName", self.model.origin.output_annotations.get(output.name))
        if self.version == 1:
            row["observableTransformation"] = {"linear": "lin", "ln": "log"}.get(
                output.transformation, "log10"
            )
        else:
            row |= {"observablePlaceholders": ";".join(local.values()), "noisePlaceholders": error}
            if output.transformation != "linear":
                row["noiseDistribution"] = f"log-{output.distribution}"
            if output.transformation == "log10":
                row["noiseFormula"] = f"({noise})*ln(10)"
        self.tables["observable"].append(row)
        return name

    def _parameters(self) -> Table:
        changes: Changes = defaultdict(list)
        rows = [
            {"parameterId": self.ids[p.name], **petab_cells(p, self.version, changes)}
            | _name_cell("parameterName", self.model.origin.annotations.get(p.name))
            for p in self.model.parameters
        ]
        self.losses += grouped(changes)
        unlisted = self.used - {p.name for p in self.model.parameters} - dynamic_names(self.model)
        unlisted -= {
            name for row in self.tables["condition"] for name in (*row, row.get("targetId"))
        }
        fixed = (
            {"parameterScale": "lin", "estimate": "0"}
            if self.version == 1
            else {"estimate": "false"}
        )
        return rows + [
            {"parameterId": self.ids[q.name], "nominalValue": number_text(q.value), **fixed}
            for q in self.model.quantities
            if q.name in unlisted and isinstance(q.value, float)
        ]
