"""The workbook of `uqsa new`: a substrate that is phosphorylated and dephosphorylated."""

from pathlib import Path

from openpyxl import Workbook
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from uqsa.core.disk.files import staged
from uqsa_compiler.formats.tables.workbook import workbook_bytes

_NAME = "The name that formulas use: letters, digits and _. Upper and lower case differ."
_UNIT = "Optional, such as µM, 1/s or 1/(µM*s). Units are checked against the laws and converted."
_COMMENT = "Free text, which is not read."
_ROW = "A label for the row."
_DATA = (
    "A column for each measured output, headed by its id. Write value±deviation, or the value "
    "alone to have the noise estimated. Leave a missing value empty. "
    "Write <0.5 or n.d. below a limit, and head replicates percent rep 1, percent rep 2. A sheet "
    "Data with a row per measurement (experiment, output, time, value) can replace these sheets. "
    "These numbers are made up."
)

# Each sheet's headings with their notes, and its rows.
_SHEETS: dict[str, tuple[dict[str, str], list[list[object]]]] = {
    "Compound": (
        {"id": _NAME, "value": "The initial concentration.", "unit": _UNIT, "comment": _COMMENT},
        [["S", 1, "µM", "substrate"], ["Sp", 0, "µM", "phosphorylated substrate"]],
    ),
    "Reaction": (
        {
            "id": "The reaction's name. In a formula it stands for the rate.",
            "reactants": "What is used up, such as 2 A + B. Leave it empty for a source.",
            "products": "What is made. Leave it empty for a sink.",
            "kinetic law": "The net rate in concentration per time, such as kf*A*B - kb*C. "
            "Formulas take + - * / ^, exp, log, sqrt, min, max and t for time.",
        },
        [["phosphorylation", "S", "Sp", "k_on*kinase*S"], ["decay", "Sp", "S", "k_off*Sp"]],
    ),
    "Parameter": (
        {
            "id": f"A quantity to estimate. {_NAME}",
            "value": "The best guess, on the scale: -1 with log10 means 0.1.",
            "scale": "linear, log10, ln or log2. It holds for value, stdv, min and max.",
            "prior distribution": "normal, uniform, lognormal, loguniform or laplace.",
            "stdv": "The prior's standard deviation: 1 with log10 is a factor of ten.",
            "min": "An optional lower bound.",
            "max": "An optional upper bound.",
            "unit": _UNIT,
        },
        [
            ["k_on", -0.3, "log10", "normal", 1, None, None, "1/(µM*s)"],
            ["k_off", -1, "log10", "uniform", None, -3, 1, "1/s"],
        ],
    ),
    "Input": (
        {
            "id": f"A known quantity that experiments set. {_NAME}",
            "value": "Its value where an experiment gives none.",
            "unit": _UNIT,
        },
        [["kinase", 0, "µM"]],
    ),
    "Expression": (
        {
            "id": f"A shorthand for a formula. {_NAME}",
            "formula": "It may use any name of the model, other expressions included.",
            "unit": _UNIT,
        },
        [["total", "S + Sp", "µM"]],
    ),
    "Output": (
        {
            "id": "What is measured. It heads a column in the data sheets.",
            "formula": "How the measurement follows from the model.",
            "distribution": "The measurement error: normal, lognormal, laplace or student t; for "
            "counts poisson, negative binomial or binomial.",
            "shape": "Optional: the degrees of freedom of t, the dispersion of a negative "
            "binomial, or the trials of a binomial. It may name a column of the data.",
            "detection limit": "Optional: what a value of n.d. lies below.",
            "increment": "TRUE if the data are the formula's increase since the previous time.",
            "scale per": "Optional: a data column such as gel. Each of its values gets a factor.",
            "offset per": "The same for a background that is added.",
        },
        [["percent", "100*Sp/total", "normal"]],
    ),
    "Experiments": (
        {
            "id": "The experiment's name, and that of the sheet with its data.",
            "type": "time series, dose response (each data row is its own run) or steady state.",
            "t0": "When the run starts.",
            "time": "When a dose response is read.",
            "event": "Optional: the sheet that schedules changes during the run.",
            "kinase": "A column for an input, compound or parameter sets its value in this run: a "
            "number, or a formula of inputs and parameters.",
            "relative to": "Optional: another row, a control, by whose outputs these are divided.",
        },
        [["pulse", "time series", 0, None, "washout", 0.4], ["titration", "dose response", 0, 60]],
    ),
    "pulse": (
        {"id": _ROW, "time": "When it was measured; inf is the steady state.", "percent": _DATA},
        [
            [row, time, f"{value}±2"]
            for row, (time, value) in enumerate(
                [(2, 32), (5, 50), (10, 64), (20, 68), (25, 39), (30, 26), (40, 8)], 1
            )
        ],
    ),
    "titration": (
        {"id": _ROW, "kinase": "The input or compound that varies by row.", "percent": _DATA},
        [
            [row, dose, f"{value}±2"]
            for row, (dose, value) in enumerate([(0.05, 19), (0.2, 52), (0.5, 70), (2, 92)], 1)
        ],
    ),
    "Transformation": (
        {
            "id": "The name of a change, for use in schedules.",
            "kinase": "A column for each input or compound that changes: its new value, as a "
            "formula that may use the schedule's dose, such as kinase + dose.",
        },
        [["set_kinase", "dose"]],
    ),
    "washout": (
        {
            "id": _ROW,
            "time": "When the change happens. A measurement at this time sees its result.",
            "transformation": "A row of the sheet Transformation.",
            "dose": "What dose stands for in that row's formulas.",
        },
        [[1, 20, "set_kinase", 0]],
    ),
}


def write_starter(path: Path) -> None:
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    for title, (notes, rows) in _SHEETS.items():
        sheet = workbook.create_sheet(title)
        for row in (list(notes), *rows):
            sheet.append(row)
        sheet.freeze_panes = "A2"
        for number, (heading, note) in enumerate(notes.items(), 1):
            top, column = sheet.cell(1, number), sheet.column_dimensions[get_column_letter(number)]
            top.font, top.comment = Font(bold=True), Comment(note, "uqsa", height=130, width=320)
            column.width = 30 if heading in ("kinetic law", "formula", "comment") else 18
            if heading in ("id", "kinetic law", "formula", "unit"):
                # As text, -k*A stays a law and SEPT2 a name.
                column.number_format = "@"
                for below in range(2, len(rows) + 2):
                    sheet.cell(below, number).number_format = "@"
    with staged(path) as draft:
        draft.write_bytes(workbook_bytes(workbook))
