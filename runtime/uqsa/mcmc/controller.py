"""The mixture course: warm-up in growing windows, then sampling until the draws are enough.

Each block of sweeps has random streams of its own, and no decision reads a clock. So a run that
is taken up from a saved state ends with the draws of one that was never stopped.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.adaptation import adapt, begin_window, end_window
from uqsa.mcmc.bends import suits_hinges
from uqsa.mcmc.chains import Chains, Trace, pooled
from uqsa.mcmc.course import Account, Course
from uqsa.mcmc.cycle import even_cycle
from uqsa.mcmc.flow import library
from uqsa.mcmc.flow.course import FlowCourse
from uqsa.mcmc.judgement import judge
from uqsa.mcmc.kernels import AUTOMATIC, METHODS
from uqsa.mcmc.ladder import Ladder
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.options import SamplerOptions
from uqsa.mcmc.origins import Origins
from uqsa.mcmc.settings import FLOW, SETTINGS
from uqsa.mcmc.state import Replica, SamplerState
from uqsa.mcmc.sweeps import sweep_block
from uqsa.posterior.diagnostics import ESS, PARETO_K, pareto_k
from uqsa.target.target import Target

# The keys of `statistics["acceptance"]` are part of the stored format.
_STORED_AS = {"tpcn": "glide", "block tpcn": "nudge", "independence": "leap", "mode jump": "jump"}
_NO_FLOW = (
    "This posterior calls for the flow, whose C could not be built, so mixtures did the work. "
    "A working C compiler, or a folder from this version's uqsa-compile, would make it quicker."
)


@dataclass
class MixtureCourse(SamplerState):
    lacks_flow: bool = False  # it would have handed over, but the flow's C could not be had

    def advance(self, target: Target) -> Course:
        self.tolerance.restore(target)
        sweep_block(self, target)
        if self.earlier and 2 * self.seen >= self.earlier[0].seen:
            self.earlier = None
        if self.blocks == 1 and _fits_poorly(self, target):
            return _handed_over(self, target) or self
        if self.seen < self.due:
            return self
        return (_judged if self.phase == "sampling" else _adapted)(self, target)

    @property
    def traces(self) -> list[Trace]:
        return self.window if self.phase == "finished" else self.earlier or self.window

    @property
    def sweeps(self) -> tuple[int, int | None]:
        left = max(self.due - self.seen, 0)
        if self.phase == "warm-up":
            left += max(self.expected, SETTINGS.least_sweeps)
        elif self.judgement is None:
            left = max(left, self.expected - self.seen)
        return self.warm_up + self.seen, left if self.windows else None

    def account(self) -> Account:
        apart = "The chains sit in different modes. Try method 'auto' or more temperatures."
        problems, notes = (
            [apart] * (self.separated and self.phase != "finished"),
            [_NO_FLOW] * self.lacks_flow,
        )
        statistics: dict[str, Any] = {
            "flow": self.hinged,
            "warm_up": self.warm_up,
            "acceptance": {_STORED_AS.get(name, name): x for name, x in self.acceptance.items()},
        }
        if self.options.automatic:
            turns = [_STORED_AS.get(name, name) for x in self.replicas for name in x.cycle]
            statistics["turns"] = {x: turns.count(x) / len(turns) for x in sorted(set(turns))}
        if self.tempered:
            ladders, trips = [replica.ladder for replica in self.replicas], self.round_trips
            betas = np.mean([ladder.betas for ladder in ladders], axis=0)
            statistics["inverse_temperatures"] = betas.tolist()
            statistics["swap_rates"] = np.mean([x.swap_rates for x in ladders], axis=0).tolist()
            statistics["round_trips"] = trips
            notes.append(f"Tempered over {len(betas)} temperatures, with {trips:,} round trips.")
        travelled = self.reaches_prior and self.round_trips >= 2 * self.options.chains
        return Account(problems, notes, statistics, travelled)


def start(
    options: SamplerOptions, seed: int, origins: Origins, target: Target, *, temper: bool
) -> MixtureCourse:
    """`temper` calls for a ladder where the options leave that open."""
    replicas = [
        _replica(options, count, laplace, target, np.random.default_rng([seed, 1, i]), temper)
        for i, (count, laplace) in enumerate(
            zip(options.chains_per_replica, origins.laplaces, strict=True)
        )
    ]
    state = MixtureCourse(options, seed, origins, replicas)
    begin_window(state, target, "warm-up")
    return state


def _replica(
    options: SamplerOptions,
    count: int,
    laplace: LaplaceMixture,
    target: Target,
    rng: np.random.Generator,
    temper: bool,
) -> Replica:
    if isinstance(levels := options.temperatures, list):
        ladder = Ladder.of(1 / np.array(levels), count)
    elif levels == 1 or (levels is None and not (options.automatic and temper)):
        # The proposal density learns more from many short chains than from a few long ones.
        count = max(count, int(np.clip(target.size, *SETTINGS.warm_up_chains)) * options.automatic)
        ladder = Ladder.of(np.ones(1), count)
    else:
        scaled = laplace.precision * np.outer(target.prior_scale, target.prior_scale)
        ladder = Ladder.to_prior(np.asarray(np.linalg.eigvalsh(scaled)), levels, count)
    betas = ladder.betas[:, None, None]
    u = np.array([laplace.starts(target, count, rng) for _ in betas])
    precisions = betas * laplace.precision + (1 - betas) * np.diag(target.prior_scale**-2)
    covariances = np.asarray(np.linalg.inv(precisions))
    kinds = METHODS[options.local_method], *(AUTOMATIC if options.automatic else ())
    # With a ladder, the local MCMC kernel has a turn in every sweep.
    in_cycle = kinds[len(betas) > 1 :] if options.automatic else ()
    return Replica(
        chains=Chains(u, np.zeros((*u.shape[:2], 2))),  # the first window gives them values
        ladder=ladder,
        mcmc_kernels={kind.name: kind.init(u, covariances) for kind in kinds},
        cycle=even_cycle([kind.name for kind in in_cycle]),
        proposal=ProposalDensity(laplace.mixture),
        trace=Trace.empty(2, count, target.size),
    )


def _adapted(state: MixtureCourse, target: Target) -> Course:
    """At the end of a window, whose draws become warm-up."""
    draws = end_window(state, state.stream(3))
    stuck = state.separated and state.windows > 2 * SETTINGS.early_windows
    if (stuck or _fits_poorly(state, target)) and (flow := _handed_over(state, target)):
        return flow
    if stuck and state.may_temper:
        return _begun_again(state, target, temper=True)
    begin_window(state, target, adapt(state, draws, target))
    return state


def _judged(state: MixtureCourse, target: Target) -> Course:
    """Finishes, or sets when to ask again, or gives up these draws."""
    seen, laplace, ess = state.seen, state.origins.laplace, state.options.ess
    densities = [replica.proposal for replica in state.replicas]
    found = state.judgement = judge(state.window, densities, laplace, ess, target, state.stream(3))
    overdue = seen > SETTINGS.overrun * state.expected
    # A high aim is no sign of slow chains.
    slow = (overdue or state.hinged) and found.diagnostics.shortfall(ESS) > SETTINGS.overrun
    doubtful = not state.tempered and (found.problems or _has_heavy_tail(state))
    if (slow or doubtful) and (flow := _handed_over(state, target)):
        return flow
    if found.leaves_out_mass and state.hinged and (flow := _to_flow(state, target)):
        return flow  # whose scouts go after that mass
    if found.leaves_out_mass and state.may_temper:
        return _begun_again(state, target, temper=True)
    if slow or (overdue and found.disagreements):
        return _adapted(state, target)
    # A mode that the search missed gets its weight from round trips alone.
    weighing = laplace.crowded and state.reaches_prior and state.round_trips < ESS
    if found.shortfall > 1 or found.disagreements or weighing:
        more = found.shortfall if found.shortfall > 1 else np.inf
        state.due = int(seen * np.clip(more, SETTINGS.least_growth, SETTINGS.growth))
    elif state.tolerance.suffices(target, pooled(state.window, SETTINGS.checked_draws)):
        state.phase = "finished"
    else:
        return _adapted(state, target)
    return state


def _fits_poorly(state: MixtureCourse, target: Target) -> bool:
    """Whether this window shows that mixtures cannot follow this posterior."""
    best, dear = state.independence_acceptance, target.likelihood.effort >= SETTINGS.dear
    early = state.windows <= SETTINGS.early_windows
    slow = not early and state.warm_up + state.expected > SETTINGS.patience
    if state.tempered and not dear:  # its round trips make up for the search, so are worth a wait
        return slow
    if early:
        return best < (SETTINGS.poor_acceptance if dear else SETTINGS.hopeless_acceptance)
    return best < SETTINGS.poor_acceptance or slow or _has_heavy_tail(state)


def _has_heavy_tail(state: MixtureCourse) -> bool:
    """If the weights π/q at the draws have one, there is mass that the chains seldom reach."""
    for replica in state.replicas:
        log_weights = replica.proposal.log_weights(replica.trace.u, replica.trace.log_factors)
        # k tells the tail's shape, and not whether it holds any mass.
        far = log_weights > np.median(log_weights) + SETTINGS.far_weight
        if far.mean() > SETTINGS.minor_share and pareto_k(log_weights) > PARETO_K:
            return True
    return False


def _handed_over(state: MixtureCourse, target: Target) -> Course | None:
    """A course with a flow; or None if this one is to go on, perhaps with hinges from now on."""
    options, laplace = state.options, state.origins.laplace
    allowed = options.automatic and options.temperatures is None and target.size > 1
    if not allowed or state.hinged or laplace.crowded or target.size > FLOW.most_parameters:
        return None
    if not (laplace.single and suits_hinges(target)):
        return _to_flow(state, target)
    if state.tempered:
        return replace(_begun_again(state, target, temper=False), hinged=True)
    state.hinged = True
    return _adapted(state, target) if state.phase == "sampling" else None


def _to_flow(state: MixtureCourse, target: Target) -> Course | None:
    """The flow course, begun afresh from `state.origins`; None if there is no C compiler."""
    if state.lacks_flow:
        return None
    if not library.load(target.likelihood.model):
        state.lacks_flow = True
        return None
    return FlowCourse(state.options, state.seed, state.origins, state.tolerance, state.traces)


def _begun_again(state: MixtureCourse, target: Target, *, temper: bool) -> MixtureCourse:
    """All sweeps so far count as warm-up."""
    again = start(state.options, state.seed, state.origins, target, temper=temper)
    warm_up = state.warm_up + state.seen
    return replace(again, blocks=state.blocks, warm_up=warm_up, earlier=state.window)
