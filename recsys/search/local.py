"""Run a search's trials in this process, one after another."""

from recsys.data.dataset import Dataset
from recsys.observers.interrupt import Interrupt
from recsys.search.scheduler import TrialScheduler
from recsys.search.trial_runner import Launch, TrialRunner
from recsys.storage.files import StoragePath


def run_here(
    scheduler: TrialScheduler, within: StoragePath, dataset: Dataset, launch: Launch
) -> None:
    with Interrupt() as interrupt:
        while scheduler.has_more() and not interrupt.wants_stop():
            runner = TrialRunner(attempt := scheduler.take(), within, dataset, launch)
            try:
                while not interrupt.wants_stop():
                    if isinstance(report := runner.report(), OSError):
                        raise report
                    if not scheduler.on_report(attempt, report):
                        break
            finally:
                runner.stop()
    if interrupt.wants_stop():
        raise KeyboardInterrupt
