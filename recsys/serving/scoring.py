"""The scoring thread, which alone uses the model, and batches the requests that are waiting."""

import asyncio
import logging
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from recsys.core.arguments import arguments_spelled
from recsys.core.errors import DivergedError, InputError
from recsys.core.limits import HTTP_QUEUE, HTTP_WAIT_SECONDS
from recsys.recommender.recommender import Recommender
from recsys.serving import metrics
from recsys.serving.quiet import quietly

_log = logging.getLogger(__name__)

_BATCH = 64
# Python arguments that a request body doesn't have, and what messages call them instead.
_ELSEWHERE = {"catalogue": "`recsys serve --catalogue`", "log": "`recsys recommend --input`"}


class UnavailableError(Exception):
    """The server can't take a request now, and may a moment later."""


class InternalError(Exception):
    """A request failed because of an error in the server."""


@dataclass(slots=True)
class _Job:
    call: Callable[[Recommender], Any]
    is_batched: bool  # If so, `call` returns a checked request for `Recommender.answer`.
    future: "asyncio.Future[Any]"
    deadline: float
    outcome: Any = None  # a result or an exception


class ScoringQueue:
    """Hands calls from the event loop to the scoring thread, and their results back.

    A batch is what has arrived while the last one was scored, so a lone request never waits.
    """

    def __init__(self, live: Callable[[], Recommender]) -> None:
        self._live, self._in_hand = live, 0
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        metrics.QUEUE_LENGTH.set_function(lambda: self._in_hand)
        threading.Thread(target=self._work, name="scoring", daemon=True).start()

    def check_room(self) -> None:
        if self._in_hand >= HTTP_QUEUE:
            raise UnavailableError(
                f"The server is overloaded: it has {HTTP_QUEUE} requests in hand."
            )

    async def recommend(self, keywords: dict[str, Any]) -> Any:
        """Return the result of `Recommender.recommend`."""
        return await self._submit(lambda model: model.check(**keywords), is_batched=True)

    async def call(self, function: Callable[[Recommender], Any]) -> Any:
        """Return what a function of the live model returns."""
        return await self._submit(function, is_batched=False)

    async def _submit(self, call: Callable[[Recommender], Any], *, is_batched: bool) -> Any:
        self.check_room()
        future = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(call, is_batched, future, time.monotonic() + HTTP_WAIT_SECONDS))
        self._in_hand += 1
        try:
            outcome = await future
        finally:
            self._in_hand -= 1
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _work(self) -> None:
        while True:
            jobs = [self._jobs.get()]
            with suppress(Empty):
                while len(jobs) < _BATCH:
                    jobs.append(self._jobs.get_nowait())
            with arguments_spelled(spell_argument):
                _score(self._live(), jobs)
            with suppress(RuntimeError):  # The loop has closed.
                jobs[0].future.get_loop().call_soon_threadsafe(_deliver, jobs)


def spell_argument(keyword: str) -> str:
    return _ELSEWHERE.get(keyword, f"{keyword}=")


def _score(model: Recommender, jobs: list[_Job]) -> None:
    """Give each job its outcome. If a batch fails, its requests are scored one by one."""
    for job in jobs:
        if time.monotonic() < job.deadline:
            job.outcome = _outcome(partial(job.call, model))
        else:
            job.outcome = UnavailableError(
                f"The server is overloaded: the request waited for {HTTP_WAIT_SECONDS} seconds."
            )
    if batch := [job for job in jobs if job.is_batched and not isinstance(job.outcome, Exception)]:
        metrics.BATCH_SIZE.observe(len(batch))
        _answer(model, batch)


def _answer(model: Recommender, batch: list[_Job]) -> None:
    results = _outcome(partial(model.answer, [job.outcome for job in batch]))
    if not isinstance(results, Exception):
        for job, result in zip(batch, results, strict=True):
            job.outcome = result
    elif len(batch) == 1:
        batch[0].outcome = results
    else:
        for job in batch:
            _answer(model, [job])


def _outcome(call: Callable[[], Any]) -> Any:
    """Return a call's result or error.

    Errors are rebuilt, so no traceback keeps the model alive.
    """
    try:
        with quietly():
            return call()
    except Exception as error:
        if isinstance(error, InputError) and not isinstance(error, DivergedError):
            return InputError(str(error))
        # The error's message may name a user, so log only its type and frames.
        frames = "".join(traceback.format_tb(error.__traceback__))
        _log.error("A request failed with %s at\n%s", type(error).__name__, frames)
        return InternalError("The server has failed to answer. Its log says where.")


def _deliver(jobs: list[_Job]) -> None:
    for job in jobs:
        if not job.future.cancelled():
            job.future.set_result(job.outcome)
