"""Where the runtime meets the compiler: compiling, loading, converting and exporting."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uqsa.core.cpu import best_target
from uqsa.core.disk.inputs import as_path, note_read, note_read_folder, planning
from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.grids.frames import Frames
from uqsa.core.types import PathLike
from uqsa.engine.folder import MANIFEST, is_compiled, read_folder
from uqsa.engine.library import Compiler, Library
from uqsa.engine.plan import Plan
from uqsa.model.model import Model

if TYPE_CHECKING:
    from libsbml import SBMLDocument

    from uqsa_compiler.frontend.description import Description


def examples() -> dict[str, Path]:
    folders = Path(str(resources.files("uqsa_models"))).iterdir()
    return {folder.name: folder for folder in sorted(folders) if any(folder.glob("*.tsv"))}


def example(name: str) -> Path:
    """The folder of tables of a bundled model."""
    known = examples()
    if name not in known:
        raise UqsaError(f"no example is called {name!r}; there are {', '.join(known)}")
    return known[name]


def locate(source: PathLike) -> Path:
    """A path, or if nothing is there, the bundled example of that name."""
    path, name = as_path(source), os.fspath(source)
    known = examples()
    if path.exists() and not (name in known and _holds_results(path, known[name])):
        return path
    if name not in known:
        raise UqsaError(f"{name}: no such file, folder or example{suggestion(name, known)}")
    return known[name]


def _holds_results(folder: Path, example: Path) -> bool:
    """As during and after `-o AKAR4`. A model of the user's under that name is not mistaken."""
    if not folder.is_dir() or is_compiled(folder):
        return False
    files = _model_files(folder)
    if (folder / "posterior.nc").exists() and (folder / "summary.tsv").exists():
        return all(file.suffix == ".tsv" and not (example / file.name).exists() for file in files)
    return not files and any([*folder.glob("posterior.nc*"), *folder.glob(".*.lock")])


def _model_files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if file.is_file() and _may_hold_a_model(file)]


def _may_hold_a_model(file: Path) -> bool:
    from uqsa_compiler.formats.known import format_of

    return bool(file.suffix and format_of(file.suffix)) and file.name[0] not in ".~%"


def read_model(
    source: object, tables: PathLike | Frames | None, units: str, is_antimony: bool = False
) -> Description:
    """Reads a model, and keeps what is written from now on away from its files."""
    from uqsa_compiler.formats.reading import read, read_antimony

    given = [source] if isinstance(source, Path) else []
    given += [as_path(tables).expanduser()] if isinstance(tables, str | os.PathLike) else []
    note_read(given, "model")
    description = (read_antimony if is_antimony else read)(source, tables=tables, units=units)
    note_read(description.sources, "model")
    for folder in filter(Path.is_dir, given):
        _guard_folder(folder, description.sources)
    return description


def _guard_folder(folder: Path, sources: Sequence[Path]) -> None:
    """No output may change what the folder is read as, or replace a workbook that lies in it."""
    from uqsa_compiler.formats.known import ANTIMONY, PETAB, SBML, format_of

    present = _model_files(folder)
    is_petab = any(format_of(file.suffix) is PETAB for file in sources)  # which lists its files
    has_text_tables = any(file.suffix.lower() in (".tsv", ".csv") for file in present)

    def would_read(file: Path) -> bool:
        if file.name == MANIFEST or (file.exists() and _may_hold_a_model(file)):
            return True
        others = ".xlsx", *SBML.suffixes, *ANTIMONY.suffixes
        is_passed_over = has_text_tables and file.suffix.lower() in others
        return _may_hold_a_model(file) and not (is_petab or is_passed_over)

    note_read_folder(folder, would_read)


def load(folder: PathLike) -> Model:
    """Opens what `uqsa-compile` wrote. It needs no C compiler."""
    model = Model(*read_folder(Path(folder), _restore, _rebuild))
    _ = model.manifest  # now, in case the folder is rebuilt later
    return model


def _restore(description: Mapping[str, Any]) -> Compiler:
    from uqsa_compiler.build import Builder
    from uqsa_compiler.frontend.storage import from_json

    return Builder(from_json(description))


def _rebuild(folder: Path, units: Sequence[str]) -> Path:
    from uqsa_compiler.toolchain import rebuilt_library

    return rebuilt_library(folder, units, best_target())


def flow_library() -> Library:
    """The sampler's C, built now if need be."""
    from uqsa_compiler.flow import flow_kernel

    return Library(flow_kernel(best_target()), _rebuild)


def compile(
    source: PathLike | Frames | SBMLDocument | Description,
    *,
    tables: PathLike | Frames | None = None,
    units: str = "convert",
) -> Model:
    """Reads a model and builds its C, or finds that in the cache.

    Args:
        source: a folder of tables, a tsv, xlsx or ods file, SBML, Antimony (.ant) or PEtab's yaml.
            Or a dictionary of DataFrames by the names of their tables, or a libSBML document.
        tables: outputs, experiments, data and priors for an SBML or Antimony model, as a path or a
            dictionary of DataFrames.
        units: "as typed" ignores the tables' unit labels.
    """
    if isinstance(source, Model):
        raise UqsaError("this is a compiled model already")
    if isinstance(source, str | os.PathLike) and is_compiled(source := locate(source)):
        if tables is not None:
            raise UqsaError(f"{source} is already compiled; give the tables with its source")
        return load(source)
    from uqsa_compiler.frontend.description import Description

    if isinstance(source, Description):
        return _built(source)
    return _built(with_remarks_shown(read_model(source, tables, units)))


def from_antimony(
    text: str, *, tables: PathLike | Frames | None = None, units: str = "convert"
) -> Model:
    """Compiles a model that is written in Antimony. `tables` and `units` are as for `compile`.

    >>> uqsa.from_antimony("A -> B; k*A; A = 10; B = 0; k = 0.5")
    """
    return _built(with_remarks_shown(read_model(text, tables, units, is_antimony=True)))


def with_remarks_shown(description: Description) -> Description:
    for remark in description.remarks:
        logging.getLogger("uqsa").warning(remark)
    return description


def _built(description: Description) -> Model:
    from uqsa_compiler.build import Builder

    builder = Builder(description)
    return Model(builder.problem(), builder).with_experiments(description.experiments)


def convert(
    source: PathLike | Frames | SBMLDocument | Model,
    target: PathLike,
    to: str | None = None,
    *,
    tables: PathLike | Frames | None = None,
    units: str = "convert",
) -> list[str]:
    """Writes a model as tables, a workbook, SBML or PEtab. Nothing is overwritten.

    Shows and returns notes on what the new format holds differently, or not at all.

    Args:
        source: what `compile` reads, with the same `tables` and `units`. Or a `Model`, which is
            written as it is now, with its nominal θ. If that has one experiment, SBML gets its
            values and its schedule.
        target: a new .xml or .xlsx file, or a new folder.
        to: "plain", "sbtab", "sbml", "petab", "petab1" or "petab2"; by default "sbml" for an .xml
            file, and else "plain".
    """
    from uqsa_compiler.analysis.system import derive_system
    from uqsa_compiler.formats.writing import write, writer_for

    if not isinstance(target, str | os.PathLike):
        raise UqsaError(f"the target is the path of a new file, not {type(target).__name__}")
    if hasattr(source, "calibrated"):
        raise UqsaError("convert takes a model; for that of a fit, give best.calibrated()")
    if isinstance(source, str | os.PathLike) and is_compiled(source := locate(source)):
        source = load(source)
    if isinstance(source, Model):
        if tables is not None or units != "convert":
            raise UqsaError("the model is compiled already; give tables= and units= to compile")
        model, notes = _described(source, alone=writer_for(target, to) == "sbml")
    else:
        with planning([] if Path(target).exists() else [target]):  # `write` refuses what exists
            model = read_model(source, tables, units)
        derive_system(model, reduce=False)  # finds unknown names and cycles
        notes = list(model.remarks)
        # PEtab has to list the scales, and their first guesses come from a simulation.
        if str(to).startswith("petab") and any(output.scale_per for output in model.outputs):
            model, _ = _described(_built(model), alone=False)
    notes += write(model, target, to)
    for note in notes:
        logging.getLogger("uqsa").warning(note)
    return notes


def _described(model: Model, alone: bool) -> tuple[Description, list[str]]:
    """With notes. If the equations are to stand `alone`, they take in a single experiment."""
    from uqsa.model.declaration import as_declared, equilibrated
    from uqsa_compiler.formats.calibrated import as_performed, with_problem
    from uqsa_compiler.formats.losses import named

    problem, lost = as_declared(model)
    description = with_problem(model.kernels.builder().description, problem)
    if not alone:
        return description, named(
            "no file holds the prior that was given, so the former is written for", lost
        )
    if len(model.protocols) > 1:
        return description, [
            "to write the conditions of one experiment, convert `model.select([name])`"
        ]
    return as_performed(description, equilibrated(model))


def exported_files(
    description: Description, model: Model, times: Sequence[float] | None = None
) -> dict[str, str]:
    """The C export, by file. Its GSL program prints the data's rows, or the outputs at `times`."""
    from uqsa_compiler.kernels.standalone import export
    from uqsa_compiler.toolchain import FLAGS

    if times is None and not len(model.data_rows):
        start = max(experiment.t0 for experiment in model.protocols)
        times = [start + step for step in range(101)]
    printed = model.points_for(times, None if model.outputs else list(model.problem.values))
    return export.exported_files(description, model.problem, printed, Plan, FLAGS)
