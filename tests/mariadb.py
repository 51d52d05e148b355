"""A private MariaDB server for each test process, and an empty database for each test."""

import os
import secrets
import shutil
import subprocess
import tempfile

import pymysql
import pytest
from pymysql.constants import CLIENT

from tests.postgres import free_port

SMALL = ["--innodb-buffer-pool-size=16M", "--innodb-log-file-size=4M", "--innodb-use-native-aio=0"]


def as_owner(port, script, database=None):
    flags = CLIENT.MULTI_STATEMENTS
    with (
        pymysql.connect(
            host="127.0.0.1", port=port, user="root", database=database, client_flag=flags
        ) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(script)
        while cursor.nextset():
            pass
        connection.commit()


@pytest.fixture(scope="session")
def mariadb_port():
    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if server is None:
        pytest.fail("the MariaDB server is missing; on Debian, run: apt-get install mariadb-server")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="greenroom-mariadb-") as folder:
        options = ["--no-defaults", f"--datadir={folder}", *SMALL]
        options += ["--user=root"] if os.geteuid() == 0 else []
        access = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(["mariadb-install-db", *options, *access], check=True, capture_output=True)
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        with subprocess.Popen([server, *options], stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("ready for connections" in line for line in process.stderr)
                yield port
            finally:
                process.kill()


@pytest.fixture
def mariadb(mariadb_port):
    """Makes a database from a script, and gives its URL as a user who may do anything."""

    def create(script):
        name = f"test_{secrets.token_hex(6)}"
        as_owner(mariadb_port, f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        as_owner(mariadb_port, script, name)
        return f"mysql://root@127.0.0.1:{mariadb_port}/{name}"

    return create
