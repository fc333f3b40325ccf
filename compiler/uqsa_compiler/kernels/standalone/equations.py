"""A model's equations as model.h and model.c, from the graph that the lane kernel is made of."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from uqsa.core.errors import NotApplicableError
from uqsa.core.manifest import Manifest
from uqsa_compiler.analysis.pulses import pulse_bounds
from uqsa_compiler.analysis.system import (
    System,
    derive_system,
    is_linear,
    is_linear_in_time,
    with_extended_range,
)
from uqsa_compiler.codegen import printing
from uqsa_compiler.codegen.schedule import schedule
from uqsa_compiler.frontend.description import Description, TriggeredEvent
from uqsa_compiler.ir.differentiation import gradients, tangents
from uqsa_compiler.ir.graph import ONE, ZERO, Cell, Ref
from uqsa_compiler.kernels.manifest import Observed, computed_variables, describe_cells
from uqsa_compiler.kernels.rendering import environment
from uqsa_compiler.kernels.standalone.channels import lower_channels
from uqsa_compiler.kernels.standalone.names import NEGATED, SAME, Names, statements
from uqsa_compiler.kernels.tasks import block

_UNIT_SIGNS = str.maketrans({"µ": "u", "μ": "u", "/": " per ", "*": " ", "·": " "})  # for comments


class _Change(NamedTuple):
    """A row of `model_changes`."""

    targets: list[str]
    values: str
    delay: str | None
    flags: list[int]


class Equations:
    """With the default `values`, the files are complete: they hold what only other programs use."""

    def __init__(self, description: Description, values: Mapping[str, float] | None = None) -> None:
        self._values = values
        written = derive_system(description, reduce=False)
        _refuse_unsupported(written)
        self._pulses = pulse_bounds(written, may_idle=False)
        self.system = system = with_extended_range(written)
        scope, description = system.scope, system.scope.description
        self.states = system.states or ("unused",)  # GSL needs an equation
        self.variables = {ref: cell.place for ref, cell in computed_variables(system).items()}
        called = {ref: name for name, ref in reversed(system.variables.items())}
        self._labels = {-ref: NEGATED + called[ref] for ref in self.variables if ref != ZERO}
        self._labels |= {ref: SAME + called[ref] for ref in self.variables if ref != ZERO}
        placeholders = {name for output in description.outputs for name in output.placeholders}
        self.blocks: dict[str, Sequence[str]] = {
            "X": self.states,
            "SLOT": scope.slots,
            "GIVEN": ["error", *sorted(placeholders)],
            "VARIABLE": [called[ref] for ref in self.variables],
            "OUTPUT": [output.name for output in description.outputs],
            "CHANGE": [change.source.name for change in system.changes],
        }
        self._channels, self._no_channels = None, ""
        if values is not None:
            try:
                self._channels = lower_channels(scope)
                self.blocks["CHANNEL"] = self._channels.names
            except NotApplicableError as error:
                self._no_channels = error.message
        notes = {
            scope.cells[name]: item.unit.translate(_UNIT_SIGNS)
            for name, item in scope.stored.items()
        }
        notes |= dict.fromkeys(system.volumes, "kept as an amount")
        self.names = Names(self.blocks, notes)
        self._unheld = self._unless_held()

    def _unless_held(self) -> dict[Ref, Ref]:
        """Lets a switch that the caller does not hold follow its condition."""
        graph = self.system.graph
        replacements: dict[Ref, Ref] = {}
        for j, switch in enumerate(self.system.switches):  # each may use those before it
            held = graph.cell("MODE", j)
            (outcome,) = graph.substitute([switch.outcome], replacements)
            replacements[held] = graph.select(graph.call("equal", held, held), held, outcome)
        return replacements

    def _body(self, results: Mapping[Cell, Ref]) -> list[str]:
        graph = self.system.graph
        refs = graph.substitute(list(results.values()), self._unheld)
        results = dict(zip(results, refs, strict=True))
        return statements(self.names, schedule(graph, results, {}, self._labels))

    def _jacobian(self, target: str, by: str) -> dict[Cell, Ref]:
        graph, width = self.system.graph, len(self.blocks[by])
        rows = gradients(
            graph, self.system.rates, {graph.cell(by, j): {j: ONE} for j in range(width)}
        )
        return {
            Cell(target, i * width + j): row[j] for i, row in enumerate(rows) for j in sorted(row)
        }

    def _routines(self) -> dict[str, dict[Cell, Ref]]:
        system, graph = self.system, self.system.graph
        dfdt = block("DFDT", tangents(graph, system.rates, {system.scope.time: ONE}))
        outcomes, margins = ([switch[k] for switch in system.switches] for k in range(2))
        nan = graph.constant(math.nan)
        return {
            "initial": system.initial,
            "rhs": block("RATE", system.rates or [ZERO]),
            "jacobian": self._jacobian("DFDY", "X") | {c: ref for c, ref in dfdt.items() if ref},
            "outputs": block("OUTPUT", (value for value, _, _ in system.outputs)),
            "noise": block("OUTPUT", (nan if ref is None else ref for _, ref, _ in system.outputs)),
            "variables": block("VARIABLE", self.variables),
            "switches": block("RESULT", outcomes + margins),
            "pulses": block("RESULT", self._pulses),
            "triggers": block(
                "RESULT", (c.trigger for c in system.changes if c.trigger is not None)
            ),
            "volumes": {Cell("VOLUME", self._place(c)): ref for c, ref in system.volumes.items()},
        }

    def render(self, title: str) -> dict[str, str]:
        system, names, values = self.system, self.names, self._values
        routines, changes = self._routines(), []
        for k, change in enumerate(system.changes):
            stem, event = names.index("CHANGE", k), change.source
            routines[f"values_of_{stem}"] = block("RESULT", change.values)
            delay = None
            if change.delay is not None:
                routines[delay := f"delay_of_{stem}"] = block("RESULT", [change.delay])
            flags = [False] * 3
            if isinstance(event, TriggeredEvent):
                flags = [event.initially_true, event.persistent, event.values_from_trigger_time]
            targets = [names.cell(cell) for cell in change.targets]
            changes.append(_Change(targets, f"values_of_{stem}", delay, [*map(int, flags)]))
        defaults = []
        if values is not None:
            routines["parameter_jacobian"] = self._jacobian("DFDP", "SLOT")
            defaults = [
                f"{names.spell(cell)} = {printing.number(values[name])};"
                for name, cell in system.scope.cells.items()
            ]
        routines |= self._channels.routines if self._channels else {}
        inputs = {
            "title": title,
            "names": names,
            "sizes": self._sizes(),
            "bodies": {name: self._body(results) for name, results in routines.items()},
            "changes": changes,
            "defaults": defaults,
            "complete": values is not None,
            "channels": self._channels,
            "no_channels": " ".join(map(printing.comment, self._no_channels.split())),
        }
        return {
            name: environment().get_template(f"standalone/{name}.j2").render(inputs)
            for name in ("model.h", "model.c")
        }

    def _sizes(self) -> dict[str, int]:
        system, description = self.system, self.system.scope.description
        margins = [switch.margin for switch in system.switches]
        timed = [*system.rates, *([] if is_linear_in_time(system, margins) else margins)]
        may_pulse = Cell("TIME") in system.graph.cells(timed) or not is_linear(system, margins)
        counted = {"STATES": "X", "PARAMETERS": "SLOT", "OUTPUTS": "OUTPUT"}
        counted |= {"VARIABLES": "VARIABLE", "GIVEN": "GIVEN"}
        return {f"N_{size}": len(self.blocks[name]) for size, name in counted.items()} | {
            "N_SWITCHES": len(system.switches),
            "N_TRANSFORMATIONS": len(description.transformations),
            "N_EVENTS": len(description.events),
            "MOST_TARGETS": max((len(change.targets) for change in system.changes), default=0),
            "N_PULSES": len(self._pulses) // 2,
            "MAY_PULSE": int(may_pulse),
        }

    def _place(self, cell: Cell) -> int:
        """Where `record` in trajectory.h has a cell."""
        order = ["X", "SLOT", "GIVEN", "VARIABLE", "OUTPUT", "NOISE"]
        return sum(len(self.blocks[name]) for name in order[: order.index(cell.block)]) + cell.place

    def manifest(self) -> Manifest:
        """What a `Plan` needs, as the simulation kernel gives it, and what `Ode` needs."""
        system, scope, place = self.system, self.system.scope, self._place
        description = scope.description
        observed = [
            Observed(1, Cell("OUTPUT", k), Cell("NOISE", k)) for k in range(len(system.outputs))
        ]
        return replace(
            describe_cells(
                system,
                place,
                observed,
                computed_variables(system, "VARIABLE"),
                place(Cell("GIVEN")),
            ),
            states=list(self.states),
            reads=[[], []],
            amounts=list(scope.held_as_amount),
            events=[event.name for event in description.events],
            sizes=self._sizes(),
        )


def _refuse_unsupported(system: System) -> None:
    description, others = system.scope.description, 'GSL, ode() and the C export; solver="rodas5p"'
    for rule in description.algebraic_rules:
        raise NotApplicableError(
            f"the nonlinear or coupled algebraic rule for {rule.name!r} is beyond {others} "
            "solves it",
            rule.where,
        )
    for event in description.events:
        if event.priority is not None:
            raise NotApplicableError(
                f"the priority of the event {event.name!r} is beyond {others} honours it",
                event.where,
            )
