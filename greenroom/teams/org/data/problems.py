"""Problems say what is wrong with an import, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz import fuzz, process

from greenroom import InvalidInput

MAX_PROBLEMS = 100


class Place(NamedTuple):
    """This is a position in an imported file."""

    file: str
    sheet: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        noun = "item" if is_json(self.file) else "line"
        line = f"{noun} {self.line}" if self.line else None
        return ", ".join(filter(None, (self.file, self.sheet, line)))


@dataclass(frozen=True, slots=True)
class ImportProblem:
    """This is one fault in an imported file, and where it is."""

    file: str
    sheet: str | None
    line: int | None
    """The row of a sheet, the line of a CSV file, or the position in a JSON list, from 1."""
    column: str | None
    message: str

    def __str__(self) -> str:
        column = f", {self.column}" if self.column else ""
        return f"{Place(self.file, self.sheet, self.line)}{column}: {self.message}"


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


@dataclass(frozen=True, slots=True)
class Problems:
    """This collects faults, to be mended in one go, and gives up on a hopeless file."""

    found: list[ImportProblem]

    def add(self, place: Place, column: str | None, message: str) -> None:
        self.found.append(ImportProblem(*place, column, message))
        if len(self.found) >= MAX_PROBLEMS:
            self.raise_any()

    def raise_any(self) -> None:
        if self.found:
            self.found.sort(key=lambda each: (each.file, each.sheet or "", each.line or 0))
            raise ImportRefused(self.found)


def suggest(text: str, choices: Iterable[str]) -> str:
    best = process.extractOne(
        text, list(choices), scorer=fuzz.ratio, processor=str.casefold, score_cutoff=75
    )
    return f"; did you mean {best[0]!r}?" if best else ""


def is_json(file: str) -> bool:
    return file.lower().endswith(".json")
