"""Loads a kernel: a folder with generated C, the library built from it, and `kernel.json`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import cffi

from uqsa.core.abi import CURRENT, abi_of, declarations_of
from uqsa.core.cpu import supported_targets
from uqsa.core.data.problem import Problem
from uqsa.core.disk.cache import digest, is_intact, kernel_record, library_name, sources_digest
from uqsa.core.errors import UqsaError
from uqsa.core.manifest import Manifest
from uqsa.core.structure import Structure

Rebuild = Callable[[Path, Sequence[str]], Path]
"""Makes a library for this processor from the C in a kernel's folder, given its units."""


class Kernels(Protocol):
    """Where a model's kernels come from: the compiler, or a compiled folder."""

    def kernel(self, kind: str) -> Path:
        """The folder of a kernel, built now if need be."""

    @property
    def rebuild(self) -> Rebuild: ...

    def builder(self) -> "Compiler":
        """What has the model's formulas."""


class Compiler(Kernels, Protocol):
    """Further formulas are text, which may name the outputs that are `usable`."""

    @property
    def description(self) -> Any: ...

    def problem(self) -> Problem: ...

    def rules(self) -> dict[str, str]:
        """What names stand for, as far as `core.data.formulas` can say it."""

    def structure(self, problem: Problem, work: float) -> Structure: ...

    def with_outputs(self, formulas: Mapping[str, str], usable: Collection[str]) -> "Compiler": ...

    def with_variables(self, formulas: Sequence[str], usable: Collection[str]) -> "Compiler": ...


class Library:
    """Its attributes `uqsa_...` are the functions of its headers, by today's names."""

    def __init__(self, folder: Path, rebuild: Rebuild) -> None:
        try:
            record = kernel_record(folder)
            declarations = declarations_of(folder)
            if record.get("declarations") not in (None, digest(declarations)):
                raise ValueError("its headers are not those that it was built with")
            self.abi = abi_of(declarations)
            if self.abi.version > CURRENT.version:
                raise UqsaError(f"a later version of uqsa built {folder}; compile the model again")
            if record["interface"] is not None:  # the sampler's kernel belongs to no model
                self.manifest = Manifest.from_json(record["interface"])
            target, units = record["target"], record["units"]
        except (OSError, ValueError, KeyError, TypeError, AttributeError, cffi.CDefError) as error:
            problem = f"{folder} is damaged ({error}); delete it, and compile the model again"
            raise UqsaError(problem) from None

        def rebuilt() -> Path:
            if record.get("sources") not in (None, sources_digest(folder)):
                raise UqsaError("that is damaged or was edited; compile the model again")
            return rebuild(folder, units)

        self._handle = _open(self.abi.ffi, folder, target, rebuilt)

    def __getattr__(self, function: str) -> Any:
        vars(self)[function] = found = getattr(self._handle, self.abi.symbol(function))
        return found


def _open(ffi: Any, folder: Path, target: str, rebuild: Callable[[], Path]) -> Any:
    path = folder / library_name(folder)
    if target not in supported_targets():
        fault = f"was built for a processor with {target}, which this one lacks"
    elif not path.exists():
        fault = "has no library for this platform"
    elif not is_intact(path):
        fault = "has a damaged library"
    else:
        try:
            return ffi.dlopen(str(path))
        except OSError as error:  # built against a newer C library, say
            fault = f"has a library that does not load here ({error})"
    try:
        return ffi.dlopen(str(rebuild()))
    except (UqsaError, OSError) as error:
        raise UqsaError(
            f"{folder} {fault}, and building it again from its C failed: {error}\n"
            "`uqsa-compile --portable` makes a folder for every processor of one platform"
        ) from None


_loaded: dict[Path, Library] = {}


class Libraries(dict[str, Library]):
    """A model's libraries by kind of kernel, each built and loaded at first use."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels

    def __missing__(self, kind: str) -> Library:
        folder = self._kernels.kernel(kind)
        if folder not in _loaded:
            _loaded[folder] = Library(folder, self._kernels.rebuild)
        self[kind] = _loaded[folder]
        return self[kind]
