"""A PEtab table as rows of text that know their line, which petab's own loaders forget."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from uqsa.core.errors import Place, UqsaError, suggestion
from uqsa.core.grids.cells import SheetCell, keyword
from uqsa.core.grids.files import read_grids
from uqsa.core.grids.findings import Findings, misspelling_of
from uqsa.core.grids.grid import Grid
from uqsa_compiler.formats.petab.columns import Columns

MISSING = {"NA", "N/A", "#N/A"}


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """Only a very close one, as PEtab allows further columns and keys."""
    return misspelling_of(name, known, likeness=0.9)


def read_number(text: str) -> float:
    return float(text.replace("−", "-"))


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, str]
    file: str
    line: int

    @property
    def where(self) -> Place:
        return Place(self.file, f"line {self.line}")

    def place(self, column: str) -> Place:
        return Place(self.file, f"line {self.line}, column {column}")

    def error(self, column: str, message: str) -> UqsaError:
        return UqsaError(message, self.place(column))

    def get(self, column: str) -> str:
        """Empty for a blank cell, NaN or NA, or a column that the table lacks."""
        cell = self.cells.get(column, "")
        return "" if cell in MISSING or cell.lower() == "nan" else cell

    def text(self, column: str) -> str:
        if column not in self.cells:
            raise UqsaError(
                f"the column {column} is missing{suggestion(column, self.cells)}", Place(self.file)
            )
        if not self.get(column):
            raise self.error(column, "this cell must not be empty")
        return self.cells[column]

    def number(self, column: str, default: float | None = None) -> float:
        if default is not None and not self.get(column):
            return default
        try:
            return read_number(self.text(column))
        except ValueError:
            cell = self.cells[column]
            hint = "; write a decimal point, and no thousands separators" * ("," in cell)
            raise self.error(column, f"{cell!r} is not a number{hint}") from None

    def parts(self, column: str) -> list[str]:
        return [part.strip() for part in self.get(column).split(";") if part.strip()]

    def choice(self, column: str, known: Iterable[str], default: str = "") -> str:
        cell, known = self.get(column) or default or self.text(column), list(known)
        if cell not in known:
            raise self.error(column, f"{cell!r} is not one of {', '.join(known)}")
        return cell

    def reference(self, column: str, known: Mapping[str, object], what: str) -> str:
        if (name := self.text(column)) not in known:
            raise self.error(column, f"there is no {what} {name!r}{suggestion(name, known)}")
        return name

    def new_id(self, column: str, taken: Container[str]) -> str:
        if (name := self.text(column)) in taken:
            raise self.error(column, f"{name!r} is already defined")
        return name

    def time(self, earliest: float = -math.inf) -> float:
        if not (time := self.number("time")) >= earliest:
            raise self.error("time", f"{time:g} is before the experiment starts, at {earliest:g}")
        return time


def read_rows(path: Path, columns: Columns) -> list[Row]:
    grid = _grid(path)
    lines = list(dropwhile(lambda line: _is_remark(grid.rows[line], columns), grid.rows))
    if grid.rows and not lines:
        problem = f"no row has headings such as {columns.required[0]}, separated by tabs"
        raise UqsaError(problem, Place(str(path)))
    first, *body = lines or [0]
    header = _standard(grid.rows.get(first, []), columns)
    rows = []
    for line in body:
        cells = grid.rows[line]
        if cells[0].startswith("#") and _is_remark(cells, columns):
            continue
        if any(cells[len(header) :]):
            raise UqsaError("more cells than columns", Place(str(path), f"line {line}"))
        if grid.decimal_mark == ",":
            cells = [_with_points(SheetCell(cell, grid, line, i)) for i, cell in enumerate(cells)]
        padded = zip(header, cells + [""] * len(header), strict=False)
        rows.append(Row({name: cell for name, cell in padded if name}, str(path), line))
    if rows:
        _check_headings(header, rows, columns, Place(str(path), f"line {first}"))
        _check_unnamed(header, grid, body)
    elif columns.needs_rows:
        raise UqsaError("the table is empty; it needs headings and a row", Place(str(path)))
    return rows


def _grid(path: Path) -> Grid:
    grids = read_grids(path, findings := Findings())
    findings.raise_mistakes()
    if len(grids) != 1:
        raise UqsaError("a PEtab file holds one table, as tab-separated text", Place(str(path)))
    return grids[0]


def _standard(header: list[str], columns: Columns) -> list[str]:
    """`Observable ID` as `observableId`, unless the table has that too."""
    absent = {keyword(name): name for name in columns.known if name not in header}
    return [absent.get(keyword(name), name) for name in header]


def _is_remark(cells: list[str], columns: Columns) -> bool:
    """A title or a comment is a row of one cell, which is not the lone heading of a table."""
    filled = [cell for cell in cells if cell]
    return len(filled) == 1 and not near_miss(filled[0], columns.required)


def _with_points(cell: SheetCell) -> str:
    """The text of a cell in a table whose numbers all have decimal commas."""
    parts = [cell._replace(raw=part.strip()) for part in cell.raw.split(";")]
    return ";".join(repr(part.number()) if part.numeric else part.raw for part in parts)


def _check_headings(header: list[str], rows: list[Row], columns: Columns, where: Place) -> None:
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UqsaError(f"the column {repeated[0]} is repeated", where)
    absent = [name for name in columns.known if name not in header]
    unknown = [name for name in header if name and name not in columns.known]
    # PEtab allows any further column, so one that is meant to count would be passed over.
    for name in unknown:
        if meant := near_miss(name, absent):
            raise UqsaError(f"PEtab has no column {name!r}; did you mean {meant!r}?", where)
        for trap in columns.traps:
            if re.search(trap.heading, keyword(name)):
                for row in (row for row in rows if row.get(name) not in ("", *trap.harmless)):
                    raise row.error(name, f"this column would not be read; {trap.fix}")
    for name in (name for name in columns.required if name in absent):
        raise UqsaError(f"the column {name} is missing{suggestion(name, unknown)}", where)


def _check_unnamed(header: list[str], grid: Grid, lines: list[int]) -> None:
    """Only row numbers, which pandas and R put first, may stand under an empty heading."""
    for i in (i for i, name in enumerate(header) if not name):
        cells = {line: "".join(grid.rows[line][i : i + 1]) for line in lines}
        if i == 0 and len({cell for cell in cells.values() if cell.isdigit()}) == len(lines):
            continue
        for line in (line for line, cell in cells.items() if cell):
            problem = f"{cells[line]!r} stands in column {i + 1}, which has no heading"
            raise UqsaError(problem, Place(grid.file, f"line {line}"))
