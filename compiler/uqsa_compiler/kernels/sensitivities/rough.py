"""Plans the coefficients and tables of `rough_tangents.h`."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

from uqsa_compiler.analysis.lu import factorise, step_matrix
from uqsa_compiler.analysis.system import System
from uqsa_compiler.ir.differentiation import gradients
from uqsa_compiler.ir.graph import ONE, ZERO, Ref
from uqsa_compiler.kernels.tasks import Extension, Task, block

Rows = Mapping[int, Mapping[int, Ref]]
"""For each target, in an order in which they can be computed, the coefficients of its sources."""


def _in_waves(rows: Rows) -> Rows:
    """So that the processor waits least: rows that do not need each other stand together, and in
    a row the source that is ready last comes last.
    """
    waves: dict[int, int] = {}
    for k, row in rows.items():
        waves[k] = 1 + max((waves.get(j, 0) for j in row), default=0)
    return {
        k: {j: rows[k][j] for j in sorted(rows[k], key=lambda j: waves.get(j, 0))}
        for k in sorted(rows, key=lambda k: (waves[k], len(rows[k])))
    }


def _forcings(system: System) -> list[list[tuple[int, Ref]]]:
    """For each slot, the states whose rates it moves, with the derivative."""
    graph, slots = system.graph, range(len(system.scope.slots))
    found: list[list[tuple[int, Ref]]] = [[] for _ in slots]
    slopes = gradients(graph, system.rates, {graph.cell("SLOT", k): {k: ONE} for k in slots})
    for state, by_slot in enumerate(slopes, len(system.laws)):
        for k, slope in by_slot.items():
            found[k].append((state, slope))
    return found


def plan_rough(system: System) -> Extension:
    matrix = step_matrix(system)
    lu = factorise(system.graph, matrix, [ZERO] * len(matrix))
    coefficients: list[Ref] = []

    def table(rows: Rows, last: Mapping[int, Ref] | None = None) -> list[int]:
        entries = []
        for k, row in _in_waves(rows).items():
            entries += [k, len(row), *row]
            coefficients.extend([*row.values(), *([last[k]] if last else [])])
        return [*entries, -1]

    def filled(rows: Iterable[tuple[int, Mapping[int, Ref]]]) -> Rows:
        return {k: row for k, row in rows if row}

    forcings = _forcings(system)
    tables = {
        "rough_laws": table(filled(enumerate(system.laws))),
        "rough_forward": table(
            {k: lu.rows[k].lower for k in lu.order}, {k: lu.rows[k].inverse for k in lu.order}
        ),
        "rough_backward": table(filled((k, lu.rows[k].upper) for k in reversed(lu.order))),
        "forcing_starts": list(accumulate(map(len, forcings), initial=0)),
        "forced": [state for own in forcings for state, _ in own],
    }
    coefficients += [slope for own in forcings for _, slope in own]
    task = Task(
        "The LU factors at a stage of the rough tangents, and the rates' derivatives by the slots",
        block("ROUGH_COEFFICIENT", coefficients),
        hot=True,
    )
    sizes = {
        "N_ROUGH_COEFFICIENTS": len(coefficients),
        "N_ROUGH_UNKNOWNS": len(matrix),
        "N_FORCINGS": len(tables["forced"]),
    }
    blocks = {"ROUGH": 1, "ROUGH_COEFFICIENT": len(coefficients)}
    return Extension({"rough_coefficients": task}, blocks, sizes, lambda *_: tables)
