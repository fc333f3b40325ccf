"""Adaptation windows: how long each lasts, and what each replica learns at its end."""

from typing import NamedTuple

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.bends import bent
from uqsa.mcmc.chains import Chains, Trace, pooled
from uqsa.mcmc.course import Phase
from uqsa.mcmc.cycle import earned_cycle
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.settings import REPLICAS, SETTINGS
from uqsa.mcmc.state import Replica, SamplerState
from uqsa.posterior.diagnostics import effective_size
from uqsa.target.target import Target


class WindowDraws(NamedTuple):
    """Of a window that has ended, without the chains that strayed."""

    u: list[Array]  # (chain, draw, p) of each replica
    log_factors: list[Array]  # (chain, draw, 2)
    effective: Array  # (p,), sample sizes of all together


def begin_window(state: SamplerState, target: Target, phase: Phase) -> None:
    sampling, options = phase == "sampling", state.options
    widths = options.chains_per_replica if sampling else [None] * REPLICAS
    starts = [x.chains.u[:, :n].copy() for x, n in zip(state.replicas, widths, strict=True)]
    last = state.window if state.seen else None
    known = [u[0] for u in starts] + ([pooled(last, SETTINGS.checked_draws)] if last else [])
    state.tolerance.choose(target, np.vstack(known), sampling=sampling)
    derivatives = any(x.needs_derivatives for x in state.replicas[0].mcmc_kernels.values())
    with target.likelihood.at_rtol(state.tolerance.rtol):
        chains = [Chains.at(u, target, derivatives=derivatives) for u in starts]

    if sampling and state.hinged:  # soon judged, as the flows may have more to learn
        state.due = max(SETTINGS.least_sweeps, int(state.seen * SETTINGS.growth))
    elif sampling:
        state.due = max(SETTINGS.least_sweeps, state.expected // 2)
    else:
        growth = SETTINGS.hinge_growth if state.hinged else SETTINGS.growth
        state.due = max(SETTINGS.first_window, int(state.seen * growth))
    state.phase, state.earlier, state.warm_up = phase, last, state.warm_up + state.seen
    count = sum(u.shape[1] for u in starts)
    capacity = int(options.draws_held(count * sampling) / count)
    for replica, own in zip(state.replicas, chains, strict=True):
        replica.chains, replica.tallies = own, {}
        replica.trace = Trace.empty(capacity, own.u.shape[1], target.size)
        replica.ladder.restart_counts()
        for mcmc_kernel in replica.mcmc_kernels.values():
            mcmc_kernel.begin_window(own)


def end_window(state: SamplerState, rng: np.random.Generator) -> WindowDraws:
    """Notes how well the chains have mixed."""
    state.windows += 1
    kept = [(x.trace, _recall_strays(x, state.origins.laplace, rng)) for x in state.replicas]
    u = [trace.u[chains] for trace, chains in kept]
    series = np.moveaxis(np.concatenate(u), -1, 0)
    effective, chains = effective_size(series), series.shape[1]
    within = effective_size(series - series.mean(axis=-1, keepdims=True))
    few, many = SETTINGS.separation
    state.separated = bool(effective.min() < few * chains and within.min() > many * chains)
    state.expected = int(SETTINGS.chain_ess * chains * state.seen / effective.min())
    return WindowDraws(u, [trace.log_factors[chains] for trace, chains in kept], effective)


def adapt(state: SamplerState, draws: WindowDraws, target: Target) -> Phase:
    """Refits the MCMC kernels, their cycle, the ladder and the density. Returns what comes next."""
    wanted = SETTINGS.warm_up_ess * max(state.options.chains, target.size)
    good = state.independence_acceptance > SETTINGS.good_acceptance
    ready = state.windows + good > SETTINGS.early_windows and draws.effective.min() > wanted
    ready |= state.hinged and state.phase == "sampling"  # which was broken off only to train
    effective = float(np.median(draws.effective)) / REPLICAS

    def fit(i: int) -> ProposalDensity:
        if not state.hinged:
            return ProposalDensity.fit(draws.u[i], effective)
        rows = np.concatenate(draws.u[i]), np.concatenate(draws.log_factors[i])
        return bent(state.replicas[i].proposal.flow, *rows, target, state.stream(8, i))

    with target.likelihood.at_rtol(state.tolerance.rtol):
        fits = target.likelihood.map(fit, REPLICAS)
    for replica, proposal in zip(state.replicas, fits, strict=True):
        if not ready and state.phase == "warm-up":
            for mcmc_kernel in replica.mcmc_kernels.values():
                mcmc_kernel.end_window(replica.chains, pooled=state.origins.laplace.single)
            replica.ladder.refit()
        if replica.cycle:
            replica.cycle = earned_cycle({name: replica.tallies[name] for name in replica.cycle})
        replica.adopt(proposal, replica.trace)
    return "sampling" if ready else "warm-up"


def _recall_strays(replica: Replica, laplace: LaplaceMixture, rng: np.random.Generator) -> Mask:
    """Chains that have not left a mode of no real mass join the others. Returns those others."""
    minor, u = laplace.shares < SETTINGS.minor_share, replica.trace.u
    if not minor.any() or len(replica.ladder.betas) > 1:
        return np.ones(len(u), bool)
    stray = minor[laplace.mode_of(u[:, u.shape[1] // 2])] & minor[laplace.mode_of(u[:, -1])]
    if (~stray).sum() < 2:
        return np.ones(len(u), bool)
    donors = rng.choice(np.flatnonzero(~stray), stray.sum())
    for array in replica.chains.arrays():
        array[0, stray] = array[0, donors]
    return np.asarray(~stray)
