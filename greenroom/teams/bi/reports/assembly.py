"""This module makes a report from what the model asked for, and checks the figures in its text."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from greenroom import InvalidInput, NotFound, Scope
from greenroom.teams.bi.artifacts import ArtifactStore, source_file
from greenroom.teams.bi.figures import Figure, Numbers, figures_in, warning
from greenroom.teams.bi.reports.content import (
    Chart,
    Query,
    Report,
    Section,
    Table,
    blocks_of,
    one_line,
    printable,
)
from greenroom.teams.bi.reports.request import SectionRequest
from greenroom.teams.bi.rows import Rows

_RESULTS_SEARCHED = 50


class Assembly:
    """An assembly gathers one report's results, and numbers their queries for the appendix.

    `known` is what else a figure may come from: the user's request, and the company's notes.
    """

    def __init__(self, store: ArtifactStore, scope: Scope, known: Sequence[str]) -> None:
        self._store, self._scope, self._known = store, scope, known
        self._load: Callable[[str], Rows] = cache(partial(Rows.load, store, scope))
        self._numbers_of = cache(self._numbers)
        self._cited: dict[str, int] = {}

    def report(self, title: str, date: str, requests: Sequence[SectionRequest]) -> Report:
        # Tables and charts first, so that a figure is looked for in those before any other result.
        exhibits = [(self._chart(each.chart), self._table(each.table)) for each in requests]
        sections = []
        for index, (request, (chart, table)) in enumerate(zip(requests, exhibits, strict=True)):
            said = "\n".join([title * (index == 0), request.heading, request.text or ""])
            missing = self._unsupported(figures_in(said.replace("```", "")))
            note = warning(missing) if missing else ""
            blocks = blocks_of(request.text or "")
            sections.append(Section(one_line(request.heading), blocks, note, chart, table))
        return Report(one_line(title), date, sections, list(map(self._query, self._cited)))

    def _table(self, handle: str | None) -> Table | None:
        if not handle:
            return None
        handle = self._store.get(self._scope, handle).name
        rows = Rows.load_whole(self._store, self._scope, handle)
        return Table.of(rows, f"Source: query {self._cite(handle)}.")

    def _chart(self, name: str | None) -> Chart | None:
        if not name:
            return None
        artifact = self._store.get(
            self._scope, re.sub(r"(?i)(\.(png|svg))?$", ".png", name, count=1)
        )
        if artifact.kind != "chart":
            raise InvalidInput(f"{artifact.name} is not a chart that draw_chart saved")
        source = source_file(artifact)
        caption = f"Source: query {self._cite(source.read_text())}." if source.exists() else ""
        return Chart(artifact.path.read_bytes(), caption)

    def _cite(self, handle: str) -> int:
        """Put a result in the appendix, followed by those that its query read."""
        if handle not in self._cited:
            self._cited[handle] = len(self._cited) + 1
            for name in self._load(handle).inputs:
                with suppress(InvalidInput, NotFound):  # It is a file, which has no query.
                    self._load(name)
                    self._cite(name)
        return self._cited[handle]

    def _query(self, handle: str) -> Query:
        result = self._load(handle)
        read = [f"query {self._cited[n]}" if n in self._cited else n for n in result.inputs]
        label = f"Query {self._cited[handle]} ({handle}), on {', '.join(read) or 'the database'}"
        sql = printable(result.sql.expandtabs(4)) or "-- Its SQL was not recorded."
        return Query(one_line(label), sql)

    def _unsupported(self, figures: list[Figure]) -> list[Figure]:
        for handle in list(self._cited):
            figures = [figure for figure in figures if figure not in self._numbers_of(handle)]
        known = Numbers(self._known if figures else ())
        figures = [figure for figure in figures if figure not in known]
        results = [a.name for a in self._store.of_session(self._scope) if a.kind == "result"]
        for handle in reversed(results[-_RESULTS_SEARCHED:]):
            left = [figure for figure in figures if figure not in self._numbers_of(handle)]
            if len(left) < len(figures):
                self._cite(handle)
            figures = left
        return figures

    def _numbers(self, handle: str) -> Numbers:
        """A constant in a query, such as a year, says what was counted."""
        result = self._load(handle)
        cells = (str(cell) for row in result.rows for cell in row)
        return Numbers([result.sql, str(len(result.rows)), *result.columns, *cells])
