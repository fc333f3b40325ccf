"""The factors of a design: a model, a Prior, or a dict of ranges, distributions and levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from uqsa.core.checks import check_count
from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.memory import check_size
from uqsa.designs.discrete import Discrete, is_discrete, words_of
from uqsa.priors import Prior
from uqsa.priors.factor import Factor
from uqsa.priors.univariate import distribution_of

Seed = int | np.random.Generator | None
Codes = NDArray[np.intp]
LevelCounts = int | Sequence[int] | Mapping[str, int]

MOST_RUNS = 5_000_000
_RISING_WORDS = ("-", "low", "0", "mid", "medium", "+", "high")  # not the alphabet's order
_PROBES = 1001  # probabilities at which the values of a discrete distribution are looked for
_TAIL = 0.05  # the outer levels of an unbounded factor leave this much probability beyond each


def _specifications(factors: Any) -> dict[str, Prior | list[Any]]:
    """Per factor, its distribution or its listed levels."""
    factors = getattr(factors, "prior", factors) if hasattr(factors, "simulate") else factors
    if isinstance(factors, Prior) and factors.names:
        return {name: factors.subset([name]) for name in factors.names}
    if not isinstance(factors, Mapping) or not factors:
        raise UqsaError(
            "the factors must be a model, a uqsa.Prior or a dict such as {'k': (0, 1)}, with at "
            "least one entry"
        )
    return {name: _specification(name, given) for name, given in factors.items()}


def _specification(name: str, given: Any) -> Prior | list[Any]:
    if hasattr(given, "ppf") or hasattr(given, "icdf"):
        if is_discrete(name, given):
            return Prior.from_factors([name], [Discrete(name, given)])
        return Prior({name: given})
    listed = list(given) if np.ndim(given) == 1 else []
    if len(listed) < 2 or len(set(listed)) < len(listed):
        raise UqsaError(
            f"factor {name!r} must be a range (low, high), a distribution, or a list of different "
            f"levels, not {given!r}"
        )
    if any(isinstance(level, str) for level in listed):
        return listed
    if not np.isfinite(listed).all() or (len(listed) == 2 and listed[0] > listed[1]):
        raise UqsaError(f"factor {name!r} needs finite numbers, the low one first, not {given!r}")
    if len(listed) > 2:
        return sorted(listed)
    low, high = map(float, listed)
    return Prior({name: distribution_of("uniform", low, high - low)}, bounds={name: (low, high)})


def as_prior(factors: Any) -> Prior:
    """The joint distribution of the factors; a range is uniform, and so is a list of levels."""
    factors = factors.prior if hasattr(factors, "simulate") else factors
    if isinstance(factors, Prior) and factors.names:
        return factors
    parts: list[Factor] = []
    for name, given in _specifications(factors).items():
        parts += given.factors if isinstance(given, Prior) else [Discrete.of_levels(name, given)]
    return Prior.from_factors(list(factors), parts)


def independent_prior(factors: Any, method: str) -> Prior:
    prior = as_prior(factors)
    if not prior.independent:
        raise UqsaError(
            f"{method} needs independent inputs, and this prior ties some together; use "
            "uqsa.binned_sobol or uqsa.shapley, which are made for correlated ones"
        )
    return prior


def check_design(runs: int, factors: int) -> None:
    check_size(f"{runs:,} runs of {factors:,} factors", runs, factors)


def levels_of(factors: Any, counts: LevelCounts, exactly: bool = True) -> dict[str, list[Any]]:
    """Each factor's levels, ascending. Listed levels stay; they must be `exactly` that many."""
    specifications = _specifications(factors)
    if isinstance(counts, Mapping):
        for name in counts.keys() - specifications.keys():
            raise UqsaError(f"{name!r} is not a factor{suggestion(name, specifications)}")
        counts = [counts.get(name, 2) for name in specifications]
    listed = isinstance(counts, Sequence | np.ndarray)
    wanted: list[Any] = np.ravel(counts).tolist() if listed else [counts] * len(specifications)
    if len(wanted) != len(specifications):
        raise UqsaError(f"{len(wanted)} numbers of levels for {len(specifications)} factors")
    levels: dict[str, list[Any]] = {}
    for (name, given), count in zip(specifications.items(), wanted, strict=True):
        check_count(f"the number of levels of {name!r}", count, 2, MOST_RUNS)
        check_design(count, len(wanted))
        levels[name] = _spread(given, count) if isinstance(given, Prior) else given
        if len(levels[name]) < 2:
            raise UqsaError(f"factor {name!r} nearly always has one value; list its levels instead")
        if exactly and len(levels[name]) != count:
            raise UqsaError(
                f"factor {name!r} lists {len(levels[name])} levels, but this design has {count}; "
                "give it a range, or use full_factorial or orthogonal_array, which mix levels"
            )
    return levels


def _spread(marginal: Prior, count: int) -> list[float]:
    """Levels at evenly spaced probabilities: from bound to bound, if there are two.

    A discrete factor has all its values if they are no more than that, and none twice.
    """
    bounded = np.isfinite(marginal.bounds).all()
    tail = 0.0 if bounded else _TAIL
    levels = marginal.ppf(np.linspace(tail, 1 - tail, count)[:, None])[:, 0]
    if bounded:
        levels[[0, -1]] = marginal.bounds[0]
    if isinstance(marginal.factors[0], Discrete):
        values = np.union1d(levels, marginal.ppf(np.linspace(0, 1, _PROBES)[1:-1, None]))
        levels = values if len(values) <= count else np.unique(levels)
    return [float(level) for level in levels]


def run_table(columns: Mapping[str, Any], first: int = 1) -> pd.DataFrame:
    table = pd.DataFrame(dict(columns))
    return table.set_axis(pd.RangeIndex(first, first + len(table), name="run"))


def of_kind(kind: str, design: pd.DataFrame) -> pd.DataFrame:
    """A sheet's plan keeps the kind, by which `uqsa design analyse` chooses its method."""
    design.attrs["kind"] = kind
    return design


def from_points(prior: Prior, points: ArrayLike) -> pd.DataFrame:
    """The design whose runs are these draws of `as_prior`."""
    columns: dict[str, Any] = dict(zip(prior.names, np.asarray(points).T, strict=True))
    for name, words in words_of(prior).items():
        columns[name] = pd.Categorical.from_codes(columns[name].astype(int), pd.Index(words))
    return run_table(columns)


def from_codes(levels: Mapping[str, list[Any]], codes: ArrayLike) -> pd.DataFrame:
    """The design in which factor j has its level number `codes[run, j]`."""
    columns: dict[str, Any] = {}
    for (name, own), code in zip(levels.items(), np.asarray(codes, int).T, strict=True):
        words = any(isinstance(level, str) for level in own)
        columns[name] = (
            pd.Categorical.from_codes(code, pd.Index(own)) if words else np.take(own, code)
        )
    return run_table(columns)


def has_order(words: pd.Series) -> bool:
    """Whether there are only two, or they rise by their meaning or as an ordered category."""
    levels = {str(word).casefold() for word in words.unique()}
    if words.dtype == "category":
        listed = [str(word).casefold() for word in words.cat.categories]
        return (
            len(levels) <= 2
            or bool(words.cat.ordered)
            or listed == [w for w in _RISING_WORDS if w in listed]
        )
    return len(levels) <= 2 or levels <= set(_RISING_WORDS)


def to_codes(design: pd.DataFrame) -> tuple[Codes, dict[str, list[Any]]]:
    """The inverse of `from_codes`."""
    codes, levels = [], {}
    for name, column in design.items():
        code, own = pd.factorize(column, sort=True)
        if (code < 0).any():
            raise UqsaError(
                f"factor {name!r} has no level in run {design.index[int(code.argmin())]}"
            )
        words = [str(level).casefold() for level in own]
        if column.dtype != "category" and set(words) <= set(_RISING_WORDS):
            order = np.argsort([_RISING_WORDS.index(word) for word in words])
            code, own = np.argsort(order)[code], own[order]
        codes.append(code)
        levels[str(name)] = list(own)
    return np.column_stack(codes), levels
