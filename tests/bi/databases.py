"""The same small database in each engine."""

import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

# DuckDB starts a process for each query.
ENGINES = [
    "sqlite",
    *(pytest.param(each, marks=pytest.mark.slow) for each in ("duckdb", "postgresql")),
]

SHOP = """
CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT NOT NULL, salary INTEGER);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, clerk INTEGER, total DECIMAL(10, 2), placed DATE,
    FOREIGN KEY (clerk) REFERENCES staff (id)
);
CREATE VIEW clerks AS SELECT id, name FROM staff;
INSERT INTO staff VALUES (1, 'Zoë', 91234), (2, 'Bo', 95678);
INSERT INTO orders VALUES (1, 1, 0.10, '2025-01-31'), (2, 1, 0.20, NULL), (3, 2, 19.99, NULL);
"""


def execute(url, script):
    """Run SQL as the database's owner."""
    engine, _, path = url.partition(":///")
    if engine == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    elif engine == "duckdb":
        with duckdb.connect(path) as connection:
            connection.execute(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)


def create(engine, request, script=SHOP):
    if engine == "postgresql":
        url = request.getfixturevalue("postgres_url")
    else:
        url = f"{engine}:///{request.getfixturevalue('tmp_path')}/shop.{engine}"
    execute(url, script)
    return url
