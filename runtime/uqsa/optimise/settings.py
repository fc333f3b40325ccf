"""The constants of the search. docs/fitting.md describes the method that they belong to."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from uqsa.core.checks import check_count
from uqsa.core.errors import UqsaError
from uqsa.target.likelihood import Likelihood, Rows

# When it ends
SAME_PEAK = 1.0  # of log-density: optima that the data cannot tell apart
QUORUM = 3  # populations that must have found the best optimum
PER_OPTIMUM = 4  # populations for each optimum at which some have ended, and for one unseen
PATIENCE = 16, 250  # starts without improvement: one for each pair of parameters, within these
JOINT = 4  # times that, for all populations at the best value together
BUDGET = 4000, 8000  # starts, with a quorum and without
BEFORE_SAMPLING = 3000, 3000  # the same for a cheap model, whose chains can temper instead

# A population
FOUNDERS = 8  # starts from the prior
NARROWEST = 1 / 10  # times the prior's width, of the spread of a start
FARTHEST = 1000  # prior scales from its middle, for a draw: penalties beyond would swamp -log p
KEPT = 16  # optima
NICHE = 0.01  # of an optimum's distance from the best in log-density, which it keeps for itself
APART = 0.5  # prior scales, by which kept optima differ in some parameter
IMMIGRANTS = 1 / 8  # the share of later starts that have no parent, ...
CROSSED = 1 / 2  # ... and that have two, until `KEPT` starts in a row have not improved
BLENDED = 1 / 2  # the share of those that lie between their parents, ...
MIDWAY = 4  # ... at a share of the way that is beta-distributed with both shapes this
JUMPS = 1 / 3  # the share of the others that is put at its goal, and not led there
PUSH = 1 / 3, 2 / 3  # of the prior's range: how far a parameter is led
CONTINUATION = 14  # iterations
STIFFNESS = 1e4, 1e5  # the range of the penalty's, where the prior's is 1

# A descent
SAME_LEVEL = 0.1  # of log-density: the gain at which it ends
FINE = SAME_LEVEL / 5  # the same, for one that may be the best
MEMORY = 3  # iterations over which that gain is judged
CATCH_UP = 100  # such spans within which it must be able to catch up
ITERATIONS = 150
SOLVER_STEPS = 2000  # allowed at least; more if that is not ...
HEADROOM = 8  # ... so many times what the best optimum and a typical start need

# A step
DAMPINGS = np.array([1 / 12, 1 / 3, 2])  # times that of the last step
ACCELERATIONS = 2
RETREAT = 50  # times the damping, after a step that gained nothing
LONGEST_STEP = 0.75  # of any one parameter, in prior scales

# How the work is laid out
ROUND = 16  # iterations between two looks at all populations
DRAWS = 512  # from the prior in each round, of which populations pick theirs
OPEN = 4, 8  # populations that have begun and not ended, for a dear model and for a cheap one
ABREAST = 1, 8  # of those, how many of the best run at a time once all have their founders
SLOTS = 16, 8  # descents at a time in each
CHEAP = 20_000  # operations in one solver step of all experiments
MOST_STARTS = 1_000_000
MOST_EFFORT = 1000


@dataclass(frozen=True)
class SearchSettings:
    """The sizes of one search. Both the number of populations and their patience go as √effort."""

    effort: float
    starts: int | None  # if the user has fixed their number
    budget: int  # starts, at most, ...
    utmost: int  # ... or while there is no quorum
    patience: int  # starts without improvement, after which a population ends
    open: int  # populations that have begun and not ended
    abreast: int  # of those, how many run at a time
    slots: int  # descents at a time in each

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        effort: float = 1.0,
        starts: int | None = None,
        *,
        sampling: bool = False,
    ) -> SearchSettings:
        check_search(effort, starts)
        size = len(kinetic_parameters(likelihood))
        patience = math.ceil(np.clip(math.comb(size, 2), *PATIENCE) * math.sqrt(effort))
        cheap, root = likelihood.effort < CHEAP, math.sqrt(effort)
        begun = min(max(round(OPEN[cheap] * root), QUORUM), starts or MOST_STARTS)
        abreast = min(math.ceil(ABREAST[cheap] * root), begun)
        most = BEFORE_SAMPLING if sampling and cheap else BUDGET
        budget, utmost = (starts or max(math.ceil(x * effort), 2 * begun * FOUNDERS) for x in most)
        return cls(float(effort), starts, budget, utmost, patience, begun, abreast, SLOTS[cheap])

    @property
    def draws(self) -> int:
        """More for more populations, as those that pick the same ones are not independent."""
        return DRAWS * math.ceil(self.open / max(OPEN))

    @property
    def joint_patience(self) -> int:
        return math.ceil(JOINT * self.patience * math.sqrt(self.effort))

    def populations_for(self, optima: int) -> int:
        """So many leave about a twentieth unseen (Boender and Rinnooy Kan 1987), at effort 1."""
        return math.ceil(PER_OPTIMUM * (optima + 1) * math.sqrt(self.effort))


def kinetic_parameters(likelihood: Likelihood) -> Rows:
    """Those that shape the trajectories, or else all."""
    kinetic = ~np.isin(likelihood.prior.names, likelihood.observation_parameters)
    return np.flatnonzero(kinetic | ~kinetic.any())


def check_search(effort: float, starts: int | None) -> None:
    if isinstance(effort, bool) or not isinstance(effort, int | float | np.number):
        raise UqsaError(f"effort must be a number, not {effort!r}")
    if not 0 < effort <= MOST_EFFORT:
        raise UqsaError(f"effort must be above 0 and at most {MOST_EFFORT:,}, not {effort:g}")
    if starts is not None:
        check_count("starts", starts, 1, MOST_STARTS)
