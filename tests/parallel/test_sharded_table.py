"""A run whose workers divide the item table is the run of one process."""

import os
import signal
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import ClassVar
from unittest import mock

import hypothesis
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys.data.synthetic import catalogue, events
from recsys.models.row_shard import RowShard
from recsys.models.session.baselines import gru4rec
from recsys.parallel.group import Group
from recsys.parallel.worker_shard import WorkerShard
from recsys.runs import checkpoints, weight_files
from recsys.runs.layout import RESULT, SERVED
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.runs.weight_files import WEIGHTS
from recsys.storage import files
from recsys.tasks.bound import BoundTask
from recsys.training.feed import on_one_core
from recsys.training.step import TrainStep
from recsys.workflows.evaluate import evaluate_run
from tests.support import (
    NO_CATCH_UP,
    NO_DROPOUT,
    assert_same_run,
    begin,
    history,
    in_group,
    losses,
    prepared,
    slow,
    train,
)
from tests.visit_logs import log_of_visits, random_visits

SHARDED = NO_DROPOUT | {"train.shard_table": True}
WITH_CATALOGUE = {"model.id_dropout": 0, "model.features": 16}


def in_small_blocks(work, group, observer):
    """Run `work` with blocks so short that a small table has several."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("models.row_shard", "models.item_encoder", "runs.weight_files"):
            patch.setattr(f"recsys.{module}.BLOCK", 16)
        return work(group, observer)


def sharded(dataset, out, settings, workers, name=None):
    work = begin(dataset, out, SHARDED | settings, name)
    return in_group(partial(in_small_blocks, partial(work, serves=True)), workers)[0]


def assert_same_results(ours, theirs):
    for one, other in zip(history(ours), history(theirs), strict=True):
        assert one["loss"] == pytest.approx(other["loss"], abs=1e-4)
        assert one["grad_norm"] == pytest.approx(other["grad_norm"], rel=1e-3)
    for name in (WEIGHTS, f"{SERVED}/{WEIGHTS}"):
        both = [safetensors.torch.load_file(run / name) for run in (ours, theirs)]
        # A softmax ignores its keys' bias. So that gradient is only rounding, which Adam magnifies.
        for weights in both:
            for key in (key for key in weights if key.endswith("key_value.bias")):
                weights[key] = weights[key].chunk(2)[1]
        torch.testing.assert_close(*both, atol=5e-3, rtol=0)
    ranks = [pq.read_table(run / "ranks-test.parquet").to_pylist() for run in (ours, theirs)]
    assert sum(a != b for a, b in zip(*ranks, strict=True)) <= len(ranks[0]) // 100


def late_items(folder):
    """Histories with items that come only in the held-out splits."""
    return prepared(folder, log_of_visits(random_visits(400)), task="history")


def with_new_products(task, folder):
    log = events(300)
    log = log.filter([not item.endswith("7") for item in log["item_id"].to_pylist()])
    return prepared(folder, log, task=task, catalogue=catalogue())


@pytest.mark.parametrize(
    ("data", "name", "settings", "workers"),
    [
        (partial(with_new_products, "session"), "gng-ode", WITH_CATALOGUE, 3),
        (partial(with_new_products, "history"), "gng-ode", WITH_CATALOGUE, 2),
        slow(late_items, "gng-ode", {"train.batch_size": 32}, 2),
        slow(late_items, "sasrec", {"train.accumulate": 2}, 3),
        slow(partial(with_new_products, "session"), "gce-gnn", WITH_CATALOGUE, 8),
    ],
    ids=["session", "history", "late-items", "sasrec", "gce-gnn"],
)
def test_training_ranking_and_catching_up_agree_with_one_process(
    tmp_path, data, name, settings, workers
):
    dataset, settings = data(tmp_path / "data"), settings | {"train.max_steps": 8}
    work = begin(dataset, tmp_path / "alone", SHARDED | settings, name)
    [alone] = in_group(partial(work, serves=True), 1)
    result = sharded(dataset, tmp_path / "group", settings, workers, name)

    assert_same_results(tmp_path / "group", tmp_path / "alone")
    assert result["test"] == pytest.approx(alone["test"], abs=0.01)
    assert (result["test_counts"], result["baselines"]) == (
        alone["test_counts"],
        alone["baselines"],
    )
    assert result["caught_up"] == alone["caught_up"] is not None


def test_workers_with_no_examples_or_too_few_to_accumulate_change_nothing(dataset, tmp_path):
    settings = NO_CATCH_UP | {"train.batch_size": 3, "train.accumulate": 2, "train.max_steps": 10}
    train(dataset, tmp_path / "alone", SHARDED | settings)
    sharded(dataset, tmp_path / "group", settings, workers=3)

    assert losses(tmp_path / "group") == pytest.approx(losses(tmp_path / "alone"), abs=1e-4)


def test_all_workers_take_equally_many_passes(dataset, tmp_path):
    settings = SHARDED | {"train.batch_size": 4, "train.accumulate": 2}
    run, sizes = begin(dataset, tmp_path, settings).keywords["run"], []
    model = SimpleNamespace(shard=RowShard(0, 3), collate=lambda *_: None)
    for rank in range(3):
        group = Group(torch.device("cpu"), rank, 3, host=mock.Mock())
        batches = on_one_core(BoundTask(dataset, run.settings, group), model, 0, padded=False)
        sizes += [batch.sizes for batch in islice(batches, 10)]

    assert {len(each) for each in sizes} == {2}
    assert sum(map(sum, sizes)) == 40 and any(0 in each for each in sizes)


class WithSecondTable(gru4rec.Gru4Rec):
    """A user's model with another sparse table, of which every worker has a copy."""

    id_tables: ClassVar = {"table.weight": ("items",), "gates.weight": ("items",)}

    def __init__(self, config, items):
        super().__init__(config, items)
        self.gates = torch.nn.Embedding(items, 1, sparse=True)

    def encode(self, embeddings, nodes, structure):
        return super().encode(embeddings * self.gates(nodes.item), nodes, structure)


def with_second_table(work, group, observer):
    with mock.patch.object(gru4rec, "Gru4Rec", WithSecondTable):
        return work(group, observer, serves=True)


@pytest.mark.slow
def test_a_model_with_a_second_table_trains_and_catches_up_as_in_one_process(dataset, tmp_path):
    for name, workers in {"alone": 1, "group": 2}.items():
        work = begin(dataset, tmp_path / name, SHARDED | {"train.max_steps": 4}, "gru4rec")
        in_group(partial(with_second_table, work), workers)

    assert "gates.weight" in safetensors.torch.load_file(tmp_path / "group" / SERVED / WEIGHTS)
    assert_same_results(tmp_path / "group", tmp_path / "alone")


def rows_loaded_while_it_trains(run, group, observer):
    """The second worker looks at the run a checkpoint later than the first."""
    with mock.patch.object(checkpoints.Checkpoints, "steps", lambda _: [1, 2][: 1 + group.rank]):
        model, _ = load_model(run, WorkerShard.of(group, run.settings.model_type.item_tables))
    return model.table.weight.tolist()


def test_workers_load_one_checkpoint_of_a_run_that_goes_on(dataset, tmp_path):
    settings = SHARDED | NO_CATCH_UP | {"train.max_steps": 2, "train.checkpoint_every": 1}
    train(dataset, tmp_path, settings)
    (tmp_path / RESULT).unlink()
    table = (run := Run.open(tmp_path)).checkpoints.weights(1)["table.weight"]

    found = in_group(partial(rows_loaded_while_it_trains, run), workers=2)
    assert found == [table[rank::2].tolist() for rank in range(2)]


def test_a_checkpoint_resumes_on_any_workers_and_its_export_loads(dataset, tmp_path):
    def until(step):
        return NO_CATCH_UP | {"train.max_steps": step}

    train(dataset, tmp_path / "alone", SHARDED | until(12))
    train(dataset, moved := tmp_path / "moved", SHARDED | until(2))
    sharded(dataset, moved, until(5), workers=4)
    parts = sorted(each.name for each in (moved / "checkpoints").glob("*5/model-*"))
    sharded(dataset, moved, until(8), workers=3)
    recsys.export(moved, tmp_path / "export")
    train(dataset, moved, SHARDED | until(12))

    assert parts == [f"model-0000{n}-of-00004.safetensors" for n in range(1, 5)]
    assert losses(moved) == pytest.approx(losses(tmp_path / "alone"), abs=1e-4)
    assert len(recsys.load(tmp_path / "export").recommend(["coffee-03"], k=5)["items"]) == 5


def killed_while_saving(work, step, group, observer):
    """Run `work`, and end the last worker as it is about to write its moments of this step."""
    write = checkpoints.write_weights

    def write_or_die(weights, path):
        if group.rank == 3 and f"{step:09}" in str(path) and "table.weight.mean" in weights:
            os.kill(os.getpid(), signal.SIGKILL)
        write(weights, path)

    with mock.patch.object(checkpoints, "write_weights", write_or_die):
        return work(group, observer)


@pytest.mark.slow
def test_a_run_that_is_killed_on_four_workers_resumes_on_three(dataset, tmp_path):
    settings, run = {"train.checkpoint_every": 4, "train.max_steps": 12}, tmp_path / "killed"
    with pytest.raises(RuntimeError):  # from the pool, or from a worker that has lost its peer
        in_group(partial(killed_while_saving, begin(dataset, run, SHARDED | settings), 8), 4)
    saved = Run.open(run).checkpoints.steps()
    sharded(dataset, run, settings, workers=3)
    train(dataset, tmp_path / "alone", SHARDED | settings)

    assert saved == [4]
    assert_same_results(run, tmp_path / "alone")


def test_a_damaged_part_makes_all_workers_skip_its_checkpoint(dataset, tmp_path):
    settings = NO_CATCH_UP | {"train.checkpoint_every": 2, "model.dropout": 0.2}
    sharded(dataset, tmp_path / "whole", settings | {"train.max_steps": 6}, workers=2)
    sharded(dataset, tmp_path / "harmed", settings | {"train.max_steps": 4}, workers=2)
    [part] = (tmp_path / "harmed" / "checkpoints").glob("*4/optimizer-00002-*")
    part.write_bytes(part.read_bytes()[:-4] + bytes(range(4)))
    sharded(dataset, tmp_path / "harmed", settings | {"train.max_steps": 6}, workers=2)

    assert_same_run(tmp_path / "harmed", tmp_path / "whole")


@pytest.mark.slow
def test_a_warm_start_catches_up_as_in_one_process(tmp_path):
    log = events(600)
    days = [prepared(tmp_path / f"day-{n}", part) for n, part in enumerate(halves(log))]
    settings = SHARDED | {"train.max_steps": 4}
    train(days[0], tmp_path / "parent", settings)
    for name, workers in {"alone": None, "group": 2}.items():
        with pytest.MonkeyPatch.context() as patch:
            if workers:
                patch.setattr(
                    "recsys.parallel.group.launch_here", partial(launch_in_group, workers)
                )
            train(days[1], tmp_path / name, settings, init_from=tmp_path / "parent")

    assert any((tmp_path / "group").glob("*/checkpoints/*/model-00002-of-00002.safetensors"))
    assert_same_results(tmp_path / "group", tmp_path / "alone")


def halves(log):
    log = log.sort_by("timestamp")
    return log[: len(log) // 3], log[len(log) // 3 :]


def launch_in_group(workers, work, observer, device, **folders):
    return in_group(partial(work, **folders), workers)[0]


def held_rows(dataset, run, group, observer):
    task = BoundTask(dataset, run.settings, group)
    model = task.new_model()
    step = TrainStep(model, run.settings.train, task.strategy)
    step(next(on_one_core(task, model, 0, padded=False)), 0, 0.01)
    held = model.state_dict() | step.optimizer.state_dict()
    names = "table.weight", "table.weight.mean", "table.weight.square", "voting.items"
    return {len(held[name]) for name in names}, evaluate_run(group, observer, run, dataset, "test")


def test_workers_hold_their_share_and_evaluate_as_one_process(dataset, tmp_path):
    result = train(dataset, tmp_path, SHARDED | NO_CATCH_UP | {"train.max_steps": 3})
    found = in_group(partial(held_rows, dataset, Run.open(tmp_path)), workers=3)

    items = dataset.manifest.items
    assert [rows for rows, _ in found] == [{len(range(n, items, 3))} for n in range(3)]
    assert found[0][1]["metrics"] == pytest.approx(result["test"], abs=1e-3)


@hypothesis.settings(max_examples=25)
@given(items=st.integers(8, 40), stored=st.integers(1, 8), reading=st.integers(1, 8))
def test_any_shards_read_their_rows_from_any_others(tmp_path_factory, items, stored, reading):
    folder, table = tmp_path_factory.mktemp("parts"), torch.arange(items * 2.0).view(items, 2)
    paths = [folder / str(index) for index in range(stored)]
    for index, path in enumerate(paths):
        weight_files.write_weights({"table": table[index::stored]}, path)
    parts = [(path, files.digest(path)) for path in paths]

    for index in range(reading):
        found = weight_files.read_parts(parts, items, RowShard(index, reading, ("table",)))
        assert torch.equal(found["table"], table[index::reading])
