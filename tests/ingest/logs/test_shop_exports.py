"""Exports of orders and events whose columns could mislead."""

import json

import numpy as np
import pyarrow as pa
import pytest

import recsys
from recsys import InputError
from recsys.tasks.choice import task_for_log
from tests.support import NO_SPLITS, prepared, users_in

T = 1_710_000_001
RANDOM = np.random.default_rng(0)
LINES = [
    {"order_id": order, "customer_id": order % 10, "line": line, "product_sku": f"p{product}"}
    for order in range(50)
    for line, product in enumerate(RANDOM.choice(40, 3, replace=False), 1)
]
UNTIMED = pa.Table.from_pylist(
    [
        {"order_id": order, "customer_id": order % 2, "sku": f"{order}{letter}"}
        for order in range(8)
        for letter in "ab"
    ]
)


def json_lines(rows):
    return "\n".join(map(json.dumps, rows))


def test_orders_without_times_are_sessions_for_auto():
    assert task_for_log(UNTIMED, {}).task == "session"
    assert task_for_log(UNTIMED.drop_columns("order_id"), {}).task == "history"


def test_orders_without_times_are_held_out_whole(tmp_path):
    dataset = prepared(tmp_path, UNTIMED, task="collaborative")

    assert users_in(dataset, "valid") == {"0": ["4a", "4b"], "1": ["5a", "5b"]}
    assert users_in(dataset, "test") == {"0": ["6a", "6b"], "1": ["7a", "7b"]}


def test_too_few_orders_to_hold_any_out_are_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="0 users of three orders"):
        recsys.prepare(UNTIMED[:8], tmp_path, task="collaborative")


def test_orders_without_times_are_histories_only_on_request(tmp_path):
    with pytest.raises(InputError, match="orders but no times"):
        recsys.prepare(UNTIMED, tmp_path, task="history")

    assert recsys.prepare(UNTIMED, tmp_path, task="history", split="leave-one-out")["kept"] == 16


def test_a_german_date_with_a_short_year_is_found(read):
    rows = [f"s;{item};{day}.03.24 14:05" for day, item in ((14, "b"), (13, "a"), (15, "c"))]

    [(items, _)] = read("\n".join(["session;sku;Bestelldatum", *rows])).values()

    assert items == ["a", "b", "c"]


@pytest.mark.parametrize("restarts", [True, False])
def test_the_number_of_a_line_is_not_taken_for_its_item(tmp_path, restarts):
    log = pa.Table.from_pylist(LINES)
    log = log.append_column("item_id", log["line"] if restarts else pa.array(range(len(log))))

    with pytest.raises(InputError, match=r"several possible item columns \(item_id, product_sku"):
        recsys.prepare(log, tmp_path)
    assert recsys.prepare(log, tmp_path, item_col="product_sku")["items"] > 30


def test_a_product_with_several_skus_is_the_item(tmp_path):
    rows = [row | {"product_id": int(row["product_sku"][1:]) // 4 + 1} for row in LINES]

    assert recsys.prepare(pa.Table.from_pylist(rows), tmp_path)["columns"]["item"] == "product_id"


def test_na_is_no_order_and_no_user(read, tmp_path):
    rows = [f"ann,{item},{T + 86400 * day},NA" for day in (0, 1) for item in "ab"]
    assert len(read("\n".join(["user,item,time,transaction_id", *rows]))) == 2

    users = [*range(20), *["NA"] * 40]
    log = pa.table({"user": list(map(str, users)), "item": [f"i{n}" for n in range(60)]})
    assert recsys.prepare(log, tmp_path / "users", task="collaborative", **NO_SPLITS)["users"] == 20


@pytest.mark.parametrize(
    "order",
    [
        {"product_id": ["b", "c"]},
        {"products": [{"product_id": "b", "sku": "x"}, {"product_id": "c", "sku": "y"}]},
    ],
)
def test_views_of_one_item_and_orders_of_several_are_one_log(read, order):
    rows = [{"session": 1, "time": T, "product_id": "a"}, {"session": 1, "time": T + 1, **order}]

    assert read(json_lines(rows), "log.jsonl")["1"][0] == ["a", "b", "c"]


def test_purchases_that_all_lack_an_item_are_pointed_out(tmp_path):
    events = ["view", "view", "Order Completed"]
    log = pa.table({"session": [1] * 3, "item": ["a", "b", None], "event": events})

    warnings = recsys.prepare(log, tmp_path, **NO_SPLITS)["warnings"]

    assert any("no 'Order Completed' event has an item" in each for each in warnings)


def test_a_long_list_in_one_json_row_fits_in_memory(read):
    events = [{"item_id": f"i{n}", "ts": T + n} for n in range(2500)]
    rows = [{"session": 1, "events": events}, {"session": 2, "events": events[:2]}]

    assert len(read(json_lines(rows), "log.jsonl")["1"][0]) == 2500


def test_a_file_of_json_lines_may_have_one_line(read, tmp_path):
    row = {"user_pseudo_id": "u", "event_name": "view", "items": [{"item_id": "a"}]}
    (tmp_path / "days").mkdir()
    for day, count in enumerate((2, 1)):
        rows = (row | {"event_timestamp": T + 10 * day + n} for n in range(count))
        (tmp_path / f"days/{day}.json").write_text(json_lines(rows))

    [(items, _)] = read(tmp_path / "days").values()

    assert len(items) == 3


def test_files_that_name_their_users_by_different_columns_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("customer_id,email,item\n1,ann@example.com,a\n")
    (tmp_path / "b.csv").write_text("email,item\nann@example.com,b\n")

    with pytest.raises(InputError, match="--user-col"):
        recsys.prepare(tmp_path / "*.csv", tmp_path / "out", task="collaborative")


def test_an_empty_last_page_is_skipped(read, tmp_path):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/2.json").write_text("[]")
    with pytest.raises(InputError, match="no rows"):
        read(tmp_path / "pages")

    (tmp_path / "pages/1.json").write_text(json.dumps([{"session": 1, "item": n} for n in "ab"]))
    assert read(tmp_path / "pages")["1"][0] == ["a", "b"]


def test_a_day_without_orders_or_logins_belongs_to_the_same_log(tmp_path):
    view = {"anonymousId": "x", "time": T, "properties": {"product_id": "a"}}
    order = {"userId": "ann", "time": T + 1, "properties": {"products": [{"product_id": "b"}]}}
    (tmp_path / "1.jsonl").write_text(json_lines([view | {"userId": "ann"}, order]))
    (tmp_path / "2.jsonl").write_text(json_lines([view | {"time": T + n} for n in (2, 3)]))

    assert recsys.prepare(tmp_path / "*.jsonl", tmp_path / "out", **NO_SPLITS)["kept"] == 4


def test_lists_without_times_are_orders_unless_each_user_has_one(tmp_path):
    def log(*keys):
        lists = UNTIMED.group_by(keys, use_threads=False).aggregate([("sku", "list")])
        return pa.table({"user": lists["customer_id"], "item": lists["sku_list"]})

    orders = prepared(tmp_path / "a", log("customer_id", "order_id"), task="collaborative")
    whole = prepared(tmp_path / "b", log("customer_id"), task="collaborative")

    assert users_in(orders, "test") == {"0": ["6a", "6b"], "1": ["7a", "7b"]}
    assert users_in(whole, "test") == {"0": ["6b"], "1": ["7b"]}


def test_the_sku_of_a_variant_is_the_last_choice_for_the_item(read):
    assert read("order_id,item_code,variant_sku\n1,a,\n1,b,b-xl\n")["1"][0] == ["a", "b"]
