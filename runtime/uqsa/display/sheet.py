"""A grid of panels with plot areas of one size, and just the margins that their texts need.

matplotlib's constrained layout measures everything several times, which is most of a figure's cost.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uqsa.display.style import COLOURS, new_figure, number_axis

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

TEXT, SMALL = 9.0, 8.0  # points
_LETTER = 0.0076  # inches of a line's length, for each letter and point of size
_GAP, _TICK, _PAD, _BAR = 0.2, 0.07, 0.05, 1.0  # inches
_LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": SMALL - 0.5,
    "borderpad": 0,
    "borderaxespad": 0,
    "handlelength": 1.6,
    "handletextpad": 0.4,
    "columnspacing": 1.0,
    "labelspacing": 0.2,
}


class _Margins(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


class Sheet:
    """Draw in its `axes`, and then call `finished`. Sizes are in inches."""

    def __init__(
        self, count: int, width: float, height: float, cells: Sequence[tuple[int, int]] = ()
    ) -> None:
        """`cells` are the panels' rows and columns; by default they fill a grid."""
        from uqsa.display.lettering import Lettering

        usual = 2 if count == 4 else 3 if count <= 9 else 4 if count <= 24 else 6
        self._cells = cells or [divmod(k, usual) for k in range(count)]
        self._shape = tuple(np.max([(0, 0), *self._cells], axis=0) + 1)
        self.width, self.height = width, height
        self.figure: Figure = new_figure(1, 1, "none")
        self._ruler = Lettering(1, 1, self.figure.dpi)
        grid = self.figure.add_gridspec(*self._shape)
        self.axes = [self.figure.add_subplot(grid[cell]) for cell in self._cells]
        self._bar: Axes | None = None
        self._shared: tuple[Sequence[Artist], Sequence[str]] | None = None
        for axes in self.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_prop_cycle(color=COLOURS)
            axes.tick_params(labelsize=SMALL, length=3, pad=2)
            number_axis(axes.xaxis, 5 if width > 1.95 else 4 if width > 1.5 else 3)
            number_axis(axes.yaxis, 5 if height > 1.4 else 4)

    def label(self, axes: Axes, x: str, y: str, title: str = "") -> None:
        axes.set_xlabel(_wrapped(x, self.width + 0.3, TEXT), size=TEXT)
        axes.set_ylabel(_wrapped(y, self.height + 0.4, TEXT), size=TEXT)
        self.title(axes, title)

    def title(self, axes: Axes, text: str, size: float = TEXT) -> None:
        axes.set_title(_wrapped(text, self.width + 0.3, size), size=size, y=1, pad=0, va="bottom")

    def legend(self, axes: Axes | None, handles: Sequence[Any], labels: Sequence[str]) -> None:
        """Above a panel, where it hides no data; or without `axes`, above all of them."""
        if axes is None:
            self._shared = handles, labels
            return
        labels = [_wrapped(label, self.width, SMALL) for label in labels]
        columns = _legend_columns(labels, self.width + 0.2)
        place = 0, 1 + _PAD / self.height
        axes.legend(
            handles, labels, loc="lower left", bbox_to_anchor=place, ncols=columns, **_LEGEND
        )

    def share_x(self) -> None:
        """For panels with the same x axis: only the last of each column shows it."""
        for (row, column), axes in zip(self._cells, self.axes, strict=True):
            axes.xaxis.set_visible((row + 1, column) not in self._cells)

    def share_y(self) -> None:
        for (_, column), axes in zip(self._cells, self.axes, strict=True):
            axes.yaxis.set_visible(column == 0)

    def colour_bar(self, colours: Any, label: str) -> None:
        self._bar = self.figure.add_axes((0, 0, 1, 1), label="<colorbar>")
        self.figure.colorbar(colours, cax=self._bar).set_label(label, size=TEXT)
        self._bar.tick_params(labelsize=SMALL, length=3, pad=2)
        number_axis(self._bar.yaxis)

    def finished(self, heading: str = "", note: str = "") -> Figure:
        """The `heading` is a warning."""
        figure = self.figure
        margins = np.zeros((*self._shape, 4))
        for cell, axes in zip(self._cells, self.axes, strict=True):
            margins[cell] = self._margins(axes)
        left, right, bottom, top = np.moveaxis(margins, -1, 0)
        left, right, bottom, top = left.max(0), right.max(0), bottom.max(1), top.max(1)
        ends = np.cumsum(left + self.width + right + _GAP) - _GAP / 2
        depths = np.cumsum(top + self.height + bottom + _GAP) - _GAP / 2
        width, above, below = ends[-1] + _GAP / 2 + _BAR * bool(self._bar), list[Any](), []
        if heading:
            above.append(figure.suptitle(heading, size=TEXT + 1, va="top", color=COLOURS[1]))
        if self._shared:
            columns = _legend_columns(self._shared[1], width - _GAP)
            above.append(figure.legend(*self._shared, loc="upper center", ncols=columns, **_LEGEND))
        if note:
            text = _wrapped(note, width - _GAP, SMALL - 1, 12)
            below.append(figure.supxlabel(text, size=SMALL - 1, color="0.3", va="bottom"))
        heads = np.cumsum([0, *(self._size(item)[1] + 2 * _PAD for item in above)])
        height = heads[-1] + depths[-1] + _GAP / 2 + sum(self._size(x)[1] + _PAD for x in below)
        figure.set_size_inches(width, height)
        for item, depth in zip(above, heads, strict=False):
            y = 1 - (depth + 2 * _PAD) / height
            (item.set_bbox_to_anchor if item in figure.legends else item.set_position)((0.5, y))
        for item in below:
            item.set_y(_PAD / height)
        for (row, column), axes in zip(self._cells, self.axes, strict=True):
            x = ends[column] - right[column] - self.width
            y = height - heads[-1] - depths[row] + bottom[row]
            axes.set_position((x / width, y / height, self.width / width, self.height / height))
            axes.set_in_layout(True)  # for whoever changes the figure and lays it out anew
        if self._bar:
            first, length = self.axes[0].get_position(), min(self.height, 2.5) / height
            self._bar.set_position(
                ((ends[-1] + _GAP / 2) / width, first.y1 - length, 0.12 / width, length)
            )
        return figure

    def _size(self, artist: Artist | None) -> tuple[float, float]:
        if artist is None or not getattr(artist, "get_text", lambda: True)():
            return 0.0, 0.0
        box = artist.get_window_extent(self._ruler)
        return box.width / self.figure.dpi, box.height / self.figure.dpi

    def _ticks(self, axis: Axis) -> tuple[float, float]:
        """The size of its largest label, which is among the longest."""
        if not axis.get_visible():
            return 0.0, 0.0
        labels = sorted(axis.get_majorticklabels(), key=lambda text: len(text.get_text()))
        longest = labels[-1 - len(labels) // 8 :]
        width, height = np.max([(0.0, 0.0), *map(self._size, longest)], axis=0)
        return width, height

    def _margins(self, axes: Axes) -> _Margins:
        """Also puts its labels and title in their places."""
        (x_width, x_height), (y_width, _) = self._ticks(axes.xaxis), self._ticks(axes.yaxis)
        left, bottom = (
            y_width + _TICK * bool(y_width) + _PAD,
            x_height + _TICK * bool(x_height) + _PAD,
        )
        axes.yaxis.set_label_coords(-left / self.width, 0.5)
        axes.xaxis.set_label_coords(0.5, -bottom / self.height)
        top = _PAD + ((legend := self._size(axes.get_legend()))[1] + _PAD) * bool(legend[1])
        axes.title.set_y(1 + top / self.height)
        title = self._size(axes.title)
        x_label, y_label = (
            self._size(x.label if x.get_visible() else None) for x in (axes.xaxis, axes.yaxis)
        )
        beyond = (max(title[0], x_label[0]) - self.width) / 2
        slanted = bool(x_width and axes.xaxis.majorTicks[0].label1.get_rotation())
        first = self.width / (2 * max(len(axes.get_xticks()), 1)) if slanted else math.inf
        return _Margins(
            max(left + y_label[0], beyond, x_width - first),
            max(beyond, legend[0] - self.width, 0 if slanted else min(x_width / 2, 0.2) - _GAP / 2),
            bottom + x_label[1],
            top + title[1],
        )


def _wrapped(text: str, inches: float, size: float, most: int = 3) -> str:
    """Formulas stay whole, and so do names unless they are far too long."""
    if "$" in text:
        return text
    width = int(inches / (_LETTER * size))
    return "\n".join(
        textwrap.fill(
            line,
            max(width, min(max(map(len, line.split()), default=0), width + 4)),
            max_lines=most,
            placeholder=" …",
            break_on_hyphens=False,
        )
        for line in text.split("\n")
    )


def _legend_columns(labels: Sequence[str], inches: float) -> int:
    longest = max(len(line) for label in labels for line in label.split("\n"))
    most = max(1, int(inches / (_LETTER * _LEGEND["fontsize"] * longest + 0.3)))
    return math.ceil(len(labels) / math.ceil(len(labels) / most))
