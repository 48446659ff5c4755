"""When the next checkpoint is due: as often as it costs next to nothing."""

import time

_SHARE = 0.01  # of the time, in which a checkpoint is being written
_SHORTEST_SECONDS = 30.0


class CheckpointTimer:
    def __init__(self, longest_seconds: float) -> None:
        self._longest = longest_seconds
        self._began = self._resumed = time.monotonic()
        self._seconds = _SHORTEST_SECONDS
        self.is_saving = False

    def is_due(self) -> bool:
        waits = self._longest if self.is_saving else min(self._seconds, self._longest)
        return time.monotonic() - self._resumed >= waits

    def begin(self) -> None:
        self._began, self.is_saving = time.monotonic(), True

    def resume(self) -> None:
        """Training goes on, and the rest is written in the background."""
        self._resumed = time.monotonic()

    def end(self) -> None:
        """The checkpoint is whole. Work in the background counts, since it takes cores too."""
        cost = time.monotonic() - self._began
        self._seconds, self.is_saving = max(cost / _SHARE, _SHORTEST_SECONDS), False
