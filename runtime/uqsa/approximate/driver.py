"""`uqsa.abc`: from the arguments, through the populations and the chains, to a Posterior."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from uqsa.approximate import distances
from uqsa.approximate.budget import Accounts, Budget, Exhausted
from uqsa.approximate.chains import AbcChains
from uqsa.approximate.conclusion import AbcState, conclude
from uqsa.approximate.populations import Generations, Population, Schedule, Space
from uqsa.core.checks import check_count, check_options
from uqsa.core.errors import UqsaError
from uqsa.core.memory import check_size
from uqsa.core.types import Communicator, PathLike
from uqsa.densities.mixture import Mixture
from uqsa.engine.system_size import is_small
from uqsa.model.model import Model
from uqsa.parallel import mpi
from uqsa.parallel.deadline import Deadline
from uqsa.parallel.progress import progress
from uqsa.posterior.diagnostics import ESS
from uqsa.posterior.posterior import Posterior
from uqsa.priors import Prior
from uqsa.priors.history import refuse_recount
from uqsa.target.job import MAX_TIME, Job, claims_out, driving, map_rows

MAX_SIMULATIONS = 20_000_000

_PARTICLES = {"smc": 2000, "mcmc": 500}
_MIN_ACCEPTANCE = {"smc": 0.01, "mcmc": 0.05}
_CALIBRATION = {"smc": 1, "mcmc": 20}  # simulations from the prior, for each particle
_STOCHASTIC = ("volume", "concentration_unit", "max_events", "leap")
_DETERMINISTIC = ("rtol", "atol", "max_steps")


@mpi.collective
@claims_out
def abc(
    model: Model | distances.Simulation,
    prior: Prior | None = None,
    *,
    method: str = "smc",
    simulator: str | None = None,
    distance: distances.Distance | None = None,
    threshold: float | None = None,
    particles: int | None = None,
    min_acceptance: float | None = None,
    chains: int = 16,
    ess: float = ESS,
    max_simulations: float = MAX_SIMULATIONS,
    max_time: float | None = MAX_TIME,
    out: PathLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    comm: Communicator | None = None,
    **options: Any,
) -> Posterior:
    """Samples the θ whose simulations come within a threshold of the data.

    Args:
        model: a Model, or a function of a batch of θ and a numpy Generator, with its `prior`. The
            function returns values for the `distance`, or else the distances themselves.
        method: "smc", populations under a falling threshold; or "mcmc", chains that start from a
            precalibration.
        simulator: "ssa", "tau" or "ode". By default "ssa" if a volume or unit is given, the model
            counts molecules or its compartment is no larger than a nanolitre; else "ode".
        distance: of the values at the data's rows, (n, points) -> (n,). By default the Euclidean
            distance from the data, in units of their errors.
        threshold: the last one. By default it falls until fewer than `min_acceptance` of the
            simulations are accepted (1%; for "mcmc" 5%), or the data's errors set a limit.
        particles: in a population: 2000; for the precalibration of "mcmc" 500.
        chains, ess: for "mcmc", as in `uqsa.sample`.
        max_simulations, max_time: after which the last whole population is returned.
        out: a netCDF file for the result. A checkpoint beside it lets the same call go on.
        options: for the simulator: volume, concentration_unit, max_events, leap; or rtol, atol,
            max_steps.
    """
    if method not in _PARTICLES:
        raise UqsaError(f"unknown method {method!r}; choose from {', '.join(_PARTICLES)}")
    job = Job(max_time=max_time, out=out, seed=seed)
    check_count("chains", chains, 4, 4096)
    if not ESS <= ess <= 500 * chains:
        raise UqsaError(f"ess must lie between {ESS} and 500 for each chain, not {ess}")
    if not (
        isinstance(max_simulations, int | float | np.integer) and 1 <= max_simulations < math.inf
    ):
        raise UqsaError(f"max_simulations must be a positive number, not {max_simulations!r}")
    if distance is not None and not callable(distance):
        raise UqsaError(
            f"distance must be a function of a batch of values, not {distance!r}; "
            "leave it out for the Euclidean distance"
        )
    settings: dict[str, Any] = {"method": method, "distance": "user's" if distance else "euclidean"}
    fitted = None
    if isinstance(model, Model):
        fitted = model if prior is None else model.with_prior(prior)
        refuse_recount(fitted.prior.history, fitted.protocols)
        prior, chosen = fitted.prior, _simulation(model, simulator, options)
        running: dict[str, Any] = chosen | {"threads": threads}
        # Predictions are stochastic if there is a "simulation".
        settings["solver" if chosen["method"] == "ode" else "simulation"] = chosen
        with job.deadline.with_grace():
            if "simulation" in settings:
                _try_once(fitted, running)
            measure = (
                distances.measure_values(fitted, running, distance)
                if distance
                else distances.measure_errors(fitted, running)
            )
    elif not callable(model) or prior is None or simulator or options:
        raise UqsaError(
            "abc takes a model with its options, or a function of (θ, rng) with a prior"
        )
    else:
        measure = distances.measure_function(model, distance)
    space = Space(prior, map_rows)
    in_errors = bool(fitted and not distance)
    schedule = _schedule(
        method,
        space.size,
        particles,
        threshold,
        min_acceptance,
        int(max_simulations),
        in_errors=in_errors,
    )
    settings |= dataclasses.asdict(schedule) | (
        {"chains": chains, "ess": ess} if method == "mcmc" else {}
    )
    with driving(), job.deadline.with_grace():
        # A small budget lowers these two, and raising it must not make this another run.
        asked = settings | {"particles": particles, "calibration": None}
        identity: dict[str, Any] = {"other settings": asked, "another prior": prior.to_json()}
        identity["another model or other data"] = fitted and fitted.hash
        if job.resumable and not in_errors:  # a user's function has no hash, but it has values
            rng = np.random.default_rng(0)
            identity["another distance"] = measure(prior.sample(8, rng), math.inf, rng).distances
        kinds = AbcState, Accounts, Generations, Population, Mixture, AbcChains
        state = job.resume(
            identity, kinds, lambda: AbcState(Accounts(job.seed), Generations.start(space))
        )
        cut_short = None
        with progress("ABC", None, "simulations") as show:

            def between() -> None:
                show(state.accounts.simulations)
                job.keep_if_due(state)

            budget = Budget(
                measure, state.accounts, int(max_simulations), job.deadline.passed, between
            )
            try:
                _run(state, schedule, settings, space, budget)
            except Exhausted as end:
                cut_short = str(end)
                job.keep(state)
        posterior = conclude(
            state, space, settings, fitted, cut_short=cut_short, resumable=job.resumable
        )
    job.deliver(posterior, finished=not cut_short)
    return posterior


def _simulation(model: Model, simulator: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Model.simulate`."""
    options = {name: value for name, value in options.items() if value is not None}
    if simulator is None:
        stochastic = options.keys() & _STOCHASTIC or (
            not options and is_small(model.problem, model.libraries)
        )
        simulator = "ssa" if stochastic else "ode"
    if simulator not in ("ssa", "tau", "ode"):
        raise UqsaError(f"unknown simulator {simulator!r}; choose from ssa, tau, ode")
    known = _DETERMINISTIC if simulator == "ode" else _STOCHASTIC
    check_options(options, known, f"abc with simulator={simulator!r}", beside=abc)
    plain = {name: x.item() if isinstance(x, np.generic) else x for name, x in options.items()}
    return {"method": simulator, **plain}


def _try_once(model: Model, options: dict[str, Any]) -> None:
    """Raises now, and by name, for a law or a volume with which no simulation would work."""
    brief: dict[str, Any] = options | {"max_events": 10_000}
    with Deadline.after(None).enforced():  # it is brief, but may have to wait for the compiler
        model.simulate(repeats=1, seed=0, **brief)


def _schedule(
    method: str,
    size: int,
    particles: int | None,
    threshold: float | None,
    min_acceptance: float | None,
    max_simulations: int,
    *,
    in_errors: bool,
) -> Schedule:
    if not size:
        raise UqsaError("the model has no free parameters")
    least = 40 + 8 * size
    if particles is None:
        particles = max(min(_PARTICLES[method], max_simulations // 5), least)
    particles = check_count("particles", particles, least, 1_000_000)
    if particles > max_simulations:
        raise UqsaError(
            f"{max_simulations:,} simulations cannot make a population of {particles:,} particles"
        )
    if threshold is not None and not 0 <= threshold < math.inf:
        raise UqsaError(f"threshold must be a distance, 0 or more, not {threshold}")
    if min_acceptance is not None and not (0 < min_acceptance < 1 and threshold is None):
        raise UqsaError("min_acceptance lies between 0 and 1, and takes the place of a threshold")
    calibration = max(min(_CALIBRATION[method] * particles, max_simulations // 5), particles)
    check_size(f"{calibration:,} particles of {size:,} parameters", calibration, size)
    target = None if threshold is None else float(threshold)
    return Schedule(
        particles, calibration, target, min_acceptance or _MIN_ACCEPTANCE[method], in_errors
    )


def _run(
    state: AbcState, schedule: Schedule, settings: dict[str, Any], space: Space, budget: Budget
) -> None:
    state.generations.run(schedule, space, budget)
    if settings["method"] == "smc":
        state.generations.even_out(schedule.particles, space, budget)
    elif state.generations.whole:
        state.chains = state.chains or AbcChains.start(
            state.generations.whole, settings["chains"], settings["ess"], space, state.accounts.seed
        )
        state.chains.run(settings["ess"], space, budget)
