"""Compiled folders on other processors, platforms and versions, and when they are damaged."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import uqsa
import uqsa_templates
from sbml_files import math, sbml
from uqsa.cli import compile_main
from uqsa.core import cpu
from uqsa.core.abi import Abi
from uqsa.core.disk.cache import library_name
from uqsa.core.errors import NotApplicableError
from uqsa_compiler.build import KERNELS, Builder
from uqsa_compiler.formats.reading import read

CHECK = "import sys, uqsa; print(uqsa.load(sys.argv[1]).log_likelihood())"
COMPILE = "import sys, uqsa.cli; sys.exit(uqsa.cli.compile_main())"


def compiled(source, folder, *options):
    assert compile_main([str(source), "-o", str(folder), *options]) == 0
    return folder


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


@pytest.fixture
def kernel(tmp_path):
    return next(compiled("AKAR4", tmp_path / "model", "--only", "simulate").glob("simulate-*"))


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(uqsa.compile("AKAR4").log_likelihood(), rel=1e-6)


def test_every_kernel_works_from_the_folder_without_a_compiler(gsl, tmp_path, monkeypatch):
    folder = compiled("AKAR4", tmp_path / "model")
    assert sorted(path.name.split("-")[0] for path in folder.glob("*-*")) == sorted(
        [*KERNELS, "flow"]
    )
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("UQSA_CACHE", str(tmp_path / "empty"))
    model = uqsa.load(folder)
    checked = model.simulate(solver="gsl:msbdf", rtol=1e-9)
    assert_allclose(checked.values, model.simulate().values, rtol=1e-5)
    assert model.derivatives().log_likelihood == pytest.approx(model.log_likelihood(), rel=1e-4)
    assert_allclose(model.gradient()[1], model.derivatives().gradient, rtol=1e-3)


def test_a_kernel_that_the_folder_lacks_is_built_from_its_description(kernel, monkeypatch):
    before, fresh = sorted(kernel.parent.iterdir()), uqsa.compile("AKAR4").derivatives()
    monkeypatch.setenv("UQSA_CACHE", str(kernel.parent.parent / "empty"))
    model = pickle.loads(pickle.dumps(uqsa.load(kernel.parent)))
    assert model.derivatives().gradient.tolist() == fresh.gradient.tolist()
    assert sorted(kernel.parent.iterdir()) == before


def test_a_kernel_that_is_left_out_says_why(tmp_path, capsys):
    source = tmp_path / "ruled.xml"
    rule = f'<listOfRules><rateRule variable="k">{math("-k")}</rateRule></listOfRules>'
    parameter = '<parameter id="k" value="0.5" constant="false"/>'
    source.write_text(sbml(parameters=parameter, more=rule))
    model = uqsa.load(compiled(source, tmp_path / "ruled"))
    assert "no stochastic kernel" in capsys.readouterr().err
    with pytest.raises(NotApplicableError, match="'k' follows a rate rule"):
        model.kernels.kernel("stochastic")
    assert compile_main([str(source), "-o", str(tmp_path / "no"), "--only", "stochastic"]) == 2
    assert not (tmp_path / "no").exists()


def test_builds_for_each_processor_agree():
    description = read(uqsa.example("AKAP79"))
    results = []
    for target in cpu.supported_targets():
        builder = Builder(description, target)
        model = uqsa.Model(builder.problem(), builder).with_experiments(description.experiments)
        results.append(model.simulate(model.prior.sample(9, seed=1), rtol=1e-8).values)
    assert np.isfinite(results).all()
    for values in results[:-1]:
        assert_allclose(values, results[-1], rtol=1e-7)


@pytest.mark.skipif(cpu.best_target() == "portable", reason="no processor is older than this one")
def test_an_older_processor_rebuilds_or_refuses_and_runs_a_portable_folder(kernel, expected):
    found = np.show_config(mode="dicts")["SIMD Extensions"]["found"]
    older = {"NPY_DISABLE_CPU_FEATURES": " ".join(found)}
    before = sorted(kernel.iterdir())
    assert float(python(CHECK, kernel.parent, **older).communicate()[0]) == expected
    assert sorted(kernel.iterdir()) == before
    older["CC"] = "no-such-compiler"
    message = python(CHECK, kernel.parent, **older).communicate()[1]
    assert "which this one lacks" in message
    assert "--portable" in message
    compiled("AKAR4", kernel.parent, "--only", "simulate", "--portable")
    assert float(python(CHECK, kernel.parent, **older).communicate()[0]) == expected


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 5000)])
def test_a_missing_or_cut_library_is_rebuilt(kernel, expected, damage):
    library = kernel / library_name(kernel)
    whole = library.read_bytes()
    damage(library)
    assert uqsa.load(kernel.parent).log_likelihood() == expected
    compiled("AKAR4", kernel.parent, "--only", "simulate")
    assert library.read_bytes() == whole


def test_a_header_that_the_library_was_not_built_with_is_refused(kernel):
    header = kernel / "uqsa.h"
    header.write_text(header.read_text().replace("double rtol, atol;", "double atol, rtol;"))
    with pytest.raises(uqsa.UqsaError, match=r"damaged.*compile the model again"):
        uqsa.load(kernel.parent)


@pytest.mark.parametrize("field", ["version", "kernels", "problem"])
def test_a_damaged_manifest_is_refused(kernel, field):
    manifest = kernel.parent / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {field: 99}))
    with pytest.raises(uqsa.UqsaError, match="compile the model again"):
        uqsa.load(kernel.parent)
    uqsa.load(compiled("AKAR4", kernel.parent, "--only", "simulate"))


def test_a_loaded_model_outlives_its_folder_being_recompiled(tmp_path, monkeypatch):
    folder = compiled("AKAR4", tmp_path / "model", "--only", "gsl")
    monkeypatch.setenv("UQSA_CACHE", str(tmp_path / "elsewhere"))
    first = uqsa.load(folder)
    assert uqsa.load(compiled("Spike", folder, "--only", "simulate")).name == "Spike"
    assert len(list(folder.glob("*-*"))) == 1
    assert "AKAR4p" in first.ode(experiment="25nM").states


def test_processes_that_write_one_folder_at_once_leave_one_whole_model(tmp_path):
    folder = tmp_path / "model"
    arguments = ["-o", folder, "--only", "simulate"]
    writers = [python(COMPILE, name, *arguments) for name in ("AKAR4", "Spike", "AKAR4")]
    assert [writer.communicate()[1] for writer in writers] == [""] * 3
    model = uqsa.load(folder)
    kept = {folder / "__init__.py", folder / "manifest.json", model.kernels.kernel("simulate")}
    assert set(folder.iterdir()) == kept
    assert model.log_likelihood() == uqsa.compile(model.name).log_likelihood()


def test_a_folder_outlives_a_header_that_has_grown(tmp_path, kernel):
    """As a later version would see it: with more constants, and new fields ahead of the old."""
    package = shutil.copytree(uqsa_templates.__path__[0], tmp_path / "later" / "uqsa_templates")
    header = package / "abi" / "uqsa.h"
    grown = header.read_text().replace(
        "  int64_t n_vectors;", "  double added;\n  int64_t n_vectors;"
    )
    grown = grown.replace("  int64_t n_points;", "  double added;\n  int64_t n_points;")
    header.write_text(
        grown.replace("enum uqsa_action_kind", "enum { ADDED };\nenum uqsa_action_kind")
    )
    path = os.pathsep.join([str(package.parent), *sys.path])
    check = f"from uqsa.core.abi import constants; constants.ADDED; {CHECK}"
    printed = python(check, kernel.parent, PYTHONPATH=path, CC="no-such-compiler").communicate()
    assert float(printed[0]) == uqsa.load(kernel.parent).log_likelihood()


def test_a_field_that_an_older_header_lacks_may_be_zero_and_nothing_else():
    older = Abi("typedef struct { int kept; } thing;")
    assert older.new("thing", [{"kept": 3, "added": 0}])[0].kept == 3
    with pytest.raises(uqsa.UqsaError, match="run uqsa-compile on the model again"):
        older.new("thing", [{"kept": 3, "added": 1}])
