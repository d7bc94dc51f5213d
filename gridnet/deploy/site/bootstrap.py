"""Sent as source to a Python that has no gridnet yet, so it uses the standard library alone.

Under the site's folder, `libraries/DIGEST` holds what gridnet needs and that Python lacks, and
`installs/DIGEST` is a virtual environment with gridnet itself. Each appears whole or not at all.
"""

import json
import os
import platform
import re
import shlex
import shutil
import site
import sys
import sysconfig
import tarfile
import tempfile
import venv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def describe(folder: Path) -> dict[str, object]:
    packages: dict[str, str] = {}
    for entry in sys.path:
        for info in Path(entry).glob("*-*.dist-info"):
            packages.setdefault(*info.stem.split("-")[:2])
    return {
        "folder": str(folder),
        "executable": sys.executable,
        "version": sys.version_info[:3],
        "abi": f"cp{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}",
        "implementation": sys.implementation.name,
        "system": platform.system(),
        "platform": sysconfig.get_platform(),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1] if platform.libc_ver()[0] == "glibc" else "",
        "packages": packages,
        "present": [str(each.relative_to(folder)) for each in folder.glob("[il]*/*")],
    }


@contextmanager
def unpacked(target: Path) -> Iterator[Path]:
    """Unpack standard input into a draft, which becomes `target` when the block ends."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=target.parent))
    try:
        with tarfile.open(fileobj=sys.stdin.buffer, mode="r|gz") as archive:
            archive.extraction_filter = lambda member, _: member  # it comes from the user's own machine
            archive.extractall(draft)
        (draft / "complete").unlink()  # the last member: without it, the archive was cut short
        yield draft
        with suppress(OSError):  # another command has been quicker
            draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def add_environment(draft: Path, target: Path, libraries: Path) -> None:
    """Ours come first on the path, and this Python's own packages stay within reach of jobs."""
    venv.create(draft, symlinks=True)
    ours = [str(target / "packages"), str(libraries)]
    theirs = [*site.getsitepackages(), site.getusersitepackages()]
    lines = [f"import sys; sys.path[:0] = [p for p in {ours!a} if p not in sys.path]"]
    lines += [f"import site; site.addsitedir({each!a})" for each in theirs if each in sys.path]
    packages = sysconfig.get_path("purelib", "venv", {"base": str(draft)})
    Path(packages, "gridnet.pth").write_text("\n".join(lines) + "\n")
    launcher = draft / "bin" / "gridnet"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(f"{target}/bin/python")} -P -m gridnet "$@"\n')
    launcher.chmod(0o700)


def main(mark: str, place: str, layer: str = "", libraries: str = "") -> None:
    place = os.path.expandvars(place)
    if unset := re.search(r"\$\{?([A-Za-z_]\w*)", place):
        sys.exit(f"${unset[1]} is not set there: export it in 'setup', or give the site another 'folder'")
    folder = Path.home() / Path(place).expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not layer:
            print(mark + json.dumps(describe(folder)))
            return
        with unpacked(folder / layer) as draft:
            if libraries:
                add_environment(draft, folder / layer, folder / libraries)
    except (OSError, tarfile.TarError) as error:
        sys.exit(f"can't install into {folder}: {error}; make room, or give the site another 'folder'")


if __name__ == "__main__":
    main(*sys.argv[1:])
