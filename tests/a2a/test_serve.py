"""`greenroom serve --a2a`."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager

import pytest
from a2a.client.errors import A2AClientError

from greenroom.store import Database
from greenroom.testing import ScriptedServer, call
from greenroom.web import ApiKeys
from tests.a2a.support import http, peer, text

pytestmark = pytest.mark.slow


@asynccontextmanager
async def served(folder, endpoint):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "greenroom", "serve", "--port", "0", "--a2a", "bi-lead"),
        cwd=folder,
        env={**os.environ, **endpoint.environment, "HOME": str(folder)},
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        said = ""
        while not (found := re.search(r"Serving on (\S+)", said)):
            line = await process.stderr.readline()
            assert line, said
            said += line.decode()
        yield found[1]
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_a_task_outlives_the_server_and_keys_guard_it(tmp_path):
    script = [call("ask_user_question", question="Which year?"), "Sales rose."]
    async with ScriptedServer(script) as endpoint:
        async with served(tmp_path, endpoint) as url, peer(url) as client:
            task = await client.send("How were sales?")
        async with Database(f"sqlite:///{tmp_path}/greenroom.db") as database:
            _, key = await ApiKeys(database).create("default", "admin")
        async with served(tmp_path, endpoint) as url, peer(url, key) as client:
            async with peer(url, "wrong") as stranger:
                with pytest.raises(A2AClientError, match="401"):
                    await stranger.get(task.id)
            assert text((await client.send("2025", task=task.id)).artifacts[0]) == "Sales rose."
            async with http(url, key) as api:
                run = (await api.get(f"/api/organizations/default/runs/{task.id}")).json()
    assert (text(task.status.message), run["status"]) == ("Which year?", "completed")
