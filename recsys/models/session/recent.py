"""The baseline that knows only the session."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from recsys.data.batch import SessionBatch
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.models.base import Model, tensor
from recsys.models.session.config import SessionConfig

Inputs = tuple[int, Tensor, Tensor, Tensor]


class Recent(Model):
    """The session's own items score 1 / (1 + the clicks since), and no other is recommended."""

    config_type = SessionConfig
    space: ClassVar[dict[str, Any]] = {"model.max_length": [5, 20, 200]}

    def collate(self, examples: Examples, draws: Draws | None = None) -> Inputs:
        batch = SessionBatch.pack(examples, self.config.max_length)
        values = 1 / (1 + batch.node_recency())
        return batch.sessions, tensor(batch.node_session), tensor(batch.node_item), tensor(values)

    def score(self, inputs: Inputs) -> Tensor:
        sessions, session, item, values = inputs
        return values.new_full((sessions, self.items), -torch.inf).index_put_(
            (session, item), values
        )
