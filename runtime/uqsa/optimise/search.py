"""The search for the best optimum: independent populations of descents, until several agree.

Each population is a memetic algorithm: it begins with draws from the prior, and makes its further
starts from the optima that it has found. Those would confirm their own parents, so only other
populations count as confirmation.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from uqsa.core.errors import TimeLimitError
from uqsa.core.types import Array, Mask
from uqsa.optimise.descent import Descent, Descents
from uqsa.optimise.economy import Economy, few_steps
from uqsa.optimise.ends import Ends
from uqsa.optimise.population import Population
from uqsa.optimise.rounds import Counts, Ended, Round
from uqsa.optimise.settings import FINE, FOUNDERS, QUORUM, SAME_PEAK, SearchSettings
from uqsa.optimise.stopping import Standings
from uqsa.parallel import mpi
from uqsa.parallel.deadline import Deadline
from uqsa.parallel.progress import progress
from uqsa.target.target import Target


@dataclass(frozen=True)
class Search:
    """All that a search needs to go on."""

    settings: SearchSettings
    given: Array  # starts that the first population has to itself, so that others can confirm them
    ends: Ends
    population: Counts  # of each end
    made: Counts  # starts, by each population so far
    active: Counts  # the populations that have not ended
    running: Descents  # `slots` rows for each of those
    economy: Economy | None = None
    rounds: int = 0
    founded: bool = False  # whether the first populations' founders have all ended
    agreeing: int = 0  # populations that had found the best optimum, when last counted
    twins: int = 0  # other optima of its height that they had found then

    @classmethod
    def empty(cls, target: Target, settings: SearchSettings, given: Array) -> Search:
        u, none = np.empty((0, target.size)), np.empty(0, np.int64)
        ends = Ends(u, np.empty(0), np.empty(0, bool))
        search = cls(settings, given, ends, none, none, none, Descents.at(u))
        return search._joined_by(settings.open)

    @property
    def complete(self) -> bool:
        return not self.active.size

    @property
    def standings(self) -> Standings:
        return Standings(self.settings, self.ends.neg_log_p, self.population, len(self.made))

    @property
    def agreed(self) -> bool:
        return self.agreeing >= QUORUM

    @property
    def populations(self) -> int:
        """How many have a start that has ended."""
        return len(np.unique(self.population))

    @property
    def failed(self) -> bool:
        """Whether it has ended, and no start had a value."""
        return self.complete and not np.isfinite(self.ends.best)

    def disagreement(self) -> str:
        more = "a higher effort" if self.settings.starts is None else "more starts"
        return (
            f"Only {self.agreeing} of {self.populations} independent populations reached the best "
            f"mode, where {QUORUM} must, so there may be a better one. Try {more}, narrower priors "
            "or fewer free parameters."
        )

    def advanced(self, target: Target, seed: int) -> Search:
        """After one more round. If time cuts that short, a later call must not build on it."""
        self.ends.restore_rtol(target)
        search = self._after_round(target, seed)
        with suppress(TimeLimitError):
            search = search._revalued(target, self.ends.count)
            search = search._reviewed(target)
            news = (
                search.ends.best < self.ends.best - SAME_PEAK or search.ends.rtol != self.ends.rtol
            )
            if search.founded and (news or not self.founded):
                search = search._economised(target)
        return search

    def abandoned(self) -> Search:
        """With the descents that are under way counted as ends."""
        running, rows = self.running, np.flatnonzero(np.isfinite(self.running.neg_log_p))
        under_way = Descent(running.u[rows], running.neg_log_p[rows], np.zeros(len(rows), bool))
        population = np.append(self.population, self.active[rows // self.settings.slots])
        search = replace(self, ends=self.ends.extended(under_way), population=population)
        return replace(search, agreeing=search.standings.agreeing)

    def improved_to(self, neg_log_p: float) -> Search:
        """If polishing has gone far beyond all ends, their agreement was about something else."""
        return replace(self, agreeing=1) if neg_log_p < self.ends.best - SAME_PEAK else self

    # Which populations end, and which begin

    @property
    def _left(self) -> int:
        doubt = 0 < self.standings.agreeing < QUORUM
        most = self.settings.utmost if doubt else self.settings.budget
        return max(most - int(self.made.sum()), 0)

    @property
    def _limits(self) -> Counts:
        """Of each active population: its founders, and all the starts that it may make for now."""
        made, count = self.made[self.active], len(self.active)
        founders = FOUNDERS + len(self.given) * (self.active == 0)
        most = made + (self._left + np.arange(count)[::-1]) // count
        return np.column_stack([founders, most if self.founded else np.minimum(founders, most)])

    @property
    def _under_way(self) -> Array:
        """The least -log p among the descents of each active population."""
        return np.asarray(self.running.neg_log_p.reshape(len(self.active), -1).min(axis=1))

    @property
    def _idle(self) -> Mask:
        """The active populations that may make no more starts for now, and have none under way."""
        return (self.made[self.active] >= self._limits[:, 1]) & ~np.isfinite(self._under_way)

    def _resting(self) -> Counts:
        return self.standings.resting(self.active, self._under_way)

    def _reviewed(self, target: Target) -> Search:
        """Ends the populations that rest, and begins as many as the stopping rule asks for."""
        search, fixed = self, self.settings.starts is not None
        if self._idle.all():
            plain = not (self.founded or fixed) and self.standings.plain(len(self.given) > 0)
            if plain or not self._left:  # full accuracy is dear, so only if this may be the end
                search = self._refined(target, self.active)._judged(target)
                if not search._left or (plain and search.agreed):
                    return search._without(search.active)
            # A poor founder may need a far tighter tolerance than the optimum, and all would pay.
            ends = replace(search.ends, rtol=None)
            ends.restore_rtol(target)
            return replace(search, founded=True, ends=ends)
        if not (self.founded and self._left and (resting := self._resting()).size):
            return self
        search = self._refined(target, resting)
        search = search._without(np.intersect1d(resting, search._resting()))
        if search.complete:
            search = search._judged(target)
        return search._joined_by(search._wanted())

    def _wanted(self) -> int:
        """Further populations: those of the rule, or all that have room until there is a quorum."""
        room = min(self.settings.open - len(self.active), self._left)
        agreeing = self.agreeing if self.complete else self.standings.agreeing
        if self.settings.starts is not None or (agreeing < QUORUM and np.isfinite(self.ends.best)):
            return room
        return min(self.standings.wanted(self.active, self.twins), room)

    def _joined_by(self, count: int) -> Search:
        new = Descents.at(np.zeros((count * self.settings.slots, self.running.u.shape[1])))
        return replace(
            self,
            made=np.append(self.made, np.zeros(count, np.int64)),
            active=np.append(self.active, len(self.made) + np.arange(count)),
            running=Descents.joined([self.running, new]),
        )

    def _without(self, populations: Counts) -> Search:
        """Their descents that are under way are given up, and not counted."""
        kept = np.flatnonzero(~np.isin(self.active, populations))
        made = self.made.copy()
        made[populations] = np.bincount(self.population, minlength=len(made))[populations]
        running = self.running[self._rows(kept)]
        return replace(self, made=made, active=self.active[kept], running=running)

    def _refined(self, target: Target, populations: Counts) -> Search:
        """With the best of each finished at full accuracy."""
        order = np.argsort(self.ends.neg_log_p, kind="stable")
        found, firsts = np.unique(self.population[order], return_index=True)
        leaders = order[firsts[np.isin(found, populations)]]
        return replace(self, ends=self.ends.refined(target, leaders, FINE))

    def _judged(self, target: Target) -> Search:
        """Counts the populations that agree, once the solver's error cannot mislead."""
        ends = self.ends.settled(target)
        rows, twins = ends.at_best, 0
        # A model's optima of equal height are mostly symmetric, with the same predictions.
        if rows.size and not target.likelihood.model:
            rows, *others = ends.peaks(target)
            twins = len(others)
        agreeing = len(np.unique(self.population[rows]))
        return replace(self, ends=ends, agreeing=agreeing, twins=twins)

    # A round

    @property
    def _turn(self) -> Counts:
        """The places in `active` of those that run now: the best that have something to do.

        An optimum that takes several improvements in a row is reached sooner by a few populations
        in turn than by all at once. A leader's further patience comes last, as another may pass it.
        """
        standings = self.standings
        tired = standings.stalls[self.active] >= self.settings.patience
        order = np.lexsort([standings.bests[self.active], tired, self._idle])
        return np.sort(order[: self.settings.abreast if self.founded else None])

    def _rows(self, places: Counts) -> Counts:
        """Of `running`, for these places in `active`."""
        return (places[:, None] * self.settings.slots + np.arange(self.settings.slots)).ravel()

    def _after_round(self, target: Target, seed: int) -> Search:
        economy = self.economy or Economy.first(target, self.given)
        turn = self._turn
        groups = np.array_split(turn, min(mpi.size(), len(turn)))
        draws = target.starts(self.settings.draws, np.random.default_rng([seed, 5, self.rounds]))

        def population(k: int) -> Population:
            own, rng = self.population == k, np.random.default_rng([seed, 0, k, self.rounds])
            return Population(target, rng, draws, self.ends.u[own], self.ends.neg_log_p[own])

        def work(number: int) -> tuple[Ended, Descents, Counts]:
            places, group = groups[number], self.active[groups[number]]
            given = [self.given[: 0 if k else None] for k in group]
            state = self.running[self._rows(places)], self.made[group], self._limits[places], given
            current = Round(target, list(map(population, group)), *state)
            ended = current.run()
            return ended._replace(population=group[ended.population]), current.running, current.made

        with economy.applied(target):
            parts, descents, counts = zip(*target.likelihood.map(work, len(groups)), strict=True)
        ended, made = Ended(*map(np.concatenate, zip(*parts, strict=True))), self.made.copy()
        made[self.active[turn]] = np.hstack(counts)
        running = Descents.joined([self.running])
        running[self._rows(turn)] = Descents.joined(descents)
        order = np.lexsort([ended.population, ended.iteration])  # whatever the groups were
        ended = Ended._make(column[order] for column in ended)
        return replace(
            self,
            ends=self.ends.extended(Descent(*ended[:3])),
            population=np.append(self.population, ended.population),
            running=running,
            made=made,
            economy=economy,
            rounds=self.rounds + 1,
        )

    def _revalued(self, target: Target, known: int) -> Search:
        """With the values of the new ends at full accuracy."""
        new = known + np.flatnonzero(np.isfinite(self.ends.neg_log_p[known:]))
        if not (new.size and target.likelihood.model):
            return self
        neg_log_p = self.ends.neg_log_p.copy()
        with few_steps(target, self.ends.u[[neg_log_p.argmin()]]):
            neg_log_p[new] = -target.log_density(self.ends.u[new])
        return replace(self, ends=replace(self.ends, neg_log_p=neg_log_p))

    def _economised(self, target: Target) -> Search:
        if self.complete or not (self.economy and np.isfinite(self.ends.best)):
            return self
        economy = self.economy.about(target, self.ends.u[[self.ends.neg_log_p.argmin()]])
        running = Descents.joined([self.running])
        if economy.rtol != self.economy.rtol:
            rows = np.flatnonzero(np.isfinite(running.neg_log_p))
            with economy.applied(target):
                running.evaluate(target, rows)
            # One that now fails will end at its next step.
            running.neg_log_p[rows] = np.where(
                np.isfinite(running.neg_log_p), running.neg_log_p, self.running.neg_log_p
            )[rows]
        return replace(self, running=running, economy=economy)


STATES = (Search, SearchSettings, Ends, Descents, Economy)  # what a checkpoint of a search holds


def searched(
    search: Search, target: Target, seed: int, deadline: Deadline, note: Callable[[Search], None]
) -> tuple[Search, bool]:
    """The search, and whether time cut it short. It `note`s each state that one can go on from."""
    with (
        progress("searching", search.settings.starts, "starts") as show,
        deadline.enforced(),
        suppress(TimeLimitError),
    ):
        while not (search.complete or deadline.passed()):
            search = search.advanced(target, seed)
            if deadline.passed():
                return search.abandoned(), True
            note(search)
            best = min(search.ends.best, search.running.neg_log_p.min(initial=np.inf))
            show(search.ends.count, f"best {-best:.2f}, {len(search.made)} populations")
    return (search, False) if search.complete else (search.abandoned(), True)
