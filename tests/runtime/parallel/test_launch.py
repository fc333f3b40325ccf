"""Launchers as clusters present them, limits on cores, and messages too large for one exchange."""

import os
import subprocess
import sys

import pytest

from mpi_jobs import MPIEXEC, UQSA, launch
from uqsa.core import cpu
from uqsa.parallel.launch import launched_together

PTY = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "40001"}
SIZE = "from uqsa.parallel import mpi; print(mpi.world().size)"
PIECES = """
from uqsa.parallel import exchange, mpi
exchange._PIECE = 1000
with mpi.among(mpi.world()):
    rank = mpi.rank()
    lists = [list(range(n)) for n in (0, 900, 1800)]
    assert mpi.allgather(lambda: lists[rank], "x") == lists
    assert mpi.reduced(lambda: str(rank), str.__add__, "x") == "012"
"""

needs_mpiexec = pytest.mark.skipif(not MPIEXEC, reason="there is no mpiexec")


@pytest.mark.parametrize(
    ("variables", "together"),
    [
        ({}, False),
        ({"PMI_SIZE": "1", "OMPI_COMM_WORLD_SIZE": "2"}, True),
        ({"PMI_SIZE": "2", "OMPI_COMM_WORLD_SIZE": "1"}, True),
        ({"PMI_SIZE": "1", "SLURM_STEP_NUM_TASKS": "4"}, False),
        ({"PMI_SIZE": ""}, False),
        ({"PMI_PORT": "node:1", "PMI_ID": "0", "PMI_SIZE": "1"}, True),
        (PTY, False),
        (PTY | {"PMI_SIZE": "4"}, False),
        (PTY | {"OMPI_COMM_WORLD_SIZE": "2"}, True),
        (PTY | {"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, True),
        (PTY | {"SLURM_PROCID": "3"}, True),
    ],
)
def test_what_the_environment_means(monkeypatch, variables, together):
    monkeypatch.setattr(os, "environ", variables)
    assert launched_together() == together


@pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
def test_an_srun_from_an_interactive_step_is_told_by_its_lack_of_a_terminal(monkeypatch):
    for task_input, together in ((os.openpty()[1], False), (subprocess.PIPE, True)):
        with subprocess.Popen(["sleep", "60"], stdin=task_input) as task:
            monkeypatch.setattr(os, "environ", PTY | {"SLURM_TASK_PID": str(task.pid)})
            found = launched_together()
            task.kill()
        assert found == together


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (PTY, ["simulate", "AKAR4", "--times", "0"]),
        ({"SLURM_STEP_NUM_TASKS": "4"}, ["--version"]),
        ({"SLURM_STEP_NUM_TASKS": "4"}, ["check", "AKAR4"]),
    ],
)
def test_commands_work_in_a_shell_that_srun_started(variables, words):
    done = subprocess.run([*UQSA, *words], env=os.environ | variables, capture_output=True)
    assert done.returncode == 0 and done.stdout, done.stderr


@needs_mpiexec
def test_mpich_with_a_port_is_noticed():
    done = launch(2, "-pmi-port", sys.executable, "-c", SIZE)
    assert "".join(done.stdout.split()) == "22", done.stderr


@needs_mpiexec
def test_messages_travel_in_pieces():
    done = launch(3, sys.executable, "-c", PIECES)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "50000 25000"}, 2),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, float("inf")),
    ],
)
def test_quotas_of_control_groups(tmp_path, groups, files, cores):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu.quota(tmp_path) == cores


def test_threads_stay_within_the_quota(monkeypatch):
    monkeypatch.setattr(cpu, "allowed_cores", lambda: set(range(64)))
    monkeypatch.setattr(cpu, "quota", lambda: 2.5)
    assert cpu.usable_cores() == 3
