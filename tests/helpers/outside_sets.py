"""Lists the cases of the outside test sets while tests are collected, before fixtures exist."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("UQSA_DATA", ROOT.parent / "shared" / "data"))


def cases(pattern, quick, mark=pytest.mark.slow):
    """The paths that match, relative to the data folder. All but the `quick` ones get `mark`.

    The quick ones are listed even if they are missing, so that a missing set is noticed.
    """
    found = {path.relative_to(FOLDER).as_posix() for path in FOLDER.glob(pattern)}
    return [
        pytest.param(case, marks=() if case in quick else mark)
        for case in sorted(found | set(quick))
    ]
