"""Contact files: how a router tells the nodes that share its home where it listens."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from gridnet.address import Endpoint
from gridnet.wire.codec import check_endpoints

MAX_CONTACTS = 64


class Contact(msgspec.Struct):
    endpoints: tuple[Endpoint, ...]
    host: str
    pid: int

    def __post_init__(self) -> None:
        check_endpoints(*self.endpoints)


def read_contacts(home: Path) -> dict[Path, Contact]:
    """The newest readable contact files. Some may be stale; only dialling can tell."""
    found = []
    for file in (home / "routers").glob("*.json"):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            found.append((file.stat().st_mtime, file, msgspec.json.decode(file.read_bytes(), type=Contact)))
    return {file: contact for _, file, contact in sorted(found, reverse=True)[:MAX_CONTACTS]}


def write_contact(home: Path, router: str, endpoints: Sequence[Endpoint]) -> Path:
    """Publish a router's endpoints, and remove the files of routers that have died on this host."""
    host = socket.gethostname()
    for file, contact in read_contacts(home).items():
        if contact.host == host and not _is_running(contact.pid):
            file.unlink(missing_ok=True)
    label = quote(f"{router}@{host}", safe="@")[:200]
    file = home / "routers" / f"{label}-{endpoints[0].port}-{os.getpid()}.json"
    file.parent.mkdir(exist_ok=True)
    draft = file.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(Contact(tuple(endpoints), host, os.getpid())))
    return draft.replace(file)


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True
