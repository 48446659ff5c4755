"""One run of the daily job: find the live model, reach a verdict, record it, and publish."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from recsys.core.errors import InputError
from recsys.data.options import ALREADY_LEARNED
from recsys.recommender.export import write_export
from recsys.recommender.export_folder import list_exports
from recsys.retraining import folders
from recsys.retraining.journal import Day, Journal
from recsys.retraining.live_model import find_live, log_options_of, settings_of
from recsys.retraining.new_rows import DayData, DayLog
from recsys.retraining.verdict import Verdict, judge_day
from recsys.runs.layout import AUTO, CONFIG
from recsys.runs.run import Run
from recsys.runs.writer import check_claim, claim
from recsys.storage import files
from recsys.storage.files import StoragePath

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The arguments of `recsys.retrain`."""

    exports: StoragePath
    log: Any
    catalogue: Any
    log_options: Mapping[str, Any] | None
    settings: Mapping[str, Any]
    keep_exports: int
    force: bool
    device: str  # to score the live model on
    train: Callable[..., dict[str, Any]]  # `recsys.train`, with its workers and device

    def run(self) -> dict[str, Any]:
        if any((self.exports / marker).is_file() for marker in (CONFIG, AUTO)):
            raise InputError(
                f"{self.exports} is one model, and is not a folder of exports. Start one with "
                f"`recsys export {self.exports} --out models/first`. Then retrain and serve "
                "`models`."
            )
        if not (found := list_exports(self.exports)):
            raise InputError(
                f"{self.exports} is not a folder of exports. Put the first one there with "
                f"`recsys export RUN --out {self.exports / 'first'}`."
            )
        records = self.exports / "retraining"
        with files.writing_to(records), ExitStack() as holds:
            token, live = claim(records), find_live(found)
            journal = Journal.read(records / "journal.json", live)
            options = log_options_of(live, self.log_options)
            log = DayLog(live, self.log, self.catalogue, options, self.device, holds)
            verdict = judge_day(log, journal, self._train, force=self.force)

            check_claim(records, token)  # Object stores have no locks, so check again.
            if list_exports(self.exports)[:1] != found[:1]:
                raise InputError(
                    f"The newest export in {self.exports} has changed meanwhile. Run this again."
                )
            day = _as_day(verdict, live)
            if verdict.outcome != "nothing_new":
                # Write the journal first, so that a crash can't leave an export that it doesn't
                # list.
                journal.write(records / "journal.json", day)
            if day.export and verdict.run:
                write_export(verdict.run, self.exports / day.export)
            elif self.catalogue is not None:
                _log.info(
                    "The live model keeps its old catalogue. For today's stock, give `recommend` "
                    "and `serve` the new one."
                )
            removed = folders.remove_old_exports(self.exports, self.keep_exports, live.path)
        return self._result(verdict, live, day) | {"removed": removed}

    def _train(self, data: DayData) -> Run:
        live, dataset = data.live, data.dataset
        settings = settings_of(live) | dict(self.settings)
        identity = live.path.name, live.weights_hash(), dataset.manifest.content_hash, settings
        out = folders.keep_only_run(self.exports, identity)
        self.train(
            live.settings.name,
            str(dataset.path),
            log_options={"keep": [ALREADY_LEARNED]},  # The dataset is already filtered.
            settings=settings,
            init_from=None if data.is_whole else str(live.path),
            out=str(out),
        )
        return Run.open(out)

    def _result(self, verdict: Verdict, live: Run, day: Day) -> dict[str, Any]:
        check = {"live": day.hit_rates, "usual": verdict.usual, "examples": day.examples}
        return {
            "outcome": verdict.outcome,
            "reason": verdict.reason,
            "live": str(live.path),
            "export": day.export and str(self.exports / day.export),
            "run": verdict.run and str(verdict.run.path),
            "check": check if day.examples else None,
            "comparison": verdict.comparison and asdict(verdict.comparison),
        }


def _as_day(verdict: Verdict, live: Run) -> Day:
    rows, is_published = verdict.rows, verdict.outcome == "published"
    return Day(
        outcome=verdict.outcome,
        reason=verdict.reason,
        live=live.path.name,
        end=rows.end,
        since=rows.since,
        hit_rates=rows.live_hits.rates,
        examples=rows.live_hits.examples,
        is_low=bool(rows.live_hits.shortfall(verdict.usual)),
        export=folders.new_export_name(rows.end) if is_published else None,
    )
