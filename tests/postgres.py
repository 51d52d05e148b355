"""A private PostgreSQL cluster for each test process, and an empty database for each test."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

SETTINGS = "-c fsync=off -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"


def server_programs():
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(installed, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    if initdb is None:
        pytest.fail("the PostgreSQL server is missing; on Debian, run: apt-get install postgresql")
    return Path(initdb).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_cluster():
    """The superuser's URL, without a database name."""
    programs, password, port = server_programs(), secrets.token_hex(8), free_port()
    # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="greenroom-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        access = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256"]
        run("initdb", *access, "--encoding=UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "--log=log", f"--options={SETTINGS} -c port={port}")
        try:
            yield f"postgresql://postgres:{password}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def postgres_url(postgres_cluster):
    """The URL of a new, empty database. A test that uses it is marked slow."""
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{postgres_cluster}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield f"{postgres_cluster}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
