import errno
import json
import os
import signal
import subprocess
import sys

import pyarrow as pa
import pytest

import recsys
from recsys import InputError
from recsys.data.dataset import Dataset
from recsys.data.manifest import SPLITS
from recsys.data.synthetic import shop
from recsys.storage import files
from recsys.tasks import task_of
from tests.support import NO_SPLITS, log_of, prepared, sessions_in


def test_a_session_falls_on_the_side_of_its_last_click(tmp_path):
    rows = [("long", 0), ("long", 999)]
    rows += [(f"s{n}", 10 * n + click) for n in range(1, 10) for click in (0, 1)]
    log = pa.table(dict(zip(("session", "time"), zip(*rows, strict=True), strict=True)))
    dataset = prepared(tmp_path, log.append_column("item", [["x"] * len(rows)]))
    assert {split: set(sessions_in(dataset, split)) for split in SPLITS} == {
        "train": {"s1", "s2", "s3", "s4", "s5", "s6"},
        "valid": {"s7", "s8"},
        "test": {"s9", "long"},
    }


def test_the_vocabulary_is_the_training_splits(tmp_path):
    options = {"test": log_of(["a", "new", "b"]), "valid_fraction": 0.5}
    dataset = prepared(tmp_path, log_of(["a", "b", "a"], ["a", "c"]), **options)
    assert dataset.vocabulary.ids.to_pylist() == ["a", "b"]
    assert task_of(dataset).train_data(dataset).item_counts.tolist() == [2, 1]
    assert sessions_in(dataset, "test")["s0"][0] == ["a", "new", "b"]
    assert sessions_in(dataset, "valid")["s1"][0] == ["a", "c"]
    assert [dataset.manifest.splits[split].unknown_targets for split in SPLITS] == [0, 1, 1]


@pytest.mark.parametrize(("drop", "expected"), [(False, ["a", "rare", "b"]), (True, ["a", "b"])])
def test_rare_items_leave_training_and_are_misses_unless_dropped(tmp_path, drop, expected):
    dataset = prepared(
        tmp_path,
        log_of(["a", "rare", "b"], ["a", "b"], ["a", "other"]),
        test=log_of(["a", "rare", "b"]),
        valid_fraction=0,
        min_item_count=2,
        drop_unknown=drop,
    )
    assert [items for items, _ in sessions_in(dataset, "train").values()] == [["a", "b"]] * 2
    assert sessions_in(dataset, "test")["s0"][0] == expected


def test_the_median_gap_leaves_out_zeros_and_held_out_sessions(tmp_path):
    log = {"session": list("aaaaabb"), "item": list("xxxxxxx"), "time": [0, 0, 0, 2, 8, 10, 900]}
    dataset = prepared(tmp_path, pa.table(log), valid_fraction=0, test_fraction=0.5)
    assert task_of(dataset).train_data(dataset).median_gap == 4


def test_the_hash_follows_the_content(dataset, tmp_path):
    assert prepared(tmp_path, shop(400)).manifest == dataset.manifest
    other = prepared(tmp_path, shop(400, seed=1)).manifest
    assert other.content_hash != dataset.manifest.content_hash
    assert [path.name for path in tmp_path.glob("content-*")] == [other.content_folder]


@pytest.mark.parametrize("failing", ["train-00.parquet", "manifest.json"])
def test_a_full_disk_leaves_the_earlier_dataset_whole(tmp_path, monkeypatch, failing):
    before = sessions_in(prepared(tmp_path, log_of(["a", "b"]), **NO_SPLITS), "train")
    replacing = files.replacing

    def full(path):
        if path.name == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replacing(path)

    for module in "files", "parquet", "documents":
        monkeypatch.setattr(f"recsys.storage.{module}.replacing", full)
    with pytest.raises(OSError, match="No space"):
        recsys.prepare(log_of(["c", "d"]), tmp_path, **NO_SPLITS)
    assert sessions_in(Dataset.open(tmp_path), "train") == before


KILLED = """
import os, signal, sys, recsys, recsys.storage.files
replacing = recsys.storage.files.replacing
recsys.storage.files.replacing = lambda path: (
    os.kill(os.getpid(), signal.SIGKILL) if path.name == sys.argv[2] else replacing(path)
)
log = {"session": [1, 1], "item": ["c", "d"]}
recsys.prepare(log, sys.argv[1], valid_fraction=0, test_fraction=0)
"""


@pytest.mark.parametrize("writing", ["train-00.parquet", "manifest.json"])
def test_a_kill_leaves_the_earlier_dataset_whole_and_the_next_try_tidies_up(tmp_path, writing):
    out = tmp_path / "out"
    before = sessions_in(prepared(out, log_of(["a", "b"]), **NO_SPLITS), "train")
    command = [sys.executable, "-c", KILLED, out, writing]
    killed = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert sessions_in(Dataset.open(out), "train") == before

    dataset = prepared(out, log_of(["e", "f"]), **NO_SPLITS)
    assert [p.name for p in out.iterdir() if p.is_dir()] == [dataset.manifest.content_folder]


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_a_dataset_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=str(tmp_path)):
        recsys.prepare(log_of(["a", "b"]), tmp_path, **NO_SPLITS)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "valid split is empty.*--valid-fraction"),
        ({"valid_fraction": 0}, "test split is empty.*--test-fraction"),
        ({"min_item_count": 9}, "train split is empty.*2 for rare_or_unknown_item"),
        ({"valid_fraction": 20}, "valid_fraction=20"),
        ({"test": log_of(["a", "b"]), "test_fraction": 0.1}, "not both"),
        ({"test": shop(5)}, "Only one .* has a time column"),
    ],
)
def test_impossible_splits_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        recsys.prepare(log_of(["a", "b"]), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        Dataset.open(tmp_path)


def test_a_truncated_shard_is_named(tmp_path):
    dataset = prepared(tmp_path, log_of(["a", "b"]), **NO_SPLITS)
    [shard] = tmp_path.glob("*/train-00.parquet")
    shard.write_bytes(shard.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"train-00\.parquet"):
        sessions_in(dataset, "train")
