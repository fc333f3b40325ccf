"""`Fit`: the best of the optima that a search found, and what the data leave open about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqsa.core.types import Array
from uqsa.display.citations import Paragraph
from uqsa.display.result import failure_remarks, with_roles
from uqsa.display.style import panels
from uqsa.optimise.modes import Modes
from uqsa.optimise.search import Search
from uqsa.optimise.spreads import NARROWED, ON_BOUND, POORLY, Spreads
from uqsa.optimise.stored import Estimate
from uqsa.posterior import methods
from uqsa.posterior.formulas import Formulas, Given
from uqsa.target.target import Objective
from uqsa.target.tolerance import tightening_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OBJECTIVES = ("posterior", "likelihood")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimate):
    """The best fit, with θ on the declared scales.

    Attributes:
        modes: a row per distinct optimum, the best first: log_posterior, log_likelihood, how many
            starts `found` it, and its θ.
        poorly_determined: a row per direction in which the data do not halve the prior's width:
            the `width` that is left, as a share of the prior's, and the direction's unit vector in
            prior widths (of the logarithm, for a positive linear parameter).
        covariance: of θ, by the curvature at the optimum and no wider than the prior; a first
            look only.
        marks: for each parameter, whether it is on its bound or poorly determined.
        reached: the value of the objective at which each start ended, in their order.
        population: the number of each start's population.
        agreeing: how many populations found the best optimum, independently of each other.
        search: the sizes that the search had.

    What `max_time` left no time for is NaN.
    """

    kind = "fit"

    log_posterior: float
    modes: pd.DataFrame
    poorly_determined: pd.DataFrame
    covariance: Array
    uncapped: Array  # times its transpose, the covariance by the curvature alone
    prior_widths: Array  # the units of `poorly_determined`, on the declared scales
    marks: Sequence[str]
    reached: Array
    population: NDArray[np.int64]
    agreeing: int
    search: Mapping[str, float | None]
    objective: str
    seed: int
    evaluations: int
    failures: Mapping[str, int]

    @property
    def deviations(self) -> Array:
        """Of θ, from the `covariance`."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def converged(self) -> bool:
        """Whether independent populations agreed on the best optimum, and its value is right."""
        return not self.problems

    @property
    def _loose(self) -> list[str]:
        return [x for x, mark in zip(self.parameters, self.marks, strict=True) if POORLY in mark]

    def methods(self) -> str:
        """A paragraph for a paper on what was run, followed by its references."""
        return str(self.paragraph)

    @property
    def paragraph(self) -> Paragraph:
        """Like a posterior's, it reads only what is stored."""
        is_likelihood = self.objective == "likelihood"
        what = f"The maximum-{'likelihood' if is_likelihood else 'a-posteriori'} estimate"
        sizes = len(self.reached), len(np.unique(self.population)), self.agreeing
        sentences = [
            methods.subject(self, what, "computed"),
            methods.errors(self.likelihood, self.origin),
            "The prior gave only the bounds." if is_likelihood else methods.priors(self.prior),
            methods.solver(self.rtol) if self.rtol else "",
            methods.search(*sizes, is_fixed=bool(self.search.get("starts"))),
            "Deviations are from the curvature at the optimum, limited by the prior's.",
            methods.failures(self.failures, self.evaluations),
        ]
        return methods.assembled(self.problems, sentences)

    def summary(self, formulas: Given | None = None) -> pd.DataFrame:
        """A row per parameter, or else per formula in their linear values, such as "k_off/k_on"."""
        if formulas is not None:
            return self._of_formulas(Formulas(formulas, self.parameters, self.scales, self.model))
        columns = {
            "scale": self.scales,
            "value": self.theta,
            "sd": self.deviations,
            "note": self.marks,
            "prior": list(self.prior.describe().values()),
        }
        table = pd.DataFrame(columns, index=pd.Index(self.parameters, name="parameter"))
        return with_roles(table, self.observation_parameters)

    def _of_formulas(self, formulas: Formulas) -> pd.DataFrame:
        (values,), (slopes,) = formulas.with_slopes(self.theta[None])
        deviations = np.sqrt(np.maximum(np.vecdot(slopes @ self.covariance, slopes), 0))
        uncapped = np.linalg.norm(slopes @ self.uncapped, axis=1)
        poorly = uncapped > NARROWED * np.linalg.norm(slopes * self.prior_widths, axis=1)
        # The curvature does not tell how far a parameter on its bound would go without it.
        bound = (slopes[:, [ON_BOUND in mark for mark in self.marks]] != 0).any(axis=1)
        notes = np.select([poorly, bound], [POORLY, "depends on a bound"], "")
        columns = {"value": values, "sd": deviations, "note": notes}
        return pd.DataFrame(columns, index=pd.Index(formulas.labels, name="formula"))

    @property
    def remarks(self) -> list[str]:
        found, count = int(self.modes.to_numpy()[0, 2]), len(self.poorly_determined)
        lines = [
            f"{self.agreeing} of {len(np.unique(self.population))} independent populations, and "
            f"{found} of their {len(self.reached)} starts, reached this optimum (seed {self.seed})."
        ]
        if len(self.modes) > 1:
            column = self.modes.iloc[:, OBJECTIVES.index(self.objective)]
            lines[0] += f" The next is lower by {column.iloc[0] - column.iloc[1]:.3g}."
        if count:
            lines.append(
                f"The data leave {count} of {len(self.theta)} directions poorly determined."
            )
        failures = failure_remarks(self.failures, self.evaluations)
        return [*lines, *self.problems, *failures, *self.notes]

    def plot(self) -> Figure:
        """Where the starts ended, best first. A step of several starts is an optimum."""
        figure, (panel,) = panels(1, 5.5, 3.4)
        order = np.argsort(-self.reached, kind="stable")[: np.isfinite(self.reached).sum()]
        gaps = self.reached.max(initial=-np.inf) - self.reached[order]
        panel.plot(np.arange(1, len(gaps) + 1), gaps, ".-", linewidth=0.6, markersize=3)
        bests = np.unique(self.population[order], return_index=True)[1]
        panel.plot(bests + 1, gaps[bests], "o", mfc="none", label="the best of a population")
        panel.legend(loc="upper left")
        panel.set_yscale("symlog", linthresh=1)
        panel.set(xlabel="starts, best first", ylabel=f"log-{self.objective} below the best")
        panel.set_ylim(-0.1, 2 * gaps.max(initial=0) + 1)
        return figure

    def _heading(self) -> str:
        values = f"log-likelihood {self.log_likelihood:.3f}, log-posterior {self.log_posterior:.3f}"
        return f"Maximum of the {self.objective}: {values}" + "; NOT CONVERGED" * bool(
            self.problems
        )


def fit_of(
    target: Objective,
    search: Search,
    modes: Modes,
    log_likelihood: Array,
    spreads: Spreads,
    objective: str,
    seed: int,
    problems: list[str],
) -> Fit:
    """The result, from the log-likelihood at each mode and the spreads at the best."""
    names, likelihood = list(target.prior.names), target.likelihood
    theta = target.to_theta(modes.u)
    log_posterior = log_likelihood + target.prior.objective(theta)
    scores = {
        "log_posterior": log_posterior,
        "log_likelihood": log_likelihood,
        "found": modes.found,
    }
    table = pd.concat([pd.DataFrame(scores), pd.DataFrame(theta, columns=names)], axis=1)
    rtol, error = modes.accuracy if likelihood.model else (None, None)
    return Fit(
        theta=theta[0],
        log_likelihood=float(log_likelihood[0]),
        log_posterior=float(log_posterior[0]),
        modes=table.rename_axis("mode"),
        poorly_determined=spreads.directions.rename_axis("direction"),
        covariance=spreads.covariance,
        uncapped=spreads.uncapped,
        prior_widths=spreads.prior_widths,
        marks=spreads.marks,
        reached=-search.ends.neg_log_p,
        population=search.population,
        agreeing=search.agreeing,
        search=asdict(search.settings),
        objective=objective,
        likelihood=likelihood.kind,
        prior=target.prior,
        scales=likelihood.scales,
        seed=seed,
        evaluations=likelihood.evaluations,
        failures=dict(likelihood.failures),
        problems=problems,
        notes=[*tightening_notes(rtol, "rtol" in likelihood.solver), *spreads.notes],
        rtol=rtol,
        solver_error=error,
        observation_parameters=likelihood.observation_parameters,
        model=likelihood.model,
    )
