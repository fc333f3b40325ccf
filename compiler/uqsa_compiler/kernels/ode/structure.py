"""Makes a system fit for the stepper, and plans what `structure.h` tells the solver about it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from uqsa_compiler.analysis.corners import corners_passed
from uqsa_compiler.analysis.orders import with_linear_drains
from uqsa_compiler.analysis.pulses import pulse_bounds
from uqsa_compiler.analysis.relevance import links, with_idle_switches
from uqsa_compiler.analysis.sliding import with_sliding
from uqsa_compiler.analysis.system import System, denominators, with_extended_range
from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Routine
from uqsa_compiler.ir.graph import ONE, Cell, Ref
from uqsa_compiler.kernels.manifest import computed_variables
from uqsa_compiler.kernels.ode.planning import observer_tasks
from uqsa_compiler.kernels.tasks import Extension, Task, block, probed


class Prepared(NamedTuple):
    """`surfaces` are the margins of the thresholds on which the motion is sliding, or 0."""

    system: System
    extension: Extension
    surfaces: list[Ref]


def prepare(written: System) -> Prepared:
    graph = written.graph
    pulses, singular = pulse_bounds(written, may_idle=True), _vanishing_denominators(written)
    system, zones = with_linear_drains(written)
    system, surfaces = with_sliding(system)
    system = with_extended_range(system)
    variables = {cell: ref for ref, cell in computed_variables(system, "VARIABLE").items()}
    found = links(system, variables)
    gates = {gate: k for k, gate in enumerate(dict.fromkeys([ONE, *(x.gate for x in found)]))}
    observers = [task.results.values() for task in observer_tasks(system).values()]
    observed = [ref for results in observers for ref in results]
    corners = corners_passed(system)
    tasks = {
        "count_corners": Task(
            "The corners that a step has passed", block("CORNERS", [corners]), hot=True
        ),
        "bound_pulses": Task("Bounds on the functions of time", block("RESULT", pulses), hot=True),
        "gates": Task("Which links are not cut by a zero", block("RESULT", gates)),
        "near_zero": Task(
            "The denominators that are all but zero, and the zones of fractional orders",
            block("RESULT", [singular, *zones.values()]),
        ),
    }
    n, n_transformations = len(system.states), len(system.scope.description.transformations)

    def tables(layout: Layout, routines: Mapping[str, Routine]) -> dict[str, list[int]]:
        changes = layout(Cell("MODE", len(system.switches)))
        starts = layout.starts | {"CHANGE": changes, "VARIABLE": changes + n_transformations}
        return {
            "links": [
                entry
                for *ends, gate in found
                for entry in (*(starts[name] + place for name, place in ends), gates[gate])
            ],
            "zoned": list(zones),
            "result_starts": list(accumulate(map(len, observers), initial=0)),
            "linear": _linear_in_states(system, observed),
            "logarithmic": _logarithmic(system, observed),
            "pulse_reads": probed(layout, routines["bound_pulses"].reads),
            "gate_reads": probed(layout, routines["gates"].reads),
        }

    blocks = {"IDLE": len(system.switches), "FROM": 1, "TO": 1, "SEEKING": 1, "SAVED": 2 * n}
    blocks |= {"ZONE": len(zones), "START": 1, "CORNERS": 1}
    sizes = {
        "N_NAMED": len(system.scope.states),
        "HAS_RULES": int(not all(written.differential)),
        "N_SURFACES": len(surfaces),
        "N_PULSES": len(pulses) // 2,
        "N_GATES": len(gates),
        "N_VARIABLES": len(variables),
        "HAS_CORNERS": int(bool(corners)),
        "DIVIDES": int(bool(singular)),
        "OBSERVES_TIME": int(Cell("TIME") in graph.cells(observed)),
    }
    return Prepared(with_idle_switches(system), Extension(tasks, blocks, sizes, tables), surfaces)


def _linear_in_states(system: System, refs: Sequence[Ref]) -> list[int]:
    """Whether each value is a sum of states, with weights that no state changes."""
    graph = system.graph
    degrees: dict[Ref, int] = {}  # above 1 for all that is not linear
    for ref in graph.order(refs):
        op, args, leaf = graph.nodes[ref]
        parts = [degrees.get(abs(arg), 0) for arg in args]
        if not args:
            degrees[ref] = isinstance(leaf, Cell) and leaf.block == "X"
        elif op == "sum":
            degrees[ref] = max(parts)
        elif op == "product" or (op == "divide" and not parts[1]):
            degrees[ref] = min(sum(parts), 2)
        else:
            degrees[ref] = 2 * any(parts)
    return [int(degrees.get(abs(ref), 0) <= 1) for ref in refs]


def _logarithmic(system: System, refs: Sequence[Ref]) -> list[int]:
    """Whether each value is a sum with a multiple of a logarithm that varies."""
    graph = system.graph
    found: set[Ref] = set()
    for ref in graph.order(refs):
        op, args, _ = graph.nodes[ref]
        moving = [abs(arg) for arg in args if graph.varies[abs(arg)]]
        passes_on = op == "sum" or (op == "product" and len(moving) == 1)
        if (op == "logarithm" and moving) or (passes_on and found.intersection(moving)):
            found.add(ref)
    return [int(abs(ref) in found) for ref in refs]


def _vanishing_denominators(system: System) -> Ref:
    """How many denominators change by more than their own size if the states change by D."""
    graph = system.graph
    below = list(dict.fromkeys(denominators(graph, system.rates)))
    states = [graph.cell("X", i) for i in range(len(system.states))]
    moved = {x: graph.sum([x, graph.cell("D", i)]) for i, x in enumerate(states)}
    return graph.sum(
        graph.call("less", *(graph.call("absolute", x) for x in (now, graph.sum([then, -now]))))
        for now, then in zip(below, graph.substitute(below, moved), strict=True)
        if then != now
    )
