"""Formulas of unknown parameters, in which all that is known is worked out in fractions.

Rounding would break the very relations that make parameters inseparable, as between V and 1/V.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

from uqsa.core.data.formulas import Call, Tree
from uqsa_compiler.ir.graph import COMPARISONS, ONE, ZERO, Cell, Graph, Ref, signed

Number = Fraction | float  # a float is infinite or NaN

_SYNONYMS = {"exponential": "exp", "logarithm": "log", "power": "pow", "tgamma": "gamma"}
_EXACT: dict[str, Callable[..., Any]] = {
    "sum": lambda *terms: sum(terms),
    "product": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
}
_HIGHEST_POWER = 64
JUMPS = COMPARISONS | {"floor"}


def fraction(x: float) -> Number:
    """What was most likely meant: 1/3 for 0.333..., and else the decimal number."""
    if not math.isfinite(x):
        return x
    decimal = Fraction(f"{x:.15g}")
    unit = Fraction(10) ** math.floor(math.log10(abs(x) or 1))
    simple = (Fraction(x) / unit).limit_denominator(100_000) * unit
    return simple if math.isclose(simple, x, rel_tol=1e-15) else decimal


class Formulas:
    """A graph whose slots from 0 are the `unknowns`. Those below 0 hold known numbers.

    Its operations are sums, products, "divide", "choose", comparisons and functions of `math`.
    """

    def __init__(self, unknowns: Iterable[str]) -> None:
        self.graph = Graph()
        self.unknowns = {name: k for k, name in enumerate(unknowns)}
        self._numbers: dict[Ref, Number] = {}
        self._known: dict[Number, Ref] = {Fraction(0): ZERO, Fraction(1): ONE}
        self._floats: dict[float, Ref] = {}
        self._applied: dict[tuple[str, tuple[Ref, ...]], Ref] = {}
        self.time = self.graph.cell("TIME")

    def unknown(self, name: str) -> Ref:
        return self.graph.cell("SLOT", self.unknowns.setdefault(name, len(self.unknowns)))

    def known(self, x: Number) -> Ref:
        if isinstance(x, float):
            if not math.isfinite(x):
                return self.graph.constant(x)
            if x not in self._floats:
                self._floats[x] = self.known(fraction(x))
            return self._floats[x]
        if (size := abs(x)) not in self._known:
            self._known[size] = self.graph.cell("SLOT", -len(self._known))
            self._numbers[self._known[size]] = Fraction(size)
        return -self._known[size] if x < 0 else self._known[size]

    def number(self, ref: Ref) -> Number | None:
        if (found := self._numbers.get(abs(ref))) is not None:
            return -found if ref < 0 else found
        value = self.graph.value(ref)  # the graph counts equal terms
        return value if value is None or not math.isfinite(value) else Fraction(value)

    def apply(self, op: str, *args: Ref) -> Ref:
        """Runs differ in a few values, so most of their operations have been seen before."""
        if (found := self._applied.get((op, args))) is None:
            found = self._applied[op, args] = self._simplified(op, *args)
        return found

    def _simplified(self, op: str, *args: Ref) -> Ref:
        graph, op = self.graph, op.removeprefix("libm_")
        op = _SYNONYMS.get(op, op)
        if op == "clip":
            return args[0]
        if op == "root":
            return self.apply("pow", args[0], self.known(Fraction(1, 2)))
        if op == "absolute":
            return self.apply("maximum", args[0], -args[0])
        if op in ("minimum", "maximum"):
            below = self.apply("less", *args)
            return self.apply("choose", below, *(args if op == "minimum" else args[::-1]))
        if op == "product" and ZERO in args:
            return ZERO
        if op == "choose":
            condition = self.number(args[0])
            return graph.select(*args) if condition is None else args[1 if condition else 2]
        if op == "pow" and (found := self._power(*args)) is not None:
            return found
        numbers = [self.number(arg) for arg in args]
        if all(x is not None for x in numbers):
            return self.known(_computed(op, numbers))
        if op == "sum":
            total = sum((x for x in numbers if x is not None), Fraction(0))
            terms = (arg for arg, x in zip(args, numbers, strict=True) if x is None)
            return graph.sum([self.known(total), *terms])
        if op == "product":
            return graph.multiply(*args)
        if op == "divide":
            above, below = args
            if above in (ZERO, below):
                return ONE if above else ZERO
            if above != ONE and not graph.varies[abs(below)]:
                return graph.multiply(above, self.apply("divide", ONE, below))
            return graph.divide(above, below)
        if op in COMPARISONS and args[0] == args[1]:
            return ZERO if op == "less" else ONE
        return graph.call(op, *args)

    def _power(self, base: Ref, exponent: Ref) -> Ref | None:
        n = self.number(exponent)
        if n is None:  # an unknown exponent is taken to be positive
            return base if base in (ZERO, ONE) else None
        if not isinstance(n, Fraction) or n.denominator != 1 or abs(n) > _HIGHEST_POWER:
            return None
        result = ONE
        for bit in f"{abs(n.numerator):b}":
            result = self.apply("product", result, result)
            result = self.apply("product", result, base) if bit == "1" else result
        return self.apply("divide", ONE, result) if n < 0 else result

    def copied(
        self,
        source: Graph,
        roots: Sequence[Ref],
        meaning: Callable[[Cell], Ref],
        done: dict[Ref, Ref] | None = None,
    ) -> list[Ref]:
        """The `roots` of a graph, with each cell's `meaning`. `done` holds those so far."""
        done = {} if done is None else done
        for ref in source.order(roots, done):
            if ref not in done:
                op, args, leaf = source.nodes[ref]
                if isinstance(leaf, Cell):
                    done[ref] = meaning(leaf)
                elif leaf is not None:
                    done[ref] = self.known(leaf)
                else:
                    done[ref] = self.apply(op, *(signed(done, arg) for arg in args))
        return [signed(done, root) for root in roots]

    def rewritten(self, roots: Sequence[Ref], replacements: dict[Ref, Ref]) -> list[Ref]:
        return self.copied(self.graph, roots, lambda cell: self.graph.cell(*cell), {**replacements})

    def branches(self, roots: Sequence[Ref], time: Number) -> dict[Ref, Ref]:
        """The outcomes of the comparisons and roundings that time alone decides."""
        jumps = [ref for ref in self.graph.order(roots) if self.graph.nodes[ref].op in JUMPS]
        outcomes = zip(jumps, self.rewritten(jumps, {self.time: self.known(time)}), strict=True)
        return {ref: outcome for ref, outcome in outcomes if self.number(outcome) is not None}

    def of_tree(self, tree: Tree) -> Ref:
        """A value that an experiment gives."""
        if not isinstance(tree, Call):
            return self.unknown(tree) if isinstance(tree, str) else self.known(tree)
        args = [self.of_tree(argument) for argument in tree.arguments]
        if tree.operation in ("Sub", "USub"):
            args[-1] = -args[-1]
        names = {"Mult": "product", "Div": "divide", "Pow": "pow", "sqrt": "root"}
        names |= {"abs": "absolute", "min": "minimum", "max": "maximum"}
        names |= dict.fromkeys(("Add", "Sub", "USub", "UAdd"), "sum")
        return self.apply(names.get(tree.operation, tree.operation), *args)

    def as_quotient(self, ref: Ref) -> tuple[Ref, Ref]:
        """Numerator and denominator but for the sign, as both may start at zero."""
        op, args, _ = self.graph.nodes[abs(ref)]
        if op not in ("product", "divide") or not self.graph.varies[abs(ref)]:
            return abs(ref), ONE
        left, right = (self.as_quotient(arg) for arg in args)
        pairs = zip(left, right[::-1] if op == "divide" else right, strict=True)
        above, below = (reduce(self.graph.multiply, pair) for pair in pairs)
        return above, below

    def essence(self, ref: Ref) -> Ref:
        """What is known once `ref` is: the x of 2·log(x) + 1."""
        while True:
            op, args, _ = self.graph.nodes[abs(ref)]
            inner = [arg for arg in args if self.number(arg) is None]
            invertible = op in ("sum", "product", "divide", "pow", "exp", "log", "log10", "log2")
            if not invertible or len(inner) != 1:
                return ref
            ref = inner[0]


def _computed(op: str, numbers: Sequence[Any]) -> Number:
    try:
        if op in _EXACT:
            result = _EXACT[op](*numbers)
            return result if isinstance(result, float) else Fraction(result)
        return float(getattr(math, op)(*numbers))
    except (ArithmeticError, ValueError):
        return math.nan
