"""Derivatives by central differences, for log-likelihoods that bring none."""

from collections.abc import Callable

import numpy as np

from uqsa.core.types import Array
from uqsa.target.expansion import Expansion


def central_differences(
    function: Callable[[Array], Array], x: Array, bounds: Array, prior_scale: Array
) -> Expansion:
    """At x (n, p), from a stencil within the bounds. Negative curvature is mirrored."""
    (n, p), (lower, upper) = x.shape, bounds.T
    step = 1e-4 * np.where((lower >= 0) & (x > 0), np.minimum(x, prior_scale), prior_scale)
    i, j = np.triu_indices(p, 1)
    moves = np.vstack([np.eye(p), np.eye(p)[i] + np.eye(p)[j]])
    offsets = np.vstack([np.zeros(p), moves, -moves]) * step[:, None]
    inner = lower + 1.01 * step, upper - 1.01 * step
    centre = np.clip(x, *inner)
    points = np.hstack([x[:, None], centre[:, None] + offsets])
    values = function(points.reshape(-1, p)).reshape(n, -1)
    # Where the function ends within the stencil, that steps back from the edge.
    exists = np.isfinite(values)
    if (edge := exists[:, 0] & ~exists.all(axis=1)).any():
        away = np.sign((exists[:, 1:, None] * np.sign(offsets)).sum(axis=1))
        centre = np.clip(centre + 3 * away * step, *inner)
        points = (centre[:, None] + offsets)[edge]
        values[edge, 1:] = function(points.reshape(-1, p)).reshape(len(points), -1)
    # If that fails too, the value holds but nothing is known of slopes.
    rises = np.where(
        np.isfinite(values).all(axis=1, keepdims=True), values[:, 2:] - values[:, 1:2], 0
    )
    up, down = np.split(rises, 2, axis=1)
    second = up + down
    hessian = second[:, :p, None] * np.eye(p)
    hessian[:, i, j] = hessian[:, j, i] = (second[:, p:] - second[:, i] - second[:, j]) / 2
    gradient = (up - down)[:, :p] / 2 + np.vecdot(hessian, ((x - centre) / step)[:, None])
    sizes, axes = np.linalg.eigh(hessian)
    curvature = (axes * np.abs(sizes)[:, None]) @ axes.mT / (step[:, None] * step[:, :, None])
    return Expansion(values[:, 0], gradient / step, curvature)
