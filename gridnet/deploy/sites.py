"""What the user says about a site: an ssh alias, or a table in a sites file."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from gridnet.address import checked_name
from gridnet.errors import SettingsError
from gridnet.settings import load_settings

LOCAL = "local"
MAX_PROCESSES = 100_000

Count = Annotated[int, Meta(ge=1, le=MAX_PROCESSES)]
# These end up in the directives of a batch script, where PSI/J can't quote them.
Word = Annotated[str, Meta(pattern=r"^[\w@%+=:,./-]+\Z")]
Scheduler = Literal["auto", "local", "slurm", "pbs", "pbs_classic", "lsf", "cobalt"]
Launcher = Literal["srun", "mpirun", "aprun", "jsrun", "multiple"]
Extra = Literal["chess", "dask", "demo", "deploy"]

_HOST = re.compile(r"(?:ssh://)?(?:\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-f:]+\])(:\d{1,5})?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")
_UNITS = re.compile(r"(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m(?:in)?)?(?:(\d+)s)?")


class Site(Struct, frozen=True, omit_defaults=True):
    """docs/deploy.md describes each setting."""

    name: str
    host: str
    attributes: dict[str, str] = {}
    workers: Annotated[int, Meta(ge=0, le=MAX_PROCESSES)] | None = None  # None leaves those that run
    pool: str = "main"
    scheduler: Scheduler = "auto"
    launcher: Launcher | None = None
    queue: Word | None = None
    account: Word | None = None
    reservation: Word | None = None
    time: Annotated[int, Meta(gt=0, le=10**8)] | None = None  # seconds
    cores: Count | None = None
    per_node: Count | None = None
    options: dict[Word, Word] = {}
    setup: str = ""
    python: str = ""
    extras: tuple[Extra, ...] | None = None
    folder: str = ".local/share/gridnet"
    tcp_ports: str = ""

    @property
    def is_local(self) -> bool:
        return self.host == LOCAL

    def with_settings(self, origin: str, **settings: object) -> "Site":
        """A copy with settings as users write them. A value of `None` counts as not given."""
        site = self
        for key, value in settings.items():
            if value is not None:
                try:
                    site = msgspec.structs.replace(site, **{key: _parse(key, value)})
                except ValueError as error:
                    raise SettingsError(f"{origin}: {key} = {value!r:.100}: {error}") from None
        return site


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Site) if field.name != "name"}
_HINTS = {
    "scheduler": "choose from " + ", ".join(get_args(Scheduler)),
    "launcher": "choose from " + ", ".join(get_args(Launcher)),
    "extras": "write a list, and choose from " + ", ".join(get_args(Extra)),
    **dict.fromkeys(["queue", "account", "reservation"], "use only letters, digits and @%+=:,./-_"),
    "options": 'write it like { qos = "debug" }, with only letters, digits and @%+=:,./-_',
}


def site_of_host(host: str) -> Site:
    """The site that an ssh destination stands for, named after its host."""
    if not (match := _HOST.fullmatch(host.strip())):
        raise SettingsError(f"{host!r:.200} is not a site: give an ssh alias, or [USER@]HOST[:PORT]")
    name = checked_name(match[1].strip("[]").replace(":", "_") + (match[2] or "").replace(":", "_"))
    if name == LOCAL:
        return Site(LOCAL, LOCAL, scheduler="local")
    return Site(name, "ssh://" + match[0].removeprefix("ssh://") if match[2] else match[0])


def read_sites(file: Path) -> dict[str, Site]:
    """Each table is a site. Settings above the first table hold for all."""
    try:
        entries = _by_lower_key(tomllib.loads(file.read_text(encoding="utf-8-sig")), str(file))
    except OSError as error:
        raise SettingsError(f"can't read the sites file {file}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise SettingsError(f"can't read {file} as TOML in UTF-8: {error}") from None
    if entries.pop("version", 1) != 1:
        raise SettingsError(f"{file} is not of version 1, the only one that this gridnet reads")
    tables = {key: item for key, item in entries.items() if isinstance(item, dict) and key not in _TYPES}
    if not tables:
        raise SettingsError(f"{file} names no site: start each with a line like [mycluster]")
    common = {key: item for key, item in entries.items() if key not in tables}
    return {name: _site(name, common, table, f"[{name}] in {file}") for name, table in tables.items()}


def _site(name: str, common: dict[str, Any], table: dict[str, Any], origin: str) -> Site:
    try:
        site = Site(checked_name(name), name)
    except SettingsError as error:
        raise SettingsError(f"{origin}: {error}") from None
    for settings in common, _by_lower_key(table, origin):
        for key in settings.keys() - _TYPES.keys():
            close = difflib.get_close_matches(key, _TYPES, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(_TYPES)}"
            if isinstance(settings[key], dict) and not close:
                advice = 'a site\'s name with dots goes in quotes, like ["login.example.org"]'
            raise SettingsError(f"{origin} has an unknown setting {key!r}; {advice}")
        inherited, site = site, site.with_settings(origin, **settings)
        site = msgspec.structs.replace(
            site, attributes=inherited.attributes | site.attributes, options=inherited.options | site.options
        )
    return (
        msgspec.structs.replace(site, scheduler="local")
        if site.is_local and site.scheduler == "auto"
        else site
    )


def _by_lower_key(table: dict[str, Any], origin: str) -> dict[str, Any]:
    lowered = {key.strip().lower(): item for key, item in table.items()}
    if len(lowered) < len(table):
        raise SettingsError(f"{origin} has the same name twice, in different letter case")
    return lowered


def _parse(key: str, value: Any) -> object:
    if isinstance(value, str):
        value = value.strip().lower() if key in ("scheduler", "launcher") else value.strip()
    match key, value:
        case "host", str():
            value = site_of_host(value).host
        case "pool", str():
            value = checked_name(value)
        case "tcp_ports", _:
            ports = load_settings(tcp_ports=value).tcp_ports
            value = f"{ports[0]}-{ports[-1]}" if ports else ""
        case "time", _:
            value = _seconds(str(value))
        case "attributes", _:
            value = _attributes(value)
        case "options", dict():
            value = {option.lstrip("-"): str(item) for option, item in value.items()}
        case (("account" | "queue" | "reservation"), int()):
            value = str(value)
    try:
        return msgspec.convert(value, _TYPES[key], strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(_HINTS.get(key, error)) from None


def _seconds(text: str) -> int:
    match = _CLOCK.fullmatch(text) or _UNITS.fullmatch(text.lower().replace(" ", ""))
    if not match or not match[0]:
        raise ValueError('write it like "90m", "2h", "1d12h" or "01:30:00"')
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _attributes(value: object) -> dict[str, str]:
    """A table, in which `gpu = true` is a bare attribute, or a list like `["gpu", "mem=64"]`."""
    if isinstance(value, list):
        value = dict(str(each).partition("=")[::2] for each in value)
    if not isinstance(value, dict) or not all(
        key.strip() and "=" not in key and isinstance(item, str | int | float) for key, item in value.items()
    ):
        raise ValueError("write it like { gpu = true, mem = 64 }")
    return {
        key.strip(): "" if item is True else str(item).strip()
        for key, item in value.items()
        if item is not False
    }
