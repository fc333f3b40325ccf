"""How fast the sweeps go. It reads the clock, so it serves messages and never decisions."""

import math
import time
from collections import deque

_REMEMBERED = 100  # blocks


class Pace:
    def __init__(self) -> None:
        self._marks: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED)

    def note(self, sweeps: int) -> None:
        """So many have been made by now. Fewer than before are those of another course."""
        if self._marks and sweeps < self._marks[-1][0]:
            self._marks.clear()
        self._marks.append((sweeps, time.perf_counter()))

    def seconds_for(self, sweeps: float | None) -> float | None:
        """None if that cannot be told."""
        if not self._marks or sweeps is None or not math.isfinite(sweeps):
            return None
        (first, began), (last, now) = self._marks[0], self._marks[-1]
        return sweeps * (now - began) / (last - first) if last > first else None


def spoken(seconds: float) -> str:
    """To two figures at most."""
    unit, name = (3600, "h") if seconds > 5400 else (60, "min") if seconds > 90 else (1, "s")
    return f"{float(f'{math.ceil(seconds / unit):.2g}'):,.0f} {name}"
