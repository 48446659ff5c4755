"""From scores to ranks. Ties count against the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, Ints
from recsys.errors import DivergedError

CUTOFFS = (10, 20)
MISS = 0
"""The rank of a target that the model doesn't know or never recommends."""

_DEPTH = max(CUTOFFS)
_BLOCK = 64


@dataclass(frozen=True)
class Ranking:
    examples: pa.Table  # a row for each, with at least `rank`, which is null for a miss
    best_rank: Ints  # [items], each item's best rank in any example, where within the cutoffs
    unknown_targets: int
    unknown_prefixes: int

    def counts(self) -> dict[str, int]:
        return {
            "examples": len(self.examples),
            "unknown_targets": self.unknown_targets,
            "unknown_prefixes": self.unknown_prefixes,
        }

    @classmethod
    def join(cls, parts: Sequence["Ranking"]) -> "Ranking":
        return cls(
            examples=pa.concat_tables(part.examples for part in parts),
            best_rank=np.minimum.reduce([part.best_rank for part in parts]),
            unknown_targets=sum(part.unknown_targets for part in parts),
            unknown_prefixes=sum(part.unknown_prefixes for part in parts),
        )


class Ranker:
    """Ranks batches of scores, and remembers how far up each item has come."""

    def __init__(self, items: int) -> None:
        self.best_rank = np.full(items, _DEPTH + 1)

    def __call__(self, scores: Tensor, target: Ints) -> Ints:
        """The number of items that score at least as high as each target, or `MISS`."""
        values, items = top_scores(scores, _DEPTH + 1)
        places = (values[:, None, :] >= values[:, :, None]).sum(dim=2)
        offered = values > -torch.inf
        np.minimum.at(self.best_rank, items[offered].cpu().numpy(), places[offered].cpu().numpy())

        column = torch.from_numpy(target).to(scores.device)[:, None]
        own = scores.gather(1, column.clamp(min=0))
        ranks = _count_at_least(scores, own)
        ranks[((column == UNKNOWN) | (own == -torch.inf)).squeeze(1).cpu().numpy()] = MISS
        return ranks


def top_scores(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row, refusing NaN.

    The best k items lie in the k blocks with the highest maxima. Finding those first replaces most
    of a partial sort with a vectorised pass.
    """
    rows, items = scores.shape
    blocks = items // _BLOCK
    if blocks <= 4 * k:
        values, columns = scores.topk(min(k, items))
    else:
        maxima = scores[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(dim=2)
        within = torch.arange(_BLOCK, device=scores.device)
        chosen = (maxima.topk(k).indices[:, :, None] * _BLOCK + within).flatten(1)
        rest = torch.arange(blocks * _BLOCK, items, device=scores.device).expand(rows, -1)
        candidates = torch.cat([chosen, rest], dim=1)
        values, places = scores.gather(1, candidates).topk(k)
        columns = candidates.gather(1, places)
    if values.isnan().any():  # `amax` and `topk` both put NaN above every number.
        raise DivergedError(
            "The model gave a score of NaN: its weights are not finite, or a session's time span "
            "is too long for its solver. Try model.solver=exponential or a lower model.time_scale."
        )
    return values, columns


def _count_at_least(scores: Tensor, thresholds: Tensor) -> Ints:
    if scores.device.type != "cpu":
        return (scores >= thresholds).sum(dim=1).cpu().numpy()
    # On a CPU, torch widens the booleans before it sums them, which takes several times as long.
    pairs = zip(scores.numpy(), thresholds.numpy(), strict=True)
    return np.array([np.count_nonzero(row >= threshold) for row, threshold in pairs])
