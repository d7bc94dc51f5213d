"""Addresses, listening and connecting, as Dask asks for them."""

import asyncio
import inspect
import logging
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from distributed.comm.addressing import parse_host_port
from distributed.comm.core import BaseListener, Comm, CommClosedError, Connector, FatalCommClosedError
from distributed.comm.registry import Backend
from distributed.security import Security

from gridnet.asyncio import Server, create_connection, create_server
from gridnet.background.nodes import Routers
from gridnet.background.opening import node_name
from gridnet.dask.comm import PREFIX, GridnetComm, dask_address
from gridnet.dask.frames import FrameProtocol
from gridnet.errors import ConnectError, VersionError, WrongKeyError

_IP_ADDRESS = re.compile(r"[0-9.]+|.*:.*")
_MADE_UP_NAME = re.compile(r"(?P<machine>.+)-[0-9a-f]{10}")
_QUIET_SECONDS = 1.0

logger = logging.getLogger("distributed.comm.gridnet")


class Via(Security):
    """As `security=` of a scheduler, worker or client, names its routers in place of the settings."""

    def __init__(self, routers: str | Sequence[str]) -> None:
        super().__init__(require_encryption=False, extra_conn_args={"routers": routers})  # type: ignore[no-untyped-call]

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return dict(self.extra_conn_args)

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return dict(self.extra_conn_args)


class GridnetConnector(Connector):
    """Dask makes one for each connection, and retries on it until time is up."""

    def __init__(self) -> None:
        self._quiet_until = time.monotonic() + _QUIET_SECONDS

    async def connect(
        self, address: str, deserialize: bool = True, routers: Routers = None, **tls: object
    ) -> GridnetComm:
        try:
            _, protocol = await create_connection(FrameProtocol, *parse_host_port(address), routers=routers)
        except (WrongKeyError, VersionError) as error:
            raise FatalCommClosedError(str(error)) from error  # Dask would retry any other OSError
        except ConnectError as error:
            if time.monotonic() > self._quiet_until:  # in the end Dask says only that it timed out
                self._quiet_until = float("inf")
                logger.warning("Still trying to reach %s%s: %s", PREFIX, address, error)
            raise
        return GridnetComm(protocol, deserialize)


class GridnetListener(BaseListener):
    prefix = PREFIX
    _server: Server

    def __init__(
        self,
        location: str,
        handle_comm: Callable[[Comm], Any],
        deserialize: bool,
        allow_offload: bool,
        routers: Routers,
    ) -> None:
        super().__init__()
        host, self._port = parse_host_port(location, 0)
        # A nanny and its workers are all told one host, on any port; but a name belongs to one process.
        self._name = host if self._port and not _IP_ADDRESS.fullmatch(host) else None
        self._handle_comm = handle_comm
        self._deserialize = deserialize
        self._allow_offload = allow_offload
        self._routers = routers
        self._greetings: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._server = await create_server(
            partial(FrameProtocol, self._admit), self._name, self._port, routers=self._routers
        )

    def stop(self) -> None:
        self._server.close()

    @property
    def listen_address(self) -> str:
        return dask_address((self._server.address.name, self._server.address.port))

    @property
    def contact_address(self) -> str:
        return self.listen_address

    def _admit(self, protocol: FrameProtocol) -> None:
        comm = GridnetComm(protocol, self._deserialize)
        comm.allow_offload = self._allow_offload
        task = asyncio.create_task(self._greet(comm))
        self._greetings.add(task)
        task.add_done_callback(self._greetings.remove)

    async def _greet(self, comm: GridnetComm) -> None:
        if not self._server.is_serving():
            comm.abort()
            return
        try:
            await self.on_connection(comm)
        except CommClosedError:
            return
        if inspect.isawaitable(handling := self._handle_comm(comm)):
            await handling


class GridnetBackend(Backend):
    """Every connection is encrypted and authenticated with the grid key, so TLS settings are ignored."""

    def get_connector(self) -> GridnetConnector:
        return GridnetConnector()

    def get_listener(
        self,
        loc: str,
        handle_comm: Callable[[Comm], Any],
        deserialize: bool,
        allow_offload: bool = True,
        routers: Routers = None,
        **tls: object,
    ) -> GridnetListener:
        return GridnetListener(loc, handle_comm, deserialize, allow_offload, routers)

    def get_address_host(self, loc: str) -> str:
        """Dask groups workers by this. It also looks the scheduler's up in DNS, and binds HTTP ports to it.

        A worker's made-up name tells its machine. A chosen name means nothing to DNS, so loopback stands in.
        """
        made_up = _MADE_UP_NAME.fullmatch(parse_host_port(loc, 0)[0])
        return made_up["machine"] if made_up else "127.0.0.1"

    def get_address_host_port(self, loc: str) -> tuple[str, int]:
        return parse_host_port(loc)

    def resolve_address(self, loc: str) -> str:
        host, port = parse_host_port(loc)
        return f"{node_name(host)}:{port}"

    def get_local_address_for(self, loc: str) -> str:
        return ""
