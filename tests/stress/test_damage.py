"""A damaged file is named, or makes no difference. It never gives another result."""

import json
import os
import random
from contextlib import contextmanager

import pytest

import recsys
from recsys import InputError
from recsys.comparison.ranked_examples import RankedExamples
from recsys.runs.run import Run

THOROUGH = bool(os.environ.get("THOROUGH"))
ODD_VALUES = [None, -1, 0, 10**30, 1.5, float("nan"), "", "../x", [], {}, [[]], True]


@contextmanager
def changed(file, content):
    before = file.read_bytes()
    file.unlink() if content is None else file.write_bytes(content)
    yield
    file.write_bytes(before)


def harms(file):
    data, middle = file.read_bytes(), file.stat().st_size // 2
    yield from (None, b"", data[:middle], data[:-1])
    if file.suffix != ".json":
        yield from (data[:n] + bytes([data[n] ^ 4]) + data[n + 1 :] for n in (middle // 2, middle))


def places(value, path=()):
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:1])
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def edits(file):
    """The document with one value replaced or left out."""
    for *parents, key in places(json.loads(file.read_text())):
        for value in (*ODD_VALUES, ...):
            holder = document = json.loads(file.read_text())
            for parent in parents:
                holder = holder[parent]
            holder.pop(key) if value is ... else holder.__setitem__(key, value)
            yield json.dumps(document).encode()


def uses(folder):
    run, data = folder / "run", folder / "data"
    item = Run.open(run).stored.vocabularies.items.ids[0].as_py()
    return {
        "run": lambda: [
            recsys.load(run).recommend([item]),
            folder.name == "session" or recsys.load(run).recommend(user="0"),
            RankedExamples.of([Run.open(run)], None, None, "cpu").table,
        ],
        "data": lambda: recsys.evaluate(run, data, progress=False),
    }


def sample(cases, count):
    return cases if THOROUGH else random.Random(0).sample(cases, min(count, len(cases)))


@pytest.mark.parametrize("task", ["session", "collaborative"])
@pytest.mark.parametrize("kind", ["run", "data"])
def test_a_harmed_file_is_refused_or_changes_nothing(released, task, kind):
    expected = (use := uses(released / task)[kind])()
    files = sorted((released / task / kind).glob("[!.]*.*" if kind == "run" else "**/[!.]*.*"))
    cases = [(file, harm) for file in files for harm in harms(file)]

    refused = 0
    for file, content in sample(cases, 25):
        with changed(file, content):
            try:
                assert use() == expected, (file, content and len(content))
            except InputError as error:
                assert str(released / task / kind) in str(error)
                refused += 1
    assert refused


@pytest.mark.parametrize("task", ["session", "collaborative"])
@pytest.mark.parametrize("name", ["run/config.json", "run/result.json", "data/manifest.json"])
def test_any_value_in_a_stored_document_is_taken_or_refused(released, task, name):
    file, use = released / task / name, uses(released / task)[name.partition("/")[0]]

    refused, crashes = 0, {}
    for content in sample(list(edits(file)), 25):
        with changed(file, content):
            try:
                use()
            except InputError:
                refused += 1
            except Exception as error:
                crashes[repr(error)] = content
    assert refused and not list(crashes)


@pytest.mark.parametrize("harm", ["truncated", "another dataset's"])
def test_a_bad_shard_stops_training_until_it_is_prepared_again(cli, dataset, tmp_path, harm):
    log = tmp_path / "log.csv"
    log.write_text("session,item\n" + "".join(f"{n // 3},{n % 7}\n" for n in range(90)))
    prepare = ("prepare", log, "--out", tmp_path / "data")
    train = ("train", "gng-ode", "--data", tmp_path / "data", "--set", "train.max_steps=2")
    train += ("--out", tmp_path / "run")
    cli(*prepare)
    shard = next(tmp_path.glob("data/*/train-00.parquet"))
    other = next(dataset.path.glob(f"*/{shard.name}"))
    shard.write_bytes(shard.read_bytes()[:-20] if harm == "truncated" else other.read_bytes())

    outcome = cli(*train)
    assert outcome.status == 2 and str(shard) in outcome.err and "prepare it again" in outcome.err
    assert cli(*prepare).status == cli(*train).status == 0
