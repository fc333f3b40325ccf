"""The C lies in layers: a folder uses only itself and those before it, or a declared hook."""

import subprocess
from importlib import resources
from pathlib import Path

import pytest

from small_models import describe
from uqsa_compiler import toolchain
from uqsa_compiler.kernels import adjoint, sensitivities, stochastic
from uqsa_compiler.kernels.rendering import noise_sources
from uqsa_compiler.kernels.sources import gather_sources, included_by

LAYERS = [
    "abi",
    "simd",
    "batch",
    "events",
    "ode",
    "sensitivities",
    "adjoint",
    "stochastic",
    "flow",
    "standalone",
]
TOP = Path(str(resources.files("uqsa_templates")))
FILES = sorted(path for path in TOP.rglob("*") if path.suffix in (".c", ".h", ".j2"))


def layer(path):
    return LAYERS.index(path.relative_to(TOP).parts[0])


def test_a_folder_includes_only_those_before_it():
    layers = {path.name.removesuffix(".j2"): layer(path) for path in FILES}
    layers["equations.c"] = layers["{{ header }}"] = LAYERS.index("standalone")  # both generated
    includes = [(path, name) for path in FILES for name in included_by(path.read_text("utf-8"))]
    assert {layer(path) for path, _ in includes} == set(range(1, len(LAYERS)))
    assert [(path.name, name) for path, name in includes if layers[name] > layer(path)] == []


@pytest.mark.parametrize("kernel", [sensitivities, adjoint, stochastic])
def test_each_part_of_a_solver_includes_what_it_uses(kernel, tmp_path):
    """Or it could reach into a later folder by the order in which a solver includes its parts."""
    generated = kernel.generate(describe({"A": 9}, {"k": 1}, ["A -> : k*A"]))
    for name, text in generated.files.items():
        (tmp_path / name).write_text(text, "utf-8")
    tables = dict.fromkeys(("tableau.h", "operations.h"), "") | noise_sources()
    parts = gather_sources(tables, *generated.units).keys() - tables.keys()
    includers = [tmp_path / f"only_{name}.c" for name in parts]
    for name, includer in zip(parts, includers, strict=True):
        includer.write_text(f'#include "{name}"\n')
    # Only the front end runs, as the hooks have no definitions here.
    flags = [*toolchain.FLAGS, "-fsyntax-only", "-Werror=implicit-function-declaration"]
    done = subprocess.run(["cc", *flags, *includers], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
