"""All the numbers in a figure of a model against its data, so that it can be stored and redrawn."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uqsa.core.data.presentation import Look
from uqsa.core.types import Array

MOST_PANELS = 96

CENTRE, INNER, OUTER = 0, slice(1, 3), slice(3, 5)
"""The rows of a model's statistics: its value or median, its band, and that of a measurement."""


@dataclass(frozen=True)
class Trace:
    """One entry of a legend.

    Attributes:
        x, data, censored: for each point. `censored` is -1 below a limit, 1 above one, and else 0.
        bars: (2, point), the ends of the data's error bars.
        model: (5, point), the statistics at the points.
        grid, curve: (m,) and (5, m), the same between the points; empty where there is nothing.
        logged: whether its noise is on a log scale.
        unfitted: (2, n), the x and the values of data that do not count in the likelihood.
    """

    label: str
    experiments: Sequence[str]
    x: Array
    data: Array
    censored: Array
    bars: Array
    model: Array
    grid: Array
    curve: Array
    logged: bool = False
    unfitted: Array = field(default_factory=lambda: np.empty((2, 0)))


@dataclass(frozen=True)
class Panel:
    """With `categories`, the x of a point is a position among them."""

    look: Look
    traces: Sequence[Trace]
    categories: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    """`level` is the probability within the bands, and None for one θ."""

    panels: Sequence[Panel]
    level: float | None = None
    omitted: int = 0  # panels beyond `MOST_PANELS`

    def of_experiments(self, names: Collection[str]) -> Chart:
        """The traces in which any of these has a part."""
        panels = (
            replace(
                panel, traces=[t for t in panel.traces if not {*t.experiments}.isdisjoint(names)]
            )
            for panel in self.panels
        )
        return replace(self, panels=[panel for panel in panels if panel.traces])
