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

_OVERHEAD = 250  # bytes that Python needs around each result
_DEEPEST = 200  # pickle recurses


class SavedTree:
    """Takes no more once it holds `capacity` bytes, so that a root job may loop for ever."""

    def __init__(self, capacity: int = 256 * 2**20) -> None:
        self._roots: dict[int, Saved] = {}
        self._room = capacity

    def add(self, path: Path, result: SavedResult) -> None:
        """Keeps `result` in place of those of its descendants, unless an ancestor has finished."""
        replaced = self.below(path[:-1]).get(path[-1], {})
        growth = _size(result) - _size(replaced)
        if growth > self._room or len(path) > _DEEPEST:
            return
        children = self._roots
        for index in path[:-1]:
            child = children.setdefault(index, {})
            if not isinstance(child, dict):
                return
            children = child
        children[path[-1]] = result
        self._room -= growth

    def below(self, path: Path) -> dict[int, Saved]:
        """What is known of the children of the job at `path`."""
        children = self._roots
        for index in path:
            child = children.get(index)
            if not isinstance(child, dict):
                return {}
            children = child
        return children


def _size(saved: Saved) -> int:
    return sum(map(_size, saved.values())) if isinstance(saved, dict) else _OVERHEAD + len(saved.pickled)
