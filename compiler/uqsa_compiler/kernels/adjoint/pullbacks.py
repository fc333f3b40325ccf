"""Plans the routines in reverse mode that `adjoint_kernel.h` and `adjoint_step.h` ask for."""

import math
from collections.abc import Iterable, Mapping, Sequence

from uqsa.core.abi import constants
from uqsa_compiler.analysis.lu import step_matrix
from uqsa_compiler.analysis.system import System
from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Routine, invariant_operands
from uqsa_compiler.ir.differentiation import tangents
from uqsa_compiler.ir.graph import ONE, ZERO, Cell, Graph, Ref
from uqsa_compiler.ir.reverse import adjoints
from uqsa_compiler.kernels.methods import RosenbrockMethod
from uqsa_compiler.kernels.ode.planning import observer_tasks
from uqsa_compiler.kernels.sensitivities.tangents import steep_powers
from uqsa_compiler.kernels.tasks import Extension, Task, block, probed

Seeds = Sequence[tuple[Ref, Ref]]

_CONTEXT = ("ATOL", "ZONE")


class _Sources:
    """What has an adjoint: the states and slots, and what no step changes of the slots' formulas.

    Those gather their adjoints over many steps, and pass them on to the slots once.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.hoisted: dict[Ref, Cell] = {}

    def of(self, seeds: Seeds, hoist: bool = True) -> dict[Ref, Cell]:
        """The nodes at which the way back from these roots ends, with their adjoints' cells."""
        graph, roots = self._graph, [root for root, _ in seeds]
        stops = set(invariant_operands(graph, roots) if hoist else ())
        found = {}
        for ref in graph.order(roots, stops):
            leaf = graph.nodes[ref].leaf
            if ref in stops and any(cell.block == "SLOT" for cell in graph.cells([ref])):
                found[ref] = self.hoisted.setdefault(ref, Cell("AHOISTED", len(self.hoisted)))
            elif isinstance(leaf, Cell) and leaf.block in ("X", "SLOT", "GIVEN"):
                found[ref] = leaf if leaf.block == "GIVEN" else Cell("A" + leaf.block, leaf.place)
        return found


def _pulled(
    graph: Graph,
    seeds: Seeds,
    sources: Mapping[Ref, Cell],
    kept: Iterable[Ref] = (),
    idle: Iterable[Ref] = (),
) -> dict[Cell, Ref]:
    """The adjoints of the `sources`. Those of the `kept` ones are added to what they have."""
    earlier = [(ref, graph.cell(*sources[ref])) for ref in kept]
    found = adjoints(graph, [*seeds, *earlier], list(sources), idle)
    return dict(zip(sources.values(), found, strict=True))


def _changed(graph: Graph, results: Mapping[Cell, Ref]) -> dict[Cell, Ref]:
    return {cell: ref for cell, ref in results.items() if ref != graph.cell(*cell)}


def _matrix_seeds(system: System, method: RosenbrockMethod) -> Seeds:
    """The adjoints of the step's matrix, -Σ u k', and of the rates' derivatives in time.

    Only the free states' parts of each u and k are stored. The others follow from the matrix.
    """
    graph, n, n_dependent = system.graph, len(system.states), len(system.laws)
    matrix, stages = step_matrix(system), range(method.first_correction)
    others = [*range(n_dependent), *range(n, len(matrix))]
    k = [[graph.cell("K", s * n + i) for s in stages] for i in range(len(matrix))]
    u = [[graph.cell("AU", s * n + i) if i < n else 0 for s in stages] for i in range(len(matrix))]
    for i in others:
        row = [(j, entry) for j, entry in matrix[i].items() if j != i]
        k[i] = [-graph.dot((entry, k[j][s]) for j, entry in row) for s in stages]
    for j in reversed(others):
        column = [(i, row[j]) for i, row in enumerate(matrix) if j in row and i != j]
        u[j] = [graph.dot([(ONE, u[j][s]), *((-x, u[i][s]) for i, x in column)]) for s in stages]
    seeds = [
        (entry, -graph.dot(zip(u[i], k[j], strict=True)))
        for i, row in enumerate(matrix)
        for j, entry in row.items()
        if graph.value(entry) is None
    ]
    weights = [graph.constant(weight) for weight in method.dfdt_weights[: len(stages)]]
    for i, slope in enumerate(tangents(graph, system.rates, {system.scope.time: ONE}), n_dependent):
        if slope:
            lead = graph.dot(zip(weights, u[i], strict=True))
            seeds.append((slope, graph.multiply(graph.cell("LEAD"), lead)))
    return seeds


def _unconserved(system: System, name: str) -> list[Ref]:
    """The adjoints in a block as the free states have them, which move the dependent ones."""
    graph, n_dependent = system.graph, len(system.laws)
    parts = {j: [graph.cell(name, j)] for j in range(n_dependent, len(system.states))}
    for i, law in enumerate(system.laws):
        for j, weight in law.items():
            parts[j].append(graph.multiply(weight, graph.cell(name, i)))
    return [graph.sum(own) for own in parts.values()]


def _step_tasks(system: System, method: RosenbrockMethod, sources: _Sources) -> dict[str, Task]:
    graph, n, n_dependent = system.graph, len(system.states), len(system.laws)
    seeds: Seeds = [(rate, graph.cell("D", i)) for i, rate in enumerate(system.rates, n_dependent)]
    own = sources.of(seeds)
    found = _pulled(graph, seeds, own, (ref for ref, cell in own.items() if cell.block != "AX"))
    rates = block("B", [found.pop(Cell("AX", i), 0) for i in range(n)]) | _changed(graph, found)
    own = sources.of(seeds := _matrix_seeds(system, method))
    matrix = _changed(graph, _pulled(graph, seeds, own, own))
    free = block("D", _unconserved(system, "AX"), n_dependent)
    carried = block("D", _unconserved(system, "CARRY"), n_dependent)
    return {
        "pull_rates": Task("The adjoints of what a stage's rates read", rates, hot=True),
        "pull_matrix": Task("Those of what the step's matrix reads", matrix, hot=True),
        "unconserved": Task("The adjoints, less what is conserved", free, hot=True),
        "unconserved_carry": Task("The same of what is in CARRY", carried, hot=True),
    }


def plan_pullbacks(system: System, method: RosenbrockMethod) -> Extension:
    graph, n, n_dependent = system.graph, len(system.states), len(system.laws)
    sources = _Sources(graph)
    tasks = _step_tasks(system, method, sources)
    targets: dict[str, list[Cell]] = {}

    def add(name: str, purpose: str, results: Mapping[Cell, Ref], hot: bool = False) -> None:
        tasks[f"pull_{name}"] = Task(f"Adjoints: {purpose}", block("PULLED", results.values()), hot)
        targets[f"pull_{name}"] = list(results)

    observers = observer_tasks(system)
    for name, task in observers.items():
        seeds = [(ref, graph.cell("ARESULT", cell.place)) for cell, ref in task.results.items()]
        # An infinite slope leaves it to forward sensitivities, whether a parameter moves its base.
        steep = steep_powers(graph, list(task.results.values())).values()
        seeds += [(base, graph.select(now, graph.constant(math.inf), ZERO)) for base, now in steep]
        found = _pulled(graph, seeds, sources.of(seeds, task.hot), idle=(x for x, _ in seeds))
        add(name, task.purpose, {cell: ref for cell, ref in found.items() if ref}, task.hot)

    seeds = [(ref, graph.cell(*cell)) for ref, cell in sources.hoisted.items()]
    own = sources.of(seeds, hoist=False)
    add(
        "prepare",
        "what is hoisted",
        _changed(graph, _pulled(graph, seeds, own, own, sources.hoisted)),
    )

    set_here = {graph.cell(*cell): Cell("A" + cell.block, cell.place) for cell in system.initial}
    seeds = list(
        zip(system.initial.values(), (graph.cell(*c) for c in set_here.values()), strict=True)
    )
    own = sources.of(seeds, hoist=False) | set_here
    kept = (ref for ref in own if ref not in set_here)
    add(
        "initial",
        "initial values",
        _changed(graph, _pulled(graph, seeds, own, kept, system.initial.values())),
    )

    def transposed(base: Mapping[str, Task]) -> dict[str, Task]:
        pairs = zip(base["solve"].results.values(), _unconserved(system, "B"), strict=True)
        right = [graph.cell("B", i) for i in range(n_dependent, n)]
        solution = block("D", adjoints(graph, pairs, right), n_dependent)
        return {"solve_transposed": Task("The transposed triangular solves", solution, hot=True)}

    def tables(layout: Layout, routines: Mapping[str, Routine]) -> dict[str, list[int]]:
        def reads(name: str, *left_out: str) -> set[int]:
            cells = routines[name].reads
            return set(probed(layout, (cell for cell in cells if cell.block not in left_out)))

        found = {f"{name}_targets": list(map(layout, cells)) for name, cells in targets.items()}
        for name in observers:  # what the observer itself reads is in the probe
            found[f"pull_{name}_reads"] = sorted(reads(f"pull_{name}", "ARESULT") - reads(name))
        found["pull_prepare_reads"] = []
        found["pull_initial_reads"] = sorted(reads("pull_initial", "AX", "ASLOT"))
        context = (cell for cell in graph.cells(system.rates) if cell.block in _CONTEXT)
        return found | {"context": probed(layout, context)}

    most_results = max(len(task.results) for task in observers.values())
    blocks = {"AX": n, "ASLOT": len(system.scope.slots), "AHOISTED": len(sources.hoisted)}
    blocks |= {"SEEDS": (1 + method.stages) * n}
    blocks |= dict.fromkeys(("AU", "ARGUMENT"), method.stages * n)
    blocks |= {
        "REPEATED": n + constants.UQSA_PADDING,
        "LARGEST": n,
        "LEAD": 1,
        "ARESULT": most_results,
        "PULLED": 0,
    }
    fixed = all(graph.value(weight) is not None for law in system.laws for weight in law.values())
    return Extension(tasks, blocks, {"FIXED_LAWS": int(fixed)}, tables, transposed)
