"""Let Ctrl-C end the loop at a step's boundary."""

import logging
import signal
import threading
from typing import Any

from recsys.training.observers import Observer, Start

_log = logging.getLogger(__name__)


class Interrupt(Observer):
    """While the loop runs, the first Ctrl-C asks it to stop, and a second raises as usual."""

    def __init__(self) -> None:
        self._requested = False
        self._usual: Any = None

    def on_start(self, start: Start) -> None:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and callable(signal.getsignal(signal.SIGINT)):
            self._usual = signal.signal(signal.SIGINT, self._request)

    def on_end(self) -> None:
        if self._usual is not None:
            signal.signal(signal.SIGINT, self._usual)

    def on_note(self, text: str) -> None:
        if self._requested:  # It came after the loop had asked for the last time.
            raise KeyboardInterrupt

    def wants_stop(self) -> bool:
        return self._requested

    def _request(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._usual)
        self._requested = True
        _log.info("Saving a checkpoint after this step. Press Ctrl-C again to stop without it.")
