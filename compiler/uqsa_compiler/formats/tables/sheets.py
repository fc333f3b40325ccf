"""Tables laid out in either dialect, and saved as a folder or a workbook."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uqsa.core.grids.grid import GROUPED
from uqsa_compiler.formats.infix import number_text

Row = dict[str, str | float]
"""By heading: a keyword of the plain dialect, or one of the model's names after > or ~."""

LONGEST_NAME = 31  # of a sheet
WIDEST_COLUMN = 60

# Words that would be taken for an empty cell, a truth or a heading, in any letter case.
KEYWORDS = {
    *("na", "nan", "null", "nil", "none", "true", "false", "yes", "no", "id", "name", "time"),
    *("dose", "type", "event", "preequilibration", "unit", "timeunit", "weight", "condition"),
    *("experiment", "relativeto", "normalize", "normalise"),
}
SBTAB_HEADINGS = {"id": "ID", "stdv": "Std"}
SBTAB_VALUES = {
    "Compound": "InitialValue",
    "Constant": "Value",
    "Compartment": "Size",
    "data": "Value",
}
SBTAB_TYPES = {
    **{kind: kind for kind in ("Compound", "Reaction", "Compartment")},
    **dict.fromkeys(("Parameter", "Input", "Constant", "Expression", "Output"), "Quantity"),
}


@dataclass(frozen=True)
class Sheet:
    name: str
    kind: str
    rows: list[Row]

    def cells(self, document: str | None) -> list[list[str | float]]:
        """SBtab if there is a `document` name. Empty columns are left out."""
        keys = list(dict.fromkeys(key for row in self.rows for key in row if row[key] != ""))
        body = [[row.get(key, "") for key in keys] for row in self.rows]
        if "id" not in keys:
            keys, body = ["id", *keys], [[f"e{i + 1}", *cells] for i, cells in enumerate(body)]
        if document is None:
            return [[key.removeprefix(">") for key in keys], *body]
        title = re.sub(r"[^\w .-]", "_", document)
        kind = SBTAB_TYPES.get(self.kind, "QuantityMatrix")
        header = f"!!SBtab SBtabVersion='1.0' Document='{title}' "
        header += f"TableName='{self.name}' TableType='{kind}'"
        return [[header], [self._sbtab_heading(key) for key in keys], *body]

    def _sbtab_heading(self, key: str) -> str:
        if key[0] in ">~":
            return key
        if key == "value":
            return "!" + SBTAB_VALUES.get(self.kind, "DefaultValue")
        return "!" + SBTAB_HEADINGS.get(key, key.title().replace(" ", ""))


def written(number: float) -> str:
    """With a fourth decimal where three could be taken for thousands."""
    text = number_text(number)
    return text + "0" if GROUPED.fullmatch(text) else text


def save_folder(sheets: Sequence[Sheet], document: str | None, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for sheet in sheets:
        with (folder / f"{sheet.name}.tsv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter="\t", lineterminator="\n").writerows(
                [cell if isinstance(cell, str) else written(cell) for cell in cells]
                for cells in sheet.cells(document)
            )


def save_workbook(sheets: Sequence[Sheet], document: str | None, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Font

    from uqsa_compiler.formats.tables.workbook import workbook_bytes

    book = Workbook()
    book.remove(book.worksheets[0])
    top = 1 if document is None else 2
    for sheet in sheets:
        page = book.create_sheet(sheet.name)
        for cells in sheet.cells(document):
            page.append([_stored(cell) for cell in cells])
        page.freeze_panes = f"B{top + 1}"
        for column in page.iter_cols(min_row=top):
            column[0].font = Font(bold=True)
            width = max(len(str(cell.value or "")) for cell in column)
            page.column_dimensions[column[0].column_letter].width = min(width + 2, WIDEST_COLUMN)
    path.write_bytes(workbook_bytes(book))


def _stored(cell: str | float) -> str | float | None:
    if isinstance(cell, str):
        return cell or None
    return cell if math.isfinite(cell) else number_text(cell)
