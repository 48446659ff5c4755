"""Log a run to MLflow. MLflow's environment variables name the store and the experiment."""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from recsys.core.errors import InputError
from recsys.core.observer import Observer, Record, RunInfo, Start
from recsys.evaluation.metrics import tag

_SECONDS_BETWEEN_UPLOADS = 10
_BATCH = 900  # MLflow takes 1,000 values at a time, and a step has well under 100.


class MlflowObserver(Observer):
    """Logs to one MLflow run across restarts: it finds it by a tag, and adds missing steps."""

    def __init__(self) -> None:
        try:
            from mlflow import MlflowClient, MlflowException
        except ImportError:
            raise InputError("The mlflow observer needs recsys's extra `mlflow`.") from None
        self._client, name = MlflowClient(), os.environ.get("MLFLOW_EXPERIMENT_NAME", "recsys")
        try:
            self._experiment = self._client.create_experiment(name)
        except MlflowException:
            if not (found := self._client.get_experiment_by_name(name)):
                raise
            self._experiment = found.experiment_id
        self._unsent: list[Mapping[str, Any]] = []
        self._due = time.monotonic() + _SECONDS_BETWEEN_UPLOADS

    def on_run(self, run: RunInfo) -> None:
        from mlflow.entities import Param

        client, self._history = self._client, run.history
        if found := client.search_runs([self._experiment], f"tags.`recsys.id` = '{run.id}'"):
            [own, *_] = found
            client.update_run(own.info.run_id, "RUNNING")
        else:
            facts = {key: getattr(run, key) for key in ("id", "folder", "data_hash", "parent")}
            tags = {f"recsys.{key}": value for key, value in facts.items() if value}
            name = PurePosixPath(run.folder.partition("?")[0]).name
            own = client.create_run(self._experiment, tags=tags, run_name=name)
        self._id, self._last = own.info.run_id, int(own.data.metrics.get("step", 0))
        # MLflow's parameters are immutable, so a setting that changes on resuming keeps its first
        # value.
        wanted = {"model": run.model, **run.settings}
        params = [Param(k, str(v)) for k, v in wanted.items() if k not in own.data.params]
        client.log_batch(self._id, params=params)

    def on_start(self, start: Start) -> None:
        """Queue any steps that a killed run had checkpointed but not yet uploaded."""
        if self._last < start.step:
            self._unsent += islice(self._history(), self._last, start.step)
            self._last = start.step

    def on_step(self, record: Record) -> None:
        if record.step > self._last:
            self._unsent.append(asdict(record))
            self._last = record.step
        if time.monotonic() > self._due:
            self._upload()

    def on_result(self, result: Mapping[str, Any]) -> None:
        self._upload()
        final = _named("best_valid", result["valid"]) | _named("test", result.get("test"))
        self._client.log_batch(self._id, _metrics(final, result["steps"]))
        self._client.set_terminated(self._id, "FINISHED")

    def on_error(self, error: BaseException) -> None:
        self._upload()
        self._client.set_terminated(
            self._id, "FAILED" if isinstance(error, Exception) else "KILLED"
        )

    def _upload(self) -> None:
        """Send the queued steps, each one whole. What fails is sent with the next upload."""
        began = time.monotonic()
        try:
            while self._unsent:
                batch: list[Any] = []
                for steps, line in enumerate(self._unsent, 1):  # noqa: B007
                    batch += _metrics(_values(line), line["step"])
                    if len(batch) > _BATCH:
                        break
                self._client.log_batch(self._id, batch)
                del self._unsent[:steps]
        finally:  # A server that is slow or down takes a twentieth of the time at most.
            now = time.monotonic()
            self._due = now + max(_SECONDS_BETWEEN_UPLOADS, 20 * (now - began))


def _values(line: Mapping[str, Any]) -> dict[str, float]:
    own = {key: line[key] for key in ("step", "loss", "lr", "grad_norm")}
    return own | _named("terms", line["terms"]) | _named("valid", line.get("valid"))


def _named(group: str, values: Mapping[str, float] | None) -> dict[str, float]:
    return {tag(group, name): v for name, v in (values or {}).items()}


def _metrics(values: Mapping[str, float], step: int) -> list[Any]:
    from mlflow.entities import Metric

    return [Metric(key, value, int(time.time() * 1000), step) for key, value in values.items()]
