"""Scaling symmetries: powers of one factor, by which parameters and states can be multiplied
without changing anything that is read (Castro and de Boer 2020).

Every node gets a weight, its power of that factor, which is linear in the weights of the unknowns
and the states. Terms of a sum must weigh the same, and known numbers and readings nothing.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import count

import numpy as np

from uqsa.core.modular import PRIME, Residues, kernel, residue
from uqsa_compiler.analysis.identifiability.exact import Formulas
from uqsa_compiler.analysis.identifiability.stages import Run, Stage
from uqsa_compiler.ir.graph import COMPARISONS, ZERO, Cell, Ref

Weight = dict[int, int]
"""Coefficients by variable. The unknowns come first."""


def _combined(left: Weight, factor: int, right: Weight) -> Weight:
    total = dict(left)
    for variable, x in right.items():
        total[variable] = (total.get(variable, 0) + factor * x) % PRIME
    return {variable: x for variable, x in total.items() if x}


class _Weights:
    def __init__(self, formulas: Formulas, rng: np.random.Generator) -> None:
        self._formulas, self._rng = formulas, rng
        self.solved: dict[int, Weight] = {}  # each in terms of earlier variables
        self._variables = count(len(formulas.unknowns))
        self._exponents: dict[Ref, int] = {}

    def _equate(self, left: Weight, right: Weight) -> None:
        if left == right:
            return
        row = _combined(left, -1, right)
        while row and (last := max(row)) in self.solved:
            row = _combined(row, row.pop(last), self.solved[last])
        if row:
            self.solved[last] = _combined({}, -pow(row.pop(last), -1, PRIME), row)

    def add(self, run: Run) -> None:
        weights: dict[Ref, Weight] = {}
        for stage in run:
            self._weigh(stage.starts.values(), weights)
            weights = {
                state: weights[abs(start)] if start else {next(self._variables): 1}
                for state, start in stage.starts.items()
            }
            self._add_stage(stage, weights)

    def _add_stage(self, stage: Stage, weights: dict[Ref, Weight]) -> None:
        self._weigh(stage.roots, weights)
        # How fast a steady state is reached cannot be seen.
        timeless = stage.steady and not stage.jumps and self._formulas.time not in weights
        pace = {next(self._variables): 1} if timeless else {}
        for state, rate in stage.rates.items():
            if rate:
                self._equate(weights[abs(rate)], _combined(weights[state], 1, pace))
        for state, value, timing in stage.jumps:
            if value:
                self._equate(weights[abs(value)], weights[state])
            for ref in timing:
                self._equate(weights[abs(ref)], {})
        for reading in stage.readings:
            self._equate(weights[abs(reading.value)], {})

    def _weigh(self, roots: Iterable[Ref], weights: dict[Ref, Weight]) -> None:
        graph = self._formulas.graph
        for ref in graph.order(roots, weights):
            if ref not in weights:
                op, args, leaf = graph.nodes[ref]
                if isinstance(leaf, Cell) and leaf.block == "SLOT" and leaf.place >= 0:
                    weights[ref] = {leaf.place: 1}
                else:
                    weights[ref] = self._of(op, args, [weights[abs(arg)] for arg in args])

    def _of(self, op: str, args: Sequence[Ref], parts: Sequence[Weight]) -> Weight:
        if op in ("product", "divide"):
            return _combined(parts[0], 1 if op == "product" else -1, parts[1])
        if op == "pow" and not self._formulas.graph.varies[abs(args[1])]:
            self._equate(parts[1], {})
            return _combined({}, self._exponent(args[1]), parts[0])
        if op in ("sum", "choose") or op in COMPARISONS:
            # Zero has every weight, and whether a condition is zero does not depend on its own.
            pairs = list(zip(args, parts, strict=True))[op == "choose" :]
            alike = [part for arg, part in pairs if arg != ZERO and not self._is_endless(arg)]
            for part in alike[1:]:
                self._equate(part, alike[0])
            return {} if op in COMPARISONS else min(alike, key=len, default={})
        for part in parts:
            self._equate(part, {})
        return {}

    def _is_endless(self, ref: Ref) -> bool:
        return isinstance(self._formulas.number(ref), float)

    def _exponent(self, ref: Ref) -> int:
        """An unknown one is a random number, so only what holds for any value of it is found."""
        if isinstance(number := self._formulas.number(ref), Fraction):
            return residue(number)
        drawn = self._exponents.setdefault(abs(ref), int(self._rng.integers(1, PRIME)))
        return drawn if ref > 0 else -drawn


def scaling_symmetries(
    formulas: Formulas, runs: Iterable[Run], rng: np.random.Generator
) -> Residues:
    """A basis of the weights that the unknowns can have."""
    weights, size = _Weights(formulas, rng), len(formulas.unknowns)
    for run in runs:
        weights.add(run)
    rows = np.zeros((size, size), np.int64)
    for variable, weight in weights.solved.items():
        if variable < size:
            rows[variable, [variable, *weight]] = [PRIME - 1, *weight.values()]
    return kernel(rows)
