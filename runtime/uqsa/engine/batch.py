"""Solves a plan for many parameter vectors, on all ranks and in blocks of bounded memory."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqsa.core.checks import check_options
from uqsa.core.errors import SimulationError, UqsaError
from uqsa.core.status import Status
from uqsa.core.types import Array
from uqsa.engine.backend import Arrays, Solved
from uqsa.engine.derived import solve_with_derived
from uqsa.engine.library import Library
from uqsa.engine.plan import Plan
from uqsa.parallel import mpi
from uqsa.parallel.progress import progress
from uqsa.parallel.sharing import in_order, scatter
from uqsa.parallel.threads import work_through

RTOL = 1e-6

_STEPS, _EARNED_STEPS = 50_000, 5_000_000  # by default; see uqsa_batch in uqsa.h
_BLOCK = 1 << 20  # trajectories and parameter values that the solver holds at once


@dataclass(frozen=True)
class SolverOptions:
    rtol: float = RTOL
    atol: float | None = None
    max_steps: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if not 1e-14 <= self.rtol < 1:
            raise UqsaError(f"rtol must be at least 1e-14 and below 1, not {self.rtol}")
        if self.atol is not None and not 0 < self.atol < math.inf:
            raise UqsaError(f"atol must be positive, or None to follow the model, not {self.atol}")
        for name, count in (("max_steps", self.max_steps), ("threads", self.threads)):
            if count is not None and not (1 <= count < 2**62 and count == int(count)):
                raise UqsaError(f"{name} must be a whole number from 1, not {count}")

    @classmethod
    def passed_to(cls, function: Callable[..., Any], options: Mapping[str, Any]) -> "SolverOptions":
        """From the further keywords of a user's call of that `function`."""
        check_options(options, cls.__dataclass_fields__, function.__name__, function)
        return cls(**options)


def solve(
    library: Library, plan: Plan, theta: Array, options: SolverOptions, arrays: Arrays, strict: bool
) -> Solved:
    """As `Backend.solve`, through the functions of uqsa.h. Each rank takes its own rows."""

    def solve_rows(theta: Array, arrays: Arrays) -> Solved:
        def whole(longer: Array, wider: Arrays) -> Solved:
            return _solve_rows(library, plan, longer, options, wider, strict)

        return solve_with_derived(whole, plan, theta, arrays, strict)

    if mpi.size() == 1:
        return solve_rows(theta, arrays)

    def own(theta: Array, *rest: Array) -> tuple[tuple[NDArray[Any], ...], int]:
        filled = dict(zip(arrays, rest, strict=True))
        solved = solve_rows(theta, filled)
        return (solved.log_likelihood, solved.status, *rest), solved.steps

    parts, steps = zip(*scatter(own, theta, *arrays.values()), strict=True)
    log_likelihood, status, *filled = in_order(parts)
    for array, whole in zip(arrays.values(), filled, strict=True):
        array[...] = whole
    return Solved(log_likelihood, status, sum(steps))


def _solve_rows(
    library: Library, plan: Plan, theta: Array, options: SolverOptions, arrays: Arrays, strict: bool
) -> Solved:
    n, n_runs = len(theta), len(plan.points.trajectories)
    log_likelihood, status = np.empty(n), np.empty(n, np.int32)
    rows: dict[str, NDArray[Any]] = {"log_likelihood": log_likelihood, "status": status}
    rows |= {"theta": theta, **arrays}
    size, steps = max(1, _BLOCK // (n_runs + theta.shape[1] + 1)), 0
    with progress("simulating", n * n_runs, "runs") as show:
        for first in range(0, n, size):
            block = {name: array[first : first + size] for name, array in rows.items()}
            outcomes = _solve_block(library, plan, block, options, show, first * n_runs)
            steps += int(outcomes["steps"].sum())
            if not np.count_nonzero(block["status"]):
                continue
            for run in np.flatnonzero(outcomes["status"].any(axis=1)):
                if strict:
                    raise failure(plan, int(run), outcomes[run, 0])
                failed = np.flatnonzero(outcomes["status"][run])
                for name in block.keys() & {"values", "sensitivities"}:
                    block[name][np.ix_(failed, plan.points.trajectories[run].points)] = math.nan
    return Solved(log_likelihood, status, steps)


def new_batch(
    library: Library, plan: Plan, block: dict[str, NDArray[Any]], options: SolverOptions
) -> tuple[Any, NDArray[Any]]:
    """A `uqsa_batch` over the arrays of `block`, and its outcomes. All must be kept alive."""
    n = len(block["theta"])
    abi, ffi = library.abi, library.abi.ffi
    outcomes = np.zeros((len(plan.points.trajectories), n), abi.record_type("uqsa_outcome"))
    fields = {
        "plan": plan.pointer,
        "n_vectors": n,
        "rtol": options.rtol,
        "atol": options.atol or -1.0,
        "max_steps": int(options.max_steps or _STEPS),
        "earned_steps": 0 if options.max_steps else _EARNED_STEPS,
    }
    address = ffi.typeof("void *")
    for name, array in {**block, "outcomes": outcomes}.items():
        fields[name] = ffi.cast(address, ffi.from_buffer(array))
    return abi.new("uqsa_batch", [fields]), outcomes


def _solve_block(
    library: Library,
    plan: Plan,
    block: dict[str, NDArray[Any]],
    options: SolverOptions,
    show: Callable[[float], None],
    done: int,
) -> NDArray[Any]:
    owner, outcomes = new_batch(library, plan, block, options)
    batch = owner + 0
    cost = library.manifest.step_operations
    if "sensitivities" in block:
        cost *= 1 + block["theta"].shape[1]
    work_through(library, batch, cost, options.threads, lambda: show(done + batch.claimed))
    return outcomes


def failure(plan: Plan, run: int, outcome: Any) -> SimulationError:
    label, cause = plan.points.trajectories[run].label, Status(outcome["status"]).cause
    culprit = outcome["culprit"]
    hint = (
        "; {!r} keeps changing" if outcome["status"] == Status.NO_STEADY_STATE else "; look at {!r}"
    )
    blame = hint.format(plan.manifest.states[culprit]) if culprit >= 0 else ""
    return SimulationError(f"{label} failed at time {outcome['time']:g}: {cause}{blame}")
