"""Decide when a checkpoint is due, so that writing them takes about 1% of the time."""

import time

_SHARE_OF_TIME = 0.01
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
        """Record that training has resumed, while the checkpoint is written in the background."""
        self._resumed = time.monotonic()

    def end(self) -> None:
        """Record that the checkpoint is complete. Background writing counts towards its cost."""
        cost = time.monotonic() - self._began
        self._seconds, self.is_saving = max(cost / _SHARE_OF_TIME, _SHORTEST_SECONDS), False
