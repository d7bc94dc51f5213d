"""A site's Python, and which wheels fit it."""

from functools import cached_property

from msgspec import Struct
from packaging import tags
from packaging.utils import canonicalize_name

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class Target(Struct, dict=True):
    """What `site.bootstrap` says of it."""

    folder: str
    executable: str
    version: tuple[int, int, int]
    abi: str
    implementation: str
    system: str
    platform: str
    machine: str
    glibc: str
    packages: dict[str, str]
    present: set[str]

    @property
    def short_version(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"

    @property
    def markers(self) -> dict[str, str]:
        """What requirements' conditions are evaluated in."""
        return {
            "python_version": self.short_version,
            "python_full_version": ".".join(map(str, self.version)),
            "implementation_name": self.implementation,
            "platform_system": self.system,
            "platform_machine": self.machine,
            "sys_platform": self.system.lower(),
        }

    @cached_property
    def versions(self) -> dict[str, str]:
        return {canonicalize_name(name): version for name, version in self.packages.items()}

    @cached_property
    def platforms(self) -> list[str]:
        """Never a plain `linux_*`: such a build may need libraries that only its own machine has."""
        if self.system != "Linux":
            return [self.platform.replace("-", "_").replace(".", "_")]
        if not self.glibc:
            return [f"musllinux_1_{minor}_{self.machine}" for minor in (2, 1)]
        minors = range(int(self.glibc.split(".")[1]), 4, -1)
        names = (name for minor in minors for name in (f"manylinux_2_{minor}", _OLD_NAMES.get(minor)))
        return [f"{name}_{self.machine}" for name in names if name]

    @cached_property
    def wheel_tags(self) -> set[str]:
        version = self.version[:2]
        native = tags.cpython_tags(version, [self.abi], self.platforms)
        return set(map(str, [*native, *tags.compatible_tags(version, self.abi, self.platforms)]))
