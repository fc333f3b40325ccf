"""Identifiability of the PEtab problems: CPU seconds on one thread, and what is found.

    python benchmarks/identifiability.py [Bachmann Boehm ...]

`quick` is what `uqsa check` and the report add, and `thorough` is `uqsa.identifiability`. Reading
the model is not timed, nor the C compiler; generating the C for the numerical test is.
"""

import logging
import sys
import time

from timing import DATA, Table
from uqsa.cli.commands.check import read_unbuilt
from uqsa.identify.identifiability import QUICK, THOROUGH, examine
from uqsa.identify.verdicts import NO, YES

TARGETS = {"Bachmann": 10}


def timed(model, outputs, limits):
    start = time.process_time()
    found = examine(model, outputs, limits, threads=1)
    return time.process_time() - start, found


def main(wanted):
    logging.disable(logging.WARNING)
    headings = "identifiable", "not", "undecided", "method", "thorough", "quick", "undecided then"
    table = Table("problem", *headings)
    for folder in sorted((DATA / "petab-problems").glob("*_*")):
        name = folder.name.partition("_")[0]
        if wanted and name not in wanted:
            continue
        model, outputs = read_unbuilt(next(folder.glob("*.yaml")), None, "convert")
        _ = model.prior  # imports SciPy
        (thorough, found), (quick, first) = (timed(model, outputs, x) for x in (THOROUGH, QUICK))
        counts = (len(x) for x in (found.named(YES), found.named(NO), found.undecided))
        method = "numerical" if "numerical" in found.methods else "exact"
        seconds = table.at_most(thorough, TARGETS[name]) if name in TARGETS else thorough
        table.row(name, *counts, method, seconds, quick, len(first.undecided))
    table.exit()


if __name__ == "__main__":
    main(sys.argv[1:])
