"""Models written as tables, in the plain dialect or as SBtab.

layout/         where tables and headings are, and the rule for all that is not read
network/        the model
conversion/     one system of units
protocols/      what was done and measured
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from uqsa.core.errors import UqsaError, suggestion
from uqsa.core.grids.findings import Findings
from uqsa.core.grids.frames import Frames
from uqsa.core.types import PathLike
from uqsa_compiler.formats.names import set_at_start
from uqsa_compiler.formats.tables.annotations import with_annotations
from uqsa_compiler.formats.tables.conversion.defaults import sbml_system, unit_system
from uqsa_compiler.formats.tables.conversion.dimensions import Dimensions
from uqsa_compiler.formats.tables.conversion.outputs import OutputUnits
from uqsa_compiler.formats.tables.conversion.rescaling import convert_units
from uqsa_compiler.formats.tables.conversion.scale import System
from uqsa_compiler.formats.tables.layout.document import Document
from uqsa_compiler.formats.tables.network.builder import read_network
from uqsa_compiler.formats.tables.network.entries import read_entries
from uqsa_compiler.formats.tables.network.mass_action import declare_constants
from uqsa_compiler.formats.tables.network.names import Names
from uqsa_compiler.formats.tables.network.outputs import limit_unit, read_outputs
from uqsa_compiler.formats.tables.network.structure import check_expansion, unused_quantities
from uqsa_compiler.formats.tables.network.values import unit_of
from uqsa_compiler.formats.tables.protocols.experiments import read_experiments
from uqsa_compiler.formats.tables.protocols.schedules import read_transformations
from uqsa_compiler.formats.tables.protocols.stimuli import Stimulus, apply_stimuli
from uqsa_compiler.formats.tables.protocols.vocabulary import Vocabulary
from uqsa_compiler.frontend.description import Description

__all__ = ["read_tables"]


def read_tables(
    source: PathLike | Frames, *, units: str = "convert", base: Description | None = None
) -> Description:
    """Reads a folder, a file, a workbook or DataFrames, and raises all mistakes at once.

    With `base`, the tables add outputs, experiments, data and priors to that model.
    """
    if units not in ("convert", "as typed"):
        raise UqsaError(f"units must be 'convert' or 'as typed', not {units!r}")
    document = Document(source if isinstance(source, Mapping) else Path(source))
    findings = document.findings
    if base is None:
        _require_model(document)
    model = base or Description(document.name)

    entries = read_entries(document)
    declare_constants(entries, findings)
    names = Names(entries, model, findings)
    if base is None and names.unknown and not any(table.rows for table in document["Parameter"]):
        listed = ", ".join(names.unknown[:10]) + ", ..." * (len(names.unknown) > 10)
        state = "empty" if document["Parameter"] else "missing"
        findings.mistake(f"the table 'Parameter' is {state}: no value for {listed}", document.place)
    model = read_network(entries, names, model, findings)
    model = replace(model, outputs=read_outputs(entries["Output"], names, model, findings))
    # After a mistake here, units in the other tables must not add mistakes of their own.
    system = System(Dimensions(Description("")), as_typed=True)
    with findings.attempt():
        check_expansion(model)
        find_system = unit_system if base is None else sbml_system
        system = find_system(model, document, entries, units == "convert")
    if base and not entries["Output"]:  # these follow the labels that the tables give to species
        labels = {e.name: label for e in entries["Compound"] if (label := unit_of(e))}
        relabelled = (replace(o, unit=labels.get(o.name, o.unit)) for o in model.outputs)
        model = replace(model, outputs=tuple(relabelled))
    output_units = OutputUnits(model, system, document.workflow)
    limits = {entry.name: limit_unit(entry) for entry in entries["Output"]}
    limited = [
        output_units.with_limit_in(o, limits.get(o.name, ""), findings) for o in model.outputs
    ]
    outputs = tuple(output_units.converted(output, findings) for output in limited)
    converted = [a.name for a, b in zip(limited, outputs, strict=True) if a.formula != b.formula]
    model = replace(model, origin=replace(model.origin, converted_outputs=converted))

    vocabulary = Vocabulary(model, names, entries, system, output_units)
    stimuli: list[Stimulus] = []
    for table in document["Transformation"]:
        with findings.attempt():
            model = vocabulary.model = replace(
                model, transformations=read_transformations(table, vocabulary)
            )
    for table in document["Experiment"]:
        with findings.attempt():
            experiments, stimuli = read_experiments(document, table, vocabulary)
            model = replace(model, experiments=experiments)
    document.finish(names.headings, vocabulary.outputs, system.seconds)
    findings.raise_mistakes()
    model = with_annotations(model, entries)
    _report_unused(model, base, findings)
    model = _without_set_parameters(replace(model, outputs=outputs), vocabulary.free)
    model = convert_units(model, system.factors, findings)
    findings.raise_mistakes()
    model = apply_stimuli(model, stimuli, system.factors)
    model = replace(model, sources=(*model.sources, *document.sources))
    model = replace(model, seconds=vocabulary.clock.seconds)
    remarks = (*model.remarks, *findings.remarks)
    return replace(model, molarity=system.molarity, litres=system.litres, remarks=remarks)


def _require_model(document: Document) -> None:
    findings = document.findings
    found = ", ".join(dict.fromkeys(table.name for table in document.tables[:15])) or "none"
    is_alone = len(document.tables) == 1 and document.sources
    hint = "; name the folder that holds all tables" if is_alone else ""
    for role in ("Compound", "Reaction"):
        if not any(table.rows for table in document[role]):
            problem = f"the table {role!r} is {'empty' if document[role] else 'missing'}"
            findings.mistake(f"{problem} (found: {found}){hint}", document.place)
    findings.raise_mistakes()


def _report_unused(model: Description, base: Description | None, findings: Findings) -> None:
    known = base.values if base else {}
    for item in unused_quantities(model):
        if base is None:
            if item.role != "compartment":
                findings.remark(f"the {item.role} {item.name!r} is unused", item.where)
        elif item.name not in known:  # a slip for one of the model's own names
            problem = f"the SBML model has no {item.name!r}, nor does a formula use it"
            findings.mistake(problem + suggestion(item.name, known), item.where)


def _without_set_parameters(model: Description, listed: set[str]) -> Description:
    """An SBML parameter that experiments set is an input, unless Parameter has it `listed`."""
    set_by_experiments = set_at_start(model) - listed
    free = (parameter for parameter in model.parameters if parameter.name not in set_by_experiments)
    return replace(model, parameters=tuple(free))
