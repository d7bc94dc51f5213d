"""Results kept by the master, so that a dead worker's job is redone without repeating its finished parts.

A job is known by its path: the position of each of its ancestors, and its own, in their parents' order of
spawning. Since a job may spawn differently the second time, a result is reused only if the digest of the
call matches too.
"""

from typing import NamedTuple, TypeAlias

Path: TypeAlias = tuple[int, ...]


class SavedResult(NamedTuple):
    digest: bytes
    pickled: bytes


Saved: TypeAlias = "SavedResult | dict[int, Saved]"
"""What is known of one job: its result, or else what is known of its children."""


class SavedTree:
    def __init__(self) -> None:
        self._roots: dict[int, Saved] = {}

    def add(self, path: Path, result: SavedResult) -> None:
        """Keeps `result` in place of those of its descendants, unless an ancestor has finished."""
        children = self._roots
        for index in path[:-1]:
            child = children.setdefault(index, {})
            if not isinstance(child, dict):
                return
            children = child
        children[path[-1]] = result

    def below(self, path: Path) -> dict[int, Saved]:
        """What is known of the children of the job at `path`."""
        children = self._roots
        for index in path:
            child = children.get(index)
            if not isinstance(child, dict):
                return {}
            children = child
        return children
