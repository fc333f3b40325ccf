"""No source drops out of a kernel or of a cache's key, and none replaces another."""

import ctypes
import shutil
import sys
import time
from contextlib import nullcontext
from importlib import resources

import pytest

from small_models import describe
from uqsa.core.cpu import best_target
from uqsa_compiler import build, toolchain
from uqsa_compiler.flow import flow_kernel
from uqsa_compiler.kernels import ode, sensitivities, stochastic
from uqsa_compiler.kernels.sources import gather_sources


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """A copy of the generator and the templates, which is found in their place."""
    for name in ("uqsa_compiler", "uqsa_templates"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(str(resources.files(name)), tmp_path / name, ignore=ignore)
    monkeypatch.setattr(resources, "files", lambda name: tmp_path / name)
    return tmp_path


def test_editing_or_adding_a_file_in_any_folder_changes_the_key(packages):
    readers = packages / "uqsa_compiler" / "formats"  # all that they give is in the description
    sources = [*packages.glob("uqsa_compiler/**/*.py"), *packages.glob("uqsa_templates/*/**/*.*")]
    sources = [p for p in sources if p.parent != packages / "uqsa_templates" / "flow"]  # see below
    kinds = {(p.parent, p.suffix): p for p in sources if not p.is_relative_to(readers)}
    assert {suffix for _, suffix in kinds} == {".py", ".c", ".h", ".j2"}
    keys = [build._generator.__wrapped__()]
    for (folder, suffix), path in kinds.items():
        (folder / "nested").mkdir(exist_ok=True)
        for changed in (path, folder / f"added{suffix}", folder / "nested" / f"added{suffix}"):
            with changed.open("a") as file:
                file.write("\n")
            keys.append(build._generator.__wrapped__())
    assert len(set(keys)) == len(keys)


def test_editing_the_samplers_c_changes_its_key_and_no_models(packages, monkeypatch):
    monkeypatch.setattr(toolchain, "cached_kernel", lambda kind, content, *_: repr(content))
    keys, of_models = [flow_kernel("portable")], build._generator.__wrapped__()
    for path in (packages / "uqsa_templates" / "flow").glob("*.h"):
        with path.open("a") as file:
            file.write("\n")
        keys.append(flow_kernel("portable"))
    assert len(set(keys)) == len(keys) > 1
    assert build._generator.__wrapped__() == of_models


def test_a_file_in_a_nested_folder_is_found(packages):
    nested = packages / "uqsa_templates" / "ode" / "nested"
    nested.mkdir()
    (nested / "part.h").write_text('#include "vector.h"\n')
    assert set(gather_sources({"a.c": '#include "part.h"\n'})) == {"a.c", "part.h", "vector.h"}


def test_two_files_of_one_name_are_refused(packages):
    with pytest.raises(ValueError, match="names of templates"):
        gather_sources({"vector.h": ""})
    (packages / "uqsa_templates" / "stochastic" / "events.h").write_text("")
    with pytest.raises(ValueError, match=r"events\.h have one name"):
        gather_sources({}, "vector.h")


def test_a_kernel_holds_only_what_it_needs():
    decay = describe({"A": 9}, {"k": 1}, ["A -> : k*A"])
    parts = {"rosenbrock.h", "tangents.h", "tau_leap.h", "driver.h"}
    assert parts & ode.generate(decay).files.keys() == {"rosenbrock.h"}
    assert parts & stochastic.generate(decay).files.keys() == {"tau_leap.h"}


@pytest.mark.parametrize("included", ["part.h", "part.c"])
def test_a_shared_unit_is_compiled_again_when_what_it_includes_changes(included, tmp_path):
    (tmp_path / "model.c").write_text("")
    (tmp_path / "unit.c").write_text(f'#include "{included}"\n')
    for number in (1, 2):
        exported = '__attribute__((visibility("default")))'
        (tmp_path / included).write_text(f"{exported} int number(void) {{ return {number}; }}\n")
        toolchain.build_library(tmp_path, f"{number}.so", ["unit.c"], best_target())
        assert ctypes.CDLL(str(tmp_path / f"{number}.so")).number() == number


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UQSA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "objects"


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def test_a_unit_that_was_compiled_ahead_serves_a_kernel_with_other_files(own_cache, tmp_path):
    unit = '__attribute__((visibility("default"))) int number(void) { return 7; }\n'
    with toolchain.compiling_ahead({"unit.c": unit}, ["unit.c"], best_target()):
        wait_for(lambda: list(own_cache.glob("[!.]*.o")))
    before = {path: path.stat().st_ino for path in own_cache.iterdir()}
    for name, text in {"unit.c": unit, "model.c": "", "other.h": "int other;"}.items():
        (tmp_path / name).write_text(text)
    toolchain.build_library(tmp_path, "seven.so", ["unit.c"], best_target())
    assert ctypes.CDLL(str(tmp_path / "seven.so")).number() == 7
    assert {path: path.stat().st_ino for path in own_cache.iterdir()} == before


def test_a_compiler_that_is_ahead_ends_with_the_command(own_cache, tmp_path, monkeypatch):
    slow = "import pathlib, sys, time; pathlib.Path(sys.argv[1]).touch(); time.sleep(60)"
    slow += "; pathlib.Path(sys.argv[-1]).touch()"
    command = [sys.executable, "-c", slow, str(tmp_path / "started")]
    monkeypatch.setattr(toolchain, "compiler", lambda: command)
    with toolchain.compiling_ahead({"a.c": "", "b.c": ""}, ["a.c", "b.c"], best_target()):
        wait_for((tmp_path / "started").exists)
    assert not list(own_cache.iterdir())


def test_the_solvers_that_are_compiled_ahead_are_those_of_the_kernels(own_cache, monkeypatch):
    ahead = []
    monkeypatch.setattr(toolchain, "compiling_ahead", lambda *x: nullcontext(ahead.append(x)))
    with build.solvers_ahead():
        decay = describe({"A": 9}, {"k": 1}, ["A -> : k*A"])
    for (files, units, target), kernel in zip(ahead, (sensitivities, ode), strict=True):
        whole = kernel.generate(decay)
        early, late = (
            {name: text.encode() for name, text in x.items()} for x in (files, whole.files)
        )
        assert units == whole.units
        for unit in units:
            assert toolchain._object_of(unit, early, target) == toolchain._object_of(
                unit, late, target
            )
