"""The joint posterior of earlier and new data, with as few simulations of the earlier as will do.

Weights cannot speak of places where no draw went. So descents on all the data start from the
draws, from every optimum of the earlier data and from those of the new data alone. If they find
the mass where the draws are, the earlier draws are resampled, or give new chains a warm start.
If not, all the data are searched as if nothing were known.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from uqsa.core.errors import TimeLimitError
from uqsa.core.types import Array, PathLike
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.options import SamplerOptions
from uqsa.mcmc.settings import SETTINGS
from uqsa.mcmc.stages import JobState, SamplingStages
from uqsa.mcmc.verdict import search_statistics, solver_statistics
from uqsa.model.model import Model
from uqsa.optimise.descent import descend
from uqsa.optimise.ends import Ends
from uqsa.optimise.modes import Optima, distinct_modes
from uqsa.optimise.search import Search
from uqsa.parallel.deadline import Deadline
from uqsa.posterior.posterior import Posterior
from uqsa.sequential.reweighting import Reweighting, is_exact
from uqsa.sequential.warm_start import WarmStart
from uqsa.target.job import MAX_TIME, Job, driving
from uqsa.target.likelihood import likelihood_of
from uqsa.target.target import Target
from uqsa.target.tolerance import ACCURACY, AIM, Accuracy, ChosenSolverOptions, tightening_notes

_HINTS = 15
_FROM_DRAWS = 12  # descents
_FROM_NEW_DATA = 8  # descents besides those from its modes, which may each be a whole ridge
_STEP_DRAWS = 4000
_MARGIN = 3.0  # of log-density, within which an optimum may rival a higher one
_ROUTES = {
    "reweighted": "The earlier draws were reweighted by the new data.",
    "guided": "Chains on all the data were guided by the earlier draws.",
    "warmed up": "Chains on all the data started from the known modes.",
    "searched": "All the data were searched anew, as {}.",
}


@dataclass
class _UpdateState(JobState):
    new_data_search: Search | None = None
    warm_start: WarmStart | None = None
    fallback_reason: str = ""  # why all the data are searched after all
    hints: Array | None = None

    kinds: ClassVar[Sequence[type]] = (*JobState.kinds, WarmStart)


class PosteriorUpdate:
    """From `earlier`, a posterior of some of the experiments of `joint`, to that of all.

    The options are those of `uqsa.sample`.

    Attributes:
        needs_step: whether the earlier draws are too few, once weighted, to do without a vine's.
    """

    def __init__(
        self,
        joint: Model,
        earlier: Posterior,
        *,
        max_time: float | None = MAX_TIME,
        hints: ArrayLike | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        max_steps: int | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        solver = ChosenSolverOptions.of(rtol=rtol, atol=atol, max_steps=max_steps, threads=threads)
        self._options = SamplerOptions.checked(**options)
        self._max_time, self._hints = max_time, hints
        self._joint, self._earlier = likelihood_of(joint, None, None, solver), earlier
        self._stored, self.needs_step = None, True
        if is_exact(earlier) and earlier.origin:
            seen = earlier.origin.experiments
            new = joint.select(name for name in joint.experiments if name not in seen)
            self._old = likelihood_of(joint.select(seen), None, None, solver)
            with driving(), Deadline.after(max_time).enforced():
                likelihood = likelihood_of(new, None, None, solver)
                likelihood.rtol = self._old.rtol = rtol or earlier.rtol
                self._stored = Reweighting(earlier, likelihood, self._options)
                self.needs_step = not (self._stored.enough or self._stored.draws.is_usable)

    def run(self, step: Posterior | None, out: PathLike | None, seed: int | None) -> Posterior:
        """`step` is a posterior of the same parameters that is near the joint one."""
        job = Job(max_time=self._max_time, out=out, seed=seed)
        with driving(), job.deadline.with_grace():
            identity = {"another earlier posterior": self._earlier.thinned(16)}
            stages = SamplingStages(job, self._joint, self._options, _UpdateState, identity)
            state, posterior = stages.state, None
            if self._stored is None:
                assert step is not None
                state.fallback_reason = "the earlier result is not a converged fit with its optima"
                state.hints = self._with_hints(step.thinned(_HINTS))
            elif state.sampler is None and not state.fallback_reason:
                with suppress(TimeLimitError):
                    posterior = self._build_on(self._stored, step, stages, job.seed)
            if posterior is None and state.sampler is None:
                stages.search_and_start(state.hints)
            if posterior is not None:
                route = "reweighted"
            else:
                posterior = stages.sampled(
                    warm.refit_proposal if (warm := state.warm_start) else None
                )
                route = "guided" if state.warm_start else "warmed up"
                route = "searched" if state.fallback_reason else route
        posterior.statistics = {**posterior.statistics, "correction": route}
        if not posterior.statistics["cut_short"]:
            posterior.notes = [*posterior.notes, _ROUTES[route].format(state.fallback_reason)]
        job.deliver(posterior, finished=not posterior.statistics["cut_short"])
        return posterior

    def _with_hints(self, theta: Array) -> Array:
        return (theta if self._hints is None else np.vstack([self._hints, theta]))[:_HINTS]

    def _build_on(
        self,
        stored: Reweighting,
        step: Posterior | None,
        stages: SamplingStages[_UpdateState],
        seed: int,
    ) -> Posterior | None:
        """The result, if reweighting gives it. Else the state gets chains or a fallback reason."""
        state, target = stages.state, stages.target
        alone = Target(stored.new)
        alone.out_of_time = target.out_of_time

        def note(search: Search) -> None:
            state.new_data_search = search

        of_new_data = stages.searched(state.new_data_search, alone, self._hints, note).ends
        if target.out_of_time():
            return None
        sources, target.likelihood.rtol = [stored.draws], self._old.rtol
        if step is not None and "lp" in step.sample_stats and not stored.enough:
            sources.append(_reweighted(step, target))
        draws, before = WarmStart.joined(sources), Optima.stored(self._earlier.statistics)

        known = _padded(before.theta, target)
        starts = [draws.some(_FROM_DRAWS), known, target.first_points(self._hints)]
        ends = _descents(np.vstack([*starts, *_ends(of_new_data, alone)]), target)
        origins, optima = stages.origins(ends)
        laplace = origins.laplace
        if target.out_of_time():
            return None
        # At best, an optimum that was not kept fits the new data as well as anything does.
        ceiling = Target(self._old).log_density(known[:1])[0] - before.depth
        ceiling += alone.log_factors(np.vstack([of_new_data.u, ends.u]))[1].max()
        optima.depth = min(optima.depth, float(-ends.best - ceiling))
        if not self._covers(ends, laplace, target):
            state.fallback_reason = (
                "the new data moved the mass to where the earlier draws never went"
            )
        elif not optima.depth > _MARGIN:
            state.fallback_reason = (
                "the new data might favour an optimum that the earlier fit did not keep"
            )
        target.likelihood.evaluations += self._old.evaluations
        if state.fallback_reason:
            state.hints = self._with_hints(optima.theta)
            return None

        if stored.enough:
            rng = np.random.default_rng([seed, 6])
            # Stricter than for a run, whose chains have had the chance to go there.
            if laplace.left_out(stored.draws.some(8000), target, rng) < SETTINGS.minor_share / 2:
                posterior = stored.posterior(self._joint, seed, self._max_time)
                if (accuracy := self._accuracy(posterior)).error <= ACCURACY:
                    statistics = search_statistics(origins, draws.u, target)
                    statistics |= solver_statistics(accuracy, self._joint)
                    posterior.statistics = statistics | {"cut_short": False} | optima.statistics
                    notes = tightening_notes(accuracy.rtol, "rtol" in self._joint.solver)
                    posterior.notes = [*posterior.notes, *notes]
                    return posterior
        sampler = stages.start(origins, optima, temper=False)
        if self._options.automatic and not sampler.tempered and draws.is_usable:
            state.warm_start = draws
            draws.launch(sampler, target)
        return None

    def _accuracy(self, reweighted: Posterior) -> Accuracy:
        """The tolerance that its draws need, and the error of the values that weighted them."""
        values = reweighted.sample_stats["log_likelihood"].ravel()
        every = np.s_[:: -(-len(values) // SETTINGS.checked_draws)]
        error = self._joint.error_at(reweighted.thinned(len(values))[every])
        rtol = error.tightened(AIM).rtol
        return Accuracy(rtol, float(np.abs(error.reference(rtol) - values[every]).max()))

    def _covers(self, ends: Ends, laplace: LaplaceMixture, target: Target) -> bool:
        """Whether the draws lead to the heaviest mode, and none lies lower than they went."""
        u, neg_log_p = ends.u[:_FROM_DRAWS], ends.neg_log_p[:_FROM_DRAWS]
        gaps = laplace.mixture.distances(u)[:, laplace.mode_index == 0].min(axis=1)
        reached = (gaps < 10 + 3 * target.size) & (neg_log_p < _MARGIN - laplace.log_density[0])
        earlier, peaks = self._earlier, laplace.mixture.means[: len(laplace.shares)]
        theta = target.to_theta(peaks[laplace.shares > SETTINGS.minor_share])
        log_density = self._old(theta) + earlier.prior.logpdf(theta[:, : len(earlier.parameters)])
        return bool(reached.any() and (log_density >= earlier.sample_stats["lp"].min()).all())


def _reweighted(step: Posterior, target: Target) -> WarmStart:
    """The draws of a step, weighted by the joint posterior over the density that they came from."""
    theta, log_density = step.thinned(10**12), step.sample_stats["lp"].ravel()
    every = np.s_[:: -(-len(theta) // _STEP_DRAWS)]
    u = target.coordinates.from_theta(theta[every])
    own = log_density[every] + target.coordinates.log_jacobian(u)
    return WarmStart.of(u, target.log_density(u) - own)


def _padded(theta: Array, target: Target) -> Array:
    """As u, with the parameters that only the new data have in the middle of their prior."""
    whole = np.tile(target.to_theta(target.centre), (len(theta), 1))
    whole[:, : theta.shape[1]] = theta
    return target.coordinates.from_theta(whole)


def _ends(ends: Ends, alone: Target) -> tuple[Array, Array]:
    return distinct_modes(alone, ends).u, ends.u[ends.at_best[-_FROM_NEW_DATA:]]


def _descents(starts: Array, target: Target) -> Ends:
    with target.likelihood.rough():
        rough = descend(target, starts, tolerance=0.2, iterations=100, to_beat=np.inf)
    ends = Ends(rough.u, -target.log_density(rough.u), rough.finished)
    near = np.flatnonzero(ends.neg_log_p < ends.best + 2 * _MARGIN)
    return ends.refined(target, near, tolerance=0.1).settled(target)
