"""`uqsa.profile`: what the data alone say of parameters, formulas in them and predictions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from uqsa.core.checks import check_level
from uqsa.core.data.formulas import is_formula
from uqsa.core.errors import TimeLimitError, UqsaError
from uqsa.core.types import Array, Communicator
from uqsa.model.model import Model
from uqsa.optimise.fitting import best_fit
from uqsa.optimise.optimum import Fit
from uqsa.optimise.profiles.holding import Holding
from uqsa.optimise.profiles.intervals import Profile, profile_of
from uqsa.optimise.profiles.pulling import Pulling
from uqsa.optimise.profiles.quantities import Predictions
from uqsa.optimise.profiles.tracing import Tracing
from uqsa.optimise.profiles.walk import Tracer
from uqsa.parallel import mpi
from uqsa.parallel.deadline import Deadline
from uqsa.posterior.formulas import Formulas, Given, labelled
from uqsa.posterior.transfer import Chosen
from uqsa.priors import Prior
from uqsa.target.job import MAX_TIME, Job, driving
from uqsa.target.likelihood import BatchFunction, ValuesFunction, likelihood_of
from uqsa.target.own_likelihood import own_parameters
from uqsa.target.target import Objective
from uqsa.target.tolerance import ChosenSolverOptions, accuracy_problems


@mpi.collective
def profile(
    model: Model | BatchFunction,
    best: Fit | ArrayLike | None = None,
    *,
    prior: Prior | None = None,
    likelihood: ValuesFunction | None = None,
    parameters: Sequence[str] | None = None,
    formulas: Given | None = None,
    experiments: Chosen = None,
    times: ArrayLike | None = None,
    variables: str | Sequence[str] | None = None,
    level: float = 0.95,
    effort: float = 1.0,
    starts: int | None = None,
    max_time: float | None = MAX_TIME,
    seed: int | None = None,
    threads: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int | None = None,
    comm: Communicator | None = None,
) -> Profile:
    """Intervals from the data alone. Of the prior, only bounds and widths are used.

    Args:
        model, prior, likelihood: as in `uqsa.sample`.
        best: a `Fit` or a θ, from which the likelihood is first maximised; by default a new fit.
        parameters: those to profile; the others still follow. By default all, unless something
            else is asked for.
        formulas: in the parameters' linear values, such as "k_off/k_on", or a mapping from names
            to such. They may also stand among the `parameters`.
        experiments, times, variables: any of these asks for predictions, as in `Posterior.predict`.
        effort, starts: for the new fit, as in `uqsa.fit`.
        max_time: seconds after which the open ends are marked as unfinished; None for no limit.
            The new fit may take half.
    """
    check_level(level)
    if best is not None and (starts is not None or effort != 1):
        option = "effort" if starts is None else "starts"
        raise UqsaError(f"{option}= is for a new fit, so it cannot go with a given one")
    deadline = Deadline.after(max_time)
    solver = ChosenSolverOptions.of(rtol=rtol, atol=atol, max_steps=max_steps, threads=threads)
    if prior is None and isinstance(best, Fit):
        if not isinstance(model, Model):
            prior = best.prior
        elif likelihood is not None and best.likelihood == "custom":
            prior = best.prior.subset(own) if (own := own_parameters(model, best.prior)) else None
    with driving():
        target = Objective(likelihood_of(model, prior, likelihood, solver), use_prior=False)
        if isinstance(best, Fit) and (best.likelihood, target.likelihood.kind) == (
            "custom",
            "model",
        ):
            raise UqsaError(
                "that fit has a likelihood of its own; pass the same likelihood=, or leave "
                "the fit out to profile the model's"
            )
        predictions = None
        if any(x is not None for x in (experiments, times, variables)):
            chosen = experiments, times, variables
            predictions = Predictions(target.likelihood, *chosen, solver.keywords)
        tracers = _tracers(target, parameters, formulas, predictions)
        if best is None:
            job = Job(max_time=max_time, out=None, seed=seed)
            job.deadline = deadline.moved(-1 / 2)
            function = likelihood_of(model, prior, likelihood, solver)
            best = best_fit(function, job, effort=effort, starts=starts)
        limit = float(ndtri((1 + level) / 2))
        first = target.coordinates.from_theta(_starts(best, target))
        tracing = Tracing(target, tracers, limit, first)
        problems = list(best.problems) if isinstance(best, Fit) else []
        try:
            with deadline.enforced():
                if not tracing.run():
                    problems.append(
                        "The profiles kept finding better fits, so the intervals are unsure."
                    )
        except TimeLimitError:
            tracing.break_off(deadline)
            problems.append(f"The time limit of {max_time:g} s left profiles unfinished.")
        problems += accuracy_problems(tracing.accuracy, target.likelihood.solver)
        seed = best.seed if isinstance(best, Fit) else None
        return profile_of(tracing, level, list(dict.fromkeys(problems)), predictions, seed)


def _tracers(
    target: Objective,
    parameters: Sequence[str] | None,
    formulas: Given | None,
    predictions: Predictions | None,
) -> list[Tracer[Any]]:
    names, likelihood = target.prior.names, target.likelihood
    wanted = [parameters] if isinstance(parameters, str) else list(parameters or ())
    among = [x for x in wanted if x not in names and (is_formula(x) or "=" in str(x))]
    texts = [*labelled(among).items(), *labelled(formulas or ()).items()]
    held = [x for x in wanted if x not in among] if wanted or texts or predictions else list(names)
    tracers: list[Tracer[Any]] = [Holding(target, held)] if held else []
    if texts:
        derived = Formulas(dict(texts), names, likelihood.scales, likelihood.model)
        tracers.append(Pulling(target, derived, solved=False))
    if predictions:
        tracers.append(Pulling(target, predictions, solved=True))
    labels = [*held, *(label for label, _ in texts), *(predictions.labels if predictions else ())]
    if twice := [label for label, count in Counter(labels).items() if count > 1]:
        raise UqsaError(f"{twice[0]!r} is asked for twice")
    return tracers


def _starts(best: Fit | ArrayLike, target: Objective) -> Array:
    names, model = target.prior.names, target.likelihood.model
    if isinstance(best, Fit):
        unused = set(model.noise_parameters if model else ()) - set(names)
        kept = [i for i, name in enumerate(best.parameters) if name not in unused]
        if tuple(best.parameters[i] for i in kept) != names:
            raise UqsaError("that fit has other parameters than this model")
        return best.modes.to_numpy(float)[:, 3:].take(kept, axis=1)
    theta = np.asarray(best, dtype=float)
    if theta.shape != (len(names),):
        raise UqsaError(f"best must be a Fit or a θ of {len(names)} values")
    return theta[None]
