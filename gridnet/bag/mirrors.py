"""Mirrored files: each leaves home once for a site, and spreads from worker to worker there."""

import asyncio
import random
from collections import defaultdict
from pathlib import Path

from gridnet.bag import files
from gridnet.bag.errors import TaskError
from gridnet.bag.files import File
from gridnet.bag.workshop import Delivery, keep_copy
from gridnet.engine.cluster import Cluster, Server


class Mirrors:
    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self._cluster = cluster
        self._folder = folder
        self._originals: dict[str, list[File]] = {}
        self._copies: dict[str, dict[Server, list[File]]] = defaultdict(dict)
        self._locks: dict[tuple[str, object], asyncio.Lock] = defaultdict(asyncio.Lock)

    def original(self, path: str) -> list[File]:
        """As it was when a task first needed it."""
        if path not in self._originals:
            self._originals[path] = list(files.walk(".", self._folder / path))
        return self._originals[path]

    async def provide(self, path: str, server: Server) -> None:
        if server in self._copies[path]:
            return
        async with self._locks[path, server.host]:
            async with self._locks[path, server.member.site]:
                if not (holder := self._nearest_holder(path, server)):
                    await self._deliver(path, server, None)
                    return
            try:
                await self._deliver(path, server, holder)
            except (OSError, TaskError):  # the holder has gone meanwhile
                await self._deliver(path, server, None)

    def _nearest_holder(self, path: str, server: Server) -> Server | None:
        holders = [each for each in self._copies[path] if not each.gone.done()]
        nearest = [each for each in holders if each.host == server.host]
        nearest = nearest or [each for each in holders if each.member.site == server.member.site]
        return random.choice(nearest) if nearest else None

    async def _deliver(self, path: str, server: Server, holder: Server | None) -> None:
        if holder:
            delivery = Delivery(path, self._copies[path][holder], holder.address, holder.host == server.host)
        else:
            delivery = Delivery(path, files.with_content(self.original(path)), None, False)
        self._copies[path][server] = await self._cluster.run(server, keep_copy, delivery)
