"""Build a batch's inputs on the host: its graphs, its candidates and their features."""

import numpy as np
import torch
from torch import nn

from recsys.data.arrays import Floats, Ints, changes
from recsys.data.catalogue.alike import Alike
from recsys.data.draws import Draws
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.data.visits import VisitExamples
from recsys.models.history.columns import score_columns
from recsys.models.history.gng_ode import inputs, sales, sampling
from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.graph import DAY, HistoryGraph
from recsys.models.history.gng_ode.neighbours import ALIKE, Neighbours
from recsys.models.history.gng_ode.ode import Jumps
from recsys.models.history.gng_ode.votes import Votes
from recsys.models.negative_sampling import NegativeSampler
from recsys.models.tensors import SavedNumber, tensor

_DAY_AND_WEEK = np.array([DAY, 7 * DAY])
_USUAL_WAITS = 0.99  # Waits beyond this quantile of the training examples' are shortened.

SAMPLED_ITEMS = 16
"""In training, a visit is scored against about this many own items, and as many neighbours."""

ITEM_FEATURES = sales.FEATURES + 1
"""The number of values that describe an item: its recent sales and its popularity."""


def request_features(config: HistoryOdeConfig) -> int:
    """The number of hand-made features of a request."""
    return 9 if config.reads_times else 3


def own_features(config: HistoryOdeConfig) -> int:
    """The number of hand-made features of one of a user's own items."""
    return ITEM_FEATURES + (6 if config.reads_times else 2)


class Collator(nn.Module):
    """Holds what the model has counted in the training data, and turns examples into inputs."""

    def __init__(self, config: HistoryOdeConfig, items: int) -> None:
        super().__init__()
        self._config, self._items = config, items
        self.neighbours = Neighbours(items, config.votes, has_likeness=config.features > 0)
        self.sales = sales.Sales(items)
        self.knows_time, self.longest_wait = SavedNumber(0), SavedNumber(0)

    def fit(self, data: TrainData) -> None:
        self._sampler = NegativeSampler.of(data)
        if data.resumes:
            return
        timelines = data.timelines
        assert timelines is not None
        alike = Statistics(data).alike(ALIKE) if self._config.features else None
        self.neighbours.fit(timelines, alike, data.sharing)
        if data.has_times:
            self.sales.fit(timelines)
        self.knows_time.value = data.knows_time
        if len(examples := timelines.examples(knows_time=data.knows_time)):
            waits = examples.at - examples.times[examples.stop - 1]
            self.longest_wait.value = float(np.quantile(waits, _USUAL_WAITS))

    def add_items(self, count: int, alike: Alike) -> None:
        self._items += count
        self.neighbours.add_items(count, alike)
        self.sales.add_items(count)

    def votes(self, examples: VisitExamples) -> Votes:
        """Build the graph and the neighbour votes of histories that are to be scored."""
        return Votes(self._graph(examples), self.neighbours, self._config.voters, None)

    def for_scoring(self, examples: VisitExamples, votes: Votes) -> inputs.Inputs:
        graph = votes.graph
        (example, node), voted = sampling.every_own(graph), sampling.every_voted(graph, votes)
        items = np.unique(graph.row_item.clip(max=self._items - 1))
        column, width = score_columns(examples, example, graph.node_item[node], self._items)
        scoring = inputs.Scoring(tensor(column), width)
        batch = self._inputs(examples, graph, votes, items, (example, node), voted)
        return batch._replace(scoring=scoring)

    def for_training(self, examples: VisitExamples, draws: Draws, *, padded: bool) -> inputs.Inputs:
        graph = self._graph(examples)
        votes = Votes(graph, self.neighbours, self._config.voters, examples)
        targets = sampling.Targets.of(examples, graph, votes, self._weights(examples))
        wanted = SAMPLED_ITEMS + 2 * (np.bincount(targets.example) - 1)
        shifts = draws.per_example(2)
        example, node, own_sample = sampling.sample_own(graph, targets, wanted, shifts[:, 0])
        voted, voted_sample = sampling.sample_voted(graph, votes, targets, wanted, shifts[:, 1])
        drawn, correction = self._sampler.draw(draws.shared, self._config.negatives, padded=padded)

        is_new = ~targets.is_own
        asker, item, weight = targets.example[is_new], targets.item[is_new], targets.weight[is_new]
        other = np.bincount(asker, weight * (targets.voted[is_new] < 0), len(examples))
        items = np.unique(np.concatenate([graph.row_item, item, drawn]))
        stage = self.sales.stage(examples.at)[asker]
        trend = self._describe(self.sales.trends(item, stage), votes.other_users(asker, item))
        training = inputs.Training(
            inputs.Labels(*map(tensor, own_sample)),
            inputs.Labels(*map(tensor, voted_sample)),
            tensor(other.astype(np.float32)),
            inputs.NewTargets(*map(tensor, (asker, items.searchsorted(item), trend, weight))),
            inputs.Negatives(
                *map(tensor, (items.searchsorted(drawn), self.trends(drawn), correction))
            ),
        )
        batch = self._inputs(examples, graph, votes, items, (example, node), voted)
        batch = batch._replace(training=training)
        return batch.padded() if padded else batch

    def trends(self, items: Ints) -> np.ndarray:
        """Describe these items at every stage, `[items, stages, ITEM_FEATURES]`."""
        sold = self.sales.trends(items[:, None], np.arange(sales.STAGES + 1))
        return self._describe(sold, self.neighbours.users.values[items, None])

    def _describe(self, sold: np.ndarray, users: Ints) -> np.ndarray:
        """Append popularity to the sales features. It is 0 under a time split: it would leak."""
        features = np.zeros((*sold.shape[:-1], ITEM_FEATURES), np.float32)
        features[..., :-1] = sold
        if not self.knows_time.value:
            features[..., -1] = np.log1p(users) / 3
        return features

    def _weights(self, examples: VisitExamples) -> Floats:
        """Under a split by time, later visits weigh more: they are more like the coming ones."""
        if not self.knows_time.value:
            return np.full(len(examples), 1 / len(examples))
        return 2 * self.sales.progress(examples.at) / len(examples)

    def _graph(self, examples: VisitExamples) -> HistoryGraph:
        longest_wait = int(self.longest_wait.value)
        return HistoryGraph.of(examples, self._items, self._config.max_length, longest_wait)

    def _inputs(
        self,
        examples: VisitExamples,
        graph: HistoryGraph,
        votes: Votes,
        items: Ints,
        own: tuple[Ints, Ints],
        voted: Ints,
    ) -> inputs.Inputs:
        """`own` are the examples and nodes to score, and `voted` positions among the `votes`."""
        period = self.sales.period(examples.at)

        def candidates(example: Ints, item: Ints, index: Ints, *more: Floats) -> inputs.Candidates:
            sold = self.sales.features(item, period[example])
            described = self._describe(sold, votes.other_users(example, item))
            features = np.hstack([described, *more], dtype=np.float32)
            cast = map(tensor, votes.cast_for(example, item))
            return inputs.Candidates(tensor(example), tensor(index), tensor(features), *cast)

        example, node = own
        jump = graph.latest_jump(example, node)
        elapsed = graph.elapsed(example, graph.by_node[jump])
        ages = self._ages(elapsed, graph.elapsed(example, graph.node_first[node]))
        sizes = np.bincount(graph.row_visit)
        weight = (graph.row_item < self._items) / np.sqrt(sizes)[graph.row_visit]
        vector = items.searchsorted(graph.row_item.clip(max=self._items - 1))
        by_node, own_item, voted_item = graph.by_node, graph.node_item[node], votes.item[voted]
        is_known = tensor(own_item[:, None] < self._items)
        share = 1 / sizes[graph.row_visit, None]
        rows = vector, graph.row_visit, weight[:, None], graph.row_action, share
        return inputs.Inputs(
            items=tensor(items),
            rows=inputs.Rows(*map(tensor, rows)),
            visits=_jumps(graph, graph.visit_row, graph.row_window[graph.visit_row]),
            nodes=inputs.NodeJumps(
                _jumps(graph, by_node, graph.by_node_keys >> 32),
                tensor(graph.row_visit[by_node]),
                torch.from_numpy(graph.row_day[by_node]),
                tensor(graph.row_action[by_node]),
            ),
            requests=self._requests(graph, examples.at, sizes),
            voters=tensor(votes.elapsed),
            own=candidates(example, own_item, vector[graph.node_first[node]], *ages),
            states=inputs.OwnStates(tensor(jump), tensor(elapsed), is_known),
            voted=candidates(votes.example[voted], voted_item, voted_item),
        )

    def _ages(self, since_last: Floats, since_first: Floats) -> list[Floats]:
        """Features of own items: how long ago each was last and first seen."""
        visits, days = np.stack([since_last, since_first], axis=2, dtype=np.float32).swapaxes(0, 1)
        if not self._config.reads_times:
            return [np.log1p(visits) / 3]
        turns = (since_last[:, 1:] * (DAY / _DAY_AND_WEEK) % 1).astype(np.float32)
        return [np.log1p(visits) / 3, _log_days(days), np.cos(2 * np.pi * turns)]

    def _requests(self, graph: HistoryGraph, at: Ints, visit_sizes: Ints) -> inputs.Requests:
        example, last_visit = np.arange(len(graph)), graph.row_visit[graph.last]
        wait, since_first = (graph.elapsed(example, row) for row in (graph.last, graph.first))
        counts = since_first[:, 0] + 1, graph.own_nodes()[2], visit_sizes[last_visit]
        features = [np.log(each) / 3 for each in counts]
        if self._config.reads_times:
            angles = 2 * np.pi * (at[:, None] % _DAY_AND_WEEK) / _DAY_AND_WEEK
            days = _log_days(wait[:, 1]), _log_days(since_first[:, 1])
            features += [*days, np.cos(angles), np.sin(angles)]
        return inputs.Requests(
            tensor(last_visit),
            tensor(wait),
            torch.from_numpy(graph.day),
            tensor(np.column_stack(features)),
            tensor(self.sales.stage(at)),
        )


def _jumps(graph: HistoryGraph, rows: Ints, state: Ints) -> Jumps:
    """Build the `Jumps` at these `rows`. `state` says which state each row updates."""
    continues = ~changes(state)[:, None]
    return Jumps(tensor(graph.gaps(rows) * continues), tensor(continues.astype(np.float32)))


def _log_days(days: Floats) -> Floats:
    return np.log(days + 1e-3) / 5
