"""Infix formulas to sympy trees. Text is never evaluated, and a declared name always wins."""

import math
import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import sympy
from sympy import Expr, Integer

from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa_compiler.frontend.arithmetic import OPERATORS, apply, number
from uqsa_compiler.frontend.operators import TIME

MAX_NESTING = 40
MAX_HYPERBOLIC_NESTING = 3  # sympy needs exponential time for these

NAME = r"[^\W\d]\w*(?:\.\w+)*"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<name>{NAME})|\*\*|[<>=!]=|&&|\|\||\S")
_TYPOGRAPHY = str.maketrans("−–×·⋅∗÷", "--****/")


IMPLICIT_NAMES: Mapping[str, Expr] = {
    **dict.fromkeys(("t", "time", "Time"), TIME),
    **dict.fromkeys(("pi", "Pi", "PI"), number(math.pi)),
}
"""What these names mean unless the model declares them."""


class Function(NamedTuple):
    counts: Container[int]  # of arguments
    build: Callable[..., Expr]


def _operator(name: str, *first: int) -> Function:
    """MathML's operator, with the arguments that it takes before the typed ones."""
    counts = OPERATORS[name][0]
    return Function(
        range(counts.start - len(first), counts.stop - len(first)),
        lambda *typed: apply(name, [*map(Integer, first), *typed]),
    )


_SIGNS = {"+": "plus", "-": "minus", "!": "not"}
_LOGIC = {"&&": "and", "||": "or"}
_COMPARISONS = {"<": "lt", "<=": "leq", ">": "gt", ">=": "geq", "==": "eq", "!=": "neq"}
_CIRCULAR = [name + hyperbolic for name in ("sin", "cos", "tan") for hyperbolic in ("", "h")]
_IF = Function([3], lambda test, yes, no: apply("piecewise", [yes, test, no]))

FUNCTIONS: Mapping[str, Function] = {
    **{name: _operator(name) for name in OPERATORS},
    **{f"a{name}": _operator(f"arc{name}") for name in _CIRCULAR},
    **{f"f{name}": _operator(name) for name in ("abs", "min", "max")},
    "log": _operator("ln"),
    "log10": _operator("log", 10),
    "log2": _operator("log", 2),
    "sqrt": _operator("root", 2),
    "pow": _operator("power"),
    "ceil": _operator("ceiling"),
    "fmod": _operator("rem"),
    "if": _IF,
    "ifelse": _IF,
}
"""MathML's functions, and other spellings of them."""


@dataclass(frozen=True)
class Dialect:
    """All in which the formulas of one file format differ from those of another."""

    implicit_names: Mapping[str, Expr]
    functions: Mapping[str, Function]
    logic: tuple[tuple[str, ...], ...]  # && and || by level of precedence, the loosest first
    chains_comparisons: bool  # a < b < c is (a < b) < c, and not a slip
    # Each operator is applied as it is read, so 2*(a + b)*c is (2*a + 2*b)*c. The value is the same
    # either way, but stored results know their model by the form of its formulas.
    stepwise: bool
    has_infinity: bool  # 1/0 and log(0) are numbers, and not slips
    max_length: float


TABLES = Dialect(
    IMPLICIT_NAMES,
    FUNCTIONS,
    logic=(("||",), ("&&",)),
    chains_comparisons=False,
    stepwise=False,
    has_infinity=False,
    max_length=50_000,
)


def is_name(text: str) -> bool:
    return re.fullmatch(NAME, text) is not None


def parse_formula(
    text: str, names: Mapping[str, Expr], where: Place | None = None, dialect: Dialect = TABLES
) -> Expr:
    """The tree of `text`, in which each name stands for its entry in `names`."""
    if len(text) > dialect.max_length:
        raise UqsaError(f"a formula may have at most {dialect.max_length:,} characters", where)
    parser = _Parser(text, names, where, dialect)
    parser.check_names()
    try:
        formula = parser.whole()
        if formula.has(sympy.zoo, sympy.nan, sympy.I):
            raise ValueError
        for part in formula.atoms(sympy.Number):
            parser.checked(part)
    except ZeroDivisionError:
        raise UqsaError("the formula divides by zero", where) from None
    except OverflowError:
        raise UqsaError("a number in the formula is infinite or exceeds 1.8e308", where) from None
    except ValueError:
        raise UqsaError("a function or power in the formula has no real value", where) from None
    except RecursionError:
        raise UqsaError("the formula is nested too deeply", where) from None
    return formula


def formula_names(text: str) -> list[str]:
    """The names that `text` uses, functions aside."""
    return _Parser(text[: int(TABLES.max_length)], {}, None, TABLES).used(calls=False)


class _Parser:
    """Recursive descent. Arithmetic is C's, with a right-associative `^` above the sign."""

    def __init__(
        self, text: str, names: Mapping[str, Expr], where: Place | None, dialect: Dialect
    ) -> None:
        self.text, self.names, self.where, self.dialect = text, names, where, dialect
        self.matches = list(_TOKEN.finditer(text.translate(_TYPOGRAPHY)))
        self.tokens = [match.group() for match in self.matches] + [""]
        self.at = self.depth = self.hyperbolic = 0

    def used(self, calls: bool) -> list[str]:
        found = (
            match.group()
            for match, following in zip(self.matches, self.tokens[1:], strict=True)
            if match.lastgroup == "name" and (following == "(") == calls
        )
        return list(dict.fromkeys(found))

    def check_names(self) -> None:
        implicit, functions = self.dialect.implicit_names, self.dialect.functions
        used = self.used(calls=False)
        unknown = [name for name in used if name not in self.names and name not in implicit]
        problems = [f"unknown name {name!r}{suggestion(name, self.names)}" for name in unknown[:2]]
        if len(unknown) > 2:
            problems = [f"unknown names {', '.join(map(repr, unknown))}"]
        for name in self.used(calls=True):
            if name.lower() in functions:
                continue
            hint = f"; write {name}*(...) for a product" if name in self.names else ""
            problems.append(f"unknown function {name!r}{hint or suggestion(name, functions)}")
        if problems:
            raise UqsaError("\n    ".join(problems), self.where)

    def apply(self, name: str, *arguments: Expr) -> Expr:
        if name == "divide" and arguments[1] == 0 and not self.dialect.has_infinity:
            raise ZeroDivisionError
        return self.checked(apply(name, arguments))

    def checked(self, value: Expr) -> Expr:
        """Stops at a number that the dialect lacks, before a later step can hide it."""
        coefficient = float(value.as_coeff_Mul()[0]) if value is not sympy.nan else math.nan
        if math.isnan(coefficient):
            raise ValueError
        if math.isinf(coefficient) and not self.dialect.has_infinity:
            raise OverflowError
        return value

    def fail(self, problem: str) -> NoReturn:
        spot = self.matches[self.at].start() if self.tokens[self.at] else len(self.text)
        start = max(0, spot - 60)
        excerpt = re.sub(r"\s", " ", self.text[start : spot + 30])
        raise UqsaError(f"{problem}\n    {excerpt}\n    {' ' * (spot - start)}^", self.where)

    def take(self, *options: str) -> str:
        token = self.tokens[self.at]
        if token not in options:
            return ""
        self.at += 1
        return token

    def expect(self, token: str) -> None:
        found = self.tokens[self.at]
        if found == token:
            self.at += 1
        elif not found:
            self.fail(f"{token!r} is missing")
        elif self.matches[self.at].lastgroup or found == "(":
            self.fail(f"an operator such as * is missing before {found!r}")
        else:
            hint = "; formulas take a decimal point" if found == "," else ""
            self.fail(f"unexpected {found!r}{hint}")

    def whole(self) -> Expr:
        formula = self.conditional()
        self.expect("")
        return formula

    def nested(self, rule: Callable[[], Expr]) -> Expr:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"a formula may be nested at most {MAX_NESTING} levels deep")
        value = rule()
        self.depth -= 1
        return value

    def conditional(self) -> Expr:
        test = self.logical(0)
        if not self.take("?"):
            return test
        yes = self.nested(self.conditional)
        self.expect(":")
        return self.apply("piecewise", yes, test, self.nested(self.conditional))

    def logical(self, level: int) -> Expr:
        if level == len(self.dialect.logic):
            return self.comparison()
        value = self.logical(level + 1)
        while sign := self.take(*self.dialect.logic[level]):
            operands = [value, self.logical(level + 1)]
            while not self.dialect.stepwise and self.take(sign):
                operands.append(self.logical(level + 1))
            value = self.apply(_LOGIC[sign], *operands)
        return value

    def comparison(self) -> Expr:
        value = self.sum()
        while relation := self.take(*_COMPARISONS):
            value = self.apply(_COMPARISONS[relation], value, self.sum())
            if self.tokens[self.at] in _COMPARISONS and not self.dialect.chains_comparisons:
                self.fail("comparisons cannot be chained; write a < b && b < c")
        return value

    def sum(self) -> Expr:
        terms = [self.product()]
        while sign := self.take("+", "-"):
            terms.append(self.with_sign(sign, self.product()))
        return terms[0] if self.dialect.stepwise and not terms[1:] else self.apply("plus", *terms)

    def product(self) -> Expr:
        if not self.dialect.stepwise:
            return self.gathered_product()
        value = self.signed()
        while sign := self.take("*", "/"):
            value = self.apply("times" if sign == "*" else "divide", value, self.signed())
        return value

    def gathered_product(self) -> Expr:
        coefficient, factors, sign = sympy.S.One, [], "*"
        while sign:
            factor, rest = self.signed().as_coeff_Mul()
            coefficient = self.apply("times" if sign == "*" else "divide", coefficient, factor)
            factors.append(rest if sign == "*" else 1 / rest)
            sign = self.take("*", "/")
        return coefficient * sympy.Mul(*factors)

    def with_sign(self, sign: str, value: Expr) -> Expr:
        if sign == "!" or self.dialect.stepwise:
            return self.apply(_SIGNS[sign], value)
        return -value if sign == "-" else value

    def signed(self) -> Expr:
        if sign := self.take(*_SIGNS):
            return self.with_sign(sign, self.nested(self.signed))
        base = self.atom()
        return self.apply("power", base, self.nested(self.signed)) if self.take("^", "**") else base

    def atom(self) -> Expr:
        if self.take("("):
            value = self.nested(self.conditional)
            self.expect(")")
            return value
        token = self.tokens[self.at]
        kind = self.matches[self.at].lastgroup if token else None
        if not kind:
            self.fail(f"unexpected {token!r}" if token else "a number or a name is missing")
        self.at += 1
        if kind == "number":
            return number(float(token))
        if self.take("("):
            return self.call(token)
        return self.names[token] if token in self.names else self.dialect.implicit_names[token]

    def call(self, name: str) -> Expr:
        spelling = name.lower()
        function = self.dialect.functions[spelling]
        hyperbolic = spelling in ("sinh", "cosh", "tanh", "coth", "sech", "csch")
        self.hyperbolic += hyperbolic
        if self.hyperbolic > MAX_HYPERBOLIC_NESTING:
            self.fail(f"hyperbolic functions may be nested at most {MAX_HYPERBOLIC_NESTING} deep")
        arguments = [self.nested(self.conditional)]
        while self.take(","):
            arguments.append(self.nested(self.conditional))
        self.hyperbolic -= hyperbolic
        if len(arguments) not in function.counts:
            hint = "; write log(x)/log(base)" if spelling == "log" else ""
            self.fail(f"{name} cannot take {len(arguments)} arguments{hint}")
        self.expect(")")
        return self.checked(function.build(*arguments))
