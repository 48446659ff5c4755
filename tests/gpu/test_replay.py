from contextlib import closing
from functools import partial
from itertools import islice, product

import pytest
import torch
from torch.testing import assert_close

from recsys.data.synthetic import catalogue, events, shop
from recsys.models.tensors import to_device
from recsys.parallel.group import Group
from recsys.settings.resolve import resolve
from recsys.tasks.bound import BoundTask
from recsys.training.feed import feed, on_one_core
from recsys.training.replay import Replay
from recsys.training.step import TrainStep
from tests.gpu import simulation
from tests.gpu.support import GPU, on_gpu
from tests.support import BENCHMARKS, NO_SPLITS, SMALL, model_for, needs_benchmarks, prepared, slow

pytestmark = pytest.mark.gpu

STEPS = 22  # The first is eager, the second is recorded, and twenty more replay that.


@pytest.fixture(scope="module")
def datasets(tmp_path_factory, orders_dataset):
    tasks = "session", "collaborative"
    shops = {task: prepared(tmp_path_factory.mktemp(task), shop(1500), task=task) for task in tasks}
    return shops | {"history": orders_dataset}


def set_up(dataset, preset, values):
    values = SMALL | values
    settings = resolve(
        dataset.manifest.task, model_for(dataset), preset, values, has_validation=True
    )
    task = BoundTask(dataset, settings, Group(GPU))
    model = task.new_model().train()
    return task, model, TrainStep(model, settings.train, task.strategy)


def take_steps(dataset, preset, values):
    """On batches of one shape, at a new rate each. Returns the figures and the weights."""
    task, model, stepper = set_up(dataset, preset, values)
    padded, eager = (on_one_core(task, model, 0, padded=each) for each in (True, False))
    both = list(islice(zip(padded, eager, strict=True), 5 * STEPS))
    layouts = [batch.inputs[0].layout for batch, _ in both]
    usual = max(layouts, key=layouts.count)
    alike = [pair for pair, layout in zip(both, layouts, strict=True) if layout == usual][:STEPS]
    figures = []
    for step, (packed, plain) in enumerate(alike):
        batch = packed if stepper.replay else plain._replace(inputs=to_device(plain.inputs, GPU))
        figures.append(stepper(batch, step, 1e-2 / (1 + step)).read())
    weights = {name: each.detach().cpu() for name, each in model.named_parameters()}
    return figures, weights, stepper.solver_evaluations, stepper.replay and stepper.replay.replayed


def with_and_without_replay(dataset, preset, values):
    return [take_steps(dataset, preset, values | {"train.replay": on}) for on in (True, False)]


def with_and_without_recording(dataset, values):
    recorded = take_steps(dataset, None, values)
    Replay._has_room = lambda _: False
    return recorded, take_steps(dataset, None, values)


def with_the_rate_baked_in(dataset, values):
    TrainStep._whole_step = lambda self, inputs: self._update(
        self._backward([inputs], [1]), lr, True
    )
    lr = torch.full((), 1e-2, device=GPU)
    return with_and_without_replay(dataset, None, values)


def assert_same_training(ours, theirs, *, has_solver=True):
    assert len(ours[0]) == STEPS and ours[3] == STEPS - 1
    assert_close(ours[:2], theirs[:2], rtol=1e-3, atol=2e-4)
    assert ours[2] == theirs[2] and (ours[2] > 0) == has_solver


@pytest.mark.parametrize(
    ("task", "preset", "values"),
    [
        ("session", None, {"model.dropout": 0}),
        slow("session", "paper", {"model.dropout": 0, "model.negatives": 0, "model.steps": 1}),
        ("collaborative", None, {"model.dropout": 0.2}),
        ("collaborative", "paper", {}),
    ],
)
def test_a_replayed_step_gives_the_losses_and_weights_of_the_eager_one(
    datasets, task, preset, values
):
    assert_same_training(*on_gpu(with_and_without_replay, datasets[task], preset, values))


@pytest.mark.parametrize("task", ["session", slow("collaborative")])
def test_a_replayed_step_reads_a_catalogue_and_actions_as_the_eager_one_does(tmp_path, task):
    dataset = prepared(tmp_path, events(1500), task=task, catalogue=catalogue())
    values = {"model.dropout": 0, "model.id_dropout": 0, "model.features": 16}
    values |= {"model.actions": True} if task == "session" else {}
    assert_same_training(*on_gpu(with_and_without_replay, dataset, None, values))


@pytest.mark.slow
def test_a_replayed_step_on_histories_gives_those_of_the_eager_one(datasets):
    """Its ODE is solved in closed form."""
    both = on_gpu(with_and_without_replay, datasets["history"], None, {"model.dropout": 0})
    assert_same_training(*both, has_solver=False)


def test_each_replay_draws_its_own_dropout(datasets):
    values = {"model.dropout": 0.3, "train.replay": True}
    assert_same_training(*on_gpu(with_and_without_recording, datasets["session"], values))


def test_a_rate_that_is_baked_in_would_show(datasets):
    ours, theirs = on_gpu(with_the_rate_baked_in, datasets["collaborative"], {})
    with pytest.raises(AssertionError, match="not close"):
        assert_same_training(ours, theirs)


def traffic_of_steps(dataset, values):
    task, model, stepper = set_up(dataset, None, values)
    with closing(feed(task, model, 0, padded=stepper.replay is not None)) as batches:
        take = partial(stepper, lr=0.01)
        take(next(batches), 0)
        simulation.LOG.clear()
        for step in range(1, 9):
            take(next(batches), step)
    return {kind: dict(simulation.LOG[kind]) for kind in ("syncs", "uploads")}


@pytest.mark.parametrize(
    ("task", "replay"),
    [
        *product(["session", "collaborative"], [False, True]),
        pytest.param("history", False, marks=pytest.mark.slow),
        ("history", True),
    ],
)
def test_a_step_never_waits_for_the_device(datasets, task, replay):
    values = {"model.dropout": 0.2, "train.replay": replay}
    traffic = on_gpu(traffic_of_steps, datasets[task], values, simulated=True)

    assert traffic["syncs"] == {}
    assert sum(traffic["uploads"].values()) == 8 or not replay


@needs_benchmarks
@pytest.mark.parametrize("batch_size", [pytest.param(512, marks=pytest.mark.slow), 4096])
def test_an_epoch_of_tmall_needs_few_shapes_and_little_padding(batch_size, tmp_path):
    dataset = prepared(tmp_path, BENCHMARKS / "tmall/train.parquet", **NO_SPLITS)
    values = {"train.batch_size": batch_size, "model.dim": 8}
    settings = resolve("session", "gng-ode", None, values, has_validation=False)
    task = BoundTask(dataset, settings, Group(torch.device("cpu")))
    model, steps = task.new_model(), task.steps_per_epoch
    padded, plain = (islice(on_one_core(task, model, 0, padded=on), steps) for on in (True, False))
    shapes, sizes = set(), torch.zeros(2)
    for ours, theirs in zip(padded, plain, strict=True):
        shapes.add(ours.inputs[0].layout)
        both = ours.inputs[0].unpacked(), theirs.inputs[0]
        sizes += torch.tensor([len(inputs.targets.rows) for inputs in both])

    assert len(shapes) <= 8
    assert sizes[0] <= 1.25 * sizes[1]
