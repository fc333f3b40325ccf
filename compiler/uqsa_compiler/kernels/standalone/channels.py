"""The stochastic reading of a model, for the export: propensities, and what each firing changes."""

from typing import NamedTuple

from uqsa_compiler.analysis.scope import Scope
from uqsa_compiler.ir.graph import Cell, Ref
from uqsa_compiler.kernels.stochastic.channels import reaction_channels
from uqsa_compiler.kernels.stochastic.propensities import lower_network
from uqsa_compiler.kernels.tasks import block


class Channels(NamedTuple):
    """`routines` read the cells COUNT and SCALE. `changes` are by state, for each channel."""

    names: list[str]
    changes: list[dict[int, int]]
    routines: dict[str, dict[Cell, Ref]]
    counted: bool


def lower_channels(scope: Scope) -> Channels:
    """Raises `NotApplicableError` for a model that is not a jump process."""
    graph, network = scope.graph, reaction_channels(scope.description)
    process = lower_network(scope, network)
    # A stochastic simulator holds no switches, and has counts in place of the states.
    plain = {graph.cell(*process.scale): graph.cell("SCALE")}
    sizes = graph.substitute(process.sizes, plain)
    for i, size in enumerate(sizes):
        plain[graph.cell("X", i)] = graph.divide(graph.cell("COUNT", i), size)
    for switch, held in scope.lower.switches.items():
        (plain[held],) = graph.substitute([switch.outcome], plain)
    propensities = [graph.product([jump.coefficient, *jump.factors]) for jump in process.jumps]
    return Channels(
        names=[c.reaction.name + " backward" * c.backward for c in network.channels],
        changes=[jump.changes for jump in process.jumps],
        routines={
            "molecules": block("SIZE", sizes),
            "propensities": block("CHANNEL", graph.substitute(propensities, plain)),
        },
        counted=network.counted,
    )
