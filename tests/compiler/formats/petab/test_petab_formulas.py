"""Our reading of PEtab's formulas, against that of the petab library."""

import csv
import math
import random
import re

import pytest
from petab.v1.math import sympify_petab
from sympy import Rational, Symbol, symbols

import uqsa
from outside_sets import cases
from uqsa_compiler.formats.petab.formulas import PETAB
from uqsa_compiler.frontend.arithmetic import number
from uqsa_compiler.frontend.formulas import parse_formula
from uqsa_compiler.frontend.operators import logical_and

WAVES = [f + h for f in ("sin", "cos", "tan", "sec", "csc", "cot") for h in ("", "h")]
UNARY = [*WAVES, *(f"arc{name}" for name in WAVES)]
UNARY += ["exp", "ln", "log", "log2", "log10", "sqrt", "abs", "sign"]
BINARY = ["pow", "log", "min", "max"]
OPERATORS = [*"+-*/+-*/^<>", "<=", ">=", "==", "!=", "&&", "||"]
ATOMS = ["0", "1", "2", "3", "0.3", "1.7", "25e-2", "1.5E+0", "true", "false"]


def ours(text, values=None):
    names = {name: number(value) for name, value in (values or {}).items()}
    return float(parse_formula(text, names, dialect=PETAB))


def random_formula(rng, depth):
    """Mostly without brackets, so that precedence decides the value."""

    def operand():
        sign, kind = rng.choice(["", "", "", "", "-", "+", "!"]), rng.random() if depth else 1
        if kind > 0.3:
            return sign + rng.choice(ATOMS)
        name, count = rng.choice(
            [("", 1), (rng.choice(UNARY), 1), (rng.choice(BINARY), 2), ("piecewise", 5)]
        )
        return f"{sign}{name}({', '.join(random_formula(rng, depth - 1) for _ in range(count))})"

    rest = (f" {rng.choice(OPERATORS)} {operand()}" for _ in range(rng.randint(0, 2 + depth)))
    return operand() + "".join(rest)


def theirs(text):
    """NaN where sympy leaves the finite real numbers."""
    try:
        value = float(sympify_petab(text))
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
    return value if math.isfinite(value) else math.nan


def test_random_formulas_agree():
    rng = random.Random(1)
    texts = [random_formula(rng, 1) for _ in range(600)]
    compared = 0
    for text in texts:
        try:
            value = ours(text)
        except uqsa.UqsaError as error:  # sympy may come back from complex numbers
            assert "no real value" in str(error), text
            continue
        if not math.isnan(expected := theirs(text)):
            assert value == pytest.approx(expected, rel=1e-9, abs=1e-12), text
            compared += 1
    assert compared > 0.8 * len(texts)


@pytest.mark.parametrize("name", UNARY)
def test_every_function_agrees(name):
    texts = [f"{name}({x})" for x in (-1.7, -0.3, 0.3, 1.7)]
    real = {text: value for text in texts if not math.isnan(value := theirs(text))}
    assert real
    assert {text: ours(text) for text in real} == pytest.approx(real, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true || true && false", 0),
        ("3 > 2 > 1", 0),
        ("1 == 2 < 3", 1),
        ("!0 + 1", 2),
        ("-2^2", -4),
        ("2^-1 * 3", 1.5),
        ("log(0)", -math.inf),
        ("min(inf, 2) + exp(-inf)", 2),
        ("piecewise(1, 1/0 > 5, 2)", 1),
    ],
)
def test_what_the_specification_states(text, value):
    assert ours(text) == value


@pytest.mark.parametrize("text", ["t", "pi", "nan", "2 3", "sqrt(-1)", "root(8, 3)", "log(1,2,3)"])
def test_what_the_specification_lacks_is_refused(text):
    with pytest.raises(uqsa.UqsaError):
        ours(text)


def test_formulas_have_the_form_by_which_stored_results_know_them():
    a, b, c = symbols("a b c")
    forms = {
        "2*(a + b)*c": (2 * a + 2 * b) * c,
        "(a + b)/2/c": (a / 2 + b / 2) / c,
        "c*2*(a + b)": 2 * c * (a + b),
        "-(a + b)*c": (-a - b) * c,
        "(1/3)*a": a / 3,
        "1/3 + a": a + Rational(1, 3),
        "a + 1/3": a + number(1 / 3),
        "a - 1/3": a - Rational(1, 3),
        "a && b && c": logical_and(logical_and(a, b), c),
    }
    names = {"a": a, "b": b, "c": c}
    assert {text: parse_formula(text, names, dialect=PETAB) for text in forms} == forms


def test_an_observable_may_sum_thousands_of_species():
    values = {f"a_long_name_of_a_complex_{i}": i for i in range(3000)}
    assert ours(" + ".join(values), values) == sum(range(3000))


@pytest.mark.parametrize("case", cases("petab-problems/*_*", ["petab-suite"]))
def test_every_formula_of_the_outside_sets_agrees(data, case):
    texts = set()
    for file in (data / case).rglob("*.tsv"):
        for row in csv.DictReader(file.read_text("utf-8-sig").splitlines(), delimiter="\t"):
            texts |= {row.get(c) for c in ("observableFormula", "noiseFormula", "targetValue")}
    texts -= {None, "", "NaN"}
    assert texts
    rng = random.Random(2)
    for text in sorted(texts):
        values = {name: rng.uniform(0.5, 0.9) for name in re.findall(r"[A-Za-z_]\w*", text)}
        expected = sympify_petab(text).subs({Symbol(n, real=True): x for n, x in values.items()})
        assert ours(text, values) == pytest.approx(float(expected), rel=1e-10), text
