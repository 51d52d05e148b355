"""Starting pools."""

from typing import Any

from greenroom.base.ids import new_id
from greenroom.base.runner import Runner
from greenroom.pool.actions import PoolAction
from greenroom.pool.manager import PoolManager
from greenroom.pool.pool import Pool
from greenroom.pool.state import PoolState
from greenroom.supervision.ref import SupervisorRef


async def start_pool(supervisor: SupervisorRef, runner: Runner, state: PoolState) -> Pool:
    # Its state names every tenant's work, so it is a tenant of its own, that none can hear or tell.
    manager = await supervisor.spawn(
        PoolManager, id=f"pool:{state.name}", tenant=new_id("pool"), state=state
    )

    async def ask(action: PoolAction) -> Any:
        return (await manager.ask(action)).result

    return Pool(state.name, ask, runner)
