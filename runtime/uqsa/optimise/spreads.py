"""How far θ may lie from an optimum, by the curvature there and within what the prior allows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from uqsa.core.types import Array, Mask
from uqsa.priors import Prior
from uqsa.priors.marginals import Marginals
from uqsa.target.expansion import Expansion
from uqsa.target.target import Objective

ON_BOUND, POORLY = "on its bound", "poorly determined"
NARROWED = 0.5  # of the prior's width: the most that data leave of what they determine
_LOADED = 0.1  # of a parameter's axis that lies within the poorly determined directions
_KINKED = 0.2  # of the fall that the curvature promises at one deviation
_DRAWS = 4096
_MOST_SWEEPS = 200


class Spreads(NamedTuple):
    """All on the declared scales."""

    covariance: Array
    uncapped: Array
    prior_widths: Array
    directions: pd.DataFrame
    marks: list[str]
    notes: list[str]


def unknown_spreads(target: Objective, u: Array) -> Spreads:
    """NaN, with the marks that need no simulation."""
    p, on_bound = target.size, np.logical_or(*_at_bounds(target, u))
    none = pd.DataFrame(columns=["width", *target.prior.names], dtype=float)
    unknown = np.full((p, p), np.nan)
    return Spreads(unknown, unknown, unknown[0], none, _marks(on_bound, np.zeros(p, bool)), [])


def spreads_at(target: Objective, u: Array) -> Spreads:
    """At the optimum u (p,)."""
    p, columns = target.size, ["width", *target.prior.names]
    theta, bounds = target.to_theta(u), target.prior.bounds
    is_custom, (data, objective) = target.likelihood.kind == "custom", _expansions(target, u)
    if is_custom and _is_kinked(target, u, objective):
        note = "The likelihood is not smooth there, so it gives no deviations. Profile or sample."
        return unknown_spreads(target, u)._replace(notes=[note])

    # A positive parameter moves by factors, so it only ever comes near a bound of 0.
    draws = _evenly_drawn(target.prior)
    small = np.quantile(draws, 0.001, axis=0)
    at_zero = target.coordinates.warped & (bounds[:, 0] == 0) & (theta < small)
    at_zero &= np.diag(objective.curvature) < 0.01  # it lies within a tenth of a deviation of 0
    at_lower, at_upper = _at_bounds(target, u)
    outward = 1.0 * at_upper - (at_lower | at_zero)
    if at_zero.any() and is_custom:  # whose differences need some room
        u = target.coordinates.from_theta(np.where(at_zero, small, theta))
        data, objective = _expansions(target, u)
    slope, moved = target.coordinates.slopes(u)[0], target.to_theta(u) - theta

    @np.errstate(all="ignore")  # the slope may underflow at 0
    def in_units(expansion: Expansion, unit: Array) -> Array:
        """The curvature. A slope of g against a bound holds θ within 1/g of it, which adds g²."""
        scaled = expansion.curvature * np.outer(unit / slope, unit / slope)
        scaled = np.where(np.isfinite(scaled), scaled, 0.0)
        push = outward * (expansion.gradient / slope * unit + scaled @ (moved / unit))
        return np.asarray(scaled + np.diag(np.where(np.isfinite(push) & (push > 0), push**2, 0)))

    most = _widest(draws, theta, bounds)
    covariance = _capped(in_units(objective, most)) * np.outer(most, most)
    unit = np.where(at_zero, most, target.prior_scale * slope)
    sizes, axes = np.linalg.eigh(in_units(data, unit))
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(p)])
    widths = 1 / np.sqrt(1 + np.maximum(sizes, 0))
    left, poor = np.sqrt(axes**2 @ widths**2), widths > NARROWED
    # What only the bounds of others hold in place is not the data's doing either.
    uncapped = _root_of_inverse(in_units(objective, unit))
    involved = np.maximum(left, np.linalg.norm(uncapped, axis=1)) > NARROWED
    involved |= axes**2 @ poor > _LOADED
    is_capped = np.diag(covariance) > 0.999 * most**2
    # A bound cuts off half or more of what the curvature shows.
    marks = _marks(outward != 0, is_capped | (involved & (outward == 0)))
    directions = pd.DataFrame(np.column_stack([widths, axes.T]), columns=columns)
    return Spreads(covariance, uncapped * unit[:, None], unit, directions[poor], marks, [])


def _expansions(target: Objective, u: Array) -> tuple[Expansion, Expansion]:
    """Of the data and of the objective, at one point."""
    prior, data = (Expansion._make(x[0] for x in part) for part in target.derivatives(u[None]))
    return data, Expansion._make(map(np.add, prior, data))


def _at_bounds(target: Objective, u: Array) -> Mask:
    """(2, p): at the lower, and at the upper."""
    return np.isclose(target.to_theta(u), target.prior.bounds.T, rtol=1e-9, atol=0)


def _is_kinked(target: Objective, u: Array, objective: Expansion) -> bool:
    """Differences across a kink, as of absolute residuals, give a curvature of any size."""
    deviations = 1 / np.sqrt(np.maximum(np.diag(objective.curvature), 1e-300))
    room = np.minimum(target.prior_scale, np.minimum(u - target.lower, target.upper - u))
    moves = np.diag(deviations)[deviations < room]
    if not len(moves):
        return False
    falls = objective.value - target.log_density(np.vstack([u + moves, u - moves]))
    return bool((falls.reshape(2, -1).sum(axis=0) < _KINKED).any())


def _marks(on_bound: Mask, poorly: Mask) -> list[str]:
    pairs = zip(on_bound.tolist(), poorly.tolist(), strict=True)
    return ["; ".join([ON_BOUND] * bound + [POORLY] * poor) for bound, poor in pairs]


def _evenly_drawn(prior: Prior) -> Array:
    """Each column follows its marginal prior, without Monte Carlo error where that can be."""
    draws, shares = prior.sample(_DRAWS, seed=0), (np.arange(_DRAWS) + 0.5) / _DRAWS
    for factor in prior.factors:
        if isinstance(factor, Marginals):
            cube = np.broadcast_to(shares[:, None], (_DRAWS, len(factor.names)))
            draws[:, prior.positions(factor.names)] = factor.ppf(cube)
    return draws


def _widest(draws: Array, theta: Array, bounds: Array) -> Array:
    """The prior's deviation. Data that have pulled θ far into its tail may leave more than that."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    beyond = np.minimum(np.maximum(low - theta, theta - high), np.diff(bounds)[:, 0] / np.sqrt(12))
    return np.asarray(np.maximum(draws.std(axis=0), beyond))


def _root_of_inverse(curvature: Array) -> Array:
    """A factor, in which a flat direction is huge but leaves the others their digits."""
    scale = 1 / np.sqrt(np.maximum(np.diag(curvature), 1e-30))
    sizes, axes = np.linalg.eigh(curvature * np.outer(scale, scale))
    return np.asarray(scale[:, None] * axes / np.sqrt(np.maximum(sizes, 1e-14)))


def _capped(curvature: Array) -> Array:
    """The inverse, after the least additions to the diagonal that keep every variance within 1.

    So a parameter's cap also holds those that are tied to it, and where no cap is reached this is
    the plain inverse. The additions are the multipliers of a convex problem, found one at a time.
    """
    sizes, axes = np.linalg.eigh(curvature)
    covariance, added = (axes / (np.maximum(sizes, 0) + 1)) @ axes.T, np.ones(len(sizes))
    for _ in range(_MOST_SWEEPS):
        before = np.diag(covariance).copy()
        for i in range(len(added)):
            column = covariance[i].copy()
            change = max(1 - 1 / column[i], -added[i])
            added[i] += change
            covariance -= np.outer(column, column) * (change / (1 + change * column[i]))
        if np.allclose(np.diag(covariance), before, rtol=1e-5, atol=0):
            break
    excess = np.sqrt(np.maximum(np.diag(covariance), 1))
    return np.asarray(covariance / np.outer(excess, excess))
