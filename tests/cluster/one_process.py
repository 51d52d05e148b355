"""A cluster with no Ray: the hub and the shards are on this loop, behind pickle."""

import asyncio
import pickle
from contextlib import suppress
from functools import partial

from greenroom import Clock
from greenroom.cluster import ClusterRuntime
from greenroom.cluster.server import Server
from greenroom.cluster.wire import LinkLost


class Process:
    """A `Remote` that a test can cut off, and restart empty."""

    def __init__(self, make, clock=None, lease=10.0):
        self._new_server = partial(Server, make, pickle, clock or Clock(), lease)
        self.server = self._new_server()
        self.servers = [self.server]
        self.posted, self.collected = [], []
        self._cut = asyncio.get_running_loop().create_future()

    codec = pickle

    @property
    def runtime(self):
        return self.server._service._runtime

    async def call(self, method, *args):
        cut = self._cut
        if not cut.done():
            serving = asyncio.create_task(getattr(self.server, method)(*args))
            try:
                await asyncio.wait([serving, cut], return_when=asyncio.FIRST_COMPLETED)
            finally:
                serving.cancel()
        if cut.done():
            raise LinkLost("cut off")
        if method == "post":
            self.posted.append(args[-1])
        elif method == "collect":
            self.collected += serving.result()
        return serving.result()

    def kill(self):
        with suppress(asyncio.InvalidStateError):
            self._cut.set_result(None)

    def mend(self):
        self._cut = asyncio.get_running_loop().create_future()

    def restart(self):
        self.kill()
        self.server = self._new_server()
        self.servers.append(self.server)
        self.mend()

    async def tidy(self):
        for server in self.servers:
            for peer in list(server._sessions):
                server._drop(peer)
            if service := server._service:
                await (
                    service.close(None) if hasattr(service, "close") else service._runtime.close()
                )


class OneProcessCluster(ClusterRuntime):
    def __init__(self, **options):
        super().__init__("127.0.0.1:1", **options)
        self._loop = asyncio.get_running_loop()
        self.processes = []

    def _check_store(self, store):
        pass

    def _placement(self):
        return self

    def hub(self, make):
        self.hub_process = self._process(make)
        return self.hub_process

    def shard(self, index, make, hub):
        self.processes.append(self._process(partial(make, hub)))
        return self.processes[-1]

    def _process(self, make):
        async def build():
            return Process(make)

        return asyncio.run_coroutine_threadsafe(build(), self._loop).result()
