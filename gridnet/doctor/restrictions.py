"""What keeps this host from another by its own routes and settings, whatever the network would allow."""

from contextlib import suppress

from gridnet.settings import Settings
from gridnet.transport.interfaces import is_among, parse_host, source_towards


def has_route_to(host: str) -> bool:
    with suppress(OSError):
        return bool(source_towards(host))
    return False


def setting_against_calls_from(host: str, settings: Settings) -> str | None:
    """The setting that keeps `host` from dialling this one, if any does."""
    if parse_host(host).is_loopback:
        return None
    if settings.accept_networks and not is_among(host, settings.accept_networks):
        return "accept_networks"
    with suppress(OSError):
        if is_among(source_towards(host), settings.forbid_networks):  # so that address isn't advertised
            return "forbid_networks"
    return None
