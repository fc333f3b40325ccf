"""What an ABC run has shown, and whether it can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from uqsa.approximate.budget import TIME, Accounts
from uqsa.approximate.chains import AbcChains
from uqsa.approximate.populations import Generations, Space
from uqsa.core.errors import SimulationError
from uqsa.posterior.diagnostics import diagnose
from uqsa.posterior.posterior import Posterior
from uqsa.posterior.record import Origin
from uqsa.posterior.unstarted import unstarted

if TYPE_CHECKING:
    from uqsa.model.model import Model

_LEAST_STEPS = 100  # of every chain, before their draws are better than the population
_SIMULATORS = {"ssa": "exact stochastic", "tau": "tau-leaping"}


@dataclass
class AbcState:
    accounts: Accounts
    generations: Generations
    chains: AbcChains | None = None


def conclude(
    state: AbcState,
    space: Space,
    settings: Mapping[str, Any],
    model: Model | None,
    *,
    cut_short: str | None,
    resumable: bool,
) -> Posterior:
    """`cut_short` names the limit that ended the run, if one did."""
    accounts, generations, population = state.accounts, state.generations, state.generations.whole
    work = {"evaluations": accounts.simulations, "failures": accounts.failures}
    hopeless = generations.growing.tried >= settings["particles"] and not len(generations.growing.u)
    if population is None and cut_short == TIME and not hopeless:
        problem = f"{TIME} ran out before the first population was whole. {_advice(resumable)}"
        return unstarted(space.prior, model, accounts.seed, settings, work, problem)
    if population is None:
        causes = "; ".join(f"{cause}: {n:,}" for cause, n in accounts.failures.items())
        raise SimulationError(
            f"{cut_short} ran out before {settings['particles']:,} simulations from the prior had "
            f"a finite distance ({causes or 'the others were infinitely far'})"
        )
    acceptance = {"smc": population.acceptance}
    chains = state.chains if state.chains and state.chains.steps.min() >= _LEAST_STEPS else None
    if chains:
        u, distances = chains.draws()
        acceptance["mcmc"] = chains.acceptance
        problems = diagnose(space.theta(u), space.map_rows).problems(
            space.prior.names, settings["ess"]
        )
    else:
        chosen = population.draws(settings["particles"], accounts.seed)
        u, distances, problems = population.u[chosen], population.distances[chosen], []
        if population.proposal and population.is_uneven(
            settings["particles"], accounts.seed, space
        ):
            problems.append(
                "The weights are so uneven that few particles make up the draws, or one of their "
                "tails. Try more particles or method 'mcmc'."
            )
    if cut_short and (problems or settings["method"] == "mcmc" or not generations.finished):
        problems.append(
            _shortfall(
                state,
                settings["threshold"],
                cut_short,
                from_chains=bool(chains),
                resumable=resumable,
            )
        )
    ending = f", {generations.ending}" if generations.finished else ""
    return Posterior(
        draws=space.theta(u),
        prior=space.prior,
        seed=accounts.seed,
        settings=settings,
        sample_stats={"distance": distances},
        statistics={
            "threshold": population.threshold,
            "thresholds": generations.thresholds,
            "acceptance_rates": generations.acceptance_rates,
            "acceptance": acceptance,
            "effective_particles": population.effective_size,
            "closest": accounts.closest,
            **work,
        },
        problems=problems,
        notes=[
            f"ABC-{settings['method'].upper()} with {accounts.simulations:,} {_kind(settings)}; "
            f"{list(acceptance.values())[-1]:.2%} were accepted at the end. The draws are "
            f"approximate: they hold for the threshold {population.threshold:.6g}{ending}.",
            *_noise_notes(model),
        ],
        origin=Origin.of(model) if model else None,
        model=model,
    )


def _kind(settings: Mapping[str, Any]) -> str:
    if (simulation := settings.get("simulation")) is None:
        return "deterministic simulations" if "solver" in settings else "simulations"
    where = f" in {simulation['volume']:g} l" if "volume" in simulation else ""
    return f"{_SIMULATORS[simulation['method']]} simulations{where}"


def _shortfall(
    state: AbcState, target: float | None, limit: str, *, from_chains: bool, resumable: bool
) -> str:
    goal = (
        "the threshold had stopped falling"
        if target is None
        else f"the threshold {target:g} was reached"
    )
    goal = "the sample was good enough" if state.generations.finished else goal
    text = f"{limit} ran out before {goal}. "
    if not from_chains:
        last = state.generations.thresholds[-1]
        text += f"These draws are the last whole population, at the threshold {last:.6g}. "
    if target is not None and state.accounts.closest > target:
        closest = state.accounts.closest
        return f"{text}No simulation was accepted closer than {closest:.6g}; raise the threshold."
    return text + _advice(resumable)


def _advice(resumable: bool) -> str:
    return (
        "Run it again with a higher limit to go on from the checkpoint."
        if resumable
        else "Raise the limit."
    )


def _noise_notes(model: Model | None) -> list[str]:
    names = model.noise_parameters if model else ()
    return [
        f"No simulation depends on {', '.join(names)}, so ABC leaves that at its prior."
    ] * bool(names)
