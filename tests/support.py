"""Helpers that several test files share."""

import json
import multiprocessing
import signal
import socket
import sys
import tarfile
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
import safetensors.torch
import torch
import torch.distributed as dist

import recsys
from recsys.check import suite, training
from recsys.core.loop_observer import LoopObserver
from recsys.data.dataset import Dataset
from recsys.parallel.group import Group, launch_here
from recsys.runs.run import Run
from recsys.search.local import run_here
from recsys.settings.model_inputs import implied_inputs
from recsys.settings.resolve import resolve
from recsys.storage import files
from recsys.testing.samples import Recipe
from recsys.training.step import TrainStep
from recsys.workflows.train import claim_run, train_run

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(sys.executable).parent
BENCHMARKS = ROOT.parent / "shared" / "data"
needs_benchmarks = pytest.mark.skipif(
    not BENCHMARKS.is_dir(), reason="the benchmark data is not beside the checkout"
)

SMALL = {
    "model.dim": 16,
    "model.negatives": 64,
    "train.batch_size": 64,
    "train.epochs": 2,
    "train.warmup_steps": 5,
    "train.precision": "fp32",
}
FULL_SOFTMAX = {"model.negatives": 0}
NO_SPLITS = {"valid_fraction": 0, "test_fraction": 0}
NO_DROPOUT = {"model.dropout": 0}
NO_CATCH_UP = {"train.catch_up": False}  # Quicker, where only the scored model is looked at.


def slow(*values, when=True, id=None):
    """A case that repeats what another case checks, and so waits for `make slow`."""
    return pytest.param(*values, marks=[pytest.mark.slow] * when, id=id)


def set_options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def heed_ctrl_c():
    """For a child process. Under a shell's `&`, it would inherit that SIGINT is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def unpacked_release(format_version, folder):
    name = f"format-{format_version}"
    with tarfile.open(ROOT / "tests" / "promises" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def log_of(*sessions):
    """A log without times, from each session's list of ids."""
    rows = [(f"s{n}", item) for n, items in enumerate(sessions) for item in items]
    return pa.table({"session": [row[0] for row in rows], "item": [row[1] for row in rows]})


def event_log(start=0, **users):
    """A log from each user's `kind:item` words. A user's events are a minute apart."""
    rows = [
        (user, *word.split(":"), 1_700_000_007 + 60 * (start + n))
        for user, words in users.items()
        for n, word in enumerate(words.split())
    ]
    return pa.table(list(map(list, zip(*rows, strict=True))), ["user", "event", "item", "time"])


def prepared(folder, log, **options):
    recsys.prepare(log, folder, **options)
    return Dataset.open(folder)


def sessions_in(dataset, split):
    """{session id: (item ids, times)}"""
    found = {}
    for shard in dataset.manifest.splits[split].shards:
        for group in range(len(shard.row_groups)):
            sessions, ids = dataset.sessions(shard, group), dataset.session_ids(shard, group)
            for n, id_ in enumerate(ids.to_pylist()):
                clicks = slice(*sessions.offsets[n : n + 2])
                items = dataset.all_items.decode(sessions.items[clicks])
                found[id_] = (items, sessions.times[clicks].tolist())
    return found


def users_in(dataset, *splits):
    """{user id: item ids}, for the users who have any in these splits."""
    histories, ids = dataset.histories(*splits), dataset.all_users.ids.to_pylist()
    return {
        id_: dataset.all_items.decode(histories[n : n + 1].items)
        for n, id_ in enumerate(ids)
        if histories.lengths[n]
    }


def log_of_users(**users):
    """A log without times, from each user's items. Text is an item for each letter."""
    rows = [(user, str(item)) for user, items in users.items() for item in items]
    return pa.table({"user": [row[0] for row in rows], "item": [row[1] for row in rows]})


def build(name="gng-ode", preset=None, **options):
    return Recipe("session", name, preset).build(**options)


def model_for(dataset):
    return "gode-cf" if dataset.manifest.task == "collaborative" else "gng-ode"


def train(dataset, out, settings=None, **options):
    options = {"device": "cpu", "progress": False} | options
    return recsys.train(
        model_for(dataset), dataset.path, out=out, settings=SMALL | (settings or {}), **options
    )


def tuning_here():
    """Within the block, a search's runs are in this process, one after another."""

    def one_by_one(search, dataset, options):
        launch = partial(launch_here, device="cpu")
        return nullcontext(partial(run_here, within=search.path, dataset=dataset, launch=launch))

    return mock.patch("recsys.distributed.tune.Tuning", one_by_one)


def shorten_check(patch):
    """Have `recsys check` try only a small GODE-CF."""
    for name, value in {"_TIMED_BATCH": 64, "_TIMED_SECONDS": 0, "_TIMED_SESSIONS": 500}.items():
        patch.setattr(suite, name, value)
    patch.setattr(suite, "_CASES", {"gode-cf": suite._CASES["gode-cf"]})
    patch.setitem(training._PLAIN, "model.dim", 16)
    patch.setattr("recsys.workflows.bench._ROUNDS", 1)


def at_step(monkeypatch, wanted, action):
    """Call `action` with the model before the step that has this number."""
    create, take = TrainStep.__init__, TrainStep.__call__

    def remember(self, model, *rest):
        self.model = model
        create(self, model, *rest)

    def step(self, batch, done, lr):
        if done + 1 == wanted:
            action(self.model)
        return take(self, batch, done, lr)

    monkeypatch.setattr(TrainStep, "__init__", remember)
    monkeypatch.setattr(TrainStep, "__call__", step)


def history(run):
    lines = files.read_bytes(files.storage_path(run) / "history.jsonl").splitlines()
    return [json.loads(line) for line in lines]


def losses(run):
    return [line["loss"] for line in history(run)]


def assert_same_run(run, other):
    """Bit for bit."""
    assert history(run) == history(other)
    ours, theirs = (
        safetensors.torch.load(files.read_bytes(files.storage_path(r) / "model.safetensors"))
        for r in (run, other)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def begin(dataset, out, settings, name=None, preset=None):
    task, name = dataset.manifest.task, name or model_for(dataset)
    implied = implied_inputs(dataset.manifest, name, None)
    resolved = resolve(task, name, preset, SMALL | settings, has_validation=True, implied=implied)
    run = Run.of(out, resolved, dataset)
    return partial(train_run, run=run, dataset=dataset, token=claim_run(run, dataset))


def quick_processes():
    """A context whose processes have torch and the models imported already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    return context


def in_group(work, workers, backend="gloo", device="cpu"):
    """Run `work` in a plain process group, and return each rank's result."""
    context = quick_processes()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers, context) as pool:
        member = partial(_member, work, workers, backend, device, f"file://{folder}/store")
        return list(pool.map(member, range(workers)))


def _member(work, workers, backend, device, store, rank):
    torch.set_num_threads(1)
    dist.init_process_group(backend, store, timedelta(seconds=120), workers, rank)
    try:
        return work(Group.join(torch.device(device)), LoopObserver())
    finally:
        dist.destroy_process_group()
