"""The sampler's C, which one process loads once."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from uqsa.core.abi import current_abi
from uqsa.core.errors import UqsaError
from uqsa.engine.library import Library
from uqsa.model.model import Model

_loaded: list[Library] = []


def load(model: Model | None) -> bool:
    """Whether it can be had: from the model's compiled folder, the cache or the C compiler."""
    if model and not _loaded:
        with suppress(UqsaError):
            if (stored := model.libraries["flow"]).abi is current_abi("flow/flow.h"):
                _loaded.append(stored)
    with suppress(UqsaError):
        library()
    return bool(_loaded)


def library() -> Library:
    if not _loaded:
        from uqsa.api import flow_library

        _loaded.append(flow_library())
    return _loaded[0]


@cache
def _void() -> Any:
    return library().abi.ffi.typeof("void *")


def address(array: np.ndarray[Any, Any]) -> Any:
    """It does not keep the array alive."""
    ffi = library().abi.ffi
    return ffi.cast(_void(), ffi.from_buffer(array))


def structure(name: str, fields: Mapping[str, Any]) -> Any:
    """A pointer to a new structure of flow.h. The caller keeps the arrays in it alive."""
    return library().abi.ffi.new(f"{name} *", _as_c(fields))


def _as_c(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_c(item) for name, item in value.items()}
    return address(value) if isinstance(value, np.ndarray) else value
