"""The web server is built here, from the command line's options."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from greenroom import InvalidInput, Runtime, Scope, needs_extra
from greenroom.cli.endpoint import LOCAL, is_configured, is_local, served_model
from greenroom.cli.host import bi_team_of, memory_subject, tool_options
from greenroom.cli.logs import configure_logging
from greenroom.cli.options import DEFAULT_STORE, HostOptions, ServeOptions
from greenroom.cli.paths import artifact_folder_of, sqlite_file
from greenroom.cli.terminal import note
from greenroom.memory import Memory

with needs_extra("web"):
    import uvicorn
    from fastapi import FastAPI

    from greenroom.store import Database
    from greenroom.teams import bi
    from greenroom.teams.bi import sample
    from greenroom.teams.org import Orchestrator
    from greenroom.teams.org.data import SqlOrgData, load_sample
    from greenroom.web import ApiKeys, Limits, create_app
    from greenroom.web.access import is_loopback

POOL = "default"

_SECONDS_TO_FINISH = 3
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_LOCAL_CONTEXT_TOKENS = 500  # A local model reads some tens of tokens a second.


def serve_until_stopped(server: ServeOptions, options: HostOptions) -> None:
    configure_logging(verbose=options.verbose)
    store = options.store or DEFAULT_STORE
    _check_ray(server, options, store)
    if not is_configured(options):
        options = _without_an_endpoint(server, options)
    with suppress(KeyboardInterrupt, asyncio.CancelledError), ExitStack() as stack:
        stack.enter_context(_on_stop_signals(signal.default_int_handler))
        # All that can be mistyped comes before the model, whose download is long.
        listener = stack.enter_context(_bound(server))
        is_private = is_loopback(listener.getsockname()[0])
        asyncio.run(_prepare_store(store, server, is_private=is_private))
        artifacts = bi.ArtifactStore(folder := options.artifacts or artifact_folder_of(store))
        if server.demo and options.db is None and server.ray is None:
            scratch = stack.enter_context(TemporaryDirectory(prefix="greenroom-"))
            options = replace(options, db=sample.write_database(Path(scratch, "sales.db")))
        team, tools = bi_team_of(options, artifacts), tool_options(options)
        make = Runtime if server.ray is None else partial(_on_ray, server, options, folder)
        model = stack.enter_context(served_model(options))
        if server.max_model_requests is not None:
            model["max_model_requests"] = server.max_model_requests
        runtime = make(**model, agents=options.agents, **tools, store=store)
        if options.agents is None:
            for problem in runtime.registry.discover().errors:
                note(f"not loaded: {problem}")
        team.install(runtime)
        Memory(runtime).install(memory_subject)
        local_options: dict[str, Any] = {}
        if is_local(options):
            local_options["context_tokens"] = _LOCAL_CONTEXT_TOKENS
            # The default one misuses these tools.
            local_options["query_tools"] = local_options["questions"] = options.model != LOCAL
        orchestrator = Orchestrator(runtime, artifacts=artifacts, pool=POOL, **local_options)
        app = _app(orchestrator, artifacts, server, is_private=is_private)
        asyncio.run(_serve(app, orchestrator, server, listener))


def _without_an_endpoint(server: ServeOptions, options: HostOptions) -> HostOptions:
    if server.ray is not None:
        note("No model endpoint is set here, so each shard uses the one that its node names.")
    elif server.demo and not options.model:
        note("No endpoint is set, so a small model will run on this machine.")
        return replace(options, model=LOCAL)
    else:
        note("No model endpoint is set, so no agent can answer. See --model and --demo.")
    return options


def _check_ray(server: ServeOptions, options: HostOptions, store: str) -> None:
    if server.ray is None:
        if server.shards != 1:
            raise InvalidInput("--shards is for a cluster: pass --ray ADDRESS too")
    elif sqlite_file(store) is not None:
        raise InvalidInput(
            "--ray needs a store that all nodes share: pass --store postgresql://..."
        )
    elif is_local(options):
        raise InvalidInput("a local: model serves only this machine, so --ray needs an endpoint")


def _on_ray(server: ServeOptions, options: HostOptions, artifacts: Path, **given: Any) -> Runtime:
    from greenroom.cluster import ClusterRuntime

    setup = partial(_set_up_shard, options, artifacts, Path.cwd())
    return ClusterRuntime(str(server.ray), shards=server.shards, setup=setup, **given)


def _set_up_shard(options: HostOptions, artifacts: Path, folder: Path, runtime: Runtime) -> None:
    """Give a shard the same agents, tools and middleware as the server's own runtime."""
    configure_logging(verbose=options.verbose)
    if not folder.is_dir():
        raise InvalidInput(f"a node lacks the folder {folder}; serve from one that all nodes have")
    os.chdir(folder)
    if options.agents is None:
        runtime.registry.discover()
    files = bi.ArtifactStore(artifacts)
    bi_team_of(options, files).install(runtime)
    Memory(runtime).install(memory_subject)
    Orchestrator(runtime, artifacts=files)


def _app(
    orchestrator: Orchestrator,
    artifacts: bi.ArtifactStore,
    server: ServeOptions,
    *,
    is_private: bool,
) -> FastAPI:
    """The API, and whatever else is served beside it."""
    usual = Limits()
    limits = Limits(
        requests_per_minute=server.requests_per_minute or usual.requests_per_minute,
        runs_per_minute=server.runs_per_minute or usual.runs_per_minute,
    )
    shared: dict[str, Any] = {"artifacts": artifacts, "pool": POOL, "limits": limits}
    app = create_app(orchestrator, open_on_loopback=is_private, **shared)
    if server.a2a is not None:
        from greenroom.a2a import create_a2a_router

        runtime, access = orchestrator.runtime, app.state.access
        options = {**shared, "auth": access, "deduplicate": server.a2a_deduplicate}
        app.include_router(create_a2a_router(runtime, server.a2a, **options))
    return app


async def _serve(
    app: FastAPI, orchestrator: Orchestrator, server: ServeOptions, listener: socket.socket
) -> None:
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=_SECONDS_TO_FINISH)
    web = uvicorn.Server(config)
    starting = asyncio.current_task()

    def stop(*_: object) -> None:
        if starting is not None and not web.should_exit:  # It may be waiting for Ray or for MCP.
            starting.get_loop().call_soon_threadsafe(starting.cancel)
        web.should_exit = True

    # Uvicorn raises a signal again once it has stopped, which must not cut short the handing back
    # of runs that follows.
    with _on_stop_signals(stop):
        async with orchestrator.runtime as runtime:
            await runtime.start_pool(server.pool_size, cooldown=server.pool_cooldown, name=POOL)
            async with orchestrator:
                starting = None
                listener.listen()
                host, port = listener.getsockname()[:2]
                note(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")
                if await app.state.access.is_open():
                    note("There are no API keys, so any program on this machine is an admin.")
                with _fewer_collections():
                    await web.serve([listener])


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Collect garbage seldom, and never walk what start-up made, since each pass stalls requests.

    The library leaves the collector alone, but this command owns its process.
    """
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()


async def _prepare_store(store: str, server: ServeOptions, *, is_private: bool) -> None:
    async with Database(store) as database:
        if not is_private and all(key.revoked_at for key in await ApiKeys(database).list()):
            raise InvalidInput(
                f"with no API keys, the server listens only on loopback, and not on {server.host}. "
                "Make one with: greenroom keys create --org ID --role admin"
            )
        if server.demo:
            await load_sample(SqlOrgData(database), Scope().tenant)


@contextmanager
def _bound(server: ServeOptions) -> Iterator[socket.socket]:
    """Bound but not listening, so that a client is refused until it can be answered."""
    family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((server.host, server.port))
        except OSError as error:
            place = f"{server.host} port {server.port}"
            raise InvalidInput(f"cannot listen on {place}: {error.strerror}") from None
        yield listener


@contextmanager
def _on_stop_signals(handler: Callable[..., object]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
