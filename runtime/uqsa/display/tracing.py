"""From the drafts of panels and the values at their points to a chart."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from uqsa.core.data.points import Indices, positions
from uqsa.core.parameters import to_linear, to_scale
from uqsa.core.types import Array
from uqsa.display.arrangement import Draft, Strand, arrange
from uqsa.display.chart import MOST_PANELS, OUTER, Chart, Panel, Trace
from uqsa.display.readings import Readings
from uqsa.display.style import plain

_NOWHERE = np.empty(0), np.empty((5, 0))


class Conversion(NamedTuple):
    """From one gel's units to another's."""

    factor: float = 1.0
    shift: float = 0.0


class Simulator(Protocol):
    """What only the model can tell."""

    def conversion(self, points: Indices, own: int, other: int) -> Conversion | None:
        """From the gel of point `own` to that of `other`, if that is linear at the `points`."""

    def curves(
        self, strands: Sequence[tuple[Strand, Indices, bool]]
    ) -> list[tuple[Array, Array] | None]:
        """For each strand, with points on the gel that it is drawn for and whether its x axis is
        logarithmic: a grid, and the statistics on that. None where there are no such values.
        """


class _Scaled(NamedTuple):
    """A strand on one gel's scale: points on that gel, and each of its own points' conversion."""

    strand: Strand
    reference: Indices
    factors: Array
    shifts: Array


def chart_of(
    readings: Readings,
    model: Array,
    noise: Array,
    level: float | None,
    simulator: Simulator | None = None,
) -> Chart:
    """`model` has the five statistics at each point, and `noise` its scale.

    Without a `simulator`, curves are straight between the points and each gel has its own.
    """
    for fault in readings.presentation.faults:
        logging.getLogger("uqsa").warning(fault)
    every = arrange(readings)
    drafts = [_on_one_scale(draft, readings, simulator) for draft in every[:MOST_PANELS]]
    asked = [
        (item.strand, item.reference, draft.look.x_scale == "log")
        for draft, scaled in drafts
        for item in scaled
    ]
    curves = iter(simulator.curves(asked) if simulator else [None] * len(asked))
    panels = []
    for draft, scaled in drafts:
        traces = [_trace(item, readings, model, noise, next(curves)) for item in scaled]
        panels.append(Panel(draft.look, traces, draft.categories))
    return Chart(panels, level, len(every) - len(panels))


def _on_one_scale(
    draft: Draft, readings: Readings, simulator: Simulator | None
) -> tuple[Draft, list[_Scaled]]:
    """Data are converted to the gel that has most of them, or else get a curve of their own.

    In a plot that was asked for, a trace stays on a gel that it has.
    """
    gel, outputs = readings.gel, readings.columns["output"]
    every = np.concatenate([strand.points for strand in draft.strands])
    by_output = {name: every[at] for name, at in positions(outputs[every]).items()}
    known: dict[tuple[str, int, int], Conversion | None] = {}
    scaled, targets = [], set()
    for strand in draft.strands:
        peers = by_output[output := outputs[strand.points[0]]]
        own = positions(gel[strand.points].tolist())
        ranked = Counter(gel[peers].tolist()).most_common()
        target = next(g for g, _ in ranked if g in own or not draft.requested)
        reference = peers[gel[peers] == target]
        conversions = {target: Conversion()}
        for other in (g for g in own if g != target and simulator):
            if simulator and (key := (output, other, target)) not in known:
                known[key] = simulator.conversion(peers, strand.points[own[other][0]], reference[0])
            data = readings.columns["data"][strand.points[own[other]]]
            if (found := known[output, other, target]) and not (
                draft.look.y_scale == "log" and (found.factor * data + found.shift <= 0).any()
            ):
                conversions[other] = found
        parts = [[g for g in own if g in conversions], *([g] for g in own if g not in conversions)]
        parts = [part for part in parts if part]
        for number, part in enumerate(parts, 1):
            at = np.sort(np.concatenate([own[g] for g in part]))
            piece = replace(strand, points=strand.points[at], x=strand.x[at])
            if len(parts) > 1:
                name = _gel_name(readings, piece.points[0]) or f"scale {number}"
                piece = replace(piece, label=", ".join(filter(None, [strand.label, name])))
            each = [conversions.get(g, Conversion()) for g in gel[piece.points].tolist()]
            factors, shifts = np.array(each).T
            if not np.allclose(each, Conversion(), rtol=0):
                targets.add(_gel_name(readings, reference[0]))
            on = reference if part[0] in conversions else piece.points
            scaled.append(_Scaled(piece, on, factors, shifts))
    if targets:
        name = targets.pop() if len(targets) == 1 else ""
        where = f"on the scale of {name}" if name else "on one scale"
        draft = replace(draft, look=replace(draft.look, y_label=f"{draft.look.y_label}\n{where}"))
    return draft, scaled


def _gel_name(readings: Readings, point: int) -> str:
    return plain(readings.columns["group"][point]) if "group" in readings.columns else ""


@np.errstate(all="ignore")
def _trace(
    scaled: _Scaled,
    readings: Readings,
    model: Array,
    noise: Array,
    fine: tuple[Array, Array] | None,
) -> Trace:
    strand, _, factors, shifts = scaled
    points, columns = strand.points, readings.columns
    scale = readings.logged.get(columns["output"][points[0]], "linear")
    errors, data = columns["error"][points], columns["data"][points]
    apart = (errors == np.inf) & np.isfinite(data)  # which says that it does not count
    unfitted = np.array([strand.x + strand.x_offset, factors * data + shifts + strand.y_offset])
    data = np.where(apart, np.nan, data)
    width = np.where(np.isnan(errors), noise[points], errors)
    bars = to_linear(to_scale(data, scale) + np.outer([-1, 1], width), scale)
    signs = columns["censored"][points] if "censored" in columns else np.full(len(points), "")
    at_points = factors * model[:, points] + shifts + strand.y_offset
    if fine is None:
        grid, first = np.unique(strand.x, return_index=True)
        curve = at_points[:, first[np.isfinite(grid)]]
        grid = grid[np.isfinite(grid)]
        if len(grid) < 2:
            grid, curve = _NOWHERE
    else:
        grid, curve = fine[0], fine[1] + strand.y_offset
    # A band for new measurements must hold for all that are shown.
    alike = np.allclose(shifts, 0) and (scale != "linear" or np.allclose(factors, 1))
    if not (alike and np.isfinite(model[OUTER, points]).any()):
        curve[OUTER] = np.nan
    return Trace(
        label=strand.label,
        experiments=[str(name) for name in dict.fromkeys(columns["experiment"][points])],
        x=strand.x + strand.x_offset,
        data=factors * data + shifts + strand.y_offset,
        censored=np.array([_SIDES.get(sign[:1], 0.0) for sign in signs]),
        bars=factors * bars + shifts + strand.y_offset,
        model=at_points,
        grid=grid + strand.x_offset,
        curve=curve,
        logged=scale != "linear",
        unfitted=unfitted[:, apart],
    )


_SIDES: Mapping[str, float] = {"<": -1.0, ">": 1.0}
