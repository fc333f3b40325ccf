"""Plans the tangents that the adjoint kernel takes on its way out: of instants, and the scout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from uqsa_compiler.analysis.corners import at_start
from uqsa_compiler.analysis.system import System
from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Routine
from uqsa_compiler.ir.graph import ONE, Cell, Ref
from uqsa_compiler.kernels.sensitivities.tangents import (
    dual_reads,
    infinite_slopes,
    instant_duals,
    mirrored,
    stage_sides,
)
from uqsa_compiler.kernels.tasks import Extension, Task, block, probed

MOVING = ("X", "SLOT")
_VANISHING = 1e3  # times as large as a factor is the scout's change of it


def _vanishing_factors(system: System) -> Ref:
    """How many terms of the rates the states all but lack, though the scout has them."""
    graph = system.graph
    nodes = (graph.nodes[ref] for ref in graph.order(system.rates) if graph.varies[ref])
    firsts = dict.fromkeys(args[0] for op, args, _ in nodes if op in ("product", "divide"))
    factors = [ref for ref in firsts if not graph.varies[ref]]
    sizes = [graph.multiply(graph.constant(_VANISHING), graph.call("absolute", x)) for x in factors]
    changes = zip(sizes, mirrored(graph, factors, MOVING), strict=True)
    return graph.sum(graph.call("less", x, graph.call("absolute", dx)) for x, dx in changes if dx)


def plan_forwards(system: System, surfaces: Sequence[Ref]) -> Extension:
    graph, n, n_dependent = system.graph, len(system.states), len(system.laws)
    duals = instant_duals(system, surfaces)
    slopes = (
        mirrored(graph, system.rates, MOVING),
        infinite_slopes(system, system.rates, ONE, MOVING),
    )
    scout = at_start(system, [graph.sum(parts) for parts in zip(*slopes, strict=True)])
    crude = block("B", scout, n_dependent) | {Cell("VANISHING"): _vanishing_factors(system)}
    weights = mirrored(graph, [weight for law in system.laws for weight in law.values()], MOVING)
    crude[Cell("LAWS_MOVE")] = graph.sum(graph.call("absolute", change) for change in weights)
    tasks = duals | {
        "scout_rates": Task("The scout's rates at the step's start", crude, hot=True),
        "scout_stage": Task("The scout's right side", block("B", stage_sides(system), n_dependent)),
    }

    def with_scout(base: Mapping[str, Task]) -> dict[str, Task]:
        initial = base["initial"].results
        mirrors = (Cell("D" + cell.block, cell.place) for cell in initial)
        scouted = dict(zip(mirrors, mirrored(graph, list(initial.values()), MOVING), strict=True))
        return {"initial": replace(base["initial"], results=initial | scouted)}

    def tables(layout: Layout, routines: Mapping[str, Routine]) -> dict[str, list[int]]:
        read = (cell for name in duals for cell in routines[name].reads)
        involved = [Cell(b.removeprefix("D"), k) for b, k in read if b in ("DX", "DSLOT")]
        involved += [cell for change in system.changes for cell in change.targets]
        involved += [Cell("X", i) for i, d in enumerate(system.differential, n_dependent) if not d]
        solving = (cell for name in ("solve", "conserve") for cell in routines[name].reads)
        return {f"{name}_reads": dual_reads(layout, routines[name]) for name in duals} | {
            "involved": probed(layout, involved),
            "step_reads": probed(
                layout, (cell for cell in solving if cell.block not in ("B", "D"))
            ),
        }

    blocks = {"DX": n, "DSLOT": len(system.scope.slots), "DRESULT": n + 1, "DTIME": 1, "DGIVEN": 0}
    blocks |= dict.fromkeys(
        ("DY", "TRAVEL", "SCOUT_TRAVEL", "SCOUT_END", "SCOUT_SAVED", "SCOUT_WORST"), n
    )
    blocks |= dict.fromkeys(("VANISHING", "LAWS_MOVE", "CAREFUL", "BUSY"), 1)
    return Extension(tasks, blocks, {}, tables, with_scout)
