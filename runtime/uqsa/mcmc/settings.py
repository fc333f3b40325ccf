"""The sampler's constants, which every result stores. docs/sampling.md describes the method."""

from dataclasses import asdict, dataclass
from typing import Any

REPLICAS = 2


@dataclass(frozen=True)
class Settings:
    # The verdict
    agreement: float = 3.0  # standard errors by which the replicas may differ, ...
    negligible: float = 0.01  # ... or this much of the log evidence or of a mode's share
    real_mass: float = 0.03  # the share that the draws may leave out
    checked_draws: int = 200  # at which the solver's error is measured
    warm_up_error: float = 0.1  # that the solver may make in the log-likelihood

    # The modes
    minor_share: float = 0.02  # of the mass, below which a mode does not count
    barrier: float = 2.0  # of log-density: optima with less between them are one mode
    crowd: int = 5  # modes, with which the search will have missed others

    # The windows of the mixture course
    block: int = 10  # sweeps
    first_window: int = 40  # sweeps
    growth: float = 1.5  # from one window to the next
    early_windows: int = 2  # after which the proposal density is taken to be of use
    good_acceptance: float = 0.6  # of independence steps, with which those windows suffice
    warm_up_chains: tuple[int, int] = (16, 48)  # in a replica: one per parameter, within these
    warm_up_ess: int = 15  # per chain or per parameter, in the window that ends warm-up
    chain_ess: int = 120  # that R-hat needs of each chain
    separation: tuple[int, int] = (2, 25)  # ESS per chain, over all and within, if separated
    least_sweeps: int = 250  # of sampling
    least_growth: float = 1.12  # of sampling, between two judgements
    overrun: float = 2.0  # times the promised sweeps, after which sampling has failed

    # Its cycle of MCMC kernels
    cycle: int = 20  # turns, of which each MCMC kernel has at least one
    turns_per_sweep: int = 2
    independence_steps: int = 6  # in one turn
    turn_cost: int = 32  # evaluations that a turn costs besides its own
    metropolis_acceptance: float = 0.25  # at which the step sizes aim
    smmala_acceptance: float = 0.45
    tpcn_acceptance: float = 0.3
    jitter: float = 0.5  # the deviation of a step size's logarithm
    short_share: tuple[float, float] = (0.05, 0.9)  # of tpCN steps: as a rule, and at a far weight
    short_size: tuple[float, float] = (0.05, 0.5)  # their range, where 1 is a fresh draw

    # Its flow of hinges, after each window
    hinge_rounds: int = 8  # of proposing and training
    hinge_draws: int = 60  # of each kind in a round, for each parameter
    hinge_steps: int = 600  # of Adam, in a round
    hinge_growth: float = 1.2  # of the windows: more training gains more than a longer one

    # When the flow course takes over
    poor_acceptance: float = 0.25  # of independence steps, after the early windows
    hopeless_acceptance: float = 0.01  # the same, before their end
    dear: int = 20_000  # operations in a solver step, from which a poor fit gets no such time
    far_weight: float = 3.0  # log π/q above its median, where a heavy tail must hold no real mass
    patience: int = 3000  # sweeps


@dataclass(frozen=True)
class FlowSettings:
    """Those of the flow course."""

    most_parameters: int = 300  # the flow's weights grow with the square of their number

    # Training
    batch: int = 128  # points in a step of Adam
    fitting_rate: float = 0.01  # Adam's, while a new flow is fitted to points ...
    fitting_steps: int = 500  # ... in so many steps
    steps: int = 12  # in a round
    rounds: int = 40  # in a window
    walkers: tuple[int, int, int] = (16, 128, 512)  # for each parameter, at least and at most

    # Scouts
    scouting_rate: float = 0.003
    scouting_corners: tuple[float, float] = (2, 4)  # of Huber's loss, below and above the level
    scouting_memory: int = 2  # rounds whose points are learnt from
    scouting_windows: int = 5  # at most; a scout ends when its log-mass has gained less than ...
    maturity: float = 1.5  # ... this in a window
    first_width: float = 0.3  # of its flow, times that of Laplace's approximation
    candidates: int = 32  # further starts for scouts in the first generation
    most_scouts: int = 4  # in the first generation
    depth: tuple[float, float] = (8, 0.25)  # of log-mass, at which a start is still tried: a + b p
    margin: float = 2.0  # deviations by which a start must lie beyond the walkers of each region
    flattening: float = 3.0  # regions are merged in proportion to this root of their masses

    # Covering
    covering_rate: float = 0.001
    covering_corners: tuple[float, float] = (1, 6)
    covering_memory: int = 10
    local_steps: int = 4  # in a round
    acceptance: float = 0.25  # at which their sizes aim
    stuck: float = 0.9  # the quantile of the weights from which a walker's jumps count as gain
    unequal_mass: float = 0.3  # of log-mass, by which the replicas' walkers may differ, ...
    unequal_means: float = 5.0  # ... and standard errors of a mean, if sampling is to be tried

    # Sampling
    cycle: int = 10  # turns in a sweep, of which each move has at least one
    allowance: float = 3.0  # times the evaluations of warm-up, which sampling may promise to need


SETTINGS, FLOW = Settings(), FlowSettings()


def constants() -> dict[str, Any]:
    """As `Posterior.settings` holds them, so with lists for tuples."""
    found = asdict(SETTINGS) | {f"flow_{name}": x for name, x in asdict(FLOW).items()}
    return {name: list(x) if isinstance(x, tuple) else x for name, x in found.items()}
