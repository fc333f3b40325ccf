"""An entry of θ as a row of PEtab's parameter table."""

import math

from uqsa.core.parameters import Marginal, Parameter, to_linear
from uqsa_compiler.formats.infix import number_text
from uqsa_compiler.formats.losses import Changes
from uqsa_compiler.formats.petab.parameters import PRIOR_COLUMNS, SCALES, START_COLUMNS
from uqsa_compiler.formats.priors import (
    NOW_DECLARED,
    SHAPES,
    TAIL,
    finite_bounds,
    location_and_width,
    note_mode,
)


def petab_cells(parameter: Parameter, version: int, changes: Changes) -> dict[str, str]:
    prior, name = parameter.prior, parameter.name
    bounds = finite_bounds(prior)
    if prior.family != "uniform" and not math.isfinite(prior.upper - prior.lower):
        changes[f"PEtab needs bounds, so the far tails ({TAIL:g}) are cut off the prior of"].append(
            name
        )
    lower, upper = to_linear(bounds, prior.scale)
    value = float(to_linear(parameter.value, parameter.scale))
    scale = parameter.scale if parameter.scale in SCALES.values() else "ln"
    kind, numbers = _prior_2(prior) if version == 2 else _prior_1(prior, scale)
    if version == 1 and not kind and prior.scale in SCALES.values():
        kind, numbers = _prior_1(prior, scale := prior.scale)
    if parameter.scale != (row_scale := scale if version == 1 else "linear"):
        changes[f"PEtab {version} cannot hold the scale, but keeps the prior, of"].append(name)
    if not kind:
        changes[f"PEtab {version} cannot hold a {prior.family} prior, so it is flat for"].append(
            name
        )
    cells = {"lowerBound": lower, "upperBound": upper, "nominalValue": value}
    row = {column: number_text(number) for column, number in cells.items()}
    row["estimate"] = "1" if version == 1 else "true"
    if version == 1:
        row = {"parameterScale": next(k for k in SCALES if SCALES[k] == scale), **row}
    on_own_scale = kind.startswith("parameterScale") or (version == 1 and not kind)
    note_mode(parameter, scale == "linear" or not on_own_scale, changes)
    if prior.defaulted and prior.family == "uniform" and prior.scale == row_scale:
        kind, numbers = "", ()  # it is PEtab's own default
    elif prior.defaulted:
        changes[NOW_DECLARED].append(name)
    row |= _law_cells(PRIOR_COLUMNS[version], kind, numbers)
    if prior.start and version == 1 and (start := _prior_1(prior.start, scale))[0]:
        row |= _law_cells(START_COLUMNS, *start)
    elif prior.start:
        changes[f"PEtab {version} cannot hold the distribution of starts of"].append(name)
    return row


def _law_cells(columns: tuple[str, str], kind: str, numbers: tuple[float, ...]) -> dict[str, str]:
    return dict(zip(columns, (kind, ";".join(map(number_text, numbers))), strict=True))


def _prior_1(prior: Marginal, scale: str) -> tuple[str, tuple[float, ...]]:
    shape = SHAPES.get(prior.family)
    if shape and prior.scale == "linear":
        return shape, location_and_width(prior, "linear")
    if shape and scale != "linear" and not prior.linear_mode:
        return f"parameterScale{shape.title()}", location_and_width(prior, scale)
    if shape in ("normal", "laplace"):
        return f"log{shape.title()}", location_and_width(prior, "ln")
    return "", ()


def _prior_2(prior: Marginal) -> tuple[str, tuple[float, ...]]:
    if shape := SHAPES.get(prior.family):
        if prior.scale == "linear":
            return shape, location_and_width(prior, "linear")
        numbers = location_and_width(prior, "ln")
        return f"log-{shape}", tuple(map(math.exp, numbers)) if shape == "uniform" else numbers
    match prior.scale, prior.family, prior.arguments:
        case "linear", "cauchy", (centre, width):
            return "cauchy", (centre, width)
        case "linear", "chi2", (freedom,):
            return "chisquare", (freedom,)
        case "linear", "gamma", (form, 0, width):
            return "gamma", (form, width)
        case "linear", "expon" | "rayleigh", (0, width):
            return "exponential" if prior.family == "expon" else "rayleigh", (width,)
    return "", ()
