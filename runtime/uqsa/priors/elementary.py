"""The normal and uniform distributions, with as much of scipy's interface as `Univariate` asks.

Nearly all declared priors are these, and scipy.stats takes longer to import than a model to read.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike


def _normal_cdf(z: ArrayLike) -> Any:
    """Of a prior's two bounds, which are not worth the import of scipy.special."""
    return np.vectorize(math.erfc)(np.divide(z, -math.sqrt(2))) / 2


@dataclass(frozen=True)
class Elementary:
    family: str
    location: float
    width: float

    @staticmethod
    def covers(family: str, *arguments: float) -> bool:
        is_proper = len(arguments) == 2 and all(map(math.isfinite, arguments)) and arguments[1] > 0
        return family in ("norm", "uniform") and is_proper

    def support(self) -> tuple[float, float]:
        if self.family == "norm":
            return -math.inf, math.inf
        return self.location, self.location + self.width

    def cdf(self, x: ArrayLike) -> Any:
        z = np.subtract(x, self.location) / self.width
        return _normal_cdf(z) if self.family == "norm" else z.clip(0, 1)

    def sf(self, x: ArrayLike) -> Any:
        z = np.subtract(self.location, x) / self.width
        return _normal_cdf(z) if self.family == "norm" else 1 - self.cdf(x)

    def ppf(self, u: Any) -> Any:
        z = scipy.special.ndtri(u) if self.family == "norm" else u
        return z * self.width + self.location

    def isf(self, u: Any) -> Any:
        z = -scipy.special.ndtri(u) if self.family == "norm" else 1 - u
        return z * self.width + self.location
