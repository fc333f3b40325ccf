"""What the search hands to the replicas of a course."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uqsa.core.types import Array
from uqsa.mcmc.laplace import LaplaceMixture
from uqsa.mcmc.settings import REPLICAS
from uqsa.optimise.ends import Ends


@dataclass
class Origins:
    """The modes are pooled, so that a replica whose populations missed the best learns of it."""

    ends: Ends
    population: NDArray[np.int64]  # of each end
    agreed: bool  # whether enough independent populations found the best mode
    modes: Array  # (m, p), the distinct optima, the best first
    neg_log_p: Array  # (m,), at these
    laplace: LaplaceMixture  # about the modes that have mass, with the samples of all replicas

    def ends_of(self, replica: int) -> tuple[Array, Array]:
        """u and -log p where the descents of its own populations ended. There may be none."""
        own = (self.population % REPLICAS == replica) & np.isfinite(self.ends.neg_log_p)
        return self.ends.u[own], self.ends.neg_log_p[own]

    @cached_property
    def laplaces(self) -> list[LaplaceMixture]:
        """For each replica, with randomised maximum likelihood samples of its own."""
        return self.laplace.dealt(REPLICAS)
