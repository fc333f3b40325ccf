"""The report's figures, cut into pieces that stay readable at the width of a page."""

import base64
import io
import math
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

from uqsa.display.chart import MOST_PANELS, Chart
from uqsa.display.courses import draw_chart
from uqsa.display.lettering import Lettering
from uqsa.display.sheet import Sheet
from uqsa.display.style import COLOURS, CROWD, DATA_COLOUR, crowd_dots, plain
from uqsa.parallel.threads import meanwhile
from uqsa.posterior.posterior import Posterior
from uqsa.report.adequacy import Adequacy

T = TypeVar("T")

MOST_TRACES = 8
_PER_FIGURE = 24
_WIDE = 20  # small panels' worth of dots that the figure of residuals has room for
_DPI, _SHOWN_DPI = 130, 100


class Picture(NamedTuple):
    encoded: Future[str]
    width: int  # in the page's pixels
    height: int
    description: str

    @property
    def png(self) -> str:
        """In base 64."""
        return self.encoded.result()


def picture(figure: Figure, description: str) -> Picture:
    """Closes the figure. It is drawn once, where `savefig` would draw it twice."""
    pyplot.close(figure)
    figure.set_dpi(_DPI)
    size = int(figure.bbox.width), int(figure.bbox.height)
    figure.draw(renderer := Lettering(*size, _DPI))
    pixels = renderer.buffer_rgba()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGB", size, pixels, "raw", "RGBX")
    width, height = (round(_SHOWN_DPI * inches) for inches in figure.get_size_inches())
    return Picture(meanwhile(partial(_encoded, image)), width, height, description)


def _encoded(image: Image.Image) -> str:
    image.save(file := io.BytesIO(), "png", compress_level=4)
    return base64.b64encode(file.getvalue()).decode()


def _pieces(items: Sequence[T]) -> list[Sequence[T]]:
    """In groups of like size that each fill a figure."""
    size = math.ceil(len(items) / math.ceil(len(items) / _PER_FIGURE))
    return [items[k : k + size] for k in range(0, len(items), size)]


def bands(chart: Chart) -> list[Picture]:
    return [
        picture(draw_chart(Chart(piece, chart.level)), "The model and the data")
        for piece in _pieces(chart.panels)
    ]


def marginals(posterior: Posterior, names: list[str]) -> list[Picture]:
    return [
        picture(posterior.plot("marginals", piece), f"Prior and posterior of {', '.join(piece)}")
        for piece in _pieces(names[:MOST_PANELS])
    ]


def traces(posterior: Posterior) -> Picture:
    worst = np.argsort(-posterior.diagnostics.r_hat, kind="stable")[:MOST_TRACES]
    names = [posterior.parameters[i] for i in sorted(worst)]
    return picture(posterior.plot("trace", names), f"Traces of {', '.join(names)}")


def residuals(adequacy: Adequacy) -> Picture:
    return picture(plot_residuals(adequacy), "Residuals of all measured values")


def plot_residuals(adequacy: Adequacy) -> Figure:
    """Each series gets the same width, so that a short one is not lost between long ones."""
    z, groups = adequacy.points["residual"].to_numpy(), adequacy.points.groupby("series")
    series = groups.ngroup().to_numpy()
    x = series + (groups.cumcount().to_numpy() + 0.5) / np.bincount(series)[series]
    sheet = Sheet(1, 9.0 if series[-1] > 7 else 6.0, 2.2)
    [panel] = sheet.axes
    panel.axhspan(-1.96, 1.96, color=DATA_COLOUR, alpha=0.1, linewidth=0)
    panel.axhline(0, color=DATA_COLOUR, linewidth=0.8)
    dots: dict[str, Any] = {"markersize": 3 if len(z) > CROWD else 6}
    if len(z) > _WIDE * CROWD:
        dots = crowd_dots(len(z) / _WIDE)
    signs = np.asarray(adequacy.points.get("censored", [""] * len(z)), "U1")
    for own, colour in zip((series % 2 == 0, series % 2 == 1), COLOURS, strict=False):
        for sign, marker in (("", "."), ("<", "v"), (">", "^")):
            shown, look = own & (signs == sign), {"markerfacecolor": "none"} if sign else dots
            panel.plot(x[shown], z[shown], marker, color=colour, **look)
    names = adequacy.series["experiment"]
    if names.duplicated().any():
        names = names + ", " + adequacy.series["output"]
    names = names.iloc[:: -(-len(names) // 40)]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(names) > 4 else {}
    panel.set_xticks(names.index + 0.5, map(plain, names), **slant)
    panel.set_xlim(0, series[-1] + 1)
    sheet.label(panel, "measured values", "(data − model) / noise")
    return sheet.finished()
