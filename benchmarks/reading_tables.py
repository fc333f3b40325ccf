"""Reading tables: cost in proportion to the data, and quick refusals.

Each case runs in a process of its own, capped at 2 GB and 60 CPU seconds.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "helpers"))

ROWS = 2250  # as many as the measured AKAP79 data


def measure(path):
    from uqsa import UqsaError
    from uqsa_compiler.formats.tables.reader import read_tables
    from uqsa_compiler.formats.units import parse_unit

    parse_unit("s")  # loads pint, a fixed cost
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    try:
        outcome = f"{sum(len(e.measurements) for e in read_tables(path).experiments)} values"
    except UqsaError as error:
        outcome = "refused: " + str(error).split(": ", 1)[1].splitlines()[0][:60]
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"{time.process_time() - start:6.2f} s {grown:5.0f} MB  {outcome}")


def cases(folder):
    import uqsa
    from table_documents import EMPTY_ROWS, decay, write_folder, write_ods, write_xlsx

    akap79 = {
        file.stem: [line.split("\t") for line in file.read_text("utf-8").splitlines()]
        for file in uqsa.example("AKAP79").glob("*.tsv")
    }
    names = [row[0] for row in akap79["Experiments"][1:]]
    for times in (1, 10, 100):
        rows = [[i, i / 2, f"{100 + i / 7:.2f}±1.5"] for i in range(times * ROWS // len(names))]
        tables = akap79 | {name: [["id", "time", "AKAR4pOUT"], *rows] for name in names}
        yield f"AKAP79, data x {times}, tsv", write_folder(tables, folder / str(times))
        if times < 100:
            yield f"AKAP79, data x {times}, xlsx", write_xlsx(tables, folder / f"{times}.xlsx")
    padded = {name: [*table, EMPTY_ROWS] for name, table in decay().items()}
    yield "a million empty rows a sheet", write_ods(padded, folder / "empty.ods")
    padded["e"].append([""] * 1000 + ["x"])
    yield "and a cell below them", write_ods(padded, folder / "far.ods")
    for name, tower in (("numbers", "9^" * 30 + "9"), ("names", "k^" * 10_000 + "k")):
        tables = decay(Expression=f"id|formula\nx|{tower}")
        yield f"a tower of {name}", write_folder(tables, folder / name)
    doubling = "".join(f"\nx{i + 1}|x{i}/(1 + x{i})" for i in range(100))
    tables = decay(Expression="id|formula\nx0|k" + doubling)
    yield "expressions that double", write_folder(tables, folder / "doubling")


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for title, path in cases(Path(scratch)):
                print(f"{title:32}", end="", flush=True)
                subprocess.run([sys.executable, __file__, path], preexec_fn=cap, check=True)
