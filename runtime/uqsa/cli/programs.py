"""The `uqsa` and `uqsa-compile` programs."""

import argparse
import atexit
import gc
import importlib
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import uqsa.cli.commands as commands
from uqsa.core.disk.files import together
from uqsa.core.disk.inputs import planning
from uqsa.core.errors import UqsaError
from uqsa.parallel import mpi
from uqsa.parallel.launch import launched_together

_LAYOUT = argparse.RawDescriptionHelpFormatter
# Under MPI, these share their work. The others run on one rank.
_SHARED = ("run", "fit", "profile", "sample", "abc", "predict", "sensitivity", "simulate")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _collect_seldom()
    parser = argparse.ArgumentParser(
        prog="uqsa",
        description="Calibrate a reaction network and find out which parameters matter.",
        epilog="example:\n  uqsa run AKAR4 -o out",
        formatter_class=_LAYOUT,
    )
    parser.add_argument("--version", action="version", version=f"uqsa {version('uqsa')}")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        summary = (command.__doc__ or "").partition("\n")[0]
        _configure(choices.add_parser(found.name, help=summary), command)
    return _execute(parser, argv)


def compile_main(argv: Sequence[str] | None = None) -> int:
    from uqsa.cli.commands import compile as command

    if argv is None:
        _collect_seldom()
    parser = argparse.ArgumentParser(prog="uqsa-compile")
    _configure(parser, command)
    return _execute(parser, argv)


def _collect_seldom() -> None:
    """Imports make most of a command's objects, and searching those for garbage finds none."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def _configure(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    parser.description, parser.formatter_class = command.__doc__, _LAYOUT
    command.add_arguments(parser)
    outputs = getattr(command, "outputs", commands.named_outputs)
    parser.set_defaults(execute=command.execute, list_outputs=outputs)


def _execute(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    with ExitStack() as silence:
        try:
            try:
                comm, no_mpi = mpi.world(), None
            except UqsaError as error:  # which matters only if there is work to share
                comm, no_mpi = None, error
            if comm is not None and comm.rank > 0:
                nowhere = silence.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
                silence.enter_context(redirect_stdout(nowhere))
                silence.enter_context(redirect_stderr(nowhere))
            arguments = parser.parse_args(argv)
            if no_mpi and _shares_work(arguments):
                raise no_mpi
            with mpi.among(comm):
                status = _status_of(arguments)
                sys.stdout.flush()
            return status
        except BrokenPipeError:
            _drop_standard_output()  # the reader, such as `head`, has had enough
            return commands.DONE
        except (UqsaError, OSError) as error:
            text = str(error)
            if isinstance(error, OSError) and error.filename:
                text = f"{error.filename}: {error.strerror}"
            print(f"{parser.prog}: {text}", *getattr(error, "__notes__", ()), file=sys.stderr)
            try:
                sys.stdout.flush()
            except OSError:
                _drop_standard_output()
            return commands.BAD_INPUT
        except MemoryError as error:
            detail = f" ({error})" if str(error) else ""
            advice = "ask for fewer values at a time, or give the job more memory"
            print(f"{parser.prog}: out of memory{detail}; {advice}", file=sys.stderr)
            return commands.BAD_INPUT
        except KeyboardInterrupt:
            return commands.INTERRUPTED
        except Exception:
            if not launched_together():
                raise
            traceback.print_exc()  # now, while only one rank is heard
            return 1


def _drop_standard_output() -> None:
    """Python would fail to write it once more when it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _shares_work(arguments: argparse.Namespace) -> bool:
    return arguments.execute.__module__.rpartition(".")[2] in _SHARED


def _status_of(arguments: argparse.Namespace) -> int:
    if _shares_work(arguments):
        return _guarded(arguments)
    return mpi.once(lambda: _guarded(arguments))


def _guarded(arguments: argparse.Namespace) -> int:
    """The command's files are none of its inputs and no other run's, and they appear at once."""
    from uqsa.target.job import claiming

    execute: Callable[[argparse.Namespace], int] = arguments.execute
    outputs = arguments.list_outputs(arguments)
    with planning(outputs), claiming(outputs), together(outputs):
        return execute(arguments)
