"""What a worker has to tell the master: finished results worth keeping, and the jobs' own reports."""

from collections import deque
from contextlib import suppress

from gridnet.steal.codec import Codec
from gridnet.steal.job import Call
from gridnet.steal.saved import Path, Saved, SavedResult

WORTH_SAVING = 0.02
"""Seconds. A quicker job is cheaper to redo than to save."""

_LARGEST = 64 * 2**10
"""Bytes of arguments, or of result. Larger calls are redone rather than copied to the master."""


class Journal:
    def __init__(self, codec: Codec) -> None:
        self._reports: deque[bytes] = deque()
        self._codec = codec
        self._results: deque[tuple[Path, SavedResult]] = deque()

    def report(self, value: object) -> None:
        self._reports.append(self._codec.dumps(value))

    def save(self, job: Call) -> None:
        """Pickles the result now, before the job's parent can change it."""
        if job.error is None and not job.aborted:
            with suppress(Exception):  # What is too large or can't be pickled may still be used locally.
                result = SavedResult(
                    self._codec.digest(job, _LARGEST), self._codec.dumps(job.value, _LARGEST)
                )
                self._results.append((job.path, result))

    def restore(self, job: Call, siblings: dict[int, Saved]) -> bool:
        """Gives `job` what an earlier attempt left. True if that includes its result."""
        saved = siblings.get(job.index)
        if isinstance(saved, SavedResult):
            with suppress(Exception):
                if saved.digest == self._codec.digest(job, _LARGEST):
                    job.value = self._codec.loads(saved.pickled)
                    return True
        else:
            job.saved = saved
        return False

    def take_results(self) -> dict[Path, SavedResult]:
        """The results saved since the last call, less those that their parent's makes redundant."""
        results = dict(self._results.popleft() for _ in range(len(self._results)))
        return {path: result for path, result in results.items() if path[:-1] not in results}

    def take_reports(self) -> list[bytes]:
        return [self._reports.popleft() for _ in range(len(self._reports))]
