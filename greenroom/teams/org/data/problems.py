"""What is wrong with an import, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz import fuzz, process

from greenroom.base.errors import InvalidInput

MAX_PROBLEMS = 100


class Place(NamedTuple):
    sheet: str
    line: int | None = None
    """The row of a sheet, the line of a CSV file, or the position in a JSON list."""

    def __str__(self) -> str:
        return self.sheet if self.line is None else f"{self.sheet}, line {self.line}"


@dataclass(frozen=True, slots=True)
class ImportProblem:
    sheet: str
    line: int | None
    column: str | None
    message: str

    def __str__(self) -> str:
        column = f", {self.column}" if self.column else ""
        return f"{Place(self.sheet, self.line)}{column}: {self.message}"


class ImportRefused(InvalidInput):
    """The files have faults, so nothing was changed."""

    def __init__(self, problems: Sequence[ImportProblem]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        lines = ["nothing was imported:", *map(str, self.problems)]
        if len(self.problems) >= MAX_PROBLEMS:
            lines.append(f"Checking stopped at {MAX_PROBLEMS} problems.")
        return "\n  ".join(lines)


class Problems:
    """Collects faults so that they can be mended in one go, and gives up on a hopeless file."""

    def __init__(self) -> None:
        self._found: list[ImportProblem] = []

    def add(self, place: Place, column: str | None, message: str) -> None:
        self._found.append(ImportProblem(place.sheet, place.line, column, message))
        if len(self._found) >= MAX_PROBLEMS:
            self.raise_any()

    def raise_any(self) -> None:
        if self._found:
            raise ImportRefused(sorted(self._found, key=lambda each: (each.sheet, each.line or 0)))


def suggest(text: str, choices: Iterable[str]) -> str:
    best = process.extractOne(
        text, list(choices), scorer=fuzz.ratio, processor=str.casefold, score_cutoff=75
    )
    return f"; did you mean {best[0]!r}?" if best else ""
