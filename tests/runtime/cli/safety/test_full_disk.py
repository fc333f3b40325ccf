"""A write that fails is explained, and leaves what was there."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import uqsa
import uqsa.report
from kept_files import contents, refusal, room_for
from mpi_jobs import UQSA, banana, normal_prior
from uqsa.cli import main
from uqsa.core.errors import WriteError
from uqsa.target import checkpoint
from uqsa_compiler.formats.reading import read

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.mark.parametrize(
    ("command", "room"),
    [
        ("simulate model -o out/summary.tsv", 1000),
        ("simulate model -o new/deep/y.tsv", 0),
        ("simulate model --plot y.png", 1000),
        ("simulate model --plot y.pdf", 1000),
        ("simulate model --plot y.svg", 1000),
        ("simulate model --plot y.svg --times 0:600:3000 -o y.tsv", 200_000),
        ("report out", 10_000),
        ("compile model --only simulate -o built", 10_000),
        ("compile model --export-c plain", 10_000),
        ("convert model m.xml", 1000),
        ("convert model m.xlsx", 1000),
        ("convert model m.xlsx", 10_000),
        ("convert model problem --to petab", 1000),
        ("new m.xlsx", 5000),
        ("design create full a=0,1 b=0,1 -o runs.tsv", 100),
    ],
)
def test_a_command(command, room, out, capsys):
    uqsa.compile("model").simulate().plot()  # fills the caches, also that of fonts
    with room_for(room):
        message = refusal(command, capsys)
    assert "cannot write" in message and "File too large" in message


@pytest.mark.parametrize("command", ["new m.xlsx", "convert model m.xlsx"])
def test_a_workbook_needs_no_room_in_the_temporary_folder(command, monkeypatch):
    """With lxml, openpyxl would cut off a sheet that finds none, and say nothing."""
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    assert main(command.split()) == 0
    assert read("m.xlsx").reactions


def test_a_compiled_folder_keeps_its_model(capsys):
    assert main(["compile", "Spike", "--only", "simulate", "-o", "built"]) == 0
    uqsa.compile("model").simulate()
    with room_for(10_000):
        assert "cannot write" in refusal("compile model --only simulate -o built", capsys)


def test_the_cache(monkeypatch, capsys):
    monkeypatch.setenv("UQSA_CACHE", "cache")
    with room_for(1000):
        assert main(["simulate", "model"]) == 2
    assert "cannot write" in capsys.readouterr().err
    assert [path.name for path in Path("cache").iterdir()] == ["locks"]


def test_a_run_that_cannot_write_its_last_file_changes_none(out, monkeypatch, capsys):
    def cramped(posterior, path, write=uqsa.report.write_report, **options):
        with room_for(10_000):
            write(posterior, path, **options)

    monkeypatch.setattr(uqsa.report, "write_report", cramped)
    before = contents()
    assert main(["run", "model", "-o", "out", "--seed", "2"]) == 2
    assert "cannot write out/report.html" in capsys.readouterr().err
    Path("out/posterior.nc.checkpoint").unlink(missing_ok=True)
    assert contents() == before


@pytest.mark.parametrize("failing", ["p.nc", "p.nc.checkpoint"])
def test_sampling_goes_on_from_its_checkpoint(failing, monkeypatch):
    def run(**options):
        return uqsa.sample(banana, normal_prior(), seed=1, **options)

    whole = run()
    run(out="p.nc", max_time=1e-9)
    before = contents()
    monkeypatch.setattr(checkpoint, "_SECONDS_APART", -1.0)
    if failing == "p.nc":  # the disk fills only after the last checkpoint
        monkeypatch.setattr(checkpoint.Checkpoint, "save", lambda *_: None)
    with room_for(100), pytest.raises(WriteError, match=f"write {failing}: File too large") as end:
        run(out="p.nc")
    assert "goes on from p.nc.checkpoint" in end.value.__notes__[0]
    assert contents() == before
    run(out="p.nc")
    assert_array_equal(uqsa.open_result("p.nc").draws, whole.draws)
    assert not Path("p.nc.checkpoint").exists()


def test_the_process_ends_in_good_order(out):
    before = contents()
    with room_for(20_000):
        command = [*UQSA, "sample", "model", "-o", "out/posterior.nc"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("uqsa: cannot write out/posterior.nc")
    assert "Traceback" not in done.stderr
    Path("out/posterior.nc.checkpoint").unlink(missing_ok=True)
    assert contents() == before


def test_standard_output():
    with Path("printed").open("w") as file, room_for(10):
        done = subprocess.run([*UQSA, "check", "model"], stdout=file, stderr=subprocess.PIPE)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1


def test_a_file_is_on_the_disk_before_the_old_one_goes(monkeypatch):
    Path("prior.json").write_text("old")
    seen = []

    def note(descriptor):
        seen.append((os.fstat(descriptor).st_ino, Path("prior.json").read_text() == "old"))

    monkeypatch.setattr(os, "fsync", note)
    normal_prior().save("prior.json")
    assert seen[0] == (Path("prior.json").stat().st_ino, True)
