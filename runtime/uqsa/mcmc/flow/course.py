"""The flow course: generations of warm-up until the replicas agree, then frozen sampling.

If sampling promises to take much longer than all warm-up, or ends in disagreement, another
generation follows. Each block has random streams of its own, and no decision reads a clock.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uqsa.core.types import Array
from uqsa.densities.resampling import resample
from uqsa.mcmc.accuracy import Tolerance
from uqsa.mcmc.chains import Chains, Trace, pooled
from uqsa.mcmc.course import Account, Course, Phase
from uqsa.mcmc.flow import library
from uqsa.mcmc.flow.crew import for_each_replica
from uqsa.mcmc.flow.density import Flow
from uqsa.mcmc.flow.learner import Learner
from uqsa.mcmc.flow.replica import FlowReplica
from uqsa.mcmc.flow.starts import Starts
from uqsa.mcmc.flow.target import BoxTarget
from uqsa.mcmc.flow.walkers import MOVES
from uqsa.mcmc.judgement import Judgement, judge
from uqsa.mcmc.options import SamplerOptions
from uqsa.mcmc.origins import Origins
from uqsa.mcmc.settings import FLOW, REPLICAS, SETTINGS
from uqsa.posterior.diagnostics import ESS
from uqsa.target.target import Target


@dataclass
class FlowCourse:
    options: SamplerOptions
    seed: int
    origins: Origins
    tolerance: Tolerance
    shown: list[Trace]  # until sampling has more to show
    replicas: list[FlowReplica] = field(default_factory=list)
    phase: Phase = "warm-up"
    judgement: Judgement | None = None
    blocks: int = 0
    warm_up: int = 0  # in sweeps that would cost as much
    chains: list[Array] = field(default_factory=list)  # x of each replica's, while sampling
    sampled: list[Trace] = field(default_factory=list)
    due: int = 0  # sweeps after which they are judged
    tallies: Array = field(default_factory=lambda: np.zeros((3, len(MOVES))))  # when last sampling

    def advance(self, target: Target) -> Course:
        library.load(target.likelihood.model)  # as this may be a checkpoint's first block
        box = BoxTarget(target)
        if not self.replicas:
            self._begin(box)
        self.tolerance.restore(target)
        with target.likelihood.at_rtol(self.tolerance.rtol):
            (self._sample if self.phase == "sampling" else self._learn)(box)
        self.blocks += 1
        if self.phase == "sampling" and self.sampled[0].seen >= self.due:
            self._judge(box)
        elif self.phase == "warm-up" and all(replica.ready for replica in self.replicas):
            (self._begin_sampling if self._alike() else self._next_generation)(box)
        return self

    @property
    def traces(self) -> list[Trace]:
        return self.sampled if self.sampled and self.sampled[0].seen >= FLOW.rounds else self.shown

    @property
    def sweeps(self) -> tuple[int, int | None]:
        if self.phase == "warm-up":
            return self.warm_up, None
        seen, found = self.sampled[0].seen, self.judgement
        return self.warm_up + seen, int(seen * max(found.shortfall - 1, 0)) if found else None

    def account(self) -> Account:
        taught = [replica.learner.tallies for replica in self.replicas if replica.regions]
        tried, accepted, _ = self.tallies if self.sampled else sum(taught, 0 * self.tallies)
        acceptance = {f"flow {x}": accepted[i] / tried[i] for i, x in enumerate(MOVES) if tried[i]}
        statistics = {
            "flow": True,
            "warm_up": self.warm_up,
            "generations": 1 + max((replica.generation for replica in self.replicas), default=0),
            "acceptance": acceptance,
        }
        if self.phase == "finished":
            statistics["turns"] = dict(zip(acceptance, tried / tried.sum(), strict=True))
        return Account([], [], statistics)

    def _stream(self, *more: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 7, self.blocks, *more])

    def _checked(self, box: BoxTarget) -> Array:
        """Points u at which the solver's error is measured."""
        x = np.vstack([replica.learner.x for replica in self.replicas])
        return box.to_free(x[resample(np.ones(len(x)), SETTINGS.checked_draws)])[0]

    # Warm-up

    def _begin(self, box: BoxTarget) -> None:
        each, least, most = FLOW.walkers
        dear = box.likelihood.effort >= SETTINGS.dear
        size = int(np.clip(each * box.size // (1 + dear), least, most))
        size = max(size, *self.options.chains_per_replica)
        self.tolerance.choose(box.free, self.origins.laplace.mixture.means, sampling=False)
        self.replicas = [
            FlowReplica(size, Starts.of(laplace).joined(starts))
            for laplace, starts in zip(self.origins.laplaces, self._starts(box, 0), strict=True)
        ]

    def _starts(self, box: BoxTarget, generation: int) -> list[Starts]:
        """For each replica, from the ends of its own populations of the search."""

        def work(i: int, box: BoxTarget) -> Starts:
            (u, neg_log_p), rng = self.origins.ends_of(i), self._stream(i, 1)
            depth = 2 * (FLOW.depth[0] + FLOW.depth[1] * box.size)
            u = np.vstack(
                [self.origins.modes[:1], u[neg_log_p < self.origins.neg_log_p[0] + depth]]
            )
            count = min(FLOW.candidates * 2**generation, FLOW.walkers[2])
            return Starts.slid_from(rng.choice(u, count), box.free, rng)

        return for_each_replica(work, box)

    def _learn(self, box: BoxTarget) -> None:
        def work(i: int, box: BoxTarget) -> FlowReplica:
            self.replicas[i].advance(box, self._stream(i))
            return self.replicas[i]

        before = box.likelihood.evaluations
        self.replicas = for_each_replica(work, box)
        self.warm_up += 1 + (box.likelihood.evaluations - before) // (
            FLOW.cycle * self.options.chains
        )
        paths = [replica.path for replica in self.replicas if replica.path is not None]
        if len(paths) == REPLICAS:
            self.shown, self.sampled = self._empty_traces(FLOW.rounds, box), []
            for trace, path in zip(self.shown, paths, strict=True):
                _record(trace, path[:, : trace.rows.shape[1]], box)

    def _alike(self) -> bool:
        """Whether the walkers agree well enough for sampling to be worth a try."""
        learners = [replica.learner for replica in self.replicas]
        means = np.array([learner.x.mean(axis=0) for learner in learners])
        errors = np.sqrt(sum(learner.x.var(axis=0) / len(learner.x) for learner in learners))
        same_mass = np.ptp([learner.log_mass for learner in learners]) < FLOW.unequal_mass
        return bool(same_mass and (np.ptp(means, axis=0) < FLOW.unequal_means * errors).all())

    def _next_generation(self, box: BoxTarget) -> None:
        """A replica gets one point of a region that only the other has, and must grow it itself."""
        missed = [self._missed(x, box) if self.sampled else None for x in self.replicas]
        self.phase, self.judgement = "warm-up", None
        self.shown, self.sampled = self.traces, []
        self.tolerance.choose(box.free, self._checked(box), sampling=False)
        new = self._starts(box, self.replicas[0].generation + 1)
        for i, (replica, starts) in enumerate(zip(self.replicas, new, strict=True)):
            theirs = self.replicas[i - 1].learner.x
            unknown = theirs[~replica.learner.holds(theirs)]
            if len(unknown) > SETTINGS.minor_share * len(theirs):
                starts = starts.joined(
                    Starts.at(box.to_free(unknown[:1])[0], box.free, urgent=True)
                )
            urgent = Starts.of(self.origins.laplaces[i]).urgent_ones
            replica.next_generation(starts.joined(urgent), missed[i])

    def _missed(self, replica: FlowReplica, box: BoxTarget) -> Array:
        """The draws x at which its flow is lowest. Long chains find arms that walkers have not."""
        rows = np.concatenate(np.hstack([x.rows[: x.count] for x in self.sampled]))
        u, log_density = rows[:, :-2], rows[:, -2:].sum(axis=1)
        order = np.argsort(log_density - _OverFree(replica.learner.flow, box).logpdf(u))
        return box.from_free(u[order[int(FLOW.stuck * len(u)) :]])

    # Sampling

    def _empty_traces(self, capacity: float, box: BoxTarget) -> list[Trace]:
        return [Trace.empty(int(capacity), n, box.size) for n in self.options.chains_per_replica]

    def _begin_sampling(self, box: BoxTarget) -> None:
        self.tolerance.choose(box.free, self._checked(box), sampling=True)
        counts, chains = self.options.chains_per_replica, self.options.chains
        self.chains = [x.learner.x[:n].copy() for x, n in zip(self.replicas, counts, strict=True)]
        self.sampled = self._empty_traces(self.options.draws_held(chains) / chains, box)
        self.phase, self.judgement, self.due = "sampling", None, SETTINGS.least_sweeps
        self.tallies = np.zeros((3, len(MOVES)))

    def _sample(self, box: BoxTarget) -> None:
        def work(i: int, box: BoxTarget) -> tuple[Array, Array]:
            learner = self.replicas[i].learner
            walkers = learner.walkers(self.chains[i].copy(), box, self._stream(i))
            moves, floor = _cycle(learner), learner.floor
            rows = [walkers.sweep(moves, SETTINGS.block, floor=floor) for _ in range(blocks)]
            return np.concatenate(rows), walkers.tallies

        # At most the work of a window.
        most = FLOW.rounds * self.replicas[0].size // len(self.chains[0]) // SETTINGS.block
        blocks = -(-min(most, self.due - self.sampled[0].seen) // SETTINGS.block) or 1
        for i, (rows, tallies) in enumerate(for_each_replica(work, box)):
            _record(self.sampled[i], rows, box)
            self.chains[i], self.tallies = rows[-1, :, :-2], self.tallies + tallies

    def _judge(self, box: BoxTarget) -> None:
        target, traces, seen = box.free, self.sampled, self.sampled[0].seen
        densities = [_OverFree(replica.learner.flow, box) for replica in self.replicas]
        laplace, ess, rng = self.origins.laplace, self.options.ess, self._stream(REPLICAS)
        found = self.judgement = judge(traces, densities, laplace, ess, target, rng)
        # A high aim is no sign of slow chains, and an early forecast is not to be trusted.
        allowed = FLOW.allowance * self.warm_up
        slow = seen * found.diagnostics.shortfall(ESS) > allowed and seen > self.warm_up / 2
        if found.problems or (found.shortfall > 1 and slow):
            self._next_generation(box)
        elif found.shortfall > 1:
            self.due = int(seen * np.clip(found.shortfall, SETTINGS.least_growth, SETTINGS.growth))
        elif self.tolerance.suffices(target, pooled(traces, SETTINGS.checked_draws)):
            self.phase = "finished"
        else:
            self._begin_sampling(box)


KINDS = (FlowCourse, FlowReplica, Starts, Learner, Flow)  # what a checkpoint holds of it


def _cycle(learner: Learner) -> list[int]:
    """The moves of a sweep, each as often as it freed the walkers where the flow is too low."""
    tried, _, gain = learner.tallies
    earned = resample(gain / tried + 1e-300, FLOW.cycle - len(MOVES))
    return [*range(len(MOVES)), *earned.tolist()]


def _record(trace: Trace, rows: Array, box: BoxTarget) -> None:
    """Adds rows (n, chains, p + 2) of `Walkers.sweep`, in the coordinates u."""
    u, change = box.to_free(rows[..., :-2])
    log_factors = np.stack([rows[..., -2] + change, rows[..., -1]], axis=-1)
    for state in zip(u[:, None], log_factors[:, None], strict=True):
        trace.add(Chains(*state))


class _OverFree(NamedTuple):
    """The flow as a density of u."""

    flow: Flow
    box: BoxTarget

    def logpdf(self, u: Array) -> Array:
        x = self.box.from_free(u)
        return self.flow.logpdf(x) + self.box.to_free(x)[1]

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        x, log_q = self.flow.sample(n, rng)
        u, change = self.box.to_free(np.where(np.isfinite(log_q)[:, None], x, self.box.centre))
        return u, log_q + change
