"""Sweeps of the mixture course. Chains run in groups, which ranks own for a whole block.

A group lies within one replica and holds every temperature level of its chains, so no swap leaves
it. The groups depend on the number of states and the size of the model, never on the ranks. Those
of a replica merge what they have learnt after each block.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.chains import Chains, Trace
from uqsa.mcmc.cycle import Tally
from uqsa.mcmc.kernels.base import StepContext
from uqsa.mcmc.ladder import Ladder
from uqsa.mcmc.settings import REPLICAS, SETTINGS
from uqsa.mcmc.state import Replica, SamplerState
from uqsa.target.target import Target


def sweep_block(state: SamplerState, target: Target) -> None:
    """The state stays as it is unless all groups get through."""
    levels, widths = len(state.replicas[0].chains.u), [x.chains.u.shape[1] for x in state.replicas]
    count = max(len(target.likelihood.groups(sum(widths), levels * sum(widths))) // REPLICAS, 1)

    def work(number: int) -> Replica:
        i, k = divmod(number, count)
        group = _group(state.replicas[i], np.array_split(np.arange(widths[i]), count)[k])
        laplace = ProposalDensity(state.origins.laplaces[i].mixture)
        context = StepContext(target, group.ladder.betas, group.proposal, laplace)
        rng = state.stream(2, number)
        for sweep in range(state.seen, state.seen + SETTINGS.block):
            _sweep(group, sweep, state, context, rng)
        return group

    with target.likelihood.at_rtol(state.tolerance.rtol):
        groups = target.likelihood.map(work, REPLICAS * count)
    for i, replica in enumerate(state.replicas):
        _merge(replica, groups[i * count : (i + 1) * count], adapting=state.phase == "warm-up")
    state.blocks += 1


def _sweep(
    group: Replica, number: int, state: SamplerState, context: StepContext, rng: np.random.Generator
) -> None:
    """The local MCMC kernel and the swaps if there is a ladder, and the next turns of the cycle."""
    chains, cycle, adapting = group.chains, group.cycle, state.phase == "warm-up"

    def take_turn(name: str, tries: float) -> None:
        mcmc_kernel, before = group.mcmc_kernels[name], chains.u[0].copy()
        accepted = mcmc_kernel.step(chains, context, rng)
        if name not in group.tallies:
            group.tallies[name] = Tally(np.zeros(before.shape[1]))
        group.tallies[name].add(chains.u[0] - before, accepted[0])
        if adapting:
            mcmc_kernel.tune(accepted, tries)

    if (local := state.options.local_method) not in cycle:
        take_turn(local, number + 1)
    if state.tempered:
        group.ladder.swap(chains, rng)
    turns = SETTINGS.turns_per_sweep * bool(cycle)
    for turn in range(number * turns, (number + 1) * turns):
        name = cycle[turn % len(cycle)]
        take_turn(name, 1 + turn * cycle.count(name) / len(cycle))
    if adapting:
        for mcmc_kernel in group.mcmc_kernels.values():
            mcmc_kernel.observe(chains)
    group.trace.add(chains)


def _group(replica: Replica, own: NDArray[np.intp]) -> Replica:
    ladder = replica.ladder
    return replace(
        replica,
        chains=Chains(*(array.take(own, axis=1) for array in replica.chains.arrays())),
        ladder=replace(
            Ladder.of(ladder.betas, len(own)),
            journeys=ladder.journeys.take(own, axis=1),
            swaps=ladder.swaps,
        ),
        mcmc_kernels={name: x.for_group(own) for name, x in replica.mcmc_kernels.items()},
        trace=Trace.empty(SETTINGS.block, len(own), replica.chains.u.shape[2]),
        tallies={},
    )


def _merge(replica: Replica, groups: list[Replica], *, adapting: bool) -> None:
    arrays = zip(*(group.chains.arrays() for group in groups), strict=True)
    replica.chains = Chains(*(np.concatenate(pieces, axis=1) for pieces in arrays))
    for row in np.concatenate([group.trace.rows for group in groups], axis=1):
        replica.trace.add(Chains(row[None, :, :-2], row[None, :, -2:]))

    ladder, ladders = replica.ladder, [group.ladder for group in groups]
    ladder.journeys = np.concatenate([part.journeys for part in ladders], axis=1)
    ladder.rejections += np.mean([part.rejections for part in ladders], axis=0)
    ladder.attempts += ladders[0].attempts
    ladder.round_trips += sum(part.round_trips for part in ladders)
    ladder.swaps = ladders[0].swaps

    replica.tallies = Tally.totals([replica.tallies, *(group.tallies for group in groups)])
    if adapting:
        for name, mcmc_kernel in replica.mcmc_kernels.items():
            mcmc_kernel.merge([group.mcmc_kernels[name] for group in groups])
