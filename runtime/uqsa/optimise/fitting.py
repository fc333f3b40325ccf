"""`uqsa.fit`: the search for the best of many local optima."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from uqsa.core.errors import TimeLimitError, UqsaError
from uqsa.core.types import Communicator, PathLike
from uqsa.model.model import Model
from uqsa.optimise.modes import Modes, distinct_modes
from uqsa.optimise.optimum import OBJECTIVES, Fit, fit_of
from uqsa.optimise.search import STATES, Search, searched
from uqsa.optimise.settings import SearchSettings
from uqsa.optimise.spreads import spreads_at, unknown_spreads
from uqsa.parallel import mpi
from uqsa.priors import Prior
from uqsa.priors.history import refuse_recount
from uqsa.target.job import MAX_TIME, Job, claims_out, driving, identity_of
from uqsa.target.likelihood import BatchFunction, Likelihood, ValuesFunction, likelihood_of
from uqsa.target.target import Objective, Target
from uqsa.target.tolerance import Accuracy, ChosenSolverOptions, accuracy_problems

_FINISHING = 0.1  # of the time: half for polishing the modes, and half for their curvature


@mpi.collective
@claims_out
def fit(
    model: Model | BatchFunction,
    prior: Prior | None = None,
    *,
    likelihood: ValuesFunction | None = None,
    objective: str = "posterior",
    effort: float = 1.0,
    starts: int | None = None,
    max_time: float | None = MAX_TIME,
    out: PathLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int | None = None,
    comm: Communicator | None = None,
) -> Fit:
    """Searches from many starts for the maximum of the posterior density of θ.

    Args:
        model, prior, likelihood: as in `uqsa.sample`.
        objective: "likelihood" for the maximum likelihood, within the prior's bounds.
        effort: scales the search, which goes on until independent populations of starts agree.
        starts: a fixed number of starts, in place of that rule.
        max_time: seconds after which the best so far is returned; None for no limit.
        out: a netCDF file for the result. A checkpoint beside it lets the same call go on after
            an interruption or after `max_time`.
        threads, rtol, atol, max_steps: the solver's. Without `rtol`, the tolerance is tightened
            until the log-likelihood is right to 0.01.
    """
    if objective not in OBJECTIVES:
        raise UqsaError(f"objective must be 'posterior' or 'likelihood', not {objective!r}")
    solver = ChosenSolverOptions.of(rtol=rtol, atol=atol, max_steps=max_steps, threads=threads)
    job = Job(max_time=max_time, out=out, seed=seed)
    with driving():
        function = likelihood_of(model, prior, likelihood, solver)
        return best_fit(function, job, objective=objective, effort=effort, starts=starts)


def best_fit(
    likelihood: Likelihood,
    job: Job,
    *,
    objective: str = "posterior",
    effort: float = 1.0,
    starts: int | None = None,
) -> Fit:
    """`fit`, once it has a likelihood."""
    settings, deadline = SearchSettings.of(likelihood, effort, starts), job.deadline
    target = Objective(likelihood, use_prior=objective == "posterior")
    if objective == "posterior" and likelihood.model:
        refuse_recount(likelihood.prior.history, likelihood.model.protocols)
    search, cut_short = _searched(target, settings, objective, job)
    ends = search.ends

    target.out_of_time = deadline.moved(-_FINISHING / 2).passed
    modes = _best_so_far(target, search)
    values, spreads = np.full(1, np.nan), unknown_spreads(target, modes.u[0])
    with deadline.with_grace(), suppress(TimeLimitError):
        values = likelihood(target.to_theta(modes.u))
        if np.isfinite(ends.best) or not cut_short:
            found = distinct_modes(target, ends)
            modes, values = found, likelihood(target.to_theta(found.u))
            spreads = unknown_spreads(target, modes.u[0])  # in case time ends now
            spreads = spreads_at(target, modes.u[0])
    search = search.improved_to(modes.neg_log_p[0])
    problems = [] if search.agreed else [search.disagreement()]
    if cut_short := cut_short or target.out_of_time():
        problems = [f"The time limit of {job.max_time:g} s cut the search short."]
        problems += ["Run it again to go on from the checkpoint."] * job.resumable
    problems += accuracy_problems(modes.accuracy, likelihood.solver)
    best = fit_of(target, search, modes, values, spreads, objective, job.seed, problems)
    job.deliver(best, finished=not cut_short)
    return best


def _searched(
    target: Target, settings: SearchSettings, objective: str, job: Job
) -> tuple[Search, bool]:
    """Takes up the job's checkpoint, and keeps one."""
    likelihood, deadline = target.likelihood, job.deadline.moved(-_FINISHING)
    identity = identity_of(target, job, asdict(settings) | {"objective": objective})
    state: list[Any] = job.resume(
        identity, STATES, lambda: [Search.empty(target, settings, target.first_points()), 0, {}]
    )
    search, likelihood.evaluations, failures = state
    likelihood.failures, target.out_of_time = Counter(failures), deadline.passed

    def note(search: Search) -> None:
        state[:] = search, likelihood.evaluations, dict(likelihood.failures)
        job.keep_if_due(state)

    search, cut_short = searched(search, target, job.seed, deadline, note)
    if search.failed:
        job.discard()
    else:
        job.keep(state)
    return search, cut_short


def _best_so_far(target: Objective, search: Search) -> Modes:
    """What is known without a simulation: the best end, or else where the search begins."""
    u, ends = np.vstack([search.given, target.centre])[:1], search.ends
    if np.isfinite(ends.best):
        u = ends.u[[ends.neg_log_p.argmin()]]
    ends.restore_rtol(target)
    unknown = np.full((1, target.size, target.size), np.nan)
    accuracy = Accuracy(target.likelihood.rtol, np.nan)
    return Modes(u, np.array([ends.best]), np.array([len(ends.at_best)]), unknown, accuracy)
