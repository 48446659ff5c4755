"""From scores to ranks. Ties count against the model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from recsys.core.errors import DivergedError
from recsys.data.arrays import UNKNOWN, Floats, Ints

CUTOFFS = (10, 20)
MISS = 0
"""The rank of a target that the model doesn't offer."""

_DEPTH = max(CUTOFFS)
_BLOCK = 64
_MAX_SCORES = 2**25  # in one batch: 128 MB


Tally = Counter[tuple[int, int]]
"""The number of examples of each group and rank. A rank beyond the cutoffs counts as `MISS`."""

Record = Callable[[pa.Table | None], None]
"""Takes a row for each example just ranked, or None. Every worker calls it equally often."""


def tally(groups: Ints, ranks: Ints) -> Tally:
    return Counter(
        zip(groups.tolist(), np.where(ranks > _DEPTH, MISS, ranks).tolist(), strict=True)
    )


@dataclass(frozen=True)
class Ranking:
    """All that metrics need, in memory that doesn't grow with the examples."""

    tally: Tally
    best_rank: Ints  # [items], each item's best rank in any example, where within the cutoffs
    unknown: dict[str, int]  # examples with something outside the vocabulary, by what that is

    def counts(self) -> dict[str, int]:
        return {"examples": self.tally.total(), **self.unknown}

    @classmethod
    def join(cls, parts: Sequence["Ranking"]) -> "Ranking":
        return cls(
            tally=sum((part.tally for part in parts), Counter()),
            best_rank=np.minimum.reduce([part.best_rank for part in parts]),
            unknown={key: sum(part.unknown[key] for part in parts) for key in parts[0].unknown},
        )


def rows_at_a_time(items: int, wanted: int) -> int:
    return min(wanted, max(1, _MAX_SCORES // items))


class Ranker:
    """Ranks batches of scores, and remembers how far up each item has come."""

    def __init__(self, items: int) -> None:
        self.best_rank = np.full(items, _DEPTH + 1)

    def __call__(self, scores: Tensor, target: Ints, row: Ints | None = None) -> Ints:
        """The number of items that score at least as high as each target, or `MISS`.

        `target` is a column of `scores`, and `row` its row, unless every row has one target.
        Columns beyond the catalogue compete for ranks, and are no part of its coverage.
        """
        values, items = top_scores(scores, _DEPTH + 1)
        places = (values[:, None, :] >= values[:, :, None]).sum(dim=2)
        offered = (values > -torch.inf) & (items < len(self.best_rank))
        np.minimum.at(self.best_rank, items[offered].cpu().numpy(), places[offered].cpu().numpy())

        row = np.arange(len(target)) if row is None else row
        own = scores[torch.from_numpy(row), torch.from_numpy(target)]
        ranks = _count_at_least(scores, row, own)
        ranks[(target == UNKNOWN) | (own == -torch.inf).cpu().numpy()] = MISS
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
            "The model gave a score of NaN. Under an ODE, a session may be too long for the "
            "solver: try model.solver=exponential or a lower model.time_scale."
        )
    return values, columns


def best_first(scores: Tensor, k: int) -> tuple[Floats, Ints]:
    """The values and columns of each row's k highest scores. Of equal ones, the lower column leads.

    So a row's list starts its list for any larger k. The order of scores of -inf is not defined.
    """
    values, columns = (part.cpu().numpy() for part in top_scores(scores, k + 1))
    if values.shape[1] > k:
        # Where a tie crosses the end of the list, `topk` has kept any of the tied columns.
        last = values[:, k - 1]
        for row in np.flatnonzero((values[:, k] == last) & (last > -np.inf)):
            above = np.count_nonzero(values[row] > last[row])
            tied = np.flatnonzero(scores[row].cpu().numpy() == last[row])
            columns[row, above:k] = tied[: k - above]
        values, columns = values[:, :k], columns[:, :k]
    return values, np.take_along_axis(columns, np.lexsort((columns, -values)), axis=1)


def _count_at_least(scores: Tensor, row: Ints, thresholds: Tensor) -> Ints:
    if scores.device.type != "cpu":
        parts = zip(
            torch.from_numpy(row).split(len(scores)), thresholds.split(len(scores)), strict=True
        )
        return torch.cat([(scores[i] >= own[:, None]).sum(dim=1) for i, own in parts]).cpu().numpy()
    # On a CPU, torch widens the booleans before it sums them, which takes several times as long.
    values, pairs = scores.numpy(), zip(row, thresholds.numpy(), strict=True)
    return np.array([np.count_nonzero(values[i] >= threshold) for i, threshold in pairs])
