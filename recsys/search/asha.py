"""Stop weak trials by ASHA (Li et al., 2020). Ray's own would forget its scores on a restart."""

from collections.abc import Sequence

import numpy as np

from recsys.search.folder import Trial

_REDUCTION = 3


def rungs_for(epochs: float) -> list[float]:
    """Return the epochs at which trials are compared, if the default settings take `epochs`."""
    return [epochs / _REDUCTION**2, epochs / _REDUCTION]


def falls_behind(trial: Trial, trials: Sequence[Trial], rungs: Sequence[float]) -> bool:
    """Return whether `trial` has just reached a rung, and is outside the best third there."""
    *_, before, now = [0.0, *sorted(trial.validations)]
    reached = [rung for rung in rungs if before < rung <= now]
    if not reached:
        return False
    own = max(trial.validations.values())
    others = (_score_at(other, reached[-1]) for other in trials if other is not trial)
    scores = [score for score in others if score is not None]
    return bool(scores) and own < float(np.quantile(scores, 1 - 1 / _REDUCTION))


def _score_at(trial: Trial, rung: float) -> float | None:
    """Return a trial's best score up to its first validation at or after the rung."""
    first = min((epochs for epochs in trial.validations if epochs >= rung), default=None)
    if first is None:
        return trial.score if trial.status == "finished" else None
    return max(score for epochs, score in trial.validations.items() if epochs <= first)
