"""A description's experiments, schedules and data as tables."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from uqsa.core.data.experiment import EVERY_OUTPUT, Event, Experiment, Measurement, Setting
from uqsa.core.data.formulas import names_used
from uqsa.core.disk.files import inert
from uqsa.core.errors import UqsaError
from uqsa.core.grids.cells import keyword
from uqsa_compiler.formats.infix import as_formula, as_setting
from uqsa_compiler.formats.losses import named, renamed
from uqsa_compiler.formats.names import refuse_formulas_beside_data, set_by_schedules
from uqsa_compiler.formats.tables.sheets import KEYWORDS, LONGEST_NAME, Row, Sheet, written
from uqsa_compiler.frontend.description import Description

NORMALISATIONS = {"max": "Max", "range": "Norm"}
ROLES = {
    *("experiment", "measurement", "simulation", "compound", "species", "parameter", "input"),
    *("constant", "expression", "reaction", "output", "observable", "transformation"),
    *("compartment", "default", "event", "rule"),
}


class ProtocolWriter:
    """The ids are those that the other tables give to names, outputs and transformations."""

    def __init__(
        self,
        model: Description,
        sbtab: bool,
        ids: Mapping[str, str],
        output_ids: Mapping[str, str],
        change_ids: Mapping[str, str],
    ) -> None:
        self.model, self.sbtab = model, sbtab
        self.ids, self.output_ids, self.change_ids = ids, output_ids, change_ids
        self.sheets: list[Sheet] = []
        self.losses: list[str] = []
        self._species = {species.name for species in model.species}
        self._titles = ROLES | {f"{role}s" for role in ROLES} | KEYWORDS
        self._experiments()

    def _title(self, wanted: str) -> str:
        """A name for a file or sheet that differs from the others in more than case."""
        title = stem = re.sub(r"[^\w.-]|^[.-]", "_", wanted)[:LONGEST_NAME]
        count = 1
        while keyword(title) in self._titles or not keyword(title):
            count += 1
            title = f"{stem[: LONGEST_NAME - len(str(count)) - 1]}_{count}"
        self._titles.add(keyword(title))
        return title

    def _setting(self, value: Setting) -> str | float:
        if not isinstance(value, str):
            return "" if math.isnan(value) else value
        text = as_setting(as_formula(value), self.ids)
        # Only a formula may name a compound, and a spreadsheet would run one that starts with -.
        is_bracketed = isinstance(text, str) and (value in self._species or text[0] == "-")
        return f"({text})" if is_bracketed else text

    def _settings(self, values: Mapping[str, Setting], prefix: str = ">") -> Row:
        return {prefix + self.ids[name]: self._setting(value) for name, value in values.items()}

    def _doses(self, m: Measurement) -> Row:
        """Under its bare name, a column would hold the measurements of an output of that name."""
        row: Row = {}
        for name, value in m.doses:
            is_output = self.ids[name] in self.output_ids.values()
            row |= self._settings({name: value}, ">initial " if is_output else ">")
        return row

    def _experiments(self) -> None:
        controls = {e.relative_to for e in self.model.experiments if e.measurements}
        experiments = [e for e in self.model.experiments if e.measurements or e.name in controls]
        empty = (
            e.name for e in self.model.experiments if not (e.measurements or e.name in controls)
        )
        titles = {e.name: self._title(e.name) for e in experiments}
        self.losses += [*named("experiments without rows not written", empty), *renamed(titles)]
        rows: list[Row] = []
        self.sheets += [Sheet("Experiments", "Experiments", rows)] if experiments else []
        reacting = {species.name for species in self.model.species if not species.boundary}
        increments = {output.name for output in self.model.outputs if output.increment}
        before: dict[tuple[tuple[str, Setting], ...], Row] = {}
        for experiment in experiments:
            refuse_formulas_beside_data(experiment, experiment.measurements, "tables")
            title, values = titles[experiment.name], experiment.values
            dosed = any(row.doses for row in experiment.measurements)
            row: Row = {"id": title, "type": "dose response" if dosed else "time series"}
            row["t0"] = experiment.t0
            if experiment.events:
                row["event"] = schedule = self._title(f"{title}_events")
                self.sheets.append(
                    Sheet(schedule, "schedule", [*map(self._event, experiment.events)])
                )
            if (first := experiment.preequilibration) is not None:
                if (key := tuple(first.items())) not in before:
                    before[key] = {"id": self._title(f"before_{title}"), **self._settings(first)}
                row["preequilibration"] = before[key]["id"]
                _refuse_events_on_changed_names(experiment, self.model)
                values = {**{k: v for k, v in first.items() if k not in reacting}, **values}
            row["normalize"] = " ".join(
                f"{NORMALISATIONS.get(rule, rule.replace('row:', 'Time_'))}_{self.output_ids[name]}"
                for name, rule in experiment.normalise.items()
            )
            row["relative to"] = (
                titles[str(experiment.relative_to)] if experiment.relative_to else ""
            )
            rows.append(row | self._settings(values))
            # An empty cell of a wide table would end a period, or call for a scale.
            is_long = any(m.groups or m.output in increments for m in experiment.measurements)
            if data := (self._long_data if is_long else self._data)(experiment):
                self.sheets.append(Sheet(title, "data", data))
        rows += before.values()

    def _event(self, event: Event) -> Row:
        return {
            "time": event.time,
            "transformation": self.change_ids.get(event.transformation or "", ""),
            "dose": self._setting(event.dose),
            **self._settings(event.set, ">SET:"),
            **self._settings(event.multiply, ">MUL:"),
            **self._settings(event.add, ">ADD:"),
        }

    def _data(self, experiment: Experiment) -> list[Row]:
        """Measurements share a row where they did before, or where they had a row each."""
        outputs = {output.name: output for output in self.model.outputs}
        labels: set[str] = set()
        apart = len({m.row for m in experiment.measurements}) == len(experiment.measurements)
        fillers: Row = {}
        rows: list[Row] = []
        alike: dict[object, list[Row]] = defaultdict(list)
        for m in experiment.measurements:
            measured = {} if m.output == EVERY_OUTPUT else self._measured(m)
            names = outputs[m.output].placeholders if measured else ()
            given = self._settings(dict(zip(names, m.placeholders, strict=False)))
            fillers |= given
            candidates = alike[m.time, m.doses, apart or m.row]
            for row in candidates:
                agrees = all(row.get(name, value) == value for name, value in given.items())
                if measured and agrees and not measured.keys() & row.keys():
                    break
            else:
                label = _label(m, len(rows) + 1, labels)
                rows.append(row := {"id": label, "time": m.time, **self._doses(m)})
                candidates.append(row)
            row.update(measured | given)
        missing = {
            f">{self.output_ids[m.output]}": "NA" for m in experiment.measurements if m.output
        }
        # A cell without data still needs its placeholders, to be simulated.
        return [
            row | {k: v for k, v in (missing | fillers).items() if k not in row} for row in rows
        ]

    def _long_data(self, experiment: Experiment) -> list[Row]:
        outputs = {output.name: output for output in self.model.outputs}
        taken = {name.casefold() for name in (*self.ids.values(), *self.output_ids.values())}
        what, value = (
            next(word for word in words if word not in taken or word == words[-1])
            for words in (("output", "observable", "readout"), ("value", "reading", "datum"))
        )
        rows: list[Row] = []
        labels: dict[str, set[str]] = defaultdict(set)
        for m in experiment.measurements:
            label = _label(m, len(rows) + 1, labels[m.output])
            for name in [m.output] if m.output else outputs:
                given = dict(zip(outputs[name].placeholders, m.placeholders, strict=False))
                row: Row = {"id": label, what: self.output_ids[name], "time": m.time}
                row |= self._doses(m) | self._settings(given)
                for per, group in (pair for pair in m.groups if pair[0] != "time"):
                    row[f">{grouping(per, self.ids)}"] = str(inert(group))
                row[value], row[f"~{value}"] = _value_cell(m), self._setting(m.error)
                rows.append(row)
        return rows

    def _measured(self, m: Measurement) -> Row:
        name, error = self.output_ids[m.output], self._setting(m.error)
        if m.censored or math.isnan(m.value) or self.sbtab or error == "":
            return {f">{name}": _value_cell(m), f"~{name}": error}
        deviation = error if isinstance(error, str) else written(error)
        return {f">{name}": f"{written(m.value)};{deviation}"}


def _refuse_events_on_changed_names(experiment: Experiment, model: Description) -> None:
    """The values of its pre-equilibration have been put into its events, and may bring such."""
    changed = set_by_schedules(replace(model, experiments=(experiment,), transformations=()))
    changed |= {species.name for species in model.species if not species.boundary}
    changed |= {name for row in experiment.measurements for name, _ in row.doses}
    for event in experiment.events:
        for value in (*event.set.values(), *event.multiply.values(), *event.add.values()):
            for name in sorted(changed.intersection(names_used(value))):
                raise UqsaError(
                    f"tables cannot hold the event at {event.time:g} of {experiment.name!r}: it "
                    f"uses a value that the pre-equilibration takes from {name!r}, which changes "
                    "afterwards; give that value as a number, or write PEtab",
                    event.where or experiment.where,
                )


def _value_cell(m: Measurement) -> str | float:
    if math.isnan(m.value):
        return m.censored or "NA"
    return m.censored + written(m.value) if m.censored else m.value


def _label(m: Measurement, number: int, taken: set[str]) -> str:
    """The reader takes a repeated label for a group, and # or % for a comment."""
    label = str(inert(m.row.lstrip("#% ") or str(number)))
    label = f"{label}_{number}" if label in taken else label
    taken.add(label)
    return label


def grouping(name: str, ids: Mapping[str, str]) -> str:
    """The heading of a column such as gel, which may be a name of the model too."""
    return str(inert(ids.get(name, name)))
