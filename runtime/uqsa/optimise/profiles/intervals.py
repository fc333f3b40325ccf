"""`Profile`: the intervals and curves that the walks give."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from uqsa.core.data.listing import counted, joined
from uqsa.core.errors import UqsaError
from uqsa.display.citations import Paragraph, cite
from uqsa.display.result import failure_remarks, with_roles
from uqsa.optimise.profiles.plots import plot_predictions, plot_profiles
from uqsa.optimise.profiles.quantities import Predictions
from uqsa.optimise.profiles.tracing import Tracing
from uqsa.optimise.profiles.walk import Tracer, Walk
from uqsa.optimise.stored import Estimate
from uqsa.posterior import methods
from uqsa.target.tolerance import tightening_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile(Estimate):
    """Likelihood-ratio intervals: of parameters on their declared scales, and of the rest as it is.

    Attributes:
        intervals: a row per parameter, formula or prediction: estimate, lower, upper, bounded (on
            both sides, by the data) and a note. An end that the data leave open is the end of what
            the prior's support allows. One that `max_time` left unfinished is NaN.
        curves: a row per point: parameter, optimum (from which it was traced), value,
            log_likelihood.
        predictions: those of the `intervals`, each with its experiment, row, dose, time and output.
        theta, log_likelihood: the maximum of the likelihood.
        notes: the `problems`, and what else a reader should know.
        rtol, solver_error: as in a `Fit`, for all points of the curves.
        seed: that of the fit from which they were traced; None if that was a plain θ.
    """

    kind = "profile"

    intervals: pd.DataFrame
    curves: pd.DataFrame
    level: float
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    seed: int | None = None

    @property
    def converged(self) -> bool:
        """Whether the fit converged, every profile was finished, and their values are right."""
        return not self.problems

    @property
    def _loose(self) -> list[str]:
        notes = self.intervals["note"].items()
        return [str(x) for x, note in notes if x in self.parameters and "not bounded" in note]

    def methods(self) -> str:
        """A paragraph for a paper on what was run, followed by its references."""
        return str(self.paragraph)

    @property
    def paragraph(self) -> Paragraph:
        """Like a fit's, it reads only what is stored."""
        held = sum(name in self.parameters for name in self.intervals.index)
        predicted = len(self.predictions)
        counts = {"formula": len(self.intervals) - held - predicted, "prediction": predicted}
        pulled = joined([counted(n, noun) for noun, n in counts.items() if n])
        fall = ndtri((1 + self.level) / 2) ** 2 / 2
        sentences = [
            methods.subject(self, "The likelihood", "profiled"),
            methods.errors(self.likelihood, self.origin),
            "The prior gave only the bounds and the lengths of steps.",
            methods.solver(self.rtol) if self.rtol else "",
            f"For {counted(held, 'parameter')}, the value was held in steps while the others were "
            f"optimised again {cite('profile')}." * bool(held),
            f"For {pulled}, the value was moved in steps by an auxiliary measurement of it "
            f"{cite('prediction_profile')}." * bool(pulled),
            f"Each {100 * self.level:g}% interval spans the values at which the log-likelihood is "
            f"within {fall:.3g} of its maximum, by the χ² law with one degree of freedom.",
            f"The data bound {self.intervals['bounded'].sum()} of {len(self.intervals)} on both "
            "sides.",
        ]
        return methods.assembled(self.problems, sentences)

    def summary(self) -> pd.DataFrame:
        if self.intervals.index.isin(self.parameters).all():
            return with_roles(self.intervals, self.observation_parameters)
        return self.intervals.copy()

    def to_frame(self) -> pd.DataFrame:
        return self.curves.copy()

    @property
    def remarks(self) -> list[str]:
        return list(self.notes)

    def plot(self, kind: str = "profiles") -> Figure:
        """The "profiles" with the threshold of the intervals, or the bands of the "predictions"."""
        if kind == "profiles":
            return plot_profiles(self.intervals, self.curves, self.log_likelihood, self.level)
        if kind != "predictions":
            raise UqsaError(f"kind must be 'profiles' or 'predictions', not {kind!r}")
        if self.predictions.empty:
            raise UqsaError("no predictions were profiled; give times= to uqsa.profile")
        return plot_predictions(self.predictions)

    def _heading(self) -> str:
        what = "parameters" if self.intervals.index.isin(self.parameters).all() else "quantities"
        bounded = f"{self.intervals['bounded'].sum()} of {len(self.intervals)} {what}"
        heading = f"Profile likelihoods, {100 * self.level:g}% intervals: the data bound {bounded}"
        return heading + "; NOT CONVERGED" * bool(self.problems)


def _side(tracer: Tracer[Any], walks: list[Walk], side: int) -> tuple[float, str]:
    """The outermost end of the walks from all optima."""
    walks = [walk for walk in walks if walk.side == side]
    if not walks or any(walk.outcome == "unfinished" for walk in walks):
        return np.nan, f"unfinished {'below' if side < 0 else 'above'}"
    return max(map(tracer.end, walks), key=lambda end: (side * end[0], end[1]))


def profile_of(
    tracing: Tracing,
    level: float,
    problems: list[str],
    predictions: Predictions | None,
    seed: int | None,
) -> Profile:
    target, likelihood = tracing.target, tracing.target.likelihood
    walks: dict[str, list[Walk]] = defaultdict(list)
    for walk in tracing.walks:
        walks[walk.name].append(walk)
    rows, curves = {}, []
    for tracer in tracing.tracers:
        for name, scale in zip(tracer.names, tracer.scales, strict=True):
            (lower, below), (upper, above) = (_side(tracer, walks[name], x) for x in (-1, 1))
            note = "; ".join(filter(None, [below, above]))
            estimate = tracer.estimate(name, tracing.optima[0])
            rows[name] = scale, estimate, lower, upper, not note, note
            points = {
                (name, walk.optimum, value, -neg_log_p)
                for walk in walks[name]
                for value, neg_log_p in zip(tracer.values(walk), walk.neg_log_p, strict=True)
            }
            curves += sorted(points)
    headers = ["scale", "estimate", "lower", "upper", "bounded", "note"]
    intervals = pd.DataFrame.from_dict(rows, "index", columns=headers).rename_axis("parameter")
    rtol, error = tracing.accuracy if likelihood.model else (None, None)
    notes = failure_remarks(likelihood.failures, likelihood.evaluations)
    notes += tightening_notes(rtol, "rtol" in likelihood.solver)
    return Profile(
        intervals=intervals,
        curves=pd.DataFrame(curves, columns=["parameter", "optimum", "value", "log_likelihood"]),
        predictions=predictions.points.join(intervals[headers[1:]])
        if predictions
        else pd.DataFrame(),
        level=level,
        seed=seed,
        theta=target.to_theta(tracing.optima[0]),
        log_likelihood=float(-tracing.neg_log_p[0]),
        likelihood=likelihood.kind,
        prior=target.prior,
        scales=likelihood.scales,
        notes=problems + notes,
        problems=problems,
        rtol=rtol,
        solver_error=error,
        observation_parameters=likelihood.observation_parameters,
        model=likelihood.model,
    )
