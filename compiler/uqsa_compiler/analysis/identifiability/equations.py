"""The equations that each run fills with its own values."""

import sympy

from uqsa_compiler.analysis.algebraic import solve_linear_rules
from uqsa_compiler.analysis.scope import Scope
from uqsa_compiler.analysis.system import EXACT, INITIAL
from uqsa_compiler.frontend.description import Description
from uqsa_compiler.frontend.readouts import with_fillers
from uqsa_compiler.ir.graph import ZERO, Cell, Ref


class Equations:
    """The model's formulas with every value still a cell."""

    def __init__(self, description: Description) -> None:
        self.description = description = solve_linear_rules(with_fillers(description))
        self.scope = scope = Scope(description)
        self.graph, cells = scope.graph, scope.cells

        def lower(formula: sympy.Expr | None) -> Ref:
            return ZERO if formula is None else scope.formula(formula, EXACT, None)

        self.volumes = {cells[name]: scope.held_volume(name, EXACT) for name in cells}
        self.rates = {cells[name]: scope.rate(name, EXACT) for name in scope.states}
        self.constraints = [self.rates.pop(cells[name]) for name in scope.algebraic]
        self.initial = list(scope.initial_cells(cells, INITIAL).values())
        assignments = [
            {
                cells[name]: self.graph.multiply(lower(formula), self.volumes[cells[name]])
                for name, formula in change.assignments
            }
            for change in description.changes
        ]
        names = [change.name for change in description.transformations]
        self.transformations = dict(zip(names, assignments, strict=False))
        self.jumps = [
            (cell, value, (scope.lower.truth(e.trigger, EXACT), lower(e.delay), lower(e.priority)))
            for e, assigned in zip(description.events, assignments[len(names) :], strict=True)
            for cell, value in assigned.items()
        ]
        self.outputs = {
            o.name: (o, lower(o.formula), lower(o.noise), lower(o.shape))
            for o in description.outputs
        }
        self.size = len(self.graph.order([*self.rates.values(), *self.constraints]))
        self.readers: dict[Cell, list[Cell]] = {}  # the states whose rates use a cell
        for state, rate in self.rates.items():
            for cell in self.graph.cells([rate]):
                self.readers.setdefault(cell, []).append(state)
