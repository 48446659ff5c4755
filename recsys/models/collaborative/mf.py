"""Matrix factorisation: the embeddings as they are."""

from typing import Any, ClassVar

from torch import Tensor

from recsys.data.draws import Draws
from recsys.models.base import Preset
from recsys.models.collaborative.config import DEFAULTS, PENALTIES, RankingConfig, bpr_preset
from recsys.models.collaborative.propagation import Propagation
from recsys.models.collaborative.ranking import RankingModel
from recsys.models.ops import Dropout


class Mf(RankingModel):
    defaults: ClassVar[dict[str, Any]] = DEFAULTS | {"model.transitions": 0}
    presets: ClassVar[dict[str, Preset]] = {"paper": bpr_preset(PENALTIES)}

    def __init__(self, config: RankingConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        self.dropout = Dropout(config.dropout)

    def entry_draws(self, draws: Draws) -> None:
        """There is no graph to drop from."""

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        rows = graph.select(self.table)
        return self.dropout(rows), rows
