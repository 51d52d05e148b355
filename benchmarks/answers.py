"""Measures how many business questions the BI team answers correctly, beside one plain request.

    python benchmarks/answers.py --model local:
    python benchmarks/answers.py FOLDER --postgres postgresql://me@localhost/postgres

A folder holds `questions.csv`, with the columns `db_name`, `question` and `query`, and for each
database either `NAME.sqlite`, `NAME.duckdb` or a script `NAME.sql`. A script runs in SQLite, or in
a temporary database of the `--postgres` server. Without a folder, the sample data is used.
"""

import argparse
import asyncio
import csv
import json
import re
import secrets
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path

from model_options import chosen_model, model_parser

from greenroom import Budget, Definition, Refused, Runtime
from greenroom.teams.bi import BiTeam, Database, sample
from greenroom.teams.bi.rows import Cell, Rows

SAMPLE_QUESTIONS = Path(__file__).with_name("questions") / "sales.csv"
BUDGET = Budget(requests=12)


@dataclass(frozen=True)
class Score:
    """How one contestant did on one question."""

    contestant: str
    question: str
    is_right: bool
    requests: int
    input_tokens: int
    output_tokens: int
    seconds: float
    queries: list[str]
    answer: str


def has_every_column(found: Rows, reference: Rows) -> bool:
    """Whether some of the found columns, row by row, are the reference result.

    Names, extra columns and the order of rows do not count. Numbers agree to two decimals.
    """
    if len(found.rows) != len(reference.rows):
        return False
    columns, wanted = _columns(found), _columns(reference)
    choices = [[each for each in columns if Counter(each) == Counter(one)] for one in wanted]
    rows = Counter(zip(*wanted, strict=True))
    return any(Counter(zip(*chosen, strict=True)) == rows for chosen in product(*choices))


def _columns(result: Rows) -> list[list[Cell]]:
    return [
        [round(cell, 2) if isinstance(cell, Decimal) else cell for cell in result.column(name)]
        for name in result.columns
    ]


def baseline(database: Database) -> Definition:
    """Make an agent that is given the tables, columns and keys, and one request."""
    with database.connect() as reader:
        tables = []
        for table in reader.tables:
            lines = [f"{reader.spell(each.name)} {each.type}" for each in reader.columns(table)]
            for key in reader.keys(table):
                own, other = ", ".join(key.columns), ", ".join(key.target_columns)
                foreign = key.target and f"FOREIGN KEY ({own}) REFERENCES {key.target[1]} ({other})"
                lines.append(foreign or f"PRIMARY KEY ({own})")
            tables.append(f"CREATE TABLE {reader.label(table)} ({', '.join(lines)});")
    task = f"Answer with one {reader.dialect} query in a ```sql block, and nothing else."
    return Definition(name="baseline", prompt="\n".join([task, "", *tables]), tools=[])


async def ask(
    rt: Runtime, contestant: str, name: str, database: Database, question: str, reference: str
) -> Score:
    agent = "bi-lead" if contestant == "team" else baseline(database)
    began = time.perf_counter()
    result = await rt.run(agent, question, tenant=name, budget=BUDGET)
    seconds, answer = time.perf_counter() - began, result.output or str(result.error or "")
    if contestant == "team":
        queries = [source.query for source in result.sources]
    else:
        queries = re.findall(r"```(?:sql)?(.*?)```", answer, re.DOTALL) or [answer]
    expected, is_right = database.query(reference), False
    with suppress(Refused):  # Only the last query counts, so that trying many gains nothing.
        is_right = bool(queries) and has_every_column(database.query(queries[-1]), expected)
    usage = result.usage
    counts = usage.requests, usage.input_tokens, usage.output_tokens
    return Score(contestant, question, is_right, *counts, seconds, queries, answer)


@contextmanager
def opened(folder: Path | None, name: str, postgres: str | None) -> Iterator[Database]:
    """Open the database of this name, making it from its script if it is not a file."""
    for engine in ("sqlite", "duckdb") if folder else ():
        if (file := folder / f"{name}.{engine}").exists():
            yield Database(f"{engine}:///{file.absolute()}")
            return
    script = (folder / f"{name}.sql").read_text("utf-8-sig") if folder else sample.script()
    with _in_postgres(postgres, script) if postgres else _in_sqlite(script) as url:
        yield Database(url)


@contextmanager
def _in_sqlite(script: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(f"{folder}/data.db")) as connection:
            connection.executescript(script)
        yield f"sqlite:///{folder}/data.db"


@contextmanager
def _in_postgres(server: str, script: str) -> Iterator[str]:
    import psycopg
    from sqlalchemy import make_url

    name = f"answers_{secrets.token_hex(6)}"
    url = make_url(server).set(database=name).render_as_string(hide_password=False)
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            with psycopg.connect(url) as connection:
                connection.execute(script)
            yield url
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def summary(scores: list[Score]) -> str:
    lines = [
        "| | Right | Requests | Most requests | Tokens in | Tokens out | Seconds |",
        "|---|---|---|---|---|---|---|",
    ]
    for contestant in dict.fromkeys(score.contestant for score in scores):
        own = [score for score in scores if score.contestant == contestant]
        right = sum(score.is_right for score in own)
        requests, read, written, seconds = (
            sum(getattr(score, field) for score in own) / len(own)
            for field in ("requests", "input_tokens", "output_tokens", "seconds")
        )
        lines.append(
            f"| {contestant} | {right} of {len(own)} ({right / len(own):.0%}) | {requests:.1f} | "
            f"{max(s.requests for s in own)} | {read:,.0f} | {written:,.0f} | {seconds:.0f} |"
        )
    return "\n".join([*lines, "", "Requests, tokens and seconds are means for a question."])


async def measure(arguments: argparse.Namespace, model: dict) -> list[Score]:
    path = arguments.folder / "questions.csv" if arguments.folder else SAMPLE_QUESTIONS
    with path.open(encoding="utf-8-sig", newline="") as file:
        questions = list(csv.DictReader(file))
    scores = []
    with ExitStack() as stack:
        databases = {
            name: stack.enter_context(opened(arguments.folder, name, arguments.postgres))
            for name in {row["db_name"] for row in questions}
        }
        artifacts = stack.enter_context(tempfile.TemporaryDirectory())
        async with Runtime(**model) as rt:
            BiTeam(database=lambda scope: databases[scope.tenant], artifacts=artifacts).install(rt)
            at_once = asyncio.Semaphore(arguments.parallel)

            async def ask_about(name: str, contestant: str) -> None:
                """Ask in a row, so that a server which caches prompts reads each schema once."""
                async with at_once:
                    for row in (row for row in questions if row["db_name"] == name):
                        score = await ask(
                            rt, contestant, name, databases[name], row["question"], row["query"]
                        )
                        scores.append(score)
                        verdict = "right" if score.is_right else "WRONG"
                        print(f"{contestant} {verdict}: {score.question:.80}", flush=True)

            for contestant in arguments.only or ("baseline", "team"):
                await asyncio.gather(*(ask_about(name, contestant) for name in sorted(databases)))
    return scores


def main() -> None:
    parser = model_parser(__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--postgres", help="a server on which databases may be created")
    parser.add_argument("--only", choices=["baseline", "team"], action="append")
    parser.add_argument("--parallel", type=int, default=1, help="databases asked about at once")
    parser.add_argument("--details", type=Path, help="save each query and answer here, as JSON")
    arguments = parser.parse_args()
    with chosen_model(arguments) as model:
        scores = asyncio.run(measure(arguments, model))
    if arguments.details:
        arguments.details.write_text(json.dumps(list(map(asdict, scores)), indent=1))
    print(f"\n{summary(scores)}")


if __name__ == "__main__":
    main()
