"""The look that all figures share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from uqsa.core.disk.files import saved_bytes, staged
from uqsa.core.errors import UqsaError
from uqsa.core.types import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure


# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
POSTERIOR_FIGURES = ("fit", "residuals", "marginals", "pairs", "traces", "next", "sensitivity")
ESTIMATE_FIGURES = ("fit", "residuals", "starts", "profiles", "predictions")
DATA_COLOUR = "#444444"
FORMATS = ("pdf", "svg", "png")
MAX_PANELS = 48
CROWD = 500  # dots that fill a small panel
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def plain(text: object) -> str:
    """A user's text as a label: matplotlib would read what stands between dollars as TeX."""
    return str(text).replace("$", r"\$")


def typeset(text: str) -> str:
    """A text that was written as a label, with TeX between dollars if that can be set."""
    if "$" not in text:
        return text
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return plain(text)
    return text


def axis_label(name: str, scale: str) -> str:
    return plain(name if scale == "linear" else f"{scale} {name}")


def new_figure(width: float, height: float, layout: str) -> Figure:
    from matplotlib import pyplot

    from uqsa.display.figure import PaperFigure

    return pyplot.figure(figsize=(width, height), layout=layout, FigureClass=PaperFigure)


def panels(count: int, width: float = 3.2, height: float = 2.4) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes in a grid."""
    columns = max(1, min(count, 4 if count <= 16 else 5 if count <= 25 else 6))
    rows = max(1, math.ceil(count / columns))
    figure = new_figure(width * columns + 0.6, height * rows + 0.4, "constrained")
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
        if width < 3:  # matplotlib leaves room for three digits a label
            panel.locator_params(axis="x", nbins=4)
    return figure, axes


def crowd_dots(count: float) -> dict[str, Any]:
    """The look of more than `CROWD` dots: fainter the more they are, so their density shows."""
    alpha = max(min(math.sqrt(CROWD / count), 1) * 0.8, 0.05)
    return {"markersize": 3, "markeredgewidth": 0, "alpha": alpha, "rasterized": True}


def short_number(x: float, _position: object = None) -> str:
    """A tick's label, without the TeX that takes matplotlib long to set."""
    if x == 0 or 1e-3 <= abs(x) < 1e5:
        return f"{x:.10g}".replace("-", "−")
    return "∞" if math.isinf(x) else _scientific(x)


def _scientific(x: float, _position: object = None) -> str:
    digits, exponent = f"{x:.9e}".split("e")
    digits, power = digits.rstrip("0").rstrip("."), str(int(exponent)).translate(_RAISED)
    return f"{digits}×10{power}".removeprefix("1×").replace("-", "−") if x else "0"


def number_axis(axis: Axis, intervals: int = 5) -> None:
    """A few round ticks, each with its whole value."""
    from uqsa.display.locator import VisibleTicks

    def label(x: float, _position: object) -> str:
        return short_number(x if abs(x) > 1e-9 * max(map(abs, axis.get_view_interval())) else 0)

    least = 3 if intervals > 3 else 2
    axis.set_major_locator(VisibleTicks(intervals, steps=[1, 2, 5, 10], min_n_ticks=least))
    axis.set_major_formatter(label)


def log_axis(
    panel: Axes,
    which: Literal["x", "y"],
    limits: tuple[float, float] | None = None,
    least: float | None = None,
) -> None:
    """Call after drawing. With the `least` value above it, 0 is shown too, before a break."""
    from matplotlib import ticker

    axis = panel.xaxis if which == "x" else panel.yaxis
    if least is None:
        panel.set(**{f"{which}scale": "log"})
        if limits:
            panel.set(**{f"{which}lim": limits})
        low, high = axis.get_view_interval()
    else:
        low, high = least, 1.4 * axis.get_data_interval()[1]
        gap = max(0.16 * math.log10(high / low), 0.3)  # in decades
        getattr(panel, f"set_{which}scale")("symlog", linthresh=least, linscale=0.9 * gap)
        panel.set(**{f"{which}lim": (-0.3 * least, high)})
    if high < 4 * low and least is None:
        number_axis(axis)
    else:
        decades = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for steps in ((1,), (1, 3), (1, 2, 5)):
            ticks = np.outer(10.0**decades, steps).ravel()
            ticks = ticks[(ticks >= low * (1 - 1e-9)) & (ticks <= high)]
            if len(ticks) + bool(least) >= 3:
                break
        ticks = ticks if len(ticks) else np.array([low])
        ticks = ticks[:: math.ceil(len(ticks) / (5 if which == "x" else 7))]
        axis.set_ticks([0, *ticks] if least else ticks)
        is_plain = ticks[0] >= 1e-3 and ticks[-1] < 1e5
        axis.set_major_formatter(short_number if is_plain else _scientific)
    axis.set_minor_locator(ticker.NullLocator())
    if least:
        across = panel.get_xaxis_transform() if which == "x" else panel.get_yaxis_transform()
        x, y = (least / 2, 0.0) if which == "x" else (0.0, least / 2)
        look: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": 9}
        panel.text(x, y, "//", transform=across, **look)


def figure_files(
    report: PathLike, kind: str | None, names: Sequence[str] = POSTERIOR_FIGURES
) -> dict[str, Path]:
    """Where a report's figures go, by their names; nowhere without a `kind`."""
    if kind not in (None, *FORMATS):
        raise UqsaError(f"figures are written as {', '.join(FORMATS)}; not as {kind!r}")
    return {
        name: Path(report).with_name(f"{Path(report).stem}-{name}.{kind}") for name in names if kind
    }


def save_figure(figure: Figure, path: PathLike) -> None:
    """By the file's suffix."""
    kind = Path(path).suffix[1:].lower()
    if kind not in figure.canvas.get_supported_filetypes():
        raise UqsaError(f"{path}: name the figure's file .png, .pdf or .svg")
    dpi = 300 if kind in ("pdf", "svg", "eps") else 150  # there, of the crowds of dots alone
    with staged(path) as draft:
        draft.write_bytes(saved_bytes(lambda file: figure.savefig(file, format=kind, dpi=dpi)))
