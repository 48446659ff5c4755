"""Let an observer in the driver watch, and stop, a loop that runs on a worker."""

import pickle
import time
from typing import Any

import ray

from recsys.core.loop_observer import LoopObserver, Usage
from recsys.core.observer import Record, Start
from recsys.distributed.driver_disk import on_this_node

Event = tuple[str, tuple[Any, ...]]  # the name of an observer's method, and its arguments

INTERVAL_SECONDS = 0.25

_PATIENCE_SECONDS = 30


class Relay(LoopObserver):
    """Carries the leader's events through an actor to the driver, which calls `deliver`."""

    def __init__(self) -> None:
        # A local class is pickled by value, so the actor's process needn't import torch.
        class Mailbox:
            def __init__(self) -> None:
                self.messages: list[bytes] = []
                self.stop = self.given_up = False
                self.starts = 0

            def count_start(self) -> int:
                self.starts += 1
                return self.starts - 1

            def is_awaited(self) -> bool:
                return not self.given_up

            def post(self, message: bytes, gives_up: bool) -> bool:
                self.messages.append(message)
                self.given_up |= gives_up
                return self.stop

            def collect(self, stop: bool) -> list[bytes]:
                messages, self.messages, self.stop = self.messages, [], stop
                return messages

        self._mailbox: Any = ray.remote(num_cpus=0, label_selector=on_this_node())(Mailbox).remote()
        self._unsent: list[Event] = []
        self._usage: list[Event] = []
        self._sent_at = 0.0
        self._stop = False
        self._awaited_since: float | None = time.monotonic()  # None once workers have arrived
        self._reminders = 0

    def deliver(self, observer: LoopObserver) -> None:
        """Replay on `observer` what the worker has reported, and pass back a request to stop."""
        for message in ray.get(self._mailbox.collect.remote(observer.wants_stop())):
            for method, arguments in pickle.loads(message):
                if method == "give_up":
                    raise arguments[0]
                if method in ("on_start", "lost"):  # Workers that were lost reported no end.
                    observer.on_end()
                if method == "lost":
                    self._awaited_since, self._reminders = time.monotonic(), 0
                elif method == "arrived":
                    self._awaited_since = None
                    continue
                getattr(observer, "on_note" if method == "lost" else method)(*arguments)

    def overdue(self) -> int | None:
        """The seconds that the driver has waited for workers, if a reminder is due."""
        due = (self._reminders + 1) * _PATIENCE_SECONDS
        if self._awaited_since is None or time.monotonic() - self._awaited_since < due:
            return None
        self._reminders += 1
        return due

    def close(self) -> None:
        """Kill the actor. That also ends abandoned workers, since their next report fails."""
        ray.kill(self._mailbox)

    def is_awaited(self) -> bool:
        """Whether neither a worker nor the driver has given up."""
        try:
            return ray.get(self._mailbox.is_awaited.remote())
        except ray.exceptions.RayActorError:
            return False

    def count_start(self) -> int:
        """Record that the workers have started. Returns the number of earlier starts."""
        self._send("arrived")
        return ray.get(self._mailbox.count_start.remote())

    def give_up(self, error: Exception) -> None:
        """Have the driver raise an error that a restart would only repeat."""
        self._send("give_up", error)

    def report_lost_worker(self, text: str) -> None:
        self._send("lost", text)

    def on_start(self, start: Start) -> None:
        self._send("on_start", start)

    def on_restart(self) -> None:
        self._send("on_restart")

    def on_catch_up(self) -> None:
        self._send("on_catch_up")

    def on_step(self, record: Record) -> None:
        if time.time() - self._sent_at < INTERVAL_SECONDS:
            self._unsent.append(("on_step", (record,)))
        else:
            self._send("on_step", record)

    def on_usage(self, workers: list[Usage]) -> None:
        self._usage = [("on_usage", (workers,))]  # Only the latest is sent.

    def on_checkpoint(self) -> None:
        self._unsent.append(("on_checkpoint", ()))

    def on_end(self) -> None:
        self._send("on_end")

    def on_note(self, text: str) -> None:
        self._send("on_note", text)

    def on_warning(self, text: str) -> None:
        self._send("on_warning", text)

    def wants_stop(self) -> bool:
        return self._stop

    def _send(self, method: str, *arguments: Any) -> None:
        message = pickle.dumps([*self._unsent, *self._usage, (method, arguments)])
        self._stop = ray.get(self._mailbox.post.remote(message, method == "give_up"))
        self._unsent, self._usage, self._sent_at = [], [], time.time()
