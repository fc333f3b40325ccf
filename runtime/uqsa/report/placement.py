"""Places the boxes of a graph on a page, with linked ones near each other and none overlapping."""

from typing import Any

import numpy as np
from scipy import optimize, sparse, spatial
from scipy.sparse import csgraph

from uqsa.core.data.points import positions
from uqsa.core.types import Array

_UNIT = np.array([96.0, 66.0])  # a link's length across and down, as names are wider than high
_LEAF = 0.55  # the length of a link that leads no further
_GAP = 10.0  # between boxes
_ARROW = 14.0  # and more between those that are linked
_ALONG = (0.2, 0.35, 0.5, 0.65, 0.8)  # where a link is kept clear of other boxes
_RELAXATIONS = 200
_MARGIN = 22.0  # between parts that are not linked
_WIDTH = 1050.0  # up to which such parts stand side by side


def place(sizes: Array, links: list[tuple[int, int]]) -> Array:
    """The centres, in pixels from the top left, of boxes of these sizes, each with a link."""
    linked = np.zeros((len(sizes), len(sizes)), bool)
    linked[tuple(np.transpose(links))] = True
    linked |= linked.T
    is_leaf = linked.sum(axis=1) == 1
    lengths = linked * np.where(is_leaf | is_leaf[:, None], _LEAF, 1.0)
    centres, corner, bottom = np.empty_like(sizes), np.zeros(2), 0.0
    parts = positions(csgraph.connected_components(lengths)[1]).values()
    for part in sorted(parts, key=len, reverse=True):
        own = _spread(lengths[np.ix_(part, part)], sizes[part])
        own -= (own - sizes[part] / 2).min(axis=0)
        extent = (own + sizes[part] / 2).max(axis=0)
        if corner[0] and corner[0] + extent[0] > _WIDTH:
            corner = np.array([0.0, bottom + _MARGIN])
        centres[part], bottom = corner + own, max(bottom, corner[1] + extent[1])
        corner[0] += extent[0] + _MARGIN
    return centres


def _spread(lengths: Array, sizes: Array) -> Array:
    """Kamada and Kawai's layout, turned to lie flat, and then loosened for the boxes' sizes."""
    paths, links = csgraph.shortest_path(lengths), np.argwhere(np.triu(lengths))
    # Classical scaling gives a start without twists; the jitter parts boxes with the same links.
    squares = paths**2 - (paths**2).mean(axis=0)
    values, axes = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    start = axes[:, -2:] * np.sqrt(abs(values[-2:]) / 2)
    start += np.random.default_rng(0).normal(0, 0.2, start.shape)
    points = _relaxed(start, paths)
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points /= np.linalg.norm(np.diff(points[links], axis=1), axis=2).mean()
    for penalty in (1.0, 10.0, 100.0):
        points = _loosened(points, paths, links, (sizes + _GAP) / _UNIT, penalty)
    return np.asarray(points * _UNIT)


def _relaxed(points: Array, paths: Array) -> Array:
    """Brings distances near the lengths of the paths, by majorising their weighted stress."""
    weights = 1 / np.where(paths > 0, paths, np.inf) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, 1e-10, hermitian=True)
    for _ in range(_RELAXATIONS):
        pulls = weights * paths / (spatial.distance.cdist(points, points) + 1e-9)
        points = inverse @ (pulls.sum(axis=1)[:, None] * points - pulls @ points)
    return points


def _loosened(points: Array, paths: Array, links: Any, sizes: Array, penalty: float) -> Array:
    """Keeps distances near the lengths of the paths, and boxes off each other and off the links."""
    i, j = np.triu_indices(len(points), 1)
    unit, wanted = sparse.eye_array(len(points), format="csr"), paths[i, j]
    between = unit[i] - unit[j]
    # Each offset is from a box to another, or to a point on a link that is not its own.
    box, link = np.nonzero((np.arange(len(points))[:, None, None] != links).all(axis=2))
    starts, ends = unit[links[link, 0]], unit[links[link, 1]]
    along = [unit[box] - share * starts - (1 - share) * ends for share in _ALONG]
    offsets = sparse.vstack([between, *along], "csr")
    linked = (wanted <= 1)[:, None] * _ARROW / _UNIT
    clear = np.vstack([(sizes[i] + sizes[j]) / 2 + linked, *[sizes[box] / 2] * len(along)])
    weight = np.where(np.arange(len(clear)) < len(i), penalty, min(penalty, 3.0))
    near = np.flatnonzero((abs(offsets @ points) < clear + 1).all(axis=1))
    offsets, clear, weight = offsets[near], clear[near], weight[near]
    pulling, pushing = between.T, offsets.T

    def energy(flat: Array) -> tuple[float, Array]:
        apart = np.asarray(between @ flat.reshape(-1, 2))
        length = np.hypot(*apart.T) + 1e-9
        strain = length / wanted - 1
        pull = pulling @ ((strain / wanted / length)[:, None] * apart)
        relative = offsets @ flat.reshape(-1, 2) / clear
        reach = np.sqrt(np.hypot(*relative.T**2)) + 1e-9  # 1 on a rounded box
        overlap = np.maximum(1.1 - reach, 0)
        slope = relative * relative**2 / clear / (reach * reach**2)[:, None]
        push = pushing @ ((weight * overlap)[:, None] * slope)
        return (strain @ strain + weight @ overlap**2) / 2, (pull - push).ravel()

    found = optimize.minimize(
        energy, points.ravel(), (), "L-BFGS-B", True, options={"maxiter": 100}
    )
    return np.reshape(found.x, (-1, 2))
