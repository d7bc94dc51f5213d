"""What to send to a site: gridnet's own source, and the libraries that the site's Python lacks.

A library is sent as it is installed here if that build fits there. Otherwise pip fetches one that does.
"""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

import platformdirs
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gridnet.deploy.errors import DeployError, last_words
from gridnet.deploy.sites import Extra
from gridnet.deploy.target import Target

DISTRIBUTION = "gridnet-sockets"
_AGENT_NEEDS = ("fsspec", "packaging", "psij-python", "psutil")

Files = dict[str, Path]  # by their names in the archive


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def own_files() -> Files:
    """gridnet as it runs here, be that from a wheel or from a clone."""
    files: Files = {}
    for package in "gridnet", "gridnet_router":
        spec = find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        files |= {f"{package}/{name}": file for name, file in _files_in(folder).items()}
    for name, file in _files_of(metadata.distribution(DISTRIBUTION)).items():
        if name.endswith((".dist-info/METADATA", ".dist-info/entry_points.txt")):
            files[name] = file
    return files


@cache
def own_digest() -> str:
    return digest([(name, hashlib.sha256(file.read_bytes()).digest()) for name, file in own_files().items()])


@dataclass
class Libraries:
    target: Target
    copied: dict[str, metadata.Distribution] = field(default_factory=dict)  # by name==version
    rebuilt: set[str] = field(default_factory=set)  # the version that is here, in another build
    resolved: set[str] = field(default_factory=set)  # none here will do, so pip picks the version

    @property
    def digest(self) -> str:
        wanted = sorted(self.copied), sorted(self.rebuilt), sorted(self.resolved)
        return digest(self.target.abi, self.target.platforms, wanted)

    def files(self) -> Files:
        files = self._fetch(self.resolved) | self._fetch(self.rebuilt, "--no-deps")
        for distribution in self.copied.values():
            files |= _files_of(distribution)
        return files

    def add(self, requirements: Iterable[Requirement]) -> None:
        """Add these, and all that they require."""
        waiting, seen = list(requirements), set()
        while waiting:
            wanted = waiting.pop()
            name = canonicalize_name(wanted.name)
            if (key := (name, frozenset(wanted.extras))) in seen:
                continue
            seen.add(key)
            here = _installed(name)
            if here is None or not self._supports_python(here):
                self.resolved.add(f"{name}{wanted.specifier}")
                continue
            waiting += _requirements(here, wanted.extras, self.target.markers)
            if self.target.versions.get(name) == here.version:
                continue
            if self._fits(here):
                self.copied[f"{name}=={here.version}"] = here
            else:
                self.rebuilt.add(f"{name}=={here.version}")

    def _supports_python(self, distribution: metadata.Distribution) -> bool:
        supported = SpecifierSet(distribution.metadata.get("Requires-Python") or "")  # type: ignore[attr-defined]
        return self.target.markers["python_full_version"] in supported

    def _fits(self, distribution: metadata.Distribution) -> bool:
        lines = (distribution.read_text("WHEEL") or "").splitlines()
        built_for = {line.removeprefix("Tag:").strip() for line in lines if line.startswith("Tag:")}
        return bool(built_for & self.target.wheel_tags and distribution.read_text("RECORD"))

    def _fetch(self, requirements: set[str], *options: str) -> Files:
        if not requirements:
            return {}
        target = self.target
        arguments = [
            *options,
            *("--only-binary=:all:", "--no-compile", f"--python-version={target.short_version}"),
            *(f"--abi={target.abi}", *(f"--platform={each}" for each in target.platforms)),
            *sorted(requirements),
        ]
        kept = platformdirs.user_cache_path("gridnet", ensure_exists=True) / f"libraries-{digest(arguments)}"
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
                command = [
                    sys.executable,
                    "-m",
                    "pip",
                    "install",
                    "-q",
                    f"--target={scratch}/new",
                    *arguments,
                ]
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
                if done.returncode:
                    raise DeployError(
                        f"its Python {target.short_version} on {target.platforms[0]} needs other builds than "
                        f"are installed here, and pip could not fetch them: {last_words(done.stderr, 3)}\n"
                        "  This machine needs pip (python -m ensurepip) and its package index, once. "
                        "With extras = [] the site needs fewer."
                    )
                with suppress(OSError):  # another site has needed the same
                    Path(scratch, "new").rename(kept)
        return _files_in(kept)


def libraries_for(target: Target, extras: Iterable[str] | None) -> Libraries:
    """By default a site gets the extras that are installed here."""
    own = metadata.distribution(DISTRIBUTION)
    if extras is None:
        extras = [
            each
            for each in get_args(Extra)
            if all(_installed(r.name) for r in _requirements(own, [each], {}))
        ]
    libraries = Libraries(target)
    libraries.add([*_requirements(own, extras, target.markers), *map(Requirement, _AGENT_NEEDS)])
    return libraries


def _requirements(
    distribution: metadata.Distribution, extras: Iterable[str], markers: dict[str, str]
) -> Iterator[Requirement]:
    for each in map(Requirement, distribution.requires or ()):
        applies = (each.marker.evaluate(markers | {"extra": e}) for e in ("", *extras) if each.marker)
        # gridnet itself only ever comes from this machine: its name on an index is someone else's.
        if (not each.marker or any(applies)) and canonicalize_name(each.name) not in (
            DISTRIBUTION,
            "gridnet",
        ):
            yield each


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _files_of(distribution: metadata.Distribution) -> Files:
    inside = (each for each in distribution.files or () if not {"..", "__pycache__"} & set(each.parts))
    return {str(each): file for each in inside if (file := Path(each.locate())).is_file()}


def _files_in(folder: Path) -> Files:
    files = (each for each in sorted(folder.rglob("*")) if each.is_file())
    return {str(each.relative_to(folder)): each for each in files if each.parent.name != "__pycache__"}
