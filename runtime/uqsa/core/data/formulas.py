"""Formulas that need no kernel: among an experiment's values, or of a result's parameters."""

import ast
import math
import numbers
import re
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.types import Array

_LONGEST = 2000
_TOKEN = re.compile(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|([^\W\d]\w*(?:\.\w+)*)")

# Each function, and its slope in each argument, given the result and the arguments.
_OPERATIONS: dict[str, tuple[np.ufunc, Callable[..., tuple[Any, ...]]]] = {
    "Add": (np.add, lambda y, a, b: (1, 1)),
    "Sub": (np.subtract, lambda y, a, b: (1, -1)),
    "Mult": (np.multiply, lambda y, a, b: (b, a)),
    "Div": (np.divide, lambda y, a, b: (1 / b, -y / b)),
    "Pow": (np.power, lambda y, a, b: (b * a ** (b - 1), np.where(y == 0, 0, y * np.log(a)))),
    "USub": (np.negative, lambda y, a: (-1,)),
    "UAdd": (np.positive, lambda y, a: (1,)),
    "exp": (np.exp, lambda y, a: (y,)),
    "log": (np.log, lambda y, a: (1 / a,)),
    "log10": (np.log10, lambda y, a: (1 / (a * math.log(10)),)),
    "log2": (np.log2, lambda y, a: (1 / (a * math.log(2)),)),
    "sqrt": (np.sqrt, lambda y, a: (0.5 / y,)),
    "abs": (np.absolute, lambda y, a: (np.sign(a),)),
    "min": (np.minimum, lambda y, a, b: (a <= b, a > b)),
    "max": (np.maximum, lambda y, a, b: (a >= b, a < b)),
}
FUNCTIONS = tuple(filter(str.islower, _OPERATIONS))


class Call(NamedTuple):
    operation: str
    arguments: tuple["Tree", ...]


Tree = float | str | Call
"""A number, a name, or an operation on others."""


def is_formula(setting: object) -> bool:
    return isinstance(setting, str) and re.search(r"[-+*/^()]", setting) is not None


def names_used(setting: object) -> list[str]:
    """By a number, a name or a formula."""
    if isinstance(setting, str) and is_formula(setting):
        return names_in(parsed(setting))
    return [setting] if isinstance(setting, str) else []


def names_in(tree: Tree) -> list[str]:
    if isinstance(tree, Call):
        return [name for argument in tree.arguments for name in names_in(argument)]
    return [tree] if isinstance(tree, str) else []


@lru_cache(maxsize=1024)
def parsed(text: str) -> Tree:
    """Python's grammar, but any name is allowed, and `^` is a power. Nothing is run."""
    atoms: dict[str, float | str] = {}

    def hidden(match: re.Match[str]) -> str:
        atoms[key := f"x{len(atoms)}"] = float(match[1]) if match[1] else match[2]
        return f" {key} "

    def tree(node: ast.expr) -> Tree:
        match node:
            case ast.Name(key):
                return atoms[key]
            case ast.BinOp(left, operator, right):
                name, arguments = type(operator).__name__, [left, right]
            case ast.UnaryOp(sign, operand):
                name, arguments = type(sign).__name__, [operand]
            case ast.Call(ast.Name(key), arguments, []):
                name = str(atoms[key]).lower().replace("ln", "log")
            case _:
                raise SyntaxError
        if _OPERATIONS[name][0].nin != len(arguments):
            raise SyntaxError
        return Call(name, tuple(map(tree, arguments)))

    if len(text) > _LONGEST:
        raise UqsaError(f"a formula may have at most {_LONGEST:,} characters")
    try:
        source = _TOKEN.sub(hidden, text).replace("^", "**").replace("#", "?")
        return tree(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        known = f"names, numbers, + - * / ^ and {', '.join(FUNCTIONS)}"
        raise UqsaError(f"cannot read the formula {text!r}; it may have {known}") from None


@np.errstate(all="ignore")
def folded(tree: Tree, meaning: Callable[[str], Tree]) -> Tree:
    """With each name replaced by its `meaning`, and all computed that has no name left in it."""
    if not isinstance(tree, Call):
        return meaning(tree) if isinstance(tree, str) else tree
    arguments = tuple(folded(argument, meaning) for argument in tree.arguments)
    if all(isinstance(argument, float) for argument in arguments):
        return float(_OPERATIONS[tree.operation][0](*np.array(arguments, float)))
    return Call(tree.operation, arguments)


class LaterValues(dict[str, float | str]):
    """A run's own values after its pre-equilibration, for `resolved`.

    One that was computed before from something that has changed since has two meanings.
    """

    def __init__(
        self,
        before: Mapping[str, float | str],
        after: Mapping[str, float | str],
        free: Container[str],
        values: Mapping[str, float],
    ) -> None:
        self._phases = (before, {**before, **after})
        super().__init__(self._phases[1])
        self._kept = before.keys() - after.keys()
        self._free, self._model_values = free, values

    def _is_ambiguous(self, name: str) -> bool:
        then, now = (resolved(name, "", x, self._free, self._model_values) for x in self._phases)
        return then != now

    def __getitem__(self, name: str) -> float | str:
        if name in self._kept and self._is_ambiguous(name):
            raise UqsaError(
                f"{name!r} is set for the pre-equilibration from a value that changes after it, "
                "so it is unclear what it means here; write out the formula that you mean"
            )
        return super().__getitem__(name)


def resolved(
    setting: float | str,
    target: str,
    own: Mapping[str, float | str],
    free: Container[str],
    values: Mapping[str, float],
) -> Tree:
    """A number, or what depends on the `free` parameters alone.

    A run's `own` values come before the model's, but in the formula for a `target` at the start,
    its name means the model's value.
    """

    def meaning(value: float | str, seen: tuple[str, ...]) -> Tree:
        while isinstance(value, str) and value in own and value not in seen:
            seen, value = (*seen, value), own[value]
        if isinstance(value, numbers.Real | np.bool_):
            return float(value)
        if not isinstance(value, str):
            raise UqsaError(f"{value!r} is neither a number nor a name")
        if value in free:
            return value
        if value not in values and is_formula(value):
            return folded(parsed(value), lambda name: meaning(name, seen))
        if math.isnan(values.get(value, math.nan)):
            hint = suggestion(value, values.keys() - {value})
            raise UqsaError(f"{value!r} is not a number, a parameter or a constant{hint}")
        return float(values[value])

    return meaning(setting, (target,) if is_formula(setting) else ())


@np.errstate(all="ignore")
def evaluated(tree: Tree, values: Mapping[str, Array]) -> tuple[Any, dict[str, Any]]:
    """Its value, and its slope in each name that it has."""
    if not isinstance(tree, Call):
        return (values[tree], {tree: 1.0}) if isinstance(tree, str) else (np.float64(tree), {})
    arguments, inner = zip(*(evaluated(part, values) for part in tree.arguments), strict=True)
    function, partials = _OPERATIONS[tree.operation]
    value = function(*arguments)
    slopes: dict[str, Any] = {}
    for outer, own in zip(partials(value, *arguments), inner, strict=True):
        for name, slope in own.items():  # at a dose of 0, an infinite slope meets one of 0
            slopes[name] = slopes.get(name, 0.0) + np.where(slope == 0, 0.0, outer * slope)
    return value, slopes
