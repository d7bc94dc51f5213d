"""Tells, at exit, whether a forked child is left that may still use this process's sockets."""

import os
import select

forks = 0
_lifeline: list[int] = []  # a pipe, whose writing end each child holds without knowing


def any_alive() -> bool:
    if len(_lifeline) == 2:
        os.close(_lifeline.pop())
    poll = select.poll()
    for descriptor in _lifeline:
        poll.register(descriptor, select.POLLIN)
    return bool(_lifeline) and not poll.poll(0)


def _count_fork() -> None:
    global forks
    forks += 1
    if not _lifeline:
        _lifeline.extend(os.pipe())


os.register_at_fork(before=_count_fork, after_in_child=_lifeline.clear)
