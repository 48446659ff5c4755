"""Select the k highest scores of each row, faster than `torch.topk` on a large catalogue."""

import numpy as np
import torch
from torch import Tensor

from recsys.core.errors import DivergedError
from recsys.data.arrays import Floats, Ints

_BLOCK = 64


def top_scores(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the values and columns of each row's k highest scores. A NaN is an error.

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
        values, best = scores.gather(1, candidates).topk(k)
        columns = candidates.gather(1, best)
    if values.isnan().any():  # `amax` and `topk` both put NaN above every number.
        raise DivergedError(
            "The model gave a score of NaN. Under an ODE, a session may be too long for the "
            "solver: try model.solver=exponential or a lower model.time_scale."
        )
    return values, columns


def best_first(scores: Tensor, k: int) -> tuple[Floats, Ints]:
    """Return `top_scores` as arrays, with ties broken in favour of the lower column.

    A short list is thus the start of any longer one. The order of scores of -inf is not defined.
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
