"""Putting gridnet on a site, with no root, internet, pip or compiler there."""

import gzip
import shlex
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import msgspec

from gridnet.deploy import bundle
from gridnet.deploy.errors import DeployError
from gridnet.deploy.login import Login
from gridnet.deploy.orders import MARK
from gridnet.deploy.remote import converse, site_command
from gridnet.deploy.sites import Site
from gridnet.deploy.target import Target

_BOOTSTRAP = Path(__file__).with_name("site") / "bootstrap.py"
_OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# Our own version first, since only that can load the functions that we ship to workers.
_CANDIDATES = (f"python{_OWN_VERSION}", "python3", *(f"python3.{n}" for n in range(11, 20)), "python")
_IS_USABLE = "import sys; sys.exit(sys.version_info < (3, 11))"
_NO_PYTHON = (
    "there is no Python 3.11 or later there (found:${found:- none}). In the sites file, set 'python' to the "
    "path of one, or 'setup' to a command that provides one, such as 'module load python'"
)


def install(site: Site, login: Login, say: Callable[[str], None]) -> tuple[str, str]:
    """Send what is missing. Return the site's folder, and an interpreter that has gridnet."""
    pythons = [site.python] if site.python else list(dict.fromkeys(_CANDIDATES))
    if not (answers := _bootstrap(site, login, pythons, {})):
        raise DeployError("the login works, but runs no commands: it needs an ordinary shell")
    target = msgspec.json.decode(answers[0], type=Target)
    libraries = bundle.libraries_for(target, site.extras)
    base = f"libraries/{libraries.digest}"
    top = f"installs/{bundle.digest(bundle.own_digest(), base, target.executable, target.version)}"
    if not {base, top} <= target.present:
        say(f"installing gridnet for Python {target.short_version} in {target.folder}")
        if target.short_version != _OWN_VERSION:
            say(f"functions from this machine's Python {_OWN_VERSION} won't load there; commands will run")
    if base not in target.present:
        _bootstrap(site, login, [target.executable], libraries.files(), base)
    if top not in target.present:
        packages = {f"packages/{name}": file for name, file in bundle.own_files().items()}
        _bootstrap(site, login, [target.executable], packages, top, base)
    return target.folder, f"{target.folder}/{top}/bin/python"


def _bootstrap(
    site: Site, login: Login, pythons: list[str], files: bundle.Files, *layers: str
) -> list[bytes]:
    """Run the bootstrap with the first usable of `pythons`."""
    source = _BOOTSTRAP.read_bytes()
    loader = f"import sys; exec(sys.stdin.buffer.read({len(source)}))"
    arguments = shlex.join(["-P", "-c", loader, MARK.decode(), site.folder, *layers])
    names = ('"$HOME"' + shlex.quote(each[1:]) if each[:2] == "~/" else shlex.quote(each) for each in pythons)
    script = (
        f'found=; for p in {" ".join(names)}; do command -v "$p" >/dev/null || continue; '
        f'"$p" -c {shlex.quote(_IS_USABLE)} </dev/null 2>/dev/null && exec "$p" {arguments}; '
        f'v=$("$p" -V 2>&1 </dev/null) && found="$found $v"; done; echo "{_NO_PYTHON}" >&2; exit 1'
    )

    def send(pipe: IO[bytes]) -> None:
        pipe.write(source)
        if layers:
            _write_archive(pipe, files)

    return list(converse(site_command(site, login, script), send))


def _write_archive(pipe: IO[bytes], files: bundle.Files) -> None:
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=pipe) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        for name, file in files.items():
            status, member = file.stat(), tarfile.TarInfo(name)
            member.size, member.mtime, member.mode = (
                status.st_size,
                int(status.st_mtime),
                status.st_mode & 0o755,
            )
            with file.open("rb") as content:
                archive.addfile(member, content)
        archive.addfile(tarfile.TarInfo("complete"))
