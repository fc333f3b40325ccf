"""What the stages of a job ask of a course, which is a way from the search's results to draws.

A course runs `REPLICAS` independent replicas, which split the chains between them. They share
the modes, the solver's tolerance and the decisions to sample and to finish. Flows that have failed
also learn where the other's chains went.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, Protocol

from uqsa.mcmc.accuracy import Tolerance
from uqsa.mcmc.chains import Trace
from uqsa.mcmc.judgement import Judgement
from uqsa.mcmc.origins import Origins
from uqsa.target.target import Target

Phase = Literal["warm-up", "sampling", "finished"]


class Account(NamedTuple):
    """What a course adds to the result."""

    problems: list[str]
    notes: list[str]
    statistics: dict[str, Any]  # at least "flow", "warm_up" and "acceptance"
    travelled: bool = False  # so many states came from the prior that they are a search themselves


class Course(Protocol):
    """A dataclass that a checkpoint can hold: its classes are listed in `JobState.kinds`."""

    origins: Origins
    phase: Phase
    tolerance: Tolerance
    judgement: Judgement | None  # the latest; once finished, that of `traces`

    def advance(self, target: Target) -> Course:
        """Works for about a second at most. Go on with the result, which may be another course.

        It reads no clock. A `TimeLimitError` must leave `traces` whole, but no run goes on from it.
        """

    @property
    def traces(self) -> list[Trace]:
        """The draws to show now: one trace for each replica, of equal length. It may be 0."""

    @property
    def sweeps(self) -> tuple[int, int | None]:
        """Those made so far, and about how many are to come, if that can be told."""

    def account(self) -> Account: ...
