"""Draws of one posterior under new weights, which give the next its first proposal density."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqsa.core.types import Array
from uqsa.densities.proposal import ProposalDensity
from uqsa.densities.resampling import resample
from uqsa.mcmc.controller import MixtureCourse
from uqsa.mcmc.course import Course
from uqsa.mcmc.settings import REPLICAS, SETTINGS
from uqsa.posterior.diagnostics import PARETO_K, effective_size, pareto_k
from uqsa.target.target import Target

_ROWS, _LENGTH = 16, 500  # of the draws that the proposal densities are fitted to
_LEAST_OWN_SHARE = 0.2


@dataclass
class WarmStart:
    """Draws that are roughly from the target, which spare its chains most of their warm-up."""

    u: Array  # (n, p), chain after chain
    effective: float
    window: int = -1  # of the sampler, when it last got a proposal density from these

    @classmethod
    def of(cls, u: Array, log_weights: Array) -> WarmStart:
        """From weighted draws, chain after chain. They are worth nothing if Pareto k says so."""
        if not np.isfinite(log_weights.max()):
            return cls(u, 0.0)
        weights = np.exp(log_weights - log_weights.max())
        u = u[resample(weights, _ROWS * (len(u) // _ROWS))]
        if pareto_k(log_weights) > PARETO_K:
            return cls(u, 0.0)
        serial = np.median(effective_size(u.T.reshape(u.shape[1], _ROWS, -1)))
        return cls(u, float(min(serial, weights.sum() ** 2 / (weights**2).sum())))

    @classmethod
    def joined(cls, sources: Sequence[WarmStart], shares: Array | None = None) -> WarmStart:
        """By default each source in proportion to its worth. Every row gets a stretch of each."""
        worth = np.array([source.effective for source in sources]) + 1e-9
        shares = worth / worth.sum() if shares is None else shares
        stretches = [
            source.some(_ROWS * length).reshape(_ROWS, length, source.u.shape[1])
            for source, length in zip(sources, (shares * _LENGTH).round().astype(int), strict=True)
        ]
        return cls(np.concatenate(np.hstack(stretches)), float(1 / (shares**2 / worth).sum()))

    @property
    def is_usable(self) -> bool:
        return self.effective > max(200, 15 * self.u.shape[1])

    def some(self, count: int) -> Array:
        return np.asarray(self.u[resample(np.ones(len(self.u)), count)])

    def proposal(self, target: Target) -> ProposalDensity:
        return ProposalDensity.fit(self.u.reshape(_ROWS, -1, target.size), self.effective)

    def dealt(self) -> list[WarmStart]:
        """For each replica, the draws that stem from chains of its own."""
        size = _ROWS * (len(self.u) // (_ROWS * REPLICAS))
        parts = np.array_split(self.u, REPLICAS)
        return [WarmStart(part[:size], self.effective / REPLICAS) for part in parts]

    def launch(self, course: MixtureCourse, target: Target) -> None:
        """Skips the early windows. The chains must still show in one that they mix."""
        for replica, given in zip(course.replicas, self.dealt(), strict=True):
            replica.proposal = given.proposal(target)
        self.window = course.windows = SETTINGS.early_windows

    def refit_proposal(self, course: Course, target: Target) -> None:
        """After a window, fits it to these draws too, until the chains' own are worth more."""
        if not isinstance(course, MixtureCourse) or course.tempered or course.hinged:
            return
        if course.windows == self.window or course.earlier is None:
            return
        self.window = course.windows
        for replica, last, given in zip(course.replicas, course.earlier, self.dealt(), strict=True):
            flat = np.concatenate(list(last.u))
            own = WarmStart.of(flat, np.zeros(len(flat)))
            if own.effective < given.effective:
                # Chains that stick where the given draws are thin are worth little, but must count.
                share = max(own.effective / (own.effective + given.effective), _LEAST_OWN_SHARE)
                both = self.joined([given, own], np.array([1 - share, share]))
                replica.adopt(both.proposal(target), last)
