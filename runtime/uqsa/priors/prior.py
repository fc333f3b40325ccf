"""The prior: a product of independent factors, each over some of the parameters."""

from __future__ import annotations

import copy
import json
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uqsa.core.disk.checksums import check_json, sealed_json
from uqsa.core.disk.files import staged
from uqsa.core.disk.inputs import note_read
from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.memory import check_size
from uqsa.core.parameters import Parameter, scale_base
from uqsa.core.types import Array, PathLike
from uqsa.display.result import Result
from uqsa.display.style import axis_label
from uqsa.priors.factor import Factor, bounds_from_json, open_uniform
from uqsa.priors.history import DataSet
from uqsa.priors.marginals import Marginals
from uqsa.priors.normal import MultivariateNormal
from uqsa.priors.plots import Cloud, draws_to_plot, plot_prior
from uqsa.priors.univariate import Univariate
from uqsa.priors.vine import Vine

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT_VERSION = 1


class Prior(Result):
    """A normalised density over θ, each entry on its declared scale.

    >>> Prior({"k": scipy.stats.norm(0, 1)}, bounds={"k": (0, 10)})
    >>> Prior({("kf", "kb"): scipy.stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]])})

    Bounds truncate and renormalise; None leaves an end open.

    Attributes:
        names: the parameters, in the order of θ.
        bounds: (p, 2), the lower and upper end of each parameter's support.
        flaws: for a prior from `Posterior.as_prior`, how it differs from the posterior.
    """

    flaws: tuple[str, ...] = ()

    def __init__(
        self,
        distributions: Mapping[Any, Any],
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    ) -> None:
        limits = bounds or {}
        factors: list[Factor] = []
        for key, distribution in distributions.items():
            names = (key,) if isinstance(key, str) else tuple(key)
            box = bounds_from_json([limits.get(name, (None, None)) for name in names])
            if isinstance(key, str):
                factors.append(Marginals([Univariate.given(key, distribution, *box[0])]))
            elif type(distribution).__name__ == "multivariate_normal_frozen":
                factors.append(MultivariateNormal(names, distribution.mean, distribution.cov, box))
            else:
                raise UqsaError(f"the joint prior of {names} must be a multivariate_normal(...)")
        self._assemble([name for factor in factors for name in factor.names], factors)
        self.positions(limits)

    @classmethod
    def from_parameters(cls, declared: Iterable[Parameter]) -> Prior:
        marginals = Marginals([Univariate.declared(parameter) for parameter in declared])
        return cls.from_factors(marginals.names, [marginals])

    @classmethod
    def from_factors(cls, names: Sequence[str], factors: Iterable[Factor]) -> Prior:
        prior = cls.__new__(cls)
        prior._assemble(names, list(factors))
        return prior

    def _assemble(self, names: Sequence[str], factors: Sequence[Factor]) -> None:
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise UqsaError(f"the prior names {twice[0]!r} twice")
        self.names = tuple(names)
        position = {name: i for i, name in enumerate(names)}
        single = [m for factor in factors if isinstance(factor, Marginals) for m in factor.members]
        single.sort(key=lambda member: position[member.name])
        merged: list[Factor] = [Marginals(single)] if single else []
        merged += [factor for factor in factors if not isinstance(factor, Marginals)]
        self._factors = [(np.array([position[name] for name in f.names]), f) for f in merged]
        self.bounds = np.empty((len(names), 2))
        for columns, factor in self._factors:
            self.bounds[columns] = factor.bounds
        self._bounded = bool(np.isfinite(self.bounds).any())
        self._single = {position[member.name]: member for member in single}
        # ln |d linear value / dθ| = tilt·θ + ln tilt, for those whose mode is the linear value's.
        self._tilt = np.zeros(len(names))
        for i, member in self._single.items():
            self._tilt[i] = member.linear_mode * math.log(scale_base(member.held) or 1)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(factor for _, factor in self._factors)

    @property
    def faithful(self) -> bool:
        """False if a prior from `as_prior` departs from its sample; `flaws` says how."""
        return not self.flaws

    @property
    def history(self) -> tuple[DataSet, ...]:
        """The data that this prior was learnt from, which sampling refuses to count again."""
        return tuple(data for f in self.factors if isinstance(f, Vine) for data in f.history)

    def without_history(self) -> Prior:
        """The same density, to be used with any data."""
        prior = copy.deepcopy(self)
        for factor in prior.factors:
            if isinstance(factor, Vine):
                factor.history = ()
        return prior

    @property
    def independent(self) -> bool:
        """Whether each parameter has a distribution of its own."""
        return all(isinstance(f, Marginals) or len(f.names) == 1 for f in self.factors)

    def logpdf(self, theta: ArrayLike) -> Any:
        """A float for θ of shape (p,), else an array with its leading axes; -inf out of bounds.

        A mapping or DataFrame goes by its names.
        """
        x, shape = self._rows(theta)
        total = np.zeros(len(x))
        with np.errstate(all="ignore"):
            for columns, factor in self._factors:
                total += factor.logpdf(x[:, columns])
        if self._bounded:
            total[((x < self.bounds[:, 0]) | (x > self.bounds[:, 1])).any(axis=1)] = -np.inf
        total = np.fmax(total, -np.inf)
        return total.reshape(shape) if shape else float(total[0])

    def derivatives(self, theta: ArrayLike) -> tuple[Array, Array]:
        """The gradient of `logpdf`, and a positive semi-definite stand-in for minus its Hessian."""
        x, shape = self._rows(theta)
        p = len(self.names)
        gradient, curvature = np.empty(x.shape), np.zeros((len(x), p, p))
        with np.errstate(all="ignore"):
            for at, factor in self._factors:
                gradient[:, at], curvature[:, at[:, None], at] = factor.derivatives(x[:, at])
        return gradient.reshape(*shape, p), curvature.reshape(*shape, p, p)

    def objective(self, theta: ArrayLike) -> Any:
        """What a fit adds to the log-likelihood.

        That is `logpdf`, but without the scale's Jacobian where a file asks for the mode of the
        linear value, as PEtab 1 does with priors that are not on the parameter's scale.
        """
        if not (tilted := np.flatnonzero(self._tilt)).size:
            return self.logpdf(theta)
        (rows, shape), tilt = self._rows(theta), self._tilt[tilted]
        x = rows.reshape(*shape, len(self.names))
        with np.errstate(invalid="ignore"):
            jacobian = (x[..., tilted] * tilt + np.log(tilt)).sum(axis=-1)
            return np.fmax(self.logpdf(x) - jacobian, -np.inf)

    def objective_derivatives(self, theta: ArrayLike) -> tuple[Array, Array]:
        """As `derivatives`, of the `objective`."""
        gradient, curvature = self.derivatives(theta)
        return gradient - self._tilt, curvature

    def starts(self, n: int, seed: int | np.random.Generator | None = None) -> Array:
        """(n, p) draws for a search to start from: the prior's, unless a file declares others."""
        rng = np.random.default_rng(seed)
        x = self.sample(n, rng)
        for i, member in self._single.items():
            if member.start:
                x[:, i] = np.clip(member.for_starts.ppf(open_uniform(rng, (n,))), *member.bounds)
        return x

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Array:
        """(n, p) independent draws."""
        check_size(f"{n:,} draws of {len(self.names):,} parameters", n, len(self.names))
        rng, x = np.random.default_rng(seed), np.empty((n, len(self.names)))
        for columns, factor in self._factors:
            x[:, columns] = factor.sample(n, rng)
        return x

    def ppf(self, u: ArrayLike) -> Array:
        """Maps the unit cube to θ, so that uniform points become draws from the prior.

        These are each parameter's quantiles if the prior is independent, and otherwise
        conditional quantiles (the inverse Rosenblatt transform).
        """
        cube, shape = self._rows(u)
        x = np.empty(cube.shape)
        for columns, factor in self._factors:
            x[:, columns] = factor.ppf(cube[:, columns])
        return x.reshape(*shape, len(self.names))

    def subset(self, names: Iterable[str]) -> Prior:
        """The marginal prior of these parameters, in this order."""
        wanted = tuple(names)
        self.positions(wanted)
        parts = [(f, [name for name in f.names if name in wanted]) for f in self.factors]
        kept = [f if len(own) == len(f.names) else f.subset(own) for f, own in parts if own]
        prior = Prior.from_factors(wanted, kept)
        prior.flaws = self.flaws if any(isinstance(f, Vine) for f in kept) else ()
        return prior

    def updated(self, other: Prior) -> Prior:
        """This prior, with `other` in its place for the names that `other` covers."""
        if not isinstance(other, Prior):
            raise UqsaError(f"expected a uqsa.Prior, not {type(other).__name__}")
        self.positions(other.names)
        rest = self.subset(name for name in self.names if name not in other.names)
        prior = Prior.from_factors(self.names, [*rest.factors, *other.factors])
        prior.flaws = other.flaws + rest.flaws
        return prior

    def describe(self) -> dict[str, str]:
        """A few words on each parameter's prior. One that no file stated ends in "(default)"."""
        words = {
            n: text for f in self.factors for n, text in zip(f.names, f.describe(), strict=True)
        }
        return {name: words[name] for name in self.names}

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        lower, upper = self.bounds.T
        columns = {"prior": list(self.describe().values()), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=pd.Index(self.names, name="parameter"))

    def to_json(self) -> str:
        factors = [factor.to_dict() for factor in self.factors]
        return json.dumps(
            {
                "uqsa_prior": FORMAT_VERSION,
                "names": self.names,
                "factors": factors,
                "flaws": self.flaws,
            }
        )

    @classmethod
    def from_json(cls, text: str | bytes, where: Place | None = None) -> Prior:
        kinds: dict[str, Any] = {"marginals": Marginals, "normal": MultivariateNormal, "vine": Vine}
        try:
            stored = json.loads(text)
            if (version := stored["uqsa_prior"]) != FORMAT_VERSION:
                raise UqsaError(f"this prior has format {version}; upgrade uqsa to read it", where)
            check_json(stored, where)
            factors = [kinds[factor["kind"]].from_dict(factor) for factor in stored["factors"]]
            prior = cls.from_factors(stored["names"], factors)
            prior.flaws = tuple(stored["flaws"])
        except (ValueError, KeyError, TypeError):
            raise UqsaError("this is not a prior that Prior.save wrote", where) from None
        return prior

    def save(self, path: PathLike) -> None:
        """Writes a JSON file."""
        with staged(path, renews="prior") as draft:
            draft.write_text(sealed_json(json.loads(self.to_json())), encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> Prior:
        """Reads what `save` wrote."""
        note_read([path], "prior")
        return cls.from_json(Path(path).read_bytes(), Place(str(path)))

    def plot(self, kind: str = "marginals", parameters: Sequence[str] | None = None) -> Figure:
        """Each parameter's density ("marginals"), or draws of the "pairs"."""
        # Only a prior that a model declared knows the scales of θ.
        held = {member.name: member.held for member in self._single.values()}
        labels = [axis_label(name, held.get(name, "linear")) for name in self.names]
        cloud = Cloud(draws_to_plot(self), self, labels)
        return plot_prior(cloud, list(self.describe().values()), kind, parameters)

    def summary(self) -> pd.DataFrame:
        return self.to_frame()

    @property
    def remarks(self) -> list[str]:
        names = ", ".join(data.name for data in self.history)
        learnt = [f"Learnt from {names}."] if names else []
        return learnt + [f"Not faithful: {flaw}." for flaw in self.flaws]

    def _heading(self) -> str:
        shown = [f"{name} ~ {text}" for name, text in self.describe().items()]
        more = [f"and {len(shown) - 3} more"] if len(shown) > 3 else []
        return f"Prior: {'; '.join(shown[:3] + more)}"

    def positions(self, names: Collection[str]) -> list[int]:
        """Where these are in θ. Refuses unknown names."""
        for name in names:
            if name not in self.names:
                raise UqsaError(f"{name!r} is not a free parameter{suggestion(name, self.names)}")
        return [self.names.index(name) for name in names]

    def _by_name(self, values: Any) -> Array:
        """θ from a mapping, a Series or a DataFrame, as a `Model` takes one."""
        given = dict(values.items())
        self.positions(given)
        for name in (name for name in self.names if name not in given):
            raise UqsaError(f"θ has no value for {name!r}")
        return np.stack(np.broadcast_arrays(*(given[name] for name in self.names)), axis=-1)

    def _rows(self, theta: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        if any(isinstance(label, str) for label in getattr(theta, "keys", tuple)()):
            theta = self._by_name(theta)
        x = np.asarray(theta, dtype=float)
        if x.shape[-1:] != (len(self.names),):
            raise UqsaError(
                f"θ has the shape {x.shape}, but there are {len(self.names)} parameters"
            )
        return x.reshape(math.prod(x.shape[:-1]), len(self.names)), x.shape[:-1]
