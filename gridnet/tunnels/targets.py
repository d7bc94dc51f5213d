"""The two ends of a tunnel, as users write them."""

from dataclasses import replace

from gridnet.address import Address, Endpoint, checked_name, checked_port
from gridnet.errors import SettingsError

LOOPBACK = ("127.0.0.1", "::1")


def is_localhost(host: str) -> bool:
    return host.lower() in ("", "localhost")


def node_name(host: str) -> str:
    """`bob.grid` is `bob`: the suffix lets ssh's and browsers' settings tell nodes from hosts."""
    return checked_name(host.strip().lower().removesuffix(".grid"))


def parse_target(text: str) -> Address:
    """Read `NODE:PORT`, or a listener's whole address."""
    if ":" not in text:
        raise SettingsError(f"{text!r} names no port: write NODE:PORT")
    address = Address.parse(text)
    return replace(address, name=node_name(address.name))


def parse_local(text: str) -> Endpoint:
    """Read `[HOST:]PORT`."""
    host, port = Endpoint.parse(text) if ":" in text else ("", checked_port(text.strip()))
    return Endpoint(host or "localhost", port)


def parse_services(texts: list[str]) -> dict[int, Endpoint]:
    """Read several of `[GRIDPORT=][HOST:]PORT`."""
    services: dict[int, Endpoint] = {}
    for text in texts:
        offered, _, local = text.rpartition("=")
        service = parse_local(local)
        port = checked_port(offered.strip() or service.port)
        if not port or not service.port:
            raise SettingsError(f"{text!r}: a service's port can't be 0")
        if services.setdefault(port, service) != service:
            raise SettingsError(f"two services want port {port}: give one another, as in 9000={service}")
    return services
