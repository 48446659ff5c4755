"""The base class of neural session models: their item encoder, heads and losses."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.arrays import Ints
from recsys.data.batch import SessionBatch
from recsys.data.catalogue.table import Catalogue
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.data.prefixes import PartlyKnown
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load, Model, Queries, Reason, Repeats
from recsys.models.item_encoder import ItemEncoder
from recsys.models.negative_sampling import NegativeSampler
from recsys.models.ops import Dropout, log_partition, rows_and_units
from recsys.models.reasons import confirmed
from recsys.models.session.config import SPACE, NeuralConfig
from recsys.models.session.footprint import footprint, shardable_bytes
from recsys.models.session.largest_terms import largest_terms
from recsys.models.session.neighbour_votes import NeighbourVotes, NextClicks, NodeRows
from recsys.models.session.nodes import ACTION_FLAGS, Nodes
from recsys.models.session.popularity import Popularity
from recsys.models.session.repeat_head import Choice, RepeatHead, likeness
from recsys.models.session.scores import ItemMatrix, log_probabilities, normalised
from recsys.models.session.targets import Targets
from recsys.models.session.unknown_items import RepeatsUnknown, UnknownNodes
from recsys.models.session.vote_weights import SOFTENING
from recsys.models.tensors import SavedNumber, to_device

_FIRST_FEATURES = 0.3  # the initial scale of an item's features, relative to its id embedding


class Inputs(NamedTuple):
    nodes: Nodes
    structure: Any  # what the subclass's `arrange` built
    targets: Targets | None = None
    next_clicks: NextClicks | None = None
    unknown: UnknownNodes | None = None  # never in training


class NeuralSessionModel(Model):
    """A session model whose scores are log-probabilities. A subclass adds `encode`.

    Without the repeat head, they are a softmax of scaled cosines between the session's vector and
    the items. With it, the head scores the session's own items, and the others share the remaining
    probability, P(new), by that softmax and by any neighbour votes. Each part has its own loss. The
    head needs no trained vector, so it also scores own items outside the vocabulary.
    """

    config_type: ClassVar[type[NeuralConfig]] = NeuralConfig
    space: ClassVar[Mapping[str, Any]] = SPACE
    id_tables: ClassVar[Mapping[str, tuple[str, ...]]] = {"table.weight": ("items",)}
    item_tables: ClassVar[tuple[str, ...]] = (
        "table.weight",
        "voting.items",
        "voting.counts",
        "voting.weights.log_weights",
    )

    def __init__(self, config: NeuralConfig, items: int, state_dim: int | None = None) -> None:
        """`state_dim` is the width of the nodes' states, where that is not `config.dim`."""
        super().__init__(config, items)
        self.table = ItemEncoder(items, config.dim, sparse=config.negatives > 0, config=config)
        self.action_embedding = (
            nn.Linear(ACTION_FLAGS, config.dim, bias=False) if config.actions else None
        )
        self.voting = self.repeat = self.repeat_popularity = None
        if config.repeat_head:
            self.voting = NeighbourVotes(config, items) if config.votes else None
            self.repeat = RepeatHead(config, state_dim or config.dim)
            self.repeat_popularity = Popularity(items) if config.actions else None
            self.repeats_unknown = RepeatsUnknown()
        self.dropout = Dropout(config.dropout)
        self.median_gap = SavedNumber(1.0)
        self._cached: ItemMatrix | None = None
        self.draw_uniform()

    @classmethod
    def footprint(cls, config: NeuralConfig, load: Load) -> Footprint:
        return footprint(config, load)

    @classmethod
    def shardable_bytes(cls, config: NeuralConfig) -> int:
        return shardable_bytes(config)

    def draw_uniform(self) -> None:
        """Initialise every weight that the model has so far, uniformly within 1 / sqrt(dim)."""
        uniform = partial(nn.init.uniform_, a=-(self.config.dim**-0.5), b=self.config.dim**-0.5)
        for parameter in self.parameters():
            if parameter is self.table.weight:
                self.table.draw(uniform)
            else:
                uniform(parameter)
        if self.table.described:
            self.table.described.projection.weight.data *= _FIRST_FEATURES
        of_head = (self.repeat.actions, self.repeat.cosines) if self.repeat else ()
        for layer in filter(None, (self.action_embedding, *of_head)):  # A warm start may add these.
            nn.init.zeros_(layer.weight)

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, Any]:
        """Build on the host whatever `encode` needs, such as a graph. May renumber the nodes."""
        return batch, None

    def encode(self, embeddings: Tensor, nodes: Nodes, structure: Any, /) -> tuple[Tensor, Tensor]:
        """Encode `[nodes, dim]` as the nodes' states, `[nodes, dim]`, and `[sessions, dim]`."""
        raise self._lacks("encode")

    def fit(self, data: TrainData) -> None:
        self.median_gap.value = data.median_gap
        self._sampler = NegativeSampler.of(data)
        if self.table.described:
            self.table.described.fit(data)
        if self.repeat_popularity and not data.resumes:
            self.repeat_popularity.fit(data)
        if self.voting and not data.resumes:
            self.voting.fit(data)
            self.table.smooth(self.voting.items, self.voting.counts, self.config.smoothing)

    def inherit(self, parent: Self, source: Ints) -> None:
        if self.voting and parent.voting:
            self.voting.inherit(parent.voting, source)
        if self.repeat_popularity and parent.repeat_popularity:
            self.repeat_popularity.inherit(parent.repeat_popularity, source)

    def can_add_items(self) -> bool:
        """`add_items` can't extend a table that a subclass has added."""
        return self.table.described is not None and len(self.id_tables) == 1

    def add_items(self, catalogue: Catalogue) -> None:
        assert self.table.described is not None
        self.table.add_items(len(catalogue))
        self.table.described.add_items(catalogue)
        if self.voting:
            self.voting.add_items(self.table.described.features)
        if self.repeat_popularity:
            self.repeat_popularity.add_items(len(catalogue))
        self.items, self._cached = self.items + len(catalogue), None

    def collate(self, examples: Examples, draws: Draws | None = None) -> Inputs:
        if isinstance(examples, PartlyKnown) and self.repeats_unknown:
            return self._with_unknown(SessionBatch.pack(examples.whole, self.config.max_length))
        return self._inputs(examples, SessionBatch.pack(examples, self.config.max_length), draws)

    def collate_padded(self, examples: Examples, draws: Draws) -> Inputs:
        batch = SessionBatch.pack(examples, self.config.max_length).padded()
        return self._inputs(examples[np.arange(batch.sessions) % len(examples)], batch, draws)

    def loss(self, inputs: Inputs) -> dict[str, Tensor]:
        return self._terms(inputs, *self._look_up(inputs))

    def compiled_loss(self, **options: Any) -> Callable[[Inputs], dict[str, Tensor]]:
        """Compile all but the look-up: compiled code can't give the table a sparse gradient."""
        terms = torch.compile(self._terms, **options)
        return lambda inputs: terms(inputs, *self._look_up(inputs))

    def _look_up(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """The item vectors that the step reads and, for a full softmax, the whole catalogue's."""
        assert inputs.targets is not None, "collate needs draws to build targets"
        rows = inputs.targets.rows
        if self.config.negatives:
            with _fp32_on_cpu():
                return self.table(rows), None
        if self.config.similarity == "cosine":
            return rows_and_units(self.table.catalogue(), rows)
        return self.table(rows), self._normalised(self.table.catalogue())

    def _terms(self, inputs: Inputs, rows: Tensor, catalogue: Tensor | None) -> dict[str, Tensor]:
        nodes, structure, targets, next_clicks, _ = inputs
        assert targets is not None
        sizes = len(nodes.item), len(targets.outcome)
        embeddings, positives, negatives = rows.split([*sizes, len(rows) - sum(sizes)])
        with _fp32_on_cpu():
            states, sessions = self._encode(embeddings, nodes, structure)
            counts = (
                self.repeat_popularity(nodes.item, in_training_split=True)
                if self.repeat_popularity
                else None
            )
            choices, near = self._choices(embeddings, states, sessions, nodes, counts)

        queries, positives = self._query(sessions), self._normalised(positives)
        candidates = self._normalised(negatives) if catalogue is None else catalogue
        others = targets.spread(self._log_partition(queries, candidates, targets))
        logits = (targets.spread(queries) * positives).sum(dim=1)
        terms = {"softmax": targets.mean(F.softplus(others - logits))}
        if choices:
            terms["repeat"] = -targets.mean(torch.cat(choices[0]).index_select(0, targets.outcome))
        if self.voting and near and next_clicks:
            is_new = targets.outcome >= len(nodes.item)
            losses = targets.spread(self.voting.loss(choices[1], nodes, near, next_clicks))
            terms["votes"] = targets.mean(losses * is_new)
        return terms

    def score(self, inputs: Inputs) -> Tensor:
        queries, repeats, votes = self._before_weighing(inputs)
        logits = self._logits(queries)
        if votes and self.voting and self.voting.weights:
            votes = self.voting.weights(votes, lambda *cells: logits[cells], len(queries))
        return log_probabilities(logits, repeats, votes, inputs.unknown, self.shard, self.items)

    def queries(self, inputs: Inputs) -> Queries:
        queries, repeats, votes = self._before_weighing(inputs)

        def logits(session: Tensor, item: Tensor) -> Tensor:
            distinct, column = item.unique(return_inverse=True)
            return (queries @ self._normalised(self.table(distinct)).T)[session, column]

        if votes and self.voting and self.voting.weights:
            votes = self.voting.weights(votes, logits, len(queries))
        return Queries(queries, repeats, votes)

    @torch.no_grad()
    def reasons(self, examples: Any, row: Ints, column: Ints) -> list[Reason]:
        inputs = to_device(self.collate(examples), next(self.parameters()).device)
        found = self.queries(inputs), self.score(inputs), inputs.nodes, inputs.unknown
        reasons = largest_terms(self.table, self.voting, *found, row, column)
        return confirmed(self, examples, row, column, reasons)

    def index_vectors(self) -> dict[str, Tensor]:
        return {"items": self._normalised(self.table.catalogue())}

    def train(self, mode: bool = True) -> Self:
        """Set the mode, and drop the cached item vectors: call `eval()` after changing weights."""
        self._cached = None
        return super().train(mode)

    def _before_weighing(self, inputs: Inputs) -> Queries:
        """Compute the `queries`, with the votes not yet reweighted by `VoteWeights`."""
        nodes = inputs.nodes
        embeddings, columns = self.table(nodes.item), nodes.item
        if inputs.unknown:
            embeddings, columns = embeddings * inputs.unknown.scale, inputs.unknown.column
        states, sessions = self._encode(embeddings, nodes, inputs.structure)
        queries, counts = self._query(sessions), None
        if not self.repeat:
            return Queries(queries)
        if self.repeat_popularity:
            counts = self.repeat_popularity(nodes.item, in_training_split=False)
            counts *= (columns < self.items)[:, None]
        choices, near = self._choices(embeddings, states, sessions, nodes, counts)
        repeats = Repeats(nodes.session, columns, *choices[0])
        if not (self.voting and near):
            return Queries(queries, repeats)
        if self.voting.weights:
            queries = SOFTENING * queries
        return Queries(queries, *self.voting.vote(choices[1], nodes, near, repeats))

    def _choices(
        self,
        embeddings: Tensor,
        states: Tensor,
        sessions: Tensor,
        nodes: Nodes,
        popularity: Tensor | None,
    ) -> tuple[list[Choice], NodeRows | None]:
        """The choices of any repeat head and, with votes, the nodes' neighbours."""
        if not self.repeat:
            return [], None
        near = self.voting.rows_of(nodes) if self.voting else None
        cosines = likeness(embeddings, near.totals, nodes) if near and self.repeat.cosines else None
        return self.repeat(states, sessions, nodes, popularity, cosines), near

    def _encode(self, embeddings: Tensor, nodes: Nodes, structure: Any) -> tuple[Tensor, Tensor]:
        if self.action_embedding and nodes.actions is not None:
            embeddings = embeddings + self.action_embedding(nodes.actions.to(embeddings.dtype))
        return self.encode(embeddings, nodes, structure)

    def _nodes(self, batch: SessionBatch) -> Nodes:
        return Nodes.of(batch, actions=self.config.actions)

    def _inputs(self, examples: Examples, batch: SessionBatch, draws: Draws | None) -> Inputs:
        batch, structure = self.arrange(batch)
        if draws is None:
            return Inputs(self._nodes(batch), structure)
        targets, next_clicks = Targets.of(examples, batch, draws, self._sampler, self.config), None
        if self.voting:
            chance = self._sampler.chance(examples.target)
            next_clicks = NextClicks.of(examples, batch, chance, self.config.backward)
        return Inputs(self._nodes(batch), structure, targets, next_clicks)

    def _with_unknown(self, batch: SessionBatch) -> Inputs:
        """Collate a batch with unknown items, which get a placeholder index and no embedding."""
        clicked = batch.node_item[batch.click_node]
        in_range = batch.node_item.clip(max=self.items - 1)
        batch, structure = self.arrange(replace(batch, node_item=in_range))
        unknown = UnknownNodes.of(batch, clicked, self.items)
        return Inputs(self._nodes(batch), structure, unknown=unknown)

    @property
    def _is_bounded(self) -> bool:
        return self.config.similarity in ("cosine", "centred")

    def _normalised(self, items: Tensor) -> Tensor:
        return normalised(items, self.config.similarity)

    def _query(self, sessions: Tensor) -> Tensor:
        return self.config.scale * self._normalised(sessions) if self._is_bounded else sessions

    def _log_partition(self, queries: Tensor, candidates: Tensor, targets: Targets) -> Tensor:
        return log_partition(queries, candidates, targets.bias, targets.masked, self._is_bounded)

    def _logits(self, queries: Tensor) -> Tensor:
        is_fixed = not (self.training or torch.is_grad_enabled())
        matrix = self._cached if is_fixed else None
        matrix = matrix or ItemMatrix.of(self.table.catalogue(), self.config.similarity)
        self._cached = matrix if is_fixed else None
        return matrix.logits(queries)


def _fp32_on_cpu() -> torch.autocast:
    """Turn a CPU's autocast off: it would compile a bf16 kernel for each new count of nodes."""
    return torch.autocast("cpu", enabled=False)
