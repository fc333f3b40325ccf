"""`NextExperiment`: the candidates by their gain, and its map."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from uqsa.core.data.experiment import Experiment
from uqsa.core.data.listing import counted
from uqsa.core.types import Array
from uqsa.display.result import Result
from uqsa.display.style import COLOURS, panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLACES = ["output", "condition", "time"]

_MOST_BARS, _MOST_ROWS = 20, 40
_AXIS = "expected gain (nats)"


@dataclass(frozen=True, eq=False, repr=False)
class NextExperiment(Result):
    """Expected gains in nats: one nat narrows a normal posterior by the factor e.

    Attributes:
        ranking: by candidate's name, the best first: its `information`, the Monte Carlo `error` of
            that, and the parameter that it is mostly `about`. `failed` is the share of the draws
            that could not be simulated, if there are any. Default candidates also have their
            `output`, `condition` and `time`.
        chosen: the set of `n`, in the order of choice: what each has `added` to those before it,
            and the `information` and `error` of the set so far.
        candidates: the experiments by name.
        draws: how many of the posterior's were used.
    """

    ranking: pd.DataFrame
    chosen: pd.DataFrame
    candidates: Mapping[str, Experiment]
    aim: str
    draws: int
    seed: int
    notes: Sequence[str] = ()

    _most_rows = 10

    @property
    def experiments(self) -> list[Experiment]:
        """Those that were `chosen`."""
        return [self.candidates[name] for name in self.chosen.index]

    @property
    def remarks(self) -> list[str]:
        if len(self.chosen) < 2:
            return [*self.notes]
        steps = "; ".join(f"{name} (+{x:.3g})" for name, x in self.chosen["added"].items())
        total, error = self.chosen[["information", "error"]].iloc[-1]
        heading = f"The best {len(self.chosen)} together give {total:.3g} ± {error:.1g} nats"
        return [f"{heading}: {steps}.", *self.notes]

    def summary(self) -> pd.DataFrame:
        return self.ranking.copy()

    def to_frame(self) -> pd.DataFrame:
        """The ranking, with each candidate's place in the chosen set."""
        places = pd.Series(range(1, len(self.chosen) + 1), self.chosen.index, "Int64")
        return self.ranking.assign(chosen=places).reset_index()

    def plot(self) -> Figure:
        """A map over output, condition and time for default candidates, and else bars."""
        return plot_gains(self.ranking)

    def _heading(self) -> str:
        count = counted(len(self.ranking), "candidate")
        return f"Expected gain about {self.aim}, in nats: {count}, {self.draws:,} draws"

    def _table(self) -> pd.DataFrame:
        return self.ranking.drop(columns=PLACES, errors="ignore")

    def _number(self, number: float) -> str:
        return f"{number:.3g}"


def plot_gains(ranking: pd.DataFrame) -> Figure:
    if "time" in ranking:
        return _map(ranking)
    best = ranking.iloc[:_MOST_BARS]
    figure, [panel] = panels(1, 6.5, 0.7 + 0.3 * len(best))
    places = -np.arange(len(best))
    panel.barh(places, best["information"], xerr=best["error"], color=COLOURS[0])
    panel.set_yticks(places, map(plain, best.index))
    panel.set(xlabel=_AXIS, ylabel="candidate")
    return figure


def _map(ranking: pd.DataFrame) -> Figure:
    """A row for each of the best outputs and conditions. Times are evenly spaced."""
    rows = ranking["output"] + " in " + ranking["condition"]
    names = rows.drop_duplicates().iloc[:_MOST_ROWS]
    shown = ranking.assign(row=rows)[rows.isin(names)]
    table = shown.pivot_table("information", "row", "time", dropna=False)
    table = table.reindex(sorted(names, key=_by_numbers))
    figure, [panel] = panels(1, 9.5, 1.0 + 0.24 * len(table))
    top = max(float(ranking["information"].max()), 1e-3)
    image = panel.imshow(_filled(table, shown), aspect="auto", vmin=0, vmax=top)
    x, y = list(table.columns).index(shown["time"].iloc[0]), list(table.index).index(names.iloc[0])
    panel.plot(x, y, "o", color="white", markeredgecolor="black")
    _label(panel, table)
    figure.colorbar(image, ax=panel, label=_AXIS, pad=0.02, aspect=6 + len(table))
    return figure


def _by_numbers(label: str) -> list[str | float]:
    parts = re.split(r"(\d+\.?\d*(?:e[-+]?\d+)?)", label)
    return [float(part) if k % 2 else part for k, part in enumerate(parts)]


def _filled(table: pd.DataFrame, shown: pd.DataFrame) -> Array:
    """Rows have their own times, so a value also covers others' times since its previous one."""
    values, times = table.to_numpy(copy=True), table.columns.to_numpy()
    for i, name in enumerate(table.index):
        own = np.flatnonzero(np.isin(times, shown["time"][shown["row"] == name]))
        within = np.arange(own[0], own[-1] + 1)
        values[i, within] = values[i, own[np.searchsorted(own, within)]]
    return values


def _label(panel: Axes, table: pd.DataFrame) -> None:
    places = range(0, len(table.columns), -(-len(table.columns) // 16))
    times = ["steady" if math.isinf(t) else f"{t:g}" for t in table.columns.to_numpy()[places]]
    panel.set_xticks(places, times, size="small")
    panel.set_yticks(range(len(table)), map(plain, table.index), size="small")
    panel.set(xlabel="time", ylabel="output")
