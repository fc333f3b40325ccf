"""Where a batch of chains is now, and a record of bounded size of where they have been."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqsa.core.types import Array, Mask
from uqsa.target.target import Target


@dataclass
class Chains:
    """Every array begins with the axes (temperature level, chain); the first temperature is 1.

    A last or next axis of length 2 holds the log-prior's term and then the log-likelihood's.
    """

    u: Array  # (T, C, p)
    log_factors: Array  # (T, C, 2)
    gradients: Array | None = None  # (T, C, 2, p), for MCMC kernels that use them
    curvatures: Array | None = None  # (T, C, 2, p, p)

    @classmethod
    def at(
        cls, u: Array, target: Target, *, derivatives: bool = False, floor: float = -np.inf
    ) -> "Chains":
        flat, shape = u.reshape(-1, u.shape[-1]), u.shape[:-1]
        if not derivatives:
            return cls(u, np.array(target.log_factors(flat, floor)).T.reshape(*shape, 2))
        pairs = (np.stack(pair, axis=1) for pair in zip(*target.derivatives(flat), strict=True))
        return cls(u, *(pair.reshape(shape + pair.shape[1:]) for pair in pairs))

    def arrays(self) -> list[Array]:
        return [
            x for x in (self.u, self.log_factors, self.gradients, self.curvatures) if x is not None
        ]

    def log_density(self, betas: Array) -> Array:
        """Only the likelihood is tempered. It is NaN or -inf where a simulation failed."""
        return self.log_factors[..., 0] + betas[:, None] * self.log_factors[..., 1]

    def accept(self, proposed: "Chains", log_ratio: Array, rng: np.random.Generator) -> Mask:
        """The Metropolis-Hastings decision, which NaN and -inf never win."""
        moved: Mask = log_ratio + rng.standard_exponential(log_ratio.shape) > 0
        for old, new in zip(self.arrays(), proposed.arrays(), strict=True):
            old[moved] = new[moved]
        return moved


@dataclass
class Trace:
    """Every `stride`-th state of the coldest chains. When it is full, the stride doubles."""

    rows: Array  # (capacity, C, p + 2): u, log-prior, log-likelihood
    count: int = 0
    stride: int = 1
    seen: int = 0

    @classmethod
    def empty(cls, capacity: int, chains: int, size: int) -> "Trace":
        return cls(np.zeros((capacity + capacity % 2, chains, size + 2)))

    def add(self, chains: Chains) -> None:
        if self.seen % self.stride == 0:
            if self.count == len(self.rows):
                self.count, self.stride = self.count // 2, self.stride * 2
                self.rows[: self.count] = self.rows[::2]
            row = self.rows[self.count]
            row[:, :-2], row[:, -2:] = chains.u[0], chains.log_factors[0]
            self.count += 1
        self.seen += 1

    @property
    def u(self) -> Array:
        """(chain, draw, p)."""
        return self.rows[: self.count, :, :-2].swapaxes(0, 1)

    def pooled(self, size: int) -> Array:
        """About `size` evenly spaced draws of all chains, (n, p), the earliest first."""
        step = -(-self.count * self.rows.shape[1] // size)
        return np.concatenate(list(self.rows[: self.count : step, :, :-2]))

    @property
    def log_factors(self) -> Array:
        return self.rows[: self.count, :, -2:].swapaxes(0, 1)


def draws_of(traces: Sequence[Trace]) -> Array:
    """(chain, draw, p), of one replica after the other."""
    return np.ascontiguousarray(np.concatenate([trace.u for trace in traces]))


def pooled(traces: Sequence[Trace], size: int) -> Array:
    """About `size` evenly spaced draws of all replicas, (n, p)."""
    return np.vstack([trace.pooled(size // len(traces)) for trace in traces])
