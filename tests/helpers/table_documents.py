"""Small documents for the table reader's tests, as a mapping from table name to rows."""

import csv
import re
import zipfile
from dataclasses import replace
from xml.sax.saxutils import escape, quoteattr

import openpyxl
import pandas as pd

from uqsa_compiler.formats.tables.reader import read_tables


def rows(text):
    """Lines of cells that are separated by |."""
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]


DECAY = {
    "Compound": "id | value | unit \n A | 2 | µM \n B | 0 | µM",
    "Parameter": "id | value | unit \n k | 0.5 | 1/s",
    "Input": "id | value \n u | 1",
    "Reaction": "id | reactants | products | kinetic law \n r | A | B | u*k*A",
    "Output": "id | formula \n y | A",
    "Experiments": "id | t0 \n e | 0",
    "e": "id | time | y \n p | 1 | 1.2;0.1 \n q | 2 | 0.7;0.1",
}


def decay(**changes):
    """A decays at the rate u*k. A table that is None is left out."""
    return {name: rows(text) for name, text in (DECAY | changes).items() if text is not None}


def sbtab(**tables):
    return {name: [[f"!!SBtab TableName='{name}'"], *rows(text)] for name, text in tables.items()}


def frames_of(tables):
    return {name: pd.DataFrame(body, columns=top) for name, (top, *body) in tables.items()}


def write_folder(tables, folder, separator="\t", newline="\n", encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        suffix = "tsv" if separator == "\t" else "csv"
        with (folder / f"{name}.{suffix}").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator, lineterminator=newline).writerows(table)
    return folder


def _typed(cell):
    try:
        return float(cell) if cell[-1].isdigit() and cell == cell.strip() else cell
    except (ValueError, TypeError, IndexError):
        return cell if cell != "" else None


def write_xlsx(tables, file, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in tables.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append([_typed(cell) for cell in row])
    for name, cells in merged:
        book[name].merge_cells(cells)
    book.save(file)
    return file


EMPTY_ROWS = (
    '<table:table-row table:number-rows-repeated="1048000">'
    '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
)


def write_ods(tables, file):
    """A row that is a string is written as the XML that it holds."""

    def cell(value):
        if isinstance(value := _typed(value), float):
            return f'<table:table-cell office:value-type="float" office:value="{value!r}"/>'
        if value is None:
            return "<table:table-cell/>"
        text = f"<text:p>{escape(value)}</text:p>"
        return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'

    def line(row):
        cells = "".join(map(cell, row))
        return row if isinstance(row, str) else f"<table:table-row>{cells}</table:table-row>"

    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text"))
    sheets = "".join(
        f"<table:table table:name={quoteattr(name)}>{''.join(map(line, table))}</table:table>"
        for name, table in tables.items()
    )
    body = f"<office:body><office:spreadsheet>{sheets}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f'<manifest xmlns="{urn}:manifest:1.0"/>')
        content = f"<office:document-content {spaces}>{body}</office:document-content>"
        archive.writestr("content.xml", content)
    return file


def read(tables, tmp_path, **options):
    folder = tmp_path / f"model{len(list(tmp_path.iterdir()))}"
    return read_tables(write_folder(tables, folder), **options)


def essence(description):
    """All that a result can depend on, in a form in which NaN equals NaN."""
    bare = replace(description, name="", remarks=(), experiments=())
    unlabelled = {
        part: [replace(item, unit="") for item in getattr(bare, part)]
        for part in ("species", "quantities", "definitions", "outputs")
    }
    experiments = [
        (
            e.name,
            e.t0,
            sorted(e.values.items()),
            e.events,
            e.preequilibration,
            sorted(map(repr, e.measurements)),
        )
        for e in description.experiments
    ]
    return repr(replace(bare, **unlabelled)), repr(experiments)


def meaning(description):
    """`essence` without the labels of rows and the last digits of numbers."""
    text = re.sub(r"row='[^']*'", "", "".join(essence(description)))
    return re.sub(r"\d+\.\d+(e[-+]?\d+)?", lambda number: f"{float(number[0]):.11g}", text)
