"""What the writers of tables and of PEtab both need to know of a prior."""

import math

import scipy.stats

from uqsa.core.parameters import Marginal, Parameter, scale_base
from uqsa_compiler.formats.losses import Changes

TAIL = 1e-9  # of a prior, beyond the bounds that stand in for missing ones
NOW_DECLARED = "default priors written as declared ones, for"
SHAPES = {"norm": "normal", "laplace": "laplace", "uniform": "uniform"}


def note_mode(parameter: Parameter, linear: bool, changes: Changes) -> None:
    """`linear`: whether a fit of what is written takes the mode of the linear value."""
    if linear != (parameter.prior.linear_mode or parameter.scale == "linear"):
        scale = "the linear" if linear else "a logarithmic"
        changes[f"the best fit moves, as it is now the mode on {scale} scale, for"].append(
            parameter.name
        )


def finite_bounds(prior: Marginal) -> list[float]:
    """On the prior's scale."""
    law = getattr(scipy.stats, prior.family)(*prior.arguments)
    low, high = law.support()
    lower, upper = max(prior.lower, low), min(prior.upper, high)
    return [
        lower if math.isfinite(lower) else law.ppf(TAIL * law.cdf(upper)),
        upper if math.isfinite(upper) else law.isf(TAIL * law.sf(lower)),
    ]


def location_and_width(prior: Marginal, scale: str) -> tuple[float, ...]:
    """On `scale`, which is the prior's own or another logarithmic one. Uniform: the two ends."""
    factor = 1.0
    if scale != prior.scale:
        factor = math.log(scale_base(prior.scale), scale_base(scale))
    location, width = (factor * x for x in (*prior.arguments, *(0, 1)[len(prior.arguments) :]))
    return location, width + (location if prior.family == "uniform" else 0)
