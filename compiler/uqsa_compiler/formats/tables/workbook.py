"""A workbook as the bytes of its file, made without touching the disk.

Openpyxl passes each sheet through a temporary file. If lxml is installed and that file cannot be
written, it raises no OSError, and for a short sheet nothing at all: the sheet is just cut off.
"""

from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter


def workbook_bytes(book: Workbook) -> bytes:
    """Of one without charts or images."""
    archive = ZipFile(memory := BytesIO(), "w", ZIP_DEFLATED)

    class InMemory(ExcelWriter):
        def write_worksheet(self, ws: Any) -> None:
            writer = WorksheetWriter(ws, BytesIO())
            writer.write()
            archive.writestr(ws.path.lstrip("/"), writer.read())
            self.manifest.append(ws)
            # The caller goes on with these, to attach comments.
            ws._drawing, ws._rels = SpreadsheetDrawing(), vars(writer)["_rels"]

    InMemory(book, archive).save()
    return memory.getvalue()
