"""A bot is left out whole, and a bot that is kept costs what its rows cost."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.core import limits
from recsys.data import prefixes
from recsys.data.dataset import Dataset
from recsys.data.histories import Histories
from recsys.data.neighbours import cooccurrences
from recsys.models.collaborative.config import RankingConfig
from recsys.models.collaborative.graph import Graph
from recsys.models.collaborative.pair_sampling import PairSampler
from tests.support import NO_SPLITS, SMALL, prepared

BEFORE, AMONG, AFTER = 1_700_000_000, 1_710_002_000, 1_720_000_000
USERS = {"task": "collaborative"}


def people(rows=1000, start=1_710_000_000):
    draw = random.Random(start).paretovariate
    return [(f"u{n // 5}", str(int(draw(0.3)) % 200), start + 3 * n) for n in range(rows)]


def bot(rows, start, items=50_000, name="bot", pause=0):
    """It clicks once a second, and after every 100 clicks waits for `pause` seconds."""
    return [(name, str(n % items), start + n + n // 100 * pause) for n in range(rows)]


def log(owner, rows):
    return pa.table(dict(zip((owner, "item", "time"), zip(*rows, strict=True), strict=True)))


@pytest.mark.parametrize(
    ("owner", "options", "rows"),
    [
        ("session", {}, (20_000, AFTER)),
        ("session", {}, (3001, BEFORE)),
        ("session", {}, (3001, AMONG - 3000, 1)),
        ("user", {}, (3001, AFTER)),
        ("user", {}, (10_001, AMONG, 500, "bot", 7200)),
        ("user", USERS, (15_000, BEFORE)),
        ("user", USERS | {"split": "leave-one-out"}, (5001, AFTER)),
    ],
)
def test_the_dataset_is_that_of_the_log_without_the_bot(tmp_path, owner, options, rows):
    clean = prepared(tmp_path / "clean", log(owner, people()), **options).manifest
    found = prepared(tmp_path / "bot", log(owner, bot(*rows) + people()), **options).manifest

    assert (found.content_hash, found.splits) == (clean.content_hash, clean.splits)
    assert found.dropped == clean.dropped | {"bot": rows[0]}
    [warning] = found.warnings
    assert "'bot" in warning and f"{rows[0]:,}" in warning and "--keep bot" in warning


@pytest.mark.parametrize(
    ("owner", "options", "rows"),
    [
        ("session", {}, (limits.SESSION_CLICKS, BEFORE)),
        ("session", {"max_session_length": 50}, (4000, BEFORE)),
        ("session", {"keep": "bot"}, (4000, BEFORE)),
        ("user", {}, (limits.USER_CLICKS, BEFORE, 500, "bot", 7200)),
        ("user", USERS, (12_000, BEFORE, limits.USER_ITEMS)),
        ("user", USERS | {"keep": "bot"}, (6000, BEFORE)),
    ],
)
def test_what_is_within_the_limits_or_kept_stays(tmp_path, owner, options, rows):
    found = prepared(tmp_path, log(owner, bot(*rows) + people()), **NO_SPLITS, **options).manifest

    assert found.dropped["bot"] == 0 and not found.warnings


def test_heavy_users_stay_where_they_are_usual(tmp_path):
    rows = [row for name in "abc" for row in bot(11_000, BEFORE, 50, name, 7200)]

    assert prepared(tmp_path, log("user", rows)).manifest.dropped["bot"] == 0


def test_a_log_of_only_bots_says_how_to_keep_them(tmp_path):
    with pytest.raises(InputError, match=r"4,000 for bot.*--keep bot"):
        prepared(tmp_path, log("session", bot(4000, BEFORE)))


@pytest.mark.parametrize(("owner", "options"), [("session", {}), ("user", USERS)])
def test_a_bot_in_a_later_log_is_not_scored_and_gets_its_list(tmp_path, owner, options):
    first, later, run = log(owner, people()), people(200, AFTER), tmp_path / "run"
    clean, harmed = log(owner, later), log(owner, later + bot(6000, AFTER))
    result = recsys.train("popular", first, test=harmed, log_options=options, out=run)
    expected = prepared(tmp_path / "clean", first, test=clean, **options).manifest

    assert result["test_counts"]["examples"] == expected.splits["test"].examples
    assert recsys.evaluate(run, harmed)["metrics"] == recsys.evaluate(run, clean)["metrics"]
    recsys.load(run).recommend_all(tmp_path / "lists.parquet", log=log(owner, bot(6000, AFTER, 9)))
    assert pq.read_table(tmp_path / "lists.parquet")[owner].to_pylist() == ["bot"] * 20


@pytest.mark.parametrize(("owner", "model"), [("session", "gru4rec"), ("user", "mf")])
def test_a_bot_that_adds_a_few_rows_to_a_cumulative_log_stays_out(tmp_path, owner, model):
    settings = SMALL | {"train.max_steps": 1, "train.catch_up": False}
    monday = people(300) + bot(6000, BEFORE)
    recsys.train(model, log(owner, monday), out=tmp_path / "monday", settings=settings)
    tuesday = log(owner, monday + people(300, AFTER) + bot(10, AFTER))
    out = tmp_path / "tuesday"
    recsys.train(model, tuesday, out=out, settings=settings, init_from=tmp_path / "monday")

    assert Dataset.open(out / "dataset").manifest.dropped["bot"] == 6010


def test_evaluation_reads_a_kept_bot_once_and_not_for_each_batch(tmp_path, monkeypatch):
    options = {"keep": "bot", "valid_fraction": 0}
    data = prepared(tmp_path / "data", log("session", people() + bot(6000, AFTER)), **options)
    recsys.train("recent", data.path, out=tmp_path / "run")
    read, known_clicks = [], prefixes.known_clicks

    def counting(whole, items):
        read.append(len(whole.items))
        return known_clicks(whole, items)

    monkeypatch.setattr(prefixes, "known_clicks", counting)
    test = data.manifest.splits["test"]

    assert recsys.evaluate(tmp_path / "run")["examples"] == test.examples > 6000
    assert sum(read) == test.examples + test.sequences


def with_a_bot(items):
    """User 0 has the items 0 and 1, and user 1 has all."""
    return Histories(np.arange(2), np.array([0, 2, 2 + items]), np.append([0, 1], np.arange(items)))


def test_a_kept_bots_negatives_are_masked_without_a_copy_of_its_history_for_each_pair():
    (graph := Graph(2, 200_000, 0, 0)).fill(with_a_bot(200_000))
    user = np.append(0, np.ones(100_000, np.int64))  # Those copies would take 160 GB.

    masked = PairSampler(graph, RankingConfig())._mask(user, np.array([1, 7]))

    assert np.flatnonzero(masked).tolist() == [0, *range(2, 2 * len(user))]


def test_only_a_kept_bots_latest_items_are_neighbours():
    blocks = list(cooccurrences(with_a_bot(6000), 6000))
    rows = np.concatenate([first + block.row for first, block in blocks])

    assert len(rows) == 2**2 + 1000**2
    assert np.unique(rows).tolist() == [0, 1, *range(5000, 6000)]


def test_a_bot_that_takes_a_new_session_for_each_visit_is_known_by_its_user(tmp_path):
    users = [None] * 4 + [f"u{n // 4}" for n in range(36)] + ["bot"] * 10_004
    sessions = [n // 4 for n in range(len(users))]
    log = pa.table({"user": users, "session": sessions, "item": ["a", "b"] * (len(users) // 2)})

    summary = recsys.prepare(log, tmp_path)

    assert (summary["kept"], summary["dropped"]["bot"]) == (40, 10_004)
