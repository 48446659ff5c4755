"""Save a checkpoint once a worker's node is about to go."""

import threading
import time

import ray.train

from recsys.core.loop_observer import LoopObserver

_SECONDS_BETWEEN_LOOKS = 1


class DrainNotice(LoopObserver):
    """Every worker needs one: asking Ray is a barrier, which is why it has a thread of its own.

    Training goes on until the node is gone, and Ray then restarts the workers.
    """

    def __init__(self, observer: LoopObserver) -> None:
        self._observer = observer
        self._unanswered = False
        threading.Thread(target=self._watch, daemon=True).start()

    def wants_checkpoint(self) -> bool:
        if not self._unanswered:
            return False
        self._unanswered = False
        self._observer.on_note("A worker's node is being drained. Saving a checkpoint.")
        return True

    def _watch(self) -> None:
        known: list[str] = []
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            notice = ray.train.get_preemption_info()
            if notice and notice.preempted_node_ids != known:
                known, self._unanswered = notice.preempted_node_ids, True
