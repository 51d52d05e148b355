import pytest

from greenroom.testing import ScriptedServer
from tests.cluster.one_process import OneProcessCluster
from tests.cluster.team import TEAM, Script


@pytest.fixture
def script():
    return Script()


@pytest.fixture
async def server(script):
    async with ScriptedServer(script) as running:
        yield running


@pytest.fixture
async def build(server, tmp_path):
    built = []

    def build(**options):
        usual = {**TEAM, "shards": 2, "base_url": server.base_url, "store": tmp_path / "runs.db"}
        built.append(OneProcessCluster(**{**usual, **options}))
        return built[-1]

    yield build
    for cluster in built:
        for process in [*cluster.processes, *filter(None, [vars(cluster).get("hub_process")])]:
            await process.tidy()
