"""The process that holds a lab's namespaces, and kills what runs in them when the lab's owner is gone.

The namespaces have no names and no mount points, only descriptors in this process, so the kernel frees them
when it ends. It runs as a script on the standard library alone, to start quickly.

Requests arrive on standard input, a sequenced-packet socket, as JSON: [method of Keeper, *arguments].
Each gets {"result": ...} or {"error": text}. A socket as the result travels as a descriptor.
"""

import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

KINDS = {"net": 0x40000000, "mnt": 0x00020000, "uts": 0x04000000}
CLONE_NEWUSER = 0x10000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
MNT_DETACH = 2
TCP_LISTEN = "0A"
MAX_MESSAGE = 1 << 20

Descriptors = dict[str, int]


def libc(function: str, *arguments: str | int | None) -> None:
    encoded = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*encoded) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def shadow(path: str, text: str) -> int:
    """Covers a file with one in memory, in the current mount namespace. Returns a descriptor to write it."""
    scratch = "/sys/dev"  # any folder that nobody misses for a moment
    libc("mount", "lab", scratch, "tmpfs", 0, None)
    try:
        cover = Path(scratch, "file")
        cover.write_text(text)
        cover.chmod(0o644)
        libc("mount", str(cover), path, None, MS_BIND, None)
        return os.open(cover, os.O_WRONLY | os.O_APPEND)
    finally:
        libc("umount2", scratch, MNT_DETACH)


def remount_sysfs() -> None:
    """Makes /sys/class/net list this host's interfaces, and keeps the cgroups in view."""
    cgroups = os.open("/sys/fs/cgroup", os.O_PATH)
    try:
        libc("mount", "lab", "/sys", "sysfs", 0, None)
        libc("mount", f"/proc/self/fd/{cgroups}", "/sys/fs/cgroup", None, MS_BIND | MS_REC, None)
    finally:
        os.close(cgroups)


def identity(path: str | int) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116 (takes descriptors too)
    except OSError:
        return None


class Keeper:
    def __init__(self) -> None:
        self.held: list[Descriptors] = []

    def begin(self) -> bool:
        """Leaves the machine's namespaces. Returns whether that took a user namespace."""
        uid, gid = os.geteuid(), os.getegid()
        try:
            libc("unshare", sum(KINDS.values()))
            unprivileged = False
        except PermissionError:
            libc("unshare", CLONE_NEWUSER | sum(KINDS.values()))
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
            Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
            unprivileged = True
        libc("mount", None, "/", None, MS_REC | MS_PRIVATE, None)
        self._isolate_names()
        self._hold()
        return unprivileged

    def create(self, hostname: str) -> Descriptors:
        self._enter(self.held[0])
        libc("unshare", sum(KINDS.values()))
        socket.sethostname(hostname)
        with suppress(PermissionError, FileNotFoundError):  # containers that mask parts of /sys forbid it
            remount_sysfs()
        return self._hold()

    def add_name(self, name: str, address: str) -> None:
        os.write(self.hosts_file, f"{address} {name}\n".encode())

    def set_file(self, where: Descriptors, path: str, text: str) -> None:
        self._enter(where)
        os.close(shadow(path, text))

    def sysctl(self, where: Descriptors, settings: dict[str, object], optional: bool) -> None:
        self._enter(where)
        for name, value in settings.items():
            path = Path("/proc/sys", name.replace(".", "/"))
            if path.exists() or not optional:
                path.write_text(str(value))

    def open_socket(self, where: Descriptors, family: int, kind: int, protocol: int) -> socket.socket:
        self._enter(where)
        return socket.socket(family, kind, protocol)

    def is_listening(self, where: Descriptors, port: int) -> bool:
        self._enter(where)
        tables = Path("/proc/self/net").glob("tcp*")
        rows = (line.split() for table in tables for line in table.read_text().splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN for row in rows)

    def signal_all(self, places: list[Descriptors], number: int) -> int:
        """Signals each process that is in any of these namespaces. Returns how many there were."""
        ours = {identity(descriptor) for place in places for descriptor in place.values()}
        count = 0
        for process in Path("/proc").iterdir():
            if not process.name.isdigit() or int(process.name) == os.getpid():
                continue
            if any(identity(f"{process}/ns/{kind}") in ours for kind in KINDS):
                with suppress(ProcessLookupError):
                    os.kill(int(process.name), number)
                    count += 1
        return count

    def kill_all(self, places: list[Descriptors]) -> None:
        while self.signal_all(places, signal.SIGKILL):  # again, for what was forked meanwhile
            time.sleep(0.005)

    def _isolate_names(self) -> None:
        """No lookup may reach the machine's resolver, which also listens on Unix sockets."""
        self.hosts_file = shadow("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
        with suppress(FileNotFoundError):
            shadow("/etc/resolv.conf", "nameserver 127.0.0.1\n")
        with suppress(FileNotFoundError):
            shadow("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n")
        with suppress(FileNotFoundError):
            libc("mount", "lab", "/run/nscd", "tmpfs", 0, None)

    def _hold(self) -> Descriptors:
        self.held.append({kind: os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in KINDS})
        return self.held[-1]

    def _enter(self, where: Descriptors) -> None:
        for descriptor in where.values():
            libc("setns", descriptor, 0)


def serve(keeper: Keeper, channel: socket.socket, owner: int) -> None:
    # A fork of the owner may keep the channel open after the owner's death, so watch the parent too.
    while os.getppid() == owner:
        if not select.select([channel], [], [], 0.2)[0]:
            continue
        if not (request := channel.recv(MAX_MESSAGE)):
            return
        method, *arguments = json.loads(request)
        try:
            result = getattr(keeper, method)(*arguments)
        except OSError as error:
            channel.send(json.dumps({"error": str(error)}).encode())
            continue
        if isinstance(result, socket.socket):
            with result:
                socket.send_fds(channel, [b"{}"], [result.fileno()])
        else:
            channel.send(json.dumps({"result": result}).encode())


def main() -> None:
    keeper, owner = Keeper(), int(sys.argv[1])
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    try:
        with suppress(ConnectionError):
            serve(keeper, socket.socket(fileno=0), owner)
        time.sleep(0.1)  # the owner died: what it had just started may still be on its way in
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        keeper.kill_all(keeper.held)


if __name__ == "__main__":
    main()
