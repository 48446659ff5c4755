"""The networks that turn a batch's states, votes and item vectors into logits."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.models.history.gng_ode.actions import ActionStates
from recsys.models.history.gng_ode.collate import ITEM_FEATURES, own_features, request_features
from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.gated_layers import GatedLayers
from recsys.models.history.gng_ode.inputs import Candidates, Inputs
from recsys.models.history.gng_ode.losses import cosines
from recsys.models.history.gng_ode.states import NodeStates, UserStates, spread_decay
from recsys.models.history.gng_ode.votes import vote_features
from recsys.models.ops import Dropout, unit

_VOTE_WIDTH = 16
_TRAITS = 8  # features projected from an own item's vector, such as its repurchase rate


class Logits(NamedTuple):
    own: Tensor  # [own candidates], against a logit of 0 for all the items that are no candidates
    voted: Tensor  # [voted candidates], likewise
    queries: Tensor  # [examples, dim], for the softmax among those other items


class CandidateNetwork(nn.Module):
    """Scores candidates from their features, their votes and their example's context."""

    def __init__(self, features: int, config: HistoryOdeConfig, initial_logit: float) -> None:
        super().__init__()
        hidden, votes = config.hidden, vote_features(has_likeness=config.features > 0)
        self.vote = nn.Linear(votes, _VOTE_WIDTH, bias=False)
        self.first = nn.Linear(_VOTE_WIDTH + features, hidden, bias=False)
        self.second, self.output = nn.Linear(hidden, hidden // 2), nn.Linear(hidden // 2, 1)
        nn.init.constant_(self.output.bias, initial_logit)

    def votes(self, pairs: Candidates, voters: Tensor) -> Tensor:
        """Each vote's vector. `voters` has the factors by which each voter's votes have decayed."""
        return self.vote(pairs.vote_features).relu_() * voters.index_select(0, pairs.vote_voter)

    def forward(self, pairs: Candidates, voters: Tensor, context: Tensor, *more: Tensor) -> Tensor:
        each = self.votes(pairs, voters)
        total = each.new_zeros(len(pairs.example), _VOTE_WIDTH)
        total.index_add_(0, pairs.vote_candidate, each)
        hidden = self.first(torch.cat([total.log1p(), pairs.features, *more], dim=1))
        hidden += context.index_select(0, pairs.example)
        return self.output(self.second(hidden.relu_()).relu_()).squeeze(1)


class Network(nn.Module):
    """The learned part of the model, except the item vectors and the trend weights."""

    def __init__(self, config: HistoryOdeConfig) -> None:
        super().__init__()
        self._scale, dim, hidden = config.scale, config.dim, config.hidden
        self.dropout = Dropout(config.dropout)
        self.user, self.nodes = UserStates(config), NodeStates(config)
        self.voters = spread_decay(config, _VOTE_WIDTH)

        self.actions = ActionStates(config) if config.actions else None
        of_actions = self.actions.width if self.actions else 0

        facts = self.user.activity.width + request_features(config) + of_actions
        layers = nn.Linear(facts, hidden), nn.ReLU(), nn.Linear(hidden, 2 * hidden)
        self.context = nn.Sequential(*layers)
        self.taste = nn.Linear(2 * dim, dim, bias=False)
        self.occasion = nn.Linear(facts, dim, bias=False)
        nn.init.zeros_(self.occasion.weight)

        self.traits = nn.Linear(dim, _TRAITS, bias=False)
        self.liking = nn.Linear(2 * dim, dim, bias=False)
        features = own_features(config) + self.nodes.width + _TRAITS + 1 + of_actions
        self.own = CandidateNetwork(features, config, initial_logit=-3)
        self.voted = CandidateNetwork(ITEM_FEATURES + 1, config, initial_logit=-5)

        self.deep = GatedLayers(config) if config.layers else None
        if self.deep:
            self.deep_query = nn.Linear(dim, dim, bias=False)
            self.deep_context = nn.Linear(dim, 2 * hidden, bias=False)

    def forward(self, inputs: Inputs, vectors: Tensor, voted_vectors: Tensor) -> Logits:
        """The unit `vectors` are those of `inputs.items`."""
        rows, requests, own, voted = inputs.rows, inputs.requests, inputs.own, inputs.voted
        weighted = self.dropout(vectors.index_select(0, rows.vector)) * rows.weight
        visits = weighted.new_zeros(len(inputs.visits.gaps), weighted.shape[1])
        visits.index_add_(0, rows.visit, weighted)
        taste, activity = self.user(visits, inputs)
        of_user, of_own = [activity, requests.features], [self.nodes(visits, inputs)]
        if self.actions:
            of_user.append(self.actions.of_users(inputs))
            of_own.append(self.actions.of_own_items(inputs))
        facts = torch.cat(of_user, dim=1)
        query = self.taste(taste) + visits.index_select(0, requests.last_visit) / 2
        context = self.context(facts)
        if self.deep:
            deep = unit(self.deep(visits, inputs.visits).index_select(0, requests.last_visit))
            query = query + self.deep_query(deep)
            context = context + 3 * self.deep_context(deep.detach())
        query = unit(self.dropout(query) + self.occasion(facts))

        traits = self.traits(self.dropout(vectors)).index_select(0, own.item)
        liking = cosines(unit(self.liking(taste)), own.example, vectors.index_select(0, own.item))
        learned = torch.cat([traits, 3 * liking], dim=1) * inputs.states.is_known
        likeness = self._scale / 3 * cosines(query.detach(), voted.example, voted_vectors)

        for_own, for_voted = context.chunk(2, dim=1)
        voters = self.voters(inputs.voters)
        return Logits(
            self.own(own, voters, for_own, *of_own, learned),
            self.voted(voted, voters, for_voted, likeness),
            self._scale * query,
        )
