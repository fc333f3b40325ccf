"""A run as the analysis sees it: stages, with their equations and what is read in them."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from uqsa_compiler.ir.graph import Ref


class Reading(NamedTuple):
    """A value whose course is known from the time `first`; with `moment`, only at the start.

    One that is not `faithful` is more than what is known, and so is one that is `lone`: read at
    a single later time.
    """

    value: Ref
    first: float
    moment: bool = False
    faithful: bool = True
    lone: bool = False


@dataclass
class Stage:
    """The time between two scheduled events, or the way to a steady state if `begins` is infinite.

    A state is a cell X of the graph. `starts` are in terms of the states of the stage before.
    `jumps` are triggered assignments: state, value, and the trigger with its delay and priority.
    """

    begins: float
    starts: dict[Ref, Ref] = field(default_factory=dict)
    rates: dict[Ref, Ref] = field(default_factory=dict)
    constraints: list[Ref] = field(default_factory=list)  # algebraic rules
    jumps: list[tuple[Ref, Ref, tuple[Ref, ...]]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    @property
    def steady(self) -> bool:
        return math.isinf(self.begins)

    @property
    def roots(self) -> list[Ref]:
        triggered = (ref for _, value, timing in self.jumps for ref in (value, *timing))
        readings = (reading.value for reading in self.readings)
        return [*self.rates.values(), *self.constraints, *triggered, *readings]


Run = list[Stage]
