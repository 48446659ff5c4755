"""The baseline that recommends the session's own items, newest first."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from recsys.data.arrays import Ints
from recsys.data.batch import SessionBatch
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.data.prefixes import PartlyKnown, score_columns
from recsys.models.base import Model, Reason
from recsys.models.session.config import SessionConfig
from recsys.models.session.unknown_items import RepeatsUnknown
from recsys.models.tensors import tensor

Inputs = tuple[int, int, Tensor, Tensor, Tensor]


class Recent(Model):
    """Scores each of a session's own items, known or not, by 1 / (1 + the clicks since)."""

    config_type = SessionConfig
    space: ClassVar[dict[str, Any]] = {"model.max_length": [5, 20, 200]}

    def __init__(self, config: SessionConfig, items: int) -> None:
        super().__init__(config, items)
        self.repeats_unknown = RepeatsUnknown()

    def collate(self, examples: Examples, draws: Draws | None = None) -> Inputs:
        whole = None
        if isinstance(examples, PartlyKnown) and self.repeats_unknown:
            whole = examples.whole
        batch = SessionBatch.pack(whole or examples, self.config.max_length)
        width = self.items + (int(batch.lengths.max()) if whole else 0)
        recency = batch.node_recency()
        column, values = score_columns(batch.node_item, recency, self.items), 1 / (1 + recency)
        return batch.sessions, width, tensor(batch.node_session), tensor(column), tensor(values)

    def score(self, inputs: Inputs) -> Tensor:
        sessions, width, session, column, values = inputs
        return values.new_full((sessions, width), -torch.inf).index_put_((session, column), values)

    def reasons(self, examples: Examples, row: Ints, column: Ints) -> list[Reason]:
        return [Reason("repeat")] * len(row)
