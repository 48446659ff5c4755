"""Run the server: its socket, the threads that poll for new files, and its end."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import torch
import uvicorn

from recsys.core.errors import InputError, quoted
from recsys.core.memory import release_freed_memory
from recsys.serving import metrics
from recsys.serving.access import Access
from recsys.serving.app import build_app
from recsys.serving.protocol import BoundedHeaders
from recsys.serving.quiet import filter_log
from recsys.serving.reloader import Reloader
from recsys.serving.snapshots import version_of
from recsys.storage import files

_log = logging.getLogger(__name__)

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's 60, so that it is the one to close
_DRAIN_SECONDS = 20  # for requests in flight, within the 30 that Kubernetes allows


def serve(place: str, host: str, port: int, catalogue: str | None, poll_seconds: float) -> None:
    """Answer requests until SIGTERM or Ctrl-C. It takes over the process and its main thread."""
    if isinstance(path := files.storage_path(place), Path) and not path.is_dir():
        raise InputError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}.")
    if catalogue is not None:
        version_of(files.storage_path(catalogue))
    listener, access = _listen(host, port)
    filter_log()
    with listener, TemporaryDirectory(prefix="recsys-", ignore_cleanup_errors=True) as scratch:
        reloader = Reloader(place, catalogue, Path(scratch))
        config = uvicorn.Config(
            build_app(reloader, access),
            loop="asyncio",  # uvloop saves little, and under load it is slow to accept.
            http=BoundedHeaders,
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,  # A path may hold a user's id.
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)
        polling = _Polling(reloader, poll_seconds, server)
        _tune_process()
        # uvicorn raises the signal again once it has drained, which would kill the process.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        shown = f"[{host}]" if ":" in host else host
        _log.info("Listening on http://%s:%d. Ctrl-C stops.", shown, listener.getsockname()[1])
        status = 0
        try:
            polling.start(place)
            server.run([listener])
        except KeyboardInterrupt:
            status = 128 + signal.SIGINT
        is_idle = polling.stop()
    if polling.first_error:
        raise polling.first_error
    if not is_idle:  # Python can't shut down cleanly around a thread that is in torch or Arrow.
        os._exit(status)
    sys.exit(status)


def _listen(host: str, port: int) -> tuple[socket.socket, Access]:
    """Open the socket, unless its address needs a token that is missing."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first
        access = Access.from_environment(host, str(address[0]))
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Can't listen on {quoted(host)}, port {port}: {error}. Change --host or --port."
        ) from None
    # Connections inherit this. Without it, Nagle's algorithm delays a response's body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, access


def _tune_process() -> None:
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
    # Scoring releases the GIL at each tensor operation. While a model is being loaded, it would
    # wait the default 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    gc.freeze()  # Otherwise each full collection pauses all threads to scan torch's objects.


class _Polling:
    """Polls the model and the catalogue in separate threads, so an outage blocks only one."""

    def __init__(self, reloader: Reloader, seconds: float, server: uvicorn.Server) -> None:
        self.first_error: Exception | None = None  # what has kept the first model from loading
        self._reloader, self._seconds, self._server = reloader, seconds, server
        self._stopped, self._threads = threading.Event(), list[threading.Thread]()

    def start(self, place: str) -> None:
        self._threads = [
            threading.Thread(target=self._follow_model, args=[place], daemon=True),
            threading.Thread(
                target=self._repeat, args=["catalogue", self._reloader.poll_catalogue], daemon=True
            ),
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> bool:
        """Returns whether the threads have ended. One that is loading is not waited for."""
        self._stopped.set()
        for thread in self._threads:
            thread.join(0.5)
        return not any(thread.is_alive() for thread in self._threads)

    def _follow_model(self, place: str) -> None:
        try:
            if not self._reloader.poll_model():
                _log.info("Waiting for a model: %s has no export and no checkpoint yet.", place)
        except Exception as error:
            self.first_error, self._server.should_exit = error, True
            return
        self._repeat("model", self._reloader.poll_model)

    def _repeat(self, kind: str, poll: Callable[[], bool]) -> None:
        """Poll until the end. A lasting failure is logged once, and counted each time."""
        last_problem = ""
        while not self._stopped.wait(self._seconds):
            try:
                if poll():
                    self._stopped.wait(0.5)  # A batch may still be using the old model.
                    _release_memory()
                last_problem = ""
            except Exception as error:
                metrics.RELOADS.labels(kind, "failed").inc()
                if (problem := str(error) or type(error).__name__) != last_problem:
                    _log.warning("Will try again: %s", problem)
                last_problem = problem


def _release_memory() -> None:
    gc.collect()
    pa.default_memory_pool().release_unused()
    release_freed_memory()
