"""Selects a vine copula (Dissmann et al. 2013), whose pairs are independent, Gaussian or smoothed.

The BIC chooses among the three. A kernel estimate takes ten times as long as the others and seldom
wins, so it is made only where a histogram shows that the Gaussian pair misses something.
"""

import math
from typing import Any

import numpy as np
import pyvinecopulib as pv
from scipy import special

from uqsa.core.types import Array

_SIMPLE = [pv.BicopFamily.indep, pv.BicopFamily.gaussian]
_BINS = 8  # along each axis, which makes about as many cells as a kernel estimate has parameters
_SHARE = 0.5  # of its penalty in the BIC that the histogram must earn, being coarser than a kernel


class _Selected(pv.core.VinecopBase[Any]):  # type: ignore[misc]
    """pyvinecopulib's selection of trees, with our own fit of each pair."""

    def __init__(self, pairs: Any, structure: pv.RVineStructure, var_types: object = None) -> None:
        self.pairs = pairs
        self._bind_vine(structure)

    def get_pair_copula(self, tree: int, edge: int) -> Any:
        return self.pairs[tree][edge]


def fit_copula(u: Array) -> pv.Vinecop:
    """To pseudo-observations (n, p)."""
    # Kendall's tau, the usual choice of pairs, is blind to a bend.
    controls = pv.FitControlsVinecop(tree_criterion="hoeffd")
    found = _Selected.from_data(u, controls, fit_edge=lambda _tree, _edge, x, _given: _pair(x))
    return pv.Vinecop.from_structure(found.structure, pair_copulas=found.pairs)


def _pair(u: Array) -> pv.Bicop:
    def best_of(families: list[pv.BicopFamily]) -> pv.Bicop:
        # The quicker "itau" would drop the nonparametric family without a word.
        return pv.Bicop.from_data(
            u, pv.FitControlsBicop(families, "mle", selection_criterion="bic")
        )

    simple = best_of(_SIMPLE)
    if not _is_promising(u[:, 0], simple.hfunc1(u)):
        return simple
    return min(simple, best_of([pv.BicopFamily.tll]), key=lambda pair: pair.bic())


def _is_promising(x: Array, y: Array) -> bool:
    """Of a Rosenblatt transform, which is uniform on the unit square if its pair is right."""
    row, column = np.minimum((_BINS * np.array([x, y])).astype(int), _BINS - 1)
    counts = np.bincount(_BINS * row + column)
    gain = 2 * special.xlogy(counts, counts * _BINS**2 / len(x)).sum()
    return bool(gain > _SHARE * (_BINS**2 - 1) * math.log(len(x)))
