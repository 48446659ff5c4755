"""Run checks on every worker, and agree on how each went."""

from collections.abc import Callable
from textwrap import shorten
from typing import Any

from recsys.core.loop_observer import LoopObserver
from recsys.parallel.group import Group

_LONGEST_CAUSE = 600


class CheckError(Exception):
    """A result is wrong. Its text says which."""


def check_result(name: str, passed: bool, detail: str) -> dict[str, Any]:
    return {"name": name, "passed": passed, "detail": detail}


class CheckResults:
    def __init__(self, group: Group, observer: LoopObserver) -> None:
        self._group, self._observer = group, observer
        self.all: list[dict[str, Any]] = []

    def run(self, name: str, check: Callable[[], str], *, together: bool = False) -> bool:
        """Run a check and record its result. Returns whether it passed on every worker.

        With `together`, the check has collectives, so a crash is raised: the others would hang.
        """
        group = self._group
        self._observer.on_note(f"Checking: {name}.")
        try:
            own = True, check() + "."
        except CheckError as error:
            own = False, str(error)
        except Exception as error:
            own = False, shorten(f"{type(error).__name__}: {error}", _LONGEST_CAUSE)
            if together and group.size > 1:
                raise OSError(f"Worker {group.rank} failed in {name!r}. {own[1]}") from error
        outcomes = group.gather(own)
        rank = next((n for n, (passed, _) in enumerate(outcomes) if not passed), 0)
        passed, detail = outcomes[rank]
        where = f"Worker {rank}: " if group.size > 1 and not passed else ""
        self.all.append(check_result(name, passed, where + detail))
        return passed
