import pytest

from recsys.distributed.tune import TuneAdapter
from recsys.observers.interrupt import Interrupt
from recsys.search.scheduler import ListScheduler
from recsys.search.trial_runner import Report, TrialSpec


@pytest.mark.parametrize(("drops", "starts", "failed"), [(0, 1, []), (1, 2, []), (99, 4, ["b"])])
def test_a_trial_that_tune_drops_is_started_again(drops, starts, failed):
    scheduler = ListScheduler([TrialSpec(name, n, None) for n, name in enumerate("abc")])
    adapter, started = TuneAdapter(scheduler, Interrupt()), []

    def tune_all():
        while attempt := adapter.take():
            started.append(attempt.name)
            if attempt.name != "b" or started.count("b") > drops:
                adapter.on_report(attempt, Report(1, 0.5, "finished"))

    adapter.run(tune_all)

    assert started == ["a", "b", "c", *["b"] * (starts - 1)]
    assert list(scheduler.errors) == failed and adapter.error is None
