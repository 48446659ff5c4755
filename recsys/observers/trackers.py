"""Attach users' observers to the loop, so that none can break a run."""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Self

from recsys.core.errors import InputError, unknown
from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Observer, Record, RunInfo, Start
from recsys.core.warning_list import warn
from recsys.runs.run import Run
from recsys.runs.writer import HISTORY
from recsys.storage import files

_GROUP = "recsys.observers"
_BUILT_IN = EntryPoint("mlflow", "recsys.observers.mlflow:MlflowObserver", _GROUP)


def create(name: str) -> Observer:
    """Create an installed observer by name. An import path would let a settings file run code."""
    known = {each.name: each for each in (*entry_points(group=_GROUP), _BUILT_IN)}
    if name not in known:
        raise unknown("observer", name, known)
    try:
        return known[name].load()()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The observer {name} can't start: {error}") from error


class Trackers(LoopObserver):
    def __init__(self, run: Run, given: Sequence[Observer] = ()) -> None:
        if not isinstance(given, Sequence) or not all(isinstance(o, Observer) for o in given):
            raise InputError("observers must be a list of instances of recsys.Observer.")
        self._observers = [*map(create, dict.fromkeys(run.settings.train.observers)), *given]
        self._path, self._run_announced = run.path, False
        self._is_scored = False
        self._failed: set[tuple[int, str]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and self._run_announced:
            self._notify("on_error", error)

    def on_start(self, start: Start) -> None:
        self._announce_run()
        if not self._is_scored:
            self._notify("on_start", start)

    def on_catch_up(self) -> None:
        """Stop passing steps on: trackers follow the run's history, which ends here."""
        self._is_scored = True

    def on_step(self, record: Record) -> None:
        if not self._is_scored:
            self._notify("on_step", record)

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        self._announce_run()
        self._notify("on_result", result)
        return result

    def _announce_run(self) -> None:
        """Call `on_run`, once. It has to wait until the run's folder holds the run's id."""
        if self._run_announced or not self._observers:
            return
        run, self._run_announced = Run.open(self._path), True
        assert run.id is not None
        facts = run.settings.name, run.settings.values(), run.data.content_hash
        parent = run.parent.path if run.parent else None
        self._notify("on_run", RunInfo(run.id, str(run.path), *facts, parent, self._history))

    def _history(self) -> Iterator[dict[str, Any]]:
        if (path := self._path / HISTORY).exists():
            yield from map(json.loads, files.read_bytes(path).split(b"\n")[:-1])

    def _notify(self, method: str, argument: object) -> None:
        for number, observer in enumerate(self._observers):
            try:
                getattr(observer, method)(argument)
            except Exception as error:
                if (number, method) not in self._failed:
                    self._failed.add((number, method))
                    name = type(observer).__name__
                    warn("%s.%s failed. Training goes on. %r", name, method, error)
