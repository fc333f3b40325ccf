"""Checks of arguments that several functions share."""

import inspect
from collections.abc import Callable, Collection, Iterable
from numbers import Integral
from typing import Any

from uqsa.core.errors import UqsaError, suggestion


def check_count(name: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise UqsaError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def check_level(level: float, name: str = "level") -> None:
    if not 0 < level < 1:
        raise UqsaError(f"{name} must lie between 0 and 1, such as 0.95, not {level}")


def check_options(
    given: Iterable[str], known: Collection[str], of: str, beside: Callable[..., Any] | None = None
) -> None:
    """For keywords that a function passes on. A slip may also be for one `beside` them, its own."""
    for name in given:
        if name not in known:
            own = inspect.signature(beside).parameters if beside else ()
            listed = f"; it takes {', '.join(known)}" * bool(known)
            hint = suggestion(name, [*known, *own]) or listed
            raise UqsaError(f"{name}= is not an option of {of}{hint}")
