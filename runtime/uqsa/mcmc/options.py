"""What the user asks of the sampler."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from uqsa.core.checks import check_count
from uqsa.core.errors import UqsaError
from uqsa.core.memory import check_size
from uqsa.mcmc.kernels import METHODS
from uqsa.mcmc.settings import REPLICAS, constants
from uqsa.optimise.settings import check_search
from uqsa.posterior.diagnostics import ESS
from uqsa.target.likelihood import Likelihood

CHAINS = 16

_CAPACITY = 32_000  # draws of all chains


@dataclass(frozen=True)
class SamplerOptions:
    method: str
    chains: int
    temperatures: int | list[float] | None
    ess: float
    effort: float = 1.0  # of the search

    @classmethod
    def checked(
        cls,
        method: str = "auto",
        temperatures: int | Sequence[float] | None = None,
        chains: int = CHAINS,
        ess: float = ESS,
        effort: float = 1.0,
    ) -> Self:
        if method not in (known := ("auto", *METHODS)):
            raise UqsaError(f"unknown method {method!r}; choose from {', '.join(known)}")
        check_count("chains", chains, 4, 4096)
        if not ESS <= ess <= 1e6:
            raise UqsaError(f"ess must lie between {ESS} and a million, not {ess}")
        check_search(effort, None)
        levels = _checked_temperatures(temperatures)
        return cls(method, int(chains), levels, float(ess), float(effort))

    @property
    def automatic(self) -> bool:
        return self.method == "auto"

    @property
    def local_method(self) -> str:
        """The name of the MCMC kernel that moves the chains of every temperature level."""
        return "metropolis" if self.automatic else self.method

    @property
    def chains_per_replica(self) -> list[int]:
        return [len(own) for own in np.array_split(range(self.chains), REPLICAS)]

    def check_size(self, parameters: int) -> None:
        """Refuses chains whose draws or present states could not be held."""
        levels = self.temperatures or 1
        states = self.chains * (levels if isinstance(levels, int) else len(levels))
        curvatures = 2 * parameters if self.method == "smmala" else 1
        check_size(
            f"{states:,} chains of {parameters:,} parameters", states, parameters, curvatures
        )
        draws = self.draws_held(self.chains)
        check_size(f"{draws:,.0f} draws of {parameters:,} parameters", int(draws), parameters + 2)

    def draws_held(self, sampling_chains: int) -> float:
        """Of all chains together, before they are thinned."""
        return max(_CAPACITY, 8 * self.ess, 500 * sampling_chains)

    def recorded(self, likelihood: Likelihood, max_time: float | None) -> dict[str, Any]:
        """As `Posterior.settings`."""
        more = {"max_time": max_time, "likelihood": likelihood.kind, "constants": constants()}
        return asdict(self) | likelihood.solver | more


def _checked_temperatures(temperatures: int | Sequence[float] | None) -> int | list[float] | None:
    if temperatures is None:
        return None
    if np.ndim(temperatures) == 0:
        return check_count("temperatures", temperatures, 1, 256)
    ladder = np.asarray(temperatures, dtype=float)
    if not (ladder.size and ladder[0] == 1 and (np.diff(ladder) > 0).all()):
        raise UqsaError("temperatures must rise from 1, as in [1, 3, 10, inf], or be a count")
    return [float(temperature) for temperature in ladder]
