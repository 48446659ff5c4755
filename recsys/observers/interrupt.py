"""Let Ctrl-C or SIGTERM end the loop at a step's boundary, with a checkpoint."""

import logging
import signal
import threading
from typing import Any, Self

from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Start

_log = logging.getLogger(__name__)


class Interrupt(LoopObserver):
    """Catches signals during the loop or a `with` block. A second signal acts as usual."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._old_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._old_handlers[number] = signal.signal(number, self._request)
        return self

    def __exit__(self, *_: object) -> None:
        self._restore()
        if self._received == signal.SIGTERM:
            self._received = None
            raise SystemExit(128 + signal.SIGTERM)

    def on_start(self, start: Start) -> None:
        self.__enter__()

    def on_end(self) -> None:
        self.__exit__()

    def on_note(self, text: str) -> None:
        if self._received and not self._old_handlers:
            # The signal came after the loop's last check.
            raise KeyboardInterrupt

    def wants_stop(self) -> bool:
        return self._received is not None

    def _request(self, number: int, _: object) -> None:
        if self._received:
            self._restore()
            signal.raise_signal(number)
        self._received = number
        _log.info("Saving a checkpoint after this step. A second signal stops without it.")

    def _restore(self) -> None:
        while self._old_handlers:
            signal.signal(*self._old_handlers.popitem())
