"""Time limits that reach into running simulations.

Work that passes the limit in force raises `TimeLimitError` and so gives neither values nor
failures. Like any error it is raised on all the ranks that share the work, which stay in step.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import NamedTuple

from uqsa.core.errors import TimeLimitError, UqsaError
from uqsa.parallel import mpi

GRACE = 0.5  # seconds past a deadline in which the work in hand may end

_in_force = ContextVar("limit", default=math.inf)


class Deadline(NamedTuple):
    at: float  # on the clock `time.monotonic`
    allowed: float  # seconds; 0 if there is no limit

    @classmethod
    def after(cls, max_time: float | None) -> Deadline:
        """No later than the limit in force, so that the parts of a call share its time."""
        if max_time is None or max_time == math.inf:
            return cls(math.inf, 0.0)
        if not (isinstance(max_time, Real) and max_time > 0):
            raise UqsaError(f"max_time must be a positive number of seconds, not {max_time!r}")
        now = time.monotonic()
        at = min(now + max_time, limit())
        return cls(at, max(at - now, 0.0))

    def moved(self, share: float) -> Deadline:
        """Later by this share of the time allowed, or earlier if it is negative."""
        return self._replace(at=self.at + share * self.allowed)

    def passed(self) -> bool:
        """On any rank, so all must ask together."""
        return mpi.past(self.at)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Within this, it is the limit in force."""
        token = _in_force.set(self.at)
        try:
            yield
        finally:
            _in_force.reset(token)

    def with_grace(self) -> AbstractContextManager[None]:
        """As `enforced`, but with `GRACE` more from the deadline, or from now if that is later."""
        return self._replace(at=max(self.at, time.monotonic()) + GRACE).enforced()


def limit() -> float:
    """The limit in force. A thread does not inherit it."""
    return _in_force.get()


def check_time() -> None:
    """Raises if any rank is past the limit in force, so all must ask together."""
    if limit() < math.inf and mpi.past(limit()):
        raise TimeLimitError


def check_own_time() -> None:
    """For work that does not ask other ranks."""
    if time.monotonic() > limit():
        raise TimeLimitError
