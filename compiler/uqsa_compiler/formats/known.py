"""The file formats, in one table.

Each reader and writer is imported when it is called, as libSBML and scipy load slowly.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from uqsa.core.grids.frames import Frames
from uqsa_compiler.formats.sbml.source import Source
from uqsa_compiler.frontend.description import Description

FOLDER = ""  # in place of a suffix


@dataclass(frozen=True)
class Options:
    """What the user gave besides the model's path."""

    tables: Path | Frames | None
    units: str


@dataclass(frozen=True)
class Format:
    """A writer fills a path that does not exist yet, and returns notes on what was lost."""

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, Options], Description]
    targets: tuple[str, ...]  # the suffixes that it is written with
    writers: Mapping[str, Callable[[Description, Path], list[str]]]  # by name, the default first
    takes_tables: bool = False


def read_tables(
    source: Path | Frames, options: Options, base: Description | None = None
) -> Description:
    from uqsa_compiler.formats.tables import reader

    return reader.read_tables(source, units=options.units, base=base)


def _write_tables(model: Description, path: Path, sbtab: bool = False) -> list[str]:
    from uqsa_compiler.formats.tables.export import write_tables

    return write_tables(model, path, sbtab)


def read_sbml(source: Path | Source, options: Options) -> Description:
    from uqsa_compiler.formats.sbml import reader

    model, unvalued, _ = reader.read_incomplete(source)
    if options.tables is not None:
        model = read_tables(options.tables, options, model)
    return reader.settle_missing_values(model, reader.still_unvalued(model, unvalued))


def _read_antimony(path: Path, options: Options) -> Description:
    from uqsa_compiler.formats.antimony import translated_file

    return read_sbml(translated_file(path), options)


def _write_sbml(model: Description, path: Path) -> list[str]:
    from uqsa_compiler.formats.sbml.writer import write_sbml

    return write_sbml(model, path)


def _read_petab(path: Path, options: Options) -> Description:
    from uqsa_compiler.formats.petab.reader import read_petab

    return read_petab(path)


def _write_petab(model: Description, path: Path, version: int | None = None) -> list[str]:
    from uqsa_compiler.formats.petab.export import write_petab

    return write_petab(model, path, version)


TABLES = Format(
    "tables",
    suffixes=(FOLDER, ".tsv", ".csv", ".txt", ".tab", ".xlsx", ".xlsm", ".xls", ".ods"),
    read=read_tables,
    targets=(FOLDER, ".xlsx"),
    writers={"plain": _write_tables, "sbtab": partial(_write_tables, sbtab=True)},
)
SBML = Format(
    "SBML",
    suffixes=(".xml", ".sbml"),
    read=read_sbml,
    targets=(".xml", ".sbml"),
    writers={"sbml": _write_sbml},
    takes_tables=True,
)
PETAB = Format(
    "PEtab",
    suffixes=(".yaml", ".yml"),
    read=_read_petab,
    targets=(FOLDER,),
    writers={"petab": _write_petab}
    | {f"petab{n}": partial(_write_petab, version=n) for n in (1, 2)},
)
ANTIMONY = Format(
    "Antimony", suffixes=(".ant",), read=_read_antimony, targets=(), writers={}, takes_tables=True
)
# Of two that are written alike, the first is the default.
FORMATS = (TABLES, SBML, PETAB, ANTIMONY)


def format_of(suffix: str) -> Format | None:
    return next((known for known in FORMATS if suffix.lower() in known.suffixes), None)


def listed(suffixes: tuple[str, ...]) -> str:
    return ", ".join(suffix or "a folder" for suffix in suffixes)
