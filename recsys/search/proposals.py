"""Propose a trial's settings by TPE, at random or from a grid, and rate the settings' importance.

Both use the search's record alone, so a resumed search has forgotten nothing.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from recsys.search.folder import SearchRecord
from recsys.search.space import Range, Space, holds

_RANDOM_TRIALS = 5  # before TPE takes over
_DRAWS = 100  # random draws before giving up on finding untried settings
_TRIALS_FOR_IMPORTANCE = 4


def propose(record: SearchRecord) -> dict[str, Any] | None:
    """Return settings that no trial has had, or None if there are none left."""
    tried = [trial.settings for trial in record.trials]
    return next((values for values in _candidates(record) if values not in tried), None)


def importance(record: SearchRecord) -> dict[str, float]:
    """Return each setting's importance for reaching the best quarter of trials, by PED-ANOVA."""
    study = _study(record)
    scores = [trial.value for trial in study.get_trials(states=[TrialState.COMPLETE])]
    if len(scores) < _TRIALS_FOR_IMPORTANCE or len(set(scores)) == 1:
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(share) for key, share in shares.items()}


def _candidates(record: SearchRecord) -> Iterator[dict[str, Any]]:
    plan, space = record.plan, record.plan.space
    yield {key: plan.settings[key] for key in space}
    entropy = np.random.SeedSequence([plan.settings["train.seed"], len(record.trials)])
    seed = int(entropy.generate_state(1)[0])
    if plan.search == "optuna":
        sampler = TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, constant_liar=True)
        yield _study(record, sampler).ask(_distributions(space)).params
    if plan.search != "grid":
        study = _study(record, RandomSampler(seed))
        yield from (study.ask(_distributions(space)).params for _ in range(_DRAWS))
    lists = [each for each in space.values() if isinstance(each, list)]
    if len(lists) == len(space):
        yield from (dict(zip(space, values, strict=True)) for values in product(*lists))


def _study(record: SearchRecord, sampler: BaseSampler | None = None) -> optuna.Study:
    """Build an Optuna study of the trials. A failed one scores 0, and a stopped one its best."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    space = record.plan.space
    study.add_trials(
        create_trial(
            state=TrialState.RUNNING if trial.status == "unfinished" else TrialState.COMPLETE,
            value=None if trial.status == "unfinished" else trial.score or 0.0,
            params=trial.settings,
            distributions=_distributions(space),
        )
        for trial in record.trials
        if holds(space, trial.settings)  # The default settings may lie outside.
    )
    return study


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    def distribution(values: list[Any] | Range) -> BaseDistribution:
        if isinstance(values, list):
            return CategoricalDistribution(values)
        if isinstance(values.low, int):
            return IntDistribution(values.low, int(values.high), log=values.log)
        return FloatDistribution(values.low, values.high, log=values.log)

    return {key: distribution(values) for key, values in space.items()}
