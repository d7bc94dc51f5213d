import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

import trio
import typer

from gridnet import SocketFactory, tunnels
from gridnet.address import Address, checked_port
from gridnet.tasks import open_service_nursery
from gridnet.tunnels.process import run_tunnel
from gridnet.tunnels.targets import node_name, parse_local, parse_services, parse_target

app = typer.Typer()
command = partial(app.command, rich_help_panel="For programs in any language")

LocalPort = Annotated[str, typer.Argument(metavar="[HOST:]LOCALPORT", help="0 picks a free port.")]
Anyone = Annotated[bool, typer.Option("--anyone", help="Let other users connect, not just you.")]


@command()
def nc(node: str, port: str) -> None:
    """Connect standard input and output to a node's port. Works as ssh's ProxyCommand."""
    target = Address(node_name(node), checked_port(port.strip()))
    if signal := trio.run(run_tunnel, None, partial(tunnels.netcat, target=target)):
        raise typer.Exit(128 + signal)


@command()
def expose(
    name: Annotated[str, typer.Argument(help="The name that others connect to.")],
    ports: Annotated[
        list[str], typer.Argument(metavar="PORT...", help="Or HOST:PORT; GRIDPORT=PORT gives another number.")
    ],
) -> None:
    """Offer local TCP services to the grid."""
    services = parse_services(ports)

    def describe(addresses: list[Address]) -> str:
        return "\n".join(f"offering {services[address.port]} as {address}" for address in addresses)

    _serve(node_name(name), describe, tunnels.expose, services)


@command()
def forward(
    local: LocalPort, target: Annotated[str, typer.Argument(metavar="NODE:PORT")], anyone: Anyone = False
) -> None:
    """Make a local TCP port lead to a node's port. Its connections outlive a broken path."""
    where, address = parse_local(local), parse_target(target)
    _serve(None, lambda bound: f"forwarding {bound} to {address}", tunnels.forward, where, address, anyone)


@command()
def socks(local: LocalPort = "1080", anyone: Anyone = False) -> None:
    """Be a SOCKS5 proxy for the grid's names, and no others."""
    _serve(None, "the proxy is socks5h://{}".format, tunnels.serve_socks, parse_local(local), anyone)


def _serve(
    name: str | None, describe: Callable[[Any], str], server: Callable[..., Awaitable[None]], *args: object
) -> None:
    async def tunnel(factory: SocketFactory) -> None:
        async with open_service_nursery() as nursery:
            print(describe(await nursery.start(server, factory, *args)), flush=True)
            await trio.sleep_forever()

    logging.basicConfig(format="%(asctime)s %(message)s")
    trio.run(run_tunnel, name, tunnel)
