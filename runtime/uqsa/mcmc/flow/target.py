"""The posterior in the flow's coordinates, which keep the prior's bounds as walls.

Ridges of reaction networks are mostly straight in the logarithms of the parameters. A logit would
bend them, so x is θ itself, or its logarithm for a positive parameter on a linear scale.
"""

from __future__ import annotations

import copy
from threading import Event
from typing import Any

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.mcmc.flow.library import library
from uqsa.priors.coordinates import Coordinates
from uqsa.priors.marginals import Marginals
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target


class BoxTarget(Target):
    """The density of x.

    Attributes:
        free: the same posterior in the coordinates u, which have no bounds.
        marginals: the prior as fields of `uqsa_chains` in flow.h, if it has a closed form.
        abandoned: set once nobody waits for this thread's work.
    """

    def __init__(self, free: Target) -> None:
        bounds = free.prior.bounds
        logged = (np.array(free.likelihood.scales) == "linear") & (bounds[:, 0] >= 0)
        ends = np.where(logged[:, None], [0.0, np.inf], [-np.inf, np.inf])
        super().__init__(free.likelihood, Coordinates(ends))
        self.free, self.abandoned = copy.copy(free), Event()
        self.free.out_of_time = self.out_of_time  # the search's deadline is not that of the chains
        self.lower, self.upper = np.where(logged, np.log(bounds.T), bounds.T)
        self.marginals = self._marginals(logged)

    def view(self, likelihood: Likelihood, abandoned: Event) -> BoxTarget:
        """For a thread, with a likelihood of its own."""
        other = copy.copy(self)
        other.free, other.abandoned = copy.copy(self.free), abandoned
        other.likelihood = other.free.likelihood = likelihood
        return other

    def from_free(self, u: Array) -> Array:
        return self.coordinates.from_theta(self.free.to_theta(u))

    def to_free(self, x: Array) -> tuple[Array, Array]:
        """u, and what a log-density gains by the change."""
        u = self.free.coordinates.from_theta(self.to_theta(x))
        change = self.free.coordinates.log_jacobian(u) - self.coordinates.log_jacobian(x)
        return u, np.broadcast_to(change, u.shape[:-1])

    def _marginals(self, logged: Mask) -> dict[str, Any] | None:
        first = self.prior.factors[0]
        alone = isinstance(first, Marginals) and len(self.prior.factors) == 1
        if not (isinstance(first, Marginals) and alone and (form := first.closed_form)):
            return None
        held, of_log = form.pop("held_as_log"), form.pop("of_log")
        is_log = held | logged
        # C takes no logarithm, and x is a logarithm's logarithm if a plain function's θ is one.
        if (of_log & ~is_log).any() or (held & logged).any():
            return None
        form |= {"lower": self.lower, "upper": self.upper}
        form |= {"raised": is_log & ~of_log, "logged": logged}
        table = np.zeros(self.size, library().abi.record_type("uqsa_marginal"))
        for name, column in form.items():
            table[name] = column
        # The constant is what the terms leave of the prior's own density at one point.
        scaled = form["factor"] * self.centre
        offset = np.where(form["raised"], np.exp(scaled), scaled) - form["centre"]
        terms = form["raised"] * scaled - form["normal"] * offset**2 / 2
        terms -= form["laplace"] * np.abs(offset)
        return {"marginals": table, "constant": self.log_prior(self.centre[None])[0] - terms.sum()}
