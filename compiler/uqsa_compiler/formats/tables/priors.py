"""An entry of θ as a row of the table Parameter."""

import math

import numpy as np

from uqsa.core.parameters import Parameter, to_linear, to_scale
from uqsa_compiler.formats.losses import Changes
from uqsa_compiler.formats.priors import (
    NOW_DECLARED,
    SHAPES,
    finite_bounds,
    location_and_width,
    note_mode,
)
from uqsa_compiler.formats.tables.network.values import default_prior

_ROUNDING = 1e-12  # of a number on its way to a logarithm and back


def table_cells(parameter: Parameter, changes: Changes) -> dict[str, float | str]:
    """By the headings of the plain dialect."""
    prior, scale = parameter.prior, parameter.scale
    value = float(to_linear(parameter.value, scale))
    if prior.start:
        changes["tables cannot hold the distribution of starts of"].append(parameter.name)
    if prior.defaulted:
        if implying := _implying(parameter):
            return implying
        changes[NOW_DECLARED].append(parameter.name)
    shape = SHAPES.get(prior.family)
    if (prior.scale == "linear") != (scale == "linear") and (
        scale != "linear" or shape == "laplace"
    ):
        changes["the scale is now that of the prior, for"].append(parameter.name)
        scale = prior.scale
    note_mode(parameter, scale == "linear", changes)
    if shape is None:
        changes[f"tables cannot hold a {prior.family} prior, so it is flat for"].append(
            parameter.name
        )
    bounds = finite_bounds(prior) if shape in (None, "uniform") else [prior.lower, prior.upper]
    lower, upper = (
        to_scale(to_linear(bounds, prior.scale), scale) if scale != prior.scale else bounds
    )
    logged = scale == "linear" and prior.scale != "linear"
    cells: dict[str, float | str] = {
        "value": parameter.value if scale == parameter.scale else float(to_scale(value, scale)),
        "scale": scale,
        "prior distribution": "log" * logged + (shape or "uniform"),
        "min": float(lower) if math.isfinite(lower) or scale == "linear" else "",
        "max": float(upper) if math.isfinite(upper) else "",
    }
    if shape in ("normal", "laplace"):
        centre, width = location_and_width(prior, "ln" if logged else scale)
        cells["median"] = math.exp(centre) if logged else centre
        cells["stdv"] = width * math.sqrt(2) if shape == "laplace" else width
    return cells


def _implying(parameter: Parameter) -> dict[str, float | str] | None:
    """The cells of a row that states no prior and gets this one, if there are such."""
    prior, scale = parameter.prior, parameter.scale
    if prior.family != "norm" or (prior.scale == "linear" and scale != "linear"):
        return None
    value = float(to_linear(parameter.value, scale))
    centre = float(to_linear(prior.arguments[0], prior.scale))
    lower, upper = to_scale(to_linear([prior.lower, prior.upper], prior.scale), scale).tolist()
    unsaid = 0.0 if scale == "linear" and value > 0 and upper > 0 else -math.inf
    found = default_prior(centre, scale, lower, upper)
    new, old = ([*law.arguments, law.lower, law.upper] for law in (found, prior))
    is_same = found.scale == prior.scale and np.allclose(new, old, rtol=_ROUNDING, atol=_ROUNDING)
    if not is_same or (lower != unsaid and math.isfinite(upper - lower)):  # two bounds are flat
        return None
    has_moved = not math.isclose(centre, value, rel_tol=_ROUNDING)
    return {
        "value": parameter.value,
        "scale": scale,
        "median": float(to_scale(centre, scale)) if has_moved else "",
        "min": "" if lower == unsaid else lower,
        "max": upper if math.isfinite(upper) else "",
    }
