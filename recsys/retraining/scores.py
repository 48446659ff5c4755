"""Score models on the held-out end of a day's log, and test whether a drop is significant."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import stats

from recsys.comparison.ranked_examples import RankedExamples, stored_ranks
from recsys.core.devices import choose_device
from recsys.core.memory import as_memory_error
from recsys.data.dataset import Dataset
from recsys.evaluation import significance
from recsys.evaluation.metrics import Metrics
from recsys.parallel.group import Group
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.tasks.bound import BoundTask

_FAR_BELOW = 0.5  # the share of the usual score below which a day is suspect
_MARGIN = 0.05  # the relative drop from the live model's score that is tolerated


def hit_metrics(run: Run) -> tuple[str, str]:
    """Name the hit rates that check a day's data: over all targets, and over non-repeats.

    Unlike NDCG, they don't depend on how many targets a user has. The second detects permuted item
    ids, under which repeats would still be hit.
    """
    name = f"{run.task.measures[0]}@20"
    return name, f"new/{name}"


@as_memory_error()
def rank_test_split(live: Run, dataset: Dataset, device: str) -> pa.Table:
    """The live model's rank of each target of the test split."""
    group, parts = Group(choose_device(device)), list[pa.Table]()
    model = load_model(live)[0].to(group.device)
    task = BoundTask(dataset, live.settings, group)
    task.rank(model, "test", stored=live.stored, write=parts.append)
    return pa.concat_tables(parts)


def is_far_below(rate: float, owners: int, usual: float) -> bool:
    """Whether all of a hit rate's 95% interval is below half of the `usual` one.

    It is the Clopper-Pearson interval, with one trial per session or user. That is conservative,
    and unlike a bootstrap it stays wide for a small sample without a hit.
    """
    if rate >= _FAR_BELOW * usual:
        return False
    highest = stats.beta.ppf(1 - significance.LEVEL / 2, rate * owners + 1, (1 - rate) * owners)
    return bool(highest < _FAR_BELOW * usual)


@dataclass(frozen=True)
class Hits:
    """A model's `hit_metrics` on a test split."""

    rates: Metrics
    owners: dict[str, int]  # the sessions or users behind each rate
    examples: int

    @classmethod
    def of(cls, run: Run, ranks: pa.Table) -> Self:
        ranked, (of_all, of_new) = RankedExamples.of_tables([run], [ranks]), hit_metrics(run)
        rates, owners = {of_all: ranked.mean(run, of_all)}, {of_all: len(np.unique(ranked.unit))}
        if (is_new := ranked.slices.get("target", {}).get("new")) is not None:
            rates[of_new] = ranked.mean_of(run, of_all, "target", "new")
            owners[of_new] = len(np.unique(ranked.unit[is_new]))
        return cls(rates, owners, run.task.count_examples(ranked.lists))

    @property
    def are_few(self) -> bool:
        """Whether the split has too few sessions or users to compare models on."""
        return max(self.owners.values(), default=0) < significance.FEWEST_UNITS

    def shortfall(self, usual: Metrics) -> str | None:
        """Say which rate is far below the usual, if any is."""
        for name, rate in self.rates.items():
            if is_far_below(rate, self.owners[name], usual.get(name, 0)):
                return f"{name} is {rate:.2%}, far below the usual {usual[name]:.2%}"
        return None


@dataclass(frozen=True)
class Comparison:
    """The live model and the new one (before catching up), scored on the same examples."""

    metric: str
    live: float
    new: float
    p: float  # of the paired test over sessions or users
    examples: int

    @classmethod
    def of(cls, live: Run, live_ranks: pa.Table, new: Run) -> Self:
        runs, metric = [live, new], new.settings.eval.metric
        ranked = RankedExamples.of_tables(runs, [live_ranks, stored_ranks(new)])
        before, after = (ranked.by_unit(ranked.gains(run, metric)) for run in runs)
        return cls(
            metric,
            live=ranked.mean(live, metric),
            new=ranked.mean(new, metric),
            p=significance.paired_p(before, after),
            examples=live.task.count_examples(ranked.lists),
        )

    @property
    def is_worse(self) -> bool:
        return self.new < self.live and self.p < significance.LEVEL

    @property
    def is_unclear(self) -> bool:
        """Whether the new score is lower by over `_MARGIN`, even if not significantly."""
        return self.new < (1 - _MARGIN) * self.live

    def __str__(self) -> str:
        return (
            f"its {self.metric} is {self.new:.2%}, and the live model's {self.live:.2%} "
            f"(p = {self.p:.2g}, on {self.examples:,} examples)"
        )
