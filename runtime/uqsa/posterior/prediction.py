"""`Prediction`: credible and predictive bands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from uqsa.core.data.listing import counted
from uqsa.core.data.points import Indices
from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.types import Array
from uqsa.display.chart import Chart
from uqsa.display.readings import readings_of_frame
from uqsa.display.result import Result
from uqsa.display.tracing import chart_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_CONVERGED = "The posterior did not converge."


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """Equal-tailed bands, point by point.

    Attributes:
        bands: a row per point, with the columns of `Simulation.points`, then mean, median, lower
            and upper of the model's value, and predictive_lower and predictive_upper of a new
            measurement. Those two are NaN where the measurement noise is unknown.
        theta: (draw, p), the draws behind them; None in a stored result.
    """

    bands: pd.DataFrame
    level: float
    doses: Array  # per point of a dose response, the dose; else NaN
    dosed: Sequence[str]  # and what was dosed
    notes: Sequence[str] = ()
    _values: Callable[[], Array] | None = None
    theta: Array | None = None
    _chart: Callable[[Indices, pd.DataFrame, Array, float], Chart] | None = None
    kept_chart: list[Chart] = field(default_factory=list)  # of all rows, once it has been made

    _most_rows = 20

    @classmethod
    def of(cls, table: pd.DataFrame, level: float, *rest: Any) -> Prediction:
        """From the bands together with the columns `dose` and `dosed`."""
        bands = table.drop(columns=["dose", "dosed"])
        return cls(bands, level, table["dose"].to_numpy(), list(table["dosed"]), *rest)

    @cached_property
    def values(self) -> Array | None:
        """(draw, point), the model's values; None in a stored result. Many are simulated again."""
        return self._values() if self._values else None

    @property
    def with_doses(self) -> pd.DataFrame:
        return self.bands.assign(dose=self.doses, dosed=self.dosed)

    def to_frame(self) -> pd.DataFrame:
        return self.bands.copy()

    def summary(self) -> pd.DataFrame:
        return self.to_frame()

    def plot(self, experiments: Sequence[str] | None = None) -> Figure:
        """The median and both bands with the data, of all experiments or of some."""
        from uqsa.display.courses import draw_chart

        warning = "Not converged" * (NOT_CONVERGED in self.notes)
        return draw_chart(self.chart(experiments), warning)

    def chart(self, experiments: Sequence[str] | None = None) -> Chart:
        """The numbers in `plot`. The curves between the points take further simulations."""
        if experiments is None:
            if not self.kept_chart:
                self.kept_chart.append(self._charted(np.arange(len(self.bands))))
            return self.kept_chart[0]
        wanted, known = np.atleast_1d(experiments).tolist(), self.bands["experiment"].unique()
        for name in set(wanted) - set(known):
            raise UqsaError(f"there is no experiment {name!r}{suggestion(name, known)}")
        if self._chart is None and self.kept_chart and not self.kept_chart[0].omitted:
            return self.kept_chart[0].of_experiments(wanted)
        return self._charted(np.flatnonzero(self.bands["experiment"].isin(wanted)))

    def charted_by(self, predict: Callable[[], Prediction]) -> Prediction:
        """A stored one, with the means to simulate its curves."""
        return self if self._chart else replace(self, _chart=partial(_chart_anew, predict))

    def _charted(self, rows: Indices) -> Chart:
        table = self.with_doses.iloc[rows]
        model = table[["median", "lower", "upper", "predictive_lower", "predictive_upper"]]
        if self._chart is not None:
            return self._chart(rows, table, model.to_numpy().T, self.level)
        noise = np.full(len(rows), np.nan)
        return chart_of(readings_of_frame(table), model.to_numpy().T, noise, self.level)

    def _heading(self) -> str:
        count = self.bands["experiment"].nunique()
        extent = f"{len(self.bands):,} points in {counted(count, 'experiment')}"
        return " ".join([f"Prediction: {100 * self.level:g}% bands at {extent}.", *self.notes])


def _chart_anew(predict: Callable[[], Prediction], *arguments: Any) -> Chart:
    chart = predict()._chart
    assert chart is not None
    return chart(*arguments)
