"""Collaborative filtering: rank the items that a user lacks, from all users' interactions."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Bools, Ints, offsets_of, pack
from recsys.data.dataset import Dataset
from recsys.data.draws import Purpose, generator
from recsys.data.histories import Histories
from recsys.data.manifest import SplitName
from recsys.data.queries import UserQueries
from recsys.data.request import Refusals, Timing
from recsys.data.request_batch import RequestBatch
from recsys.data.stored.collaborative import CollaborativeIds
from recsys.data.stored.ids import StoredIds
from recsys.data.summary import summary
from recsys.data.train_data import TrainData
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.catch_up_data import CatchUpInteractions
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.data.warm_start.unlearned_examples import UnlearnedInteractions
from recsys.tasks.base import EpochPlan, RankSplit, Slices, Task, item_rows, length_buckets
from recsys.tasks.user_options import OWN_OPTIONS, UserOptions

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
    from recsys.ingest.preparation.prepare import Stages

_MANY_REPEATS = 0.25
_ROWS_AT_A_TIME = 2**21


class CollaborativeOptions(UserOptions):
    has_actions = False

    @classmethod
    def for_rewritten_log(cls, stored: Mapping[str, Any]) -> Self:
        """Return the options for a log rewritten from a dataset: dislikes are 0, the rest 1."""
        return super().for_rewritten_log(stored).model_copy(update={"min_rating": 1.0})


class CollaborativeTask(Task):
    name = "collaborative"
    owner = "user"
    baselines = ("popular", "trending")
    shortlist = ("gode-cf", "item-knn")
    purpose = "predicts which items a user will like, of those that they have never had"
    measures = ("recall", "ndcg")
    example_columns = ("user", "item")
    length_title = "the user's number of items"
    hides_seen_items = True
    own_options = OWN_OPTIONS
    options_type = CollaborativeOptions
    stored_ids = CollaborativeIds
    catch_up_data = CatchUpInteractions
    unlearned_examples = UnlearnedInteractions

    def stages(self) -> "Stages":
        from recsys.ingest.preparation import as_log, prepare, shards, users

        write = shards.write_interactions
        return prepare.Stages(users.split_users, write, as_log.interactions_as_log)

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        facts, manifest = summary(dataset, self.owner), dataset.manifest
        for name, split in manifest.splits.items():
            facts["splits"][name]["unknown_users"] = split.unknown_users
        repeats = manifest.dropped["repeated_pair"]
        share = repeats / max(repeats + facts["kept"], 1)
        return facts | {"users": manifest.users, "repeat_share": share}

    def overlap(self, dataset: Dataset, split: SplitName, learned: LearnedRows) -> str | None:
        count = learned.interactions_in(dataset, split)
        return f"{count:,} interactions from the training data" if count else None

    def advice(self, dataset: Dataset) -> str | None:
        if (share := self.summary(dataset)["repeat_share"]) < _MANY_REPEATS:
            return None
        return (
            f"{share:.0%} of the log's rows repeat an item of their user, and a collaborative "
            "model never recommends such an item. To recommend them too, train gng-ode with "
            "--task history."
        )

    def train_data(self, dataset: Dataset) -> TrainData:
        def timed_items() -> Iterator[tuple[Ints, Ints]]:
            timed = (each for each in dataset.interactions("train") if "time" in each.column_names)
            for part in (part for table in timed for part in table.to_batches(_ROWS_AT_A_TIME)):
                items = dataset.vocabulary.translate(Vocabulary(part["item"]))
                yield items[items != UNKNOWN], part["time"].to_numpy()[items != UNKNOWN]

        histories = dataset.histories("train")[: dataset.manifest.users]
        return TrainData(
            dataset.item_counts(),
            histories=histories,
            timed_items=timed_items,
            catalogue=item_rows(dataset),
            total_counts=dataset.total_counts(),
            statistics_cache=dataset.statistics,
        )

    def batches(self, dataset: Dataset, plan: EpochPlan) -> Iterator[tuple[Any, Ints, int]]:
        """Yield positions of interactions as the examples: every worker holds the whole graph."""
        random, size = generator(plan.seed, Purpose.EXAMPLE_ORDER, plan.epoch), plan.batch_size
        order = random.permutation(dataset.train_positions)
        for start in range(plan.first_step * size, dataset.manifest.splits["train"].examples, size):
            whole = order[start : start + size]
            own = np.arange(plan.rank, len(whole), plan.workers)
            yield whole[own] if len(own) else whole[:1], own, len(whole)

    def links(self, dataset: Dataset, kinds: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
        """A user is linked to each of the user's items."""
        histories, sizes = dataset.histories("train"), dataset.vocabularies.sizes
        first_user, first_item = (0, sizes["users"]) if kinds[0] == "users" else (sizes["items"], 0)
        yield first_user + histories.rows, first_item + histories.items

    def ranking(self) -> RankSplit:
        from recsys.evaluation.users import rank_users

        return rank_users

    def metrics(self, ranking: "Ranking") -> "Metrics":
        from recsys.evaluation.metrics import user_metrics

        return user_metrics(ranking)

    def lists(self, targets: pa.Table, owner: Ints) -> Ints:
        return owner

    def slices(self, examples: pa.Table, known: StoredIds) -> Slices:
        assert isinstance(known, CollaborativeIds) and known.vocabularies.users is not None
        user = known.vocabularies.users.translate(Vocabulary(examples["user"].combine_chunks()))
        length = np.append(known.seen.lengths, 0)[user]
        return {"length": length_buckets(length, 0, 6, 11, 21)}

    def refusals(self, timing: Timing) -> Refusals:
        no_times = "A collaborative model takes no times: give the items oldest first."
        return Refusals(
            times=no_times,
            at=no_times,
            seen_items="exclude_seen=False would have no effect: a collaborative model never "
            "recommends a user's own items. Leave it out, or use a session or history model, which "
            "can repeat them.",
        )

    def queries(self, requests: RequestBatch, stored: StoredIds, timing: Timing) -> UserQueries:
        """Build the queries, and also hide the users' items that the run stores only by id."""
        assert isinstance(stored, CollaborativeIds)
        queries = self._user_queries(requests, stored)
        if not stored.has_pairs_by_id:
            return queries
        low, had = queries.also_hidden, stored.hidden_by_id(requests.user_ids, requests.known)
        both = np.append(low.rows, had.rows), np.append(low.items, had.items)
        return UserQueries(queries.histories, Histories.of(*both, len(had)))

    def _user_queries(self, requests: RequestBatch, stored: CollaborativeIds) -> UserQueries:
        """A user's items are those that the run has stored, then those that the request adds."""
        users, offsets = requests.users, requests.offsets
        if not len(requests.items) and (users != UNKNOWN).all():
            return UserQueries(stored.seen[users], stored.disliked[users])
        [old], row = (users != UNKNOWN).nonzero(), np.arange(len(users)).repeat(np.diff(offsets))

        def histories(every: Callable[[], Histories], clicks: Bools) -> Histories:
            rows, numbers = row[clicks], requests.items[clicks]
            given = len(rows)
            if len(old):
                before = every()[users[old]]
                rows, numbers = np.append(old[before.rows], rows), np.append(before.items, numbers)
            if not len(rows):
                return Histories(users, np.zeros(len(offsets), np.int64), numbers)
            first = np.unique(pack(rows, numbers), return_index=True)[1]  # of each distinct pair
            first = first[np.lexsort((first, rows[first]))]
            lengths = np.bincount(rows[first], minlength=len(users))
            added = np.bincount(rows[first[first >= len(rows) - given]], minlength=len(users))
            return Histories(users, offsets_of(lengths), numbers[first], added)

        is_known, liked = requests.items < len(requests.known), requests.liked
        seen = histories(lambda: stored.seen, is_known & liked)
        return UserQueries(seen, histories(lambda: stored.disliked, is_known & ~liked))
