"""What is asked of a real object store, and what follows when it doesn't answer."""

import gc
import hashlib
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import recsys
from recsys import InputError
from recsys.core.errors import StoreError
from recsys.data import shard_stream
from recsys.data.dataset import Dataset
from recsys.data.layouts import LAYOUTS
from recsys.data.synthetic import shop
from recsys.ingest.files.locations import find_log
from recsys.storage import files, remote
from tests.proxy import Proxy
from tests.support import at_step, history, train

MB = 2**20


@pytest.fixture
def proxy(minio):
    with Proxy(minio) as proxy:
        yield proxy


@pytest.fixture
def stored(s3, proxy):
    """The `dataset` fixture, in the store."""
    recsys.prepare(shop(400), s3("data"))
    dataset = Dataset.open(files.storage_path(proxy.before(s3("data"))))
    proxy.requests.clear()
    return dataset


@pytest.fixture
def clock(monkeypatch):
    """The retries' own, which moves only when they sleep or a test sets it."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda _: setattr(clock, "now", clock.now + remote.OUTAGE_SECONDS)
    monkeypatch.setattr(remote, "time", clock)
    return clock


def put(address, data):
    with files.replacing(place := files.storage_path(address)) as partial:
        partial.write_bytes(data)
    return place


def targets(dataset, rank=0, workers=1):
    options = {"seed": 0, "epoch": 0, "first_step": 0, "batch_size": 64}
    shares = shard_stream.stream(dataset, rank=rank, workers=workers, **options)
    return np.concatenate([share.examples.target for share in shares if share.examples]).tolist()


def fetched(proxy, split):
    return sorted(name for name in proxy.names("GET") if name.startswith(split))


def names(shards):
    return [shard.file for shard in shards]


@pytest.mark.parametrize("task", ["session", "collaborative"])
@pytest.mark.parametrize("start", ["cold", "warm"])
def test_a_second_epoch_and_its_validation_ask_the_store_nothing(
    s3, proxy, tmp_path, monkeypatch, request, task, start
):
    recsys.prepare(shop(400), s3("data"), task=task, test_fraction=0, keep="already_learned")
    dataset = Dataset.open(files.storage_path(proxy.before(s3("data"))))
    parent = request.getfixturevalue("trained" if task == "session" else "users_trained")["run"]
    steps = -(-dataset.manifest.splits["train"].examples // 64)
    seen, options = [], {"init_from": parent} if start == "warm" else {}
    at_step(monkeypatch, steps + 1, lambda _: seen.extend(proxy.requests))
    named = SimpleNamespace(path=str(dataset.path), manifest=dataset.manifest)
    train(named, tmp_path, {"eval.every_epochs": 1, "train.catch_up": False}, **options)

    assert [row["step"] for row in history(tmp_path) if row.get("valid")][-2:] == [steps, 2 * steps]
    assert proxy.requests == seen
    valid = dataset.manifest.splits["valid"].shards
    assert set(fetched(proxy, "valid")) == set(names(valid))


def test_a_worker_fetches_its_own_shards_side_by_side(stored, proxy, dataset):
    own = stored.manifest.splits["train"].shards[1::2]
    together = threading.Barrier(len(own), timeout=30)
    proxy.lets_pass = lambda method, target: "train" not in target or together.wait() >= 0

    assert len(own) > 2 and targets(stored, 1, 2) == targets(dataset, 1, 2)
    assert fetched(proxy, "train") == names(own)
    assert len(proxy.requests) == 2 * (len(own) + 1)  # a size and the bytes, of the items too


def test_threads_and_forks_share_the_copies_and_a_pickle_holds_none(stored, proxy, dataset):
    size, shards = len(pickle.dumps(stored)), stored.manifest.splits["train"].shards
    with ThreadPoolExecutor(4) as pool:
        of_threads = list(pool.map(lambda _: targets(stored, 0, 2), range(4)))
    assert of_threads == [targets(dataset, 0, 2)] * 4
    assert fetched(proxy, "train") == names(shards[::2])

    def in_child():
        assert targets(stored) == targets(dataset)

    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    child.join()
    assert child.exitcode == 0 and fetched(proxy, "train") == names(shards)
    assert targets(stored) == targets(dataset)

    fresh = Dataset.open(stored.path)
    fresh.fetch(shards)
    assert len(pickle.dumps(fresh)) == size
    assert targets(pickle.loads(pickle.dumps(stored))) == targets(dataset)


def test_copies_are_on_disk_without_a_name_and_go_with_the_dataset(stored, tmp_path, monkeypatch):
    def held():
        links = Path("/proc/self/fd").iterdir()
        return [each.stat().st_size for each in links if each.resolve().parent == tmp_path]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dataset, shards = Dataset.open(stored.path), stored.manifest.splits["train"].shards
    content = dataset.path / dataset.manifest.content_folder
    dataset.fetch(shards)
    assert held() == [sum(len(files.read_bytes(content / shard.file)) for shard in shards)]
    assert not list(tmp_path.iterdir())
    del dataset
    gc.collect()
    assert not held()


@pytest.mark.parametrize("damage", [files.remove, lambda path: put(str(path), b"")])
def test_a_lost_or_empty_shard_is_named(stored, damage):
    damage(stored.path / stored.manifest.content_folder / "train-02.parquet")
    with pytest.raises(InputError, match=r"(?s)^Can't read s3://\S+/train-02.parquet.*prepare it"):
        targets(stored)


def test_a_shard_that_could_not_be_reached_is_fetched_later(stored, proxy, dataset, clock):
    proxy.lets_pass = lambda method, target: "train-02" not in target
    with pytest.raises(StoreError, match=r"Can't reach s3://\S+/train-02"):
        targets(stored)
    proxy.lets_pass = lambda *_: True
    assert targets(stored) == targets(dataset)


def test_a_log_is_hashed_in_large_reads_and_only_a_failed_one_is_repeated(s3, proxy, clock):
    put(s3("log.csv"), data := os.urandom(20 * MB))
    [log] = find_log(proxy.before(s3("log.csv")), LAYOUTS["auto"])
    proxy.requests.clear()
    assert log.digest() == hashlib.sha256(data).hexdigest()
    assert proxy.names("GET") == ["log.csv"] * 3

    proxy.requests.clear()
    proxy.lets_pass = lambda *_: not proxy.names("GET") or clock.now > 0
    assert log.digest() == hashlib.sha256(data).hexdigest()
    assert clock.now > 0 and proxy.names("GET") == ["log.csv"] * 3


@pytest.mark.parametrize("comes_back", [True, False])
def test_the_wait_for_a_store_begins_at_the_failure(s3, proxy, clock, comes_back):
    place, data, long = files.storage_path(proxy.before(s3("file"))), b"weights", 3600
    assert not place.exists()

    def fails_after_long(method, target):
        if method == "PUT":
            clock.now = max(clock.now, long)
        return method != "PUT" or (comes_back and clock.now > long)

    proxy.lets_pass = fails_after_long
    if comes_back:
        assert files.read_bytes(put(str(place), data)) == data
    else:
        with pytest.raises(StoreError, match="Can't reach s3://"):
            put(str(place), data)
        assert clock.now == long + remote.OUTAGE_SECONDS and not place.exists()


@pytest.mark.parametrize("change", [files.remove, lambda path: put(str(path), b"short")])
def test_a_file_that_changes_under_its_reader_is_no_outage(s3, clock, change):
    place = put(s3("file"), bytes(9 * MB))
    with pytest.raises(InputError, match="Can't read s3://"):
        files.read(place, lambda file: (file.read(1), change(place), file.read()))
    assert clock.now == 0


def test_an_upload_waits_for_its_parts_and_stores_the_bytes_as_they_are(s3, proxy, monkeypatch):
    monkeypatch.setattr(remote, "_PARTS_AT_ONCE", 1)
    data, read = os.urandom(25 * MB), []

    def note_what_is_read(method, target):
        if method == "PUT":
            [source] = [f for f in psutil.Process().open_files() if f.path.endswith("/file")]
            read.append(source.position // MB)
        return True

    proxy.lets_pass = note_what_is_read
    put(proxy.before(s3("file.gz")), data)
    assert read[:2] == [10, 20]
    assert files.read_bytes(files.storage_path(s3("file.gz"))) == data


def test_ctrl_c_during_an_upload_leaves_no_part_of_a_file(s3, proxy, monkeypatch):
    monkeypatch.setattr(remote, "_PARTS_AT_ONCE", 1)
    data, parts, main = os.urandom(25 * MB), count(), threading.main_thread().ident

    def interrupt(method, target):
        if method == "PUT" and next(parts) == 0:
            signal.pthread_kill(main, signal.SIGUSR1)
        return True

    proxy.lets_pass = interrupt
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            put(proxy.before(s3("file")), data)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert files.read_bytes(files.storage_path(s3("file"))) == data
