"""Draws of an earlier posterior, weighted by the likelihood of new data alone."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array
from uqsa.densities.resampling import resample
from uqsa.mcmc.options import SamplerOptions
from uqsa.posterior.diagnostics import PARETO_K, diagnose, effective_size, pareto_k
from uqsa.posterior.posterior import Posterior
from uqsa.posterior.record import Origin
from uqsa.priors.coordinates import Coordinates
from uqsa.sequential.warm_start import WarmStart
from uqsa.target.job import map_rows
from uqsa.target.likelihood import Likelihood

_MOST_DRAWS = 200_000
_HEAVIEST = 0.005  # of all the weight on one draw


def is_exact(posterior: Posterior) -> bool:
    """Whether these are converged draws by the model's own likelihood, with their search."""
    has_all = "optima" in posterior.statistics and "lp" in posterior.sample_stats
    return has_all and posterior.converged and posterior.settings.get("likelihood") == "model"


class Reweighting:
    """`new` is the likelihood of the new experiments, with the first prior.

    Attributes:
        theta: (n, p), chain after chain. Parameters that only the new data have, which come last,
            are drawn from their prior.
        log_weights: (n,).
    """

    def __init__(self, earlier: Posterior, new: Likelihood, options: SamplerOptions) -> None:
        self.earlier, self.new, self._options = earlier, new, options
        chains, length, known = earlier.draws.shape
        self._kept = np.s_[:, :: -(-chains * length // _MOST_DRAWS)]
        self.theta = earlier.draws[self._kept].reshape(-1, known)
        if extra := new.prior.names[known:]:
            rng = np.random.default_rng([earlier.seed, 5, known])
            fresh = new.prior.subset(extra).sample(len(self.theta), rng)
            self.theta = np.hstack([self.theta, fresh])
        self.log_weights = new(self.theta)
        self._failed = int(np.isinf(self.log_weights).sum())

    @cached_property
    def draws(self) -> WarmStart:
        u = Coordinates(self.new.prior.bounds).from_theta(self.theta)
        return WarmStart.of(u, self.log_weights)

    @cached_property
    def _chosen(self) -> NDArray[np.intp]:
        chains = self._options.chains
        rows = resample(self._weights, chains * (len(self.theta) // chains))
        return rows.reshape(chains, -1)

    @cached_property
    def _weights(self) -> Array:
        return np.asarray(np.exp(self.log_weights - self.log_weights.max()))

    @cached_property
    def enough(self) -> bool:
        """Whether the resampled chains meet the limits of any run, and no other run was asked for.

        That says nothing of places where the draws never went.
        """
        options, before = self._options, self.earlier.settings
        same = all(before.get(x) == self.new.solver.get(x) for x in ("rtol", "atol", "max_steps"))
        if not same or not options.automatic or options.temperatures is not None:
            return False
        if pareto_k(self.log_weights) > PARETO_K:
            return False
        if not _HEAVIEST * self._weights.sum() > 1 or self._chosen.shape[1] < 100:
            return False
        found = diagnose(self.theta[self._chosen], map_rows)
        return not found.problems(self.new.prior.names, options.ess)

    def posterior(self, joint: Likelihood, seed: int, max_time: float | None) -> Posterior:
        assert joint.model is not None
        old = self.earlier.sample_stats["log_likelihood"][self._kept]
        draws, log_likelihood = (
            self.theta[self._chosen],
            (old.ravel() + self.log_weights)[self._chosen],
        )
        result = Posterior(
            draws=draws,
            prior=joint.prior,
            seed=seed,
            settings=self._options.recorded(joint, max_time),
            sample_stats={
                "log_likelihood": log_likelihood,
                "lp": log_likelihood + joint.prior.logpdf(draws),
            },
            origin=Origin.of(joint.model),
            model=joint.model,
        )
        if self._failed:
            count = f"{self._failed:,} of {len(self.theta):,}"
            result.notes = [f"The new experiments failed at {count} earlier draws, now left out."]
        if self.earlier.log_evidence is None or self.earlier.log_evidence_error is None:
            result.notes = [*result.notes, "There is no log evidence: the earlier fit had none."]
        else:
            weights, mean = self._weights.reshape(old.shape), self._weights.mean()
            error = weights.std() / mean / np.sqrt(effective_size(weights))
            gain = float(self.log_weights.max() + np.log(mean))
            result.log_evidence = self.earlier.log_evidence + gain
            result.log_evidence_error = float(np.hypot(self.earlier.log_evidence_error, error))
        return result
