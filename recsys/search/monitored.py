"""Export the status of a search's trials to Prometheus."""

from dataclasses import replace

from recsys.observers.prometheus.exporter import Exporter
from recsys.observers.prometheus.series import RunSeries
from recsys.search.scheduler import TrialScheduler
from recsys.search.trial_runner import Report, TrialSpec
from recsys.search.tune import Runner


def monitored(runner: Runner, exporter: Exporter) -> Runner:
    exporter.overall.ended = dict.fromkeys(("finished", "stopped", "diverged", "failed"), 0)
    return lambda scheduler: runner(_Monitored(scheduler, exporter))


class _Monitored(TrialScheduler):
    """A scheduler that exports its runs' status. Slots are reused, to bound the label values."""

    def __init__(self, scheduler: TrialScheduler, exporter: Exporter) -> None:
        self._scheduler, self._exporter = scheduler, exporter
        self._shown: dict[str, RunSeries] = {}
        self._processes: dict[str, set[float]] = {}  # each run's processes, by start time

    def has_more(self) -> bool:
        return self._scheduler.has_more()

    def take(self) -> TrialSpec:
        attempt, slots = self._scheduler.take(), self._exporter.slots
        slot = next((n for n, each in enumerate(slots) if each.status != "running"), len(slots))
        self._shown[attempt.name] = self._exporter.assign_slot(slot, attempt.trial)
        self._processes[attempt.name] = set()
        return attempt

    def on_report(self, attempt: TrialSpec, report: Report) -> bool:
        shown, goes_on = self._shown[attempt.name], self._scheduler.on_report(attempt, report)
        whole = self._exporter.overall
        if run_status := report.run_status:
            (processes := self._processes[attempt.name]).add(run_status.began)
            shown.run_status = replace(
                run_status, restarts=run_status.restarts + len(processes) - 1
            )
            whole.run_status.progressed = max(whole.run_status.progressed, run_status.progressed)
        if not goes_on:
            shown.status = "stopped" if report.status == "unfinished" else report.status
            whole.ended[shown.status] += 1
        return goes_on
