"""Settings: an argument wins over the environment, and the environment over `config.toml`."""

import difflib
import ipaddress
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import platformdirs
from msgspec import Meta, Struct

from gridnet.address import Endpoint, Method, RouterAddress, checked_port, parse_router
from gridnet.errors import SettingsError

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(gt=0)]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Timeouts(Struct, frozen=True, forbid_unknown_fields=True):
    connect: Seconds = 30
    direct: Seconds = 5
    reverse: Seconds = 5
    splice: Seconds = 3
    relay: Seconds = 10
    attach: Seconds = 5
    dead_path: Annotated[float, Meta(ge=2, le=86400)] = 30
    resume: Seconds = 3600


class RouterPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    """What a router's administrator permits."""

    relay: bool = True
    splice: bool = True
    max_nodes: Count = 20_000
    max_relays: Count = 20_000
    max_megabytes_per_second: Annotated[float, Meta(gt=0)] | None = None
    max_relay_seconds: Seconds | None = None
    drain_seconds: Seconds = 30


class Settings(Struct, frozen=True):
    home: Path
    routers: tuple[RouterAddress, ...] = ()
    discover: bool = False
    methods: tuple[Method, ...] = tuple(Method)
    tcp_ports: range | None = None
    site: str | None = None
    prefer_networks: tuple[Network | str, ...] = ()  # a string is a pattern for interface names
    forbid_networks: tuple[Network | str, ...] = ()
    accept_networks: tuple[Network, ...] = ()
    outside_address: Endpoint | None = None  # port 0 stands for the node's own
    timeouts: Timeouts = Timeouts()
    router: RouterPolicy = RouterPolicy()


def home_folder() -> Path:
    named = os.environ.get("GRIDNET_HOME", "").strip()
    return Path(named).expanduser().absolute() if named else platformdirs.user_config_path("gridnet")


def load_settings(**arguments: object) -> Settings:
    """Gather and check the settings. An argument of `None` counts as not given."""
    home = home_folder()
    file = home / "config.toml"
    given = {key: (value, f"{key} in {file}") for key, value in _read_file(file).items()}
    for key in _PARSERS:
        variable = f"GRIDNET_{key.upper()}"
        if arguments.get(key) is not None:
            given[key] = arguments[key], f"the argument {key}"
        elif key not in _TABLES and (text := os.environ.get(variable, "").strip()):
            given[key] = text, variable
    parsed = {}
    for key, (value, origin) in given.items():
        try:
            parsed[key] = _PARSERS[key](value)
        except ValueError as error:
            raise SettingsError(f"{origin}: {error}") from None
    return Settings(home, **parsed)


def _read_file(file: Path) -> dict[str, Any]:
    try:
        table = _lower_keys(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"can't read {file} as TOML in UTF-8: {error}") from None
    for key in table.keys() - _PARSERS.keys():
        close = difflib.get_close_matches(key, _PARSERS, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(_PARSERS)}"
        raise SettingsError(f"{file} has an unknown setting {key!r}; {advice}")
    return table


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {
        key.lower(): _lower_keys(item) if isinstance(item, dict) else item for key, item in table.items()
    }
    if len(lowered) < len(table):
        raise ValueError("a setting is given twice, in different letter case")
    return lowered


def _each(parse: Callable[[str], object]) -> Callable[[object], tuple[object, ...]]:
    """Accept a list, or text with commas or spaces between the items."""

    def parse_all(value: object) -> tuple[object, ...]:
        several = isinstance(value, Iterable) and not isinstance(value, str | RouterAddress | dict)
        text = " ".join(map(str, value)) if several else str(value)  # type: ignore[call-overload]
        return tuple(map(parse, text.replace(",", " ").split()))

    return parse_all


def _methods(value: object) -> tuple[Method, ...]:
    named = set(_each(str.lower)(value))
    if not named or not named <= set(Method):
        raise ValueError(f"{value!r} is not a list of methods: choose from {', '.join(Method)}")
    return tuple(method for method in Method if method in named)


def _port_range(value: object) -> range:
    if isinstance(value, range):
        value = value.start, value.stop - 1
    text = "-".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if match := re.fullmatch(r"\s*([1-9]\d*)\s*(?:-\s*(\d+)\s*)?", text):
        if ports := range(checked_port(match[1]), checked_port(match[2] or match[1]) + 1):
            return ports
    raise ValueError(f"{text!r} is not a range of ports: write it like 20000-20100")


def checked_label(value: object) -> str:
    """The name of a site or a router."""
    if not isinstance(value, str) or not 0 < len(value.strip()) <= 128 or not value.strip().isprintable():
        raise SettingsError(f"{value!r:.200} is not a usable name: use 1 to 128 printable characters")
    return value.strip()


def _network(text: str) -> Network:
    return ipaddress.ip_network(text, strict=False)


def _network_or_interface(text: str) -> Network | str:
    return _network(text) if re.match(r"\d|.*[:/]", text) else text


def _outside_address(value: object) -> Endpoint:
    endpoint = Endpoint.parse(str(value), default_port=0)
    return endpoint._replace(host=str(ipaddress.ip_address(endpoint.host)))


_TABLES: dict[str, Callable[[Any], Any]] = {
    "timeouts": lambda table: msgspec.convert(table, Timeouts),
    "router": lambda table: msgspec.convert(table, RouterPolicy),
}
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "routers": _each(parse_router),
    "discover": lambda value: msgspec.convert(value, bool, strict=False),
    "methods": _methods,
    "tcp_ports": _port_range,
    "site": checked_label,
    "prefer_networks": _each(_network_or_interface),
    "forbid_networks": _each(_network_or_interface),
    "accept_networks": _each(_network),
    "outside_address": _outside_address,
    **_TABLES,
}
