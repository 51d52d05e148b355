from greenroom import Runtime, StoreError
from greenroom.testing import ScriptedModel


async def test_a_poll_sets_its_own_pace_survives_failure_and_ends_with_the_runtime(clock):
    began, times, script = clock.now(), [], [5.0, StoreError("locked"), KeyError(), None, 1.0]

    async def poll():
        times.append(clock.now() - began)
        if isinstance(step := script.pop(0), Exception):
            raise step
        return step

    async with Runtime(model=ScriptedModel([]), clock=clock) as rt:
        poller = rt.start_poller(poll)
        await clock.advance(60)
        poller.wake()
        await clock.advance(0)
    await clock.advance(60)
    assert times == [0, 5, 6, 7, 60]
