"""What the sampler asks of an MCMC kernel."""

import copy
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array, Mask
from uqsa.densities.proposal import ProposalDensity
from uqsa.mcmc.chains import Chains
from uqsa.mcmc.settings import SETTINGS
from uqsa.target.target import Target


class StepContext(NamedTuple):
    """What a step may use besides the chains. It changes only between adaptation windows."""

    target: Target
    betas: Array  # (T,), inverse temperatures
    proposal: ProposalDensity  # fitted to the draws
    laplace: ProposalDensity  # the Laplace mixture about the modes


class McmcKernel(Protocol):
    """A move of a batch of chains that leaves their target invariant.

    Derive a dataclass of arrays and numbers from this, which a checkpoint can then hold. It needs
    `name`, `init` and `step`. The other methods serve adaptation, and by default do nothing.
    """

    name: ClassVar[str]
    needs_derivatives: ClassVar[bool] = False  # in `Chains`

    @classmethod
    def init(cls, u: Array, covariances: Array) -> Self:
        """For chains at u (T, C, p), with a guess at each temperature level's covariance."""

    def step(self, chains: Chains, context: StepContext, rng: np.random.Generator) -> Mask:
        """Moves the chains in place. Tells which proposals were accepted, a row per level moved."""

    def tune(self, accepted: Mask, tries: float) -> None:
        """After each of its steps in warm-up; each chain has had `tries` in this window."""
        return

    def begin_window(self, chains: Chains) -> None:
        return

    def observe(self, chains: Chains) -> None:
        """After each sweep of warm-up."""
        return

    def end_window(self, chains: Chains, *, pooled: bool) -> None:
        """Before further warm-up. `pooled` says that all chains share one mode."""
        return

    def for_group(self, members: NDArray[np.intp]) -> Self:
        """A copy for these chains, which adapts by itself for a block of sweeps."""
        return copy.deepcopy(self)

    def merge(self, groups: Sequence[Self]) -> None:
        """Takes over what such copies have learnt."""
        return


def log_step_change(accepted: Mask, aim: float, tries: float) -> Array:
    """A Robbins-Monro step towards the acceptance rate `aim`, for each temperature level."""
    return np.asarray((accepted.mean(axis=1) - aim) * 2 / (4 + tries) ** 0.6)


def jittered_steps(log_step: Array, chains: Chains, rng: np.random.Generator) -> Array:
    """(T, C, 1), as no one step size suits both a ridge and the plain beside it."""
    return np.exp(
        log_step[:, None, None] + SETTINGS.jitter * rng.standard_normal((*chains.u.shape[:2], 1))
    )
