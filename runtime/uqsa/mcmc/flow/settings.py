"""The constants of the flow course. docs/sampling.md describes the method that they belong to."""
import os
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class FlowSettings:
    # Training
    batch: int = 128  # points in a step
    fitting_rate: float = 0.01  # Adam's, for a new flow
    rate: float = 0.003  # and while it is regressed on the posterior
    steps: int = 12  # in a round
    below: float = 2.0  # the corners of Huber's loss, where the flow is too high ...
    above: float = 4.0  # ... and too low
    below2: float = 2.0
    above2: float = 4.0
    rate2: float = 0.003
    local: int = 2
    steps2: int = 12
    pool: int = 2
    neg: int = 0
    # Walkers
    walkers: int = 512
    rounds: int = 40  # in a window
    acceptance: float = 0.25


FLOW = FlowSettings(**{f.name: f.type(os.environ["F_"+f.name]) for f in fields(FlowSettings) if "F_"+f.name in os.environ})
