"""For tests that provoke a fault, and then look at what it has done to the files."""

import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from uqsa.cli import main


def contents(folder="."):
    """Of everything, so that a hidden draft, a lock or an empty folder shows."""
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def refusal(command, capsys):
    """The message of a command that must end with 2 and leave the working folder as it was."""
    before = contents()
    assert main(command.split()) == 2
    assert contents() == before
    return capsys.readouterr().err


@contextmanager
def room_for(size):
    """No file grows beyond this many bytes."""
    if sys.platform == "win32":
        pytest.skip("there is no limit on a file's size")
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # Python would keep a truncated file
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]
