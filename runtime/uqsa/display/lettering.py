"""A renderer that sets plain text from outlines which it keeps.

matplotlib's own loads every letter from its font each time that it is measured or drawn, which is
a quarter of the time of a figure with many panels.
"""

# mypy: allow-untyped-calls

import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from uqsa.core.types import Array

_EM = 1000  # points, at which hinting does nothing


class _Outline(NamedTuple):
    """In units of the font's size, from the start of the baseline."""

    vertices: Array
    codes: Any
    advance: float
    bottom: float
    top: float


@lru_cache(4096)
def _letter(file: str, letter: str) -> _Outline | None:
    """None if the font lacks it, or if its shape or place depends on its neighbours."""
    font = get_font(file)
    is_plain = unicodedata.bidirectional(letter) not in ("R", "AL", "NSM", "BN")
    if not (is_plain and font.get_char_index(ord(letter))):
        return None
    font.clear()
    font.set_size(_EM, 72)
    advance = font.load_char(ord(letter)).linearHoriAdvance / 2**16 / _EM
    vertices, codes = font.get_path()
    vertices = np.reshape(vertices, (-1, 2)) / _EM
    heights = vertices[codes != Path.CLOSEPOLY, 1]
    return _Outline(vertices, codes, advance, heights.min(initial=0), heights.max(initial=0))


@lru_cache(1024)
def _line(file: str, text: str) -> _Outline | None:
    letters = [found for letter in text if (found := _letter(file, letter))]
    if not letters or len(letters) < len(text):
        return None
    vertices, codes, advances, bottoms, tops = zip(*letters, strict=True)
    joined, starts = np.concatenate(vertices), np.cumsum([0, *advances])
    joined[:, 0] += np.repeat(starts[:-1], [len(own) for own in codes])
    return _Outline(joined, np.concatenate(codes), starts[-1], min(bottoms), max(tops))


class Lettering(RendererAgg):
    """Without kerning. Formulas, and text that is not plain, are left to matplotlib."""

    def __init__(self, width: int, height: int, dpi: float) -> None:
        super().__init__(width, height, dpi)

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        if ismath or not (line := _line(findfont(prop), s)):
            return super().get_text_width_height_descent(s, prop, ismath)
        size = self._pixels(prop)
        return line.advance * size, (line.top - line.bottom) * size, -line.bottom * size

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath or not (line := _line(findfont(prop), s)):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        place = Affine2D().scale(self._pixels(prop)).rotate_deg(angle)
        place.translate(x, round(self.height - y))  # a baseline between pixels would be blurred
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, Path(line.vertices, line.codes), place, gc.get_rgb())

    def _pixels(self, prop: FontProperties) -> float:
        return float(prop.get_size_in_points() * self.dpi / 72)
