"""The ways to write where a file is."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

from gridnet.deploy.errors import DeployError
from gridnet.deploy.sites import LOCAL

_URL = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_AT_HOST = re.compile(r"([\w.@-]*\[[0-9a-f:]+\]|[\w.@-]+):(.*)", re.IGNORECASE | re.DOTALL)


class Location(NamedTuple):
    scheme: str  # "file", "site" (by any means), "ssh", "gridnet", or one of fsspec's protocols
    host: str
    path: str  # on another host it is absolute, or starts at the home folder; for fsspec it is the URL

    @classmethod
    def parse(cls, text: str) -> "Location":
        if not text:
            raise DeployError("a location is empty: give a path, SITE:PATH or a URL")
        if match := _URL.fullmatch(text):
            scheme, host, path = match[1].lower(), match[2], unquote(match[3])
            if scheme == "file" and host in ("", "localhost"):
                return cls("file", "", path)
            if scheme in ("ssh", "sftp", "scp", "gridnet"):
                path = path[1:] if path == "/~" or path.startswith("/~/") else path
                return cls("gridnet" if scheme == "gridnet" else "ssh", host, _from_home(path))
            return cls(scheme, host, scheme + text[len(scheme) :])
        if match := _AT_HOST.fullmatch(text):
            if match[1] == LOCAL:
                return cls("file", "", posixpath.expanduser(match[2]) or ".")
            return cls("site", match[1], _from_home(match[2]))
        return cls("file", "", text)

    def __str__(self) -> str:
        return f"{self.host}:{self.path}" if self.scheme in ("site", "ssh", "gridnet") else self.path


def _from_home(path: str) -> str:
    return "." if path in ("", "~", "~/") else path.removeprefix("~/")
