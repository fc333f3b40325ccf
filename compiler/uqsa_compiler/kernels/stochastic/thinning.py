"""The routines of thinning.h: propensities that vary in time, and their bounds over a window."""

import math
from collections.abc import Sequence

from uqsa_compiler.ir.graph import ZERO, Graph, Ref
from uqsa_compiler.ir.intervals import DOMAINS, enclosures
from uqsa_compiler.kernels.stochastic.timing import reads_time
from uqsa_compiler.kernels.tasks import Task, block


def thinning_tasks(graph: Graph, propensities: Sequence[Ref]) -> dict[str, Task]:
    """`Thinning` in network.h says what the routines read and write."""
    window = {graph.cell("TIME"): (graph.cell("WINDOW", 0), graph.cell("WINDOW", 1))}
    rates = block("RATE", propensities)
    varying = {cell: ref for cell, ref in rates.items() if reads_time(graph, [ref])}
    steady = {cell: ref for cell, ref in rates.items() if cell not in varying}
    ceilings, doubts = [], []
    for ref in propensities:
        (low, high), undefined = enclosures(graph, [ref, _undefined(graph, ref)], window)
        ceilings.append(graph.call("maximum", high, ZERO))
        if not undefined.is_point:
            doubts.append(graph.select(undefined.high, ceilings[-1], ZERO))
        if low != high:
            doubts.append(graph.call("maximum", -low, ZERO))
    bounds = block("BOUND", [graph.sum(ceilings), graph.sum(doubts)])
    return {
        "look_ahead": Task("Bounds over a window of time", steady | bounds, hot=True),
        "varying": Task("The propensities that vary in time", varying, hot=True),
    }


def _undefined(graph: Graph, root: Ref) -> Ref:
    """Positive where `root` takes a function of time outside its domain, and else 0.

    Enclosures pass over such times, so the solver has to be told to look closer.
    """
    outside: dict[Ref, Ref] = {}
    time = graph.cell("TIME")
    for ref in graph.order([root]):
        op, args, _ = graph.nodes[ref]
        if ref != time and not any(abs(arg) in outside for arg in args):
            continue
        faults = [outside.get(abs(arg), ZERO) for arg in args]
        if op == "choose":
            faults[1:] = [graph.select(args[0], *faults[1:])]
        elif op in ("power", "libm_pow"):
            fractional = graph.call("less", graph.call("libm_floor", args[1]), args[1])
            faults.append(graph.multiply(fractional, graph.call("less", args[0], ZERO)))
        elif op in DOMAINS:
            first, last = DOMAINS[op]
            if first > -math.inf:
                faults.append(graph.call("less", args[0], graph.constant(first)))
            if last < math.inf:
                faults.append(graph.call("less", graph.constant(last), args[0]))
        outside[ref] = graph.sum(faults)
    return outside.get(abs(root), ZERO)
