"""A local TCP port that leads to one port of the grid."""

import trio

from gridnet.address import Address, Endpoint
from gridnet.connect.factory import SocketFactory
from gridnet.tunnels.connection import LocalConnection
from gridnet.tunnels.entrance import serve_locally


async def forward(
    factory: SocketFactory,
    local: Endpoint,
    target: Address,
    anyone: bool = False,
    *,
    task_status: trio.TaskStatus[Endpoint] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Give each connection to `local` a resumable stream to `target`, until cancelled."""

    async def carry(connection: LocalConnection) -> None:
        await connection.join(await factory.connect(target, resume=True))

    await serve_locally(local, carry, anyone, task_status)
