"""The endpoint that Prometheus scrapes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from recsys.core.errors import DivergedError, InputError
from recsys.observers.prometheus.series import RunSeries, families
from recsys.storage.files import StoragePath

_log = logging.getLogger(__name__)

_LONGEST_WAIT = 65  # for a last scrape, in seconds
_SECONDS_TO_ANSWER = 0.2


class Exporter(Collector):
    """Builds Prometheus series from the loop's latest values, in the thread of each scrape."""

    def __init__(self, model: str, folder: StoragePath) -> None:
        self._labels = {"model": model, "run": folder.name.encode(errors="replace").decode()}
        self.overall, self.slots = RunSeries(self._labels), list[RunSeries]()
        self._scrapes: deque[float] = deque(maxlen=2)
        self._scraped = threading.Event()

    def assign_slot(self, slot: int, trial: int) -> RunSeries:
        """Give a search's slot, or the next new one, to a trial."""
        series = RunSeries(self._labels | {"slot": str(slot)}, trial=trial)
        self.slots[slot : slot + 1] = [series]
        return series

    @contextmanager
    def serving(self, host: str, port: int | None) -> Iterator[None]:
        """Serve metrics during the block, whose outcome is the run's. With no port, do nothing."""
        if port is None:
            yield
            return
        if not (isinstance(port, int) and 0 <= port < 2**16):
            raise InputError(f"--metrics-port must be from 0 to 65535, not {port!r}.")
        (registry := CollectorRegistry()).register(self)
        try:
            server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"Can't serve metrics on {host!r}, port {port}: {error}. Choose another "
                "--metrics-port or --metrics-host."
            ) from None
        named = f"[{host}]" if ":" in host else host
        _log.info("Metrics: http://%s:%d/metrics", named, server.server_port)
        try:
            yield
        except Exception as error:
            self.overall.status = "diverged" if isinstance(error, DivergedError) else "failed"
            self._wait_for_scrape()
            raise
        else:
            self.overall.status = "finished"
            self._wait_for_scrape()
        finally:
            server.shutdown()
            server.server_close()

    def collect(self) -> list[Metric]:
        scraped, found = self._scraped, families([self.overall, *self.slots])
        self._scrapes.append(time.monotonic())
        scraped.set()
        return found

    def _wait_for_scrape(self) -> None:
        """Wait for a regular scraper's next visit, so that it learns how the run ended."""
        self._scraped = threading.Event()  # a new event, so that a scrape in progress doesn't count
        if len(self._scrapes) < 2:
            return
        before, last = self._scrapes
        wait = min(last + 2 * (last - before) + 1 - time.monotonic(), _LONGEST_WAIT)
        if wait > 5:
            _log.info("Waiting for a last scrape of the metrics.")
        if self._scraped.wait(wait):
            time.sleep(_SECONDS_TO_ANSWER)
