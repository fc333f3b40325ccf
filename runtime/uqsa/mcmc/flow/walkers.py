"""Chains that move in C: whole sweeps where the prior and the likelihood allow, else the moves."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from uqsa.core.abi import CURRENT
from uqsa.core.errors import TimeLimitError
from uqsa.core.status import Status
from uqsa.core.types import Array
from uqsa.engine.batch import new_batch
from uqsa.mcmc.flow.density import Flow
from uqsa.mcmc.flow.library import address, library, structure
from uqsa.mcmc.flow.target import BoxTarget
from uqsa.parallel import deadline, mpi

MOVES = ("independence", "pcn", "block", "latent axis", "axis")  # as `uqsa_move` in flow.h
INDEPENDENCE = 0
FIRST_SIZES = np.array([1, 0.3, 0.1, 3, 1.0])  # of their steps
TUNED = np.s_[1:3]  # the moves along one axis keep their long steps, which find new arms

_SLICE = 5_000_000  # operations of the solver between two looks at the clock
_FOR_THREADS = 100_000  # effort of a batch, beyond which threads gain more than Python costs


class Walkers:
    """They move the arrays `x` (n, p) and `log_factors` (n, 2) in place.

    Attributes:
        proposed: the last step's proposals, by the names of `uqsa_states` in flow.h.
        tallies: (3, moves), the proposals, acceptances and gains so far.
    """

    def __init__(
        self,
        target: BoxTarget,
        flow: Flow,
        x: Array,
        log_factors: Array,
        sizes: Array,
        rng: np.random.Generator,
    ) -> None:
        n, self._target, self._flow = len(x), target, flow
        self.now = {
            "x": x,
            "z": np.empty(x.shape),
            "log_q": np.empty(n),
            "log_factors": log_factors,
        }
        self.proposed = {name: np.empty_like(array) for name, array in self.now.items()}
        self.tallies = np.zeros((3, len(MOVES)))
        self._theta, self._rows = np.empty(x.shape), np.empty(n, np.int64)
        self._fields = {
            "flow": flow.pointer,
            "n": n,
            "now": self.now,
            "proposed": self.proposed,
            "hastings": np.empty(n),
            "random": rng.integers(1, 2**64, (n, 4), np.uint64),
            "sizes": sizes,
            "tallies": self.tallies,
            "theta": self._theta,
            "rows": self._rows,
            **(target.marginals or {}),
        }
        self._chains = structure("uqsa_chains", self._fields)
        self._solver = self._solver_in_c()
        self.follow_flow()

    def follow_flow(self) -> None:
        """To be called after it has been trained."""
        self.now["z"][:], self.now["log_q"][:] = self._flow.forward(self.now["x"])

    @property
    def log_weights(self) -> Array:
        return np.asarray(self.now["log_factors"].sum(axis=1) - np.fmax(self.now["log_q"], -1e30))

    def sweep(
        self, moves: Sequence[int], times: int = 1, stuck: float = np.inf, floor: float = -np.inf
    ) -> Array:
        """Returns the points and their log-factors after each turn, (times, n, p + 2).

        A proposal whose log-prior is below the `floor` is refused without a simulation.
        """
        if self._target.abandoned.is_set():
            raise TimeLimitError
        n, p = len(self._theta), self._target.size
        trace, self._chains.stuck, self._chains.floor = np.empty((times, n, p + 2)), stuck, floor
        if self._solver is None:
            for row in trace:
                for move in moves:
                    self._step(move)
                row[:, :p], row[:, p:] = self.now["x"], self.now["log_factors"]
            return trace
        seconds = deadline.limit() - time.monotonic()
        arguments = self._chains, self._solver, moves, len(moves), times, address(trace), seconds
        if not library().uqsa_sweep(*arguments):
            deadline.check_own_time()
            raise MemoryError
        self._target.likelihood.count(self._counts)
        self._counts[:] = 0
        return trace

    def _step(self, move: int) -> None:
        c, target, found = library(), self._target, self.proposed["log_factors"]
        if not c.uqsa_propose(self._chains, move):
            raise MemoryError
        if not target.marginals:
            found[:, 0], found[:, 1] = target.log_factors(self.proposed["x"], self._chains.floor)
        elif count := c.uqsa_prior(self._chains):
            found[self._rows[:count], 1] = target.likelihood(self._theta[:count].copy())
        c.uqsa_accept(self._chains, move)

    def _solver_in_c(self) -> Any:
        """None if Python must score the values, or may as well share them out."""
        likelihood, n = self._target.likelihood, len(self._theta)
        model, ffi = likelihood.model, library().abi.ffi
        shared = likelihood.threads != 1 and n * likelihood.effort > _FOR_THREADS
        if not (model and likelihood.kind == "model" and model.solver_scores):
            return None
        kernel, plan = model.libraries["simulate"], model.scored_plan
        if shared or mpi.size() > 1 or plan.derived or not self._target.marginals:
            return None
        if kernel.abi is not CURRENT:
            return None
        block = {"theta": self._theta, "log_likelihood": np.empty(n), "status": np.empty(n, "i4")}
        batch, outcomes = new_batch(kernel, plan, block, likelihood.options)
        self._counts, self._kept = np.zeros(len(Status), np.int64), (block, batch, outcomes)
        names = "begin", "create", "advance", "destroy", "end"
        foreign = {"batch": batch} | {name: getattr(kernel, f"uqsa_{name}") for name in names}
        fields = {
            name: ffi.cast("void *", int(CURRENT.ffi.cast("uintptr_t", pointer)))
            for name, pointer in foreign.items()
        }
        steps = 1 + _SLICE // kernel.manifest.step_operations
        return structure("uqsa_solver", fields | {"slice": steps, "counts": self._counts})
