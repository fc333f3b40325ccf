"""A document's mistakes, gathered so that they can be reported together, and remarks on it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from uqsa.core.errors import Place, UqsaError

MAX_MISTAKES = 200


class TooManyMistakesError(UqsaError):
    """Ends the reading at once."""


class Findings:
    def __init__(self) -> None:
        self.mistakes: dict[str, None] = {}
        self.remarks: dict[str, None] = {}

    def mistake(self, message: str, where: Place | None = None) -> None:
        self.mistakes[str(UqsaError(message, where))] = None
        if len(self.mistakes) >= MAX_MISTAKES:
            raise TooManyMistakesError(self._listing(f"the first {MAX_MISTAKES}"))

    def remark(self, message: str, where: Place | None = None) -> None:
        self.remarks[f"{where}: {message}" if where else message] = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Notes a mistake in the block, and goes on after it."""
        try:
            yield
        except TooManyMistakesError:
            raise
        except UqsaError as error:
            self.mistake(str(error))

    def raise_mistakes(self) -> None:
        if len(self.mistakes) > 1:
            raise UqsaError(self._listing(str(len(self.mistakes))))
        for only in self.mistakes:
            raise UqsaError(only)

    def _listing(self, count: str) -> str:
        return "\n".join([f"{count} mistakes in the tables:", *self.mistakes])


def misspelling_of(word: str, known: Iterable[str], likeness: float = 0.8) -> str | None:
    """The known word that `word` is so close to that it cannot safely be passed over."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[close[0]] if close else None
