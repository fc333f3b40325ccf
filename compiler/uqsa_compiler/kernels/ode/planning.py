"""Plans the simulation kernel: which routines compute what, and in which cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from uqsa.core.manifest import Manifest
from uqsa_compiler.analysis.feedback import amplifying, families, steering
from uqsa_compiler.analysis.lu import factorise, step_matrix
from uqsa_compiler.analysis.pulses import is_watched_throughout
from uqsa_compiler.analysis.system import Change, System, is_linear, is_linear_in_time
from uqsa_compiler.analysis.unreduced import unreduced
from uqsa_compiler.codegen.layout import Layout
from uqsa_compiler.codegen.schedule import Routine, invariant_operands, schedule
from uqsa_compiler.frontend.description import TriggeredEvent
from uqsa_compiler.ir.differentiation import tangents
from uqsa_compiler.ir.graph import ONE, ZERO, Cell, Ref
from uqsa_compiler.kernels.manifest import Observed, computed_variables, describe_cells, stored_cell
from uqsa_compiler.kernels.methods import RosenbrockMethod
from uqsa_compiler.kernels.plan import KernelPlan
from uqsa_compiler.kernels.tasks import Extension, Task, block, probed

_ROUNDING = 1e-13  # of a step's change: the method's large coefficients magnify the unit roundoff


def plan_kernel(
    system: System, method: RosenbrockMethod | None, extension: Extension | None = None
) -> KernelPlan:
    """Without a `method`, the kernel does not integrate, and has no routines for a step."""
    extension = extension or Extension()
    graph, description = system.graph, system.scope.description
    n, n_dependent = len(system.states), len(system.laws)
    amplifiers = amplifying(system)
    tasks, matrix_tables, n_unknowns = _step_tasks(system, amplifiers) if method else ({}, {}, 0)
    stages, dense_terms = (method.stages, method.dense_terms) if method else (0, 0)
    observers = observer_tasks(system)
    tasks |= _instant_tasks(system) | observers | extension.tasks
    routines = _schedule(system, tasks | extension.derived(tasks))

    per_state = ["D", "Y", "END", "ERROR", "WEIGHT", "B", "CARRY", "DFDT", "ATOL", "MEMORY"]
    per_state += [
        "PEAK",
        "WORST",
        "TRACE",
        "CAP",
        "DEPTH",
        "TOP",
        "BELOW_ATOL",
        "CONCERNED",
        "CLEARED",
    ]
    sizes = {"X": n, "SLOT": len(system.scope.slots), "MODE": len(system.switches)}
    sizes |= {
        "HOISTED": 0,
        "TIME": 1,
        "DOSE": 1,
        "MASK": 1,
        "SHIFT": 1,
        "NEGATIVE_PIVOTS": 1,
        "GIVEN": system.scope.n_given,
    }
    sizes |= dict.fromkeys(per_state, n)
    sizes |= {"K": stages * n, "Q": dense_terms * n, "LU": 0}
    sizes |= dict.fromkeys(("ROUNDING", "TOTAL"), n_dependent)
    sizes |= dict.fromkeys(("OUTCOME", "MARGIN", "TRIGGER", "RESULT", "ENTRY"), 0)
    layout = Layout(sizes | extension.blocks, routines.values())

    modes = [Cell("MODE", j) for j in range(len(system.switches))]
    margins = [switch.margin for switch in system.switches]
    tables = matrix_tables | {
        "families": families(system),
        "amounts": [layout(cell) for cell in system.volumes],
        "switch_reads": probed(layout, [*routines["switches"].reads, *modes]),
    }
    tables |= extension.tables(layout, routines)
    for k, change in enumerate(system.changes):
        tables[f"change_{k}_targets"] = [layout(cell) for cell in change.targets]
    uses_time = Cell("TIME") in graph.cells(system.rates)
    unwatched = uses_time and not is_watched_throughout(system)
    return KernelPlan(
        method=method,
        routines=list(routines.values()),
        layout=layout,
        sizes={
            "N_STATES": n,
            "N_DEPENDENT": n_dependent,
            "N_UNKNOWNS": n_unknowns,
            "N_SWITCHES": len(system.switches),
            "N_TRANSFORMATIONS": len(description.transformations),
            "N_EVENTS": len(description.events),
            "HAS_ALGEBRAIC": int(not all(system.differential)),
            "USES_TIME": int(uses_time),
            "MAY_PULSE": int(unwatched or not is_linear(system, margins)),
            "SWITCHES_MONOTONE": int(is_linear_in_time(system, margins)),
            **extension.sizes,
        },
        differential=[1] * n_dependent + [int(flag) for flag in system.differential],
        reacting=[int(name in system.scope.stoichiometry) for name in system.states],
        amplifying=amplifiers,
        tables=tables,
        observers=list(observers),
        changes=[_change_row(k, change) for k, change in enumerate(system.changes)],
        manifest=_manifest(system, layout, routines, list(observers), stages),
    )


def _step_tasks(
    system: System, amplifiers: Sequence[int]
) -> tuple[dict[str, Task], dict[str, list[int]], int]:
    graph, n, n_dependent = system.graph, len(system.states), len(system.laws)
    matrix = step_matrix(system)
    right = [ZERO] * len(matrix)
    right[n_dependent:n] = [graph.cell("B", i) for i in range(n_dependent, n)]
    lu = factorise(graph, matrix, right)
    solution = lu.solution[n_dependent:n]
    negative = _negative_pivots(system, lu.inverse_pivots, amplifiers)
    used = set(graph.cells([*solution, negative]))
    full = unreduced(system)
    sides = [graph.sum([f, graph.cell("CARRY", i)]) for i, f in enumerate(full.rates)]
    rates = block("B", sides[n_dependent:], n_dependent)
    dfdt = tangents(graph, full.rates, {system.scope.time: ONE})
    follow = (graph.dot((c, graph.cell("D", j)) for j, c in law.items()) for law in system.laws)

    def rounding(law: Mapping[int, Ref]) -> Ref:
        changes = {j: graph.sum([graph.cell("END", j), -graph.cell("Y", j)]) for j in law}
        sizes = (graph.call("absolute", graph.multiply(law[j], changes[j])) for j in law)
        return graph.multiply(graph.constant(_ROUNDING), graph.sum(sizes))

    rows = step_matrix(full) if n_dependent else matrix
    n_unknowns = len(rows)
    entries = [(i, j, x) for i, row in enumerate(rows) for j, x in row.items()]
    laws = [(n_unknowns + i, j, x) for i in range(n_dependent) for j, x in matrix[i].items()]
    order = [k for k in lu.order if k < n or not n_dependent]
    order += range(len(order), n_unknowns + n_dependent)
    tasks = {
        "rates": Task("The rates of the free states", rates, hot=True),
        "factor": Task(
            "The Jacobian, and the LU factors of the step's matrix",
            {cell: ref for cell, ref in lu.factor.items() if cell in used},
            hot=True,
        ),
        "solve": Task("The triangular solves", block("D", solution, n_dependent), hot=True),
        "conserve": Task("The conservation laws", block("D", follow), hot=True),
        "rounding": Task(
            "What rounding can do to the dependent states",
            block("ROUNDING", map(rounding, system.laws)),
            hot=True,
        ),
        "time_derivative": Task(
            "The rates' derivatives in time", block("DFDT", dfdt if any(dfdt) else []), hot=True
        ),
        "count_negative_pivots": Task(
            "The negative pivots of states below their atol",
            block("NEGATIVE_PIVOTS", [negative]),
            hot=True,
        ),
        "slopes": Task(
            "The rates of all states, for where speed is no concern", block("D", full.rates)
        ),
        "matrix": Task("The step's matrix", block("ENTRY", (x for _, _, x in entries))),
        "laws": Task("The laws' weights", block("ENTRY", (x for _, _, x in laws), len(entries))),
    }
    tables = {
        "entry_rows": [i for i, _, _ in entries + laws],
        "entry_columns": [j for _, j, _ in entries + laws],
        "law_starts": list(accumulate(map(len, matrix[:n_dependent]), initial=len(entries))),
        "places": sorted(range(len(order)), key=order.__getitem__),
        "steering": steering(system),
    }
    return tasks, tables, n_unknowns


def _negative_pivots(system: System, pivots: Sequence[Ref], amplifiers: Sequence[int]) -> Ref:
    """Positive if states below atol may be growing. A dependent one's pivot is any in its law."""
    graph, n = system.graph, len(system.states)
    below_atol = [
        graph.cell("BELOW_ATOL", i) if amplifies else ZERO for i, amplifies in enumerate(amplifiers)
    ]
    stands_for = [[own] for own in below_atol] + [[ONE if any(below_atol) else ZERO]] * (
        len(pivots) - n
    )
    for i, law in enumerate(system.laws):
        for j in law:
            stands_for[j].append(below_atol[i])
    algebraic = {i for i, flag in enumerate(system.differential, len(system.laws)) if not flag}
    return graph.dot(
        (graph.call("less", pivot, ZERO), graph.sum(stands_for[k]))
        for k, pivot in enumerate(pivots)
        if k not in algebraic
    )


def _instant_tasks(system: System) -> dict[str, Task]:
    graph = system.graph
    starting = graph.cell("MASK")
    initial = {c: graph.select(starting, ref, graph.cell(*c)) for c, ref in system.initial.items()}
    outcomes = block("OUTCOME", (switch.outcome for switch in system.switches))
    margins = block("MARGIN", (switch.margin for switch in system.switches))
    triggers = (change.trigger for change in system.changes if change.trigger is not None)
    tasks = {
        "initial": Task("Initial values that are formulas", initial),
        "volumes": Task("Compartments that change", block("RESULT", system.volumes.values())),
        "switches": Task("Comparisons and roundings", outcomes | margins, hot=True),
        "triggers": Task("The events' triggers", block("TRIGGER", triggers)),
    }
    for k, change in enumerate(system.changes):
        name = change.source.name
        tasks[f"change_{k}"] = Task(f"The values of {name}", block("RESULT", change.values))
        for part, ref in (("delay", change.delay), ("priority", change.priority)):
            if ref is not None:
                tasks[f"change_{k}_{part}"] = Task(f"The {part} of {name}", block("RESULT", [ref]))
    return tasks


def _change_row(k: int, change: Change) -> list[object]:
    """The fields of `Change` in kernel.h."""
    event = change.source
    flags = (False, False, False)
    if isinstance(event, TriggeredEvent):
        flags = event.initially_true, event.persistent, event.values_from_trigger_time
    delay = "NULL" if change.delay is None else f"change_{k}_delay"
    priority = "NULL" if change.priority is None else f"change_{k}_priority"
    return [
        len(change.targets),
        f"change_{k}_targets",
        f"change_{k}",
        delay,
        priority,
        *map(int, flags),
    ]


def observer_tasks(system: System) -> dict[str, Task]:
    variables = {cell: ref for ref, cell in computed_variables(system).items()}
    tasks = {"variables": Task("Every name that is not a state or a slot", variables)}
    outputs = zip(system.scope.description.outputs, system.outputs, strict=True)
    for k, (output, refs) in enumerate(outputs):
        results = block("RESULT", (ref for ref in refs if ref is not None))
        if len(results) > 1 or not stored_cell(system, refs[0]):
            tasks[f"output_{k}"] = Task(f"The output {output.name}", results, hot=True)
    return tasks


def _schedule(system: System, tasks: Mapping[str, Task]) -> dict[str, Routine]:
    graph = system.graph
    frequent = (task for task in tasks.values() if task.hot and task.known is None)
    hoisted = block(
        "HOISTED", invariant_operands(graph, (r for t in frequent for r in t.results.values()))
    )
    known = {ref: cell for cell, ref in hoisted.items()}
    labels = {ref: name for name, ref in reversed(system.variables.items())}
    prepare = schedule(graph, hoisted, {}, labels)
    routines = {"prepare": Routine("prepare", "What no step can change", prepare, hot=True)}
    for name, task in tasks.items():
        # Rare routines run while `prepare` may be due, so they do not rely on it.
        own = task.known if task.known is not None else known if task.hot else {}
        instructions = schedule(graph, task.results, own, labels)
        routines[name] = Routine(name, task.purpose, instructions, task.hot)
    return routines


def _manifest(
    system: System,
    layout: Layout,
    routines: Mapping[str, Routine],
    observers: Sequence[str],
    stages: int,
) -> Manifest:
    observed = []
    for k, (value, noise, _) in enumerate(system.outputs):
        routine = observers.index(f"output_{k}") if f"output_{k}" in observers else -1
        direct = stored_cell(system, value) if routine < 0 else None
        shape = Cell("RESULT", 1 if noise is None else 2)
        observed.append(Observed(routine, direct or Cell("RESULT"), Cell("RESULT", 1), shape))
    calls = {"rates": stages, "solve": stages, "conserve": stages, "factor": 1} if stages else {}
    step = sum(n * routines[name].size for name, n in calls.items())
    return replace(
        describe_cells(system, layout, observed, computed_variables(system), layout(Cell("MODE"))),
        reads=[probed(layout, routines[name].reads) for name in observers],
        step_operations=300 + 120 * len(system.states) + step,
    )
