"""Values on their scales, and the priors that the Parameter table declares."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.grids.cells import SheetCell, keyword
from uqsa.core.parameters import Marginal, default_marginal, to_linear, to_scale
from uqsa_compiler.formats.tables.network.entries import ON_SCALE, Entry
from uqsa_compiler.formats.units import parse_unit

_SCALES = {
    **dict.fromkeys(("linear", "lin", "linspace", "identity"), "linear"),
    **dict.fromkeys(("ln", "log", "loge", "naturallog", "naturallogarithm"), "ln"),
    **dict.fromkeys(("log10", "lg", "decadiclogarithm", "base10logarithm"), "log10"),
    **dict.fromkeys(("log2", "ld", "binarylogarithm", "base2logarithm"), "log2"),
    "baseelogarithm": "ln",
}
_FAMILIES = {
    **dict.fromkeys(("normal", "norm", "gaussian", "gauss"), "normal"),
    **dict.fromkeys(("uniform", "unif", "flat"), "uniform"),
    **{name: name for name in ("lognormal", "loguniform", "laplace")},
}
_OTHER_VALUES = {"linear": "linear", "log10": "log10"}
_ROUNDING = 0.01  # by which a value and its rounded logarithm may differ


def scale_named(text: str) -> str | None:
    word = keyword(text).removesuffix("scale")
    other_base = re.fullmatch(r"log[1-9][0-9]?", word) and word != "log1"
    return _SCALES.get(word, word if other_base else None)


def scale_in(cell: SheetCell, default: str = "linear") -> str:
    if cell.missing:
        return default
    scale = scale_named(cell.text)
    if scale is None:
        cell.fail(f"unknown scale {cell.text!r}; use linear, log10, ln or log2")
    return scale


def scale_of(entry: Entry) -> str:
    default = scale_named(entry.value_heading.note) or "linear"
    if entry["scale"].missing and entry["value"].numeric and entry["linear"].numeric:
        # The Subcellular Workflow keeps a logarithm under !DefaultValue without saying so.
        value, linear = entry["value"].number(), entry["linear"].number()
        if linear > 0 and math.isclose(value, math.log10(linear), rel_tol=1e-3, abs_tol=1e-4):
            default = "log10"
    return scale_in(entry["scale"], default)


def unit_of(entry: Entry) -> str:
    note = entry.value_heading.note
    return entry["unit"].label or ("" if scale_named(note) else note)


def check_row(entry: Entry) -> None:
    """What a row says twice must agree, since only one statement is used."""
    for meaning in ("value", *ON_SCALE):
        column, cell = entry.columns.get(meaning), entry[meaning]
        if column is None or not column.note or cell.missing:
            continue
        if scale := scale_named(column.note):
            agrees, own = scale == scale_of(entry), f"on the scale {scale_of(entry)}"
        else:
            agrees = _same_unit(column.note, unit_of(entry))
            own = f"in {unit_of(entry) or 'no stated unit'}"
        if not agrees:
            cell.fail(f"the heading says {column.note!r}, but the row is {own}; keep one")
    value = entry["value"]
    uncertain = value.quantitative and re.search(r"[;±]|\+/?-|[0-9]\s*\([0-9.]+\)", value.label)
    if uncertain and (entry.role != "Parameter" or not entry["stdv"].missing):
        fix = "keep one" if entry.role == "Parameter" else "remove it, or name a parameter here"
        value.fail(f"the deviation in {value.text!r} would not be read; {fix}")
    # SBtab's tools themselves take the first of the columns for values.
    for meaning, written in () if entry.table.sbtab else _OTHER_VALUES.items():
        if (cell := entry[meaning]).numeric:
            linear = linear_value(cell.number(), written, cell)
            if not math.isclose(linear, value_of(entry).linear, rel_tol=_ROUNDING):
                cell.fail(f"this differs from the value of {entry.name!r} beside it; keep one")


def _same_unit(one: str, other: str) -> bool:
    first, second = parse_unit(one), parse_unit(other)
    return first is None or (second is not None and first.per(second) == 1)


def linear_value(value: float, scale: str, cell: SheetCell) -> float:
    with np.errstate(over="ignore"):
        linear = float(to_linear(value, scale))
    if math.isinf(linear):
        cell.fail(f"{value:g} is too large for the scale {scale}; write the logarithm here")
    return linear


class Value(NamedTuple):
    on_scale: float
    scale: str
    linear: float


def value_of(entry: Entry, inherited: float | None = None) -> Value:
    scale = scale_of(entry)
    sources = {"value": scale, **_OTHER_VALUES, "median": scale}
    for meaning, written in sources.items():
        cell = entry[meaning]
        number = float(cell.flag()) if cell.boolean else cell.uncertain()[0]
        if not math.isnan(number):
            linear = linear_value(number, written, cell)
            if written == scale:
                return Value(number, scale, linear)
            break
    else:
        if inherited is None:
            if not any(map(entry.columns.get, sources)):
                raise entry.table.lacks("value")
            entry["value"].fail(f"{entry.name!r} has no value")
        linear = inherited
    if scale != "linear" and linear <= 0:
        entry["scale"].fail(f"{entry.name!r} is {linear:g}, which has no logarithm; use linear")
    return Value(float(to_scale(linear, scale)), scale, linear)


def is_free(entry: Entry) -> bool:
    marked = entry["free"].flag(True) and not entry["fixed"].flag()
    return marked and keyword(entry["prior"].label) not in ("fixed", "constant")


def prior_of(entry: Entry, value: Value) -> Marginal:
    scale = value.scale
    median = entry["median"].optional_number()
    centre = value.on_scale if median is None else median
    deviation = _deviation(entry)
    low, high = (entry[bound].optional_number(infinite=True) for bound in ("min", "max"))
    upper = math.inf if high is None else high
    positive = scale == "linear" and value.linear > 0 and upper > 0
    lower = (0.0 if positive else -math.inf) if low is None else low
    if lower >= upper:
        entry["max"].fail(f"the upper bound {upper:g} is not above the lower bound {lower:g}")
    if not lower <= value.on_scale <= upper:
        entry.table.findings.remark(
            f"the value of {entry.name!r} lies outside its bounds, which are on the scale {scale}",
            entry["value"].place,
        )
    bounded = low is not None and math.isfinite(upper - lower)
    family = _family(entry["prior"]) or ("uniform" if bounded and not deviation else "normal")
    if family.startswith("log") and scale == "linear":
        if centre <= 0 or lower < 0:
            entry["prior"].fail(f"a {family} prior needs a positive value and bounds")
        centre, lower, upper = (float(x) for x in to_scale([centre, lower, upper], "ln"))
        if family == "loguniform" and bounded and math.isinf(lower):
            entry["min"].fail("a loguniform prior needs a positive lower bound")
        scale = "ln"
    family = family.removeprefix("log")

    if family == "uniform" and math.isfinite(upper - lower) and (bounded or not deviation):
        return Marginal("uniform", (lower, upper - lower), scale, lower, upper)
    if deviation and family == "uniform":
        half = math.sqrt(3) * deviation
        if centre + half <= lower or centre - half >= upper:
            raise UqsaError(f"the prior of {entry.name!r} lies outside its bounds", entry.place)
        return Marginal("uniform", (centre - half, 2 * half), scale, lower, upper)
    name, width = ("laplace", math.sqrt(0.5)) if family == "laplace" else ("norm", 1.0)
    if deviation:
        return Marginal(name, (centre, width * deviation), scale, lower, upper)
    if bounded and math.isfinite(lower):
        if scale == "linear" and lower > 0:
            scale, lower, upper = "log10", math.log10(lower), math.log10(upper)
        arguments = ((lower + upper) / 2, width * (upper - lower) / 5)
        return Marginal(name, arguments, scale, lower, upper)
    return default_prior(linear_value(centre, scale, entry["median"]), scale, lower, upper)


def default_prior(centre: float, scale: str, lower: float, upper: float) -> Marginal:
    """Of a row that states none. The `centre` is linear, and the bounds are on `scale`."""
    if scale == "linear" and centre > 0 and (lower < 0 or upper <= 0):
        return Marginal("norm", (centre, centre), scale, lower, upper, defaulted=True)
    prior = default_marginal(centre)
    with np.errstate(over="ignore"):
        lower, upper = to_scale(to_linear([lower, upper], scale), prior.scale)
    return replace(prior, lower=float(lower), upper=float(upper))


def _deviation(entry: Entry) -> float | None:
    cell = entry["stdv"]
    if cell.missing and not entry["value"].boolean:
        cell = entry["value"].uncertain()[1]
    deviation = cell.optional_number()
    if deviation is not None and deviation <= 0:
        cell.fail("a prior's deviation must be positive; a fixed value belongs in Constant")
    return deviation


def _family(cell: SheetCell) -> str | None:
    if cell.missing:
        return None
    word = keyword(cell.text).removesuffix("distribution")
    if word not in _FAMILIES:
        choices = sorted(set(_FAMILIES.values()))
        hint = suggestion(word, choices) or f"; use {', '.join(choices)} or fixed"
        cell.fail(f"unknown prior distribution {cell.text!r}{hint}")
    return _FAMILIES[word]
