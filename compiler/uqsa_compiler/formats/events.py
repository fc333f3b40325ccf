"""A scheduled event as assignments of formulas, for formats that have nothing else."""

from sympy import Expr, Symbol

from uqsa.core.data.experiment import Event
from uqsa_compiler.formats.infix import as_formula
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.description import Description
from uqsa_compiler.frontend.operators import DOSE


def steps_of(event: Event, model: Description) -> list[dict[str, Expr]]:
    """In their order. The assignments within one are simultaneous."""
    dose = {DOSE: number(event.dose)}
    steps = [
        {name: formula.xreplace(dose) for name, formula in change.assignments}
        for change in model.transformations
        if change.name == event.transformation
    ]
    steps += [
        {name: as_formula(value) for name, value in event.set.items()},
        {name: Symbol(name) * as_formula(factor) for name, factor in event.multiply.items()},
        {name: Symbol(name) + as_formula(amount) for name, amount in event.add.items()},
    ]
    return [step for step in steps if step]
