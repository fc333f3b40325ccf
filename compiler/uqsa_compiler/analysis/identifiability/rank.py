"""Bounds the unseen directions from both sides: by scaling symmetries, and by power series.

Each term of a series rules directions out. From special initial values, a term may tell something
new after many that do not, so a run is done only if the later half of its terms has ruled out
nothing, and no series has left zero within it.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from uqsa.core.data.problem import Problem
from uqsa.core.modular import PRIME, Residues, echelon, within
from uqsa.core.structure import Sample, Structure
from uqsa.core.types import Mask
from uqsa_compiler.analysis.identifiability import steady
from uqsa_compiler.analysis.identifiability.equations import Equations
from uqsa_compiler.analysis.identifiability.exact import JUMPS, Formulas, fraction
from uqsa_compiler.analysis.identifiability.runs import Runs
from uqsa_compiler.analysis.identifiability.scaling import scaling_symmetries
from uqsa_compiler.analysis.identifiability.series import (
    NoSeriesError,
    Tape,
    is_rational,
    slopes_of_quotients,
)
from uqsa_compiler.analysis.identifiability.stages import Reading, Run, Stage
from uqsa_compiler.frontend.description import Description
from uqsa_compiler.ir.graph import Cell, Ref

ORDERS = (16, 32, 64, 128, 256)
POINTS = 12  # at which the unseen directions are given, for finding the combinations that they keep
_PER_OPERATION = 10_000  # the work of putting a run's values into one operation
_MOST_VALUES = 25_000_000  # of a run's series
_TOO_LARGE = "more equations, experiments and parameters than the exact test takes"


class _Budget:
    def __init__(self, work: float) -> None:
        self.left = work

    def spend(self, work: float) -> None:
        if work > self.left:
            raise NoSeriesError(_TOO_LARGE)
        self.left -= work


class _Stage:
    """A stage on the branches that it takes at first. `gaps` say what that leaves out."""

    def __init__(self, formulas: Formulas, stage: Stage) -> None:
        self.begins, self.steady, self.states = stage.begins, stage.steady, list(stage.starts)
        self.gaps: list[str] = []
        if stage.constraints:
            raise NoSeriesError("algebraic rules")
        rates, readings = self._first_branches(formulas, stage)
        self.start = Tape(formulas, list(stage.starts.values()), {})
        self.rates = Tape(formulas, rates, {})
        self.is_timeless = not (self.gaps or formulas.time in self.rates.refs)
        usable = [x for x in readings if x.faithful and is_rational(formulas, [x.value])]
        self.gaps += ["outputs that are not rational"] * (len(usable) < len(readings))
        self.gaps += ["outputs that are read at one time only"] * any(x.lone for x in usable)
        usable = [x for x in usable if not x.lone]
        self.moments = np.array([reading.moment for reading in usable], bool)
        parts = [part for x in usable for part in formulas.as_quotient(x.value)]
        self.readings = Tape(formulas, parts, dict(zip(self.states, rates, strict=True)))

    def _first_branches(self, formulas: Formulas, stage: Stage) -> tuple[list[Ref], list[Reading]]:
        rates, readings, roots = list(stage.rates.values()), stage.readings, stage.roots
        if stage.steady:
            if stage.jumps:
                raise NoSeriesError("triggered events")
            return rates, readings
        soon = fraction(self.begins) + Fraction(1, 10**12) * max(1, math.ceil(abs(self.begins)))
        branches = formulas.branches(roots, soon)
        if not (branches or stage.jumps):
            return rates, readings
        triggers = [timing[0] for _, _, timing in stage.jumps]
        at_start = formulas.rewritten(triggers, {formulas.time: formulas.known(float(self.begins))})
        if any([*at_start, *formulas.rewritten(triggers, branches)]):
            raise NoSeriesError("triggered events")
        self.gaps.append("formulas that switch in time")
        firsts = {x.first: self.begins if x.moment else max(soon, x.first) for x in readings}
        early = {x for x, time in firsts.items() if formulas.branches(roots, time) == branches}
        readings = [reading for reading in readings if reading.first in early]
        new = formulas.rewritten([*rates, *(reading.value for reading in readings)], branches)
        values = zip(readings, new[len(rates) :], strict=True)
        return new[: len(rates)], [reading._replace(value=value) for reading, value in values]


class _Expansion:
    """A run's series, as far as they can be had. `gaps` say why that is not all that it shows."""

    def __init__(
        self, formulas: Formulas, run: Run, budget: _Budget, unsolved: dict[object, str]
    ) -> None:
        """`unsolved` has the reason for each steady state that failed, as runs share them."""
        self._formulas, self.source, self._budget, self._unsolved = formulas, run, budget, unsolved
        self._stages: list[_Stage] = []
        cells = formulas.graph.cells(x for s in run for x in (*s.roots, *s.starts.values()))
        self.uses = np.zeros(len(formulas.unknowns), bool)
        self.uses[[cell.place for cell in cells if _is_unknown(cell)]] = True
        self.gaps: list[str] = []

    def slopes(
        self, point: Residues, moved: Residues, order: int, rng: np.random.Generator
    ) -> tuple[Residues, int]:
        """(order, reading, unknown) by the logarithms of those `moved`, and the latest start."""
        unknowns = np.zeros((len(point), 1 + len(moved)), np.int64)
        unknowns[:, 0], unknowns[moved, 1 + np.arange(len(moved))] = point, point[moved]
        found, latest, self.gaps = [np.zeros((0, order, len(moved)), np.int64)], 0, []
        try:
            for stage, states in self._reached(unknowns, rng):
                if len(stage.moments):
                    terms = 1 if stage.moments.all() else order
                    series, start = self._expanded(stage.readings, unknowns, states, stage, terms)
                    series = np.pad(series, ((0, 0), (0, order - terms), (0, 0)))
                    found.append(slopes_of_quotients(series[::2], series[1::2]))
                    found[-1][stage.moments, 1:], latest = 0, max(latest, start)
        except NoSeriesError as error:
            self.gaps.append(str(error))
        slopes = np.zeros((order, sum(map(len, found)), len(point)), np.int64)
        slopes[..., moved] = np.concatenate(found).swapaxes(0, 1)
        return slopes, latest

    def _expanded(
        self, tape: Tape, unknowns: Residues, states: dict[Ref, Residues], stage: _Stage, order: int
    ) -> tuple[Residues, int]:
        if len(tape.refs) * order * unknowns.shape[1] > _MOST_VALUES:
            raise NoSeriesError(_TOO_LARGE)
        self._budget.spend(tape.work(order, unknowns.shape[1]))
        return tape.expanded(unknowns, states, stage.begins, order)

    def _reached(
        self, unknowns: Residues, rng: np.random.Generator
    ) -> Iterator[tuple[_Stage, dict[Ref, Residues]]]:
        """The stages with their first states. Only one that stays at rest leads on to the next."""
        states: dict[Ref, Residues] = {}
        for k, source in enumerate(self.source):
            if reason := source.steady and self._unsolved.get(_way(self.source[: k + 1])):
                raise NoSeriesError(reason)
            if k == len(self._stages):
                self._stages.append(_Stage(self._formulas, source))
            stage = self._stages[k]
            self.gaps += stage.gaps
            starts = self._expanded(stage.start, unknowns, states, stage, 1)[0][:, 0]
            states = dict(zip(stage.states, starts, strict=True))
            is_last = k + 1 == len(self.source)
            at_rest = (
                (stage.steady or not is_last)
                and stage.is_timeless
                and not self._expanded(stage.rates, unknowns, states, stage, 1)[0].any()
            )
            if stage.steady and not at_rest:
                states = self._steady_state(k, unknowns, states, rng)
            yield stage, states
            is_passed = is_last or stage.steady or at_rest
            if not (is_passed or (stage.is_timeless and _goes_on(source, self.source[k + 1]))):
                raise NoSeriesError("events during a run")

    def _steady_state(
        self, k: int, unknowns: Residues, states: dict[Ref, Residues], rng: np.random.Generator
    ) -> dict[Ref, Residues]:
        rates, n, width = self._stages[k].rates, len(states), len(states) + unknowns.shape[1]
        self._budget.spend(steady.ITERATIONS * (rates.work(1, width) + n * n * width))
        try:
            return steady.steady_state(rates, unknowns, states, rng)
        except NoSeriesError as error:
            self._unsolved[_way(self.source[: k + 1])] = str(error)
            raise


def _way(stages: Run) -> object:
    """All that decides where the states get to."""
    return tuple((x.begins, *x.starts.items(), *x.rates.items()) for x in stages)


def _goes_on(stage: Stage, following: Stage) -> bool:
    """To a steady state, which does not depend on how far the states have got."""
    return following.steady and all(
        following.starts[state] == state and stage.rates[state] == rate
        for state, rate in following.rates.items()
    )


def _is_unknown(cell: Cell) -> bool:
    return cell.block == "SLOT" and cell.place >= 0


def _timing(formulas: Formulas, runs: Sequence[_Expansion]) -> Mask:
    """The unknowns that may move the instant at which an event fires or an output jumps."""
    graph, found = formulas.graph, np.zeros(len(formulas.unknowns), bool)
    for run in runs:
        triggers = [x for stage in run.source for _, _, timing in stage.jumps for x in timing]
        read = graph.order(x.value for stage in run.source for x in stage.readings)
        cells = graph.cells([*triggers, *(x for x in read if graph.nodes[x].op in JUMPS)])
        found[[cell.place for cell in cells if _is_unknown(cell)]] = True
        found |= run.uses & any(cell.block == "X" for cell in cells)
    return found


def _flat(slopes: Residues) -> Residues:
    return slopes.reshape(-1, slopes.shape[-1])


def _ruled_out(
    basis: Residues, runs: Sequence[_Expansion], point: Residues, rng: np.random.Generator
) -> tuple[Residues, dict[_Expansion, int]]:
    """What is left of the `basis`, and the runs that had a part in that, with their orders."""
    telling: dict[_Expansion, int] = {}
    for order in ORDERS:
        unfinished = []
        for run in runs:
            if not (moved := np.flatnonzero(run.uses & basis.any(axis=0))).size:
                run.gaps = []
                continue
            slopes, latest = run.slopes(point, moved, order, rng)
            early = within(basis, _flat(slopes[: order // 2]))
            late = within(early, _flat(slopes[order // 2 :]))
            if len(late) < len(basis):
                telling[run] = order
            if slopes.size and (len(late) < len(early) or latest >= order // 2):
                unfinished.append(run)
            basis = late
        runs = unfinished
    for run in runs:
        run.gaps.append(_TOO_LARGE)
    return basis, telling


def structure_of(description: Description, problem: Problem, work: float) -> Structure:
    """With about this much `work` at most, in products of two residues."""
    builder, budget = Runs(Equations(description), problem), _Budget(work)
    rng, p = np.random.default_rng(0), len(problem.parameters)
    operations = max(builder.model.size * len(builder.wanted), 1)
    if operations * _PER_OPERATION > work:
        return Structure(np.eye(p, dtype=np.int64), [], [_TOO_LARGE], operations)
    built = builder.build()
    symmetries, fixed = echelon(scaling_symmetries(builder.formulas, built, rng))
    unsolved: dict[object, str] = {}
    runs = [_Expansion(builder.formulas, run, budget, unsolved) for run in built]
    identity = np.eye(symmetries.shape[1], dtype=np.int64)
    points = rng.integers(1, PRIME, (POINTS, len(identity)))
    # With one unknown held for each symmetry, the series can stop as soon as nothing is left.
    possible, telling = _ruled_out(np.delete(identity, fixed, axis=0), runs, points[0], rng)
    doubts = [run for run in runs if run.gaps and possible[:, run.uses].any()]
    obstacles = list(dict.fromkeys(gap for run in doubts for gap in run.gaps))
    doubted = identity[np.any([np.zeros(len(identity), bool), *(x.uses for x in doubts)], axis=0)]
    certain = within(possible, doubted)

    def sample(point: Residues, basis: Residues) -> Sample:
        return Sample(point[:p], echelon(np.vstack([symmetries, basis])[:, :p])[0])

    samples, moved = [sample(points[0], certain)], certain.any(axis=0)
    for point in points[1:]:
        basis = identity[moved]
        for run, order in telling.items():
            if len(basis) > len(certain) and (own := np.flatnonzero(run.uses & moved)).size:
                basis = within(basis, _flat(run.slopes(point, own, order, rng)[0]))
        if len(basis) == len(certain):  # else the work has run out
            samples.append(sample(point, basis))
    timing = np.flatnonzero(_timing(builder.formulas, runs)[:p]).tolist()
    return Structure(sample(points[0], possible).unseen, samples, obstacles, operations, timing)
