"""The stages of a sampling job: the search, the chains and the verdict."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from uqsa.core.errors import TimeLimitError
from uqsa.densities.hinges import HingeFlow, HingeLayer
from uqsa.densities.mixture import Mixture
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc import controller
from uqsa.mcmc.accuracy import Tolerance
from uqsa.mcmc.chains import Chains, Trace
from uqsa.mcmc.controller import MixtureCourse
from uqsa.mcmc.course import Course
from uqsa.mcmc.cycle import Tally
from uqsa.mcmc.flow.course import KINDS as FLOW_KINDS
from uqsa.mcmc.judgement import Judgement
from uqsa.mcmc.kernels import AUTOMATIC, METHODS
from uqsa.mcmc.ladder import Ladder
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.options import SamplerOptions
from uqsa.mcmc.origins import Origins
from uqsa.mcmc.pace import Pace, spoken
from uqsa.mcmc.state import Replica
from uqsa.mcmc.verdict import SEARCH, conclude, time_problem, work_statistics
from uqsa.optimise.ends import Ends
from uqsa.optimise.modes import Optima, distinct_modes
from uqsa.optimise.search import STATES, Search, searched
from uqsa.optimise.settings import SearchSettings
from uqsa.parallel.progress import progress
from uqsa.posterior.posterior import Posterior
from uqsa.posterior.record import Origin
from uqsa.posterior.unstarted import unstarted
from uqsa.priors.history import refuse_recount
from uqsa.target.job import Job, identity_of
from uqsa.target.likelihood import Likelihood
from uqsa.target.target import Target

_LEAST_DRAWS = 10  # of each chain, for a result
_UNCONFIRMED = "Only one start reached the best mode, so there may be a better one. Sample afresh."


@dataclass
class JobState:
    """What the checkpoint holds. `kinds` are the dataclasses within it, besides MCMC kernels."""

    search: Search | None = None
    sampler: Course | None = None
    optima: Optima | None = None
    evaluations: int = 0
    failures: dict[str, int] = field(default_factory=dict)

    kinds: ClassVar[Sequence[type]] = (
        *STATES,
        *(Optima, Origins, LaplaceMixture, Mixture, SamplerOptions, Tolerance, Judgement, Trace),
        *(MixtureCourse, Replica, Chains, Ladder, ProposalDensity, Tally, HingeFlow, HingeLayer),
        *FLOW_KINDS,
    )


S = TypeVar("S", bound=JobState)


class SamplingStages(Generic[S]):
    """Takes up the job's checkpoint, or begins a state of the given `kind`.

    `identity` is what must be the same for that, besides the model, the prior and the options.
    The stages are to be run within the job's deadline, `with_grace`.
    """

    def __init__(
        self,
        job: Job,
        likelihood: Likelihood,
        options: SamplerOptions,
        kind: type[S],
        identity: dict[str, Any],
    ) -> None:
        options.check_size(len(likelihood.prior.names))
        if likelihood.model:
            refuse_recount(likelihood.prior.history, likelihood.model.protocols)
        self._job, self._options, self._hurried = job, options, False
        self.target = target = Target(likelihood)
        identity = identity_of(target, job, dataclasses.asdict(options)) | identity
        self.state = state = job.resume(
            identity, (kind, *kind.kinds, *METHODS.values(), *AUTOMATIC), kind
        )
        likelihood.evaluations, likelihood.failures = state.evaluations, Counter(state.failures)
        self._searching = job.deadline.moved(-1 / 4)  # the rest is for the chains
        target.out_of_time = self._searching.passed

    def searched(
        self,
        search: Search | None,
        target: Target,
        hints: ArrayLike | None,
        note: Callable[[Search], None],
    ) -> Search:
        """Begins a search or goes on with it. `note` puts it in the state after each round."""

        def keep(search: Search) -> None:
            note(search)
            self._job.keep_if_due(self._counted_state())

        if search is None:
            settings = SearchSettings.of(target.likelihood, self._options.effort, sampling=True)
            search = Search.empty(target, settings, target.first_points(hints))
        search, _ = searched(search, target, self._job.seed, self._searching, keep)
        if search.failed:
            self._job.discard()
        return search

    def origins(self, ends: Ends, search: Search | None = None) -> tuple[Origins, Optima]:
        """Without a `search`, the ends are those of descents that know nothing of each other."""
        modes, rng = distinct_modes(self.target, ends), np.random.default_rng([self._job.seed, 4])
        laplace = LaplaceMixture.about(modes, self.target, rng)
        population, agreed = np.arange(ends.count), len(ends.at_best) >= 2
        if search:
            population = search.population
            agreed = search.improved_to(-laplace.log_density.max()).agreed
        optima = Optima.of(modes, ends, self.target, thorough=agreed and not laplace.crowded)
        return Origins(ends, population, agreed, modes.u, modes.neg_log_p, laplace), optima

    def search_and_start(self, hints: ArrayLike | None) -> None:
        def note(search: Search) -> None:
            self.state.search = search

        search, found = self.searched(self.state.search, self.target, hints, note), None
        ends = search.ends
        if np.isfinite(ends.best) or not self.target.out_of_time():
            with suppress(TimeLimitError):
                found = self.origins(ends, search)
        self._hurried = self.target.out_of_time()
        if self._hurried:
            # The rest of the time gives a first look, which a later call must not build on.
            self._job.keep(self.state)
            self._job.stop_keeping()
        if found:
            origins, optima = found
            if not self._hurried:
                self.state.search = search.improved_to(-origins.laplace.log_density.max())
            temper = (not origins.agreed or origins.laplace.crowded) and not self._hurried
            with suppress(TimeLimitError):
                self.start(origins, optima, temper=temper)

    def start(self, origins: Origins, optima: Optima, *, temper: bool) -> MixtureCourse:
        """Starts the chains from what a search has found."""
        course = controller.start(
            self._options, self._job.seed, origins, self.target, temper=temper
        )
        self.state.optima, self.state.sampler = optima, course
        return course

    def sampled(self, after_block: Callable[[Course, Target], None] | None = None) -> Posterior:
        job, state, target, pace = self._job, self.state, self.target, Pace()
        try:
            self._run_chains(after_block, pace)
        except TimeLimitError:
            job.stop_keeping()  # within a block, so the last checkpoint is the one to go on from
        course, search = state.sampler, state.search
        if course and course.traces[0].count >= _LEAST_DRAWS:
            assert state.optima
            doubt = search.disagreement() if search else _UNCONFIRMED
            posterior = conclude(
                course, self._options, target, job, pace, doubt=doubt, hurried=self._hurried
            )
            posterior.statistics = {**posterior.statistics, **state.optima.statistics}
            if search and search.complete:
                counts = {"populations": search.populations, "agreeing": search.agreeing}
                posterior.statistics = {**posterior.statistics, **counts}
        else:
            likelihood = target.likelihood
            ends = search.ends if search else course.origins.ends if course else None
            posterior = unstarted(
                target.prior,
                likelihood.model,
                job.seed,
                self._options.recorded(likelihood, job.max_time),
                work_statistics(ends, likelihood),
                time_problem(job, SEARCH if self._hurried else "warm-up"),
                Origin.of_likelihood(likelihood),
            )
        if posterior.statistics["cut_short"]:
            job.keep(state)
        return posterior

    def _run_chains(self, after_block: Callable[[Course, Target], None] | None, pace: Pace) -> None:
        job, state, course = self._job, self.state, self.state.sampler
        if course is None:
            return
        job.keep_if_due(self._counted_state())
        keep = job.keep  # after the first block, so that even the shortest calls get on
        pace.note(course.sweeps[0])
        with progress("sampling", None, "sweeps") as show:
            while course.phase != "finished" and not (course.sweeps[0] and job.deadline.passed()):
                state.sampler = course = course.advance(self.target)
                if after_block:
                    after_block(course, self.target)
                made, left = course.sweeps
                pace.note(made)
                seconds = pace.seconds_for(left)
                show(made, course.phase + (f", about {spoken(seconds)} left" if seconds else ""))
                keep(self._counted_state())
                keep = job.keep_if_due

    def _counted_state(self) -> S:
        state, likelihood = self.state, self.target.likelihood
        state.evaluations, state.failures = likelihood.evaluations, dict(likelihood.failures)
        return state
