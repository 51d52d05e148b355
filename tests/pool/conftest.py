import pytest

from greenroom import Runtime
from greenroom.testing import ScriptedModel


@pytest.fixture
async def rt(clock):
    model = ScriptedModel(lambda request: f"{request.agent}: {request.messages[-1].text}")
    async with Runtime(model=model, clock=clock) as runtime:
        yield runtime
