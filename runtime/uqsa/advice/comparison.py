"""`uqsa.compare`: rival models of the same data, by evidence, leave-one-out, AIC and BIC."""

import math
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from uqsa.advice.leave_one_out import LeaveOneOut, leave_one_out, standard_error
from uqsa.advice.same_data import check_same_data, fitted_model, matching_columns, measurements
from uqsa.core.data.listing import counted, listed
from uqsa.core.errors import UqsaError
from uqsa.core.types import Array
from uqsa.model.model import Model
from uqsa.optimise import Fit, fit
from uqsa.posterior.posterior import Posterior
from uqsa.target.job import MAX_TIME

COLUMNS = (
    *("log_evidence", "log_evidence_error", "probability", "probability_error"),
    *("elpd_loo", "elpd_loo_error", "elpd_difference", "elpd_difference_error"),
    *("p_loo", "pareto_k", "max_log_likelihood", "parameters", "aic", "bic", "converged"),
)
Rivals = Mapping[str, Posterior | Fit]


class Comparison(NamedTuple):
    """`cautions` say why a number may mislead, and `notes` why one is missing."""

    table: pd.DataFrame
    cautions: list[str]
    notes: list[str]


def compare(
    results: Rivals, *, max_time: float | None = MAX_TIME, threads: int | None = None
) -> pd.DataFrame:
    """A row for each posterior or fit, by name. They must be of the same data.

    The best has the highest `log_evidence`, `probability` and `elpd_loo`, and the lowest `aic` and
    `bic`. What cannot be computed is NaN. `attrs["remarks"]` says why, and repeats the warnings.

    Args:
        results: leave-one-out, AIC and BIC need their models, so open a stored one with its model.
        max_time: seconds for each search for the maximum of the likelihood.
    """
    table, cautions, _ = comparison(results, max_time, threads)
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return table


def comparison(
    results: Rivals, max_time: float | None = MAX_TIME, threads: int | None = None
) -> Comparison:
    _check(results)
    table = pd.DataFrame(math.nan, pd.Index(list(results), name="model"), list(COLUMNS))
    table["parameters"] = [len(result.parameters) for result in results.values()]
    table["converged"] = [result.converged for result in results.values()]
    found = Comparison(table, [], [])
    if unchecked := check_same_data(results):
        found.cautions.append(f"That the data of {_quoted(unchecked)} are the same is not checked.")
    for name, result in results.items():
        if not result.converged:
            problems = " ".join(result.problems)
            found.cautions.append(f"{name!r} did NOT CONVERGE; do not quote its row. {problems}")
    models = {name: fitted_model(result) for name, result in results.items()}
    _add_evidence(found, results)
    _add_leave_one_out(found, results, models)
    for name, result in results.items():
        _add_criteria(found, name, result, models[name], max_time, threads)
    found.cautions.extend(_on_densities(results, models))
    if bare := [x for x, result in results.items() if result.origin and not result.model]:
        found.notes.append(
            f"Leave-one-out and the search for the likelihood's maximum need the model of "
            f"{_quoted(bare)}: give it to open_result, or with --models."
        )
    table.attrs["remarks"] = [*found.cautions, *found.notes]
    return found


def _check(results: Rivals) -> None:
    if not isinstance(results, Mapping) or len(results) < 2:
        raise UqsaError(
            'give two results or more by name, as in compare({"a": post_a, "b": post_b})'
        )
    for name, result in results.items():
        if not isinstance(result, Posterior | Fit):
            raise UqsaError(
                f"{name!r} is a {type(result).__name__}, but compare takes what uqsa.sample, "
                "uqsa.fit or uqsa.open_result gives"
            )


def _quoted(names: list[str]) -> str:
    return listed([repr(name) for name in names])


def _kind(result: Posterior | Fit) -> str:
    """Of its likelihood: "model", "custom", or "none" for ABC."""
    if isinstance(result, Fit):
        return result.likelihood
    return "none" if result.threshold is not None else str(result.settings.get("likelihood"))


def _add_evidence(found: Comparison, results: Rivals) -> None:
    """The models are equally probable beforehand. Errors are Monte Carlo's, to first order."""
    table = found.table
    for name, result in results.items():
        if isinstance(result, Posterior) and result.log_evidence is not None:
            table.loc[name, "log_evidence"] = result.log_evidence
            table.loc[name, "log_evidence_error"] = result.log_evidence_error
    if lacking := list(table.index[table["log_evidence"].isna()]):
        found.notes.append(
            f"There are no probabilities, as there is no evidence for {_quoted(lacking)}. It takes "
            "a converged run of uqsa.sample whose estimate is sure."
        )
        found.cautions.extend(_on_priors({x: y for x, y in results.items() if x not in lacking}))
        return
    p = softmax(table["log_evidence"].to_numpy())
    slopes = np.diag(p) - np.outer(p, p)
    table["probability"] = p
    table["probability_error"] = np.linalg.norm(
        slopes * table["log_evidence_error"].to_numpy(), axis=1
    )
    found.cautions.extend(_on_priors(results))


def _on_priors(results: Rivals) -> list[str]:
    priors = {name: result.prior.describe() for name, result in results.items()}
    lines, shared = [], dict[str, None]()
    for name, own in priors.items():
        defaults = [x for x, text in own.items() if text.endswith("(default)")]
        common = [x for x in defaults if all(other.get(x) == own[x] for other in priors.values())]
        shared |= dict.fromkeys(common)
        if alone := [x for x in defaults if x not in common]:
            lines.append(
                f"The evidence of {name!r} hangs on the default prior of {listed(alone)}. For each "
                "parameter that the data fix, a prior ten times as wide would lower it by 2.3. "
                "State the priors, or go by leave-one-out."
            )
    if shared:
        lines.append(
            f"Each evidence hangs on the default prior of {listed(list(shared))}. That cancels "
            "only as far as the models give these parameters similar values."
        )
    learnt = {tuple(sorted(x for d in r.prior.history for x in d.marks)) for r in results.values()}
    if len(learnt) > 1:
        lines.append("The priors were not learnt from the same earlier data, which favours one.")
    return lines


def _add_leave_one_out(
    found: Comparison, results: Rivals, models: Mapping[str, Model | None]
) -> None:
    table, scores = found.table, dict[str, LeaveOneOut]()
    for name, result in results.items():
        if isinstance(result, Fit) or _kind(result) != "model":
            found.notes.append(
                f"Leave-one-out of {name!r} takes a posterior by the model's own likelihood."
            )
        elif (model := models[name]) and model.noise_model.measured.size:
            scores[name] = own = leave_one_out(result, model)
            numbers = own.elpd.sum(), standard_error(own.elpd), own.effective_parameters
            table.loc[name, ["elpd_loo", "elpd_loo_error", "p_loo"]] = list(numbers)
            table.loc[name, "pareto_k"] = own.pareto_k.max()
            if own.unreliable:
                found.cautions.append(
                    f"Leave-one-out of {name!r} is unreliable, and likely too high: Pareto's k is "
                    f"above {own.limit:.2f} for {own.unreliable:,} of "
                    f"{counted(len(own.elpd), 'value')}, which alone move the fit much."
                )
    best = max(scores, key=lambda name: scores[name].elpd.sum(), default="")
    for name, own in scores.items():
        difference = _paired(results[name], own.elpd, results[best], scores[best].elpd)
        table.loc[name, "elpd_difference"] = difference.sum()
        table.loc[name, "elpd_difference_error"] = standard_error(difference)


def _paired(one: Posterior | Fit, terms: Array, other: Posterior | Fit, others: Array) -> Array:
    """The differences for the same measurement, which may stand in another place."""
    left, right = measurements(one), measurements(other)
    assert left is not None and right is not None
    i, j = (
        x.sort_values(matching_columns(left, right), kind="stable").index for x in (left, right)
    )
    return terms[i] - others[j]


def _add_criteria(
    found: Comparison,
    name: str,
    result: Posterior | Fit,
    model: Model | None,
    max_time: float | None,
    threads: int | None,
) -> None:
    if isinstance(result, Fit) and result.objective == "likelihood":
        best = result
    elif model and _kind(result) == "model" and model.noise_model.measured.size:
        best = _most_likely(result, model, max_time, threads)
        if not best.converged:
            found.cautions.append(
                f"AIC and BIC of {name!r} may be too high. {' '.join(best.problems)}"
            )
    else:
        if _kind(result) != "model":
            found.notes.append(f"AIC and BIC of {name!r} take a fit with objective='likelihood'.")
        return
    size, deviance = len(result.parameters), -2 * best.log_likelihood
    count = sum(len(marks) for _, marks in result.origin.data or ()) if result.origin else 0
    count = len(model.noise_model.measured) if model else count
    penalty = math.log(count) if count else math.nan
    numbers = best.log_likelihood, deviance + 2 * size, deviance + penalty * size
    found.table.loc[name, ["max_log_likelihood", "aic", "bic"]] = list(numbers)


def _most_likely(
    result: Posterior | Fit, model: Model, max_time: float | None, threads: int | None
) -> Fit:
    """Neither a draw nor the posterior's mode is that maximum, but the search starts there too."""
    if isinstance(result, Fit):
        start = result.theta
    else:
        draws = result.draws.reshape(-1, len(result.parameters))
        start = draws[np.argmax(result.sample_stats.get("log_likelihood", 0))]
    seed, near = result.seed, model.with_nominal(start)
    return fit(
        near, result.prior, objective="likelihood", max_time=max_time, seed=seed, threads=threads
    )


def _on_densities(results: Rivals, models: Mapping[str, Model | None]) -> list[str]:
    """A model's own density is that of the measurement on any scale, so only these need care."""
    lines = []
    if own := [name for name, result in results.items() if _kind(result) == "custom"]:
        lines.append(
            f"The likelihood of {_quoted(own)} is your own. It must be a density of the same "
            "values as the others', with its normalising constant."
        )
    counting = {
        sum(
            int(np.isin(at, model.noise_model.measured).sum())
            for output, at in model.data_rows.by_output.items()
            if model.manifest.outputs[output].family.counts
        )
        for model in filter(None, models.values())
    }
    if len(counting) > 1:
        lines.append(
            "Probabilities of counts are compared with densities. That is fair only where the "
            "deviation is well above 1."
        )
    return lines
