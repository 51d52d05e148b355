"""`Pools` starts and finds the pools of one runtime."""

from typing import Any, TypedDict, Unpack, cast

from greenroom.actors.server import AgentServer
from greenroom.actors.system import ActorSystem
from greenroom.base.checks import Count, PositiveCount, Seconds, check_options
from greenroom.base.errors import Conflict
from greenroom.base.ids import new_id
from greenroom.base.runner import Runner, WorkerPool
from greenroom.pool.actions import PoolAction
from greenroom.pool.manager import PoolManager
from greenroom.pool.pool import Pool
from greenroom.pool.state import PoolState, new_pool
from greenroom.pool.update import PoolEvent, publish
from greenroom.supervision.ref import SupervisorRef


class PoolOptions(TypedDict, total=False):
    """These are the options of `Runtime.start_pool`."""

    name: str
    cooldown: Seconds
    """Seconds that a released worker rests."""
    max_per_session: PositiveCount | None
    max_waiting: Count


class Pools:
    """This keeps a runtime's pool handles and their managers, by name."""

    def __init__(
        self, system: ActorSystem, supervisor: SupervisorRef, pools: dict[str, WorkerPool]
    ) -> None:
        self._system = system
        self._supervisor = supervisor
        self._pools = pools
        self._managers: dict[str, AgentServer] = {}
        # A manager's state names every tenant's work, so no tenant may hear it or send it mail.
        self._tenant = new_id("pools")
        system.router.add(PoolEvent, publish)

    def by_name(self) -> dict[str, Pool]:
        return {pool.name: pool for pool in [*self._pools.values()] if isinstance(pool, Pool)}

    def states(self) -> list[PoolState]:
        return [cast(PoolState, manager.state) for manager in list(self._managers.values())]

    def forget_foreign(self, name: str) -> None:
        if name not in self._managers:
            self._pools.pop(name, None)

    async def start(self, runner: Runner, size: int, **options: Unpack[PoolOptions]) -> Pool:
        check_options(PoolOptions, options, "a pool")
        state = new_pool(size=size, **options)
        name = state.name
        if name in self._pools:
            raise Conflict(f"a pool named {name!r} is running; use rt.pools, or give another name=")
        id = f"pool:{name}"
        manager = await self._supervisor.spawn(PoolManager, id=id, tenant=self._tenant, state=state)

        async def ask(action: PoolAction) -> Any:
            return (await manager.ask(action)).result

        def forget() -> None:
            del self._pools[name], self._managers[name]

        pool = self._pools[name] = Pool(name, ask, runner)
        server = self._managers[name] = self._system.find(self._tenant, id)
        server.ended.when_done(forget)
        return pool
