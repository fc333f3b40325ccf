"""A sample from a posterior, and all that is known about how far it can be trusted."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uqsa.core.checks import check_count, check_level
from uqsa.core.data.experiment import Experiment
from uqsa.core.data.listing import counted
from uqsa.core.errors import UqsaError
from uqsa.core.types import Array, Communicator, PathLike
from uqsa.display.result import Result, failure_remarks, with_roles
from uqsa.model.model import Model
from uqsa.parallel.mpi import collective
from uqsa.posterior.container import write_tree
from uqsa.posterior.diagnostics import diagnose
from uqsa.posterior.formulas import Formulas, Given
from uqsa.posterior.lack_of_fit import DRAWS, LackOfFit, in_words, lack_of_fit, quantile_residuals
from uqsa.posterior.netcdf import to_tree
from uqsa.posterior.pointwise import pointwise_groups
from uqsa.posterior.prediction import Prediction
from uqsa.posterior.predictive import predict
from uqsa.posterior.record import PosteriorRecord
from uqsa.posterior.transfer import with_chosen
from uqsa.priors import Prior
from uqsa.target.job import map_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False, kw_only=True)
class Posterior(PosteriorRecord, Result):
    """Draws of θ on the declared scales.

    Attributes:
        draws: (chain, draw, p).
        sample_stats: (chain, draw) arrays, such as "log_likelihood" and "lp", the log-posterior.
        problems: what is wrong and what to try; empty if the run converged.
        notes: what else a reader should know.
        log_evidence: None where it cannot be trusted.
        statistics: JSON values: acceptance rates, evaluations, failures, modes, round trips.
        ranks: the number of processes that shared the work.
        model: None for a plain function, or for a result that was opened without its model.
    """

    steps: Sequence[Posterior] = ()  # of a sequential fit; they are not stored with it

    @property
    def threshold(self) -> float | None:
        """The distance within which `uqsa.abc` accepted simulations."""
        return self.statistics.get("threshold")

    @property
    def lack_of_fit(self) -> pd.DataFrame:
        """The F test of the model against the scatter of replicates, for each output that has some.

        It needs a fit by the model's own likelihood.
        """
        return pd.DataFrame(self.test_replicates(), columns=LackOfFit._fields).set_index("output")

    def test_replicates(self, threads: int | None = None) -> Sequence[LackOfFit]:
        """The rows of `lack_of_fit`. They take a few hundred simulations, once."""
        if self.replicate_tests is None and self.settings.get("likelihood") == "model":
            if (model := self._fitted) is None:
                return []
            theta = self.for_model(model, self.thinned(DRAWS))
            residuals = quantile_residuals(model, theta, self.rtol, threads)
            self.replicate_tests = lack_of_fit(
                model.data_rows, model.noise_model.measured, residuals
            )
        return self.replicate_tests or []

    @property
    def _fitted(self) -> Model | None:
        return self._model_for(None) if self.model is not None and self.origin else None

    @property
    def remarks(self) -> list[str]:
        """The `sampling_remarks` and, once the run has converged, the test of `lack_of_fit`."""
        return [*self.sampling_remarks, *in_words(self.test_replicates() if self.converged else ())]

    @property
    def sampling_remarks(self) -> list[str]:
        """The verdict, the evidence, failed simulations and notes, in sentences."""
        found = self.diagnostics
        figures = f"R-hat at most {found.r_hat.max():.4f}, ESS at least {found.least_ess // 1:.0f}"
        lines = [f"Converged: {figures}."] if self.converged else [*self.problems]
        if self.log_evidence is not None:
            lines.append(f"Log evidence {self.log_evidence:.3f} ± {self.log_evidence_error:.3f}.")
        counts = self.statistics.get("failures", {}), self.statistics.get("evaluations", 0)
        return [*lines, *failure_remarks(*counts), *self.notes]

    def to_frame(self) -> pd.DataFrame:
        """A row per draw and a column per parameter."""
        index = pd.MultiIndex.from_product(
            [range(n) for n in self.draws.shape[:2]], names=["chain", "draw"]
        )
        return pd.DataFrame(self.draws.reshape(len(index), -1), index, list(self.parameters))

    def summary(self, formulas: Given | None = None) -> pd.DataFrame:
        """A row per parameter, or else per formula in their linear values, such as "k_off/k_on".

        A run that did not converge gets a column that says so.
        """
        if formulas is None:
            columns: dict[str, Any] = {"scale": self.origin.scales} if self.origin else {}
            columns |= _described(self.draws) | self.diagnostics._asdict()
            columns["prior"] = list(self.prior.describe().values())
            index = pd.Index(self.parameters, name="parameter")
        else:
            labels, draws = self._of_formulas(formulas)
            columns = _described(draws) | diagnose(draws, map_rows)._asdict()
            index = pd.Index(labels, name="formula")
        if self.problems:
            columns["warning"] = ["NOT CONVERGED. " + " ".join(self.problems)]
            columns["warning"] += ["NOT CONVERGED"] * (len(index) - 1)
        table = pd.DataFrame(columns, index=index)
        return with_roles(table, self.observation_parameters if formulas is None else ())

    def _of_formulas(self, given: Given) -> tuple[list[str], Array]:
        """Their labels, and their values as (chain, draw, formula)."""
        p = len(self.parameters)
        scales = self.origin.scales if self.origin else ["linear"] * p
        formulas = Formulas(given, self.parameters, scales, self.model)
        values = formulas.values(self.draws.reshape(-1, p))
        for label, count in zip(formulas.labels, (~np.isfinite(values)).sum(axis=0), strict=True):
            if count:
                raise UqsaError(f"{label!r} has no finite value in {count:,} of the draws")
        return formulas.labels, values.reshape(*self.draws.shape[:2], -1)

    @collective
    def predict(
        self,
        experiments: Model | str | Experiment | Sequence[str | Experiment] | None = None,
        *,
        times: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
        difference: tuple[str | Experiment, str | Experiment] | None = None,
        level: float = 0.95,
        draws: int = 2000,
        seed: int | None = None,
        threads: int | None = None,
        comm: Communicator | None = None,
    ) -> Prediction:
        """Bands for the model's values (credible) and for new measurements of them (predictive).

        Args:
            experiments: names, new `Experiment`s, or a model with the same parameters; by default
                the fitted experiments.
            times, variables: as in `Model.simulate`; by default the data's rows and outputs.
            difference: two experiments, for the first minus the second in each draw.
            level: the probability within each band, point by point.
        """
        chosen = experiments, times, variables, difference
        usual = all(x is None for x in (*chosen, seed)) and (level, draws) == (0.95, 2000)
        if usual and self.prediction is not None:
            if self.model is not None and self.origin:  # a stored one may lack its curves
                self.prediction = self.prediction.charted_by(partial(self.predict, seed=self.seed))
            return self.prediction
        check_level(level)
        check_count("draws", draws, 2, 10_000_000)
        if difference is not None and (experiments is not None or len(difference) != 2):
            raise UqsaError("difference takes two experiments, and the place of experiments")
        result = predict(
            self._model_for(difference or experiments),
            self,
            difference=difference and [getattr(item, "name", item) for item in difference],
            level=level,
            draws=draws,
            seed=self.seed if seed is None else seed,
            options={"times": times, "variables": variables, "threads": threads},
        )
        if usual:
            self.prediction = result
        return result

    def _model_for(self, experiments: Any) -> Model:
        if isinstance(experiments, Model):
            return experiments
        if self.model is None or self.origin is None:
            raise UqsaError(
                "predictions need the model: pass it to predict, or use open_result(path, model)"
            )
        return with_chosen(
            self.model, self.origin.experiments if experiments is None else experiments
        )

    def as_prior(self) -> Prior:
        """A vine copula with kernel margins. Warns of its `flaws` if it is not faithful.

        It remembers the data behind it, so that they are not counted again.
        """
        from uqsa.sequential.next_prior import vine_prior

        prior = vine_prior(self)
        if not self.converged:
            prior.flaws += ("the posterior did not converge",)
        if prior.flaws:
            warnings.warn(f"this prior is not faithful: {'; '.join(prior.flaws)}", stacklevel=2)
        return prior

    def to_arviz(self) -> Any:
        """An `InferenceData` under ArviZ 0.x, and the `DataTree` that took its place in 1.0.

        Given the model, it has the data, their pointwise log-likelihood and predictive draws.
        """
        model = self._fitted
        tree = to_tree(self, pointwise_groups(self, model) if model else None)
        if not metadata.version("arviz").startswith("0."):
            return tree
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.0 at import
            import arviz

        return arviz.from_datatree(tree)

    def save(self, path: PathLike) -> None:
        """Writes netCDF that `uqsa.open_result` and ArviZ read, with the prediction bands."""
        if self.model is not None:
            with contextlib.suppress(UqsaError):  # the draws are worth keeping without bands
                prediction = self.predict()
                self.test_replicates()
                with contextlib.suppress(Exception):  # and without a figure, whose `plot` tells why
                    prediction.chart()
        write_tree(to_tree(self), path, "posterior")

    def report(
        self, path: PathLike, *, figures: str | None = None, threads: int | None = None
    ) -> None:
        """Writes the verdict, the model and the figures as one HTML page that opens offline.

        With `figures`, "pdf", "svg" or "png", each is also written beside it, as in report-fit.pdf.
        """
        from uqsa.report import write_report

        write_report(self, path, figures=figures, threads=threads)

    def methods(self) -> str:
        """A paragraph for a paper on what was run, followed by its references."""
        from uqsa.posterior.methods import paragraph

        return str(paragraph(self))

    def plot(self, kind: str = "marginals", parameters: Sequence[str] | None = None) -> Figure:
        """The "marginals" beside their priors, the "pairs", or each chain's "trace"."""
        from uqsa.posterior.plots import plot_posterior

        return plot_posterior(self, kind, parameters)

    def _heading(self) -> str:
        chains, length, size = self.draws.shape
        subject = f" of {self.origin.name}" if self.origin else ""
        count = counted(size, "parameter")
        extent = f"{chains} chains of {length:,} draws, seed {self.seed}"
        return f"Posterior{subject}: {count}, {extent}" + "; NOT CONVERGED" * bool(self.problems)

    def _table(self) -> pd.DataFrame:
        table = self.summary().drop(columns="warning", errors="ignore")
        table["r_hat"] = table["r_hat"].map("{:.3f}".format)
        return table.astype({"ess_bulk": int, "ess_tail": int})


def _described(draws: Array) -> dict[str, Array]:
    flat = draws.reshape(-1, draws.shape[-1])
    quantiles = np.quantile(flat, [0.025, 0.5, 0.975], axis=0)
    moments = {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1)}
    return moments | dict(zip(["2.5%", "median", "97.5%"], quantiles, strict=True))
