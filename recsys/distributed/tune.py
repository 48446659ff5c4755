"""Run a search's trials with Ray Tune.

Tune assigns trials to nodes, reuses their processes and restarts lost ones. The search folder is
the only record, so Tune's own is thrown away.
"""

import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from tempfile import TemporaryDirectory
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from recsys.core.memory import release_run_memory
from recsys.data.dataset import Dataset
from recsys.distributed import cluster, train
from recsys.distributed.driver_disk import RemoteFolders, on_this_node
from recsys.distributed.slots import Slots, slots_for
from recsys.observers.interrupt import Interrupt
from recsys.parallel.group import launch_here
from recsys.search.options import SearchOptions
from recsys.search.scheduler import TrialScheduler
from recsys.search.trial_runner import Launch, Report, TrialRunner, TrialSpec

_log = logging.getLogger(__name__)

_RESTARTS = 3  # of a trial that crashes, or whose process is lost


class Tuning(ExitStack):
    """A search's `Runner` on Ray. It connects on first use, and disconnects when its block ends."""

    def __init__(self, search: Any, dataset: Dataset, options: SearchOptions) -> None:
        """`search` is a dataclass with the `path` that the runs' folders are in."""
        super().__init__()
        self._folders, self._options = {"search": search, "dataset": dataset}, options

    def __call__(self, scheduler: TrialScheduler) -> None:
        if not scheduler.has_more():
            return
        slots = self._slots
        with Interrupt() as interrupt:
            adapter = TuneAdapter(scheduler, interrupt)
            adapter.run(partial(self._tune, adapter, slots))
        if adapter.error:
            raise adapter.error
        if interrupt.wants_stop():
            raise KeyboardInterrupt

    def _tune(self, adapter: "TuneAdapter", slots: Slots) -> None:
        outcome = Future[None]()
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            tuner = _tuner(adapter, RemoteFolders.of(self._folders), slots, scratch)
            # In the main thread `fit` would take over Ctrl-C, and keep it.
            threading.Thread(target=_fit, args=(tuner, outcome), daemon=True).start()
            while not wait([outcome], timeout=0.25).done:
                pass
        outcome.result()

    @cached_property
    def _slots(self) -> Slots:
        dashboard = self.enter_context(cluster.connected())
        slots = slots_for(cluster.resources(), self._options)
        if dashboard:
            _log.info("Ray dashboard: %s (`ray get-auth-token` prints its token)", dashboard)
        needs = {w.resource: w.least} if (w := slots.workers) else slots.resources
        waits = "".join(cluster.wait_note(kind, amount) for kind, amount in needs.items())
        _log.info("Running trials %s.%s", slots, waits)
        return slots


class _Trial(tune.Trainable):
    """A trial's process. A class, not a function, so that Tune allows 10 s to stop its workers."""

    def setup(self, config: dict[str, Any], folders: RemoteFolders, launch: Launch) -> None:  # type: ignore[override]
        self._folders, self._launch = folders.for_this_node(), launch
        self._attempt: TrialSpec = config["attempt"]
        self._runner: TrialRunner | None = None

    def step(self) -> dict[str, Any]:
        """Return the run's next report. A crash is raised, so that Tune replaces the process.

        Training begins only here. Tune may set a process up, and then give the trial to another.
        """
        if self._runner is None:
            within, dataset = self._folders["search"].path, self._folders["dataset"]
            self._runner = TrialRunner(self._attempt, within, dataset, self._launch)
        return {"report": self._runner.report()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._attempt = new_config["attempt"]
        return True

    def cleanup(self) -> None:
        if self._runner:
            self._runner.stop()
            self._runner = None
            release_run_memory()


class TuneAdapter(tune.Stopper):
    """Tune's link to a `TrialScheduler`. It keeps the scheduler's errors, which Tune would hide."""

    def __init__(self, scheduler: TrialScheduler, interrupt: Interrupt) -> None:
        self._scheduler, self._interrupt = scheduler, interrupt
        self.error: Exception | None = None
        self._unended: dict[str, TrialSpec] = {}
        self._dropped: list[TrialSpec] = []

    def __getstate__(self) -> dict[str, Any]:
        """Pickle as empty: Tune saves this object, but never loads it."""
        return {}

    def run(self, tune_all: Callable[[], None]) -> None:
        """Call `tune_all` until every trial has ended.

        Tune restarts a trial that was running. It drops one whose process is lost just as it is
        being reused.
        """
        for _ in range(1 + _RESTARTS):
            self._dropped = list(self._unended.values())
            tune_all()
            if self.stop_all() or not self._unended:
                return
        for attempt in list(self._unended.values()):
            self.on_report(
                attempt, Report(0, None, "failed", "Its process was lost at each start.")
            )

    def take(self) -> TrialSpec | None:
        try:
            if not self.stop_all() and (self._dropped or self._scheduler.has_more()):
                attempt = self._dropped.pop() if self._dropped else self._scheduler.take()
                self._unended[attempt.name] = attempt
                return attempt
        except Exception as error:
            self.error = error
        return None

    def on_report(self, attempt: TrialSpec, report: Report | OSError) -> bool:
        try:
            if isinstance(report, OSError):
                raise report
            if not (goes_on := self._scheduler.on_report(attempt, report)):
                del self._unended[attempt.name]
            return goes_on
        except Exception as error:
            self.error = error
            return False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.error is not None or self._interrupt.wants_stop()


class _Proposer(Searcher):
    def __init__(self, adapter: TuneAdapter) -> None:
        super().__init__()
        self._adapter = adapter

    def suggest(self, trial_id: str) -> Any:
        return {"attempt": attempt} if (attempt := self._adapter.take()) else Searcher.FINISHED

    def on_trial_complete(self, *_: Any, **__: Any) -> None: ...


class _Scheduler(FIFOScheduler):
    def __init__(self, adapter: TuneAdapter) -> None:
        super().__init__()
        self._adapter = adapter

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._adapter.on_report(trial.config["attempt"], result["report"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if trial.should_recover():
            return
        cause = str(trial.get_error() or "").strip().rpartition("\n")[2]
        lost = f"It crashed or lost its process {trial.num_failures} times. {cause}"
        self._adapter.on_report(trial.config["attempt"], Report(0, None, "failed", lost))


def _tuner(adapter: TuneAdapter, folders: RemoteFolders, slots: Slots, scratch: str) -> tune.Tuner:
    launch: Launch
    if slots.workers:
        # The trial only supervises, so keep it on the driver's node, which isn't preempted.
        launch, labels = partial(train.launch, placement=slots.workers), [on_this_node()]
    else:
        launch = partial(launch_here, device="cuda" if "GPU" in slots.resources else "cpu")
        labels = None
    trial = tune.with_resources(
        tune.with_parameters(_Trial, folders=folders, launch=launch),
        tune.PlacementGroupFactory([slots.resources], bundle_label_selector=labels),
    )
    trial.__qualname__ = "Trial"  # on the dashboard
    return tune.Tuner(
        trial,
        tune_config=tune.TuneConfig(
            search_alg=_Proposer(adapter),
            scheduler=_Scheduler(adapter),
            num_samples=-1,
            max_concurrent_trials=slots.trials,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=scratch,
            stop=adapter,
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=_RESTARTS),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )


def _fit(tuner: tune.Tuner, outcome: Future[None]) -> None:
    try:
        with _quiet():
            tuner.fit()
    except Exception as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(None)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Tune, whose output points to its own files and its own way to resume."""
    quiet = {"RAY_AIR_NEW_OUTPUT": "0", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
    with ExitStack() as undo:
        for name in quiet.keys() - os.environ.keys():
            os.environ[name] = quiet[name]
            undo.callback(os.environ.pop, name)
        log = logging.getLogger("ray.tune")
        undo.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        yield
