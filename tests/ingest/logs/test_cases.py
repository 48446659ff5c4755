"""Synthetic exports in `tests/cases`, each with its right result. `clean.csv` is the reference."""

import csv
import gzip
import json
import shutil

import pytest

import recsys
from recsys import InputError
from recsys.data.manifest import SPLITS
from tests.ingest.support import items_of
from tests.support import NO_SPLITS, ROOT, prepared, sessions_in, users_in

CASES = ROOT / "tests" / "cases"


def dropped(dataset):
    return {reason: rows for reason, rows in dataset.manifest.dropped.items() if rows}


def by_split(dataset):
    """Each split's sessions, as items and times, whatever their ids."""
    return [sorted(sessions_in(dataset, split).values()) for split in SPLITS]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    dataset = prepared(tmp_path_factory.mktemp("clean"), CASES / "clean.csv")
    sessions = [items for split in by_split(dataset) for items, _ in split]
    assert (dataset.manifest.rows, len(sessions), sum(map(len, sessions))) == (42, 14, 42)
    return dataset


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("duplicates.csv", {"duplicate": 14}),
        ("placeholder-item.csv", {"placeholder": 21}),
        ("newest-first-viewed-at.csv", {}),
        ("hive", {}),
        ("clicks.xlsx", {}),
        ("clicks.zip", {}),
        ("day-first.csv", {}),
        ("null-time.csv", {"missing_value": 1}),
    ],
)
def test_the_dataset_is_the_clean_one(clean, tmp_path, name, reasons):
    dataset = prepared(tmp_path, CASES / name)

    assert dataset.manifest.content_hash == clean.manifest.content_hash
    assert dropped(dataset) == reasons


@pytest.mark.parametrize(
    "name",
    [
        "session-numbers-per-user.csv",
        "excel-serial.csv",
        "users-iso.csv",
        "segment.csv",
        "ga4.csv",
        "shopify.csv",
    ],
)
def test_the_sessions_are_the_clean_ones_under_other_ids(clean, tmp_path, name):
    dataset = prepared(tmp_path, CASES / name)

    assert by_split(dataset) == by_split(clean)
    assert dropped(dataset) == {}


def test_wrapped_json_is_read_as_its_rows(clean, tmp_path):
    dataset = prepared(tmp_path, CASES / "pretty-wrapped.json")

    times = [
        [sorted(times for _, times in split) for split in by_split(d)] for d in (dataset, clean)
    ]
    assert times[0] == times[1]


def test_a_folder_with_one_file_twice_and_a_readme(clean, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    shutil.copy(CASES / "clean.csv", folder)
    (folder / "AGAIN.CSV.GZ").write_bytes(gzip.compress((CASES / "clean.csv").read_bytes()))
    (folder / "README.txt").write_text("Clicks of March, by session and item.\n")

    dataset = prepared(tmp_path / "out", folder)

    assert dataset.manifest.content_hash == clean.manifest.content_hash
    assert dropped(dataset) == {"duplicate": 42}
    assert dataset.manifest.guesses == ["These files are not part of the log: README.txt."]


def test_undefined_is_no_session(read):
    sessions = read(CASES / "placeholder-session.csv")

    assert (len(sessions), sum(len(items) for items, _ in sessions.values())) == (9, 28)
    assert len(read(CASES / "placeholder-session.csv", keep="placeholder")["undefined"][0]) == 14


def test_a_user_that_pandas_saved_as_a_float_is_the_same_user(tmp_path):
    dataset = prepared(tmp_path, CASES / "float-ids", task="collaborative", **NO_SPLITS)

    assert dataset.all_users.ids.to_pylist() == [str(user) for user in range(17850, 17855)]


def test_a_file_that_is_newest_first_is_read_from_the_bottom_up(read):
    found = items_of(read(CASES / "newest-first-ties.csv"))

    assert found["s0"] == ["red teapot", "sku-5", "sku-8"]
    assert found == items_of(read(CASES / "clean.csv"))


def test_a_stray_year_does_not_move_the_test_split(tmp_path):
    dataset = prepared(tmp_path, CASES / "one-2099.csv", test_last="1d")

    assert dataset.manifest.splits["test"].sequences == 3
    assert dropped(dataset) == {"stray_time": 1}


def test_a_removal_from_the_cart_is_counted_and_is_no_click(cli, tmp_path):
    summary = cli("prepare", CASES / "events.csv", "--out", tmp_path, "--json").json

    assert summary["events"] == {"view": 42, "add_to_cart": 11, "remove_from_cart": 11}
    assert (summary["kept"], summary["dropped"]["no_interest"]) == (53, 11)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rounded-times.csv", {}, "line 2: '1.71010e.09' is a float that has lost digits"),
        ("stray-quote.csv", {}, "line 7: a double quote opens a field"),
        ("cp1251.csv", {}, "is not UTF-8.*--encoding. It may be"),
        ("utf8-one-bad-byte.csv", {}, "is not UTF-8.*--encoding"),
        ("lists-in-cells.tsv", {"user_col": 2, "item_col": 4}, "hold lists, like 'A1 A2 A3'"),
    ],
)
def test_a_refusal_names_the_cause(read, name, options, message):
    with pytest.raises(InputError, match=message):
        read(CASES / name, **options)


def test_lists_in_cells_are_split_on_request(read):
    options = {"user_col": 2, "item_col": 4, "time_col": "none", "list_separator": " "}

    assert items_of(read(CASES / "lists-in-cells.tsv", **options)) == {
        "R1": ["A1", "A2", "A3"],
        "R2": ["A2", "A3", "A4"],
        "R3": ["A1", "A4", "A5"],
    }


def test_positions_leave_the_split_as_it_is_without_them(tmp_path):
    log, options = CASES / "positions.csv", {"session_col": "order_id"}

    ordered = prepared(tmp_path / "a", log, time_col="add_to_cart_order", **options)
    plain = prepared(tmp_path / "b", log, time_col="none", **options)

    assert ordered.manifest.content_hash == plain.manifest.content_hash
    assert not ordered.manifest.has_times


def test_an_order_is_wholly_in_one_split(tmp_path):
    dataset = prepared(tmp_path, CASES / "baskets.csv", task="collaborative")

    users = [user for split in SPLITS for user in users_in(dataset, split)]
    assert sorted(users) == [f"u{n}" for n in range(6)]


def test_a_low_rating_of_a_later_day_bars_the_item(tmp_path):
    options = {"min_rating": 4, "task": "collaborative", **NO_SPLITS}
    run = None
    for day in ("monday", "tuesday"):
        log, out = CASES / f"ratings-{day}.csv", tmp_path / day
        run = recsys.train("mf", log, log_options=options, init_from=run, out=out)["run"]

    model = recsys.load(run)
    assert "pot" not in model.recommend(user="ann")["items"]
    assert "mug" not in model.recommend(user="cy")["items"]


def test_signed_ids_come_back_as_they_went_in(tmp_path):
    log, out = CASES / "formula-ids.csv", tmp_path / "lists.csv"
    run = recsys.train("popular", log, out=tmp_path / "run")["run"]

    recsys.load(run).recommend_all(out, log=log)

    with out.open() as lists:
        assert {row["session"] for row in csv.DictReader(lists)} == {
            str(-1000 - n) for n in range(14)
        }


def test_an_unused_map_with_a_key_for_each_row_costs_nothing(read):
    rows = (
        {"session": n // 4, "item": n % 50, "ts": 1_710_000_000 + n, "cart": {f"sku-{n}": 1}}
        for n in range(20_000)
    )

    assert len(read("\n".join(map(json.dumps, rows)))) == 5000


def test_a_json_array_on_one_line_may_be_longer_than_a_line_of_csv(read):
    rows = [{"session": n // 5, "item": n % 40, "note": "x" * 20_000} for n in range(1000)]

    assert len(read(json.dumps(rows))) == 200
