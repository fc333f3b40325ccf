"""The compiler's driver: from a description to a cached kernel, and to the runtime's problem."""

import dataclasses
import importlib
import json
import math
import shutil
from functools import cache
from importlib import resources
from pathlib import Path

import sympy

from uqsa import cpu, ranks
from uqsa.files import staged
from uqsa.library import KERNEL_FILE, library_name
from uqsa.problem import Problem, Section
from uqsa_compiler import toolchain
from uqsa_compiler.description import Description

KERNELS = {
    "simulate": "uqsa_compiler.simulation",
    "derivatives": "uqsa_compiler.sensitivities",
    "stochastic": "uqsa_compiler.stochastic",
    "gsl": "uqsa_compiler.standalone",
}
"""The module that makes each kernel, with `generate(description) -> rendering.Generated`."""


class Builder:
    """Builds a model's kernels when they are first needed."""

    def __init__(self, description: Description, target: str | None = None) -> None:
        self.description, self.target = description, target
        self.equations = equations_digest(description)
        self._network: list[Section] = []

    def problem(self) -> Problem:
        description = self.description
        values = {
            n: math.nan if _is_formula(x) else float(x) for n, x in description.values.items()
        }
        return Problem(
            name=description.name,
            equations=self.equations,
            species=tuple(species.name for species in description.species),
            values=values,
            parameters=description.parameters,
            experiments=description.experiments,
            molarity=description.molarity,
            litres=description.litres,
            remarks=description.remarks,
            network=self.network,
        )

    def checked_problem(self) -> Problem:
        """With its data checked and its noise parameters, for uses that need no kernel."""
        outputs = {
            output.name: {**vars(output), "noise": -1 if output.noise is None else 0}
            for output in self.description.outputs
        }
        return self.problem().with_experiments(self.description.experiments, outputs)

    def network(self) -> list[Section]:
        from uqsa_compiler.writers.network import list_network

        self._network = self._network or list_network(self.description)
        return self._network

    def kernel(self, kind: str) -> Path:
        """The cached folder that holds a kernel's C, library and interface."""
        target = self.target or cpu.best_target()
        key = toolchain.digest(self.equations, _generator(kind), toolchain.fingerprint(target))
        folder = toolchain.cache_folder() / f"{kind}-{key}"
        if not (folder / KERNEL_FILE).exists():
            with toolchain.lock(folder), ranks.alone():
                if not (folder / KERNEL_FILE).exists():  # else another process was quicker
                    self._build(kind, target, folder)
        return folder

    def _build(self, kind: str, target: str, folder: Path) -> None:
        files, units, interface = importlib.import_module(KERNELS[kind]).generate(self.description)
        record = {"target": target, "units": units, "interface": interface}
        with staged(folder) as draft:
            draft.mkdir()
            for name, text in {**files, KERNEL_FILE: json.dumps(record)}.items():
                (draft / name).write_text(text, "utf-8")
            toolchain.build_library(draft, library_name(folder), units, target)
            shutil.rmtree(folder, ignore_errors=True)  # what a cleaner of old files left of it


def _is_formula(value: object) -> bool:
    return isinstance(value, sympy.Expr)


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
            if not _is_formula(fields.get("value")):
                fields.pop("value", None)
            return [
                essence(value) for name, value in fields.items() if name not in ("unit", "role")
            ]
        return item

    run_time = ("name", "parameters", "experiments", "molarity", "litres", "remarks")
    parts = (f.name for f in dataclasses.fields(description) if f.name not in run_time)
    return toolchain.digest([essence(getattr(description, part)) for part in parts])


@cache
def _generator(kind: str) -> str:
    """Covers the code generator and the templates, so that a new uqsa never uses an old build."""
    packages = [Path(str(resources.files(name))) for name in ("uqsa_compiler", "uqsa_templates")]
    own = KERNELS[kind].rpartition(".")[2]
    files = [
        f
        for package in packages
        for part in ("", own)
        for f in sorted((package / part).glob("*.*"))
    ]
    return toolchain.digest(sympy.__version__, [file.read_bytes() for file in files])
