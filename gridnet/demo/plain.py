"""Who reaches whom without gridnet."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from gridnet.lab import Host

PORT = 7
PATIENCE = 0.3  # the lab has no delay, and the kernel answers however busy the processes are


def plain_connections(hosts: list[Host]) -> set[tuple[str, str]]:
    """The (dialler, listener) pairs for which an ordinary TCP connection to some address works."""
    pairs = list(itertools.permutations(hosts, 2))
    with ExitStack() as stack:
        for host in hosts:
            listener = stack.enter_context(host.socket())
            listener.bind(("", PORT))
            listener.listen()
        threads = stack.enter_context(ThreadPoolExecutor(len(pairs) or 1))
        tries = {
            (source.name, target.name): threads.submit(_reaches, source, target) for source, target in pairs
        }
        return {pair for pair, outcome in tries.items() if outcome.result()}


def _reaches(source: Host, target: Host) -> bool:
    for link in target.links:
        with source.socket() as dialler, suppress(OSError):
            dialler.settimeout(PATIENCE)
            dialler.connect((link.address, PORT))
            return True
    return False
