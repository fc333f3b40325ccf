"""One exchange among ranks: of values or errors, in pieces, and without hanging on a lost rank."""

from __future__ import annotations

import math
import pickle
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from uqsa.core.errors import TimeLimitError, UqsaError

T = TypeVar("T")

_PIECE = 1 << 30  # bytes in one exchange; MPI counts them in 32 bits
_PATIENCE = 15.0  # seconds that a failed rank waits for the others before it ends the job
_OUT_OF_STEP = (
    "the ranks are out of step. All must make the same call, with the same arguments and files, "
    "and should run on one kind of processor, as rounding differs between kinds"
)


@dataclass
class Ranks:
    """A communicator, and this rank's part in it."""

    comm: Any = None
    rank: int = 0
    size: int = 1
    cores: int | None = None  # this rank's part of those that it may use
    quiet: bool = False
    name: str = ""  # of this rank in the whole job, whatever its number in a sub-communicator
    broken: BaseException | None = None  # once a rank has left, there are no more exchanges
    splits: dict[int, Any] = field(default_factory=dict)  # sub-communicators, by how many there are


def gathered(
    shared: Ranks, topic: str, checksum: float, value: T, error: BaseException | None = None
) -> list[T]:
    """Everyone's values. Raises another rank's error, unless this one has its own."""
    if shared.broken:
        raise shared.broken
    message = pickle.dumps((topic, checksum, value, error and _portable(error, shared)), protocol=5)
    with or_abort(shared):
        messages = _exchange(shared.comm, message, error)
    topics, checksums, values, errors = zip(*map(pickle.loads, messages), strict=True)
    foreign = next((e for e in errors if e is not None), None)
    if len(set(topics)) > 1 or not math.isclose(min(checksums), max(checksums), rel_tol=1e-7):
        shared.broken = foreign = foreign or UqsaError(_OUT_OF_STEP)
    if foreign is not None and error is None:
        raise foreign
    return [*values[: shared.rank], value, *values[shared.rank + 1 :]]


def _portable(error: BaseException, shared: Ranks) -> BaseException:
    """A copy that other ranks can raise, with a note of where it came from."""
    copy: BaseException
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not any(note.startswith("(on rank ") for note in getattr(copy, "__notes__", ())):
        trace = "" if isinstance(error, UqsaError) else "".join(traceback.format_exception(error))
        copy.add_note(f"(on {shared.name})\n{trace}".rstrip())
    return copy


def _exchange(comm: Any, message: bytes, error: BaseException | None) -> list[bytearray]:
    import numpy as np

    sizes, own = np.empty(comm.size, np.int64), np.array([len(message)], np.int64)
    failed = error is not None and not isinstance(error, TimeLimitError)
    if not wait_for(comm.Iallgather(own, sizes), _PATIENCE if failed else math.inf):
        assert error is not None
        raise error
    piece, messages = _PIECE // comm.size, [bytearray() for _ in sizes]
    for first in range(0, sizes.max(), piece):
        counts = np.clip(sizes - first, 0, piece)
        ends = counts.cumsum().tolist()
        whole = memoryview(bytearray(ends[-1]))
        request = comm.Iallgatherv(memoryview(message)[first : first + piece], (whole, counts))
        while not request.Test():  # all are here, and the bytes move only while they ask
            time.sleep(0)
        for received, start, end in zip(messages, [0, *ends], ends, strict=False):
            received += whole[start:end]
    return messages


def wait_for(request: Any, patience: float = math.inf) -> bool:
    """MPI's own waiting is deaf to Ctrl-C, and takes the core from a rank that still works."""
    began = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - began) > patience:
            return False
        time.sleep(min(waited / 50, 0.01))
    return True


@contextmanager
def or_abort(shared: Ranks) -> Iterator[None]:
    """A rank that leaves in the middle of an exchange can never be in step again."""
    try:
        yield
    except KeyboardInterrupt:
        shared.comm.Abort(130)
    except BaseException as error:
        expected = isinstance(error, UqsaError)
        plain = " ".join([str(error), *getattr(error, "__notes__", ())])
        text = plain if expected else "".join(traceback.format_exception(error))
        print(f"uqsa, {shared.name}: {text}", file=sys.__stderr__, flush=True)
        time.sleep(0.5)  # for the launcher to pass the message on
        shared.comm.Abort(2 if expected else 1)
