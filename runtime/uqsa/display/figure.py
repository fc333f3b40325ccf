"""The class of all figures. Importing it imports matplotlib."""

from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure


class PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Text stays text that can be edited. Journals refuse matplotlib's Type 3 fonts."""
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}):
            super().savefig(*arguments, **options)
