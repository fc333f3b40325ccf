"""The times and doses at which a curve is simulated, so that straight lines can draw it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from uqsa.core.data.experiment import Experiment
from uqsa.core.types import Array

_TIMES, _DOSES = 120, 12  # intervals of the first grid; each dose is a trajectory
_PIECES = 4
_BEND = 0.004  # of a curve's range: how far a point may lie from the line between its neighbours
MOST_POINTS = 3000  # beyond which a grid is not refined


def time_grid(times: Array, experiments: Sequence[Experiment], logarithmic: bool) -> Array:
    """From the start, unless the wait for the first time is longer than the rest."""
    start, end = max(experiment.t0 for experiment in experiments), times[-1]
    if len(times) > 1 and times[0] - start > end - times[0]:
        start = times[0]
    events = np.array([e.time for x in experiments for e in x.events if start < e.time <= end])
    # A value at an event's time is that after it.
    before = np.maximum(events - 1e-9 * (end - start), start)
    even = dose_grid(times, True, _TIMES) if logarithmic else np.linspace(start, end, _TIMES + 1)
    return np.unique(
        np.concatenate([even, times[:: -(-len(times) // MOST_POINTS)], events, before])
    )


def dose_grid(doses: Array, logarithmic: bool, count: int = _DOSES) -> Array:
    """The doses, and between each two as many as bring the whole to about `count` intervals."""
    logarithmic &= bool(doses[0] >= 0) and len(doses) > 1
    positive = doses[doses > 0] if logarithmic else doses
    places = np.log(positive) if logarithmic else positive
    grid = (
        [doses, positive[0] * np.array([0.05, 0.2, 0.5])] if len(positive) < len(doses) else [doses]
    )
    for k, gap in enumerate(np.diff(places)):
        pieces = math.ceil(count * gap / np.ptp(places) - 1e-9)
        inner = np.linspace(places[k], places[k + 1], pieces + 1)[1:-1]
        grid.append(np.exp(inner) if logarithmic else inner)
    return np.unique(np.concatenate(grid))


@np.errstate(all="ignore")
def at_bends(grid: Array, y: Array, logarithmic: bool) -> Array:
    """New places in the intervals on either side of each point that is out of line."""
    x = grid
    if logarithmic and x[0] >= 0:
        x = np.log(x)  # the interval from 0 stays as it is
    share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    extent = np.fmax.reduce(y) - np.fmin.reduce(y)
    limit = max(_BEND * extent, 1e-5 * np.fmax.reduce(abs(y)))  # not the solver's own error
    bent = abs(y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])) > limit
    wide = np.diff(grid) > 2e-9 * np.ptp(grid)
    cut = np.flatnonzero(
        (np.append(bent, False) | np.append(False, bent)) & wide & np.isfinite(x[:-1])
    )
    places = np.linspace(x[cut], x[cut + 1], _PIECES + 1, axis=1)[:, 1:-1].ravel()
    return np.asarray(np.exp(places) if x is not grid else places)
