"""Plans the routines that `tangent_kernel.h` asks for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from uqsa_compiler.analysis.corners import at_start, corners_passed, tolerances
from uqsa_compiler.analysis.relevance import Gates
from uqsa_compiler.analysis.system import System
from uqsa_compiler.analysis.unreduced import unreduced
from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Routine
from uqsa_compiler.ir.differentiation import POWERS, tangents
from uqsa_compiler.ir.graph import ONE, ZERO, Cell, Graph, Ref
from uqsa_compiler.kernels.methods import RosenbrockMethod
from uqsa_compiler.kernels.ode.planning import observer_tasks
from uqsa_compiler.kernels.tasks import Extension, Task, block, probed

_MIRRORS = {"X": "DX", "Y": "DY", "SLOT": "DSLOT", "GIVEN": "DGIVEN", "TIME": "DTIME"}
_PER_STEP = ("SLOT", "MODE", "HOISTED", "LU", "Y")
_SIGNIFICANT = 1e4  # absolute tolerances: a smaller tangent of a state at zero may be noise


def mirrored(graph: Graph, roots: Sequence[Ref], moving: Iterable[str] = _MIRRORS) -> list[Ref]:
    """The tangents of `roots`, from those of the `moving` blocks."""
    cells = [cell for cell in graph.cells(roots) if cell.block in moving]
    seeds = {graph.cell(*cell): graph.cell(_MIRRORS[cell.block], cell.place) for cell in cells}
    return tangents(graph, roots, seeds)


def steep_powers(graph: Graph, roots: Sequence[Ref]) -> dict[Ref, tuple[Ref, Ref]]:
    """The powers that may be below 1: each one's base, and whether its slope is infinite."""
    powers, call = {}, graph.call
    for ref in graph.order(roots):
        op, args, _ = graph.nodes[ref]
        if op in POWERS and (graph.value(n := (*args, graph.constant(0.5))[1]) or 0) < 1:
            steep = call("less", ZERO, n), call("less", n, ONE), call("equal", args[0], ZERO)
            powers[ref] = args[0], graph.product(steep)
    return powers


def infinite_slopes(
    system: System, roots: Sequence[Ref], when: Ref, moving: Iterable[str] = _MIRRORS
) -> list[Ref]:
    """∞ for each root with a power below 1 whose base is 0 and moves with the parameter."""
    graph, call = system.graph, system.graph.call
    powers = steep_powers(graph, roots)
    if not powers:
        return [ZERO] * len(roots)
    bases = [base for base, _ in powers.values()]
    infinity, moved = graph.constant(math.inf), {}
    changes = zip(mirrored(graph, bases, moving), tolerances(system, bases), strict=True)
    for (ref, (_, steep)), (change, tolerance) in zip(powers.items(), changes, strict=True):
        noise = graph.multiply(graph.constant(_SIGNIFICANT), tolerance)
        least = graph.select(graph.multiply(steep, when), noise, infinity)
        moved[ref] = call("less", least, call("absolute", change)) if change else ZERO
    read = Gates(graph, lambda ref: not graph.varies[ref]).sources(roots, moved)
    counts = (graph.dot((moved[ref], gate) for ref, gate in own.items()) for own in read)
    return [graph.select(count, infinity, ZERO) for count in counts]


def stage_sides(system: System) -> list[Ref]:
    """The right side of a stage's equation for the tangents; see `tangent_step.h`."""
    graph, states = system.graph, range(len(system.states))
    stage = {graph.cell("Y", i): graph.cell("D", i) for i in states}
    stage[graph.cell("START")] = graph.cell("LEAD")
    linearised = tangents(graph, at_start(system, system.rates), stage)
    moved = mirrored(graph, [*system.rates, *linearised], ("X", "Y", "SLOT"))
    n = len(system.rates)
    # A base that only sets out from zero does no harm: the slope there has a finite integral.
    later = graph.call("less", graph.cell("START"), system.scope.time)
    steep = infinite_slopes(system, system.rates, later, ("X", "SLOT"))
    carried = [graph.cell("CARRY", i) for i in states[len(system.laws) :]]
    return [graph.sum([moved[i], moved[n + i], steep[i], carried[i]]) for i in range(n)]


def _split(graph: Graph, sides: Sequence[Ref]) -> tuple[list[Ref], list[Ref]]:
    """What `sides` use that no step changes, and that is the same for every parameter."""
    own = set()
    for ref in graph.order(sides):
        _, args, leaf = graph.nodes[ref]
        is_tangent = isinstance(leaf, Cell) and leaf.block in ("DX", "DY", "DSLOT", "CARRY")
        if is_tangent or any(abs(arg) in own for arg in args):
            own.add(ref)
    inner = [ref for ref in graph.order(sides) if ref in own and graph.varies[ref]]
    outer = [ref for ref in graph.uses(inner) if graph.value(ref) is None]
    leaves = {ref: graph.nodes[ref].leaf for ref in outer if graph.varies[ref] and ref not in own}
    shared = [r for r, leaf in leaves.items() if not (isinstance(leaf, Cell) and leaf.block == "Y")]
    return [ref for ref in outer if not graph.varies[ref]], shared


def _dual(graph: Graph, purpose: str, refs: Iterable[Ref]) -> Task:
    return Task(f"Tangents: {purpose}", block("DRESULT", mirrored(graph, list(refs))))


def instant_duals(system: System, surfaces: Sequence[Ref]) -> dict[str, Task]:
    """The routines of `tangent_events.h`.

    `surfaces` are the margins that go with the last states, which are those of sliding motion.
    """
    dual = partial(_dual, system.graph)
    constraints = (ZERO if d else f for f, d in zip(system.rates, system.differential, strict=True))
    others = [ZERO] * (len(system.rates) - len(surfaces))
    duals = {
        "d_constraints": dual("algebraic rules", [] if all(system.differential) else constraints),
        "d_surfaces": dual("sliding", [*others, *surfaces] if surfaces else []),
        "d_volumes": dual("compartments", system.volumes.values()),
        "d_margins": dual("switches", (switch.margin for switch in system.switches)),
    }
    for k, change in enumerate(system.changes):
        duals[f"d_change_{k}"] = dual(f"the values of {change.source.name}", change.values)
        duals[f"d_delay_{k}"] = dual(f"the delay of {change.source.name}", [change.delay or ZERO])
    return duals


def dual_reads(layout: Layout, routine: Routine) -> list[int]:
    """The cells whose values or tangents it reads."""
    originals = {mirror: name for name, mirror in _MIRRORS.items()}
    return probed(layout, (Cell(originals.get(b, b), place) for b, place in routine.reads))


def plan_tangents(
    system: System, method: RosenbrockMethod, surfaces: Sequence[Ref]
) -> tuple[Extension, dict[str, list[str]]]:
    """Also gives the names of the duals that the template lists."""
    graph, n, n_dependent = system.graph, len(system.states), len(system.laws)
    sides = stage_sides(unreduced(system))
    invariant, shared = _split(graph, sides)
    coefficients = block("COEFFICIENT", shared)
    known = {ref: cell for cell, ref in (block("DHOISTED", invariant) | coefficients).items()}

    duals = instant_duals(system, surfaces) | {
        "d_prepare": Task(
            "What no step changes of the tangents' rates", block("DRESULT", invariant)
        ),
        "d_initial": _dual(graph, "initial values", system.initial.values()),
    }
    observers = observer_tasks(system)
    for name, task in observers.items():
        values = list(task.results.values())
        slopes = zip(mirrored(graph, values), infinite_slopes(system, values, ONE), strict=True)
        duals[f"d_{name}"] = Task(
            f"Tangents: {task.purpose}", block("DRESULT", map(graph.sum, slopes))
        )

    def tables(layout: Layout, routines: Mapping[str, Routine]) -> dict[str, list[int]]:
        found = {"initial_targets": [layout(cell) for cell in system.initial]}
        found |= {f"{name}_reads": dual_reads(layout, routines[name]) for name in duals}
        stages = "solve", "conserve", "d_rates", "d_dependent_rates"
        reads = (cell for name in stages for cell in routines[name].reads)
        found["step_reads"] = probed(layout, (c for c in reads if c.block in _PER_STEP))
        return found

    blocks = {"DX": n, "DSLOT": len(system.scope.slots), "DHOISTED": len(invariant), "DY": n}
    blocks |= {"COEFFICIENT": len(shared), "KEPT": (method.stages + 1) * len(shared)}
    blocks |= {"DRESULT": n + 1}
    blocks |= {"LEAD": 1, "DTIME": 1, "DGIVEN": system.scope.n_given}
    blocks |= {"CORNER": 1, "CORNERED": 1}
    kept = coefficients | {Cell("CORNER"): corners_passed(system)}
    dependent, free = block("B", sides[:n_dependent]), block("B", sides[n_dependent:], n_dependent)
    step = {
        "keep": Task("What the tangents of a stage need of it", kept, hot=True),
        "d_rates": Task("The right side of a stage's tangents", free, True, known),
        "d_dependent_rates": Task("That of the dependent states", dependent, False, known),
    }
    names = {"observer_duals": [f"d_{name}" for name in observers]}
    return Extension(step | duals, blocks, {"N_COEFFICIENTS": len(shared)}, tables), names
