"""Hot reloading: load new models and catalogues beside the live one, then swap atomically."""

import errno
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recsys.core.errors import InputError, StoreError
from recsys.recommender.recommender import Recommender
from recsys.runs.run import Run
from recsys.serving import metrics
from recsys.serving.catalogue_source import CatalogueCopy, CheckedCatalogue
from recsys.serving.model_source import ModelCopy, ModelSource, model_sources, runs_within
from recsys.serving.snapshots import FileVersion, version_of
from recsys.storage import files
from recsys.storage.files import StoragePath

_log = logging.getLogger(__name__)

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENOMEM)


@dataclass(frozen=True)
class Live:
    """A warm model with its catalogue. Only the scoring thread may call the `recommender`."""

    recommender: Recommender
    model: ModelCopy
    catalogue: CheckedCatalogue | None
    description: dict[str, Any]  # the answer of /v1/model


class _RefusedError(InputError):
    """A model or a catalogue is at fault, so the same files need not be loaded again."""


class Reloader:
    """Watches a run or a folder of exports, and a catalogue. Each is polled in its own thread.

    A `poll` raises if files can't be fetched, and the next one tries again. Both paths are resolved
    anew each time, so they may be links that move.
    """

    def __init__(self, place: str, catalogue: str | None, scratch: Path) -> None:
        self.live: Live | None = None
        self._place, self._catalogue, self._scratch = place, catalogue, scratch
        self._loading = threading.Lock()
        self._damaged: set[ModelSource] = set()
        # Valid, but incompatible with the live catalogue.
        self._mismatched: set[ModelSource] = set()
        self._runs: list[StoragePath] = []  # in the folder of exports, at the last poll
        self._seen: FileVersion | None = None  # the catalogue at the last poll
        self._tried: FileVersion | None = None  # the last one that was taken or refused

    def poll_model(self) -> bool:
        """Move to the newest sound model. Returns whether any was loaded or refused."""
        live, refusals = self.live and self.live.model.source, 0
        self._report_runs(place := files.storage_path(self._place))
        for source in model_sources(place):
            if live and (source == live or not source.is_finished):
                break
            if source not in self._damaged and source not in self._mismatched:
                try:
                    return self._take_model(source)
                except _RefusedError as error:
                    refusals += 1
                    _report_refusal("model", source.path, error)
            if live and source.path == live.path:  # Nothing older is better than what is loaded.
                break
        if refusals and not live:
            raise InputError(f"{self._place} has no model that can be served.")
        return refusals > 0

    def poll_catalogue(self) -> bool:
        """Load a changed catalogue once two polls agree. Returns whether one was tried."""
        if self._catalogue is None or self.live is None:
            return False
        before, self._seen = self._seen, version_of(files.storage_path(self._catalogue))
        if self._seen != before or self._seen == self._tried:
            return False
        copy = CatalogueCopy(self._seen, self._scratch)
        if version_of(self._seen.path) != self._seen:
            return False
        try:
            with self._loading, _refusing_on_error(copy.file, copy.version.path):
                model, previous = self.live.model, self.live.catalogue
                checked = CheckedCatalogue.of(copy, run := Run.open(model.folder), previous)
                self._go_live(model.load(), model, checked)
                self._mismatched.clear()
            metrics.RELOADS.labels("catalogue", "ok").inc()
            checked.report(previous, run)
        except _RefusedError as error:
            _report_refusal("catalogue", copy.version.path, error)
        self._tried = copy.version
        return True

    def _report_runs(self, place: StoragePath) -> None:
        """Say once of each run among the exports that it won't be served."""
        before, self._runs = self._runs, runs_within(place)
        for run in self._runs:
            if run not in before:
                _log.warning(
                    "Skipped %s, which is a run and not an export. Serve it alone, or use "
                    "`recsys export` to put it into this folder.",
                    run,
                )

    def _take_model(self, source: ModelSource) -> bool:
        """Fetch a model and make it live, unless its files are still being written."""
        try:
            model = ModelCopy(source, self._scratch)
        except InputError as error:  # Not recorded as damaged: it may only lack a permission.
            raise (error if self.live else _RefusedError(str(error))) from None
        if source.has_changed():
            return False
        with self._loading:
            with (
                _recording_refusal(source, self._damaged),
                _refusing_on_error(model.folder, source.folder),
            ):
                recommender = model.load()
            if self.live is None:
                self._start(recommender, model)
            else:
                with (
                    _recording_refusal(source, self._mismatched),
                    _refusing_on_error(model.folder, source.folder),
                ):
                    self._go_live(recommender, model, self.live.catalogue)
                metrics.RELOADS.labels("model", "ok").inc()
        _log.info("Serving %s.", source.path)
        return True

    def _start(self, recommender: Recommender, model: ModelCopy) -> None:
        """Make the first model live, with the catalogue as it is now."""
        if self._catalogue is None:
            return self._go_live(recommender, model, None)
        copy = CatalogueCopy(version_of(files.storage_path(self._catalogue)), self._scratch)
        self._tried = copy.version
        try:
            checked = CheckedCatalogue.of(copy, run := Run.open(model.folder), None)
            self._go_live(recommender, model, checked)
            return checked.report(None, run)
        except InputError as error:
            raise InputError(_renamed(error, copy.file, copy.version.path)) from None

    def _go_live(
        self, recommender: Recommender, model: ModelCopy, catalogue: CheckedCatalogue | None
    ) -> None:
        if catalogue is not None:
            catalogue.apply_to(recommender, Run.open(model.folder))
        recommender.warm_up()
        published = model.published()
        facts = {"name": model.source.path.name, "published": f"{published:%Y-%m-%dT%H:%M:%SZ}"}
        self.live = Live(recommender, model, catalogue, recommender.describe() | facts)
        metrics.PUBLISHED.set(published.timestamp())


@contextmanager
def _recording_refusal(source: ModelSource, refused: set[ModelSource]) -> Iterator[None]:
    try:
        yield
    except _RefusedError:
        refused.add(source)
        raise


@contextmanager
def _refusing_on_error(copy: object, original: object) -> Iterator[None]:
    """Turn an error into `_RefusedError`, unless it is a lack of resources or an outage."""
    try:
        yield
    except Exception as error:
        is_short = any(os.strerror(number) in str(error) for number in _SHORTAGES)
        if is_short or isinstance(error, StoreError | MemoryError):
            raise
        raise _RefusedError(_renamed(error, copy, original)) from error


def _renamed(error: Exception, copy: object, original: object) -> str:
    """Return an error's text, with the temporary copy's path replaced by the original's."""
    return str(error).replace(f"{copy}/", "").replace(str(copy), str(original))


def _report_refusal(kind: str, path: object, error: Exception) -> None:
    metrics.RELOADS.labels(kind, "refused").inc()
    _log.warning("Refused the %s %s. %s", kind, path, error)
