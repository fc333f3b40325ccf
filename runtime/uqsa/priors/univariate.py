"""One parameter's prior: a scipy distribution on some scale, truncated and renormalised."""

import io
import math
import pickle
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which imports its parts at their first use

from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.parameters import Marginal, Parameter, scale_base, to_linear, to_scale
from uqsa.core.types import Array
from uqsa.priors.elementary import Elementary
from uqsa.priors.factor import bounds_from_json, bounds_to_json

_QUARTILES = np.array([0.25, 0.5, 0.75])
_FAMILY_WORDS = {"norm": "normal", "lognorm": "log-normal", "expon": "exponential"}


@dataclass(frozen=True)
class Univariate:
    """The parameter, put on `scale`, follows `distribution` between `lower` and `upper`.

    θ holds the parameter on `held`. `linear_mode` and `start` are as in a `Marginal`.
    """

    name: str
    distribution: Any
    scale: str = "linear"
    held: str = "linear"
    lower: float = -math.inf
    upper: float = math.inf
    defaulted: bool = False
    linear_mode: bool = False
    start: "Univariate | None" = None

    @classmethod
    def declared(cls, parameter: Parameter) -> "Univariate":
        def made(law: Marginal) -> Univariate:
            distribution = distribution_of(law.family, *law.arguments)
            rest = law.lower, law.upper, law.defaulted, law.linear_mode
            start = made(law.start) if law.start else None
            return cls(parameter.name, distribution, law.scale, parameter.scale, *rest, start)

        return made(parameter.prior).checked(parameter.where)

    @classmethod
    def given(cls, name: str, distribution: Any, lower: float, upper: float) -> "Univariate":
        if isinstance(distribution, Elementary):
            return cls(name, distribution, lower=lower, upper=upper).checked()
        if isinstance(distribution, scipy.stats.rv_histogram):
            distribution = distribution.freeze()
        if hasattr(distribution, "icdf") and hasattr(distribution, "iccdf"):
            if "Discrete" not in str(type(distribution).__mro__):
                return cls(name, _RandomVariable(distribution), lower=lower, upper=upper).checked()
        elif isinstance(getattr(distribution, "dist", None), scipy.stats.rv_continuous):
            return cls(name, distribution, lower=lower, upper=upper).checked()
        raise UqsaError(
            f"the prior of {name!r} must be a continuous scipy distribution with its arguments, "
            f"such as scipy.stats.norm(0, 1), not {type(distribution).__name__}. Designs and "
            "sensitivity analysis also take discrete ones, in a plain dict"
        )

    def checked(self, where: Place | None = None) -> "Univariate":
        with np.errstate(invalid="ignore"):
            law = self.distribution
            point = law.location if isinstance(law, Elementary) else law.ppf(0.5)
        if np.ndim(point) or not np.isfinite(point):
            raise UqsaError(
                f"the prior of {self.name!r}, {self._formula()}, is not one proper distribution; "
                "its arguments must be finite numbers and its width positive",
                where,
            )
        if not self.mass > 0:
            raise UqsaError(
                f"the prior of {self.name!r}, {self._formula()}, has no mass between its bounds "
                f"{self.lower:g} and {self.upper:g}; are they on the same scale?",
                where,
            )
        return self

    @cached_property
    def family(self) -> str | None:
        """The name in `scipy.stats`, if the distribution is one of those."""
        if isinstance(self.distribution, Elementary):
            return self.distribution.family
        generator = getattr(self.distribution, "dist", None)
        name = getattr(generator, "name", "")
        return name if name and type(getattr(scipy.stats, name, None)) is type(generator) else None

    @cached_property
    def arguments(self) -> tuple[float, ...]:
        """The shapes, location and scale of a distribution that has a `family`."""
        if isinstance(frozen := self.distribution, Elementary):
            return frozen.location, frozen.width
        names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
        return tuple(float(given[name]) for name in names)

    @cached_property
    def support(self) -> tuple[float, float]:
        """On `scale`."""
        lower, upper = self.distribution.support()
        if self.scale == "linear" and self.held != "linear":
            lower = max(lower, 0.0)
        return max(float(lower), self.lower), min(float(upper), self.upper)

    @cached_property
    def bounds(self) -> Array:
        """The support on the scale of θ."""
        return self._to_held(np.array(self.support))

    @cached_property
    def _tails(self) -> tuple[float, float, float]:
        """The masses cut off below and above, and the mass between them."""
        (below, up_to), (down_to, above) = (
            tail(self.support) for tail in (self.distribution.cdf, self.distribution.sf)
        )
        return below, above, (down_to - above if below > 0.5 else up_to - below)

    @property
    def mass(self) -> float:
        return float(self._tails[2])

    @cached_property
    def spread(self) -> float:
        """On `scale`: the deviation of the normal that has the same quartiles."""
        low, _, high = self._quantile(_QUARTILES)
        return float(high - low) / 1.349

    @cached_property
    def for_starts(self) -> "Univariate":
        """`start` within this prior's support; the prior itself where that leaves nothing."""
        if (start := self.start) is None:
            return self
        ends = to_linear(self.bounds, self.held)
        lower, upper = ends if start.scale == "linear" else to_scale(ends.clip(0), start.scale)
        within = replace(start, lower=max(start.lower, lower), upper=min(start.upper, upper))
        return within if within.mass > 0 else self

    def ppf(self, u: Array) -> Array:
        return np.clip(self._to_held(self._quantile(u)), *self.bounds)

    def _quantile(self, u: Array) -> Array:
        below, above, mass = self._tails
        left, right = below + u * mass, above + (1 - u) * mass
        # Each half comes from its own tail, where the probability keeps its digits.
        if self.family == "norm":
            z = scipy.special.ndtri(np.minimum(left, right))
            y = self.arguments[0] + self.arguments[1] * np.where(left < right, z, -z)
        elif isinstance(law := self.distribution, Elementary):
            y = np.where(left < right, law.ppf(left), law.isf(right))
        else:
            y, low = np.empty(np.shape(u)), left < right
            y[low], y[~low] = self.distribution.ppf(left[low]), self.distribution.isf(right[~low])
        return np.asarray(np.clip(y, *self.support))

    def _to_held(self, y: Array) -> Array:
        own, held = scale_base(self.scale), scale_base(self.held)
        if own and held:
            return y * (math.log(own) / math.log(held))
        with np.errstate(over="ignore"):
            return to_scale(to_linear(y, self.scale), self.held)

    def _formula(self) -> str:
        if self.family is None or np.ndim(self.distribution.support()[0]):
            return str(getattr(getattr(self.distribution, "dist", None), "name", self.distribution))
        numbers = self.arguments
        if self.family == "uniform":
            numbers = numbers[0], numbers[0] + numbers[1]
        word = _FAMILY_WORDS.get(self.family, self.family)
        return f"{word}({', '.join(f'{number:.4g}' for number in numbers)})"

    def describe(self) -> str:
        text = self._formula()
        if self.support != tuple(self.distribution.support()) and self.mass < 1:
            text += " within [{:.4g}, {:.4g}]".format(*self.support)
        if self.scale != self.held:
            text += " in linear values" if self.scale == "linear" else f" in {self.scale}"
        return text + " (default)" * self.defaulted

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"name": self.name, "scale": self.scale, "held": self.held}
        stored["bounds"] = bounds_to_json(np.array([[self.lower, self.upper]]))[0]
        stored["defaulted"] = self.defaulted
        if self.linear_mode:
            stored["linear_mode"] = True
        if self.start:
            stored["start"] = self.start.to_dict()
        if self.family:
            return stored | {"family": self.family, "arguments": list(self.arguments)}
        # A user's own class is code, which a stored result never holds.
        return stored | {"quantiles": self._quantile(_table_levels()).tolist()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Univariate":
        if "family" in stored:
            distribution = distribution_of(stored["family"], *stored["arguments"])
        else:
            edges, first = np.unique(stored["quantiles"], return_index=True)
            table = np.diff(_table_levels()[first]), edges
            distribution = scipy.stats.rv_histogram(table, density=False, name="tabulated").freeze()
        lower, upper = bounds_from_json([stored["bounds"]])[0]
        scales = stored["scale"], stored["held"]
        start = cls.from_dict(stored["start"]) if "start" in stored else None
        flags = stored["defaulted"], stored.get("linear_mode", False)
        return cls(stored["name"], distribution, *scales, lower, upper, *flags, start=start)


def _table_levels() -> Any:
    return scipy.special.ndtr(np.linspace(-6, 6, 601))


def distribution_of(name: str, *arguments: float) -> Any:
    if Elementary.covers(name, *arguments):
        return Elementary(name, *map(float, arguments))
    family = getattr(scipy.stats, name, None)
    if not isinstance(family, scipy.stats.rv_continuous):
        known = [
            key
            for key, value in vars(scipy.stats).items()
            if isinstance(value, scipy.stats.rv_continuous)
        ]
        raise UqsaError(f"unknown prior distribution {name!r}{suggestion(name, known)}")
    return family(*arguments)


class _RandomVariable:
    """One of scipy's newer distributions (`scipy.stats.Normal`) under the older method names."""

    def __init__(self, variable: Any) -> None:
        self._variable = variable

    def __getstate__(self) -> bytes:
        stream = io.BytesIO()
        _NormalPickler(stream).dump(self._variable)
        return stream.getvalue()

    def __setstate__(self, state: bytes) -> None:
        self._variable = pickle.loads(state)

    def __str__(self) -> str:
        return " ".join(str(self._variable).split())

    def support(self) -> Any:
        return self._variable.support()

    def logpdf(self, x: Array) -> Any:
        return self._variable.logpdf(x)

    def cdf(self, x: Array) -> Any:
        return self._variable.cdf(x)

    def sf(self, x: Array) -> Any:
        return self._variable.ccdf(x)

    def ppf(self, u: Array) -> Any:
        return self._variable.icdf(u)

    def isf(self, u: Array) -> Any:
        return self._variable.iccdf(u)


class _NormalPickler(pickle.Pickler):
    """scipy 1.17 unpickles every `Normal` as a standard one, because of its `__new__`."""

    def reducer_override(self, obj: object) -> Any:
        if type(obj) is scipy.stats.Normal:
            return object.__new__, (type(obj),), vars(obj)
        return NotImplemented
