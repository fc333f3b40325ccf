"""The Experiments table: a row for each protocol, which names its data and its schedule."""

import math
import re
from collections.abc import Iterable

from uqsa.core.data.experiment import (
    Event,
    Experiment,
    Measurement,
    Setting,
    is_measured,
    lacks_error,
)
from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.grids.cells import SheetCell, keyword
from uqsa_compiler.formats.tables.layout.document import Document
from uqsa_compiler.formats.tables.layout.outline import Row
from uqsa_compiler.formats.tables.layout.table import Table
from uqsa_compiler.formats.tables.protocols.columns import (
    DataColumns,
    grouping_columns,
    placeholder_columns,
)
from uqsa_compiler.formats.tables.protocols.controls import check_controls
from uqsa_compiler.formats.tables.protocols.data import VARIED, Protocol, read_data
from uqsa_compiler.formats.tables.protocols.schedules import read_schedule
from uqsa_compiler.formats.tables.protocols.sources import Source, find_sources
from uqsa_compiler.formats.tables.protocols.stimuli import Stimulus, read_stimuli
from uqsa_compiler.formats.tables.protocols.vocabulary import Vocabulary
from uqsa_compiler.formats.units import seconds_in

_KEYWORDS = {
    "type": ("type",),
    "t0": ("t0", "initialtime", "starttime"),
    "tf": ("tf",),
    "time": ("time",),
    "event": ("event", "events", "schedule"),
    "before": ("preequilibration", "equilibration", "preequilibrate"),
    "scored": ("likelihood",),
    "normalise": ("normalize", "normalise"),
    "control": ("relativeto",),
    "title": ("name",),
}
_TIMES = ("t0", "tf", "time")
_SERIES = re.compile(r"|.*time(series|course).*|kinetics?|dynamics?")


def read_experiments(
    document: Document, table: Table, vocabulary: Vocabulary
) -> tuple[tuple[Experiment, ...], list[Stimulus]]:
    reader = _Reader(document, table, vocabulary)
    return reader.experiments(), reader.stimuli


class _Reader:
    def __init__(self, document: Document, table: Table, vocabulary: Vocabulary) -> None:
        self.document, self.table, self.vocabulary = document, table, vocabulary
        self.findings = document.findings
        self.schedules: dict[Table, list[Event]] = {}
        self.stimuli: list[Stimulus] = []
        self.protocols: dict[str, Protocol] = {}
        self.sources: dict[str, list[Source]] = {}
        self.shared: dict[Table, DataColumns] = {}
        wanted = vocabulary.placeholders
        declared = (vocabulary.headings - vocabulary.free) | wanted
        self.columns = {
            meaning: table.column(
                *keys, declared=declared, units=seconds_in if meaning in _TIMES else None
            )
            for meaning, keys in _KEYWORDS.items()
        }
        if document.workflow:
            self.columns["outputs"] = table.column(">output")
            table.column("simtime")
        table.refuse_unsupported("unit", "timeunit", "weight", declared=declared)
        self.fillers = placeholder_columns(table, wanted)
        self.groups = grouping_columns(table, vocabulary)
        ids = table.column("id", "experiment", declared=declared)
        table.absent.difference_update(["id", "experiment"])
        self.targets = vocabulary.targets(table)
        ids = ids or table.id_column(declared=declared) or self.columns["title"]
        self.columns["id"] = ids or table.require("id")
        vocabulary.refuse_strays(table)
        table.finish(vocabulary.headings | wanted)
        self.rows: dict[str, Row] = {}
        for row in table.rows:
            with self.findings.attempt():
                label = self._cell(row, "id")
                if not label.text or self.rows.setdefault(label.text, row) is not row:
                    label.fail("each experiment needs an id of its own")

    def _cell(self, row: Row, meaning: str) -> SheetCell:
        return self.table.cell(row, self.columns.get(meaning))

    def _time(self, row: Row, meaning: str) -> float | None:
        cell, column = self._cell(row, meaning), self.columns[meaning]
        if column is None or cell.missing:
            return None
        return self.vocabulary.clock.time(cell, column, steady=meaning != "t0")

    def experiments(self) -> tuple[Experiment, ...]:
        rows, experiments = self.rows, {}
        conditions = {self._cell(row, "before").raw for row in rows.values()}
        controls = {}
        for name, row in rows.items():
            with self.findings.attempt():
                controls[name] = self._control(row)
                self.protocols[name] = self._protocol(name, row, self._values(row))
        titles = {name: self._cell(row, "title").label for name, row in rows.items()}
        spare = conditions | {*filter(None, controls.values())}
        sources = self.sources = find_sources(self.document, titles, spare, self.vocabulary)
        pooled = any(source.column for found in sources.values() for source in found)
        for name in self.protocols:
            row, needed = rows[name], name in controls.values()
            place = self._cell(row, "id").place
            with self.findings.attempt():
                if not (sources[name] or name in spare):
                    if not pooled:
                        self._events(row)
                        raise self.document.missing("data", name, place)
                    self.findings.remark(f"{name!r} has no data, so it is only simulated", place)
                if sources[name] or needed or name not in conditions:
                    found = self._experiment(name, row, sources[name])
                    experiments[name] = found.changed(relative_to=controls[name])
        unstated = {name for name, protocol in self.protocols.items() if protocol.t0 is None}
        self._remark_on_bare_bounds(experiments.values())
        check_controls(experiments, unstated, self.findings)
        return tuple(experiments.values())

    def _remark_on_bare_bounds(self, experiments: Iterable[Experiment]) -> None:
        rows = [m for e in experiments for m in e.measurements if m.censored or is_measured(m)]
        weighted = {m.output for m in rows if not lacks_error(m)}
        bare = [m for m in rows if lacks_error(m) and m.output in weighted]
        alone = {m.output for m in bare} - {m.output for m in bare if not m.censored}
        for output in self.vocabulary.model.outputs:
            if output.name in alone and output.noise is None:
                self.findings.remark(
                    f"only censored values of {output.name!r} lack a deviation, so it is "
                    "estimated from them alone; give them one like that of the others"
                )

    def _control(self, row: Row) -> str | None:
        cell = self._cell(row, "control")
        for meaning in ("id", "title") if cell.raw else ():
            for name, other in self.rows.items():
                if self._cell(other, meaning).raw == cell.raw:
                    return name
        if not (cell.missing or cell.raw.casefold() == "false"):
            hint = suggestion(cell.text, self.rows) or "; name a row of this table"
            cell.fail(f"unknown control {cell.text!r}{hint}")
        return None

    def _data(self, source: Source, protocol: Protocol) -> list[Measurement]:
        table, vocabulary = source.table, self.vocabulary
        if source.rows is None:
            varied = protocol.varied if protocol.dosed else None
            columns = DataColumns(table, vocabulary, None, protocol.time is None, varied)
            return read_data(table, columns, protocol, vocabulary)
        if table not in self.shared:
            users = [x for x in self.protocols if any(s.table is table for s in self.sources[x])]
            every = [self.protocols[name] for name in users]
            dosed = [protocol.varied for protocol in every if protocol.dosed]
            timed = any(protocol.time is None for protocol in every)
            varied = set().union(*dosed) if dosed else None
            self.shared[table] = DataColumns(table, vocabulary, source.column, timed, varied)
        return read_data(table.part(source.rows), self.shared[table], protocol, vocabulary)

    def _values(self, row: Row) -> dict[str, Setting]:
        values = {}
        for name, column in self.targets.items():
            cell = self.table.cell(row, column)
            with self.findings.attempt():
                if not self.vocabulary.is_blank(cell):
                    values[name] = self.vocabulary.value_for(name, cell, column.note)
        return values

    def _experiment(self, name: str, row: Row, sources: list[Source]) -> Experiment:
        protocol, events = self.protocols[name], self._events(row)
        values = dict(protocol.values)
        measurements = [found for source in sources for found in self._data(source, protocol)]
        where = self._cell(row, "id").place
        self._check_doses(row, values, measurements, protocol)
        inputs = self.document.find(f"{name}I") if self.document.workflow else None
        stimuli = read_stimuli(inputs, name, self.vocabulary) if inputs else []
        self.stimuli += stimuli
        driven = {stimulus.name for stimulus in stimuli}
        for target in sorted(values.keys() & self.vocabulary.computed - driven):
            report = self.findings.remark if self.document.workflow else self.findings.mistake
            place = self.table.cell(row, self.targets[target]).place
            report(f"{target!r} follows its formula, not this cell; leave it empty", place)
            del values[target]
        if self.document.workflow:
            # The run starts at 0 from the steady state that the listed values lead to.
            t0: float | None = 0.0
            before: dict[str, Setting] | None = values
            values = {k: v for k, v in values.items() if k not in self.vocabulary.reacting}
        else:
            t0, before = protocol.t0, self._preequilibration(row, values)
        if t0 is None and before is not None:
            t0 = min([0.0, *(m.time for m in measurements), *(event.time for event in events)])
        experiment = Experiment(
            name,
            values=values,
            t0=t0,
            events=events,
            preequilibration=before,
            measurements=measurements,
            normalise=self._normalisations(row, measurements),
            where=where,
        )
        self._check_start(experiment, self._cell(row, "t0").place, t0 is not None)
        self._check_end(row, protocol, measurements)
        self.vocabulary.check_formulas(experiment)
        return experiment

    def _protocol(self, experiment: str, row: Row, values: dict[str, Setting]) -> Protocol:
        kind = keyword(self._cell(row, "type").text)
        dosed, steady = "doseresponse" in kind, "steadystate" in kind
        if not (
            dosed
            or steady
            or self.document.workflow
            or _SERIES.fullmatch(kind)
            or self._cell(row, "type").missing
        ):
            self._cell(row, "type").fail(
                "the type must be time series, dose response or steady state"
            )
        times = [self._time(row, meaning) for meaning in ("tf", "time")] if dosed else []
        time = math.inf if steady else next((time for time in times if time is not None), None)
        cells = {name: self.table.cell(row, column) for name, column in self.fillers.items()}
        fillers = {
            name: self.vocabulary.setting(cell)
            for name, cell in cells.items()
            if not self.vocabulary.is_blank(cell)
        }
        scored = self._cell(row, "scored").flag(True)
        t0 = None if self.document.workflow else self._time(row, "t0")
        labels = {key: self.table.cell(row, column) for key, column in self.groups.items()}
        groups = {key: cell.text for key, cell in labels.items() if not cell.missing}
        groups, outputs = {"experiment": experiment, **groups}, self._outputs(row)
        return Protocol(dosed or steady, t0, time, values, fillers, groups, outputs, scored)

    def _outputs(self, row: Row) -> set[str] | None:
        cell, known = self._cell(row, "outputs"), self.vocabulary.outputs
        if cell.missing:
            return None
        listed = re.findall(r"[^\s,;]+", cell.text)
        for name in listed:
            if name not in known:
                cell.fail(f"unknown output {name!r}{suggestion(name, known)}")
        return {known[name].name for name in listed}

    def _normalisations(self, row: Row, measurements: list[Measurement]) -> dict[str, str]:
        cell, rules = self._cell(row, "normalise"), {}
        if cell.missing:
            return {}
        labels: dict[str, set[str]] = {}
        for measurement in measurements:
            labels.setdefault(measurement.output, set()).add(measurement.row)
        known = {}
        for heading, output in self.vocabulary.outputs.items():
            if rows := labels.get(output.name):
                known[f"max_{heading}"] = output.name, "max"
                known[f"norm_{heading}"] = output.name, "range"
                known |= {f"time_{at}_{heading}": (output.name, f"row:{at}") for at in rows}
        for text in re.findall(r"[^\s,;]+", cell.text):
            word, _, rest = text.partition("_")
            if f"{word.lower()}_{rest}" not in known:
                forms = "Max_<output>, Norm_<output> or Time_<row>_<output>"
                cell.fail(f"cannot normalise by {text!r}; write {forms} for an output with data")
            name, rule = known[f"{word.lower()}_{rest}"]
            rules[name] = rule
        return rules

    def _check_doses(
        self, row: Row, values: dict[str, Setting], rows: list[Measurement], protocol: Protocol
    ) -> None:
        varied = {name for measurement in rows for name, _ in measurement.doses}
        if rows and not varied and protocol.dosed and protocol.time != math.inf:
            self._cell(row, "type").fail(
                "no column of this dose response's data sets an input or compound; "
                "if one is also an output, write -1 for it here"
            )
        for name in sorted(varied & values.keys()) if not protocol.dosed else ():
            doses = {dict(measurement.doses).get(name, values[name]) for measurement in rows}
            if values[name] == VARIED:
                del values[name]
            elif values[name] not in doses:
                problem = f"the data give {name!r} another value in every row; leave this empty"
                self.table.cell(row, self.targets[name]).fail(problem)
        for name in [name for name, value in values.items() if value == VARIED and protocol.dosed]:
            if name in varied or not rows:
                del values[name]
            else:
                place = self.table.cell(row, self.targets[name]).place
                self.findings.remark(f"no data column varies {name!r}, so it is -1", place)

    def _events(self, row: Row) -> list[Event]:
        cell = self._cell(row, "event")
        with self.findings.attempt():
            table = self.document.find(cell.text)
            if table:
                if table not in self.schedules:
                    self.schedules[table] = read_schedule(table, self.vocabulary)
                return self.schedules[table]
            if not cell.missing and self.document.workflow:
                self.findings.remark(f"the event {cell.text!r} names no table and is passed over")
            elif not cell.missing:
                raise self.document.missing("schedule", cell.text, cell.place)
        return []

    def _preequilibration(self, row: Row, values: dict[str, Setting]) -> dict[str, Setting] | None:
        cell = self._cell(row, "before")
        if cell.text not in self.rows:
            if not (cell.missing or cell.boolean):
                hint = suggestion(cell.text, self.rows) or "; name a row of this table, or TRUE"
                cell.fail(f"unknown pre-equilibration {cell.text!r}{hint}")
            return {} if cell.flag() else None
        before = self._values(self.rows[cell.text])
        # Only what reactions change carries over; all else returns to its default.
        defaults = self.vocabulary.model.values
        for name in sorted(before.keys() - values.keys() - self.vocabulary.reacting):
            if name in self.vocabulary.free or not isinstance(defaults[name], int | float):
                fix = ", or multiply it by an input and set that" * (name in self.vocabulary.free)
                cell.fail(f"give {name!r} a value in this row too{fix}")
            values[name] = defaults[name]
        return before

    def _check_start(self, experiment: Experiment, place: Place, stated: bool) -> None:
        name, t0 = experiment.name, experiment.t0
        times = [row.time for row in experiment.measurements] + [e.time for e in experiment.events]
        first = min(times, default=t0)
        if first < t0:
            problem = f"{name!r} starts at {t0:g}, after its measurement or event at {first:g}"
            raise UqsaError(f"{problem}; lower t0", place)
        if t0 > 0 and not stated:
            raise UqsaError(
                f"{name!r} has no t0, and its first time is {t0:g}; under a heading t0, write 0 "
                f"to start at 0, or {t0:g} to start there",
                place,
            )

    def _check_end(self, row: Row, protocol: Protocol, rows: list[Measurement]) -> None:
        """A time that is not when the data are read can only be the end of the run."""
        last = max((measurement.time for measurement in rows), default=-math.inf)
        for meaning in () if self.document.workflow else ("tf", "time"):
            time = self._time(row, meaning)
            if time is not None and (time < last or protocol.time not in (None, time)):
                problem = (
                    f"the data are read up to the time {last:g}, so this one would not be used"
                )
                self._cell(row, meaning).fail(f"{problem}; leave it empty")
