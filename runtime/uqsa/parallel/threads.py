"""Runs a batch of a kernel on threads, in slices that keep Ctrl-C, bars and deadlines alive."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from uqsa.core.cpu import usable_cores
from uqsa.core.errors import TimeLimitError
from uqsa.core.types import Array
from uqsa.parallel import deadline, mpi

S = TypeVar("S")
T = TypeVar("T")

# In vector operations, of which a core does a few billion in a second.
_SLICE = 50_000_000
_FIRST_SLICE = 500_000  # work of less than twice this is not worth waking a thread for
_MATRICES = 10_000_000  # the least share of a thread in decomposing them


def default_threads() -> int:
    """All cores, or this rank's part of them."""
    return mpi.cores() or usable_cores()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="uqsa")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its threads


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a BLAS whose idle threads spin, and so hold up the other's."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def mapped(function: Callable[[S], T], items: Sequence[S], threads: int | None) -> Iterator[T]:
    """`map` on threads, a few items at a time, so that results do not pile up and Ctrl-C acts."""
    count = threads or default_threads()
    for start in range(0, len(items), count):
        yield from (map if count == 1 else _pool().map)(function, items[start : start + count])


def meanwhile(work: Callable[[], T]) -> Future[T]:
    """For brief work that releases the GIL."""
    return _pool().submit(work)


def eigh(matrices: Array, threads: int | None) -> tuple[Array, Array]:
    """NumPy's, with the matrices (n, p, p) shared among threads; each keeps its bits."""
    operations = 20 * matrices.size * matrices.shape[-1]
    count = min(threads or default_threads(), len(matrices), operations // _MATRICES)
    if count < 2:
        return np.linalg.eigh(matrices)
    sizes, axes = zip(*_pool().map(np.linalg.eigh, np.array_split(matrices, count)), strict=True)
    return np.concatenate(sizes), np.concatenate(axes)


def work_through(
    functions: Any,
    batch: Any,
    step_operations: int,
    threads: int | None,
    report: Callable[[], None],
) -> None:
    """Fills in the results of a `uqsa_batch`. cffi releases the GIL during each slice.

    Past the time limit in force it raises, and the results mean nothing.
    """
    total = batch.n_vectors * batch.plan.n_runs
    helpers: list[Future[None]] = []
    abandoned, limit = False, deadline.limit()

    def advance(worker: Any, operations: int) -> bool:
        if time.monotonic() > limit:
            raise TimeLimitError
        return bool(functions.uqsa_advance(worker, 1 + operations // step_operations))

    def work(leading: bool) -> None:
        worker = functions.uqsa_create(batch)
        if not worker:
            raise MemoryError
        try:
            if not advance(worker, _FIRST_SLICE):
                return
            if leading and 2 * batch.claimed <= total:
                wanted = min(int(threads or default_threads()), total // batch.claimed) - 1
                helpers.extend(_pool().submit(work, False) for _ in range(wanted))
            while not abandoned and advance(worker, _SLICE):
                if leading:
                    report()
        finally:
            functions.uqsa_destroy(worker)

    if not functions.uqsa_begin(batch):
        raise MemoryError
    try:
        work(True)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        abandoned = True
        for helper in helpers:  # none may outlive the memory that it writes to
            if not helper.cancel():
                helper.exception()
        functions.uqsa_end(batch)
