"""Work through an agenda in this process, one run after another."""

from recsys.data.dataset import Dataset
from recsys.files import Place
from recsys.search.agenda import Agenda
from recsys.search.attempt import Attempting, Launch
from recsys.training.interrupt import Interrupt


def run_here(agenda: Agenda, within: Place, dataset: Dataset, launch: Launch) -> None:
    with Interrupt() as interrupt:
        while agenda.has_more() and not interrupt.wants_stop():
            attempting = Attempting(attempt := agenda.take(), within, dataset, launch)
            try:
                while not interrupt.wants_stop():
                    if isinstance(report := attempting.report(), OSError):
                        raise report
                    if not agenda.hear(attempt, report):
                        break
            finally:
                attempting.stop()
    if interrupt.wants_stop():
        raise KeyboardInterrupt
