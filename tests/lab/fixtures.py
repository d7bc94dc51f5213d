"""The `lab` fixture, and what tests that use a lab share."""

import os
import pwd
import stat
import sys
from pathlib import Path

import pytest

import gridnet
import gridnet_router
from gridnet.lab import Lab, LabUnavailableError


def open_lab(**options):
    """A new lab. Where none can be had the test is skipped, but never in CI."""
    try:
        return Lab(**options)
    except LabUnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def lab():
    with open_lab() as lab:
        yield lab


@pytest.fixture
def lab6():
    """A lab whose sites have IPv6 as well."""
    with open_lab(ipv6=True) as lab:
        yield lab


@pytest.fixture
def as_ordinary_user(lab):
    """Turns a command into one that runs without privileges, on a host with only loopback."""
    if os.geteuid() != 0:
        return lambda command: [str(word) for word in command]
    host = lab.bare_host("desk")
    _uncover(host, {*map(Path, [sys.base_prefix, sys.prefix, *gridnet.__path__, *gridnet_router.__path__])})
    user = pwd.getpwnam("nobody")
    drop = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    return lambda command: host.command([*drop, "env", "HOME=/nonexistent", *command], cwd="/")


def _uncover(host, folders):
    """Python may be installed in root's home. Show just these folders, on this host alone."""
    for closed in {_outermost_closed(folder) for folder in folders} - {None}:
        host.run("mount -t tmpfs -o mode=755 lab /mnt")
        for folder in sorted(folder for folder in folders if folder.is_relative_to(closed)):
            place = Path("/mnt", folder.relative_to(closed))
            host.run(["mkdir", "-p", place], umask=0o022)
            host.run(["mount", "--bind", folder, place])
        host.run(["mount", "--move", "/mnt", closed])


def _outermost_closed(folder):
    return next((each for each in reversed(folder.parents) if not each.stat().st_mode & stat.S_IXOTH), None)
