"""All that the mixture course needs to go on, which is what a checkpoint holds of it."""

from dataclasses import dataclass, field, replace

import numpy as np

from uqsa.densities.proposal import ProposalDensity, prior_floor
from uqsa.mcmc.accuracy import Tolerance
from uqsa.mcmc.chains import Chains, Trace
from uqsa.mcmc.course import Phase
from uqsa.mcmc.cycle import Tally
from uqsa.mcmc.judgement import Judgement
from uqsa.mcmc.kernels.base import McmcKernel
from uqsa.mcmc.kernels.independence import Independence, ModeJump
from uqsa.mcmc.ladder import Ladder
from uqsa.mcmc.options import SamplerOptions
from uqsa.mcmc.origins import Origins


@dataclass
class Replica:
    """Chains, and what has been learnt from them alone."""

    chains: Chains
    ladder: Ladder
    mcmc_kernels: dict[str, McmcKernel]  # by name
    cycle: list[str]  # of their turns
    proposal: ProposalDensity
    trace: Trace  # of this window
    tallies: dict[str, Tally] = field(default_factory=dict)  # of this window, by MCMC kernel

    def adopt(self, proposal: ProposalDensity, draws: Trace) -> None:
        """Takes a new proposal density between two windows, with the `draws` of the first."""
        usual = float(np.median(proposal.log_weights(draws.u, draws.log_factors)))
        self.proposal = replace(proposal, floor=prior_floor(draws.log_factors), usual_weight=usual)


@dataclass
class SamplerState:
    """A window is a stretch of sweeps with one proposal density. Sampling is the last one."""

    options: SamplerOptions
    seed: int
    origins: Origins
    replicas: list[Replica]
    phase: Phase = "warm-up"
    tolerance: Tolerance = field(default_factory=Tolerance)
    judgement: Judgement | None = None
    earlier: list[Trace] | None = None  # the last window's, until the present one is half as long
    blocks: int = 0
    windows: int = 0  # that have ended
    warm_up: int = 0  # sweeps before this window
    due: int = 0  # sweeps of this window after which it is judged
    expected: int = 0  # sweeps that sampling should take, by the warm-up's autocorrelation
    separated: bool = False  # the chains mix well, but each in a place of its own
    hinged: bool = False  # the proposal densities are to be flows of hinges

    def stream(self, use: int, *more: int) -> np.random.Generator:
        """Random numbers that belong to this block and this use."""
        return np.random.default_rng([self.seed, use, self.blocks, *more])

    @property
    def window(self) -> list[Trace]:
        return [replica.trace for replica in self.replicas]

    @property
    def seen(self) -> int:
        """Sweeps of this window."""
        return self.replicas[0].trace.seen

    @property
    def tempered(self) -> bool:
        return len(self.replicas[0].ladder.betas) > 1

    @property
    def may_temper(self) -> bool:
        """Whether beginning again with a ladder is allowed, and has not been tried."""
        settled = self.options.temperatures or self.tempered or self.hinged
        return self.options.automatic and not settled

    @property
    def reaches_prior(self) -> bool:
        return self.replicas[0].ladder.reaches_prior

    @property
    def round_trips(self) -> int:
        return sum(replica.ladder.round_trips for replica in self.replicas)

    @property
    def acceptance(self) -> dict[str, float]:
        """Of each MCMC kernel that was tried in this window."""
        totals = Tally.totals([replica.tallies for replica in self.replicas])
        return {name: tally.acceptance for name, tally in totals.items()}

    @property
    def independence_acceptance(self) -> float:
        """From the proposal density or the Laplace mixture, whichever fits better."""
        return max(self.acceptance.get(kind.name, 0) for kind in (Independence, ModeJump))
