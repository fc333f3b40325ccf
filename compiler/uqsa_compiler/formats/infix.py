"""Formulas taken apart into MathML's operators, and written as infix text."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce

import sympy
from sympy import Expr

from uqsa.core.data.formulas import is_formula, names_used
from uqsa_compiler.frontend import operators as op
from uqsa_compiler.frontend.arithmetic import RECIPROCALS, number
from uqsa_compiler.frontend.description import Description
from uqsa_compiler.frontend.formulas import parse_formula

MATHML_NAMES = {
    **{sympy.exp: "exp", sympy.log: "ln", op.log10: "log10", op.absolute: "abs"},
    **{op.less: "lt", op.less_equal: "leq", op.equal: "eq", op.piecewise: "piecewise"},
    **{op.logical_not: "not", op.logical_and: "and", op.logical_or: "or", op.logical_xor: "xor"},
    **{op.minimum: "min", op.maximum: "max", op.floor: "floor", op.ceiling: "ceiling"},
    **{op.quotient: "quotient", op.remainder: "rem", op.factorial: "factorial"},
    op.rate_of: "rateOf",
    **{getattr(sympy, name): name for name in RECIPROCALS},
    **{getattr(sympy, f"a{name}"): f"arc{name}" for name in RECIPROCALS},
}
TRUTHS = {"lt", "leq", "eq", "not", "and", "or", "xor"}

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly text binds
Spellings = Mapping[str, Callable[..., str]]
"""How a dialect writes each operator beyond arithmetic, given its arguments' text."""


def split(formula: Expr) -> tuple[str, Sequence[Expr]]:
    """The operator and operands of a formula that is neither a name nor a number."""
    if formula.is_Add:
        gains = [term for term in formula.args if not _is_negative(term)]
        losses = [-term for term in formula.args if _is_negative(term)]
        if gains and losses:
            return "minus", [sympy.Add(*gains), sympy.Add(*losses)]
        return "plus", formula.args
    if _is_negative(formula):
        return "minus", [-formula]
    if formula.is_Mul or formula.is_Pow:
        above, below = [], []
        for factor in sympy.Mul.make_args(formula):
            if factor.is_Rational and len(repr(float(factor))) > len(str(factor)) + 8:  # as 1/3
                above.append(sympy.Integer(factor.p))
                below.append(sympy.Integer(factor.q))
            elif factor.is_Pow and _is_negative(factor.exp):
                below.append(factor.base**-factor.exp)
            else:
                above.append(factor)
        if below := [factor for factor in below if factor != 1]:
            return "divide", [_product([f for f in above if f != 1]), _product(below)]
        return "times" if formula.is_Mul else "power", formula.args
    return MATHML_NAMES[formula.func], formula.args


def _is_negative(formula: Expr) -> bool:
    factor = formula.as_coeff_Mul()[0]
    return bool(factor.is_extended_negative)


def _product(factors: list[Expr]) -> Expr:
    return sympy.Mul(*factors, evaluate=False)


def is_literal(formula: Expr) -> bool:
    return bool(formula.is_Number or formula.is_NumberSymbol)


def as_formula(value: float | str | Expr) -> Expr:
    if isinstance(value, str):
        names = {name: sympy.Symbol(name) for name in names_used(value)}
        return parse_formula(value, names) if is_formula(value) else names[value]
    return value if isinstance(value, Expr) else number(value)


def as_setting(formula: Expr, renamed: Mapping[str, str] | None = None) -> float | str:
    """As an experiment holds it. Raises ValueError with an operator that experiments lack."""
    if is_literal(formula):
        return float(formula)

    def nested(name: str) -> Callable[..., str]:
        return lambda *arguments: reduce(call(name), arguments)

    spellings = {name: call(name) for name in ("exp", "ln", "log10", "abs")}
    spellings |= {name: nested(name) for name in ("min", "max")}
    return infix(formula, lambda symbol: (renamed or {}).get(symbol.name, symbol.name), spellings)


def rules_as_text(model: Description) -> dict[str, str]:
    """The definitions and initial assignments that `as_setting` can write.

    None involves the time, or a name that a transformation or an event assigns to.
    """
    changing = {op.TIME.name, *(name for change in model.changes for name, _ in change.assignments)}
    texts = {}
    for name, formula in (model.values | model.formulas).items():
        if isinstance(formula, Expr) and changing.isdisjoint(
            [name, *map(str, formula.free_symbols)]
        ):
            with suppress(ValueError):
                texts[name] = str(as_setting(formula))
    return texts


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def infix(formula: Expr, name_of: Callable[[Expr], str], spellings: Spellings) -> str:
    """Raises ValueError with the name of an operator that the dialect lacks."""

    def text(part: Expr, needed: int = SUM) -> str:
        written, binding = write(part)
        return written if binding >= needed else f"({written})"

    def write(part: Expr) -> tuple[str, int]:
        if part.is_Symbol:
            return name_of(part), ATOM
        if is_literal(part):
            value = float(part)
            operator = "" if math.isfinite(value) else str(abs(value))
            if operator and operator not in spellings:
                raise ValueError(operator)
            return number_text(value), SUM if value < 0 else ATOM
        operator, operands = split(part)
        match operator, operands:
            case "plus", _:
                return " + ".join(text(x) for x in operands).replace(" + -", " - "), SUM
            case "minus", [x]:  # dialects disagree on -x^2
                return f"-{text(x, ATOM)}", SUM
            case "minus", [x, y]:
                losses = [text(term, PRODUCT) for term in sympy.Add.make_args(y)]
                return " - ".join([text(x), *losses]), SUM
            case "times", _:
                return "*".join(text(x, PRODUCT) for x in operands), PRODUCT
            case "divide", [x, y]:
                return f"{text(x, PRODUCT)}/{text(y, POWER)}", PRODUCT
            case "power", [x, y]:
                return f"{text(x, ATOM)}^{text(y, ATOM)}", POWER
        if operator not in spellings:
            raise ValueError(operator)
        return spellings[operator](*map(text, operands)), ATOM

    return text(formula)


def call(name: str) -> Callable[..., str]:
    return lambda *arguments: f"{name}({', '.join(arguments)})"


def joined(sign: str) -> Callable[..., str]:
    return lambda *arguments: "(" + f" {sign} ".join(arguments) + ")"
