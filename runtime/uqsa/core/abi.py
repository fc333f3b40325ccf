"""The C declarations through which kernels are called, in this version of uqsa or an earlier one.

A kernel is called through the headers in its own folder, so uqsa.h may grow. Two rules keep that
sound: a constant never changes its value, and a new field is 0 where an older kernel would do.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from uqsa.core.errors import UqsaError

# Today's name for each that version 1 of uqsa.h had another for.
_TYPES_1 = {"laplace": "family", "uqsa_chance": "uqsa_ssa_options", "chance": "ssa"}
_FUNCTIONS_1 = {"uqsa_create": "uqsa_hire", "uqsa_destroy": "uqsa_dismiss"}


class Abi:
    def __init__(self, declarations: str) -> None:
        found = re.search(r"UQSA_ABI = (\d+)", declarations)
        self.version = int(found[1]) if found else 0
        if self.version == 1:
            declarations = re.sub(r"\w+", lambda m: _TYPES_1.get(m[0], m[0]), declarations)
        self.ffi: Any = cffi.FFI()
        self.ffi.cdef(declarations)
        self.record_type = cache(self._record_type)

    def symbol(self, function: str) -> str:
        """What a function is called in libraries of this version."""
        return _FUNCTIONS_1.get(function, function) if self.version == 1 else function

    def new(self, structure: str, items: Sequence[Mapping[str, Any]]) -> Any:
        """An array of a structure, from each item's fields by name."""
        try:
            return self.ffi.new(f"{structure}[]", items)
        except KeyError:
            return self.ffi.new(f"{structure}[]", [self._known(structure, x) for x in items])

    def _known(self, structure: str, item: Mapping[str, Any]) -> dict[str, Any]:
        fields = dict(self.ffi.typeof(structure).fields)
        for name in item.keys() - fields:
            if item[name]:
                raise UqsaError(
                    f"an earlier version of uqsa compiled this model, and its kernels lack what is "
                    f"asked for here ({structure}.{name}); run uqsa-compile on the model again"
                )
        return {name: value for name, value in item.items() if name in fields}

    def _record_type(self, structure: str) -> np.dtype[np.void]:
        """A structure of numbers, for NumPy."""
        kind = self.ffi.typeof(structure)
        fields = {name: (f.type.cname.removesuffix("_t"), f.offset) for name, f in kind.fields}
        formats, offsets = zip(*fields.values(), strict=True)
        layout = {"names": [*fields], "formats": formats, "offsets": offsets}
        return np.dtype({**layout, "itemsize": self.ffi.sizeof(kind)})  # type: ignore[call-overload,no-any-return]


def _declarations(*headers: str) -> str:
    """The text of headers without comments, directives and layout."""
    return " ".join(re.sub(r"(?s:/\*.*?\*/)|(?m:^#.*)", "", "\n".join(headers)).split())


def declarations_of(kernel: Path) -> str:
    """Those of the headers in a kernel's folder."""
    others = (kernel / name for name in ("driver.h", "binding.h", "flow.h"))
    headers = [kernel / "uqsa.h", *filter(Path.exists, others)]
    return _declarations(*(header.read_text("utf-8") for header in headers))


@cache
def abi_of(declarations: str) -> Abi:
    return Abi(declarations)


def current_abi(*more: str) -> Abi:
    """Of this version's uqsa.h, with `more` headers by their paths among the templates."""
    headers = (resources.files("uqsa_templates") / path for path in ("abi/uqsa.h", *more))
    return abi_of(_declarations(*(header.read_text("utf-8") for header in headers)))


CURRENT = current_abi()
constants: Any = CURRENT.ffi.dlopen(None if sys.platform != "win32" else "kernel32")
