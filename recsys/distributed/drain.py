"""Save a checkpoint when Ray gives notice that a worker's node will be removed."""

import threading
import time

import ray.train

from recsys.core.loop_observer import LoopObserver

_SECONDS_BETWEEN_POLLS = 1


class DrainNotice(LoopObserver):
    """Polls Ray for that notice. A poll is a barrier, so every worker polls, in its own thread.

    Training goes on until the node is gone, and Ray then restarts the workers.
    """

    def __init__(self, observer: LoopObserver) -> None:
        self._observer = observer
        self._needs_checkpoint = False
        threading.Thread(target=self._poll, daemon=True).start()

    def wants_checkpoint(self) -> bool:
        if not self._needs_checkpoint:
            return False
        self._needs_checkpoint = False
        self._observer.on_note("A worker's node is being drained. Saving a checkpoint.")
        return True

    def _poll(self) -> None:
        known: list[str] = []
        while True:
            time.sleep(_SECONDS_BETWEEN_POLLS)
            notice = ray.train.get_preemption_info()
            if notice and notice.preempted_node_ids != known:
                known, self._needs_checkpoint = notice.preempted_node_ids, True
