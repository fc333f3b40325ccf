"""What the rest knows of MPI. Without a communicator, each function does the plain thing.

Within `among`, all ranks run the same code and exchange results in `allgather`. A rank that fails
brings its error to the next exchange, whichever that is, so nobody is left waiting for it.
"""

from __future__ import annotations

import functools
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from uqsa.core.cpu import allowed_cores, quota
from uqsa.core.disk.files import discarding
from uqsa.core.errors import UqsaError
from uqsa.parallel.exchange import Ranks, gathered, or_abort, wait_for
from uqsa.parallel.launch import launched_together, size_is_untold, stated_size

T = TypeVar("T")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


_current: ContextVar[Ranks] = ContextVar("communicator")
_ALONE = Ranks()


def rank() -> int:
    return _current.get(_ALONE).rank


def size() -> int:
    return _current.get(_ALONE).size


def leads() -> bool:
    """Whether this is the rank that writes the results."""
    return rank() == 0


def speaks() -> bool:
    """Whether this is the rank that shows progress, also while each works alone."""
    return not _current.get(_ALONE).quiet


def cores() -> int | None:
    """The default number of threads; None if no other rank lays claim to the cores."""
    return _current.get(_ALONE).cores


def world() -> Any:
    """The communicator of all that were launched together, or None if this process is alone."""
    if not launched_together():
        return None
    count = "several" if size_is_untold() else stated_size()
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the copies of BLAS that are yet to load
    advice = "or set UQSA_NO_MPI=1 if each process has a job of its own"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise UqsaError(
            f"started as {count} processes, which need mpi4py and an MPI library to share the work "
            f"({str(error).splitlines()[0]}). Run `pip install 'uqsa[mpi]'`, {advice}"
        ) from None
    if MPI.COMM_WORLD.size == 1 and not size_is_untold():
        raise UqsaError(
            f"started as {count} processes, but MPI sees only one: the launcher is not that of "
            f"{MPI.get_vendor()[0]}, which mpi4py uses. Use its mpiexec or `srun --mpi=`, {advice}"
        )
    return MPI.COMM_WORLD


def collective(function: F) -> F:
    """Serves a function's keyword `comm`, an mpi4py communicator whose ranks all make the call.

    The function declares the keyword, since no type can say that a decorator adds one.
    """

    @functools.wraps(function)
    def call(*arguments: Any, comm: Any = None, **options: Any) -> Any:
        if comm is None:
            return function(*arguments, **options)
        with among(comm):
            allgather(lambda: None, _outline(function, dict(enumerate(arguments)) | options))
            return function(*arguments, **options)

    return cast(F, call)


def _outline(function: Callable[..., Any], arguments: dict[Any, Any]) -> str:
    """Of a call, what is easy to compare among ranks: numbers, words and models."""
    plain = {
        str(name): value
        for name, given in arguments.items()
        if isinstance(value := getattr(given, "hash", given), int | float | str)
        and name != "threads"
    }
    return f"{function.__name__}{sorted(plain.items())}"


@contextmanager
def among(comm: Any) -> Iterator[None]:
    """Within this, the ranks of `comm` share the work. An error on one is raised on all."""
    if comm is not None and not hasattr(comm, "Iallgatherv"):
        raise UqsaError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}")
    if comm is None or comm.size == 1:
        yield
        return
    from threadpoolctl import threadpool_limits

    own, request = comm.Idup()  # the caller's messages and ours must not mix
    wait_for(request)
    try:
        with _joined(own, None) as shared:
            shared.cores = _fair_share_of_cores()
            with threadpool_limits(1):  # the cores are for the solver's threads
                yield
    finally:
        own.Free()


@contextmanager
def alone() -> Iterator[None]:
    """Within this, a rank does work of its own, and writes its own files."""
    token = _current.set(Ranks(cores=cores(), quiet=not speaks(), name=_current.get(_ALONE).name))
    try:
        with discarding(False):
            yield
    finally:
        _current.reset(token)


def allgather(work: Callable[[], T], topic: str, checksum: float = 0.0) -> list[T]:
    """What `work` gave on each rank. They must agree on the `topic` and nearly on `checksum`."""
    shared = _current.get(_ALONE)
    if shared.size == 1:
        return [work()]
    try:
        with alone():
            value = work()
    except Exception as error:
        gathered(shared, topic, checksum, None, error)
        raise
    return gathered(shared, topic, checksum, value)


def once(work: Callable[[], T]) -> T:
    """Does `work` on the leading rank, and gives the result to all."""
    mine = leads()
    return cast(T, allgather(lambda: work() if mine else None, "once")[0])


def broadcast(value: T) -> T:
    """The leading rank's value, for what chance or a clock has a part in."""
    return once(lambda: value)


def past(deadline: float) -> bool:
    """Whether any rank is beyond its deadline, by `time.monotonic`, and may have cut work short."""
    return any(allgather(lambda: time.monotonic() > deadline, "clock"))


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` of every item. With more ranks than items, each gets a sub-communicator."""
    shared, count = _current.get(_ALONE), min(size(), len(items))
    if count <= 1:
        return [work(item) for item in items]
    if count < shared.size and count not in shared.splits:
        allgather(lambda: None, f"{count} splits")  # so that all are here for a call that blocks
        shared.splits[count] = shared.comm.Split(shared.rank % count)

    def own() -> list[R]:
        if count == shared.size:
            return [work(item) for item in items[shared.rank :: count]]
        with _joined(shared.splits[count], shared.cores):
            result = work(items[shared.rank % count])
        return [result] if shared.rank < count else []

    parts = allgather(own, f"{len(items)} items")
    return [parts[i % count][i // count] for i in range(len(items))]


def reduced(work: Callable[[], T], merge: Callable[[T, T], T], topic: str) -> T:
    """What `work` gave on each rank, merged pairwise in the ranks' order, up a tree."""
    shared, own = _current.get(_ALONE), []
    allgather(lambda: own.append(work()), topic)
    if shared.size == 1:
        return own[0]
    from mpi4py.util import pkl5  # whose messages may be over 2 GiB

    comm, value, width = pkl5.Intracomm(shared.comm), own[0], 1
    with or_abort(shared):
        while shared.rank % (2 * width) == 0 and width < shared.size:
            if shared.rank + width < shared.size:
                value = merge(value, comm.recv(source=shared.rank + width))
            width *= 2
        if shared.rank:
            comm.send(value, shared.rank - width)
        return cast(T, comm.bcast(value))


@contextmanager
def _joined(comm: Any, cores: int | None) -> Iterator[Ranks]:
    name = _current.get(_ALONE).name or f"rank {comm.rank} of {comm.size}"
    shared = Ranks(comm, comm.rank, comm.size, cores, comm.rank > 0 or not speaks(), name)
    token = _current.set(shared)
    try:
        with discarding(comm.rank > 0):
            yield shared
    except BaseException as error:
        if shared.broken is None:
            gathered(shared, "end", 0.0, None, error)
        raise
    else:
        gathered(shared, "end", 0.0, None)
    finally:
        _current.reset(token)
        for split in shared.splits.values():
            split.Free()


def _fair_share_of_cores() -> int:
    """A core that several ranks may use counts for each in part."""
    from mpi4py import MPI

    allowed, here = allowed_cores(), MPI.Get_processor_name()
    places = allgather(lambda: (here, allowed), "cores")
    claims = Counter(core for node, theirs in places if node == here for core in theirs)
    neighbours = sum(node == here for node, _ in places)
    share = min(math.fsum(1 / claims[core] for core in allowed), quota() / neighbours)
    return max(int(share + 1e-9), 1)


def _abort_after(report: Callable[..., object], *error: Any) -> None:
    """A script that fails on one rank would wait in MPI_Finalize, and the others for it."""
    report(*error)
    if "mpi4py.MPI" in sys.modules:
        from mpi4py.run import set_abort_status

        set_abort_status(1)


if launched_together():
    sys.excepthook = functools.partial(_abort_after, sys.excepthook)
