"""The compiler's driver: from a description to a cached kernel, and to the runtime's problem."""

import dataclasses
import importlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path

import sympy

from uqsa.core import cpu
from uqsa.core.data.problem import Problem, Section
from uqsa.core.disk.cache import (
    cache_folder,
    digest,
)
from uqsa.core.errors import UqsaError
from uqsa.core.structure import Structure
from uqsa_compiler import toolchain
from uqsa_compiler.flow import FLOW, flow_kernel
from uqsa_compiler.frontend import additions
from uqsa_compiler.frontend.description import Description, Output
from uqsa_compiler.frontend.problem import problem_of
from uqsa_compiler.frontend.readouts import with_fillers

KERNELS = {
    "simulate": "uqsa_compiler.kernels.ode",
    "derivatives": "uqsa_compiler.kernels.sensitivities",
    "gradient": "uqsa_compiler.kernels.adjoint",
    "stochastic": "uqsa_compiler.kernels.stochastic",
    "gsl": "uqsa_compiler.kernels.standalone",
}
"""The module that makes each kernel, with `generate(description) -> rendering.Generated`."""

_NOT_CODE = {"unit", "role", "detection_limit", "increment", "scale_per", "offset_per"}


class Builder:
    """Builds a model's kernels when they are first needed."""

    def __init__(self, description: Description, target: str | None = None) -> None:
        self.description, self.target = description, target
        self.equations = equations_digest(description)
        self._network: list[Section] = []

    def problem(self) -> Problem:
        model = self.description
        equations = (
            equations_digest(_as_hashed(model)) if model.origin.whole_moles else self.equations
        )
        return replace(problem_of(model), equations=equations, network=self.network)

    def with_outputs(self, formulas: Mapping[str, str], usable: Collection[str]) -> "Builder":
        return Builder(additions.with_outputs(self.description, formulas, usable), self.target)

    def with_variables(self, formulas: Sequence[str], usable: Collection[str]) -> "Builder":
        return Builder(additions.with_variables(self.description, formulas, usable), self.target)

    def builder(self) -> "Builder":
        return self

    def rules(self) -> dict[str, str]:
        from uqsa_compiler.formats.infix import rules_as_text

        return rules_as_text(self.description)

    def network(self) -> list[Section]:
        from uqsa_compiler.analysis.listing import list_network

        self._network = self._network or list_network(self.description)
        return self._network

    def structure(self, problem: Problem, work: float) -> Structure:
        from uqsa_compiler.analysis.identifiability.rank import structure_of

        return structure_of(self.description, problem, work)

    def kernel(self, kind: str) -> Path:
        """The cached folder that holds a kernel's C, library and manifest, all of them intact."""
        target = self.target or cpu.best_target()
        if kind == FLOW:
            return flow_kernel(target)

        def build(folder: Path) -> None:
            module = importlib.import_module(KERNELS[kind])
            files, units, manifest = module.generate(self.description)
            toolchain.publish_kernel(folder, files, units, target, manifest.to_json())
            with suppress(OSError):
                _mark_of_solver(kind, target).touch()

        return toolchain.cached_kernel(kind, (self.equations, _generator()), target, build)

    @staticmethod
    def rebuild(folder: Path, units: Sequence[str]) -> Path:
        return toolchain.rebuilt_library(folder, units, cpu.best_target())


def _mark_of_solver(kind: str, target: str) -> Path:
    """An empty file, which is quicker to find than the solver's objects. Only speed needs it."""
    key = digest(_generator(), toolchain.fingerprint(target))
    return cache_folder() / "objects" / f"{kind}-{key}"


@contextmanager
def solvers_ahead() -> Iterator[None]:
    """Within this, the solvers for a fit are compiled in the background, if the cache lacks them.

    They take longer than all else in a first run, and do not depend on the model.
    """
    target = cpu.best_target()
    with ExitStack() as compilers:
        with suppress(UqsaError, OSError):  # building the kernel will say so
            for kind, folder in (("derivatives", "sensitivities"), ("simulate", "ode")):
                if not _mark_of_solver(kind, target).exists():
                    from uqsa_compiler.kernels import methods, rendering

                    files, units = rendering.render_solver(folder, methods.DEFAULT, {})
                    compilers.enter_context(toolchain.compiling_ahead(files, units, target))
        yield


def _as_hashed(model: Description) -> Description:
    """Stored results know the laws of whole moles as propensities, a mark that no ODE reads.

    The key of the cache has the true marks, since the stochastic kernel does.
    """
    marked = set(model.origin.whole_moles)
    reactions = (replace(r, propensity=True) if r.name in marked else r for r in model.reactions)
    return replace(model, reactions=tuple(reactions))


def equations_digest(description: Description) -> str:
    """Covers the formulas and names, and none of the numbers that are set at run time."""

    def essence(item: object) -> object:
        if isinstance(item, sympy.Basic):
            if item.is_Atom:
                return (
                    float(item) if item.is_Float else (item.is_Symbol, getattr(item, "name", item))
                )
            return type(item).__name__, *map(essence, item.args)
        if isinstance(item, tuple):
            return [essence(part) for part in item]
        if dataclasses.is_dataclass(item):
            fields = {f.name: getattr(item, f.name) for f in dataclasses.fields(item) if f.compare}
            if not isinstance(fields.get("value"), sympy.Expr):
                fields.pop("value", None)
            if isinstance(
                item, Output
            ):  # stored results know a plain one by what it has always had
                fields = {name: x for name, x in fields.items() if name != "shape" or x is not None}
            return [essence(value) for name, value in fields.items() if name not in _NOT_CODE]
        return item

    description = with_fillers(description)
    run_time = {"name", "parameters", "experiments", "remarks", "sources", "origin"}
    run_time |= {"molarity", "litres", "seconds", "presentation"}
    parts = (f.name for f in dataclasses.fields(description) if f.name not in run_time)
    return digest([essence(getattr(description, part)) for part in parts])


@cache
def _generator() -> str:
    """Covers the code generator and the templates, so that a new uqsa never uses an old build."""
    compiler, templates = (
        Path(str(resources.files(name))) for name in ("uqsa_compiler", "uqsa_templates")
    )
    files = [f for f in compiler.rglob("*.py") if not f.is_relative_to(compiler / "formats")]
    files += [f for f in templates.rglob("*") if f.suffix in (".c", ".h", ".j2")]
    files = [f for f in files if f.parent != templates / FLOW]  # no part of a model's kernels
    return digest(sympy.__version__, [(f.name, f.read_bytes()) for f in sorted(files)])
