"""Plans what the stochastic kernel adds: the routines, cells and tables of network.h."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

from uqsa_compiler.analysis.system import System
from uqsa_compiler.codegen import printing
from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Operand, Routine
from uqsa_compiler.ir.graph import ZERO, Cell, Ref
from uqsa_compiler.kernels.plan import KernelPlan
from uqsa_compiler.kernels.stochastic.propensities import Jump, Process
from uqsa_compiler.kernels.stochastic.thinning import thinning_tasks
from uqsa_compiler.kernels.stochastic.tree import counts_in, is_count, plant_tree
from uqsa_compiler.kernels.tasks import Extension, Task, block

BURST = 16  # as in network.h
_MOST_IN_LANES = 160  # channels; all are computed at every firing, so beyond this the tree is used
_MANTISSA = 52
_TRIAL = 5  # the cost of a trial of thinning, in firings of the direct method


class Field(NamedTuple):
    """The bits of a word that hold a state's change, less the `lowest` that any channel makes."""

    word: int
    shift: int
    width: int
    lowest: int


class JumpPlan:
    def __init__(self, system: System, process: Process) -> None:
        self._system, self._process, self._graph = system, process, system.graph
        self._tree = plant_tree(self._graph, process.jumps)
        self._in_tree = not process.timed and len(process.jumps) > _MOST_IN_LANES
        self._coefficients = block(
            "COEFFICIENT", dict.fromkeys(j.coefficient for j in process.jumps)
        )
        self._terms = block("TERM", self._tree.terms)
        reads = [self._graph.cells([switch.margin]) for switch in system.switches]
        states = [{cell.place for cell in cells if cell.block == "X"} for cells in reads]
        self._watched = sorted(set().union(*states))
        self._restless = any(
            Cell("TIME") in cells and x for cells, x in zip(reads, states, strict=True)
        )
        members = [0] * len(self._tree.shared)
        for leaf in self._tree.leaves:
            members[leaf.group] += 1
        self._first_leaves = list(accumulate(members, initial=0))
        self._widths = [1 << (n - 1).bit_length() for n in (*members, len(members))]
        self._bases = list(
            accumulate((2 * n for n in self._widths), initial=len(self._tree.leaves))
        )

    @property
    def step_operations(self) -> int:
        """Roughly, for one round of the solver's loop."""
        if self._in_tree:
            return 500_000
        firing = 80 + 5 * len(self._process.jumps) + 4 * len(self._system.states)
        return 1000 + BURST * firing * (_TRIAL if self._process.timed else 1)

    def extension(self) -> Extension:
        graph, jumps, n = self._graph, self._process.jumps, len(self._system.states)
        tasks = {
            "sizes": Task("Molecules for each unit of a state", block("SIZE", self._process.sizes)),
            "coefficients": Task("The propensities' invariant parts", self._coefficients, hot=True),
        }
        for cell, ref in self._terms.items():
            tasks[f"term_{cell.place}"] = Task(
                "A factor of propensities", {cell: ref}, self._in_tree
            )
        if self._process.timed:
            in_order = (jumps[j] for leaf in self._tree.leaves for j in leaf.channels)
            tasks |= thinning_tasks(graph, [jump.propensity(graph) for jump in in_order])
        elif not self._in_tree:
            rates = [jump.propensity(graph) for jump in jumps]
            least = reduce(
                lambda a, b: graph.call("minimum", a, b), self._coefficients.values(), ZERO
            )
            tasks["propensities"] = Task("", block("RATE", [*rates, least]), hot=True)
        blocks = {"SLOT": self._process.scale.place + 1, "COUNT": n, "RANDOM": 4, "NEXT_FIRING": 1}
        blocks["GRID"] = 3
        blocks |= dict.fromkeys(("SIZE", "COEFFICIENT", "TERM", "RATE"), 0)
        blocks["HISTORY"] = 0 if self._in_tree else (BURST + 1) * (n + 1)
        blocks["SUMS"] = self._bases[-1]
        if self._process.timed:
            blocks |= {"WINDOW": 2, "BOUND": 2, "LENGTH": 1, "DEFICIT": 1, "IDLE": 1}
        sizes = {
            "N_CHANNELS": len(jumps),
            "N_LEAVES": len(self._tree.leaves),
            "N_GROUPS": len(self._tree.shared),
            "N_TERMS": len(self._terms),
            "N_SUMS": self._bases[-1],
            "N_WATCHED": len(self._watched),
            "RESTLESS": int(self._restless),
        }
        return Extension(
            tasks, blocks, sizes, lambda *_: {"watched": self._watched, "orders": self._orders()}
        )

    def complete(self, plan: KernelPlan) -> tuple[KernelPlan, dict[str, object]]:
        """The plan less the routine that works on registers, and the template's other inputs."""
        routines = {routine.name: routine for routine in plan.routines}
        in_registers = routines.pop("propensities", None)
        filling = self._tables(plan.layout)
        filling["timed"] = self._process.timed
        filling["lanes"] = in_registers and self._lane_tables(in_registers)
        return replace(plan, routines=list(routines.values())), filling

    def _orders(self) -> list[int]:
        """For each state, the highest order of a propensity that depends on it."""
        orders = [int(i in self._watched) for i in range(len(self._system.states))]
        for jump in self._process.jumps:
            order = sum(1 if is_count(self._graph, factor) else 2 for factor in jump.factors)
            for state in counts_in(self._graph, jump.factors):
                orders[state] = max(orders[state], order)
        return orders

    def _tables(self, layout: Layout) -> dict[str, object]:
        tree, jumps = self._tree, self._process.jumps
        coefficients = {ref: layout(cell) for cell, ref in self._coefficients.items()}
        terms = {ref: cell for cell, ref in self._terms.items()}

        def place(ref: Ref) -> int:
            (cell,) = [terms[ref]] if ref in terms else self._graph.cells([ref])
            return layout(cell)

        channels: list[list[int]] = []
        leaves: list[list[int]] = []
        program: list[int] = []
        for k, leaf in enumerate(tree.leaves):
            at = self._widths[leaf.group] + k - self._first_leaves[leaf.group]
            leaves.append(
                [
                    *map(place, leaf.factors),
                    self._bases[leaf.group],
                    at,
                    len(channels),
                    len(leaf.channels),
                ]
            )
            for j in leaf.channels:
                changes = jumps[j].changes
                channels.append(
                    [j, coefficients[jumps[j].coefficient], k, leaf.group, len(program)]
                )
                program += [len(changes), *(x for pair in changes.items() for x in pair)]
                for stale in tree.updates[j]:
                    program += [len(stale), *stale]
        shared = [*map(place, tree.shared), -1]
        groups = list(zip(shared, self._bases, self._widths, self._first_leaves, strict=False))
        return {
            "channels": channels,
            "leaves": leaves,
            "groups": groups,
            "program": program,
            "scale": layout(self._process.scale),
        }

    def _lane_tables(self, routine: Routine) -> dict[str, object]:
        jumps = self._process.jumps
        fields = _fields(jumps, len(self._system.states))
        words = [[0] * (fields[-1].word + 1) for _ in jumps]
        for packed, jump in zip(words, jumps, strict=True):
            for i, field in enumerate(fields):
                packed[field.word] |= (jump.changes.get(i, 0) - field.lowest) << field.shift
        return {
            "body": _statements(routine),
            "words": [[f"{word:#x}u" for word in packed] for packed in words],
            "fields": fields,
            "may_be_negative": [
                int(not all(is_count(self._graph, f) for f in jump.factors)) for jump in jumps
            ],
        }


def _fields(jumps: Sequence[Jump], n_states: int) -> list[Field]:
    fields, word, shift = [], 0, 0
    for state in range(n_states):
        changes = [0, *(jump.changes.get(state, 0) for jump in jumps)]
        width = (max(changes) - min(changes)).bit_length()
        if shift + width > _MANTISSA:
            word, shift = word + 1, 0
        fields.append(Field(word, shift, width, min(changes)))
        shift += width
    return fields


def _statements(routine: Routine) -> list[str]:
    def spell(operand: Operand) -> str:
        local = {"COUNT": "x", "RATE": "a"}
        if isinstance(operand, Cell) and operand.block in local:
            return f"{local[operand.block]}[{operand.place}]"
        return printing.workspace_operand(operand)

    return [
        ("const V " if step.target.block == "TEMP" else "")
        + f"{spell(step.target)} = {printing.expression(step, spell)};"
        for step in routine.instructions
    ]
