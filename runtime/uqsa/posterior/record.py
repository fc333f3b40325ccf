"""What a `Posterior` holds, for the code that predicts from it, plots it and stores it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from uqsa.core.data.listing import joined, list_problem
from uqsa.core.types import Array
from uqsa.engine.batch import RTOL
from uqsa.parallel.mpi import size as count_ranks
from uqsa.posterior.diagnostics import Diagnostics, diagnose
from uqsa.posterior.lack_of_fit import LackOfFit
from uqsa.posterior.prediction import Prediction
from uqsa.priors import Prior
from uqsa.priors.history import data_sets
from uqsa.target.job import map_rows

if TYPE_CHECKING:
    import xarray as xr

    from uqsa.model.model import Model
    from uqsa.target.likelihood import Likelihood

# A problem and a note by which stored results are known.
FROM_THE_PRIOR = "These draws are from the prior, and say nothing of the data."
THROUGH_VINES = "The earlier data entered only through vine copulas."
_IN_PROSE = {"laplace": "Laplace", "poisson": "Poisson", "student t": "t-distributed"}


def installed_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("uqsa", "numpy", "scipy")}


def _noise(model: Model) -> list[str]:
    """With their outputs, if there are several."""
    outputs: dict[str, list[str]] = {}
    for name in dict.fromkeys(model.data_rows.columns["output"][model.noise_model.measured]):
        own = model.manifest.outputs[name]
        family = _IN_PROSE.get(own.distribution, own.distribution)
        outputs.setdefault("log-" * (own.transformation != "linear") + family, []).append(name)
    return [x + f" for {joined(own)}" * (len(outputs) > 1) for x, own in sorted(outputs.items())]


@dataclass(frozen=True)
class Origin:
    """The model and data that a result belongs to."""

    name: str
    hash: str
    experiments: Sequence[str]
    scales: Sequence[str]
    listing: Sequence[Any] = field(default=(), compare=False, repr=False)  # for the report
    data: Sequence[Any] | None = field(default=None, compare=False, repr=False)  # `DataSet`s
    observation: Sequence[str] = field(default=(), compare=False, repr=False)
    free: Sequence[str] | None = field(default=None, compare=False, repr=False)  # the model's θ
    noise: Sequence[str] = field(default=(), compare=False, repr=False)  # its families, in words
    censored: int = field(default=0, compare=False, repr=False)  # so many of the values

    @classmethod
    def of(cls, model: Model) -> Origin:
        names, scales = list(model.experiments), list(model.scales)
        listing, data = list_problem(model.problem), data_sets(model.protocols)
        roles = list(model.observation_parameters), list(model.parameters)
        censored = np.count_nonzero(model.data_rows.censored[model.noise_model.measured])
        noise = _noise(model), int(censored)
        return cls(model.name, model.hash, names, scales, listing, data, *roles, *noise)

    def within(self, model: Model) -> Model:
        """Without further experiments, and the noise parameters and scales that they brought."""
        chosen = model.select(self.experiments)
        problem = chosen.problem
        if self.free is None or not (new := set(problem.added) - set(self.free)):
            return chosen
        problem = replace(
            problem,
            parameters=tuple(x for x in problem.parameters if x.name not in new),
            noise={output: x for output, x in problem.noise.items() if x not in new},
            fillers=tuple(x for x in problem.fillers if x not in new),
        )
        return type(model)(problem, model.kernels)

    @classmethod
    def of_likelihood(cls, likelihood: Likelihood) -> Origin | None:
        """A user's own may have other parameters than its model."""
        if likelihood.model is None:
            return None
        scales, observation = list(likelihood.scales), list(likelihood.observation_parameters)
        return replace(cls.of(likelihood.model), scales=scales, observation=observation)


@dataclass(eq=False, repr=False, kw_only=True)
class PosteriorRecord:
    """The attributes are described in `Posterior`."""

    draws: Array
    prior: Prior
    seed: int
    settings: Mapping[str, Any]
    sample_stats: Mapping[str, Array] = field(default_factory=dict)
    statistics: Mapping[str, Any] = field(default_factory=dict)
    problems: Sequence[str] = ()
    notes: Sequence[str] = ()
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    ranks: int = field(default_factory=count_ranks)
    versions: Mapping[str, str] = field(default_factory=installed_versions)
    origin: Origin | None = None
    model: Model | None = None
    prediction: Prediction | None = None  # of the fitted experiments, once it has been made
    review: xr.Dataset | None = None  # residuals and indices, once a report has been made
    replicate_tests: Sequence[LackOfFit] | None = None  # once they have been asked for

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.prior.names

    @property
    def observation_parameters(self) -> tuple[str, ...]:
        """Those that reach only outputs, noise or your own likelihood."""
        return tuple(self.origin.observation) if self.origin else ()

    def model_parameters(self, model: Model) -> list[str]:
        """Those that were the `model`'s in the fit, which a user's likelihood has a say in."""
        if self.settings.get("likelihood") != "custom":
            return list(self.parameters)
        free = self.origin.free if self.origin and self.origin.free is not None else self.parameters
        return [x for x in self.parameters if x in free and x not in model.noise_parameters]

    def for_model(self, model: Model, theta: Array) -> pd.DataFrame:
        """Draws (n, p) in a form that the `model` takes."""
        return pd.DataFrame(theta, columns=list(self.parameters))[self.model_parameters(model)]

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def rtol(self) -> float:
        """The tolerance to simulate the draws with: the run's own, if tighter than the default."""
        return float(min(self.statistics.get("rtol", RTOL), RTOL))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.draws, map_rows)

    def thinned(self, size: int) -> Array:
        """At most `size` evenly spaced draws, (n, p), chain after chain."""
        flat = self.draws.reshape(-1, len(self.parameters))
        return flat.take(np.linspace(0, len(flat) - 1, min(size, len(flat))).astype(int), axis=0)
