"""Draws a chart: the model's curves and bands, and the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uqsa.core.types import Array
from uqsa.display.chart import CENTRE, INNER, OUTER, Chart, Panel, Trace
from uqsa.display.sheet import SMALL, Sheet
from uqsa.display.style import COLOURS, CROWD, DATA_COLOUR, crowd_dots, log_axis, short_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = COLOURS[:7]  # the yellow is too faint for a line
_MARKERS = {"o": 4.0, "s": 3.6, "D": 3.3, "P": 4.8, "X": 4.8, "p": 4.6, "*": 6.0}  # and their sizes
_DASHES = ("-", "--", ":", "-.")
_MOST_PREDICTIVE = 3  # traces in a panel, beyond which their wide bands would hide each other
_MANY = 25  # points of a trace, from which they are small and their bars faint
_FLAT = 1e-5  # a relative range that is only the solver's error
_BELOW = 5.0  # the factor by which a log axis follows a curve below the points

# What a figure may hold, in the order in which its note explains it.
_NOTES = {
    "band": "Lines and dark bands: the model's median and {level} interval.",
    "marks": "Dashes: the model.",
    "bars": "Columns: the model.",
    "predictive": "Light bands: {level} of new measurements.",
    "sd": "Replicates (small dots) are shown as mean ± SD.",
    "sem": "Replicates (small dots) are shown as mean ± SEM.",
    "noise": "Error bars of single values: the measurement noise.",
    "limits": "Triangles: limits, pointing to the value.",
    "unfitted": "Crosses: data that do not count in the fit.",
}


class _Style(NamedTuple):
    colour: str
    marker: str
    dashes: str
    number: int

    @classmethod
    def of(cls, k: int) -> _Style:
        turn, place = divmod(k, len(_COLOURS))
        return cls(_COLOURS[place], [*_MARKERS][(k + 2 * turn) % 7], _DASHES[turn % 4], k)


def draw_chart(chart: Chart, heading: str = "") -> Figure:
    count = len(chart.panels)
    sheet = Sheet(count, *((3.0, 2.2) if count == 1 else (2.3, 1.7) if count < 5 else (2.0, 1.5)))
    legends = [[trace.label for trace in panel.traces if trace.label] for panel in chart.panels]
    labels = list(dict.fromkeys(label for legend in legends for label in legend))
    # Where panels repeat their labels, each keeps its colour and one legend serves all.
    shared = len(labels) <= len(_COLOURS) and count > 1 and all(len(x) > 1 for x in legends)
    shared &= sum(map(len, legends)) > len(labels)
    shown, handles = set[str](), dict[str, Any]()
    for axes, panel in zip(sheet.axes, chart.panels, strict=True):
        order = labels if shared else list(dict.fromkeys(trace.label for trace in panel.traces))
        painter = _Painter(axes, panel)
        own = {t.label: painter.draw(t, _Style.of(order.index(t.label))) for t in panel.traces}
        painter.finish(sheet)
        own.pop("", None)
        handles |= own
        if own and not shared:
            sheet.legend(axes, list(own.values()), list(own))
        shown |= painter.shown
    if shared:
        sheet.legend(None, [handles[label] for label in labels], labels)
    level = f"{100 * (chart.level or 0):g}%"
    note = " ".join(text.format(level=level) for key, text in _NOTES.items() if key in shown)
    if chart.omitted:
        heading = f"{heading} The first {count} of {count + chart.omitted:,} panels".strip()
    return sheet.finished(heading, note)


class _Painter:
    def __init__(self, axes: Axes, panel: Panel) -> None:
        self._axes, self._panel, self._look = axes, panel, panel.look
        self.shown: set[str] = set()
        self._is_alone = len({trace.label for trace in panel.traces}) == 1
        self._x = np.unique(np.concatenate([trace.x for trace in panel.traces]))
        self._place = self._placement()
        self._values = np.concatenate([(*t.data, *t.model[CENTRE]) for t in panel.traces])
        self._is_log = self._look.y_scale == "log" and bool((self._values > 0).any())

    def _placement(self) -> Callable[[Array], Array]:
        """Where an x stands on the axis: the steady state a little after the last time."""
        finite = self._x[np.isfinite(self._x)]
        if self._look.x_scale == "order":
            places = np.arange(len(self._x), dtype=float)
            return lambda x: np.where(
                np.isinf(x),
                places[-1],
                np.interp(x, [*finite, np.inf], [*places[: len(finite)], places[-1]]),
            )
        grids = np.concatenate([finite, *(trace.grid for trace in self._panel.traces)])
        last, span = (grids.max(), np.ptp(grids) or 1.0) if len(grids) else (0.0, 1.0)
        steady = 4 * last if self._look.x_scale == "log" else last + 0.2 * span
        return lambda x: np.where(np.isinf(x), steady, x)

    def draw(self, trace: Trace, style: _Style) -> Any:
        """Returns what stands for it in a legend."""
        if self._look.kind == "scatter":
            [dots] = self._axes.plot(
                trace.data, trace.model[CENTRE], style.marker, color=style.colour, ms=4
            )
            return dots
        has_outer = len(self._panel.traces) <= _MOST_PREDICTIVE or bool(self._panel.categories)
        line = self._draw_curve(trace, style, has_outer)
        self._draw_marks(trace, style, has_outer)
        colour = DATA_COLOUR if self._is_alone else style.colour
        dots = self._draw_data(trace, style._replace(colour=colour))
        return line if dots is None else (line, dots)

    def _bands(self, statistics: Array, has_outer: bool) -> list[tuple[Array, float]]:
        bands = {"predictive": (statistics[OUTER], 0.13), "band": (statistics[INNER], 0.3)}
        if not has_outer:
            del bands["predictive"]
        bands = {key: band for key, band in bands.items() if np.isfinite(band[0]).any()}
        self.shown |= bands.keys()
        return list(bands.values())

    def _draw_curve(self, trace: Trace, style: _Style, has_outer: bool) -> Any:
        x, curve = self._place(trace.grid), trace.curve
        for (low, high), alpha in self._bands(curve, has_outer):
            self._axes.fill_between(x, low, high, color=style.colour, alpha=alpha, linewidth=0)
        look: dict[str, Any] = {"linestyle": style.dashes, "linewidth": 1.3, "zorder": 3}
        return self._axes.plot(x, curve[CENTRE], color=style.colour, label=trace.label, **look)[0]

    def _draw_marks(self, trace: Trace, style: _Style, has_outer: bool) -> None:
        """The model where no curve leads: at a steady state, or in a condition by itself."""
        x, first = np.unique(trace.x, return_index=True)
        alone = np.isinf(x) | (len(trace.grid) == 0)
        if not alone.any():
            return
        x, model = self._place(x[alone]), trace.model[:, first[alone]]
        width = min(16.0, 90 / max(len(self._panel.categories), 1))
        if self._look.kind == "bars":
            self._axes.bar(x, model[CENTRE], 0.75, color=style.colour, alpha=0.3, linewidth=0)
        for (low, high), alpha in self._bands(model, has_outer):
            self._axes.vlines(x, low, high, color=style.colour, alpha=alpha, linewidth=width)
        self._axes.plot(x, model[CENTRE], "_", color=style.colour, ms=width, mew=1.6, zorder=3)
        self.shown.add("bars" if self._look.kind == "bars" else "marks")

    def _draw_data(self, trace: Trace, style: _Style) -> Any:
        axes, measured = self._axes, np.isfinite(trace.data)
        if trace.unfitted.size:
            x, y = trace.unfitted
            axes.plot(self._place(x), y, "x", color=style.colour, ms=3.5, mew=0.7, zorder=2)
            self.shown.add("unfitted")
        if not measured.any():
            return None
        rows = np.vstack([self._place(trace.x), trace.data, trace.bars])  # x, y and the bar's ends
        size = 4.5 + 2.5 * (style.number % 3)  # conditions share their limits, so these must nest
        look: dict[str, Any] = {"mfc": "none", "ms": size, "mew": 0.8, "zorder": 5}
        for side, marker in ((-1, "v"), (1, "^")):
            if (own := measured & (trace.censored == side)).any():
                axes.plot(*rows[:2, own], marker, color=style.colour, **look)
                self.shown.add("limits")
        limited, rows = rows[0, trace.censored != 0], rows[:, measured & (trace.censored == 0)]
        places, place, counts = np.unique(rows[0], return_inverse=True, return_counts=True)
        if len(places) > CROWD:  # whose bars would hide the curves
            look = crowd_dots(rows.shape[1])
            return axes.plot(*rows[:2], ".", color=style.colour, zorder=0.5, **look)[0]
        # Beside a limit, the mean of the other replicates would mislead.
        averaged = (counts[place] > 1) & ~np.isin(rows[0], limited) & (self._look.spread != "each")
        replicates, rows = rows[:2, averaged], rows[:, ~averaged]
        self.shown |= {"noise"} if np.isfinite(rows[2:]).any() else set()
        if count := replicates.shape[1]:
            look = crowd_dots(count) if count > CROWD else {"ms": 3.5, "mew": 0, "alpha": 0.45}
            axes.plot(*replicates, ".", color=style.colour, zorder=2, **look)
            geometric = self._is_log and trace.logged
            rows = np.hstack([rows, _means(replicates, self._look.spread, geometric)])
            self.shown.add(self._look.spread)
        many = rows.shape[1] > _MANY
        ends = np.column_stack([*rows[2:], np.full(rows.shape[1], np.nan)]).ravel()
        look = {"lw": 0.7, "alpha": 0.3 if many else 0.8, "zorder": 2, "label": "_error bars"}
        axes.plot(np.repeat(rows[0], 3), ends, color=style.colour, **look)
        look = {"ms": _MARKERS[style.marker] * (0.6 if many else 1), "zorder": 2 if many else 4}
        return axes.plot(*rows[:2], style.marker, color=style.colour, mew=0, **look)[0]

    def finish(self, sheet: Sheet) -> None:
        axes, look = self._axes, self._look
        if look.kind == "scatter":
            ends = np.array([np.fmin.reduce(self._values), np.fmax.reduce(self._values)])
            axes.plot(ends, ends, color=DATA_COLOUR, linewidth=0.6, zorder=1)
            sheet.label(axes, f"{look.y_label}, measured", f"{look.y_label}, model", look.title)
            for which in ("x", "y") if self._is_log else ():
                log_axis(axes, which)
            return
        sheet.label(axes, look.x_label, look.y_label, look.title)
        if self._is_log:
            log_axis(axes, "y", self._log_limits())
        elif (high := axes.get_ylim()[1]) - (low := axes.get_ylim()[0]) < _FLAT * abs(high):
            axes.set_ylim(low - 0.05 * abs(low), high + 0.05 * abs(high))
        if self._panel.categories:
            _label_places(axes, self._panel.categories, sheet.width)
        elif look.x_scale == "order":
            _label_places(axes, [short_number(x) for x in self._x], sheet.width)
        else:
            self._scale_x()

    def _log_limits(self) -> tuple[float, float]:
        """A curve that starts from 0 must not press the data against the top."""
        drawn = np.concatenate([line.get_ydata() for line in self._axes.lines])
        bands = [
            t.curve[1 : OUTER.stop if "predictive" in self.shown else INNER.stop].ravel()
            for t in self._panel.traces
        ]
        drawn = np.concatenate(
            [drawn, *bands, *(t.model[1:].ravel() for t in self._panel.traces if not len(t.grid))]
        )
        drawn = drawn[np.isfinite(drawn) & (drawn > 0)]
        data = np.concatenate([trace.data for trace in self._panel.traces])
        least = self._values[self._values > 0].min() / (1 if (data > 0).any() else _BELOW)
        floor = min(data[data > 0].min(initial=np.inf) / _BELOW, max(least, drawn.max() * 1e-5))
        low, high = max(drawn.min(), floor), drawn.max()
        margin = max(high / low, 1.5) ** 0.05
        return low / margin, high * margin

    def _scale_x(self) -> None:
        axes, finite = self._axes, self._x[np.isfinite(self._x)]
        if self._look.x_scale == "log" and (finite > 0).any() and finite[0] >= 0:
            log_axis(axes, "x", least=finite[finite > 0][0] if finite[0] == 0 else None)
        elif len(self._x) == 1 and not any(len(trace.grid) for trace in self._panel.traces):
            axes.set_xticks(finite)
        if len(finite) < len(self._x):
            steady, ticks = self._place(np.array([np.inf]))[0], axes.get_xticks()
            ticks = ticks[(ticks >= axes.get_xlim()[0]) & (ticks <= finite.max(initial=-np.inf))]
            axes.set_xticks([*ticks, steady], [*map(short_number, ticks), "∞"])


def _means(replicates: Array, spread: str, geometric: bool) -> Array:
    """Rows of x, the mean of its replicates, and the two ends of the bar."""
    x, y = replicates
    at, place, counts = np.unique(x, return_inverse=True, return_counts=True)
    y = np.log(y) if geometric else y
    mean = np.bincount(place, y) / counts
    variance = np.bincount(place, (y - mean[place]) ** 2) / (counts - 1)
    width = np.sqrt(variance / counts if spread == "sem" else variance)
    found = mean + np.outer([0, -1, 1], width)
    return np.vstack([at, np.exp(found) if geometric else found])


def _label_places(axes: Axes, names: Sequence[str], inches: float) -> None:
    fits = max(map(len, names)) * len(names) * SMALL < 105 * inches
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if len(names) > 12:
        slant = {"rotation": 90, "size": min(SMALL, 66 * inches / len(names))}
    axes.set_xticks(range(len(names)), names, **({} if fits else slant))
    axes.set_xlim(-0.6, len(names) - 0.4)
