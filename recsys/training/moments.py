"""AdamW's state by the names of the weights, whichever optimiser holds each."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from recsys.models.base import Model
from recsys.training.group import Group
from recsys.training.settings import TrainConfig
from recsys.training.step import Stepper, parameter_names

_DENSE_KEYS = ("exp_avg", "exp_avg_sq", "step")


class Moments(NamedTuple):
    mean: Tensor
    square: Tensor
    step: Tensor


def by_name(model: Model, state: dict[str, Any]) -> dict[str, Moments]:
    """From `Stepper.state_dict`."""
    tables, decayed, biases = parameter_names(model)
    dense, names = state["dense"]["state"], decayed + biases
    found = {name: Moments(**each) for name, each in zip(tables, state["tables"], strict=True)}
    return found | {names[n]: Moments(*map(each.get, _DENSE_KEYS)) for n, each in dense.items()}


def state_of(model: Model, config: TrainConfig, moments: dict[str, Moments]) -> dict[str, Any]:
    """For `Stepper.load_state_dict`. A weight without `moments` starts anew."""
    state = Stepper(model, config, Group(torch.device("cpu"))).state_dict()
    tables, decayed, biases = parameter_names(model)
    for number, name in enumerate(tables):
        if name in moments:
            state["tables"][number] = moments[name]._asdict()
    for number, name in enumerate(decayed + biases):
        if name in moments:
            state["dense"]["state"][number] = dict(zip(_DENSE_KEYS, moments[name], strict=True))
    return state
