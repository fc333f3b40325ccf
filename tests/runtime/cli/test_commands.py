"""`uqsa simulate` and `uqsa-compile`, the cache, and what bad input does to them."""

import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import uqsa
from small_models import build
from uqsa.cli import compile_main, main
from uqsa.identify import remembered
from uqsa_compiler import toolchain


@pytest.fixture
def tables(tmp_path):
    return shutil.copytree(uqsa.example("AKAR4"), tmp_path / "AKAR4")


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new, 1), "utf-8")


def python(script, folder, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE
    )


def test_simulate_prints_tidy_rows(capsys):
    assert main(["simulate", "AKAR4"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")
    assert list(table.columns) == ["experiment", "row", "time", "output", "value"]
    assert table["value"].to_numpy() == pytest.approx(
        uqsa.compile("AKAR4").simulate().values, rel=1e-15
    )


def test_a_compiled_folder_imports_without_the_compiler(tmp_path):
    assert compile_main(["AKAR4", "-o", str(tmp_path / "built"), "--only", "simulate"]) == 0
    assert list((tmp_path / "built").glob("simulate-*/model.c"))
    script = """import sys
from built import model
print(model.log_likelihood().hex(), model.hash)
assert not {"sympy", "libsbml", "pandas", "scipy", "jinja2"} & set(sys.modules)"""
    child = python(script, tmp_path, PATH="", UQSA_CACHE=str(tmp_path / "none"))
    model = uqsa.compile("AKAR4")
    assert child.communicate()[0].decode().split() == [model.log_likelihood().hex(), model.hash]
    assert child.returncode == 0


def test_a_rebuilt_folder_is_the_new_model_and_the_old_one_still_works(tables, tmp_path):
    command = [str(tables), "-o", str(tmp_path / "built"), "--only", "simulate"]
    compile_main(command)
    (tmp_path / "built" / "notes.txt").write_text("mine")
    old = uqsa.load(tmp_path / "built")
    before = old.log_likelihood()
    edit(tables / "Reaction.tsv", "kcat_AKARp*", "0.001*kcat_AKARp*")
    compile_main(command)
    assert uqsa.load(tmp_path / "built").log_likelihood() == uqsa.compile(tables).log_likelihood()
    assert uqsa.compile(tables).log_likelihood() < before == old.log_likelihood()
    assert (tmp_path / "built" / "notes.txt").read_text() == "mine"


def test_only_formulas_call_the_c_compiler(monkeypatch):
    build({"A": 1, "B": 0}, {"k": 0.7}, ["A -> B: k*A"])
    monkeypatch.setattr(toolchain, "build_library", None)
    model = build({"A": 4, "B": 1}, constants={"k": 0.2}, reactions=["A -> B: k*A"])
    assert model.simulate(times=[5]).values[0] == pytest.approx(4 / np.e, rel=1e-6)


def test_two_processes_compile_the_same_model_at_once(tmp_path):
    script = "import uqsa; print(uqsa.compile('Spike').log_likelihood())"
    children = [python(script, tmp_path, UQSA_CACHE=str(tmp_path / "cache")) for _ in range(2)]
    assert {float(child.communicate()[0]) for child in children} == {
        uqsa.compile("Spike").log_likelihood()
    }
    assert not list((tmp_path / "cache").rglob(".*"))


@pytest.mark.parametrize(
    ("table", "old", "new", "words"),
    [
        ("Reaction", "kcat_AKARp*", "kcat_AKARP*", ["Reaction.tsv", "cell", "'kcat_AKARp'"]),
        ("Compound", "0.2", "0.2.1", ["Compound.tsv", "cell", "0.2.1"]),
        ("Reaction", "kcat_AKARp*", "{reaction}*", ["Reaction.tsv", "cell"]),
        ("Experiments", "400nM", "4000nM", ["Experiments.tsv", "cell", "4000nM"]),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(
    tables, tmp_path, capsys, table, old, new, words
):
    last = (tables / "Reaction.tsv").read_text("utf-8").strip().splitlines()[-1].split("\t")[0]
    edit(tables / f"{table}.tsv", old, new.format(reaction=last))
    assert main(["run", str(tables), "-o", str(tmp_path / "out")]) == 2
    assert compile_main([str(tables), "-o", str(tmp_path / "out")]) == 2
    printed = capsys.readouterr()
    assert all(word in printed.err for word in words), printed.err
    assert not printed.out
    assert [path.name for path in tmp_path.iterdir()] == ["AKAR4"]


def test_without_a_c_compiler_the_message_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("UQSA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert compile_main(["AKAR4", "-o", str(tmp_path / "out")]) == 2
    assert "no C compiler was found; install gcc" in capsys.readouterr().err
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent.name for path in written} <= {"locks"}


@pytest.mark.parametrize("command", ["simulate", "sensitivity", "fit", "abc", "run", "compile"])
def test_an_output_under_a_file_is_refused_by_name(command, tmp_path, capsys):
    (file := tmp_path / "notes").write_text("mine")
    assert main([command, "AKAR4", "-o", str(file / "deeper" / "out.tsv")]) == 2
    assert f"{file} is a file, not a folder" in capsys.readouterr().err
    assert file.read_text() == "mine"


@pytest.mark.parametrize("command", ["simulate", "sensitivity", "fit", "abc"])
def test_no_command_overwrites_its_model(command, tables, capsys):
    before = (target := tables / "100nM.tsv").read_bytes()
    for source in (tables, target):
        assert main([command, str(source), "-o", str(target)]) == 2
        assert "would overwrite" in capsys.readouterr().err
    assert target.read_bytes() == before


def test_a_folder_is_no_place_for_a_table(tmp_path, capsys):
    assert main(["simulate", "AKAR4", "-o", str(tmp_path)]) == 2
    assert f"{tmp_path} is a folder; name a file" in capsys.readouterr().err


def test_check_remembers_identifiability_only_while_it_holds(tables, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("UQSA_CACHE", str(tmp_path / "cache"))
    calls, examine = [], remembered.examine
    monkeypatch.setattr(remembered, "examine", lambda *x: calls.append(x) or examine(*x))

    def checked():
        assert main(["check", str(tables)]) == 0
        return capsys.readouterr().out.partition("Identifiability")[2]

    first = checked()
    assert "3 of 3" in first
    assert (checked(), len(calls)) == (first, 1)
    [stored] = (tmp_path / "cache" / "identifiability").iterdir()
    edit(stored, "exact", "guess")
    assert (checked(), len(calls)) == (first, 2)
    edit(tables / "Reaction.tsv", "kcat_AKARp*", "0*kcat_AKARp*")
    assert "3 of 3" not in checked()


def test_check_leaves_the_slow_parts_of_scipy_alone(tmp_path):
    script = "import sys, uqsa.cli; uqsa.cli.main(['check', 'AKAR4']); print(*sys.modules)"
    modules = python(script, tmp_path).communicate()[0].split()
    assert b"uqsa.priors" in modules
    assert not {b"scipy.stats", b"scipy.special"} & {*modules}
