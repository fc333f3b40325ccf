"""Independent priors, evaluated for all parameters at once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from uqsa.core.parameters import scale_base
from uqsa.core.types import Array
from uqsa.priors.factor import open_uniform
from uqsa.priors.univariate import Univariate


class Marginals:
    """Normal, uniform and Laplace densities are written out: a call of scipy's takes as long as
    fifty likelihoods of a small model."""

    def __init__(self, members: Sequence[Univariate]) -> None:
        self.members = tuple(members)
        self.names = tuple(member.name for member in members)
        self.bounds = np.array([member.bounds for member in members]).reshape(-1, 2)

        # From θ to each prior's own scale: y = factor·θ, factor·ln θ or exp(factor·θ).
        own = np.array([math.log(scale_base(member.scale) or 1) for member in members])
        held = np.array([math.log(scale_base(member.held) or 1) for member in members])
        self._factor = np.where(held, held, 1.0) / np.where(own, own, 1.0)
        self._logged = np.flatnonzero((own != 0) & (held == 0))
        self._raised = np.flatnonzero((own == 0) & (held != 0))

        self._centre, self._normal, self._laplace = np.zeros((3, len(members)))
        self._others: list[int] = []
        self._constant = float(np.log(self._factor / [member.mass for member in members]).sum())
        for i, member in enumerate(members):
            if member.family not in ("norm", "uniform", "laplace"):
                self._others.append(i)
                continue
            self._centre[i], width = member.arguments
            if member.family == "norm":
                self._normal[i], width = width**-2, width * math.sqrt(2 * math.pi)
            elif member.family == "laplace":
                self._laplace[i], width = 1 / width, 2 * width
            self._constant -= math.log(width)
        self._any_laplace = bool(self._laplace.any())

    @property
    def closed_form(self) -> dict[str, Any] | None:
        """The coefficients of `logpdf`, unless it needs scipy, and which scales are logarithmic."""
        if self._others:
            return None
        held = np.array([member.held != "linear" for member in self.members])
        own = np.array([member.scale != "linear" for member in self.members])
        coefficients = {"centre": self._centre, "normal": self._normal, "laplace": self._laplace}
        return coefficients | {"factor": self._factor, "held_as_log": held, "of_log": own}

    def _own_scale(self, x: Array) -> tuple[Array, Array | float]:
        """y, and the part of log |dy/dθ| that depends on θ."""
        y = x * self._factor
        jacobian: Array | float = 0.0
        if self._logged.size:
            logarithm = np.log(x[:, self._logged])
            y[:, self._logged] = logarithm * self._factor[self._logged]
            jacobian = -logarithm.sum(axis=1)
        if self._raised.size:
            exponent = y[:, self._raised]
            y[:, self._raised] = np.exp(exponent)
            jacobian = jacobian + exponent.sum(axis=1)
        return y, jacobian

    def logpdf(self, x: Array) -> Array:
        y, jacobian = self._own_scale(x)
        offset = y - self._centre
        total: Array = (
            self._constant + jacobian - 0.5 * (offset * offset * self._normal).sum(axis=1)
        )
        if self._any_laplace:
            total -= (np.abs(offset) * self._laplace).sum(axis=1)
        for i in self._others:
            total += self.members[i].distribution.logpdf(y[:, i])
        return total

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        y, _ = self._own_scale(x)
        offset = y - self._centre
        score = -offset * self._normal - np.sign(offset) * self._laplace
        precision = self._normal + self._laplace**2
        for i in self._others:
            member = self.members[i]
            edge = np.abs(y[:, i, None] - member.distribution.support()).min(axis=1)
            h = 1e-5 * np.minimum(edge, member.spread)
            density = member.distribution.logpdf
            score[:, i] = np.nan_to_num((density(y[:, i] + h) - density(y[:, i] - h)) / (2 * h))
            precision[i] = member.spread**-2
        slope, bend = np.broadcast_to(self._factor, x.shape).copy(), np.zeros(x.shape)
        slope[:, self._logged] /= x[:, self._logged]
        bend[:, self._logged] = -1 / x[:, self._logged]
        slope[:, self._raised] *= y[:, self._raised]
        bend[:, self._raised] = self._factor[self._raised]
        return score * slope + bend, (precision * slope**2)[:, :, None] * np.eye(len(self.names))

    def ppf(self, u: Array) -> Array:
        return np.column_stack([member.ppf(u[:, i]) for i, member in enumerate(self.members)])

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.ppf(open_uniform(rng, (n, len(self.names))))

    def subset(self, names: Sequence[str]) -> "Marginals":
        return Marginals([self.members[self.names.index(name)] for name in names])

    def describe(self) -> list[str]:
        return [member.describe() for member in self.members]

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "marginals", "members": [member.to_dict() for member in self.members]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Marginals":
        return cls([Univariate.from_dict(member) for member in stored["members"]])
