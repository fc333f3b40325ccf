"""What a run has shown, and whether it can be trusted."""

from typing import Any

import numpy as np

from uqsa.core.data.listing import joined
from uqsa.core.types import Array
from uqsa.mcmc.chains import draws_of, pooled
from uqsa.mcmc.course import Course
from uqsa.mcmc.options import SamplerOptions
from uqsa.mcmc.origins import Origins
from uqsa.mcmc.pace import Pace, spoken
from uqsa.optimise.ends import Ends
from uqsa.posterior.diagnostics import diagnose
from uqsa.posterior.evidence import DRAWS
from uqsa.posterior.posterior import Posterior
from uqsa.posterior.record import Origin
from uqsa.target.job import Job, map_rows
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target
from uqsa.target.tolerance import Accuracy, tightening_notes

SEARCH = "the search for modes"

_CROWDED = (
    "There are so many modes of like mass that the search may have missed some. Try "
    "method 'auto', more temperatures, or bounds that rule out mirror images."
)
_NAMED = 5  # slow parameters, at most


def conclude(
    course: Course,
    options: SamplerOptions,
    target: Target,
    job: Job,
    pace: Pace,
    *,
    doubt: str,
    hurried: bool,
) -> Posterior:
    """`doubt` is what to say if the search did not agree; `hurried`, that time cut it short."""
    traces, likelihood, account = course.traces, target.likelihood, course.account()
    draws, found, finished = (
        target.to_theta(draws_of(traces)),
        course.judgement,
        course.phase == "finished",
    )
    diagnostics = found.diagnostics if found and finished else diagnose(draws, map_rows)
    problems = diagnostics.problems(target.prior.names, options.ess)
    notes = tightening_notes(course.tolerance.rtol, "rtol" in likelihood.solver)
    if not hurried:
        doubts = [doubt] * (not course.origins.agreed)
        if account.travelled:
            notes += doubts
        else:
            problems += doubts + [_CROWDED] * course.origins.laplace.crowded
    problems += (found.problems if found else []) + account.problems
    problems += course.tolerance.problems(target, warming_up=course.phase == "warm-up")
    if stage := SEARCH if hurried else None if finished else course.phase:
        problems += _outlook(course, diagnostics.shortfalls(options.ess), target, pace)
        problems.append(time_problem(job, stage))
    if likelihood.lacks_data:
        notes.append("The model has no measured data, so these are draws from the prior.")
    evidence = found.evidence if found and not problems else None
    notes += ["There is no log evidence: its estimate was too uncertain."] * (
        not (problems or evidence)
    )
    if found and found.missed and not found.leaves_out_mass:
        notes.append(f"Minor modes with about {found.missed:.1%} of the mass were not visited.")

    statistics = search_statistics(course.origins, pooled(traces, DRAWS), target) | {
        **solver_statistics(course.tolerance.accuracy, likelihood),
        **account.statistics,
        "replicas": [trace.rows.shape[1] for trace in traces],
        "replica_evidences": found.evidences if found and finished else [],
        "sweeps": traces[0].seen,
        "thinning": traces[0].stride,
        "cut_short": bool(stage),
    }
    log_likelihood = np.concatenate([trace.log_factors[..., 1] for trace in traces]).copy()
    posterior = Posterior(
        draws=draws,
        prior=target.prior,
        seed=job.seed,
        settings=options.recorded(likelihood, job.max_time),
        sample_stats={
            "log_likelihood": log_likelihood,
            "lp": log_likelihood + target.prior.logpdf(draws),
        },
        statistics=statistics,
        problems=problems,
        notes=notes + account.notes,
        log_evidence=evidence[0] if evidence else None,
        log_evidence_error=evidence[1] if evidence else None,
        origin=Origin.of_likelihood(likelihood),
        model=likelihood.model,
    )
    posterior.diagnostics = diagnostics
    return posterior


def _outlook(course: Course, shortfalls: Array, target: Target, pace: Pace) -> list[str]:
    """Which parameters hold up a run that was cut short, and for how long."""
    slow = [target.prior.names[i] for i in np.argsort(-shortfalls) if shortfalls[i] > 1]
    if not slow:
        return []
    text = f"The slowest to mix {'are' if slow[1:] else 'is'} {joined(slow[:_NAMED])}."
    # The draws of warm-up do not count.
    sweeps = course.traces[0].seen * (shortfalls.max() - (course.phase != "warm-up"))
    made, left = course.sweeps
    if left is None:  # a warm-up with no end in sight doubles its work
        sweeps = max(sweeps, made)
    if seconds := pace.seconds_for(sweeps):
        text += f" At this pace the run needs roughly {spoken(seconds)} more."
    return [text]


def time_problem(job: Job, stage: str) -> str:
    again = "Run it again to go on from the checkpoint, or raise" if job.resumable else "Raise"
    return (
        f"The time limit of {job.max_time:g} s came during {stage}. {again} max_time; fewer "
        "free parameters or narrower priors also help."
    )


def work_statistics(ends: Ends | None, likelihood: Likelihood) -> dict[str, Any]:
    return {
        "evaluations": likelihood.evaluations,
        "failures": dict(likelihood.failures),
        "starts": ends.count if ends else 0,
    }


def solver_statistics(accuracy: Accuracy, likelihood: Likelihood) -> dict[str, Any]:
    rtol, error = accuracy
    found: dict[str, Any] = {"tolerance_factor": round(rtol / likelihood.first_rtol, 12)}
    if likelihood.model:
        found |= {"rtol": rtol, "solver_error": error if np.isfinite(error) else None}
    return found


def search_statistics(origins: Origins, u: Array, target: Target) -> dict[str, Any]:
    """Of the work done, and of the modes with their shares of the draws u (n, p)."""
    laplace = origins.laplace
    return work_statistics(origins.ends, target.likelihood) | {
        "modes": target.to_theta(laplace.mixture.means[: len(laplace.shares)]).tolist(),
        "mode_shares": laplace.occupancy(u).tolist(),
    }
