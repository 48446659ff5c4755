import numpy as np
import torch

from recsys.data.histories import Histories
from recsys.data.train_data import TrainData
from recsys.training.settings import resolve
from tests.support import draws_for

ITEMS = 9  # The last has no user.
LISTS = [[0, 1, 2], [2, 0], [3], [4, 5, 0, 6], [6, 7, 1], [5, 2, 7, 3, 0]]
USERS = len(LISTS)


def histories_of(lists):
    user = np.repeat(np.arange(len(lists)), [len(items) for items in lists])
    return Histories.of(user, np.concatenate(lists), len(lists))


def build(name, preset=None, lists=LISTS, items=ITEMS, **options):
    """A small fitted model in eval mode. Weights depend only on the shapes."""
    values = {f"model.{key}": value for key, value in options.items()}
    settings = resolve("collaborative", name, preset, values, has_validation=True)
    if "model.dim" in settings.values():
        settings = settings.updated({"model.dim": 4})
    torch.manual_seed(0)
    model, histories = settings.model_type(settings.model, items, len(lists)), histories_of(lists)
    model.fit(TrainData(np.bincount(histories.items, minlength=items), histories=histories))
    return model.eval()


def interactions(decay=0.0):
    """R, dense."""
    matrix = torch.zeros(USERS, ITEMS)
    for user, items in enumerate(LISTS):
        for later, item in enumerate(reversed(items)):
            matrix[user, item] = (1 + later) ** -decay
    return matrix


def adjacency(decay=0.0):
    """Â, dense."""
    matrix = torch.zeros(USERS + ITEMS, USERS + ITEMS)
    matrix[:USERS, USERS:] = interactions(decay)
    matrix = matrix + matrix.T
    scale = matrix.sum(dim=1).rsqrt().nan_to_num(posinf=0)
    return scale[:, None] * matrix * scale


def inputs_of(model, step=0):
    """For a step over every other interaction."""
    examples = np.arange(0, len(model.graph.weights), 2)
    return model.collate(examples, draws_for(examples, step))


def scores_of(model, histories=None):
    with torch.no_grad():
        return model.score(model.collate(histories or histories_of(LISTS)))


def outputs(model):
    terms = model.loss(inputs_of(model))
    sum(terms.values()).backward()
    gradients = {key: parameter.grad for key, parameter in model.named_parameters()}
    return {"scores": scores_of(model), **terms, **gradients}
