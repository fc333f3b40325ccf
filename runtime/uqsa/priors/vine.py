"""A prior fitted to a sample: kernel margins joined by a vine copula (pyvinecopulib)."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which imports its parts at their first use

from uqsa.core.types import Array
from uqsa.priors.coordinates import Coordinates
from uqsa.priors.factor import bounds_from_json, bounds_to_json, open_uniform
from uqsa.priors.history import DataSet

_CORE = np.linspace(-3, 3, 31)
_TAIL = np.array([4.0, 6, 12, 40])
_SCORES = np.concatenate([-_TAIL[::-1], _CORE, _TAIL])
_EDGE = 1e-10


class Vine:
    """Fitted in coordinates without bounds, so that no mass leaks past them.

    Each margin is kept as the kernel estimate's quantiles at fixed normal scores, and goes on with
    normal tails: the estimate itself ends soon after the last draw, and would forbid what new data
    may call for. `history` is the data behind the sample.
    """

    def __init__(
        self,
        names: Sequence[str],
        bounds: Array,
        knots: Array,
        copula: str,
        precision: Array,
        history: Sequence[DataSet],
    ) -> None:
        self.names, self.bounds, self.history = tuple(names), bounds, tuple(history)
        self._knots, self._copula_json, self._precision = knots, copula, precision
        self._coordinates = Coordinates(bounds)
        monotone = scipy.interpolate.PchipInterpolator
        self._scores = [monotone(row, _SCORES, extrapolate=False) for row in knots]

    def __reduce__(self) -> tuple[Any, ...]:
        return Vine.from_dict, (self.to_dict(),)

    @classmethod
    def fit(
        cls, names: Sequence[str], bounds: Array, draws: Array, history: Sequence[DataSet]
    ) -> "Vine":
        import pyvinecopulib as pv

        from uqsa.priors.copula import fit_copula

        u = Coordinates(bounds).from_theta(draws)
        knots = []
        for column in u.T:
            centre, unit = np.median(column), column.std()
            kernel = pv.core.Kde1d.from_data((column - centre) / unit)
            core = np.maximum.accumulate(kernel.icdf(scipy.special.ndtr(_CORE))) + 1e-9 * _CORE
            low, high = np.maximum([core[2] - core[0], core[-1] - core[-3]], 0.2) / 0.4
            beyond = _TAIL - _CORE[-1]
            row = np.concatenate([core[0] - low * beyond[::-1], core, core[-1] + high * beyond])
            knots.append(centre + unit * row)
        copula = ""
        if len(names) > 1:
            copula = fit_copula(pv.to_pseudo_obs(u)).to_json()
        precision = np.asarray(np.linalg.pinv(np.atleast_2d(np.cov(u.T)), hermitian=True))
        return cls(names, bounds, np.array(knots), copula, precision, history)

    @cached_property
    def _copula(self) -> Any:
        import pyvinecopulib as pv

        return pv.Vinecop.from_json(self._copula_json)

    def _density(self, u: Array) -> Array:
        z = np.column_stack([score(x) for score, x in zip(self._scores, u.T, strict=True)])
        slope = np.column_stack([score(x, 1) for score, x in zip(self._scores, u.T, strict=True)])
        total: Array = (np.log(slope) - z**2 / 2 - np.log(2 * np.pi) / 2).sum(axis=1)
        if self._copula_json and len(u):
            levels = np.clip(scipy.special.ndtr(np.nan_to_num(z)), _EDGE, 1 - _EDGE)
            total += self._copula.logpdf(levels)
        return np.asarray(total - self._coordinates.log_jacobian(u))

    def logpdf(self, x: Array) -> Array:
        return self._density(self._coordinates.from_theta(x))

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        """The curvature is the sample's precision: a kernel estimate's own is mostly noise."""
        u, step = self._coordinates.from_theta(x), 1e-3 / np.sqrt(np.diag(self._precision))
        around = u[:, None, None] + np.array([np.diag(step), -np.diag(step)])
        up, down = (
            self._density(around.reshape(-1, len(step))).reshape(-1, 2, len(step)).swapaxes(0, 1)
        )
        slope = self._coordinates.slopes(u)[0]
        gradient = np.nan_to_num((up - down) / (2 * step), posinf=0, neginf=0) / slope
        return gradient, self._precision / (slope[:, None] * slope[:, :, None])

    def ppf(self, u: Array) -> Array:
        levels = self._copula.inverse_rosenblatt(u) if self._copula_json else u
        z = scipy.special.ndtri(np.clip(levels, _EDGE, 1 - _EDGE))
        columns = []
        for score, knots, wanted in zip(self._scores, self._knots, z.T, strict=True):
            fine = np.interp(
                np.linspace(0, 1, 100 * len(knots)), np.linspace(0, 1, len(knots)), knots
            )
            columns.append(np.interp(wanted, score(fine), fine))
        return self._coordinates.to_theta(np.column_stack(columns))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.ppf(open_uniform(rng, (n, len(self.names))))

    def subset(self, names: Sequence[str]) -> "Vine":
        """A vine's joint margins have no closed form, so this is a fit to its draws."""
        kept = [self.names.index(name) for name in names]
        draws = self.sample(4000, np.random.default_rng(0))[:, kept]
        return Vine.fit(names, self.bounds[kept], draws, self.history)

    def describe(self) -> list[str]:
        middle = self._coordinates.to_theta(self._knots[:, np.isin(_SCORES.round(9), [-2, 2])].T)
        return [f"vine copula, 95% within [{min(x):.4g}, {max(x):.4g}]" for x in middle.T]

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "vine",
            "names": list(self.names),
            "bounds": bounds_to_json(self.bounds),
            "knots": self._knots.tolist(),
            "copula": json.loads(self._copula_json or "null"),
            "precision": self._precision.tolist(),
            "history": self.history,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Vine":
        copula = json.dumps(stored["copula"]) if stored["copula"] else ""
        knots, precision = np.array(stored["knots"]), np.array(stored["precision"])
        history = [DataSet(*data) for data in stored.get("history", ())]
        bounds = bounds_from_json(stored["bounds"])
        return cls(stored["names"], bounds, knots, copula, precision, history)
