"""Designs that spread their runs over the factors' whole distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which imports its parts at their first use
from scipy.spatial import distance

from uqsa.core.checks import check_count
from uqsa.core.errors import UqsaError
from uqsa.core.types import Array
from uqsa.designs.factors import MOST_RUNS, Seed, as_prior, check_design, from_points, of_kind

_MOST_MAXIMIN = 5000


def monte_carlo(factors: Any, n: int, seed: Seed = None) -> pd.DataFrame:
    """Independent random draws."""
    check_count("n", n, 1, MOST_RUNS)
    prior = as_prior(factors)
    return of_kind("random", from_points(prior, prior.sample(n, seed)))


def latin_hypercube(factors: Any, n: int, seed: Seed = None, maximin: bool = False) -> pd.DataFrame:
    """One run in each of n equally likely slices of every factor.

    With `maximin`, coordinates are exchanged between runs to push the closest ones apart.
    """
    check_count("n", n, 1, MOST_RUNS)
    if maximin and n > _MOST_MAXIMIN:
        raise UqsaError(f"a maximin hypercube is limited to {_MOST_MAXIMIN} runs; use uniform")
    prior, rng = as_prior(factors), np.random.default_rng(seed)
    check_design(n, len(prior.names))
    cube = scipy.stats.qmc.LatinHypercube(len(prior.names), rng=rng).random(n)
    if maximin and n > 2:
        _push_apart(cube, rng)
    return of_kind("lhs", from_points(prior, prior.ppf(cube)))


def _push_apart(cube: Array, rng: np.random.Generator) -> None:
    """Keeps each exchange that lowers the sum of distance^-16, which the closest pairs rule."""
    n, p = cube.shape
    squared = distance.squareform(distance.pdist(cube, "sqeuclidean"))
    np.fill_diagonal(squared, np.inf)
    crowding = (squared**-8).sum(axis=1)
    for _ in range(min(2000 + 20 * n, 20_000)):
        candidates = rng.integers(n, size=8)
        a, b, j = candidates[crowding[candidates].argmax()], rng.integers(n), rng.integers(p)
        shift = (cube[:, j] - cube[b, j]) ** 2 - (cube[:, j] - cube[a, j]) ** 2
        shift[[a, b]] = 0.0
        new = np.array([squared[a] + shift, squared[b] - shift])
        change = new**-8 - squared[[a, b]] ** -8
        if change.sum() < 0:
            cube[[a, b], j] = cube[[b, a], j]
            squared[[a, b]], squared[:, [a, b]] = new, new.T
            crowding += change.sum(axis=0)
            crowding[[a, b]] = (new**-8).sum(axis=1)


def sobol_points(n: int, dimensions: int, seed: Seed) -> Array:
    """The first n points of a scrambled Sobol sequence, strictly inside the unit cube."""
    check_design(n, dimensions)
    engine = scipy.stats.qmc.Sobol(dimensions, bits=30, rng=np.random.default_rng(seed))
    return np.asarray(engine.random_base2(int(n - 1).bit_length())[:n] + 2.0**-31)


def uniform(factors: Any, n: int, seed: Seed = 0) -> pd.DataFrame:
    """A low-discrepancy design, most even if n is a power of two. `extend` adds runs to it."""
    check_count("n", n, 1, MOST_RUNS)
    prior = as_prior(factors)
    if seed is None or isinstance(seed, np.random.Generator):  # `extend` must be able to repeat it
        seed = int(np.random.default_rng(seed).integers(2**31))
    design = from_points(prior, prior.ppf(sobol_points(n, len(prior.names), seed)))
    design.attrs["seed"] = int(seed)
    if isinstance(factors, Mapping) and all(np.ndim(given) == 1 for given in factors.values()):
        design.attrs["factors"] = {k: pd.Series(x).tolist() for k, x in factors.items()}
    return of_kind("uniform", design)


def extend(design: pd.DataFrame, factors: Any, n: int, seed: int | None = None) -> pd.DataFrame:
    """A uniform design with n further runs, which fill its gaps. The old runs keep their ids."""
    check_count("n", n, 1, MOST_RUNS)
    longer = uniform(
        factors, len(design) + n, design.attrs.get("seed", 0) if seed is None else seed
    )
    start = longer.iloc[: len(design)]
    old = design.reindex(index=start.index, columns=start.columns)
    if not all(_same_runs(old[name], start[name], longer[name]) for name in start.columns):
        raise UqsaError(
            "only a design made by uniform can be extended, with the same factors and seed"
        )
    return longer


def _same_runs(old: pd.Series, start: pd.Series, whole: pd.Series) -> bool:
    if whole.dtype == "category":
        return list(map(str, old)) == list(map(str, start))
    return bool((abs(old.astype(float) - start) <= 1e-4 * np.ptp(whole)).all())
