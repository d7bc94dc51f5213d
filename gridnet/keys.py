"""The grid key, the keys derived from it, and the file that holds it."""

import hmac
import os
import re
import secrets
import shlex
import tempfile
from pathlib import Path

from gridnet.errors import SettingsError

KEY_SIZE = 32
_KEY_LINE = re.compile(rf"gridnet-(grid|router)-key-1:([0-9a-f]{{{2 * KEY_SIZE}}})")


class Keys:
    """What a key file gives. A router-only file gives `router`, and nothing that members use."""

    def __init__(self, secret: bytes, *, router_only: bool = False) -> None:
        self._grid_key = None if router_only else secret
        self.router = secret if router_only else self.derive("router links")

    def derive(self, purpose: str) -> bytes:
        """Return a key for one purpose, known to members alone."""
        if self._grid_key is None:
            raise SettingsError("this home's key is for a router only; a node needs the grid key itself")
        return hmac.digest(self._grid_key, f"gridnet {purpose}".encode(), "sha256")

    @property
    def fingerprint(self) -> str:
        """Names the grid without giving anything away. A router-only key has the same."""
        return key_id(self.router).hex()[:8]


def key_id(key: bytes) -> bytes:
    return hmac.digest(key, b"gridnet key id", "sha256")[:16]


def load_keys(home: Path, *, joining: bool = False) -> Keys:
    """Read the home's key. A missing one is made, unless we are `joining` routers that have theirs."""
    file = home / "key"
    if not file.exists():
        if joining:
            raise SettingsError(
                f"there is no grid key at {file}: copy the file 'key' there from the router's GRIDNET_HOME"
            )
        create_key(home)
    if file.stat().st_mode & 0o077:
        raise SettingsError(
            f"other users have access to the grid key: run chmod 600 {shlex.quote(str(file))}"
        )
    match = _KEY_LINE.fullmatch(file.read_text("utf-8-sig", "replace").strip().lower())
    if not match:
        raise SettingsError(f"{file} is not a gridnet key: copy it again, whole, from another member's home")
    return Keys(bytes.fromhex(match[2]), router_only=match[1] == "router")


def create_key(home: Path) -> bool:
    """Make the grid key unless there is one, and say whether this call made it."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        _write_new(home / "key", "grid", secrets.token_bytes(KEY_SIZE))
    except FileExistsError:
        return False
    return True


def export_router_key(home: Path, file: Path) -> None:
    _write_new(file, "router", load_keys(home).router)


def rotate_key(home: Path) -> Path:
    """Replace the grid key with a new one, and return where the old one is kept."""
    old = load_keys(home, joining=True)
    old.derive("rotation")  # refuses a router-only key
    retired, fresh = home / f"key.retired-{old.fingerprint}", home / f"key.{secrets.token_hex(8)}"
    _write_new(fresh, "grid", secrets.token_bytes(KEY_SIZE))
    retired.unlink(missing_ok=True)
    os.link(home / "key", retired)
    fresh.replace(home / "key")
    return retired


def _write_new(file: Path, kind: str, secret: bytes) -> None:
    # A hard link appears whole or not at all, and never overwrites, even over NFS.
    with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".key-") as draft:
        print(f"gridnet-{kind}-key-1:{secret.hex()}", file=draft, flush=True)
        os.fsync(draft)
        os.link(draft.name, file)
