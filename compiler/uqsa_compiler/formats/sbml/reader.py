"""SBML, levels 1 to 3."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uqsa.core.errors import UqsaError
from uqsa_compiler.formats.names import with_values
from uqsa_compiler.formats.sbml.document import open_document, with_annotations
from uqsa_compiler.formats.sbml.model import ModelReader
from uqsa_compiler.formats.sbml.source import Source
from uqsa_compiler.frontend.description import Description
from uqsa_compiler.frontend.names import every_formula, names_in


class Incomplete(NamedTuple):
    """θ is the constant global and local parameters, and the outputs are the species."""

    model: Description
    unvalued: dict[str, UqsaError]  # a complaint for each value that tables may yet supply
    local_names: dict[str, str]


def read_incomplete(given: Path | Source) -> Incomplete:
    source = Source.of_file(given) if isinstance(given, Path) else given
    document, files = open_document(source)  # owns the model, so it has to outlive the reader
    reader = ModelReader(document.getModel(), source)
    sbml = with_annotations(source, document)
    model = reader.describe()
    model = replace(model, sources=files, origin=replace(model.origin, sbml=sbml))
    return Incomplete(model, reader.unvalued, reader.local_names)


def still_unvalued(model: Description, unvalued: Mapping[str, UqsaError]) -> dict[str, UqsaError]:
    """Less what tables have given a value since, in the model or in every run."""
    values = model.values | {parameter.name: parameter.value for parameter in model.parameters}
    starts = [
        {*e.values, *dict(doses)} if e.preequilibration is None else set(e.preequilibration)
        for e in model.experiments
        for doses in {row.doses for row in e.measurements} or {()}
    ]
    return {
        name: complaint
        for name, complaint in unvalued.items()
        if isinstance(value := values.get(name), float) and math.isnan(value)
        if not (starts and all(name in start for start in starts))
    }


def settle_missing_values(model: Description, unvalued: Mapping[str, UqsaError]) -> Description:
    """Raises the complaints about values that a result depends on."""
    if not unvalued:
        return model
    solved = {rule.name for rule in model.algebraic_rules}
    needed = names_in(every_formula(model), {})
    needed |= {s.name for s in model.species if not s.boundary} | {r.name for r in model.rate_rules}
    needed |= {s.compartment or "" for s in model.species if not s.is_amount}
    if faults := [str(unvalued[name]) for name in unvalued if name in needed - solved]:
        raise UqsaError("\n".join(faults))
    # An algebraic rule needs a start for its search, and a compartment of amounts any size.
    ones = solved | {q.name for q in model.quantities if q.role == "compartment"}
    values = {name: 1.0 if name in ones else math.nan for name in unvalued}
    remarks = [f"{unvalued[name]}; no equation needs it" for name in unvalued if name not in solved]
    return replace(with_values(model, values), remarks=(*model.remarks, *remarks))
