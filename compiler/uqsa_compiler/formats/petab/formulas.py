"""PEtab's dialect of formulas, from "Math expressions syntax" in version 2 of its specification.

Version 1 left the syntax to Python, so `x**2`, `.5` and `asin` are read as well.
"""

import math
from collections.abc import Mapping

from sympy import Expr

from uqsa_compiler.formats.petab.rows import Row
from uqsa_compiler.frontend.arithmetic import apply, number
from uqsa_compiler.frontend.formulas import FUNCTIONS, Dialect, Function, parse_formula
from uqsa_compiler.frontend.operators import TIME


def _log(x: Expr, base: Expr | None = None) -> Expr:
    return apply("ln", [x]) if base is None else apply("log", [base, x])


def _sign(x: Expr) -> Expr:
    return apply("gt", [x, number(0)]) - apply("lt", [x, number(0)])


PETAB = Dialect(
    implicit_names={"time": TIME, "true": number(1), "false": number(0), "inf": number(math.inf)},
    functions={
        # PEtab has no `root`, and MathML and sympy disagree on the order of its arguments.
        **{name: function for name, function in FUNCTIONS.items() if name != "root"},
        "log": Function([1, 2], _log),
        "sign": Function([1], _sign),
    },
    logic=(("&&", "||"),),
    chains_comparisons=True,
    stepwise=True,
    has_infinity=True,
    max_length=math.inf,  # a rule-based model's observable may sum thousands of species
)


def formula(row: Row, column: str, names: Mapping[str, Expr], text: str = "") -> Expr:
    """The cell, or the part `text` of it."""
    text = text or row.text(column)
    if text in names:
        return names[text]
    try:
        return number(float(text))
    except ValueError:
        return parse_formula(text, names, row.place(column), PETAB)
