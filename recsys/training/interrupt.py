"""Let Ctrl-C end the loop at a step's boundary."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event. A second one raises `KeyboardInterrupt` as usual."""
    requested = threading.Event()
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield requested
        return

    def request(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        requested.set()
        _log.info("Saving a checkpoint after this step. Press Ctrl-C again to stop without it.")

    signal.signal(signal.SIGINT, request)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, usual)
