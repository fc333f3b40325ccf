"""A factor that takes separate values: a list of levels, or a discrete distribution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import scipy  # which imports its parts at their first use

from uqsa.core.errors import UqsaError
from uqsa.core.types import Array
from uqsa.priors import Prior
from uqsa.priors.factor import open_uniform


@dataclass(frozen=True)
class Discrete:
    """A factor of a `Prior` that can be drawn from, but has no density to calibrate with.

    If there are `words`, the values are places among them.
    """

    name: str
    distribution: Any
    words: tuple[Any, ...] = ()

    @classmethod
    def of_levels(cls, name: str, levels: Sequence[Any]) -> Discrete:
        """All equally likely."""
        if any(isinstance(level, str) for level in levels):
            return cls(name, scipy.stats.randint(0, len(levels)), tuple(levels))
        return cls(
            name, scipy.stats.rv_discrete(values=(levels, np.full(len(levels), 1 / len(levels))))
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def bounds(self) -> Array:
        return np.array([self.distribution.support()], dtype=float)

    def ppf(self, u: Array) -> Array:
        # At 0, scipy's quantile is one below the least value.
        return np.asarray(np.maximum(_quantile(self.distribution, u), self.bounds[0, 0]))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.ppf(open_uniform(rng, (n, 1)))

    def subset(self, names: Sequence[str]) -> Discrete:
        return self

    def describe(self) -> list[str]:
        return ["discrete, from {:g} to {:g}".format(*self.bounds[0])]

    def _refuse(self) -> NoReturn:
        raise UqsaError(f"{self.name!r} is discrete, which serves designs and sensitivity only")

    def logpdf(self, x: Array) -> Array:
        self._refuse()

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        self._refuse()

    def to_dict(self) -> dict[str, Any]:
        self._refuse()


def _quantile(distribution: Any, u: Array | float) -> Array:
    """scipy's older distributions call it `ppf`, and its newer ones `icdf`."""
    return np.asarray((distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf)(u))


def is_discrete(name: str, distribution: Any) -> bool:
    """Whether its median has a probability; scipy's newer continuous ones have a `pmf` too."""
    if not hasattr(distribution, "pmf"):
        return False
    try:
        median = _quantile(distribution, 0.5)
    except TypeError:  # it was not given its arguments
        median = np.array(np.nan)
    if median.ndim or not np.isfinite(median):
        raise UqsaError(
            f"factor {name!r} must be one distribution with valid arguments, such as "
            "scipy.stats.poisson(3)"
        )
    return bool(distribution.pmf(median) > 0)


def words_of(prior: Prior) -> dict[str, tuple[Any, ...]]:
    """The levels of those factors whose levels are words."""
    return {f.name: f.words for f in prior.factors if isinstance(f, Discrete) and f.words}
